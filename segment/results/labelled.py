"""The labelled image that selections, objects, outlines, pictures and files are made from."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from segment.arrays import Array
from segment.image.chunks import Image, is_dask_array
from segment.image.grid import View
from segment.image.pixels import Pixels
from segment.image.rgb import Display
from segment.measure.properties import Sums, sum_by_label
from segment.model.classes import Classes, Merge
from segment.plot import render
from segment.plot.content import Centers, Curve, Legend


class Candidate(NamedTuple):
    """One of the alternatives that a result was chosen from, such as another k."""

    caption: str
    picture: Callable[[Pixels, View], Array]  # Returns any part of the image as RGB
    is_chosen: bool
    curve: Array | None = None  # The inertia at each iteration
    centers: Callable[[Pixels], Centers] | None = None  # Returns where they started and ended
    score: tuple[int, float] | None = None  # Its k and its score, if k was chosen


class History(ABC):
    """The steps that led to some labels. A frame is the label image of one step."""

    @property
    @abstractmethod
    def curve(self) -> Curve:
        """A value for each frame."""

    @abstractmethod
    def frame_maker(self, pixels: Pixels, view: View, threads: int) -> Callable[[int], Array]:
        """Return a function from a frame's number to its labels within `view`."""

    @property
    def candidates(self) -> list[Candidate]:
        return []


@dataclass(frozen=True, eq=False)
class SingleFrame(History):
    """The history of labels that were made in one step, as by applying a model."""

    labels: Array

    @property
    def curve(self) -> Curve:
        return Curve("step", "", np.zeros(1))

    def frame_maker(self, pixels: Pixels, view: View, threads: int) -> Callable[[int], Array]:
        return lambda number: [self.labels][number][view]


@dataclass(frozen=True, eq=False)
class RelabelledHistory(History):
    """Another history, with the ids of every frame passed through a lookup table."""

    original: History
    lookup: Array  # The new id for 0 and for each id of any frame

    @property
    def curve(self) -> Curve:
        return self.original.curve

    @property
    def candidates(self) -> list[Candidate]:
        return self.original.candidates

    def frame_maker(self, pixels: Pixels, view: View, threads: int) -> Callable[[int], Array]:
        frame = self.original.frame_maker(pixels, view, threads)
        return lambda number: self.lookup[frame(number)]


@dataclass(frozen=True, eq=False, repr=False)
class LabelledImage:
    """An image with its labels. It never changes, and what follows from it is computed once.

    Colours and the display are given as functions, since many callers want only the labels.
    """

    image: Image
    labels: Array  # Ids from 1, and 0 for excluded pixels. A Dask array if the image is one.
    classes: Classes
    history: History
    threads: int
    make_colors: Callable[[], Array]  # Returns (ids, 3) uint8, for the ids of every frame
    make_display: Callable[[], Display] | None = None  # By default it tells the ids' means apart.
    default_colors: Array | None = None  # (ids, 3) uint8: mean colours for ids with no pixels,
    has_fixed_colors: bool = False  # or for all ids, if the user chose the colours
    has_blended_edges: bool = False  # Whether those are inks, which anti-aliasing has mixed
    min_size: int = 0  # In pixels. It holds for the objects too.
    known_sums: list[Sums] | None = None  # The `sums_by_time`, if a pass has made them already

    @property
    def n_ids(self) -> int:
        """The highest id."""
        return self.classes.highest

    @property
    def n_frames(self) -> int:
        return len(self.history.curve.values)

    @cached_property
    def sums_by_time(self) -> list[Sums]:
        """The per-id sums at each time point. An image with no time axis has one entry."""
        if self.known_sums:
            return self.known_sums
        by_time = defaultdict(list)
        summing = partial(sums_of_chunk, self.n_ids)
        for chunk in self.image.collect(summing, self.threads, self.labels):
            for time, sums in chunk.items():
                by_time[time].append(sums)
        return [Sums.total(by_time[time]) for time in sorted(by_time)]

    @cached_property
    def sums(self) -> Sums:
        """The pixel count, centroid and mean of each id, over all time points."""
        return Sums.total(self.sums_by_time)

    @cached_property
    def display(self) -> Display:
        if self.make_display:
            return self.make_display()
        return Display.of(self.image.range, self.sums.means)

    @cached_property
    def palette(self) -> Array:
        return render.with_background(self.make_colors())

    @cached_property
    def mean_palette(self) -> Array:
        if self.default_colors is not None and self.has_fixed_colors:
            return render.with_background(self.default_colors)
        colors = self.display.show(self.sums.means)
        if self.default_colors is not None:
            colors = np.where(self.sums.counts[:, None] > 0, colors, self.default_colors)
        return render.with_background(colors)

    @cached_property
    def legend(self) -> Legend:
        return Legend.of(self.classes, self.mean_palette[1:], self.sums.counts)

    def photo(self, step: int = 1, plane: Sequence[int] = ()) -> Array:
        """Return every `step`-th pixel of the image, or of one plane, as (..., H, W, 3) uint8."""
        pixels = self.image.whole("a picture of the image")
        photo = self.display.photo(pixels, pixels.grid.view(step, plane))
        return photo.reshape(photo.shape[len(plane) :])

    def frame_maker(self, step: int = 1, plane: Sequence[int] = ()) -> Callable[[int], Array]:
        """Return a function from a frame's number to its labels at the pixels of `photo`."""
        pixels = self.image.whole("a frame")
        frame = self.history.frame_maker(pixels, pixels.grid.view(step, plane), self.threads)
        return lambda number: frame(number)[(0,) * len(plane)]


def with_min_size(labelled: LabelledImage, min_size: int) -> LabelledImage:
    """Return the labelled image with smaller connected components merged into a neighbour.

    The frames stay as they were.
    """
    if min_size <= 1:
        return labelled
    from segment.measure.small_components import merge_small

    means, pixels = labelled.sums.means, labelled.image.whole("min_size")
    labels = pixels.grid.at_each_time(
        lambda labels, values: merge_small(labels, min_size, values, means),
        labelled.labels,
        pixels.values,
    )
    return replace(labelled, labels=labels, min_size=min_size)


def with_merged_ids(labelled: LabelledImage, merge: Merge) -> LabelledImage:
    """Return the labelled image with ids joined and named, in its labels and in every frame."""
    ended = labelled.palette[labelled.n_ids + 1 :]
    return LabelledImage(
        labelled.image,
        looked_up(labelled.labels, merge.lookup),
        merge.classes,
        RelabelledHistory(labelled.history, frame_lookup(labelled, merge)),
        labelled.threads,
        make_colors=np.vstack([labelled.palette[merge.sources], ended]).copy,
        make_display=partial(Display, *labelled.display),  # The image looks as it did.
        min_size=labelled.min_size,
    )


def frame_lookup(labelled: LabelledImage, merge: Merge) -> Array:
    """Return the new id for 0 and for each id of any frame.

    Ids that end before the last frame still come after all the others.
    """
    n_ended = len(labelled.palette) - 1 - labelled.n_ids
    lookup = np.append(merge.lookup, merge.classes.highest + 1 + np.arange(n_ended))
    return lookup.astype(np.min_scalar_type(lookup.max()))


def looked_up(labels: Any, lookup: Array) -> Any:
    """Return `lookup[labels]`, lazily for a Dask array."""
    if is_dask_array(labels):
        meta = np.empty((0,) * labels.ndim, lookup.dtype)
        return labels.map_blocks(looked_up, lookup=lookup, meta=meta)
    return lookup[labels]


def sums_of_chunk(n_ids: int, pixels: Pixels, labels: Array, threads: int) -> dict[int, Sums]:
    """Return the per-id sums of one chunk, under the index of each of its time points."""
    grid = pixels.grid
    if "t" not in grid.axes:
        return {0: sum_by_label(pixels.values, labels, grid, n_ids, threads)}
    volumes = enumerate(zip(pixels.values, labels, strict=True), int(grid.origin[0]))
    return {time: sum_by_label(*volume, grid, n_ids, threads) for time, volume in volumes}
