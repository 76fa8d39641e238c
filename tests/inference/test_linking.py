import numpy as np
from numpy.testing import assert_allclose

import thetahat as th


def test_formulas_in_one_text_are_one_stage_to_the_naive_covariance():
    data = {"x": np.random.default_rng(1).gamma(2, size=200)}
    formulas = "m := mean(x); s := sd(x); ratio := s / m"
    naive = th.fit([formulas, "skew := mean(((x - m) / s)**3)"], data, cov="naive").cov
    assert_allclose(naive.iloc[:3, :3], th.fit(formulas, data).cov, rtol=1e-12)
    assert (naive["skew"].iloc[:3] == 0).all()
