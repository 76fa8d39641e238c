import warnings

import numpy as np
import pytest

import thetahat as th


@pytest.fixture
def rng():
    return np.random.default_rng(2024)


@pytest.fixture(scope="session")
def quiet_fit():
    """`th.fit` without its warnings, for tests that look at the status and the diagnoses themselves."""

    def fit(*args, **options):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", th.FitWarning)
            return th.fit(*args, **options)

    return fit
