"""What each cell of a miniature says about colour, texture and edges."""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Mask
from segment.cluster.rows import fit_rows, nearest_rows
from segment.methods.regions.miniature import Miniature, blur
from segment.notices import listener, listening
from segment.options import ClusterOptions

_N_COLORS, _N_TEXTURES = 48, 32
_TRAINING_CELLS = 9000


class Cues(NamedTuple):
    """Planes of the miniature's size."""

    lab: Array  # (3, h, w)
    words: Array  # (2, h, w): the nearest of a few typical colours, and of a few typical textures
    edges: Array  # (2, h, w): the slope of lightness, and the whole slope over the usual one nearby
    busyness: Array  # (h, w): the logarithm of the whole slope


def find_cues(small: Miniature, threads: int) -> Cues:
    fine = blur(small.lab, 1)
    padded = np.pad(fine, ((0, 0), (1, 1), (1, 1)), "edge")
    across, down = (
        padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2],
        padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1],
    )
    squares = across * across + down * down
    slope = np.sqrt(squares.sum(axis=0))
    edges = np.stack([np.sqrt(squares[0]), slope / (blur(slope[None], 1, 2, 4, 8)[0] + 1)])

    # Texture is how strongly lightness changes in four directions, and in spots of two sizes.
    x, y, coarse = across[0], down[0], blur(fine[:1], 1, 2)[0]
    responses = np.stack(
        [x, y, 0.7 * (x + y), 0.7 * (x - y), 3 * (small.lab[0] - fine[0]), 1.5 * (fine[0] - coarse)]
    )
    texture = np.sqrt(blur(np.abs(responses), 1))
    words = [
        _quantized(planes, count, small.included, threads)
        for planes, count in ((fine, _N_COLORS), (texture, _N_TEXTURES))
    ]
    return Cues(small.lab, np.stack(words), edges, np.log(slope + 0.5))


def _quantized(planes: Array, count: int, included: Mask | None, threads: int) -> Array:
    rows = planes.reshape(len(planes), -1).T
    seen = rows if included is None else rows[included.ravel()]
    with listening(listener()._replace(notice=lambda _: None)):  # Fewer words than asked is fine.
        options = ClusterOptions(count, n_init=1, max_iter=5, threads=1)
        fit = fit_rows(seen[:: len(seen) // _TRAINING_CELLS | 1], options)
    return nearest_rows(rows, fit.centers, threads).reshape(planes.shape[1:])
