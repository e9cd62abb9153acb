"""From samples and options to the best run: starts, restarts and the choice of k."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.assignment import Assignment
from segment.cluster.criterion import CRITERION, completed_likelihood
from segment.cluster.lloyd import Step, lloyd
from segment.cluster.misfits import summed_misfit
from segment.cluster.samples import Samples
from segment.cluster.starts import REPEATABLE, Order, Starter
from segment.errors import OptionError
from segment.notices import counted, listener, notify
from segment.options import AUTO_CLUSTERS, DEFAULT_CLUSTERS, MAX_CLUSTERS, ClusterOptions

_TRUSTED_SHARE = 1e-5  # An inertia under this share of what it was subtracted from is recounted.


@dataclass(frozen=True, eq=False)
class Run:
    """One start, followed to its end. Clusters are in starting order, the dropped ones too."""

    path: Floats  # (n_iter + 1, k, features), the centres of every frame
    inertias: Floats  # (n_iter + 1,)
    weights: Floats  # (k,)
    means: Floats  # (k, features)
    kept: Array  # The indices of the clusters that were not dropped
    converged: bool
    candidates: dict[int, tuple[float, "Run"]] = field(default_factory=dict)  # k: score and run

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


Observer = Callable[[Run, Array], None]
"""Sees every run that competes, with its labels as (blocks, 64)."""


def fit(
    samples: Samples,
    options: ClusterOptions,
    order: Order | None = None,
    observe: Observer | None = None,
) -> tuple[Run, Array | None]:
    """The run of lowest inertia, and its labels as (blocks, 64) if they are still at hand."""
    rng = np.random.default_rng(options.rng)
    if not isinstance(options.init, str):
        return _best(samples, iter([_given_centers(samples, options)]), 1, options, observe)

    strategy, wanted = options.init, options.n_clusters or DEFAULT_CLUSTERS
    counts = AUTO_CLUSTERS if wanted == "auto" else [int(wanted)]
    starter = Starter(samples, order, counts[-1], rng)
    n_starts = 1 if strategy in REPEATABLE else options.n_init

    def best_of(k: int, observe: Observer | None) -> tuple[Run, Array | None]:
        starts = (starter.start(strategy, k) for _ in range(n_starts))
        return _best(samples, starts, n_starts, options, observe)

    if wanted != "auto":
        run, labels = best_of(counts[0], observe)
        if len(run.kept) < counts[0]:
            found = counted(len(run.kept), "cluster")
            notify(f"made {found}, not {counts[0]:,}: there are no more different values")
        return run, labels

    candidates: dict[int, tuple[float, Run]] = {}
    states = {}
    for k in counts:
        starter.digest  # noqa: B018 (drawn before the state is noted, so that a replay matches)
        states[k] = rng.bit_generator.state
        run, _ = best_of(k, None)
        score = completed_likelihood(starter.digest, run.centers[run.kept])
        candidates.setdefault(len(run.kept), (score, run))
        if len(run.kept) < k:
            break
    chosen = max(candidates, key=lambda k: candidates[k][0])
    notify(f"chose k={chosen}, the best of {min(candidates)} to {max(candidates)} by {CRITERION}")
    if observe:
        rng.bit_generator.state = states[max(chosen, counts[0])]
        best_of(max(chosen, counts[0]), observe)
    return replace(candidates[chosen][1], candidates=candidates), None


def _best(
    samples: Samples,
    starts: Iterator[Floats],
    n_starts: int,
    options: ClusterOptions,
    observe: Observer | None,
) -> tuple[Run, Array | None]:
    progress = listener().progress
    best = labels = None
    for index, start in enumerate(starts):
        labels = assignment = None  # Only one set of labels is held at a time: they can be large.
        assignment = Assignment(samples, len(start))
        relocate = options.empty != "keep"
        steps = []
        for step in lloyd(
            assignment, start, max_iter=options.max_iter, tol=options.tol, relocate=relocate
        ):
            done = index * (options.max_iter + 1) + len(steps)
            progress(f"k={len(start)}", done, n_starts * (options.max_iter + 1))
            steps.append(step)
        run = _summarise(assignment, steps, may_drop=isinstance(options.init, str))
        if observe:
            observe(run, assignment.labels)
        if best is None or run.inertia < best.inertia * (1 - 1e-12):
            best, labels = run, assignment.labels
    assert best is not None
    return best, labels


def _summarise(assignment: Assignment, steps: list[Step], *, may_drop: bool) -> Run:
    samples, last = assignment.samples, steps[-1]
    moments = samples.moments
    path, weights, means = (np.array([step[n] for step in steps]) for n in range(3))
    # Inertia = total scatter − scatter between the means + the means' distance from the centres.
    gains = ((means - moments.mean) ** 2 - (means - path) ** 2).sum(axis=2)
    inertias = np.maximum(moments.scatter - (weights * gains).sum(axis=1), 0)
    offset = np.sqrt(moments.weight * moments.scatter) * np.linalg.norm(moments.mean)
    if inertias[-1] < _TRUSTED_SHARE * (moments.scatter + offset):
        inertias[-1] = summed_misfit(samples, last.centers, assignment.labels)
    dropping = may_drop and last.exhausted
    kept = np.flatnonzero(last.weights) if dropping else np.arange(len(last.weights))
    return Run(path, inertias, last.weights, last.means, kept, last.converged)


def _given_centers(samples: Samples, options: ClusterOptions) -> Floats:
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
