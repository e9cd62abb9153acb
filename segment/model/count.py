"""The natural number of clusters in an image: the k at which the ICL has a clear peak.

Cutting a continuum ever finer leaves the ICL level, or raises it. Cutting true clusters lowers it.
So a peak counts only if it stands above the score of a partition much finer than any that is tried.

Where noise makes clusters overlap, no test on single pixels can count them. The means of flat
squares of pixels have less noise, so these are scored too, at several sizes.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.blocks import pack, row_blocks
from segment.cluster.coreset import Coreset, draw_coreset
from segment.cluster.fit import Choice, fit
from segment.cluster.icl import ICL, N_SAMPLES
from segment.cluster.samples import Samples
from segment.features.space import SHARES, FeatureSpace
from segment.image.sampling import Sample
from segment.notices import quietly
from segment.options import AUTO_CLUSTERS, DEFAULT_CLUSTERS, ClusterOptions

_FINE_CLUSTERS = 2 * AUTO_CLUSTERS[-1]
# In nats for each sample. Gaussian clusters lose 0.18 by being cut finely, and a continuum 0.
_LEAST_PROMINENCE = 0.06
_MIN_FISHER_RATIO = 12.0  # The halves of a Gaussian have 7, and those of an even spread 12.
_LEVELS = 255  # Differences under one such level of the range part no clusters.
_MAX_STEP = 1 / 32  # Of the range. A wider gap between values is not from rounding.

_SIDES = 2, 4, 8, 16  # Of the squares, in pixels
_LEAST_FOURS = 25
_MAX_F_RATIO = 3.0  # Noise alone exceeds it about once in 25.
_NOISE_SPREAD = 2.0  # Squares that vary this much more than the median one hold an edge.
_LEAST_NOISE = 1e-12
# A few squares on an edge pass for flat. So that they form no cluster, each must gain this many
# nats for each square, and then some in all.
_COST_PER_SQUARE, _FIXED_COST = 0.01, 8.0
_MAX_EXCESS = 1.5  # Times the noise: what a count from squares may leave unexplained in the pixels


class _Curve(NamedTuple):
    scores: dict[int, float]  # For each k from 1
    peak: Floats  # The (k, d) centres with the highest score
    is_natural: bool
    is_parted: bool  # If not, the peak may have halved a cluster that is noisier than the others.


@dataclass(frozen=True)
class NaturalCount:
    """A `Chooser` for images."""

    samples: Samples | None  # The pixels, unless `windows` are to stand for them
    windows: Sample | None
    space: FeatureSpace

    def __call__(self, candidates: dict[int, Floats], rng: np.random.Generator) -> Choice:
        resolution = self._step() / max(self.space.deviations)
        features, pixels = self._features()
        best = _curve(self.samples or _as_samples(pixels), resolution, candidates, rng)
        criterion, is_blank = "ICL", len(candidates) == 1
        for side, means, noise in self._flat_squares(features):
            finest = math.sqrt(resolution**2 + noise / means.shape[1]) / side
            cost = _COST_PER_SQUARE + _FIXED_COST / len(means)
            curve = _curve(_as_samples(means), finest, candidates, rng, cost)
            is_complete = _residual(pixels, curve.peak) <= _MAX_EXCESS * noise + finest**2
            if curve.is_natural and curve.is_parted and is_complete:
                is_blank = len(curve.peak) == 1
                if not (best.is_natural and best.is_parted) or len(curve.peak) > len(best.peak):
                    best, criterion = curve, f"the ICL of {side}×{side} means"

        # A photo's values may form one hump too. Only squares tell that from a blank with noise.
        if len(best.peak) == 1 and is_blank:
            return Choice.best_of(best.scores, criterion)
        scores = {k: score for k, score in best.scores.items() if k > 1}
        if (best.is_natural and len(best.peak) > 1) or max(scores) < DEFAULT_CLUSTERS:
            return Choice.best_of(scores, criterion)
        reason = "the default: there is no natural count, as the ICL has no clear peak"
        return Choice(DEFAULT_CLUSTERS, scores, f"{reason} from {min(scores)} to {max(scores)}")

    def _step(self) -> float:
        """Return the step to which values were rounded, as a share of their range."""
        storage, _, span = self.space.color.range
        step = max(1 / _LEVELS, 0 if storage == "float" else 1 / span)
        if storage != "uint8" and self.windows is not None:  # It may be bytes, rescaled.
            values = self.windows.values[..., 0][self.windows.included][: 16 * N_SAMPLES]
            gap = np.diff(np.unique(values).astype(np.float64)).min(initial=np.inf) / span
            step = max(step, gap if gap < _MAX_STEP else 0)
        return float(step)

    def _features(self) -> tuple[Array, Array]:
        """Return the windows' (d, n, D, H, W) features, and the (m, d) of their included pixels."""
        if self.windows is None:
            return np.empty(0), np.empty(0)
        _, values, positions, included = self.windows
        places = list(np.moveaxis(positions, -1, 0))
        features = self.space.features(values, places, SHARES, included)
        return features, features.reshape(len(features), -1).compress(included.ravel(), axis=1).T

    def _flat_squares(self, features: Array) -> Iterator[tuple[int, Array, float]]:
        """Yield each side, the (n, d) means of squares that lie on no edge, and a pixel's noise.

        Squares are taken in fours, and kept if an F-test finds no difference between the four.
        """
        if self.windows is None or self.space.position:
            return
        sums = _summed_in_fours(features.astype(np.float64))
        energies = _summed_in_fours(np.square(features, dtype=np.float64).sum(axis=0))
        counts = _summed_in_fours(self.windows.included.astype(np.int16))
        most = math.inf
        for side in _SIDES:
            n_pixels, means = side**2, sums / side**2
            explained = _summed_in_fours((sums * means).sum(axis=0))
            sums, energies, counts = map(_summed_in_fours, (sums, energies, counts))
            if (n_whole := np.count_nonzero(is_whole := counts == 4 * n_pixels)) < _LEAST_FOURS:
                return
            between = (explained - (sums**2).sum(axis=0) / (4 * n_pixels)) / 3
            within = ((energies - explained) / (4 * n_pixels - 4)).clip(_LEAST_NOISE)
            most = min(most, _NOISE_SPREAD * float(np.median(within[is_whole])))
            is_flat = is_whole & (within <= most) & (between <= _MAX_F_RATIO * within)
            if np.count_nonzero(is_flat) >= max(_LEAST_FOURS, n_whole / 4):
                height, width = (2 * length for length in is_flat.shape[-2:])
                is_kept = is_flat.repeat(2, axis=-2).repeat(2, axis=-1)
                # The mean is clipped, so that edges add little to it and noisier clusters still do.
                typical = float(within[is_whole].clip(max=most).mean())
                yield side, means[..., :height, :width][:, is_kept].T, typical


def _summed_in_fours(planes: Array) -> Array:
    """Return the sums of the whole 2×2 squares of (..., H, W) planes."""
    rows = planes[..., :-1:2, :] + planes[..., 1::2, :]
    return np.asarray(rows[..., :-1:2] + rows[..., 1::2])


def _curve(
    samples: Samples,
    resolution: float,
    candidates: dict[int, Floats],
    rng: np.random.Generator,
    cost: float = 0.0,
) -> _Curve:
    """Return the best score for each k, of its candidate and of a fine partition merged to k.

    k-means would rather halve a large cluster than find a small one, and merging would not.
    Each cluster takes `cost` off the score.
    """
    coreset = draw_coreset(samples, N_SAMPLES, rng)
    criterion = ICL(coreset, resolution)
    with quietly():
        options = ClusterOptions(rng=rng, n_clusters=_FINE_CLUSTERS, n_init=1, max_iter=10)
        run = fit(_as_samples(coreset.points), options)[0]
    fine = run.centers[run.kept]
    merged = {len(each): each for each in _merged(fine, run.weights[run.kept])}
    best = {
        k: max((centers, merged.get(k, centers)), key=criterion.score)
        for k, centers in candidates.items()
    }
    scores = {k: criterion.score(centers) - cost * k for k, centers in best.items()}
    k = max(scores, key=scores.__getitem__)
    is_exact = len(fine) <= k  # There are no more different values.
    is_clear = criterion.score(best[k]) > criterion.score(fine) + _LEAST_PROMINENCE
    return _Curve(scores, best[k], is_exact or is_clear, _are_parted(coreset, best[k]))


def _are_parted(coreset: Coreset, centers: Floats) -> bool:
    """Return whether every two clusters have a high Fisher ratio along the line between them."""
    labels = ((centers**2).sum(axis=1) - 2 * coreset.points @ centers.T).argmin(axis=1)
    squared_gaps = ((centers[:, None] - centers) ** 2).sum(axis=2)
    spreads = np.zeros_like(squared_gaps)  # Each cluster's variance along a gap, times its square
    for label in np.unique(labels):
        points, weights = (part[labels == label] for part in coreset)
        along = (points - centers[label]) @ (centers - centers[label]).T
        spreads[label] = np.average(along**2, axis=0, weights=weights)
    return bool((squared_gaps**2 >= _MIN_FISHER_RATIO * (spreads + spreads.T) / 2).all())


def _merged(centers: Floats, weights: Floats) -> Iterator[Floats]:
    """Yield the (k, d) centres, and ever fewer by centroid linkage: the nearest two are joined."""
    yield centers
    while len(centers) > 1:
        distances = ((centers[:, None] - centers) ** 2).sum(axis=2)
        np.fill_diagonal(distances, np.inf)
        pair = list(divmod(int(distances.argmin()), len(centers)))
        joined = np.average(centers[pair], axis=0, weights=weights[pair])
        centers = np.vstack([np.delete(centers, pair, axis=0), joined])
        weights = np.append(np.delete(weights, pair), weights[pair].sum())
        yield centers


def _residual(rows: Array, centers: Floats) -> float:
    """Return the mean squared distance from (n, d) rows to the nearest of the (k, d) centres."""
    some = rows[:: -(-len(rows) // (4 * N_SAMPLES)) | 1].astype(np.float64)
    scores = (centers**2).sum(axis=1) - 2 * some @ centers.T
    return float(np.mean(scores.min(axis=1) + (some**2).sum(axis=1)))


def _as_samples(rows: Array) -> Samples:
    n_rows, n_columns = rows.shape
    blocks = pack(np.ascontiguousarray(rows, np.float64), range(n_columns))
    return Samples(row_blocks(blocks, n_rows, np.zeros(n_columns), np.ones(n_columns)), 1)
