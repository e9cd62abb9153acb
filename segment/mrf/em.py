"""Fitting a hidden Markov random field by expectation-maximisation (EM).

The E step is mean-field inference, and the M step refits the mixture to its posteriors (Zhang,
1992; Celeux, Forbes and Peyrard, 2003). The Potts weights stay fixed.

Texture starts from k-means on whitened cells. Among the starts, and among numbers of clusters, the
choice goes by a penalised classification likelihood, in the manner of the integrated completed
likelihood (Biernacki, Celeux and Govaert, 2000).
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.blocks import pack, row_blocks
from segment.cluster.fit import Run, fit
from segment.cluster.lloyd import nearest_labels
from segment.cluster.samples import Samples
from segment.cluster.starts import Order
from segment.features.space import SHARES, FeatureSpace
from segment.image.grid import Grid, View
from segment.image.sampling import Sample
from segment.measure.properties import mean_by_label
from segment.mrf.lattice import Lattice
from segment.mrf.meanfield import PottsWeights, mean_field, to_labels
from segment.mrf.mixtures import (
    ClusterMoments,
    Mixture,
    StudentMixture,
    nearest_means,
    sample_costs,
    squared_distances,
)
from segment.mrf.smoothing import halo_by_axis, tiles_for
from segment.mrf.whitening import interior_cells
from segment.notices import quietly
from segment.options import DEFAULT_CLUSTERS, ImageOptions, thread_count
from segment.threads import mapped

_MAX_ITER = 8
# Times `tol`. In EM a few pixels waver long after the rest has settled, and the k-means before it
# need not be exact.
_TOL_FACTOR = 10
_VARIANCE_STRIDE = 7  # Every so many pixels are enough for the variance that scales `tol`.

_CORESET_SIZE, _N_DRAWS = 1 << 14, 32_749
_NOISE_DEVIATIONS = 3  # A pixel that differs more from its surroundings is not denoised.
_MAD_PER_DEVIATION = 0.6745  # The median absolute deviation of a standard Gaussian

# In log-likelihood for each cell. Without the first, a herringbone would count as two textures.
_BORDER_PENALTY, _CLUSTER_PENALTY = 4.0, 0.12
_SPARE_DIRECTIONS = 4  # k-means gets k and this many, as k means differ along fewer than k.


class TrainingSet:
    """Windows of pixels on one lattice, which stand for `n_pixels` pixels of whole images."""

    def __init__(self, windows: Sample, n_pixels: int) -> None:
        self.windows = windows
        self.lattice = Lattice(windows.included, is_deep=windows.included.shape[1] > 1)
        self._count = np.count_nonzero(windows.included)
        self.weight = n_pixels / self._count  # Of each included pixel

    def features(self, space: FeatureSpace) -> Array:
        """Return the (d, length) features."""
        _, values, positions, included = self.windows
        places = list(np.moveaxis(positions, -1, 0))
        return self.lattice.pack(space.features(values, places, SHARES, included))

    def coreset(self, features: Array, mean: Floats) -> tuple[Array, Floats]:
        """Return the (n,) sites and (n,) weights of a lightweight coreset of the pixels.

        As in `cluster.coreset`, half of it is drawn by squared distance from the (d,) mean of the
        (d, length) features, so that a small, distant cluster is not missed.
        """
        mask = self.lattice.mask
        if self._count <= _CORESET_SIZE:
            return np.flatnonzero(mask), np.full(self._count, self.weight)
        chances = squared_distances(features, mean[None])[0]
        chances *= mask
        chances *= _CORESET_SIZE / 2 / max(float(chances.sum()), 1e-30)
        chances += _CORESET_SIZE / 2 / self._count
        # Draws repeat, which is quicker. Their period is a prime, so they form no pattern.
        draws = np.resize(np.random.default_rng(0).random(_N_DRAWS, np.float32), len(mask))
        sites = np.flatnonzero(draws < chances * mask)
        return sites, self.weight / np.minimum(chances[sites], 1, dtype=np.float64)

    def denoised_values(self, space: FeatureSpace, sites: Array) -> Floats:
        """Return the (n, C) pixels at some sites, blurred where that removes no more than noise."""
        lattice, (_, values, _, included) = self.lattice, self.windows
        low, span = space.channel_units
        steps = (1,) if lattice.is_deep else (1, 1, 1)
        own, blurred = np.empty((2, len(low), len(sites)))
        layer, is_whole = lattice.zeros(1), included.all()
        for channel, raw in enumerate(np.moveaxis(values, -1, 0)):
            real = np.promote_types(raw.dtype, np.float32).type
            with np.errstate(over="ignore", invalid="ignore"):  # Excluded pixels may hold anything.
                scaled = (raw - real(low[channel])) * real(1 / span[channel])
            lattice.unpack(layer)[0] = scaled if is_whole else np.where(included, scaled, 0)
            own[channel], blurred[channel] = layer[0, sites], lattice.blur(layer, steps)[0, sites]
        blurred /= lattice.blur(lattice.mask[None], steps)[0, sites]
        residuals = np.linalg.norm(own - blurred, axis=0)
        deviation = np.median(residuals) / _MAD_PER_DEVIATION
        denoised = np.where(residuals <= _NOISE_DEVIATIONS * deviation, blurred, own)
        return np.asarray(denoised.T * span + low)

    def mean_values(self, labels: Array, fallback: Floats) -> Floats:
        """Return the (labels, C) mean of each label from 1, or its `fallback` row if empty."""
        values = self.windows.values[..., : fallback.shape[1]]
        means = mean_by_label(values, labels, len(fallback), 1)
        return np.where(np.isnan(means), fallback, means)

    def inertia(self, features: Array, centers: Floats) -> float:
        """Return an estimate of the whole images' k-means inertia for (k, d) centres."""
        return self.weight * nearest_means(features, centers, self.lattice.mask)[1]


class EMResult(NamedTuple):
    mixtures: list[Mixture]  # The start, and then one for each iteration
    labels: Array  # From the last E step: each pixel's cluster from 1, in the lattice's shape
    converged: bool


def expectation_maximization(
    start: Mixture,
    features: Array,
    lattice: Lattice,
    weights: PottsWeights,
    max_iter: int,
    tol: float,
    threads: int,
) -> EMResult:
    """Return the course of EM on (d, length) features, which ends when the means hardly move."""
    some_sites = np.flatnonzero(lattice.mask > 0)[::_VARIANCE_STRIDE]
    variance = features.take(some_sites, axis=1).var(axis=1).mean()
    parts = list(_parts(lattice, features, weights, len(start.means)))
    labels = np.empty(lattice.shape, np.uint16)
    mixtures, converged = [start], False

    def e_step(part: _Part) -> Array:
        posteriors = part.posteriors(mixtures[-1], weights)
        labels[part.core] = to_labels(part.lattice, posteriors)[part.inner]
        return posteriors

    def moments_of(part: _Part) -> ClusterMoments:
        return mixtures[-1].moments_of(part.features, e_step(part))

    if max_iter == 0:
        for part in parts:
            e_step(part)
    while not converged and len(mixtures) <= min(max_iter, _MAX_ITER):
        last, moments = mixtures[-1], mapped(moments_of, parts, threads)
        mixtures.append(last.m_step(reduce(ClusterMoments.joined, moments)))
        shift = ((mixtures[-1].means - last.means) ** 2).mean(axis=1).sum()
        converged = bool(shift <= _TOL_FACTOR * tol * variance)
    return EMResult(mixtures, labels, converged)


class _Part(NamedTuple):
    """A block of the training set with its halo, so that few posteriors are held at a time."""

    lattice: Lattice
    features: Array  # (d, length)
    core: View  # The block, within the whole lattice's shape
    inner: View  # The block, within this lattice's shape
    is_core: Array | None  # (length,): 1 in the block and 0 in the halo, if there is one

    def posteriors(self, mixture: Mixture, weights: PottsWeights) -> Array:
        """Return the (k, length) posteriors, which are 0 outside the block."""
        posteriors = mean_field(self.lattice, mixture.costs(self.features), weights)
        if self.is_core is not None:
            posteriors *= self.is_core
        return posteriors


def _parts(
    lattice: Lattice, features: Array, weights: PottsWeights, n_clusters: int
) -> Iterator[_Part]:
    """Yield the parts of a lattice with (d, length) features. Each fits the processor's cache."""
    grid = Grid.of(lattice.shape, "tzyx")  # Windows are as unrelated as time points.
    blocks = tiles_for(grid, weights, n_clusters + len(features))
    if len(blocks) == 1:
        yield _Part(lattice, features, blocks[0], blocks[0], None)
        return
    for core in blocks:
        outer, inner = grid.around(core, halo_by_axis(grid, *weights.halo))
        own = Lattice(lattice.unpack(lattice.mask)[outer] > 0, lattice.is_deep)
        is_core = own.zeros(1)[0]
        own.unpack(is_core)[inner] = 1
        packed = own.pack(lattice.unpack(features)[:, *outer])
        yield _Part(own, packed, core, inner, None if outer == core else is_core)


class TextureStart(NamedTuple):
    """The clusters that one run of k-means found among the interior cells."""

    run: Run
    mixture: StudentMixture
    mean_values: Floats  # (k, C), in the values of the images
    score: float  # The penalised log-likelihood of a cell
    rivals: tuple["TextureStart", ...] = ()  # One for each strategy, if all were tried


class TextureStarts:
    """Finds starts for EM on texture. The cells are sampled and whitened once, for every k."""

    def __init__(self, training: TrainingSet, space: FeatureSpace, seed: int) -> None:
        self.features = training.features(space)
        self._space, self._seed = space, seed
        rng = np.random.default_rng(seed)
        self._cells = interior_cells(self.features, training.lattice, space, rng)
        self._unblurred = self.features.take(self._cells.sites, axis=1)
        values = training.windows.values[training.lattice.indices(self._cells.sites)]
        self._values = values[:, : space.color.n_channels].astype(np.float64)

    def best(self, options: ImageOptions) -> TextureStart:
        """Return the start with the highest score, of those under each whitening."""
        options = replace(options, rng=self._seed, tol=_TOL_FACTOR * options.tol)
        start = partial(self._start, options=options)
        starts = mapped(start, self._cells.projections, thread_count(options.threads))
        return max(starts, key=lambda start: start.score)

    def _start(self, projection: Floats, options: ImageOptions) -> TextureStart:
        """Return the start that k-means gives along the leading rows of an (m, d) projection."""
        n_needed = int(options.n_clusters or DEFAULT_CLUSTERS) + _SPARE_DIRECTIONS
        n_whitened = len(projection) - len(self._space.position)  # Position's rows come last.
        projection = np.delete(projection, range(n_needed, n_whitened), axis=0)
        with quietly():  # Or each run would repeat the notices of k-means.
            runs = _k_means(self._cells.blurred @ projection.T, options)
        best, *rivals = (self._scored(run, labels, projection) for run, labels in runs)
        return best._replace(rivals=tuple(rivals))

    def _scored(self, run: Run, labels: Array, projection: Floats) -> TextureStart:
        """Return the start for a run of k-means, which gave the cells these (n,) labels."""
        memberships = (labels == np.unique(labels)[:, None]).astype(np.float32)
        means = memberships @ self._values / memberships.sum(axis=1, keepdims=True)
        # Likelihoods can be compared only along the same directions, so all use the first.
        mixture = StudentMixture.from_posteriors(
            self._unblurred, memberships, self._cells.projections[0], len(self._space.color)
        )
        likelihood = _classification_likelihood(mixture, self._unblurred, memberships)
        borders = _border_share(self._cells.neighbors, run.centers[run.kept], projection)
        score = likelihood - _BORDER_PENALTY * borders - _CLUSTER_PENALTY * len(means)
        return TextureStart(run, mixture, means, score)


def _k_means(rows: Floats, options: ImageOptions) -> list[tuple[Run, Array]]:
    """Return the best run on (n, m) rows and then any rivals, each with its (n,) labels."""
    n_rows, n_columns = rows.shape
    units = np.zeros(n_columns), np.ones(n_columns)
    samples = Samples(row_blocks(pack(rows, range(n_columns)), n_rows, *units), 1)
    run, _ = fit(samples, options, Order(n_rows, rows.__getitem__))
    runs = run, *run.rivals
    return [(each, nearest_labels(samples, each.centers).ravel()[:n_rows]) for each in runs]


def _classification_likelihood(
    mixture: StudentMixture, features: Array, memberships: Array
) -> float:
    """Return the cells' mean log-likelihood in their own clusters, less the gain of overfitting.

    That gain is taken as half a unit for each parameter of the means and covariances.
    """
    (n_clusters, n_cells), size = memberships.shape, len(mixture.projection)
    overfit = size * (size + 3) / 4 / n_cells
    cost = float(np.sum(sample_costs(mixture, features) * memberships, dtype=np.float64)) / n_cells
    return float(-cost - n_clusters * overfit)


def _border_share(neighbors: Array, centers: Floats, projection: Floats) -> float:
    """Return how often a cell's opposite neighbours are nearest to different projected centres."""
    rows = neighbors.reshape(-1, neighbors.shape[-1])
    scores = rows @ (centers @ projection).T.astype(rows.dtype)
    scores -= (centers**2).sum(axis=1) / 2
    before, after = scores.argmax(axis=1).reshape(2, -1)
    return float(np.mean(before != after))
