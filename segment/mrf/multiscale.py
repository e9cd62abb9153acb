"""Labelling by texture, from coarse to fine.

Mean-field inference on the cells decides which texture lies where. Their posteriors are then
interpolated to a finer grid, the details, where a second inference on colour places the borders.
"""

from dataclasses import dataclass

import numpy as np

from segment.arrays import Array, Floats
from segment.features.cells import CellImage
from segment.features.space import FeatureSpace
from segment.image.grid import Grid, View
from segment.image.pixels import Pixels
from segment.mrf.lattice import Lattice
from segment.mrf.meanfield import PottsWeights, mean_field, to_labels
from segment.mrf.mixtures import StudentMixture, squared_distances
from segment.mrf.smoothing import Readout, Smoothing, blocks_for, halo_by_axis, shifted, tiles_for
from segment.mrf.weights import TEXTURE_WEIGHTS, FieldWeights
from segment.threads import for_each

# A detail's unary cost is that of its colour, less its cells' posterior times a weight. The weight
# is the larger, so that colour alone never overrules cells that are certain.
_CELL_POSTERIOR_WEIGHT, _MAX_COLOR_COST = 4.0, 3.0
_MIN_VARIANCE = 1e-6


@dataclass(frozen=True, eq=False)
class TextureSmoothing(Smoothing):
    """A hidden Markov random field on texture cells, which labels the pixels under them."""

    mixture: StudentMixture
    weights: FieldWeights = TEXTURE_WEIGHTS

    @property
    def _detail_halo(self) -> int:
        """How many details away a posterior depends on others. Interpolation adds one."""
        return self.weights.detail.halo[1] + 1

    def potts_weights(self, is_deep: bool) -> PottsWeights:
        return (self.weights.volume if is_deep else self.weights.plane).at_strength(self.strength)

    def halo(self, grid: Grid, space: FeatureSpace) -> tuple[int, ...]:
        across, within = self.potts_weights(grid.is_deep).halo
        strided = space.groups.strided
        assert strided
        # Blurring the cells' posteriors widens the halo by one, and so does each interpolation.
        of_details = (self._detail_halo + 1) * strided.detail_side(strided.stride)
        return halo_by_axis(grid, across, (within + 2) * strided.stride + of_details)

    def labels(self, prepared: Pixels, space: FeatureSpace, threads: int) -> Array:
        assert isinstance(prepared, CellImage)
        grid = prepared.source.grid
        labels = np.empty(grid.shape, np.min_scalar_type(self.n_labels))
        a_label, values_per_pixel = np.array(0, labels.dtype), self.n_labels / space.stride**2
        for block in blocks_for(grid, self.potts_weights(grid.is_deep), values_per_pixel):
            labels[block] = self._infer(to_labels, a_label, prepared, block, space, threads)
        return labels

    def _infer(
        self,
        readout: Readout,
        like: Array,
        prepared: Pixels,
        view: View,
        space: FeatureSpace,
        threads: int,
    ) -> Array:
        assert isinstance(prepared, CellImage)
        source, details = prepared.source, prepared.details
        block = source.grid.sliced(view)
        a_posterior = np.empty(self.n_labels, np.float32)
        # No cell is smaller than a detail. Interpolating the cells takes one more.
        side = round(prepared.grid.spacing[-1] / source.grid.spacing[-1])
        near = _cells_around(block, prepared.grid, side, self._detail_halo + 1)
        of_cells = super()._infer(_to_blurred, a_posterior, prepared, near, space, threads)
        of_cells, cells = np.moveaxis(of_cells, -1, 0), prepared.grid.sliced(near)
        variances, colors = self._detail_variances(space), space.of_color
        result = np.empty((*block.shape, *like.shape), like.dtype)
        factor = round(details.grid.spacing[-1] / source.grid.spacing[-1])

        def infer_tile(core: View) -> None:
            part, place = block.sliced(core), shifted(core, view)
            around = _cells_around(part, details.grid, factor, self._detail_halo)
            tile = details.sliced(around, contiguous=False)
            lattice = Lattice.on(tile.grid, tile.included)
            costs = self._color_costs(lattice.pack(colors.planes(tile)), variances)
            costs -= _CELL_POSTERIOR_WEIGHT * lattice.upsample(of_cells, cells, tile.grid)
            posteriors = mean_field(lattice, costs, self.weights.detail)
            if factor == 1:  # The details are the pixels themselves.
                inner = source.grid.around(place, halo_by_axis(part, 0, self._detail_halo))[1]
                found = readout(lattice, posteriors)
                result[core] = found.reshape(*tile.grid.shape, *like.shape)[inner]
                return
            posteriors = lattice.unpack(posteriors).reshape(-1, *tile.grid.shape)
            lattice = Lattice.on(part, None if source.included is None else source.included[place])
            posteriors = lattice.upsample(posteriors, tile.grid, part)
            result[core] = readout(lattice, posteriors).reshape(*part.shape, *like.shape)

        values_per_pixel = (self.n_labels + len(space.color) / factor**2) / min(factor, 4)
        for_each(infer_tile, tiles_for(block, self.weights.detail, values_per_pixel), threads)
        return result

    def _detail_variances(self, space: FeatureSpace) -> Floats:
        """Return the (k,) colour variances of details: that between cells plus that within one."""
        strided = space.groups.strided
        assert strided
        patterns = self.mixture.means[:, : len(space.deviations) - len(space.position)]
        patterns = patterns[:, -len(strided.names) :]
        variances = (
            self.mixture.color_variances + strided.detail_deviation(patterns.clip(0, 2)) ** 2
        )
        return np.asarray(np.maximum(variances, _MIN_VARIANCE))

    def _color_costs(self, colors: Array, variances: Floats) -> Array:
        """Return the (k, n) truncated Gaussian costs of (channels, n) colours.

        Channels are strongly correlated, so their costs are averaged and not summed.
        """
        factors = 0.5 / variances / max(len(colors), 1)
        costs = squared_distances(colors, self.mixture.means[:, : len(colors)], factors)
        if len(colors):
            costs += 0.5 * np.log(variances, dtype=np.float32)[:, None]
            costs -= costs.min(axis=0)
        return np.minimum(costs, _MAX_COLOR_COST, out=costs)


def _to_blurred(lattice: Lattice, posteriors: Array) -> Array:
    """Return (*shape, labels) posteriors, blurred in planes so that details can move a border."""
    return np.moveaxis(lattice.unpack(lattice.blur(posteriors, (1,), across_planes=False)), 0, -1)


def _cells_around(part: Grid, cells: Grid, factor: int, margin: int) -> View:
    """Return the view of the cells, each `factor` pixels wide, within `margin` cells of `part`."""
    view = []
    for axis, first, length, origin in zip(
        part.axes, part.origin, part.shape, cells.origin, strict=True
    ):
        step, halo = (factor, margin) if axis in "yx" else (1, 0)
        start, last = (int(end // step - origin) for end in (first, first + length - 1))
        view.append(slice(max(start - halo, 0), last + halo + 1))
    return tuple(view)
