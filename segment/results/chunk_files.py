"""Saving a labelled image that is in chunks, in bounded memory.

One pass labels every chunk. It adds up the table, takes a small copy for the pictures, and keeps
the labels compressed in a temporary file. The output files are then written from that.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from tempfile import TemporaryFile
from typing import IO, Any, BinaryIO, NamedTuple, cast

import imagecodecs
import numpy as np

from segment.arrays import Array
from segment.errors import require_extra
from segment.image.chunks import Chunks
from segment.image.grid import Grid, View
from segment.image.pixels import Pixels
from segment.image.rgb import Display
from segment.io.folder import ResultFolder
from segment.io.pictures import png_writer
from segment.io.stored import subsampled
from segment.io.writing import FolderWriter, Writer, csv_writer, explaining_errors
from segment.measure.properties import Sums
from segment.notices import report_progress
from segment.options import OutputOptions
from segment.plot import render
from segment.results.files import (
    MethodDetails,
    class_shares,
    picture_files,
    report_of,
    selection_report,
)
from segment.results.labelled import LabelledImage, sums_of_chunk
from segment.results.pictures import SELECTION_PALETTE, preview
from segment.results.selection import select_pixels
from segment.results.statistics import cells_of, rows_of, tables_by_time, total_columns

_SMALL_SIDE, _SMALL_DEPTH, _SMALL_PIXELS = 1500, 200, 1 << 24  # The limits of the small copy


def write_chunked_result(
    labelled: LabelledImage,
    details: MethodDetails,
    folder: ResultFolder,
    outputs: OutputOptions,
    settings: Mapping[str, Any],
) -> dict[str, Any]:
    """Fill `folder`, and return the report, as `write_result` does for an image in memory."""
    image = cast(Chunks, labelled.image)
    if name := outputs.needing_whole_image:
        image.whole(name)
    is_video = bool(image.stored and image.stored.is_video)
    if not is_video:
        require_extra("saving labels by chunks", "zarr")
    # The temporary file goes on the results' disk, since the system's may be in memory.
    place = next(filter(lambda path: path.is_dir(), (folder.path, *folder.path.absolute().parents)))
    with explaining_errors(folder.path):
        file = TemporaryFile(dir=place)  # noqa: SIM115
    with file:
        spool, steps = _Spool(file, labelled.labels.dtype), _small_steps(image.grid)
        labelled, small = _scanned(labelled, spool, steps)
        # A video has too many rows for a report, which then adds them up.
        tables = [total_columns(labelled)] if is_video else tables_by_time(labelled)
        report = report_of(labelled, details, [row for table in tables for row in rows_of(table)])
        rows = chain.from_iterable(map(cells_of, tables_by_time(labelled)))
        files: dict[str, Writer | FolderWriter] = {
            "clusters.csv": csv_writer(list(next(tables_by_time(labelled))), rows),
            "preview.png": png_writer(lambda: preview(small, steps)),
        }
        masks = {f"masks/{n}": [n] for n in labelled.classes.used.tolist() if outputs.masks}
        selection = None
        if outputs.select:
            selection = select_pixels(labelled, outputs.select, outputs.invert)
            report["selected"] = selection_report(labelled, selection)
            if selection.classes:
                report["selected"]["classes"] = class_shares(labelled, selection, None)
            masks["selection"] = selection.ids
            selection = selection._replace(mask=np.isin(small.labels, selection.ids))
        if is_video:
            files.update(_video_files(labelled, spool, masks, outputs))
        else:
            files.update(_zarr_files(labelled, spool, masks))
            files.update(picture_files(small, selection, None, replace(outputs, ids=False)))
        # The writers run one at a time, as they share the spool.
        folder.write(files, settings, report, 1, image.inputs)
    return report


class _Spool:
    """The labels of every chunk, compressed in a file, in the order of the chunks."""

    def __init__(self, file: IO[bytes], dtype: np.dtype[Any]) -> None:
        self._file, self._dtype = file, dtype
        self._entries: list[tuple[View, int]] = []

    def add(self, view: View, packed: bytes) -> None:
        self._entries.append((view, self._file.write(packed)))

    def chunks(self, task: str) -> Iterator[tuple[View, Array]]:
        """Yield each chunk's place and labels, and report the progress of `task`."""
        self._file.seek(0)
        for done, (view, length) in enumerate(self._entries, 1):
            labels = np.frombuffer(imagecodecs.zstd_decode(self._file.read(length)), self._dtype)
            yield view, labels.reshape([part.stop - part.start for part in view])
            report_progress(task, done, len(self._entries))


class _Digest(NamedTuple):
    """All that is kept of one chunk."""

    view: View
    sums: dict[int, Sums]  # By time
    packed_labels: bytes
    small_values: Array
    small_labels: Array


def _digest(
    n_ids: int, steps: tuple[int, ...], pixels: Pixels, labels: Array, threads: int
) -> _Digest:
    grid = pixels.grid
    view = tuple(slice(int(a), int(a) + n) for a, n in zip(grid.origin, grid.shape, strict=True))
    packed = bytes(imagecodecs.zstd_encode(labels.tobytes(), level=1))
    kept, _ = subsampled(view, steps)
    sums = sums_of_chunk(n_ids, pixels, labels, threads)
    return _Digest(view, sums, packed, pixels.values[kept].copy(), labels[kept].copy())


def _scanned(
    labelled: LabelledImage, spool: _Spool, steps: tuple[int, ...]
) -> tuple[LabelledImage, LabelledImage]:
    """Fill the spool, and return the labelled image with its sums, and a subsampled copy of it."""
    image = cast(Chunks, labelled.image)
    grid = image.grid.sliced(tuple(slice(None, None, step) for step in steps))
    labels, values = np.empty(grid.shape, labelled.labels.dtype), None
    by_time = defaultdict(list)
    digesting = partial(_digest, labelled.n_ids, steps)
    for digest in image.stream("labelling", digesting, labelled.labels):
        spool.add(digest.view, digest.packed_labels)
        for time, sums in digest.sums.items():
            by_time[time].append(sums)
        if values is None:
            values = np.empty((*grid.shape, image.n_channels), digest.small_values.dtype)
        _, place = subsampled(digest.view, steps)
        values[place], labels[place] = digest.small_values, digest.small_labels
    summed = replace(labelled, known_sums=[Sums.total(by_time[time]) for time in sorted(by_time)])
    small = Pixels(cast(Array, values), grid, image.storage, labels > 0, bands=image.bands)
    return summed, replace(summed, image=small, labels=labels, make_display=lambda: summed.display)


def _small_steps(grid: Grid) -> tuple[int, ...]:
    """Return the small copy's step along each axis. It has the first, middle and last time."""
    lengths = dict(zip(grid.axes, grid.shape, strict=True))
    steps = {"t": max(1, (lengths.get("t", 1) - 1) // 2), "z": -(-grid.depth // _SMALL_DEPTH)}
    n_planes = math.prod(-(-lengths.get(axis, 1) // step) for axis, step in steps.items())
    step = grid.step_for(min(_SMALL_SIDE, math.isqrt(_SMALL_PIXELS // n_planes)))
    return tuple(steps.get(axis, step) for axis in grid.axes)


def _levels_of(ids: list[int], labelled: LabelledImage) -> Array:
    """Return the lookup table from each id to a mask's level: 255 for these, and else 0."""
    return np.isin(np.arange(labelled.n_ids + 1), ids) * np.uint8(255)


def _zarr_files(
    labelled: LabelledImage, spool: _Spool, masks: Mapping[str, list[int]]
) -> Iterator[tuple[str, FolderWriter]]:
    """Yield the labels, and a mask of some ids under each name, as OME-Zarr."""
    from segment.io.ngff import LabelLayout, Placement, write_labels

    image, legend = cast(Chunks, labelled.image), labelled.legend
    placement = getattr(image.stored, "placement", Placement())
    layout = LabelLayout(image.grid.shape, image.chunk_shape, image.geometry, placement)
    colors = {n: labelled.palette[n].tolist() for n in legend.ids.tolist()}
    names = {n: str(legend.names[n - 1]) for n in colors}
    write = partial(write_labels, layout=layout, colors=colors, names=names)
    yield "labels.ome.zarr", FolderWriter(partial(write, parts=spool.chunks("labels.ome.zarr")))
    for stem, ids in masks.items():
        name = f"{stem}.ome.zarr"
        parts = _looked_up(spool.chunks(name), _levels_of(ids, labelled))
        white = {"colors": {255: [255] * 3}, "names": {255: stem}}
        yield name, FolderWriter(partial(write, parts=parts, **white))


def _looked_up(chunks: Iterator[tuple[View, Array]], table: Array) -> Iterator[tuple[View, Array]]:
    return ((view, table[labels]) for view, labels in chunks)


def _video_files(
    labelled: LabelledImage, spool: _Spool, masks: Mapping[str, list[int]], outputs: OutputOptions
) -> Iterator[tuple[str, Writer]]:
    """Yield mean.mp4, a video of each mask, and any overlays and ids."""
    from segment.io.video import Video, write_ids, write_video

    image = cast(Chunks, labelled.image)
    video = cast(Video, image.stored)

    def frames(name: str) -> Iterator[Array]:
        return chain.from_iterable(labels for _, labels in spool.chunks(name))

    def filled(name: str, palette: Array) -> tuple[str, Writer]:
        pictures = (render.fill(labels, palette) for labels in frames(name))
        return name, partial(write_video, frames=pictures, like=video)

    def drawn(name: str, draw: Callable[[Array, Array], Array]) -> tuple[str, Writer]:
        def write(file: BinaryIO) -> None:
            photos = chain.from_iterable(image.stream(name, partial(_photos, labelled.display)))
            write_video(file, map(draw, photos, frames(name)), video)

        return name, write

    yield filled("mean.mp4", labelled.mean_palette)
    for stem, ids in masks.items():
        yield filled(f"{stem}.mp4", _levels_of(ids, labelled)[:, None].repeat(3, axis=1))
    if outputs.ids:
        yield (
            "ids.mkv",
            partial(write_ids, frames=frames("ids.mkv"), like=video, n_ids=labelled.n_ids),
        )
    outline = partial(render.overlay, threads=labelled.threads, is_steady=True)
    if outputs.overlay:
        yield drawn("overlay.mp4", partial(outline, palette=labelled.palette))
    if outputs.overlay and "selection" in masks:
        chosen = _levels_of(masks["selection"], labelled) // 255
        yield drawn(
            "selection-overlay.mp4",
            lambda photo, labels: outline(photo, chosen[labels], SELECTION_PALETTE),
        )


def _photos(display: Display, pixels: Pixels, threads: int) -> Array:
    return display.photo(pixels, ())
