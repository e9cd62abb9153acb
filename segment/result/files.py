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
from segment.io.placed import placed_labels
from segment.io.writing import Writer, csv_writer
from segment.notices import report_progress
from segment.options import OutputOptions
from segment.result.history import History
from segment.result.selection import select_pixels
from segment.result.statistics import rows_of, tidy

if TYPE_CHECKING:
    from segment.result.segmentation import Segmentation

_GIF_SIDE = 1280
_CANDIDATE_SIDE = 420


def save_result(
    result: Segmentation, folder: ResultFolder, outputs: OutputOptions, settings: Mapping[str, Any]
) -> dict[str, Any]:
    """Fill `folder`, and give the report: what --json prints, apart from the input's name."""
    pixels = result.image.whole("saving")
    height, width = pixels.grid.shape
    report = {
        "width": width,
        "height": height,
        **result.summary(),
        "excluded": pixels.grid.size - pixels.count,
        "clusters": rows_of(result.stats()),
    }
    title = folder.source.name if folder.source else ""
    files = _files_of(result, pixels, report["clusters"], outputs, title)
    if outputs.select:
        refinements = outputs.invert, outputs.largest, outputs.fill_holes
        ids, mask = select_pixels(result.labels, result.legend, outputs.select, *refinements)
        count = int(np.count_nonzero(mask))
        report["selected"] = {
            "ids": ids,
            "pixels": count,
            "percent": tidy(100 * count / pixels.count),
        }
        files["selection.png"] = partial(_write_picture, lambda: png(mask))
        files["cutout.png"] = partial(_write_picture, lambda: png(_cutout(result, pixels, mask)))
    folder.write(files, settings, report, result.threads)
    return report


def _files_of(
    result: Segmentation,
    pixels: Pixels,
    rows: list[dict[str, Any]],
    outputs: OutputOptions,
    title: str,
) -> dict[str, Writer]:
    """A writer for each file, by name. Pictures are only made when their writers are called."""
    pictures = _label_pictures(result, pixels.included)
    files = {"clusters.csv": csv_writer(list(rows[0]), (row.values() for row in rows))}
    if outputs.overlay:
        pictures["overlay.png"] = lambda: png(result.render("overlay"))
    if outputs.gif:
        files["iterations.gif"] = partial(_write_animation, result)
    if outputs.figure:
        pictures["figure.png"] = lambda: _figure_png(result, title)
    if outputs.ids:
        pictures["ids.png"] = lambda: png(result.labels)
    if outputs.masks:
        for number in range(1, result.n_clusters + 1):
            pictures[f"masks/{number}.png"] = partial(lambda id_: png(result.labels == id_), number)
    if outputs.frames:
        frame, digits = result.frame_maker(1), max(3, len(str(result.n_frames - 1)))
        for number in range(result.n_frames):
            picture = partial(lambda n: label_png(frame(n), result.palette), number)
            pictures[f"frames/{number:0{digits}}.png"] = picture
    if result.history and result.history.has_candidates:
        pictures["candidates.png"] = partial(_candidates_png, result, result.history, pixels)
    files |= placed_labels(result.labels, pixels.geometry, result.palette[: result.n_clusters + 1])
    return files | {name: partial(_write_picture, make) for name, make in pictures.items()}


def _write_picture(make: Callable[[], bytes], file: BinaryIO) -> None:
    file.write(make())


def _label_pictures(result: Segmentation, included: Mask | None) -> dict[str, Callable[[], bytes]]:
    palette = result.palette[: result.n_clusters + 1]
    if result.n_clusters <= 255:
        indexed = LabelPng(result.labels)
        mean = partial(indexed.in_colors, result.mean_palette, included is not None)
        return {"labels.png": partial(indexed.in_colors, palette), "mean.png": mean}
    alpha = [] if included is None else [included * np.uint8(255)]
    return {
        "labels.png": partial(label_png, result.labels, palette),
        "mean.png": lambda: png(np.dstack([result.render("mean"), *alpha])),
    }


def _cutout(result: Segmentation, pixels: Pixels, selection: Mask) -> Array:
    """What is cut away is blanked as well as transparent, so that it cannot be recovered."""
    cutout = np.empty((*selection.shape, 4), np.uint8)
    cutout[..., :3], cutout[..., 3] = result.photo(), 255
    if pixels.alpha is not None:
        cutout[..., 3] = pixels.alpha
    cutout.view(np.uint32)[..., 0] *= selection
    return cutout


def _write_animation(result: Segmentation, file: BinaryIO) -> None:
    def frames() -> Iterator[Array]:
        for done, frame in enumerate(result.frames(_GIF_SIDE), 1):
            report_progress("animation", done, result.n_frames)
            yield frame

    write_gif(file, frames(), result.n_frames, result.palette)


def _figure_png(result: Segmentation, title: str) -> bytes:
    from segment.view.viewer import figure_png

    return figure_png(result.figure_content(title))


def _candidates_png(result: Segmentation, history: History, pixels: Pixels) -> bytes:
    from segment.view.sheet import contact_sheet

    step = pixels.grid.step_for(_CANDIDATE_SIDE)
    return png(contact_sheet(result.photo(step), history.candidates(pixels, step)))
