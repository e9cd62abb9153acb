"""The driver of k-means: restarts, the comparison of strategies, and the choice of k by ICL."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import repeat
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, seed_of
from segment.cluster.coreset import draw_coreset
from segment.cluster.icl import ICL, N_SAMPLES
from segment.cluster.lloyd import Assignment, Step, lloyd, summed_residuals
from segment.cluster.samples import Samples
from segment.cluster.starts import NEED_ORDER, REPEATABLE, Initializer, Order
from segment.errors import OptionError
from segment.notices import counted, listener, notify
from segment.options import (
    ALL_STRATEGIES,
    AUTO_CLUSTERS,
    DEFAULT_CLUSTERS,
    MAX_CLUSTERS,
    STRATEGIES,
    ClusterOptions,
)

_SAME_INERTIA = 1e-12
_CANCELLATION_LIMIT = 1e-5  # An inertia under this fraction of the scatter is summed directly.


@dataclass(frozen=True, eq=False)
class Run:
    """One run of Lloyd's algorithm. Clusters are in starting order, dropped ones included."""

    path: Floats  # (n_iter + 1, k, features), the centres of every frame
    inertias: Floats  # (n_iter + 1,)
    weights: Floats  # (k,)
    means: Floats  # (k, features)
    kept: Array  # The indices of the clusters that were not dropped
    converged: bool
    candidates: dict[int, tuple[float, "Run"]] = field(default_factory=dict)  # k: score and run
    start: str = "given"  # Or the name of the strategy
    n_starts: int = 1  # How many starts of that strategy it is the best of
    rivals: tuple["Run", ...] = ()  # The best run of each strategy, if all were tried
    moved_inertias: Floats | None = None  # (n_iter,): after each update, but before reassigning

    @property
    def centers(self) -> Floats:
        centers: Floats = self.path[-1]
        return centers

    @property
    def inertia(self) -> float:
        return float(self.inertias[-1])

    @property
    def n_iter(self) -> int:
        return len(self.path) - 1

    @property
    def scores(self) -> dict[int, float]:
        """The score of each k that "auto" tried."""
        return {k: score for k, (score, _) in self.candidates.items()}


Observer = Callable[[Run, Array], None]
"""A callback that receives every competing run, with its (blocks, 64) labels."""


class Choice(NamedTuple):
    """A number of clusters, and why."""

    k: int
    scores: dict[int, float]  # Of each k that could have been chosen
    reason: str  # It follows "chose k=3, ".

    @classmethod
    def best_of(cls, scores: dict[int, float], criterion: str = "ICL") -> "Choice":
        k, tried = max(scores, key=scores.__getitem__), f"{min(scores)} to {max(scores)}"
        doubt = "; the score is still rising, so there may be more, or no natural count"
        return cls(
            k, scores, f"the best of {tried} by {criterion}" + doubt * (k == AUTO_CLUSTERS[-1])
        )


Chooser = Callable[[dict[int, Floats], np.random.Generator], Choice]
"""Chooses k, given the (k, features) centres that k-means found for each k from 1."""


def fit(
    samples: Samples,
    options: ClusterOptions,
    order: Order | None = None,
    observe: Observer | None = None,
    choose: Chooser | None = None,
) -> tuple[Run, Array | None]:
    """Return the run of lowest inertia, and its (blocks, 64) labels unless they were not kept."""
    if options.n_clusters == "auto":
        run, labels = _best_count(samples, options, order, observe, choose), None
    else:
        run, labels = _best_strategy(samples, options, order, observe)
        wanted = options.n_clusters or DEFAULT_CLUSTERS
        if isinstance(options.init, str) and len(run.kept) < wanted:
            found = counted(len(run.kept), "cluster")
            notify(f"made {found}, not {wanted:,}: there are no more different values")
    if run.rivals:
        notify(f"kept the {run.start} start, the best of {len(run.rivals)} strategies by inertia")
    return run, labels


def _best_count(
    samples: Samples,
    options: ClusterOptions,
    order: Order | None,
    observe: Observer | None,
    choose: Chooser | None,
) -> Run:
    """Return the run of the k that `choose` picks, or else of that with the highest ICL.

    Every k is fitted from the same seed, so its run is the one that asking for that k would give.
    """
    options = replace(options, rng=seed_of(options.rng))

    def run_for(k: int, observe: Observer | None = None) -> Run:
        return _best_strategy(samples, replace(options, n_clusters=k), order, observe)[0]

    runs: dict[int, Run] = {}
    for k in AUTO_CLUSTERS:
        run = run_for(k)
        runs.setdefault(len(run.kept), run)
        if len(run.kept) < k:
            break
    centers = {k: run.centers[run.kept] for k, run in runs.items()}
    rng = np.random.default_rng(options.rng)
    if choose:
        choice = choose({1: samples.moments.mean[None]} | centers, rng)
    else:
        criterion = ICL(draw_coreset(samples, N_SAMPLES, rng))
        choice = Choice.best_of({k: criterion.score(each) for k, each in centers.items()})
    notify(f"chose k={choice.k}, {choice.reason}")
    if observe or choice.k not in runs:
        runs[choice.k] = run_for(choice.k, observe)
    return replace(
        runs[choice.k], candidates={k: (score, runs[k]) for k, score in choice.scores.items()}
    )


def _best_strategy(
    samples: Samples, options: ClusterOptions, order: Order | None, observe: Observer | None
) -> tuple[Run, Array | None]:
    """Return what `_best_start` does, for the best of all strategies if `init` is "all".

    Every strategy starts from the same seed, so its run is the one that asking for it would give.
    """
    if not (isinstance(options.init, str) and options.init == ALL_STRATEGIES):
        return _best_start(samples, options, order, observe)
    options = replace(options, rng=seed_of(options.rng))
    rivals = tuple(
        _best_start(samples, replace(options, init=strategy), order, observe)[0]
        for strategy in STRATEGIES
        if order or strategy not in NEED_ORDER
    )
    best = reduce(lambda best, run: run if _is_better(run, best) else best, rivals)
    return replace(best, rivals=rivals), None


def _is_better(run: Run, other: Run) -> bool:
    """Return whether `run` has the lower inertia by more than rounding could explain."""
    return run.inertia < other.inertia * (1 - _SAME_INERTIA)


def _best_start(
    samples: Samples, options: ClusterOptions, order: Order | None, observe: Observer | None
) -> tuple[Run, Array | None]:
    """Return the best of `n_init` runs, and its (blocks, 64) labels if it was the last one."""
    is_random = isinstance(options.init, str) and options.init not in REPEATABLE
    n_starts = options.n_init if is_random else 1
    starts = _starts(samples, options, order)
    rules = options.max_iter, options.tol, options.empty != "keep"
    most_steps, progress = options.max_iter + 1, listener().progress
    best = labels = None
    for index, start in zip(range(n_starts), starts, strict=False):
        labels = assignment = None  # Only one set of labels is held at a time: they can be large.
        assignment = Assignment(samples, len(start))
        steps: list[Step] = []
        for step in lloyd(assignment, start, *rules):
            progress(f"k={len(start)}", index * most_steps + len(steps), n_starts * most_steps)
            steps.append(step)
        run = _run_from_steps(assignment, steps, may_drop=isinstance(options.init, str))
        if observe:
            observe(run, assignment.labels)
        if best is None or _is_better(run, best):
            best, labels = run, assignment.labels
    assert best is not None
    if isinstance(options.init, str):
        best = replace(best, start=options.init, n_starts=n_starts)
    return best, labels


def _starts(samples: Samples, options: ClusterOptions, order: Order | None) -> Iterator[Floats]:
    """Return an iterator that draws (k, features) starting centres on demand."""
    if not isinstance(options.init, str):
        return iter([_given_centers(samples, options)])
    k = int(options.n_clusters or DEFAULT_CLUSTERS)
    starter = Initializer(samples, order, k, np.random.default_rng(options.rng))
    return map(starter.start, repeat(options.init))


def _run_from_steps(assignment: Assignment, steps: list[Step], *, may_drop: bool) -> Run:
    """Return the `Run` of these steps. With `may_drop`, it omits clusters that cannot be filled."""
    samples, last = assignment.samples, steps[-1]
    moments = samples.moments
    path = np.array([step.centers for step in steps])
    weights = np.array([step.weights for step in steps])
    means = np.array([step.means for step in steps])
    # Inertia = total scatter − scatter between the means + the means' distance from the centres.
    gains = ((means - moments.mean) ** 2 - (means - path) ** 2).sum(axis=2)
    inertias = np.maximum(moments.scatter - (weights * gains).sum(axis=1), 0)
    offset = np.sqrt(moments.weight * moments.scatter) * np.linalg.norm(moments.mean)
    if inertias[-1] < _CANCELLATION_LIMIT * (moments.scatter + offset):
        inertias[-1] = summed_residuals(samples, last.centers, assignment.labels)
    dropping = may_drop and last.exhausted
    kept = np.flatnonzero(last.weights) if dropping else np.arange(len(last.weights))
    between = (weights * ((means - moments.mean) ** 2).sum(axis=2)).sum(axis=1)
    moved = np.maximum(moments.scatter - between[:-1], inertias[1:])
    return Run(path, inertias, last.weights, last.means, kept, last.converged, moved_inertias=moved)


def _given_centers(samples: Samples, options: ClusterOptions) -> Floats:
    """Return the user's starting centres as a validated (k, features) array."""
    wanted = f"must be a strategy's name, or a k×{samples.n_features} array of finite numbers"
    try:
        centers = np.array(options.init, np.float64)
    except (TypeError, ValueError):
        raise OptionError("init", wanted) from None
    is_table = centers.ndim == 2 and centers.shape[1] == samples.n_features
    if not (is_table and 1 <= len(centers) <= MAX_CLUSTERS and (np.abs(centers) < 1e150).all()):
        raise OptionError("init", f"{wanted}; this one has shape {centers.shape}")
    if options.n_clusters not in (None, len(centers)):
        given = counted(len(centers), "starting centre")
        raise OptionError("n_clusters", f"is {options.n_clusters}, but there are {given}")
    return centers
