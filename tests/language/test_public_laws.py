from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special, stats

from thetahat import distributions
from thetahat.data import as_table
from thetahat.errors import ModelError
from thetahat.graph import column, evaluate, parameter
from thetahat.language.annotations import Vector
from thetahat.language.functions import read_function
from thetahat.language.public_laws import public_law

th = SimpleNamespace(**{name: public_law(distributions.lookup(name)) for name in distributions.names()})
Y = np.array([0.5, 1.0, 2.5, 4.0])


@pytest.mark.parametrize("method", ["logpdf", "pdf", "logcdf", "cdf", "logsf", "sf"])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (th.Normal(Y[::-1], 2), stats.norm(Y[::-1], 2)),
        (th.Gamma(2.5, rate=[[1], [3]]), stats.gamma(2.5, scale=1 / np.array([[1], [3]]))),
        (th.Truncated(th.Normal(1.0, 2.0), low=0), stats.truncnorm(-0.5, np.inf, 1, 2)),
    ],
)
def test_plain_values_agree_with_scipy(ours, theirs, method):
    np.testing.assert_allclose(getattr(ours, method)(Y), getattr(theirs, method)(Y), rtol=1e-11)


def test_numbers_give_a_number():
    assert th.Poisson(2).logpmf(3) == pytest.approx(stats.poisson.logpmf(3, 2))
    assert isinstance(th.Normal(0.0, 1.0).cdf(0.3), float)
    assert th.Poisson(2.0).pdf(0.5) == 0
    assert np.isnan(th.Normal(0.0, -1.0).logpdf(0.3))


def test_arrays_serve_as_lists():
    parts, w = [th.Normal(0, 1), th.Normal(3, 2)], np.array([0.3, 0.7])
    np.testing.assert_allclose(th.Mixture(parts, w).pdf(Y), stats.norm.pdf(Y[:, None], [0, 3], [1, 2]) @ w)
    logits, classes = np.outer(Y, [0, 1, -1]), np.array([0, 2, 1, 1])
    expected = special.log_softmax(logits, 1)[np.arange(4), classes]
    np.testing.assert_allclose(th.Categorical(logits=logits).logpdf(classes), expected)
    cov = np.array([[2, 0.5], [0.5, 1]])
    expected = stats.multivariate_normal([0, 1], cov).logpdf(np.column_stack([Y, -Y]))
    np.testing.assert_allclose(th.MultivariateNormal([0, 1], cov=cov).logpdf((Y, -Y)), expected)


def test_a_vector_gives_cut_points_under_a_trace():
    def loglik(x, k, b, c: Vector(2)):
        return th.OrderedLogit(b * x, c).logpdf(k)

    k = np.array([0, 2, 1, 1])
    (term,) = read_function(loglik, as_table({"x": Y, "k": k}), {}, 1).stages[0].terms
    point = {parameter("b"): 0.5, parameter("c[0]"): -1, parameter("c[1]"): 2}
    cuts = np.array([-np.inf, -1, 2, np.inf])
    expected = np.log(special.expit(cuts[k + 1] - Y / 2) - special.expit(cuts[k] - Y / 2))
    np.testing.assert_allclose(evaluate([term.loglik], {column("x"): Y, column("k"): k} | point)[0], expected)
    assert term.mentions[0].distribution.name == "OrderedLogit"


def test_wrong_calls_are_explained():
    with pytest.raises(ModelError, match="rate="):
        th.Gamma(2.0, 3.0).logpdf(Y)
    with pytest.raises(ModelError, match="was given 2"):
        th.Normal(0, 1).logpdf(Y, Y)
