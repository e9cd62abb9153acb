"""The files and the report that a segmentation is saved as."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from segment.arrays import Array, Mask
from segment.data.pixels import Pixels
from segment.io.folder import ResultFolder
from segment.io.pictures import LabelPng, label_png, png, write_gif
from segment.io.placed import placed_labels, stack_suffix, write_stack
from segment.io.writing import Writer, csv_writer
from segment.notices import report_progress
from segment.options import OutputOptions
from segment.result.selection import select_pixels
from segment.result.statistics import real_sizes, rows_of, tidy
from segment.view import render

if TYPE_CHECKING:
    from segment.result.segmentation import Segmentation

Files = Iterator[tuple[str, Writer]]
"""A name and a writer for each file. Pictures are only made when their writers are called."""

_GIF_SIDE = 1280
_SIZE_NAMES = {"x": "width", "y": "height", "z": "depth", "t": "times"}


def save_result(
    result: Segmentation, folder: ResultFolder, outputs: OutputOptions, settings: Mapping[str, Any]
) -> dict[str, Any]:
    """Fill `folder`, and give the report: what --json prints, apart from the input's name."""
    pixels = result.image.whole("saving")
    lengths = zip(pixels.grid.axes[::-1], pixels.grid.shape[::-1], strict=True)
    rows = rows_of(result.stats())
    report = {
        **{_SIZE_NAMES[axis]: length for axis, length in lengths},
        **result.summary(),
        "excluded": pixels.grid.size - pixels.count,
        "clusters": rows,
    }
    files = {"clusters.csv": csv_writer(list(rows[0]), (row.values() for row in rows))}
    files.update(_label_files(result, pixels, outputs))
    files.update(_pictures(result, pixels, outputs, folder.source.name if folder.source else ""))
    if outputs.select:
        refinements = outputs.invert, outputs.largest, outputs.fill_holes
        ids, mask = select_pixels(result, outputs.select, *refinements)
        count = int(np.count_nonzero(mask))
        percent = tidy(100 * count / pixels.count)
        sizes = {name: tidy(size.item()) for name, size in real_sizes(count, pixels.grid).items()}
        report["selected"] = {"ids": ids, "pixels": count, "percent": percent, **sizes}
        files.update(_selection_files(result, pixels, mask))
    folder.write(files, settings, report, result.threads)
    return report


def _label_files(result: Segmentation, pixels: Pixels, outputs: OutputOptions) -> Files:
    labels, palette = result.labels, result.palette[: result.n_clusters + 1]
    yield from placed_labels(labels, pixels.geometry, palette).items()
    if pixels.grid.is_stack:
        from segment.result.preview import stack_preview

        is_anatomical = stack_suffix(pixels.geometry) != ".tif"  # There y and z run upwards.
        yield "preview.png", _png(lambda: stack_preview(result, pixels, is_anatomical))
    elif result.n_clusters <= 255:
        indexed, has_excluded = LabelPng(labels), pixels.included is not None
        yield "labels.png", _bytes(lambda: indexed.in_colors(palette))
        yield "mean.png", _bytes(lambda: indexed.in_colors(result.mean_palette, has_excluded))
    else:
        alpha = [] if pixels.included is None else [pixels.included * np.uint8(255)]
        yield "labels.png", _bytes(lambda: label_png(labels, palette))
        yield "mean.png", _png(lambda: np.dstack([result.render("mean"), *alpha]))
    if outputs.probabilities:
        name = "probabilities" + stack_suffix(pixels.geometry)
        yield name, lambda file: write_stack(file, result.probabilities(), pixels.geometry)
    for number in range(1, result.n_clusters + 1) if outputs.masks else ():
        yield _mask_file(f"masks/{number}", partial(np.equal, labels, number), pixels)


def _pictures(result: Segmentation, pixels: Pixels, outputs: OutputOptions, title: str) -> Files:
    """Of a stack, these show the middle slice."""
    plane = pixels.grid.middle
    labels, palette = result.labels[plane], result.palette
    if outputs.overlay:
        photo = partial(result.photo, 1, plane)
        yield "overlay.png", _png(lambda: render.overlay(photo(), labels, palette, result.threads))
    if outputs.ids:
        yield "ids.png", _png(lambda: labels)
    if outputs.gif:
        yield "iterations.gif", partial(_write_animation, result)
    if outputs.figure:
        from segment.view.viewer import figure_png

        yield "figure.png", _bytes(lambda: figure_png(result.figure_content(title)))
    if outputs.frames:
        frame, digits = result.frame_maker(1, plane), max(3, len(str(result.n_frames - 1)))
        for number in range(result.n_frames):
            picture = partial(lambda number: label_png(frame(number), palette), number)
            yield f"frames/{number:0{digits}}.png", _bytes(picture)
    if result.history and (candidates := result.history.candidates):
        from segment.result.preview import candidates_sheet

        yield "candidates.png", _png(lambda: candidates_sheet(result, pixels, candidates))


def _selection_files(result: Segmentation, pixels: Pixels, selection: Mask) -> Files:
    yield _mask_file("selection", lambda: selection, pixels)
    if not pixels.grid.is_stack:
        yield "cutout.png", _png(lambda: _cutout(result, pixels, selection))


def _mask_file(stem: str, make: Callable[[], Mask], pixels: Pixels) -> tuple[str, Writer]:
    if not pixels.grid.is_stack:
        return f"{stem}.png", _png(make)
    return (
        stem + stack_suffix(pixels.geometry),
        lambda file: write_stack(file, make() * np.uint8(255), pixels.geometry),
    )


def _cutout(result: Segmentation, pixels: Pixels, selection: Mask) -> Array:
    """What is cut away is blanked as well as transparent, so that it cannot be recovered."""
    cutout = np.empty((*selection.shape, 4), np.uint8)
    cutout[..., :3], cutout[..., 3] = result.photo(), 255
    if pixels.alpha is not None:
        cutout[..., 3] = pixels.alpha
    cutout.view(np.uint32)[..., 0] *= selection
    return cutout


def _write_animation(result: Segmentation, file: BinaryIO) -> None:
    grid = result.image.grid
    frame = result.frame_maker(grid.step_for(_GIF_SIDE), grid.middle)

    def frames() -> Iterator[Array]:
        for number in range(result.n_frames):
            report_progress("animation", number + 1, result.n_frames)
            yield frame(number)

    write_gif(file, frames(), result.n_frames, result.palette)


def _png(make: Callable[[], Array]) -> Writer:
    return _bytes(lambda: png(make()))


def _bytes(make: Callable[[], bytes]) -> Writer:
    return partial(_write_picture, make)


def _write_picture(make: Callable[[], bytes], file: BinaryIO) -> None:
    file.write(make())
