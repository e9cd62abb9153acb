"""The reduced copy of a photo on which cuts are made, and a minimum cut of its grid."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from segment.arrays import Array, Mask
from segment.cutout.graph import arc_graph, min_cut
from segment.cutout.hints import DROP, Box, Hints
from segment.measure.components import ConnectedComponents

N_CELLS = 500_000  # Enough for thin parts


@dataclass(frozen=True, eq=False)
class CellGrid:
    """The part `crop` of a photo, in cells of `step`×`step` pixels."""

    crop: Box
    step: int
    cells: Array  # (h, w, 3) uint8
    included: Mask | None

    def sides(self, hints: Hints) -> Array:
        """Return KEEP, DROP or 0 for each of the (h, w) cells. Excluded cells are DROP."""
        sides = hints.drawn(self.crop, self.step)
        if self.included is not None:
            sides[~self.included] = DROP
        return sides


class CoarseCut(NamedTuple):
    """An (h, w) mask of cells, before its edge is matted at full size."""

    grid: CellGrid
    is_kept: Mask


def cell_grid(photo: Array, included: Mask | None, crop: Box, n_cells: int = N_CELLS) -> CellGrid:
    """Return the part `crop` of an (H, W, 3) 8-bit photo, reduced to about `n_cells`."""
    photo = photo[crop.view]
    if included is not None:
        included = included[crop.view]
        photo = photo * included[..., None]  # So that hidden colours have no say
    step = max(1, round((photo[..., 0].size / n_cells) ** 0.5))
    cells = np.ascontiguousarray(photo if step == 1 else Image.fromarray(photo).reduce(step))
    if included is not None:
        for axis in 0, 1:
            starts = np.arange(0, included.shape[axis], step)
            included = np.logical_or.reduceat(included, starts, axis)
    return CellGrid(crop, step, cells, included)


def on_grid(cut: CoarseCut, grid: CellGrid) -> CoarseCut:
    """Return a cut on other cells, which are kept where the cut keeps their middles."""
    old, indices = cut.grid, []
    for start, length, count in zip(
        grid.crop.relative_to(old.crop)[1::-1], old.crop.shape, grid.cells.shape[:2], strict=True
    ):
        middles = start + np.arange(count) * grid.step + grid.step // 2
        indices.append(np.where((middles >= 0) & (middles < length), middles // old.step, -1))
    return CoarseCut(grid, np.pad(cut.is_kept, (0, 1))[np.ix_(*indices)])


def cut_grid(gains: Array, down: Array, across: Array) -> Mask:
    """Return the (h, w) mask that maximises its cells' `gains` less the cost of its outline.

    `down` (h - 1, w) and `across` (h, w - 1) are the costs of parting a cell from the next. A cell
    with an infinite gain is settled, and stays out of the graph.
    """
    is_kept, is_open = gains > 0, np.isfinite(gains)
    if not is_open.any():
        return is_kept
    nodes = np.cumsum(is_open, dtype=np.int32).reshape(gains.shape) - 1
    pulls = np.where(is_open, 0, np.sign(gains))  # Of a settled cell on its neighbours
    gains, ends, costs = gains.copy(), [], []
    for cost, near, far in (down, np.s_[:-1], np.s_[1:]), (across, np.s_[:, :-1], np.s_[:, 1:]):
        gains[near] += cost * pulls[far]
        gains[far] += cost * pulls[near]
        is_edge = is_open[near] & is_open[far]
        ends.append([nodes[near][is_edge], nodes[far][is_edge]])
        costs.append(cost[is_edge])
    graph = arc_graph(np.hstack(ends), nodes[-1, -1] + 1)
    is_kept[is_open] = min_cut(graph, gains[is_open].astype(float), np.hstack(costs))
    return is_kept


def component_ids(mask: Mask) -> Array:
    """Return the (h, w) number of each cell's connected component, from 1, and 0 off the mask."""
    components = ConnectedComponents(mask)
    return components.numbered(components.labels > 0)[0]


def holding(ids: Array, seeds: Mask) -> Mask:
    """Return the (h, w) mask of those components among the `ids` that hold a seed."""
    is_held = np.bincount(ids[seeds], minlength=int(ids.max()) + 1) > 0
    is_held[0] = False
    return np.asarray(is_held[ids])
