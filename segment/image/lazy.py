"""Segmenting Dask arrays, chunk by chunk."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice, product
from typing import Any, NoReturn, Protocol

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.fit import Run
from segment.errors import InputError, OptionError, SegmentError
from segment.image import render
from segment.image.clusters import Clusters
from segment.image.colors import to_hex
from segment.image.loading import check_array, depth_of, looks_like_alpha, read_pixels
from segment.image.pixels import Pixels
from segment.image.pool import Pool, share_of
from segment.image.sums import Sums, sum_by_label
from segment.notices import report_progress
from segment.options import ImageOptions, PixelOptions, require_choice, thread_count


class DaskArray(Protocol):
    def map_blocks(self, *arguments: Any, **options: Any) -> Any: ...


def is_dask_array(image: object) -> bool:
    return "dask.array" in sys.modules and isinstance(image, sys.modules["dask.array"].Array)


class Chunks:
    """A Dask image whose chunks each hold all channels, and can each be read as `Pixels`."""

    def __init__(self, image: Any, options: PixelOptions) -> None:
        import dask.array as da

        if options.min_size > 1:
            raise OptionError("min_size", "needs the whole image at once, so not a Dask array")
        if np.isnan(image.shape).any():
            raise InputError("the Dask array's size is unknown; call compute_chunk_sizes() first")
        check_array(image.shape, image.dtype)
        self.array = (image if image.ndim == 3 else image[..., None]).rechunk({2: -1})
        self.longer_side = max(image.shape[:2])
        self.alpha = looks_like_alpha(self.array) if options.alpha is None else options.alpha
        self.mask = None
        if options.mask is not None:
            if np.shape(options.mask) != image.shape[:2]:
                raise InputError(f"the mask must be an array of shape {image.shape[:2]}")
            self.mask = da.asarray(options.mask).rechunk(self.array.chunks[:2])

    def delayed(self) -> Iterator[tuple[Any, tuple[int, int]]]:
        """Each chunk as delayed `Pixels`, with its corner (x, y)."""
        import dask

        blocks = self.array.to_delayed()
        masks = None if self.mask is None else self.mask.to_delayed()
        tops, lefts = (np.cumsum((0, *sizes)).tolist() for sizes in self.array.chunks[:2])
        for row, column in product(*map(range, blocks.shape[:2])):
            if tops[row] < tops[row + 1] and lefts[column] < lefts[column + 1]:
                mask = None if masks is None else masks[row, column]
                pixels = dask.delayed(_read)(blocks[row, column, 0], mask, self.alpha)
                yield pixels, (lefts[column], tops[row])

    def pooled(self, options: ImageOptions) -> Pool:
        import dask

        pool, chunks = Pool(options), enumerate(self.delayed())
        share = dask.delayed(share_of)
        plain = dask.delayed(replace(options, mask=None), traverse=False)
        # A few at a time, because all their shares together might not fit in memory.
        while batch := list(islice(chunks, max(16, 2 * thread_count(options.threads)))):
            tasks = [
                share(pixels, plain, (pool.seed, number), pool.cutoff, self.longer_side, corner)
                for number, (pixels, corner) in batch
            ]
            for result in dask.compute(*tasks):
                pool.add(result)
            report_progress("chunks", batch[-1][0] + 1, self.array.npartitions)
        return pool

    def stand_in(self, model: Clusters) -> Pixels:
        """Two pixels with this image's channels, depth and range, for a model to adapt to."""
        import dask

        depth, scale = depth_of(self.array.dtype), model.space.scale
        ends = scale.low, scale.low + scale.span  # Of the model's own kind, it is taken on trust.
        if depth not in ("uint8", scale.depth):
            found = dask.compute(*(pixels.extremes for pixels, _ in self.delayed()))
            ends = min(low for low, _ in found), max(high for _, high in found)
        n_channels = self.array.shape[2] - (self.alpha and self.array.shape[2] in (2, 4))
        return Pixels(np.array(ends).repeat(n_channels).reshape(2, 1, -1), depth)


class LazyClustering:
    """The result for a Dask array. `labels` and `render()` are Dask arrays, computed on demand.

    `inertia`, `n_iter` and `converged` are those of the fit, and None for an applied model.
    """

    def __init__(self, chunks: Chunks, model: Any, run: Run | None = None) -> None:
        import dask.array as da

        self.model, self._chunks = model, chunks
        self.centers: Floats = model.centers
        self.n_clusters = len(model.centers)
        self.inertia = run.inertia if run else None
        self.n_iter = run.n_iter if run else None
        self.converged = run.converged if run else None
        adapted = replace(model, space=model.space.adapted_to(chunks.stand_in(model)))
        self._labeller = _Labeller(adapted, chunks.alpha, chunks.longer_side)
        tops, lefts = (np.cumsum((0, *sizes[:-1])) for sizes in chunks.array.chunks[:2])
        self.labels = da.blockwise(
            self._labeller,
            "yx",
            *(chunks.array, "yxc", chunks.mask, None if chunks.mask is None else "yx"),
            *(da.from_array(lefts, 1), "x", da.from_array(tops, 1), "y"),
            align_arrays=False,
            concatenate=True,
            adjust_chunks=dict(zip("yx", chunks.array.chunks, strict=False)),
            meta=np.empty((0, 0), np.min_scalar_type(self.n_clusters)),
        )

    def render(self, kind: str = "random") -> Any:
        """A lazy H×W×3 picture, in "random" colours or the model's "mean" ones."""
        require_choice("kind", kind, ("random", "mean"))
        colors = self.model.label_colors if kind == "random" else self.model.colors
        return self.labels.map_blocks(
            render.fill,
            palette=render.with_background(colors),
            new_axis=2,
            chunks=(*self.labels.chunks, (3,)),
            meta=np.empty((0, 0, 0), np.uint8),
        )

    def stats(self) -> dict[str, Array]:
        """As for an image in memory, with the model's colours. It takes one pass over the image."""
        return self._sums.columns(to_hex(self.model.colors))

    @cached_property
    def _sums(self) -> Sums:
        import dask

        tasks = [dask.delayed(self._labeller.sums)(*chunk) for chunk in self._chunks.delayed()]
        return Sums(np.sum(dask.compute(*tasks), axis=0))

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise SegmentError("this needs the whole image at once; apply result.model to a part of it")

    frames = select = show = _refuse


class _Labeller:
    def __init__(self, model: Clusters, alpha: bool, longer_side: int) -> None:
        self._model, self._alpha, self._longer_side = model, alpha, longer_side

    def __call__(self, block: Array, mask: Array | None, left: Array, top: Array) -> Array:
        if not block.size:
            return np.zeros(block.shape[:2], np.min_scalar_type(len(self._model.centers)))
        pixels = _read(block, mask, self._alpha)
        return self._model.label(pixels, 1, self._longer_side, (left[0], top[0]))

    def sums(self, pixels: Pixels, corner: tuple[int, int]) -> Floats:
        labels = self._model.label(pixels, 1, self._longer_side, corner)
        table = sum_by_label(pixels.values, labels, len(self._model.centers), 1).table
        table[:, 1:3] += table[:, :1] * corner
        return table


def _read(block: Array, mask: Array | None, alpha: bool) -> Pixels:
    return read_pixels(block, PixelOptions(mask=mask, alpha=alpha), 1, is_chunk=True)
