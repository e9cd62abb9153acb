"""The files and the report that a segmentation is saved as."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from segment.arrays import Array, Mask
from segment.image.pixels import Pixels
from segment.io.folder import ResultFolder
from segment.io.pictures import LabelPng, label_png, png_writer
from segment.io.placed import placed_labels, stack_suffix, write_stack
from segment.io.writing import Files, Writer, bytes_writer, csv_writer, text_writer
from segment.measure.contours import refuse_specks
from segment.options import OutputOptions
from segment.results.pictures import picture_files
from segment.results.selection import Selection, select_pixels
from segment.results.statistics import cells_of, coverage, rows_of

if TYPE_CHECKING:
    from segment.results.objects import Objects
    from segment.results.segmentation import Segmentation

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
    selection = objects = None
    if outputs.select:
        refinements = outputs.invert, outputs.largest, outputs.fill_holes
        selection = select_pixels(result, outputs.select, *refinements)
        report["selected"] = {"ids": selection.ids, **coverage(selection.mask, pixels)}
        files.update(_selection_files(result, pixels, selection.mask))
    if selection and outputs.objects:
        from segment.results.objects import Objects

        objects = Objects(result, selection, outputs.split)
        report["selected"]["objects"] = len(objects)
        files.update(_object_files(objects, pixels))
    if outputs.geojson or outputs.svg:
        files.update(_outline_files(result, selection, objects, outputs))
    title = folder.source.name if folder.source else ""
    files.update(picture_files(result, pixels, outputs, title, selection, objects))
    folder.write(files, settings, report, result.threads)
    return report


def _object_files(objects: Objects, pixels: Pixels) -> Files:
    refuse_specks(objects.sizes)
    columns, geometry = objects.stats(), pixels.geometry
    yield "objects.csv", csv_writer(list(columns), cells_of(columns))
    yield (
        "objects" + stack_suffix(geometry),
        lambda file: write_stack(file, objects.labels, geometry, objects.palette),
    )


def _outline_files(
    result: Segmentation,
    selection: Selection | None,
    objects: Objects | None,
    outputs: OutputOptions,
) -> Files:
    """They are made at once, so that a refusal does not wait for the other files."""
    from segment.results.drawing import Drawing, draw_selection

    subject: Segmentation | Drawing | Objects = result
    if objects is not None:
        subject = objects
    elif selection:
        subject = draw_selection(result, selection)
    if outputs.svg:
        yield "outlines.svg", text_writer(subject.to_svg())
    if outputs.geojson:
        yield "outlines.geojson", text_writer(subject.to_geojson())


def _label_files(result: Segmentation, pixels: Pixels, outputs: OutputOptions) -> Files:
    labels, palette = result.labels, result.palette[: result.n_clusters + 1]
    yield from placed_labels(labels, pixels.geometry, palette).items()
    if pixels.grid.is_stack:
        from segment.results.preview import preview

        yield "preview.png", png_writer(lambda: preview(result, pixels))
    elif result.n_clusters <= 255:
        indexed, has_excluded = LabelPng(labels), pixels.included is not None
        yield "labels.png", bytes_writer(lambda: indexed.in_colors(palette))
        yield "mean.png", bytes_writer(lambda: indexed.in_colors(result.mean_palette, has_excluded))
    else:
        alpha = [] if pixels.included is None else [pixels.included * np.uint8(255)]
        yield "labels.png", bytes_writer(lambda: label_png(labels, palette))
        yield "mean.png", png_writer(lambda: np.dstack([result.render("mean"), *alpha]))
    if outputs.probabilities:
        name = "probabilities" + stack_suffix(pixels.geometry)
        yield name, lambda file: write_stack(file, result.probabilities(), pixels.geometry)
    for number in result.ids.tolist() if outputs.masks else ():
        yield _mask_file(f"masks/{number}", partial(np.equal, labels, number), pixels)


def _selection_files(result: Segmentation, pixels: Pixels, selection: Mask) -> Files:
    yield _mask_file("selection", lambda: selection, pixels)
    if not pixels.grid.is_stack:
        yield "cutout.png", png_writer(lambda: _cutout(result, pixels, selection))


def _mask_file(stem: str, make: Callable[[], Mask], pixels: Pixels) -> tuple[str, Writer]:
    if not pixels.grid.is_stack:
        return f"{stem}.png", png_writer(make)
    return (
        stem + stack_suffix(pixels.geometry),
        lambda file: write_stack(file, make(), pixels.geometry),
    )


def _cutout(result: Segmentation, pixels: Pixels, selection: Mask) -> Array:
    """What is cut away is blanked as well as transparent, so that it cannot be recovered."""
    cutout = np.empty((*selection.shape, 4), np.uint8)
    cutout[..., :3], cutout[..., 3] = result.photo(), 255
    if pixels.alpha is not None:
        cutout[..., 3] = pixels.alpha
    cutout.view(np.uint32)[..., 0] *= selection
    return cutout
