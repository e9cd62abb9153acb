"""Many centres, many starts and many columns."""

import re

import numpy as np
import pytest

from segment import SegmentWarning, kmeans
from segment.cluster.coreset import Coreset
from segment.cluster.icl import ICL
from segment.cluster.starts import Initializer, kmeans_plus_plus
from segment.filters import pca
from segment.notices import Listener, listening
from segment.options import STRATEGIES

ROWS = np.random.default_rng(0).random((5000, 2))
ROWS = ROWS[np.argsort(ROWS[:, 0])]  # So that blocks are narrow, and most are out of reach


def distances_to(point):
    return ((ROWS - point) ** 2).sum(axis=1)


@pytest.mark.parametrize("k", [10, 300])
def test_max_min_takes_the_farthest_row_each_time(k):
    centers = kmeans(ROWS, k, init="max-min", n_init=1, max_iter=0).centers
    nearest = distances_to(centers[0])
    for center in centers[1:]:
        assert np.array_equal(center, ROWS[nearest.argmax()])
        nearest = np.minimum(nearest, distances_to(center))


def test_many_empty_clusters_move_to_the_worst_fitted_rows_in_turn():
    start = np.vstack([[0.5, 0.5], np.full((40, 2), 9)])
    nearest = distances_to(ROWS.mean(axis=0))
    for center in kmeans(ROWS, init=start, max_iter=1).centers[1:]:
        assert np.array_equal(center, ROWS[nearest.argmax()])
        nearest = np.minimum(nearest, distances_to(center))


@pytest.mark.parametrize(("k", "n_trials"), [(20, 4), (300, 7)])
def test_k_means_plus_plus_equals_the_plain_algorithm(k, n_trials):
    weights = np.random.default_rng(1).uniform(1, 3, len(ROWS))
    centers = kmeans_plus_plus(Coreset(ROWS, weights), k, np.random.default_rng(2))
    first, *others = np.random.default_rng(2).random((k, n_trials))

    def drawn(costs, draws):
        return ROWS[np.searchsorted(costs.cumsum(), draws * costs.sum())]

    assert np.array_equal(centers[0], drawn(weights, first[0]))
    nearest = distances_to(centers[0])
    for center, draws in zip(centers[1:], others, strict=True):
        candidates = drawn(weights * nearest, draws)
        costs = [weights @ np.minimum(nearest, distances_to(point)) for point in candidates]
        assert np.array_equal(center, candidates[np.argmin(costs)])
        nearest = np.minimum(nearest, distances_to(center))


@pytest.mark.parametrize("init", ["k-means++", "max-min"])
def test_a_long_start_reports_progress_before_the_next_is_drawn(init, monkeypatch):
    events = []

    def start(*arguments, draw=Initializer.start):
        events.append("start")
        return draw(*arguments)

    monkeypatch.setattr(Initializer, "start", start)
    with listening(Listener(progress=lambda task, *_: events.append(task))):
        kmeans(ROWS, 600, init=init, n_init=2, max_iter=0)
    assert events == ["start", "centres", "centres", "k=600"] * 2


def test_columns_that_add_nothing_leave_the_score_and_the_work(monkeypatch):
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(60, 20)), rng.uniform(1, 2, 60)
    into_wide = np.linalg.qr(rng.normal(size=(900, 20)))[0].T
    expected = ICL(Coreset(points, weights)).score(points[:3])
    sizes = []

    def eigh(matrix, decompose=pca.eigh):
        sizes.append(len(matrix))
        return decompose(matrix)

    monkeypatch.setattr(pca, "eigh", eigh)
    wide = points @ into_wide
    assert ICL(Coreset(wide, weights)).score(wide[:3]) == pytest.approx(expected)
    assert sizes == [60]


def test_all_keeps_the_best_of_what_each_strategy_gives():
    alone = {init: kmeans(ROWS, 20, init=init, rng=3) for init in STRATEGIES}
    best = min(alone, key=lambda init: alone[init].inertia)
    with pytest.warns(SegmentWarning, match=f"kept the {re.escape(best)} start"):
        fit = kmeans(ROWS, 20, init="all", rng=3)
    assert fit.rivals == {init: alone[init].inertia for init in STRATEGIES}
    assert np.array_equal(fit.labels, alone[best].labels)
