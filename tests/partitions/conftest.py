import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import thetahat as th
from thetahat.estimation.searching import pilot
from thetahat.partitions import PartitionedTable, opening

ROWS = 9000


@pytest.fixture(autouse=True)
def _nothing_is_small(monkeypatch):
    """Leave every table in its partitions, and keep the pilot to a small part of the rows."""
    monkeypatch.setattr(opening, "LOADED_CELLS", 0)
    monkeypatch.setattr(pilot, "PILOT_ROWS", 800)


@pytest.fixture(scope="session")
def data():
    """The level "a", which is the reference, occurs only in the last rows; clusters span all of them."""
    rng = np.random.default_rng(0)
    z, noise = rng.normal(size=(2, ROWS))
    frame = pd.DataFrame({"x": rng.normal(50, 5, ROWS), "z": z, "g": rng.choice(list("bcd"), ROWS)})
    frame.loc[ROWS - 25 :, "g"] = "a"
    return frame.assign(
        k=np.where(frame.index < 20, 7, rng.integers(0, 3, ROWS)),
        w=rng.integers(0, 4, ROWS) * (frame.index >= ROWS / 4),
        sw=rng.uniform(0.5, 2, ROWS),
        firm=rng.integers(0, 40, ROWS),
        town=[f"town {k}" for k in rng.integers(0, 300, ROWS)],
        y=rng.poisson(np.exp(0.02 * frame.x + 0.3 * z)),
        hit=(z > rng.logistic(size=ROWS)).astype(int),
        t=1 + z + rng.standard_t(4, ROWS),
        u=rng.uniform(0, 3, ROWS),
        mixed=noise + 4 * (rng.random(ROWS) < 0.3),
        life=2 + rng.weibull(3, ROWS),
        trials=rng.binomial(6, 0.5, ROWS),
        gappy=np.where((rng.random(ROWS) < 0.1) | (frame.g == "a"), np.nan, z),
    )


@pytest.fixture(scope="session")
def lazy(data):
    return dd.from_pandas(data, npartitions=5)


@pytest.fixture
def agree():
    def check(model, partitioned, loaded, **options):
        found, expected = th.fit(model, partitioned, **options), th.fit(model, loaded, **options)
        assert isinstance(found._result.table, PartitionedTable)
        assert (found.status, found.nobs) == (expected.status, expected.nobs)
        assert [(d.code, d.params) for d in found.diagnoses] == [
            (d.code, d.params) for d in expected.diagnoses
        ]
        pd.testing.assert_series_equal(found.params, expected.params, rtol=1e-8, atol=1e-10)
        assert found.loglik == pytest.approx(expected.loglik, rel=1e-12, nan_ok=True)
        scale = np.outer(expected.se, expected.se)
        # The Hessian is from one Newton step before the end, and the two climbs begin in different places.
        # That step is up to 1e-5 standard errors long, which with a handful of events is the change in it too.
        np.testing.assert_allclose(found.cov / scale, expected.cov / scale, rtol=0, atol=1e-5)
        return found, expected

    return check
