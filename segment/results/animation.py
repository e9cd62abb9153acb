"""The files that show how a result came about: frames, GIFs, figures and the candidates."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import cache, partial
from typing import BinaryIO

import numpy as np

from segment.arrays import Array
from segment.io.pictures import label_png, png, png_writer, write_gif, write_rgb_gif
from segment.io.writing import Files, bytes_writer
from segment.notices import report_progress
from segment.options import OutputOptions
from segment.plot import render
from segment.plot.content import FigureContent
from segment.results.labelled import LabelledImage
from segment.results.pictures import candidates_sheet

_GIF_SIDE = 1280  # In pixels, at most


def history_files(
    labelled: LabelledImage, make_content: Callable[[], FigureContent], outputs: OutputOptions
) -> Files:
    """Yield the animations, figures, frames and candidates. A stack shows its middle plane."""
    if outputs.gif:
        yield "iterations.gif", partial(_write_labels_gif, labelled, outputs)
    if outputs.figure:
        yield from _figure_files(make_content(), outputs)
    if outputs.frames:
        frame = _colored_frames(labelled, 1, outputs.view)
        yield from _numbered("frames", labelled.n_frames, lambda number: label_png(*frame(number)))
    if labelled.history.candidates:
        yield "candidates.png", png_writer(lambda: candidates_sheet(labelled))


def _numbered(folder: str, count: int, make_png: Callable[[int], bytes]) -> Files:
    digits = max(3, len(str(count - 1)))
    for number in range(count):
        yield f"{folder}/{number:0{digits}}.png", bytes_writer(partial(make_png, number))


def _colored_frames(
    labelled: LabelledImage, step: int, view: str
) -> Callable[[int], tuple[Array, Array]]:
    """Return a function from a frame's number to its (H, W) labels and their palette."""
    plane = labelled.image.grid.middle
    frame = labelled.frame_maker(step, plane)
    if view != "mean":
        return lambda number: (frame(number), labelled.palette)
    photo, final = labelled.photo(step, plane), np.zeros_like(labelled.palette)
    final[: len(labelled.mean_palette)] = labelled.mean_palette

    def in_means(number: int) -> tuple[Array, Array]:
        labels = frame(number)
        if number == labelled.n_frames - 1:
            return labels, final
        return labels, render.with_background(render.mean_colors(photo, labels, final[1:]))

    return in_means


def _write_labels_gif(labelled: LabelledImage, outputs: OutputOptions, file: BinaryIO) -> None:
    count, step = labelled.n_frames, labelled.image.grid.step_for(_GIF_SIDE)
    frames = map(_colored_frames(labelled, step, outputs.view), _with_progress(count))
    if outputs.view == "mean" and len(labelled.palette) > 256:  # Repeated colours would be wrong.
        write_rgb_gif(file, (render.fill(*frame) for frame in frames), count, outputs.fps)
    else:
        write_gif(file, frames, count, outputs.fps)


def _figure_files(content: FigureContent, outputs: OutputOptions) -> Files:
    """Yield the figure at its last step, and perhaps at every step as a GIF and as PNG files."""
    from segment.plot.timeline import Timeline
    from segment.plot.viewer import figure_frames, figure_png

    count, lock = Timeline(content).last + 1, threading.Lock()

    def counting(frames: Iterable[Array]) -> Iterator[Array]:
        return (frame for _, frame in zip(_with_progress(count), frames, strict=True))

    def write_animation(file: BinaryIO) -> None:
        with closing(figure_frames(content, outputs.view)) as frames:
            write_rgb_gif(file, counting(frames), count, outputs.fps)

    @cache
    def all_pngs() -> list[bytes]:
        with closing(figure_frames(content, outputs.view)) as frames:
            return list(map(png, counting(frames)))

    def png_of(number: int) -> bytes:
        with lock:  # The first writer draws them all, on one figure.
            return all_pngs()[number]

    yield "figure.png", bytes_writer(lambda: figure_png(content, outputs.view))
    if outputs.gif:
        yield "figure.gif", write_animation
    if outputs.frames:
        yield from _numbered("figures", count, png_of)


def _with_progress(count: int) -> Iterator[int]:
    for number in range(count):
        report_progress("animation", number + 1, count)
        yield number
