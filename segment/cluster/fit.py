"""The driver of k-means: restarts, the comparison of strategies, and the choice of k by ICL."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import repeat

import numpy as np

from segment.arrays import Array, Floats, seed_of
from segment.cluster.coreset import Coreset, draw_coreset
from segment.cluster.lloyd import Assignment, Step, lloyd, summed_residuals
from segment.cluster.samples import Samples
from segment.cluster.starts import NEED_ORDER, REPEATABLE, Initializer, Order
from segment.errors import OptionError
from segment.filters.pca import principal_components
from segment.notices import counted, listener, notify
from segment.options import (
    ALL_STRATEGIES,
    AUTO_CLUSTERS,
    DEFAULT_CLUSTERS,
    MAX_CLUSTERS,
    STRATEGIES,
    ClusterOptions,
)

CRITERION = "ICL"
_NOISE_FLOOR = 1e-6  # Relative to the largest variance; keeps noise-free clusters' score finite

_ICL_SAMPLES = 4096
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


def fit(
    samples: Samples,
    options: ClusterOptions,
    order: Order | None = None,
    observe: Observer | None = None,
) -> tuple[Run, Array | None]:
    """Return the run of lowest inertia, and its (blocks, 64) labels unless they were not kept."""
    if options.n_clusters == "auto":
        run, labels = _best_count(samples, options, order, observe), None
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
    samples: Samples, options: ClusterOptions, order: Order | None, observe: Observer | None
) -> Run:
    """Return the run whose k has the highest ICL.

    Every k is fitted from the same seed, so its run is the one that asking for that k would give.
    """
    options = replace(options, rng=seed_of(options.rng))
    criterion = ICL(draw_coreset(samples, _ICL_SAMPLES, np.random.default_rng(options.rng)))
    candidates: dict[int, tuple[float, Run]] = {}
    for k in AUTO_CLUSTERS:
        run = _best_strategy(samples, replace(options, n_clusters=k), order, None)[0]
        candidates.setdefault(len(run.kept), (criterion.score(run.centers[run.kept]), run))
        if len(run.kept) < k:
            break
    chosen = max(candidates, key=lambda k: candidates[k][0])
    notify(f"chose k={chosen}, the best of {min(candidates)} to {max(candidates)} by {CRITERION}")
    if observe:
        _best_strategy(samples, replace(options, n_clusters=chosen), order, observe)
    return replace(candidates[chosen][1], candidates=candidates)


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


class ICL:
    """The integrated completed likelihood (Biernacki, Celeux and Govaert, 2000), on a coreset.

    Clusters are modelled as Gaussians that share one covariance. Higher is better: splitting one
    true cluster costs more in entropy than it gains in likelihood, whatever its size or shape.
    """

    def __init__(self, coreset: Coreset) -> None:
        self._n_samples = min(coreset.weights.sum(), 4096)
        self._proportions = coreset.weights / coreset.weights.sum()
        self._mean = self._proportions @ coreset.points
        self._points = coreset.points - self._mean
        self._floor, self._directions = _principal_subspace(self._points, self._proportions)
        self._projected = self._points @ self._directions

    def score(self, centers: Floats) -> float:
        """Return the ICL per sample of the partition that the (k, features) `centers` induce."""
        proportions, centers = self._proportions, centers - self._mean
        labels = ((centers**2).sum(axis=1) - 2 * (self._points @ centers.T)).argmin(axis=1)
        sizes = np.bincount(labels, proportions)
        sizes = sizes[sizes > 0]

        residuals = self._projected - (centers @ self._directions)[labels]
        within = np.linalg.eigvalsh(residuals.T @ (residuals * proportions[:, None]))
        fit = -0.5 * np.log(within + self._floor).sum()

        n_parameters = len(centers) * (self._directions.shape[1] + 1)
        penalty = n_parameters * np.log(max(self._n_samples, 2)) / (2 * self._n_samples)
        return float(fit + sizes @ np.log(sizes) - penalty)


def _principal_subspace(points: Floats, proportions: Floats) -> tuple[float, Floats]:
    """Return a noise floor for variances, and the (d, m) principal axes whose variance is above it.

    The (n, d) `points` are centred. At most n / 10 axes are kept, so that a covariance can be
    estimated along them.
    """
    scaled = points * np.sqrt(proportions)[:, None]
    # The Gram matrix has the same nonzero eigenvalues as the covariance, so use the smaller.
    is_wide = points.shape[1] > len(points)
    variances, vectors = principal_components(scaled @ scaled.T if is_wide else scaled.T @ scaled)
    floor = _NOISE_FLOOR * variances[0]
    kept = np.flatnonzero(variances > floor)[: max(1, len(points) // 10)]
    vectors = vectors[:, kept]
    return floor, scaled.T @ (vectors / np.sqrt(variances[kept])) if is_wide else vectors
