"""How far samples lie from their centres: in total, and at worst."""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, frozen
from segment.cluster.samples.blocks import (
    Blocks,
    blocks_between,
    distance_lanes,
    feature_lanes,
    weight_lanes,
)
from segment.cluster.samples.samples import Samples
from segment.jit.compiler import kernel
from segment.jit.lanes import (
    WIDTH,
    as_lanes,
    bits,
    first_lane,
    gather,
    largest,
    load,
    minimum,
    multiply_add,
    store,
    total,
    where,
)
from segment.jit.parts import claim, run_parts
from segment.notices import report_progress

PICKS_PER_REPORT = 256
_FEW_PICKS = 16  # For so few, measuring again is cheap, and saves 8 bytes a sample.
_SAME_POINT = 1e-12  # A mean of equal values differs from them by less than this share.
_NO_LABELS = np.empty((0, WIDTH), np.uint16)


def summed_residuals(samples: Samples, centers: Floats, labels: Array) -> float:
    """The inertia, added up sample by sample."""
    return float(_Survey(samples, centers, labels).run(centers[:0])[:, 2].sum())


def worst_fitted(
    samples: Samples, centers: Floats, count: int, labels: Array = _NO_LABELS
) -> Floats:
    """Up to `count` samples, each the farthest from its centre and from those picked before it.

    A sample's centre is the one in `labels`, or else the nearest. Fewer samples come back once
    every sample fits exactly.
    """
    survey = _Survey(samples, centers, labels, remembers=count > _FEW_PICKS)
    known = 0 if len(labels) else len(centers)
    points = np.concatenate([centers[:known], np.empty((count, samples.n_features))])
    for n_points in range(known, known + count):
        found = survey.run(points[:n_points])
        distance, index, _ = found[found[:, 0].argmax()]
        points[n_points] = point = samples.points(np.array([int(index)]))[0]
        if distance <= _SAME_POINT**2 * (point @ point):
            return points[known:n_points]
        if (n_picked := n_points + 1 - known) % PICKS_PER_REPORT == 0:
            report_progress("centres", n_picked, count)
    return points[known:]


class _Known(NamedTuple):
    """What the last visit to each block found."""

    ceilings: Floats  # (blocks,), the largest residual
    n_points: Array  # (blocks,), how many of the points `residuals` account for
    residuals: Floats  # (blocks, 64), or no blocks to measure them afresh at each visit


class _Survey:
    """Repeated searches for the farthest sample, as the points to be far from grow in number."""

    def __init__(
        self, samples: Samples, centers: Floats, labels: Array, *, remembers: bool = False
    ) -> None:
        self._samples = samples
        self._own = frozen(centers.T), labels
        self._known = _Known(
            np.full(samples.n_blocks, np.inf),
            np.zeros(samples.n_blocks, np.int64),
            np.empty((samples.n_blocks if remembers else 0, WIDTH)),
        )

    def run(self, points: Floats) -> Floats:
        """For each part: the largest residual, its sample, and the sum over the blocks visited."""
        samples = self._samples
        found = np.empty((len(samples.parts) - 1, 3))
        arguments = samples.blocks, samples.parts, *self._own, frozen(points), self._known, found
        run_parts(_survey, len(found), samples.threads, *arguments)
        return found


@kernel
def _survey(
    queue: Array,
    blocks: Blocks,
    parts: Array,
    center_features: Floats,
    labels: Array,
    points: Floats,
    known: _Known,
    found: Floats,
) -> None:
    for part in claim(queue):
        worst, worst_index, summed = -1.0, 0, 0.0
        for block in blocks_between(blocks, parts[part], parts[part + 1]):
            if known.ceilings[block] <= worst:  # More points can only have lowered its residuals.
                continue
            residuals = as_lanes(np.inf, np.float64)
            if known.n_points[block]:
                residuals = load(known.residuals, block)
            elif labels.shape[0]:
                residuals = as_lanes(0, np.float64)
                own = where(blocks.used[block], load(labels, block), 0)
                for feature in range(center_features.shape[0]):
                    gaps = feature_lanes(blocks, block, feature) - gather(
                        center_features, feature, own
                    )
                    residuals = multiply_add(gaps, gaps, residuals)
            for point in range(known.n_points[block], points.shape[0]):
                residuals = minimum(residuals, distance_lanes(blocks, block, points, point))
            if known.residuals.shape[0]:
                store(known.residuals, block, residuals)
                known.n_points[block] = points.shape[0]
            summed += total(residuals * weight_lanes(blocks, block))
            residuals = where(blocks.used[block], residuals, -1)
            known.ceilings[block] = ceiling = largest(residuals)
            if ceiling > worst:
                worst, worst_index = ceiling, block * WIDTH + first_lane(bits(residuals == ceiling))
        found[part, 0], found[part, 1], found[part, 2] = worst, worst_index, summed
