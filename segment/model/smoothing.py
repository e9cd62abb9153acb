"""Labels and probabilities when neighbours vote, worked out a tile at a time."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats
from segment.data.grid import Grid, View
from segment.data.pixels import Pixels
from segment.features.space import FeatureSpace
from segment.labels.meanfield import NO_VOTES, Field, Votes
from segment.model.mixture import Mixture
from segment.threads import for_each

# Fitted by gradient descent to generated blobs under noise, and for volumes to a brain scan too
_IN_A_PLANE = Votes(7.0, 0.85, 1.3, 1.1, -2.3, 5.7, 6.1, n_rounds=6)
_IN_A_VOLUME = Votes(7.0, 0.85, 1.3, 2.1, 0.0, 7.5, 0.0, n_rounds=6, is_deep=True)

_FLAT_TILE_VALUES, _DEEP_TILE_VALUES = 1 << 19, 1 << 22  # Pixels × (labels + features)


class Smoothing(NamedTuple):
    """What a model needs besides its centres to let neighbours vote."""

    strength: float
    variance: float

    def votes(self, is_deep: bool) -> Votes:
        """More strength discounts the evidence and adds rounds; less leaves a pixel to itself."""
        if not self.strength:
            return NO_VOTES
        votes = _IN_A_VOLUME if is_deep else _IN_A_PLANE
        return votes._replace(
            own_evidence=votes.own_evidence / self.strength,
            near_evidence=votes.near_evidence / max(self.strength, 1),
            n_rounds=math.ceil(votes.n_rounds * max(self.strength, 0.5)),
        )

    def reach(self, grid: Grid) -> tuple[int, ...]:
        """How far the votes carry along each axis."""
        across, within = self.votes(grid.is_deep).reach
        return tuple({"t": 0, "z": across}.get(axis, within) for axis in grid.axes)

    def labels(self, pixels: Pixels, space: FeatureSpace, centers: Floats, threads: int) -> Array:
        labels = np.empty(pixels.grid.shape, np.min_scalar_type(len(centers)))
        _fill(labels, Field.labels, pixels, space, Mixture(centers, self.variance), self, threads)
        return labels

    def probabilities(
        self, pixels: Pixels, space: FeatureSpace, centers: Floats, threads: int
    ) -> Array:
        found = np.empty((*pixels.grid.shape, len(centers)), np.float32)
        _fill(found, _ids_last, pixels, space, Mixture(centers, self.variance), self, threads)
        return found


def _ids_last(field: Field, beliefs: Array) -> Array:
    return np.moveaxis(field.gathered(beliefs), 0, -1)


def _as_volumes(array: Array, shape: tuple[int, ...], is_deep: bool) -> Array:
    """An array that ends in a grid's `shape`, with that as a field's four axes."""
    lead = array.shape[: array.ndim - len(shape)]
    return array.reshape(*lead, -1, shape[-3] if is_deep else 1, *shape[-2:])


def _fill(
    result: Array,
    read: Callable[[Field, Array], Array],
    pixels: Pixels,
    space: FeatureSpace,
    mixture: Mixture,
    smoothing: Smoothing,
    threads: int,
) -> None:
    grid = pixels.grid
    votes, reach = smoothing.votes(grid.is_deep), smoothing.reach(grid)

    def fill_tile(core: View) -> None:
        outer, inner = grid.around(core, reach)
        tile = pixels.sliced(outer)
        shape = tile.grid.shape
        included = np.ones(shape, bool) if tile.included is None else tile.included
        field = Field(_as_volumes(included, shape, votes.is_deep), votes.is_deep)
        features = field.spread(_as_volumes(space.planes(tile), shape, votes.is_deep))
        found = read(field, field.beliefs(mixture.costs(features), votes))
        result[core] = found.reshape(*shape, *result.shape[len(shape) :])[inner]

    budget = _DEEP_TILE_VALUES if votes.is_deep else _FLAT_TILE_VALUES
    size = budget // sum(mixture.means.shape)
    side = max(round(size ** (1 / (3 if votes.is_deep else 2))), 2 * max(reach), 8)
    n_planes = side if votes.is_deep else max(1, size // math.prod(grid.shape[-2:]))
    sides = [{"t": 1, "z": n_planes}.get(axis, side) for axis in grid.axes]
    for_each(fill_tile, grid.tiles(sides), threads)
