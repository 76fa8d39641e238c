import numpy as np
import pandas as pd
import pytest

import thetahat as th


@pytest.fixture(scope="session")
def people():
    rng, size = np.random.default_rng(1), 300
    age, noise, sex = rng.uniform(20, 70, size), rng.normal(size=size), rng.choice(["f", "m"], size)
    return pd.DataFrame(
        {
            "noise": noise,
            "age": age,
            "sex": sex,
            "height": 100 + 0.8 * age + 5 * (sex == "m") + rng.normal(0, 6, size),
            "ill": 1 * (rng.logistic(size=size) < 0.08 * age - 4),
            "old": 1 * (age > 45),
            "x": rng.poisson(3, size) + rng.binomial(10, 0.5, size),
            "times": rng.integers(1, 5, size),
            "town": np.arange(size) % 30,
        }
    )


@pytest.fixture(scope="session")
def fit(quiet_fit):
    return quiet_fit


@pytest.fixture(scope="session")
def regression(fit, people):
    return fit("height ~ Normal(linear(noise + age + sex), s)", people)


@pytest.fixture(scope="session")
def staged(fit, people):
    return fit(["p := sqrt((mean(x) - var(x)) / 10)", "x ~ Sum(Poisson(theta), Binomial(10, p))"], people)


@pytest.fixture(scope="session")
def separated(fit, people):
    return fit("old ~ Bernoulli(logistic(linear(age)))", people)


@pytest.fixture(scope="session")
def peaks(fit):
    return fit("x ~ Cauchy(m, s)", [-6, -5.5, 0, 0.2, 5, 5.3, 5.8], fixed={"s": 0.5})


@pytest.fixture(scope="session")
def opaque(fit, people):
    def bell(height, mu, s: th.Positive):
        from scipy import stats

        return stats.norm.logpdf(height, mu, s)

    return fit(bell, people)


@pytest.fixture(scope="session")
def hostile(fit, people):
    """A fit whose names and levels are markup of one kind or another."""
    levels = np.array(["_under", r"$\nonsense$", "<script>alert(1)</script>", "\x1b[2J[bold]"])
    data = {"<b>$y$": people.height, r"$\x$": people.age, "g": levels[people.town % 4]}
    return fit(r"`<b>$y$` ~ Normal(linear(`$\x$` + g), s)", data)
