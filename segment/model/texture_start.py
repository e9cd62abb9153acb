"""What voting on texture starts from: k-means on whitened cells, and the choice of k."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, seed_of
from segment.cluster.blocks import pack, row_blocks
from segment.cluster.fit import Run, fit
from segment.cluster.lloyd import nearest_labels
from segment.cluster.samples import Samples
from segment.cluster.starts import Order
from segment.colors.palettes import label_colors
from segment.errors import OptionError
from segment.features.space import FeatureSpace
from segment.image.sampling import Sample
from segment.model.em_start import Start, check_count, features_on
from segment.model.model import FittedModel, space_display
from segment.mrf.lattice import Lattice
from segment.mrf.mixtures import StudentMixture, costs_off_field
from segment.mrf.multiscale import TextureSmoothing
from segment.mrf.whitening import whitened
from segment.notices import counted, notify, quietly
from segment.options import AUTO_CLUSTERS, DEFAULT_CLUSTERS, ImageOptions

# In log-likelihood for each cell. Without the first, a herringbone would count as two surfaces.
_BORDER_PRICE, _CLUSTER_PRICE = 4.0, 0.12
_LOOSENESS = 10  # Times `tol`: refitting follows, so a start need not be exact.
_SPARE_DIRECTIONS = 4


class _Candidate(NamedTuple):
    run: Run
    model: FittedModel
    means: Floats
    score: float
    rivals: tuple[FittedModel, ...] = ()  # Of each strategy, if all were tried


class _Trials:
    """Ways to cluster the inner cells of some windows."""

    def __init__(self, windows: Sample, field: Lattice, space: FeatureSpace, seed: int) -> None:
        self.features = features_on(windows, field, space)
        self._space, self._seed = space, seed
        self._cells = cells = whitened(self.features, field, space, np.random.default_rng(seed))
        self._inner = self.features.take(cells.places, axis=1)
        self._values = _values_at(cells.places, windows, field, space)

    def likeliest(self, options: ImageOptions) -> _Candidate:
        """The best outcome of k-means under each projection."""
        options = replace(options, rng=self._seed, tol=_LOOSENESS * options.tol)
        with quietly():  # Or each would repeat them.
            candidates = [self._candidate(each, options) for each in self._cells.projections]
        return max(candidates, key=lambda found: found.score)

    def _candidate(self, projection: Floats, options: ImageOptions) -> _Candidate:
        space, cells = self._space, self._cells
        # k clusters differ along fewer than k directions, and position's come last.
        n_own = len(projection) - len(space.position)
        needed = int(options.n_clusters or DEFAULT_CLUSTERS) + _SPARE_DIRECTIONS
        projection = np.delete(projection, range(needed, n_own), axis=0)
        runs = _k_means(cells.blurred @ projection.T, options)
        best, *rivals = (self._judged(run, labels, projection, options) for run, labels in runs)
        return best._replace(rivals=tuple(rival.model for rival in rivals))

    def _judged(
        self, run: Run, labels: Array, projection: Floats, options: ImageOptions
    ) -> _Candidate:
        space, cells = self._space, self._cells
        beliefs = (labels == np.unique(labels)[:, None]).astype(np.float32)
        means = beliefs @ self._values / beliefs.sum(axis=1, keepdims=True)
        # Likelihoods can be compared only along the same directions.
        mixture = StudentMixture.of(self._inner, beliefs, cells.projections[0], len(space.color))
        colors, k = space_display(space, mixture.means).show(means), len(means)
        surfaces, palette = (
            TextureSmoothing(options.smooth or 1.0, mixture),
            label_colors(k, self._seed),
        )
        model = FittedModel(space, mixture.means, np.arange(k), colors, palette, False, surfaces)
        borders = _border_share(cells.around, run.centers[run.kept], projection)
        score = _likelihood(mixture, self._inner, beliefs)
        return _Candidate(run, model, means, score - _BORDER_PRICE * borders - _CLUSTER_PRICE * k)


def start_on_cells(
    windows: Sample, field: Lattice, space: FeatureSpace, options: ImageOptions
) -> Start:
    _check(options)
    trials = _Trials(windows, field, space, seed_of(options.rng))
    if options.n_clusters != "auto":
        best, wanted = trials.likeliest(options), int(options.n_clusters or DEFAULT_CLUSTERS)
        if len(best.means) < wanted:
            made = counted(len(best.means), "cluster")
            notify(f"made {made}, not {wanted}: there are no more different patterns")
        return Start(best.model, trials.features, best.means, best.run, [*best.rivals])
    tried: dict[int, _Candidate] = {}
    for k in AUTO_CLUSTERS:
        found = trials.likeliest(replace(options, n_clusters=k))
        tried.setdefault(len(found.means), found)
    best = max(tried.values(), key=lambda found: found.score)
    notify(f"chose k={len(best.means)}, the best of {min(tried)} to {max(tried)} by likelihood")
    runs = {k: (found.score, found.run) for k, found in tried.items()}
    others = [found.model for found in tried.values()]
    return Start(
        best.model, trials.features, best.means, replace(best.run, candidates=runs), others
    )


def _k_means(rows: Floats, options: ImageOptions) -> list[tuple[Run, Array]]:
    """The best run and then any rivals, each with its labels."""
    n_rows, n_columns = rows.shape
    units = np.zeros(n_columns), np.ones(n_columns)
    samples = Samples(row_blocks(pack(rows, range(n_columns)), n_rows, *units), 1)
    run, _ = fit(samples, options, Order(n_rows, rows.__getitem__))
    runs = run, *run.rivals
    return [(each, nearest_labels(samples, each.centers).ravel()[:n_rows]) for each in runs]


def _border_share(around: Array, centers: Floats, projection: Floats) -> float:
    """How often the two sides of a cell are nearest to different centres."""
    scores = around.reshape(-1, around.shape[-1]) @ (centers @ projection).T.astype(around.dtype)
    scores -= (centers**2).sum(axis=1) / 2
    before, after = scores.argmax(axis=1).reshape(2, -1)
    return float(np.mean(before != after))


def _check(options: ImageOptions) -> None:
    check_count(options.n_clusters, "texture")
    if options.colors is not None or not isinstance(options.init, str):
        given = "init" if options.colors is None else "colors"
        raise OptionError(given, "cannot give a pattern to start from; leave out that or texture")


def _likelihood(mixture: StudentMixture, features: Array, beliefs: Array) -> float:
    """The cells' mean log-likelihood, less what fitting gains by chance."""
    (n_clusters, n_cells), size = beliefs.shape, len(mixture.projection)
    by_chance = size * (size + 3) / 4 / n_cells
    cost = float(np.sum(costs_off_field(mixture, features) * beliefs, dtype=np.float64)) / n_cells
    return float(-cost - n_clusters * by_chance)


def _values_at(places: Array, windows: Sample, field: Lattice, space: FeatureSpace) -> Floats:
    """The image's own channels at some included places of the field."""
    ranks = np.searchsorted(np.flatnonzero(field.weights), places)
    rows = windows.values.reshape(-1, windows.values.shape[-1])
    chosen = rows[np.flatnonzero(windows.included)[ranks], : space.color.n_channels]
    return np.asarray(chosen, np.float64)
