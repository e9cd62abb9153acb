"""The pictures that can be saved with a result: overlay, figure, frames and sheets."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cache, partial
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from segment.arrays import Array, Mask
from segment.image.pixels import Pixels
from segment.image.rgb import as_rgb
from segment.io.pictures import label_png, png_writer, write_gif, write_rgb_gif
from segment.io.writing import Files, bytes_writer
from segment.notices import report_progress
from segment.options import OutputOptions
from segment.plot import render
from segment.plot.content import FeaturePlot, FigureContent, Plane

if TYPE_CHECKING:
    from segment.results.objects import Objects
    from segment.results.segmentation import Segmentation
    from segment.results.selection import Selection

_GIF_SIDE, _FIGURE_SIDE = 1280, 1000
_SELECTION_PALETTE = np.array([(0, 0, 0), (255, 0, 255)], np.uint8)  # Few scenes have magenta.


def picture_files(
    result: Segmentation,
    pixels: Pixels,
    outputs: OutputOptions,
    title: str,
    selection: Selection | None,
    objects: Objects | None,
) -> Files:
    """Of a stack, these show the middle slice."""
    plane = pixels.grid.middle
    labels, palette = result.labels[plane], result.palette
    if outputs.overlay:
        yield "overlay.png", png_writer(lambda: overlay_of(result, plane, objects))
    if outputs.overlay and selection and objects is None:
        yield "selection-overlay.png", png_writer(lambda: _outlined(result, plane, selection.mask))
    if outputs.ids:
        yield "ids.png", png_writer(lambda: labels)
    if outputs.gif:
        yield "iterations.gif", partial(_write_animation, result)
    if outputs.figure:
        from segment.plot.viewer import figure_png

        content = cache(partial(result.figure_content, title))
        yield "figure.png", bytes_writer(lambda: figure_png(content()))
        if outputs.gif:
            yield "figure.gif", lambda file: _write_moving_figure(content(), result.n_frames, file)
    if outputs.frames:
        frame, digits = result.frame_maker(1, plane), max(3, len(str(result.n_frames - 1)))
        for number in range(result.n_frames):
            picture = partial(lambda number: label_png(frame(number), palette), number)
            yield f"frames/{number:0{digits}}.png", bytes_writer(picture)
    if result.history and (candidates := result.history.candidates):
        from segment.results.preview import candidates_sheet

        yield "candidates.png", png_writer(lambda: candidates_sheet(result, pixels, candidates))


def overlay_of(result: Segmentation, plane: Plane = (), objects: Objects | None = None) -> Array:
    photo, shown = _backdrop(result, plane), result if objects is None else objects
    return render.overlay(photo, shown.labels[plane], shown.palette, result.threads, numbered=True)


def _outlined(result: Segmentation, plane: Plane, mask: Mask) -> Array:
    labels = mask[plane].view(np.uint8)
    return render.overlay(_backdrop(result, plane), labels, _SELECTION_PALETTE, result.threads)


def _backdrop(result: Segmentation, plane: Plane) -> Array:
    photo = result.photo(1, plane)
    if result.display.projection is None:
        return photo
    # False colours would drown the tints.
    return as_rgb(photo.mean(axis=-1, keepdims=True, dtype=np.float32).astype(np.uint8))


def figure_content(result: Segmentation, title: str, features: FeaturePlot | None) -> FigureContent:
    pixels, legend = result.image.whole("a figure"), result.legend
    step = pixels.grid.step_for(_FIGURE_SIDE)
    return FigureContent(
        title,
        pixels.grid,
        step,
        bool(pixels.geometry.nifti),  # In an anatomical volume, y runs upwards.
        partial(result.photo, step),
        partial(result.frame_maker, step),
        result.palette,
        legend,
        result.history.curve if result.history and result.n_frames > 1 else None,
        features,
    )


def _write_animation(result: Segmentation, file: BinaryIO) -> None:
    grid, n_frames = result.image.grid, result.n_frames
    frames = map(result.frame_maker(grid.step_for(_GIF_SIDE), grid.middle), range(n_frames))
    write_gif(file, _with_progress(frames, n_frames), n_frames, result.palette)


def _write_moving_figure(content: FigureContent, n_frames: int, file: BinaryIO) -> None:
    from segment.plot.viewer import figure_frames

    with closing(figure_frames(content)) as frames:
        write_rgb_gif(file, _with_progress(frames, n_frames), n_frames)


def _with_progress(frames: Iterable[Array], n_frames: int) -> Iterator[Array]:
    for number, frame in enumerate(frames, 1):
        report_progress("animation", number, n_frames)
        yield frame
