"""The pictures that can be saved with a result: overlay, figure, frames and sheets."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, BinaryIO

from segment.arrays import Array
from segment.data.pixels import Pixels
from segment.io.pictures import label_png, png_writer, write_gif
from segment.io.writing import Files, bytes_writer
from segment.notices import report_progress
from segment.options import OutputOptions
from segment.view import render

if TYPE_CHECKING:
    from segment.result.segmentation import Segmentation

_GIF_SIDE = 1280


def picture_files(
    result: Segmentation, pixels: Pixels, outputs: OutputOptions, title: str
) -> Files:
    """Of a stack, these show the middle slice."""
    plane = pixels.grid.middle
    labels, palette = result.labels[plane], result.palette
    if outputs.overlay:
        photo = partial(result.photo, 1, plane)
        yield (
            "overlay.png",
            png_writer(lambda: render.overlay(photo(), labels, palette, result.threads)),
        )
    if outputs.ids:
        yield "ids.png", png_writer(lambda: labels)
    if outputs.gif:
        yield "iterations.gif", partial(_write_animation, result)
    if outputs.figure:
        from segment.view.viewer import figure_png

        yield "figure.png", bytes_writer(lambda: figure_png(result.figure_content(title)))
    if outputs.frames:
        frame, digits = result.frame_maker(1, plane), max(3, len(str(result.n_frames - 1)))
        for number in range(result.n_frames):
            picture = partial(lambda number: label_png(frame(number), palette), number)
            yield f"frames/{number:0{digits}}.png", bytes_writer(picture)
    if result.history and (candidates := result.history.candidates):
        from segment.result.preview import candidates_sheet

        yield "candidates.png", png_writer(lambda: candidates_sheet(result, pixels, candidates))


def _write_animation(result: Segmentation, file: BinaryIO) -> None:
    grid = result.image.grid
    frame = result.frame_maker(grid.step_for(_GIF_SIDE), grid.middle)

    def frames() -> Iterator[Array]:
        for number in range(result.n_frames):
            report_progress("animation", number + 1, result.n_frames)
            yield frame(number)

    write_gif(file, frames(), result.n_frames, result.palette)
