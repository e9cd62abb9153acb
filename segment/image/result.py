"""What every segmentation of an image offers, however its labels were made."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from segment.arrays import Array, Mask
from segment.errors import OptionError
from segment.image import render
from segment.image.colors import Window, to_hex
from segment.image.patches import largest_patch, merge_small, with_holes_filled
from segment.image.pixels import Pixels
from segment.image.selection import chosen_id
from segment.image.sums import Sums, sum_by_label
from segment.io.pictures import png
from segment.options import require_choice
from segment.plots.story import Curve, Story

_PREVIEW_SIDE = 1000


class Segmentation(ABC):
    """A label image, with its statistics and pictures.

    Attributes
    ----------
    labels : (H, W) unsigned integers
        Ids from 1 to `n_clusters`; 0 marks excluded pixels.
    palette : (ids + 1, 3) uint8
        The random colour of every id, in every frame; row 0 is black.
    """

    def __init__(
        self, pixels: Pixels, labels: Array, n_clusters: int, colors: Array, threads: int
    ) -> None:
        self.pixels, self.labels, self.n_clusters = pixels, labels, n_clusters
        self.palette = render.with_background(colors)
        self._threads = threads

    @property
    @abstractmethod
    def n_frames(self) -> int: ...

    @abstractmethod
    def frame_maker(self, step: int) -> Callable[[int], Array]:
        """A function from a frame's number to its labels, at every `step`-th row and column."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """How the labels came about, as it goes into the JSON report."""

    @abstractmethod
    def _curve(self) -> Curve: ...

    def frames(self, longest_side: int | None = None) -> Iterator[Array]:
        """The label image of every step, made on demand; thinned out to fit `longest_side`."""
        return map(self.frame_maker(self.step_for(longest_side)), range(self.n_frames))

    def stats(self) -> dict[str, Array]:
        """Columns of id, color, pixels, percent, x, y and the channels' means, a row an id."""
        return self._sums.columns(to_hex(self.mean_palette[1:]))

    def render(self, kind: str = "random") -> Array:
        """An H×W×3 uint8 picture: "random" or "mean" colours, or an "overlay" on the image."""
        require_choice("kind", kind, ("random", "mean", "overlay"))
        if kind == "overlay":
            return render.overlay(self.photo(), self.labels, self.palette, self._threads)
        palette = self.palette if kind == "random" else self.mean_palette
        return render.fill(self.labels, palette, self._threads)

    def select(
        self, *items: Any, invert: bool = False, largest: bool = False, fill_holes: bool = False
    ) -> Mask:
        """The mask of the clusters that `items` name: ids, colours or (x, y) points.

        Then, in this order, `invert` takes the other clusters, `largest` keeps the largest
        connected patch, and `fill_holes` adds what is enclosed. Excluded pixels are never in it.
        """
        if not items:
            raise OptionError("select", "needs an id, a colour or a point")
        is_chosen = np.full(self.n_clusters + 1, invert)
        for item in items:
            is_chosen[
                chosen_id(item, self.labels, self.mean_palette[1:], self._sums.counts)
            ] = not invert
        is_chosen[0] = False
        mask: Mask = is_chosen[self.labels]
        mask = largest_patch(mask) if largest else mask
        return with_holes_filled(mask) & (self.labels > 0) if fill_holes else mask

    def show(self) -> None:
        """Open a window that steps through the frames."""
        from segment.plots.viewer import show

        show(self.story())

    def photo(self, step: int = 1) -> Array:
        """The image as 8-bit RGB, stretched if it needs that to be seen."""
        photo = self._window.show(self.pixels.values[::step, ::step])
        if self.pixels.alpha is None:
            return photo
        return np.where(self.pixels.alpha[::step, ::step, None] > 0, photo, np.uint8(255))

    def story(self, title: str = "") -> Story:
        """What the window and the figure show."""
        step = self.step_for(_PREVIEW_SIDE)
        shares = self.stats()["percent"]
        frame = self.frame_maker(step)
        return Story(
            title, self.photo(step), frame, self.palette, self.mean_palette, shares, self._curve()
        )

    def step_for(self, longest_side: int | None) -> int:
        return -(-max(self.labels.shape) // longest_side) if longest_side else 1

    @cached_property
    def mean_palette(self) -> Array:
        """Like `palette`, with each cluster's mean colour."""
        return render.with_background(self._mean_colors())

    def _mean_colors(self) -> Array:
        return self._window.show(self._sums.means)

    @cached_property
    def _window(self) -> Window:
        return Window.of(self.pixels)

    @cached_property
    def _sums(self) -> Sums:
        return sum_by_label(self.pixels.values, self.labels, self.n_clusters, self._threads)

    def _merge_patches_under(self, min_size: int) -> None:
        if min_size > 1:
            self.labels = merge_small(self.labels, min_size, self.pixels.values, self._sums.means)
            del self._sums

    def _repr_png_(self) -> bytes:
        step = self.step_for(_PREVIEW_SIDE // 2)
        return png(
            np.hstack([self.photo(step), render.fill(self.labels[::step, ::step], self.palette)])
        )

    def __repr__(self) -> str:
        height, width = self.labels.shape
        return f"<{type(self).__name__} of {width}×{height} pixels in {self.n_clusters} ids>"
