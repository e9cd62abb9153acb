"""The files and the report that a labelled image is saved as.

Each group of files is a generator of names and writers. The result folder then runs the writers,
several at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from segment.arrays import Array, Mask
from segment.image.grid import View
from segment.image.pixels import Pixels
from segment.io.folder import ResultFolder
from segment.io.pictures import LabelPng, label_png, png_writer, with_dpi
from segment.io.placed import placed_labels, stack_suffix, write_blocks, write_stack
from segment.io.writing import Files, Writer, bytes_writer, csv_writer, text_writer
from segment.measure.contours import refuse_specks
from segment.options import OutputOptions
from segment.plot import render
from segment.plot.content import FigureContent
from segment.results.animation import history_files
from segment.results.labelled import LabelledImage
from segment.results.pictures import numbered_overlay, preview, selection_overlay
from segment.results.selection import SelectedClass, Selection, select_pixels
from segment.results.statistics import cells_of, cluster_columns, coverage, rows_of

if TYPE_CHECKING:
    from segment.results.objects import Objects

_SIZE_NAMES = {"x": "width", "y": "height", "z": "depth", "t": "times"}


class MethodDetails(NamedTuple):
    """What only the method that made the labels can supply."""

    summary: Callable[[], dict[str, Any]]  # For the report
    probabilities: Callable[[], Iterable[tuple[View, Array]]]  # In blocks that cover the image
    figure_content: Callable[[str], FigureContent]  # It takes the title.
    files: Callable[[], Files]  # Any that no other method has


def write_result(
    labelled: LabelledImage,
    details: MethodDetails,
    folder: ResultFolder,
    outputs: OutputOptions,
    settings: Mapping[str, Any],
) -> dict[str, Any]:
    """Fill `folder`, and return the report: what --json prints, apart from the input's name."""
    pixels = labelled.image.whole("saving")
    rows = rows_of(cluster_columns(labelled))
    report = report_of(labelled, details, rows)
    files = {"clusters.csv": csv_writer(list(rows[0]), (row.values() for row in rows))}
    files.update(_label_files(labelled, details, pixels, outputs))
    files.update(details.files())
    selection = objects = None
    if outputs.select:
        refinements = outputs.invert, outputs.largest, outputs.fill_holes, outputs.fill_slices
        selection = select_pixels(labelled, outputs.select, *refinements)
        report["selected"] = selection_report(labelled, selection)
        files.update(_selection_files(labelled, pixels, selection.mask))
    if selection and outputs.objects:
        from segment.results.objects import Objects

        objects = Objects(labelled, selection, outputs.object_options)
        report["selected"]["objects"] = len(objects)
        files.update(_object_files(objects, pixels))
    if selection and selection.classes:
        report["selected"]["classes"] = class_shares(labelled, selection, objects)
    if outputs.geojson or outputs.svg:
        files.update(_outline_files(labelled, selection, objects, outputs))
    files.update(picture_files(labelled, selection, objects, outputs))
    title = folder.source.name if folder.source else ""
    files.update(history_files(labelled, partial(details.figure_content, title), outputs))
    files = with_dpi(files, pixels.geometry, pixels.grid.shape[-2:])
    folder.write(files, settings, report, labelled.threads, pixels.inputs)
    return report


def report_of(
    labelled: LabelledImage, details: MethodDetails, rows: list[dict[str, Any]]
) -> dict[str, Any]:
    """Return what every report has, with these rows of the clusters."""
    grid = labelled.image.grid
    lengths = zip(grid.axes[::-1], grid.shape[::-1], strict=True)
    names = [name for _, name in sorted(labelled.classes.names.items())]
    return {
        **{_SIZE_NAMES[axis]: length for axis, length in lengths},
        **details.summary(),
        "excluded": grid.size - int(labelled.sums.counts.sum()),
        "clusters": rows,
        **({"classes": names} if names else {}),
    }


def selection_report(labelled: LabelledImage, selection: Selection) -> dict[str, Any]:
    """Return the selection's ids and size."""
    count, n_included = _pixel_count(labelled, selection), int(labelled.sums.counts.sum())
    sizes = coverage(selection.mask, count, n_included, labelled.image.grid)
    return {"ids": selection.ids, **sizes}


def _pixel_count(labelled: LabelledImage, part: Selection | SelectedClass) -> int:
    """Return the size of a selection. One in chunks is not refined, so its ids tell."""
    if isinstance(labelled.image, Pixels):
        return int(np.count_nonzero(part.mask))
    return int(sum(labelled.sums.counts[number - 1] for number in part.ids))


def class_shares(
    labelled: LabelledImage, selection: Selection, objects: Objects | None
) -> list[dict[str, Any]]:
    """Return a row for each selected class, with its share of all their pixels and objects."""
    from segment.results.objects import class_counts

    def percents(counts: Array) -> Array:
        return np.asarray(100 * counts / (counts.sum() or np.nan))

    sizes = np.array([_pixel_count(labelled, part) for part in selection.classes])
    names = np.array([part.name for part in selection.classes])
    columns = {"name": names, "pixels": sizes, "area_percent": percents(sizes)}
    if objects is not None:
        counts = np.array(class_counts(objects))
        columns |= {"objects": counts, "count_percent": percents(counts)}
    return rows_of(columns)


def _object_files(objects: Objects, pixels: Pixels) -> Files:
    """Yield the objects' table and label image."""
    refuse_specks(objects.sizes)
    columns, geometry = objects.stats(), pixels.geometry
    yield "objects.csv", csv_writer(list(columns), cells_of(columns))
    yield (
        "objects" + stack_suffix(geometry),
        lambda file: write_stack(file, objects.labels, geometry, objects.palette),
    )


def _outline_files(
    labelled: LabelledImage,
    selection: Selection | None,
    objects: Objects | None,
    outputs: OutputOptions,
) -> Files:
    """Yield the outlines of the objects, or else of the selection, or else of all ids.

    They are traced at once, so that a refusal does not have to wait for the other files.
    """
    from segment.results.outlines import Drawing, draw_clusters, draw_selection

    subject: Drawing | Objects
    if objects is not None:
        subject = objects
    else:
        subject = draw_selection(labelled, selection) if selection else draw_clusters(labelled)
    if outputs.svg:
        yield "outlines.svg", text_writer(subject.to_svg())
    if outputs.geojson:
        yield "outlines.geojson", text_writer(subject.to_geojson())


def _label_files(
    labelled: LabelledImage, details: MethodDetails, pixels: Pixels, outputs: OutputOptions
) -> Files:
    """Yield the label image, its mean-colour picture or preview, and probabilities and masks."""
    labels, palette = labelled.labels, labelled.palette[: labelled.n_ids + 1]
    yield from placed_labels(labels, pixels.geometry, palette).items()
    if pixels.grid.is_stack:
        yield "preview.png", png_writer(lambda: preview(labelled))
    elif labelled.n_ids <= 255:
        indexed, has_excluded = LabelPng(labels), pixels.included is not None
        yield "labels.png", bytes_writer(lambda: indexed.in_colors(palette))
        yield (
            "mean.png",
            bytes_writer(lambda: indexed.in_colors(labelled.mean_palette, has_excluded)),
        )
    else:
        in_means = partial(render.fill, labels, labelled.mean_palette, labelled.threads)
        alpha = [] if pixels.included is None else [pixels.included * np.uint8(255)]
        yield "labels.png", bytes_writer(lambda: label_png(labels, palette))
        yield "mean.png", png_writer(lambda: np.dstack([in_means(), *alpha]))
    if outputs.ids:
        yield _grey_file("ids", lambda: labels, pixels)
    if outputs.probabilities:
        name = "probabilities" + stack_suffix(pixels.geometry)
        shape = *pixels.grid.shape, len(labelled.classes.used)
        yield name, lambda file: write_blocks(file, details.probabilities(), shape, pixels.geometry)
    for number in labelled.classes.used.tolist() if outputs.masks else ():
        yield _grey_file(f"masks/{number}", partial(np.equal, labels, number), pixels)


def _selection_files(labelled: LabelledImage, pixels: Pixels, selection: Mask) -> Files:
    """Yield the selection's mask, and for a 2-D image its cut-out. A map's mask is placed too."""
    yield _grey_file("selection", lambda: selection, pixels)
    if not pixels.grid.is_stack:
        yield "cutout.png", png_writer(lambda: _cutout(labelled, pixels, selection))
        if pixels.geometry.geotags:
            yield "selection.tif", partial(write_stack, values=selection, geometry=pixels.geometry)


def _grey_file(stem: str, make: Callable[[], Array], pixels: Pixels) -> tuple[str, Writer]:
    """Return the name and writer of a mask or of ids: a PNG, or else a file in a stack's format."""
    if not pixels.grid.is_stack:
        return f"{stem}.png", png_writer(make)
    return (
        stem + stack_suffix(pixels.geometry),
        lambda file: write_stack(file, make(), pixels.geometry),
    )


def _cutout(labelled: LabelledImage, pixels: Pixels, selection: Mask) -> Array:
    """Return the selection as (H, W, 4) uint8. The rest is zeroed, so it cannot be recovered."""
    cutout = np.empty((*selection.shape, 4), np.uint8)
    cutout[..., :3], cutout[..., 3] = labelled.photo(), 255
    if pixels.alpha is not None:
        cutout[..., 3] = pixels.alpha
    cutout.view(np.uint32)[..., 0] *= selection
    return cutout


def picture_files(
    labelled: LabelledImage,
    selection: Selection | None,
    objects: Objects | None,
    outputs: OutputOptions,
) -> Files:
    """Yield the overlays. For a stack they show the middle plane."""
    plane = labelled.image.grid.middle
    if outputs.overlay:
        shown = labelled if objects is None else objects
        is_by_class = bool(objects and selection and selection.classes)
        overlay = partial(
            numbered_overlay, labelled, shown.labels, shown.palette, plane, is_by_class
        )
        yield "overlay.png", png_writer(overlay)
    if outputs.overlay and selection and objects is None:
        outlined = partial(selection_overlay, labelled, selection.mask, plane)
        yield "selection-overlay.png", png_writer(outlined)
