"""The forms in which users pass arguments to a fit's methods."""

from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import thetahat as th
from thetahat.api import fitting

RNG = np.random.default_rng(3)
X, NOISE = RNG.normal(size=(2, 60))
DATA = {"x": X, "y": 1 + 2 * X + NOISE}


@pytest.fixture(scope="module")
def fit():
    return th.fit("y ~ Normal(a + b*x, s)", DATA)


@pytest.mark.parametrize("new", [{"x": 2.0}, pd.Series({"x": 2.0, "y": 0.0}), [2], np.array([2.0])])
def test_new_data_may_be_one_row_or_the_lone_covariate(fit, new):
    assert fit.predict(new)["estimate"].tolist() == approx([np.polyval(np.polyfit(X, DATA["y"], 1), 2)])
    assert fit.simulate(new, seed=1)["x"].tolist() == [2]


def test_a_mapping_names_derived_quantities(fit):
    assert fit.derive({"a": "2 * b"}).estimate.to_dict() == approx({"a": 2 * fit.params["b"]})
    with pytest.raises(th.ModelError, match="a text or a list"):
        fit.test({"b == 0": "a == 0"})


def test_a_level_that_looks_like_alpha_is_queried(fit):
    with pytest.warns(th.FitWarning, match="Did you mean level=0.95"):
        fit.conf_int(0.05)


def test_counts_may_be_any_whole_number(fit):
    assert len(fit.bootstrap(1e1).estimates) == 10
    assert len(th.fit("y ~ Normal(m, s)", DATA).simulate(n=np.int64(7))) == 7
    with pytest.raises(th.ModelError, match="covariates, 'x', so give data="):
        fit.simulate(n=7)
    with pytest.raises(th.ModelError, match=r"n= takes a whole number .* not a DataFrame\.$"):
        th.simulate("y ~ Normal(b*x, 1)", {"b": 1}, pd.DataFrame(DATA))


def test_bootstrap_intervals_print_their_method(fit):
    assert "90% bootstrap, BCa" in repr(fit.bootstrap(50).conf_int(0.9, "bca"))


def test_a_bootstrap_covariance_shows_its_progress(monkeypatch):
    done = []

    @contextmanager
    def bar(label, total):
        yield lambda count: done.append(count / total)

    monkeypatch.setattr(fitting, "progress_bar", bar)
    th.fit("m := median(y)", DATA)
    assert sum(done) == approx(1)
