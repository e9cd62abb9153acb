"""Labels by texture: cells vote on the surface, and then finer details on where its border runs."""

from dataclasses import dataclass

import numpy as np

from segment.arrays import Array, Floats
from segment.features.cells import CellImage
from segment.features.space import FeatureSpace
from segment.image.grid import Grid, View
from segment.image.pixels import Pixels
from segment.mrf.enlarging import enlarged
from segment.mrf.lattice import Lattice
from segment.mrf.meanfield import PottsWeights
from segment.mrf.mixtures import StudentMixture, squared_distances
from segment.mrf.smoothing import Reader, Smoothing, field_of, reach_along, tiles_for
from segment.threads import for_each

# Chosen on mosaics of fabrics, and by eye on photos
_AMONG_CELLS = PottsWeights(
    cap=4.0,
    confidence=0.0,
    wide_confidence=3.0,
    own_belief=-3.0,
    near_belief=1.0,
    far_belief=10.0,
    n_rounds=6,
)
_AMONG_DETAILS = PottsWeights(
    own_evidence=0.3,
    near_evidence=1.0,
    own_belief=-1.0,
    near_belief=4.0,
    far_belief=4.0,
    n_rounds=2,
)
_DETAILS_REACH = _AMONG_DETAILS.reach[1] + 1  # With that of interpolating them
_CELLS_SAY, _MOST_COLOR_SAY = 4.0, 3.0  # A colour alone never overrules cells that are sure.
_LEAST_VARIANCE = 1e-6


@dataclass(frozen=True, eq=False)
class TextureSmoothing(Smoothing):
    mixture: StudentMixture

    def votes(self, is_deep: bool) -> PottsWeights:
        votes = _AMONG_CELLS.at_strength(self.strength)
        return votes._replace(is_deep=True, near_belief=6.0) if is_deep else votes

    def halo(self, grid: Grid, space: FeatureSpace) -> tuple[int, ...]:
        across, within = self.votes(grid.is_deep).reach
        strided = space.groups.strided
        assert strided
        # Softening the cells' beliefs reaches one further, and so does each interpolation.
        of_details = (_DETAILS_REACH + 1) * strided.detail_stride
        return reach_along(grid, across, (within + 2) * strided.stride + of_details)

    def _read(
        self, read: Reader, like: Array, prepared: Pixels, space: FeatureSpace, threads: int
    ) -> Array:
        assert isinstance(prepared, CellImage)
        source, details = prepared.source, prepared.details
        a_belief = np.empty(len(self.mixture.means), np.float32)
        of_cells = np.moveaxis(super()._read(_softened, a_belief, prepared, space, threads), -1, 0)
        variances, colors = self._color_variances(space), space.of_color
        result = np.empty((*source.grid.shape, *like.shape), like.dtype)
        factor = round(details.grid.spacing[-1] / source.grid.spacing[-1])

        def fill(core: View) -> None:
            part = source.grid.sliced(core)
            tile = details.sliced(_details_for(part, details.grid, factor))
            field = field_of(tile.grid, tile.included)
            costs = self._color_costs(field.spread(colors.planes(tile)), variances)
            costs -= _CELLS_SAY * enlarged(of_cells, prepared.grid, tile.grid, field)
            beliefs = field.beliefs(costs, _AMONG_DETAILS)
            if factor == 1:  # The details are the pixels themselves.
                inner = source.grid.around(core, reach_along(part, 0, _DETAILS_REACH))[1]
                result[core] = read(field, beliefs).reshape(*tile.grid.shape, *like.shape)[inner]
                return
            beliefs = field.gathered(beliefs).reshape(-1, *tile.grid.shape)
            field = field_of(part, None if source.included is None else source.included[core])
            beliefs = enlarged(beliefs, tile.grid, part, field)
            result[core] = read(field, beliefs).reshape(*part.shape, *like.shape)

        values_per_pixel = (len(a_belief) + len(space.color) / factor**2) / min(factor, 4)
        for_each(fill, tiles_for(source.grid, _AMONG_DETAILS, values_per_pixel), threads)
        return result

    def _color_variances(self, space: FeatureSpace) -> Floats:
        """Of each cluster's details: that between its cells, and that within them."""
        strided = space.groups.strided
        assert strided
        patterns = self.mixture.means[:, : len(space.deviations) - len(space.position)]
        patterns = patterns[:, -len(strided.names) :]
        variances = self.mixture.variances + strided.detail_deviation(patterns.clip(0, 2)) ** 2
        return np.asarray(np.maximum(variances, _LEAST_VARIANCE))

    def _color_costs(self, colors: Array, variances: Floats) -> Array:
        """Channels tend to stray together, so all of them count as much as one."""
        factors = 0.5 / variances / max(len(colors), 1)
        costs = squared_distances(colors, self.mixture.means[:, : len(colors)], factors)
        if len(colors):
            costs += 0.5 * np.log(variances, dtype=np.float32)[:, None]
            costs -= costs.min(axis=0)
        return np.minimum(costs, _MOST_COLOR_SAY, out=costs)


def _softened(field: Lattice, beliefs: Array) -> Array:
    """Blurred within planes, which leaves the details room to move a border."""
    return np.moveaxis(field.gathered(field.blurred(beliefs, (1,), across=False)), 0, -1)


def _details_for(part: Grid, details: Grid, factor: int) -> View:
    """The details that the pixels of `part` depend on."""
    view = []
    for axis, first, length, origin in zip(
        part.axes, part.origin, part.shape, details.origin, strict=True
    ):
        step, extra = (factor, _DETAILS_REACH) if axis in "yx" else (1, 0)
        start, last = (int(end // step - origin) for end in (first, first + length - 1))
        view.append(slice(max(start - extra, 0), last + extra + 1))
    return tuple(view)
