from collections import Counter

import numpy as np
import pytest

from thetahat.graph import column
from thetahat.language.binding import collapse
from thetahat.language.sample import Sample

X, Y = column("x"), column("y")
KINDS = {
    "counts": lambda rng, n: rng.poisson(3, n) - 2.0,
    "halves": lambda rng, n: rng.poisson(3, n) / 2,
    "huge": lambda rng, n: rng.poisson(3, n) * 1e12,
    "gaps": lambda rng, n: rng.choice([0, 1, np.nan, np.inf], n),
    "late fraction": lambda rng, n: np.append(rng.poisson(3, n - 1), 0.5),
    "sorted": lambda rng, n: np.sort(rng.poisson(3, n)).astype(float),
}


def rows_of(sample):
    keys = [*sample.columns.values(), sample.sampling_weights, sample.clusters]
    return list(zip(*(np.nan_to_num(key, nan=-99).tolist() for key in keys if key is not None)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weighted", [False, True])
def test_equal_rows_merge_into_their_first(kind, weighted):
    rng, n = np.random.default_rng(1), 70_000
    extras = {
        "frequencies": rng.integers(1, 4, n).astype(float),
        "sampling_weights": rng.choice([1.0, 2.0], n),
        "clusters": rng.integers(0, 3, n),
        "rows": 2 * np.arange(n),
    }
    sample = Sample(
        {X: KINDS[kind](rng, n), Y: rng.integers(0, 2, n) * 1.0}, n, **(extras if weighted else {})
    )
    counts, first = Counter(), {}
    for place, row in enumerate(rows_of(sample)):
        counts[row] += extras["frequencies"][place] if weighted else 1
        first.setdefault(row, place * (1 + weighted))

    merged = collapse(sample)
    assert rows_of(merged) == list(counts)
    assert merged.frequencies.tolist() == list(counts.values())
    assert merged.rows.tolist() == list(first.values())


def test_samples_that_would_not_shrink_are_left_alone():
    rng, n = np.random.default_rng(2), 50_000
    for columns in (
        {X: np.ones(100)},
        {X: np.ones(n), Y: rng.normal(size=n)},
        {X: np.maximum(rng.normal(size=n), 0)},
        {column(f"d{j}"): rng.integers(0, 2, n) * 1.0 for j in range(25)},
    ):
        sample = Sample(columns, len(next(iter(columns.values()))))
        assert collapse(sample) is sample


def test_many_columns_do_not_overflow_the_joint_code():
    rng = np.random.default_rng(3)
    distinct = rng.normal(size=(40, 30))
    picks = rng.integers(0, 30, 5000)
    merged = collapse(Sample({column(f"x{j}"): row[picks] for j, row in enumerate(distinct)}, 5000))
    assert merged.frequencies.tolist() == list(Counter(picks.tolist()).values())
