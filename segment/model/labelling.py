"""From a model's centres to the ids of an image's pixels."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from operator import add

import numpy as np

from segment.arrays import Array, Floats, consecutive_ids
from segment.cluster.histogram import colors_of, count_colors, is_countable, paint_colors
from segment.cluster.lloyd import nearest_labels, summed_residuals
from segment.cluster.sweep import can_sweep, sweep
from segment.features.space import FeatureSpace
from segment.image.chunks import Image
from segment.image.grid import Grid, View
from segment.image.pixels import Pixels
from segment.jit.lanes import WIDTH
from segment.model.layouts import TiledPixels, lay_out
from segment.model.model import FittedModel, Trace

_SWATCH_WIDTH = 4 * WIDTH


def label_image(model: FittedModel, image: Image, threads: int) -> Array:
    """Return the label image, which is a Dask array if the image is one."""
    model, an_id = _adapted(model, image), np.array(0, model.classes.ids.dtype)
    image = image.with_halo(partial(halo_of, model))
    labels: Array = image.map(partial(label_pixels, model), threads, an_id)
    return labels


def label_pixels(model: FittedModel, pixels: Pixels, threads: int) -> Array:
    """Return the label image of pixels that are stored in the model's range."""
    if pixels.count == 0:
        return np.zeros(pixels.grid.shape, model.classes.ids.dtype)
    return label_prepared(model, model.space.prepared(pixels, threads), threads)


def label_prepared(model: FittedModel, pixels: Pixels, threads: int) -> Array:
    """Return the label image of pixels that the model's feature groups have prepared."""
    ids = model.classes.ids
    if model.smoothing and _is_by_color_alone(model, pixels):
        return _label_colors(model, pixels, threads)
    if model.smoothing:
        return _as_ids(model.smoothing.labels(pixels, model.space, threads), _ids_of_labels(model))
    if model.space.clusters_every_channel and can_sweep(model.space.position.coordinates, len(ids)):
        values, space = model.space.compact(pixels)
        image = values, pixels.grid, pixels.included, space.units(pixels.grid)
        return _as_ids(sweep(*image, model.centers, model.tie_order, threads), ids)
    tiles = TiledPixels(pixels, model.space, threads)
    return tiles.label(model.centers[model.tie_order], ids[model.tie_order])


def label_view(model: FittedModel, pixels: Pixels, view: View, threads: int) -> Array:
    """Return `label_pixels(...)[view]`, computed from only the view and its halo."""
    if not any(halo := halo_of(model, pixels.grid)):
        return label_pixels(model, pixels.sliced(view), threads)
    outer, inner = pixels.grid.around(view, halo)
    return label_pixels(model, pixels.sliced(outer), threads)[inner]


def step_labeller(
    space: FeatureSpace, trace: Trace, pixels: Pixels, view: View, threads: int
) -> Callable[[int], Array]:
    """Return a function from the number of a fit's step to that step's labels within `view`."""
    if trace.iterates:
        return lambda number: label_view(trace.iterates[number], pixels, view, threads)
    pixels = space.prepared(pixels, threads)
    part = pixels.sliced(view)
    if not part.count:
        return lambda _: np.zeros(part.grid.shape, trace.ids.dtype)
    layout = (lay_out if part is pixels else TiledPixels)(part, space, threads)
    return lambda number: layout.label(trace.run.path[number], trace.ids)


def probabilities_of(model: FittedModel, image: Image, threads: int) -> Array:
    """Return the (*shape, ids) probability of each id, under a model that has a `smoothing`."""
    model, beliefs = _adapted(model, image), np.empty(len(model.classes.used), np.float32)
    image = image.with_halo(partial(halo_of, model))
    probabilities: Array = image.map(partial(_probabilities, model), threads, beliefs)
    return probabilities


def probability_blocks(
    model: FittedModel, pixels: Pixels, threads: int
) -> Iterator[tuple[View, Array]]:
    """Yield views that cover the image, each with its part of `probabilities_of`."""
    model = _adapted(model, pixels)
    assert model.smoothing
    used, of_labels = model.classes.used, _ids_of_labels(model)
    prepared = model.space.prepared(pixels, threads)
    for view in model.smoothing.blocks(pixels.grid):
        block = model.smoothing.probabilities(prepared, view, model.space, threads)
        if not np.array_equal(used, of_labels):
            block = np.stack([block[..., of_labels == each].sum(axis=-1) for each in used], axis=-1)
        yield view, block


def inertia_of(model: FittedModel, image: Image, threads: int) -> float:
    """Return the summed squared distance from the image's pixels to their nearest centres."""
    space = model.space.adapted_to(image)
    image = image.with_halo(space.groups.halo)
    return float(sum(image.collect(partial(_inertia, space, model.centers), threads)))


def halo_of(model: FittedModel, grid: Grid) -> tuple[int, ...]:
    """Return, for each axis, how many pixels away a pixel's label depends on others."""
    halo = model.space.groups.halo(grid)
    if model.smoothing is None:
        return halo
    return tuple(map(add, halo, model.smoothing.halo(grid, model.space)))


def _probabilities(model: FittedModel, pixels: Pixels, threads: int) -> Array:
    probabilities = np.zeros((*pixels.grid.shape, len(model.classes.used)), np.float32)
    for view, block in probability_blocks(model, pixels, threads) if pixels.count else ():
        probabilities[view] = block
    return probabilities


def _is_by_color_alone(model: FittedModel, pixels: Pixels) -> bool:
    """Return whether a pixel's label follows from its colour, and colours can be counted."""
    assert model.smoothing
    has_context = model.smoothing.strength or not model.space.is_color_alone
    return not has_context and is_countable(pixels.values.dtype, pixels.n_channels)


def _label_colors(model: FittedModel, pixels: Pixels, threads: int) -> Array:
    """Return the label image, labelling each distinct colour once as a pixel of a small image."""
    assert model.smoothing
    codes, _ = count_colors(pixels.values, pixels.included, threads)
    shape = -(-len(codes) // _SWATCH_WIDTH), _SWATCH_WIDTH
    colors = colors_of(codes, pixels.values.dtype, pixels.n_channels)
    swatch = Pixels(np.resize(colors, (*shape, pixels.n_channels)), Grid.of(shape), pixels.storage)
    labels = model.smoothing.labels(swatch, model.space, threads).reshape(-1, WIDTH) - 1
    return paint_colors(
        pixels.values, pixels.included, codes, labels, _ids_of_labels(model), threads
    )


def _ids_of_labels(model: FittedModel) -> Array:
    """Return the id of each of the random field's labels."""
    assert model.smoothing
    ids, cluster_labels = model.classes.ids, model.smoothing.cluster_labels
    return (
        ids if cluster_labels is None else ids[np.flatnonzero(np.diff(cluster_labels, prepend=-1))]
    )


def _as_ids(labels: Array, ids: Array) -> Array:
    """Return `ids[labels - 1]`, with 0 kept as 0."""
    plain = consecutive_ids(len(ids))
    if ids.dtype == plain.dtype and np.array_equal(ids, plain):
        return labels
    return np.pad(ids, (1, 0))[labels]


def _adapted(model: FittedModel, image: Image) -> FittedModel:
    space = model.space.adapted_to(image)
    return model if space is model.space else replace(model, space=space)


def _inertia(space: FeatureSpace, centers: Floats, pixels: Pixels, threads: int) -> float:
    """Return the inertia of one chunk, without its halo. A cell counts for all its pixels."""
    prepared = space.prepared(pixels, threads).without_halo()
    if not prepared.count:
        return 0.0
    samples = lay_out(prepared, space, threads).samples
    pixels_per_sample = pixels.without_halo().count / prepared.count
    return pixels_per_sample * summed_residuals(samples, centers, nearest_labels(samples, centers))
