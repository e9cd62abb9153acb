"""Feature groups: the optional features that are computed from a pixel's neighbourhood.

A group turns pixels into channels. The *prepared* image is the image's own channels followed by
those of every group, and is what sampling, clustering and labelling read.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib import import_module
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from segment.arrays import Array
from segment.errors import OptionError
from segment.features.cells import CellImage, cell_grid, cell_means
from segment.features.pixelwise import Color
from segment.image.chunks import Image
from segment.image.grid import Grid
from segment.image.pixels import Pixels
from segment.image.ranges import ValueRange
from segment.options import ImageOptions, thread_count

REGISTRY = {
    "flatten": "segment.features.background.Lighting",
    "find": "segment.features.find.Finder",
    "texture": "segment.features.texture.Texture",
    "semantic": "segment.features.semantic.Semantic",
}
"""Each group's class under the name of its option, in the order in which they are applied."""

_TYPICAL_DEVIATION = 0.05  # Of the range: colours closer than this hardly move a border.


class CellSettings(NamedTuple):
    """How the cells of a group with a stride are clustered, and how finely borders are placed."""

    details_per_side: int = 4
    smooth: float = 1.0  # Unless the user gives it
    # The least standard deviation of a cluster, for features whose plain distances mean something.
    # Without it, features are whitened by how they vary between neighbours.
    cluster_spread: float | None = None


@dataclass(frozen=True)
class FeatureGroup(ABC):
    """A frozen dataclass whose fields are fitted on one image, and then applied to any other.

    A subclass defines `fit` and `halo`. To add features it defines `names` and `compute`, and to
    change the image's own channels it defines `correct`. Its fields are its section of the model
    file, so they hold numbers, text and tuples, and `__post_init__` raises ValueError on bad ones.
    """

    option: ClassVar[str]  # Its key in REGISTRY, in ImageOptions and in the model file
    replaces_color: ClassVar[bool] = False  # Whether the colour is then left out of the features
    fit_reads_values: ClassVar[bool] = True  # If not, `fit` may be given a single pixel
    n_examples: ClassVar[int] = 1  # How many images of a set it is fitted on
    cell_settings: ClassVar[CellSettings] = CellSettings()  # For a group with a stride

    @classmethod
    @abstractmethod
    def fit(cls, options: ImageOptions, pixels: Pixels, grid: Grid, color: Color) -> Self:
        """Return the group for an image on `grid`, of which `pixels` are all or a part.

        `color` has the channels that the options pick, and the range of the whole image.
        """

    @abstractmethod
    def halo(self, grid: Grid) -> tuple[int, ...]:
        """Return, for each axis, how many pixels away the result at a pixel depends on others.

        With a stride, that is counted from any pixel of a cell, so it includes the cell's side.
        """

    @property
    def file_version(self) -> int:
        """The first version of the model file that could hold the group."""
        return 3

    @property
    def stride(self) -> int:
        """The side, in pixels, of the square cell that shares one value of each channel."""
        return 1

    def cell_side(self, grid: Grid) -> int:
        """Return the stride for one image. Only a group whose halo is a whole plane may vary it."""
        return self.stride

    @property
    def names(self) -> Sequence[str]:
        """The name of each channel that the group adds."""
        return ()

    @property
    def classes(self) -> Sequence[str]:
        """The names of the ids, if the group sets them: one for each channel, and one for none."""
        return ()

    @property
    def is_settled(self) -> bool:
        """Whether the image that it was fitted on had all that a fit needs."""
        return True

    @classmethod
    def pooled(cls, groups: Sequence[Self]) -> Self:
        """Return the group for a set of images, from those that were fitted on some of them."""
        return groups[0]

    def adapted_to(self, image: Image, value_range: ValueRange) -> Self:
        """Return the group with anything that it has to know of a whole image before its parts."""
        return self

    def units(self, grid: Grid) -> tuple[list[float], list[float]]:
        """Return each channel's offset and divisor. (raw − offset) / divisor spans about 1."""
        return [0.0] * len(self.names), [1.0] * len(self.names)

    def correct(self, pixels: Pixels, value_range: ValueRange, threads: int) -> Pixels:
        """Return the image as the features should see it, with the same shape and channels."""
        return pixels

    def compute(self, pixels: Pixels, value_range: ValueRange, threads: int) -> Array:
        """Return the (*shape, names) raw channels, on the grid of the cells of `cell_side`.

        They are of any type that kernels take, and the narrowest is the fastest. Excluded pixels
        may hold anything, in the image and in the result. The image may be stored in another type
        than the fitted one, or be grey in place of colour; `value_range` is its own.
        """
        raise NotImplementedError

    def cells(self, pixels: Pixels, value_range: ValueRange, threads: int) -> CellImage:
        """Return the prepared image of a group with a stride, which may know a faster way."""
        return self._as_cells(pixels, self.compute(pixels, value_range, threads))

    def detail_side(self, cell_side: int) -> int:
        """Return the side, in pixels, of the smaller cells on which borders are placed."""
        sides = range(1, max(cell_side // self.cell_settings.details_per_side, 1) + 1)
        return max(side for side in sides if cell_side % side == 0)

    def detail_deviation(self, features: Array) -> Array:
        """Return the (n,) deviation of colour within cells that have these (n, names) features."""
        return np.full(len(features), _TYPICAL_DEVIATION)

    def to_section(self) -> dict[str, Any]:
        """Return the group's section of the model file."""
        return asdict(self)

    @classmethod
    def from_section(cls, section: Mapping[str, Any], n_channels: int) -> Self:
        """Return the group that a model of `n_channels` channels stored, or raise ValueError."""
        return cls(**{name: _as_tuples(value) for name, value in section.items()})

    def _as_cells(self, pixels: Pixels, channels: Array) -> CellImage:
        side = self.cell_side(pixels.grid)
        means = cell_means(pixels, side)
        cells = replace(means, values=stacked([means.values, channels]))
        return CellImage.of(pixels, side, cells, cell_means(pixels, self.detail_side(side)))


@dataclass(frozen=True)
class FeatureGroups:
    """The groups of one model, in the order of their channels. Only the last may have a stride."""

    members: tuple[FeatureGroup, ...] = ()

    @classmethod
    def of(cls, groups: Sequence[FeatureGroup]) -> Self:
        """Return these groups, with the one that has a stride moved to the end."""
        strided = [group for group in groups if group.stride > 1]
        if len(strided) > 1:
            raise OptionError(strided[1].option, f"cannot be used with {strided[0].option}")
        return cls((*(group for group in groups if group.stride == 1), *strided))

    @classmethod
    def fit(
        cls, options: ImageOptions, pixels: Pixels, grid: Grid, value_range: ValueRange
    ) -> Self:
        """Return the groups that the options ask for, fitted to all or part of an image on `grid`.

        Each one sees the image without its hot pixels, and as the groups before it correct it.
        """
        groups: list[FeatureGroup] = []
        for kind in requested_groups(options):
            color = Color.choose(
                options, pixels.n_channels, value_range, pixels.bands, grid.coordinates
            )
            seen = pixels
            if kind.fit_reads_values:
                threads = thread_count(options.threads)
                seen = cls(tuple(groups))._corrected(pixels.without_hot(), value_range, threads)
            groups.append(kind.fit(options, seen, grid, color))
        return cls.of(groups)

    @classmethod
    def pooled(cls, fits: Sequence[Self]) -> Self:
        """Return the groups for a set of images, from those that were fitted on some of them."""
        return cls(tuple(type(each[0]).pooled(each) for each in zip(*fits, strict=True)))

    def adapted_to(self, image: Image, value_range: ValueRange) -> Self:
        """Return the groups for another image, whose values have this range."""
        members = tuple(group.adapted_to(image, value_range) for group in self)
        return self if all(map(operator.is_, members, self)) else type(self)(members)

    @property
    def classes(self) -> Sequence[str]:
        """The names of the ids, if a group sets them."""
        return next((group.classes for group in self if group.classes), ())

    @property
    def is_settled(self) -> bool:
        """Whether the image that the groups were fitted on had all that they need."""
        return all(group.is_settled for group in self)

    def __iter__(self) -> Iterator[FeatureGroup]:
        return iter(self.members)

    @property
    def n_channels(self) -> int:
        """How many channels the groups add to the image's own."""
        return sum(len(group.names) for group in self)

    @property
    def stride(self) -> int:
        """The side, in the image's pixels, of one pixel of the prepared image."""
        return self.members[-1].stride if self.members else 1

    @property
    def strided(self) -> FeatureGroup | None:
        """The group whose stride is over 1, if there is one."""
        return self.members[-1] if self.stride > 1 else None

    @property
    def cell_settings(self) -> CellSettings:
        """Those of the group that has a stride, which there has to be."""
        return self.members[-1].cell_settings

    def halo(self, grid: Grid) -> tuple[int, ...]:
        """Return, for each axis, how many pixels away a prepared pixel depends on others."""
        halos = [group.halo(grid) for group in self]
        return tuple(sum(halo[axis] for halo in halos) for axis in range(len(grid.axes)))

    def prepared(self, pixels: Pixels, value_range: ValueRange, threads: int) -> Pixels:
        """Return the corrected image with the groups' channels; a `CellImage` if one is strided."""
        if not self.members:
            return pixels
        if not pixels.count:
            return self._blank(pixels)
        pixels, strided = self._corrected(pixels, value_range, threads), self.strided
        dense = [
            group.compute(pixels, value_range, threads)
            for group in self
            if group.names and group is not strided
        ]
        if not strided:
            return replace(pixels, values=stacked([pixels.values, *dense])) if dense else pixels
        cells = strided.cells(pixels, value_range, threads)
        if not dense:
            return cells
        side = strided.cell_side(pixels.grid)
        means = cell_means(replace(pixels, values=stacked(dense)), side).values
        own, last = np.split(cells.values, [pixels.n_channels], axis=-1)
        return replace(cells, values=stacked([own, means, last]))

    def _corrected(self, pixels: Pixels, value_range: ValueRange, threads: int) -> Pixels:
        for group in self:
            pixels = group.correct(pixels, value_range, threads)
        return pixels

    def _blank(self, pixels: Pixels) -> Pixels:
        """Return a prepared image of the right shape, for an image that has no included pixel."""
        side = self.members[-1].cell_side(pixels.grid)
        zeros = np.zeros((*cell_grid(pixels.grid, side).shape, self.n_channels), np.uint8)
        if self.strided:
            return self.strided._as_cells(pixels, zeros)
        return replace(pixels, values=stacked([pixels.values, zeros]))


def group_class(option: str) -> type[FeatureGroup]:
    """Return the class of a group in the registry, whose module is imported only now."""
    module, _, name = REGISTRY[option].rpartition(".")
    kind: type[FeatureGroup] = getattr(import_module(module), name)
    return kind


def requested_groups(options: ImageOptions) -> list[type[FeatureGroup]]:
    """Return the classes of the groups whose options are set."""
    return [group_class(option) for option in REGISTRY if getattr(options, option)]


def halo_in_plane(grid: Grid, width: int) -> tuple[int, ...]:
    """Return a halo of `width` pixels along y and x, and of none along the other axes."""
    return tuple(width * (axis in "yx") for axis in grid.axes)


def stacked(images: Sequence[Array]) -> Array:
    """Return the channels of several (*shape, channels) images as one, in a type that holds all."""
    planes = [plane for image in images for plane in np.moveaxis(image, -1, 0)]
    # NumPy copies a few interleaved channels several times as fast when it takes one at a time.
    if len(planes) <= 8:
        return np.ascontiguousarray(np.stack(planes, axis=-1))
    return np.ascontiguousarray(np.concatenate(images, axis=-1))


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value
