"""Reading marks (scribbles) that show classes, from a label image or a transparent paint layer."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from segment.arrays import Array, Mask
from segment.colors.notation import to_hex
from segment.errors import InputError
from segment.image.grid import Grid
from segment.image.loading import ImageLike, is_path, read_stored
from segment.image.masks import is_grey, missing_as_zero
from segment.io.raster import DecodeOptions, Raster, full_scale
from segment.notices import counted, notify
from segment.options import MAX_CLUSTERS, MAX_SMOOTHED_CLUSTERS

SAME_PAINT = 48  # Colours within this distance, in 8-bit levels, are one paint.
_MOST_PAINTS = 64
_FAINTEST = 1 / 6  # Up to this fraction of the largest alpha, a pixel is unmarked.
_INVISIBLE = 1 / 64  # Of the largest alpha
_FRINGE = 4  # A stroke's soft edge is within this many pixels of stronger paint.
_LEAST_STROKE = 4  # In pixels
_LEAST_FLAT_SHARE = 0.2
_SHADE = 8  # A shade is a histogram bin this many levels wide in each channel.
_LEAST_VISIBLE_GAP = 2 * _SHADE


class Marks(NamedTuple):
    labels: Array  # Unsigned, of the image's shape; 0 is unmarked
    colors: Array | None  # From a layer, the 8-bit RGB paint of each id from 1, dark to light


def read_marks(source: ImageLike, grid: Grid, max_pixels: int) -> Marks:
    """Return the marks for an image of this grid.

    In a label image, the stored values are the ids. In a transparent layer, each paint colour gets
    an id.
    """
    try:
        is_file = is_path(source) or isinstance(source, Image.Image)
        has_channels = not is_file and np.ndim(source) > len(grid.shape)  # type: ignore[arg-type]
        raster = read_stored(source, grid, DecodeOptions(max_pixels, alpha=True), has_channels)
        if (shape := raster.values.shape[:-1]) != grid.shape:
            raise InputError(f"they are {Grid.of(shape)} pixels but the image is {grid}")
        marks = _marks_of(raster)
    except ValueError as error:
        raise InputError(f"the marks cannot be used: {error}") from error
    if not marks.labels.any():
        raise InputError("the marks cannot be used: no pixel is marked")
    return marks


def in_id_order(paints: Array) -> Array:
    """Return the (n, 3) paint colours sorted from dark to light."""
    return paints[np.argsort(paints.sum(axis=1), kind="stable")]


def paint_gaps(colors: Array, paints: Array) -> Array:
    """Return the (n, m) Euclidean distances between (n, 3) colours and (m, 3) paints."""
    return np.asarray(np.linalg.norm(colors[:, None] - paints.astype(np.float32), axis=2))


def note_close_paints(colors: Array, paints: Array) -> None:
    """Say which (n, 3) colours count as one of the (m, 3) paints, though they look different."""
    for color, gaps in zip(colors, paint_gaps(colors, paints), strict=True):
        if _LEAST_VISIBLE_GAP < gaps.min() < SAME_PAINT:
            own, other = to_hex(np.array([color, paints[gaps.argmin()]], np.uint8))
            notify(f"the marks in {own} count as {other}; for a class of their own, repaint them")


def _marks_of(raster: Raster) -> Marks:
    """Return the marks in a raster, which may be a paint layer or a label image."""
    values = missing_as_zero(raster.values)
    if raster.missing is not None:
        values = values * ~raster.missing[..., None]
    if raster.alpha is not None and 2 * float(raster.alpha.min()) <= raster.alpha.max():
        is_painted = raster.alpha > _FAINTEST * raster.alpha.max()
        _note_faint_strokes(raster.alpha, is_painted)
        # Strokes cover little of a layer, so all further work is on their pixels alone.
        painted = np.unravel_index(np.flatnonzero(is_painted), is_painted.shape)
        if not (_are_ids(values[painted]) and is_grey(values)):
            return _marks_of_layer(values, painted)
        values = values * is_painted[..., None]
    if not is_grey(values):
        raise InputError(
            "they are in colours but not transparent; export the layer of strokes alone, as a PNG"
        )
    if raster.is_lossy:
        raise InputError("lossy compression has changed their values; save them as a PNG")
    ids = values[..., 0]
    is_whole = ids.dtype.kind != "f" or np.array_equal(ids, ids.round())
    if not (is_whole and ids.min() >= 0 and ids.max() <= MAX_CLUSTERS):
        raise InputError(f"their values must be whole numbers from 0 to {MAX_CLUSTERS:,}")
    ids = ids.astype(np.min_scalar_type(int(ids.max())))
    if _has_soft_edges(ids):
        raise InputError(
            "their edges are soft, so each grey there would be a class; draw them with a hard "
            "pencil, and resize them only by nearest neighbour"
        )
    return Marks(ids, None)


def _note_faint_strokes(alpha: Array, is_painted: Mask) -> None:
    """Say so if paint that is too faint to count is more than the soft edges of other strokes."""
    *planes, y, x = np.nonzero((alpha > _INVISIBLE * alpha.max()) & ~is_painted)
    for step in range(1, _FRINGE + 1):
        for down, across in (step, 0), (-step, 0), (0, step), (0, -step):
            rows, columns = y + down, x + across
            near = alpha[
                *planes, rows.clip(0, alpha.shape[-2] - 1), columns.clip(0, alpha.shape[-1] - 1)
            ]
            is_ridge = near <= alpha[*planes, y, x]
            *planes, y, x = (along[is_ridge] for along in (*planes, y, x))
    if len(x) >= _LEAST_STROKE:
        faint = f"{counted(len(x), 'pixel')} of the marks, as at {x[0]},{y[0]},"
        notify(f"{faint} are too faint to count; paint them opaque")


def _has_soft_edges(ids: Array) -> bool:
    """Return whether most of a label image's values are blends, which only fringe other values."""
    marked = np.unravel_index(np.flatnonzero(ids), ids.shape)
    counts = np.bincount(own := ids[marked])
    if not 3 < (n_values := np.count_nonzero(counts)) <= MAX_SMOOTHED_CLUSTERS:
        return False
    flat_counts = np.bincount(own, _are_flat(own - 1, marked, ids.shape))
    return bool(2 * np.count_nonzero(flat_counts < _LEAST_FLAT_SHARE * counts) > n_values)


def _are_ids(levels: Array) -> bool:
    """Return whether the opaque levels are too dark to be paint, and so are a label image's ids."""
    return levels.dtype.kind != "f" and 0 < levels.max(initial=0) < SAME_PAINT


def _marks_of_layer(values: Array, painted: tuple[Array, ...]) -> Marks:
    """Return the marks in a layer, whose `painted` pixels are given as index arrays.

    Where one stroke's soft edge lies over another, the blend counts as the nearer paint.
    """
    if values.shape[-1] not in (1, 3):
        raise InputError(f"a layer is grey or RGB, and this has {values.shape[-1]} channels")
    colors = np.rint(values[painted] * (255 / _white(values))).clip(0, 255).astype(np.uint8)
    colors = np.broadcast_to(colors, (len(colors), 3))
    codes = np.ravel_multi_index(tuple((colors // _SHADE).T), (256 // _SHADE,) * 3)
    _, firsts, shade_of, counts = np.unique(
        codes.astype(np.uint16), return_index=True, return_inverse=True, return_counts=True
    )
    shades, labels = colors[firsts].astype(np.float32), np.zeros(values.shape[:-1], np.uint8)

    flat_counts = np.bincount(shade_of, _are_flat(shade_of, painted, labels.shape))
    paints = in_id_order(_paints(shades, counts, flat_counts / counts))
    if len(paints):
        labels[painted] = paint_gaps(shades, paints).argmin(axis=1)[shade_of] + 1
        is_stroke = (2 * flat_counts > counts) & (flat_counts >= _LEAST_STROKE)
        note_close_paints(shades[is_stroke], paints)
    return Marks(labels, paints.astype(np.uint8))


def _white(values: Array) -> float:
    """Return the value that stands for white in a layer."""
    if values.dtype.kind == "f" and values.max() <= 1:
        return 1
    return 255 if values.itemsize > 2 and values.max() <= 255 else full_scale(values.dtype)


def _are_flat(shade_of: Array, painted: tuple[Array, ...], shape: tuple[int, ...]) -> Mask:
    """Return which painted pixels have no 4-neighbour of another shade, as blends always do."""
    *planes, y, x = painted
    framed = np.zeros((*shape[:-2], shape[-2] + 2, shape[-1] + 2), np.uint16)
    framed[*planes, y + 1, x + 1] = own = shade_of.astype(np.uint16) + 1
    is_flat = np.ones(len(own), bool)
    for down, across in (0, 1), (1, 0), (1, 2), (2, 1):
        other = framed[..., down:, across:][*planes, y, x]
        is_flat &= (other == 0) | (other == own)
    return is_flat


def _paints(shades: Array, counts: Array, flat_shares: Array) -> Array:
    """Return the (m, 3) paints: the commonest shades, less near duplicates and blends of two."""
    paints = shades[:0]
    for index in np.argsort(-counts, kind="stable"):
        shade = shades[index]
        gap = np.linalg.norm(paints - shade, axis=1).min(initial=np.inf)
        is_edge = flat_shares[index] < _LEAST_FLAT_SHARE  # Where resizing overshoots, too
        if gap < SAME_PAINT * (1 + is_edge) or (is_edge and _is_blend(shade, paints)):
            continue
        if len(paints) == _MOST_PAINTS:
            raise InputError(f"they have over {_MOST_PAINTS} colours; paint each class in one")
        paints = np.vstack([paints, shade])
    return paints


def _is_blend(shade: Array, paints: Array) -> bool:
    """Return whether a shade lies between two paints in every channel, as any mixture does."""
    lows, highs = np.minimum(paints[:, None], paints), np.maximum(paints[:, None], paints)
    return bool(((lows - _SHADE <= shade) & (shade <= highs + _SHADE)).all(axis=2).any())
