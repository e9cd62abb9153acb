"""k-means on the pixels of a Dask array."""

from itertools import islice

import dask

from segment.errors import InputError
from segment.image.chunks import Chunks
from segment.image.loading import NOTHING_LEFT
from segment.image.pixels import Pixels
from segment.image.sampling import capacity
from segment.model.model import Fitted
from segment.model.pool import Pool, contribution_of
from segment.model.training import fit_pixels, fit_pool
from segment.notices import report_progress
from segment.options import ImageOptions, thread_count

_JUDGED_PIXELS = 1 << 24


def fit_chunks(image: Chunks, options: ImageOptions) -> tuple[Chunks, Fitted]:
    if options.marks is not None and not _is_small(image):
        raise InputError(
            "marks need the whole image at once, so not a large Dask array; compute and mark a "
            "part of it, and give the whole to that result's model.apply"
        )
    if not (fitted := _fit_if_any_left(image, options)):
        image = image.without_blank_bands()
        fitted = _fit_if_any_left(image, options)
    if not fitted:
        raise InputError(NOTHING_LEFT)
    return image, fitted


def _is_small(image: Chunks) -> bool:
    return image.grid.size <= capacity(image.n_channels)


def _fit_if_any_left(image: Chunks, options: ImageOptions) -> Fitted | None:
    """An image that a pool's sample would hold whole is fitted just as it would be in memory."""
    pool = Pool(options)  # It refuses the starts that count pixels, however small the image is.
    if _is_small(image):
        pixels = image.computed(image.grid.size)
        return fit_pixels(pixels, options)[0] if pixels.count else None
    return fit_pool(pool) if _filled(pool, image).n_pixels else None


def _filled(pool: Pool, image: Chunks) -> Pool:
    if pool.request.is_unprepared:
        part = _judged_part(image, pool.request.options)
        if pool.request.options.flatten and not part.count:
            return pool
        pool.prepare_like(image.grid, part, image.range)
    image = image.with_halo(pool.request.reach)
    chunks, threads = enumerate(image.delayed()), thread_count(pool.request.options.threads)
    contribute, request = dask.delayed(contribution_of), dask.delayed(pool.request, traverse=False)
    # A few at a time, because all that they contribute might not fit in memory.
    while batch := list(islice(chunks, max(16, 2 * threads))):
        tasks = (contribute(pixels, request, number, pool.cutoff) for number, pixels in batch)
        for contribution in dask.compute(*tasks):
            pool.add(contribution)
        report_progress("chunks", batch[-1][0] + 1, len(image))
    return pool


def _judged_part(image: Chunks, options: ImageOptions) -> Pixels:
    """The middle, or if nothing there is included, the first chunk in which something is."""
    if not options.flatten:  # Only lighting is judged by what the pixels hold.
        return image.computed(1)
    if (middle := image.computed(_JUDGED_PIXELS)).count:
        return middle
    chunks = (chunk.compute() for chunk in image.delayed())
    return next((pixels for pixels in chunks if pixels.count), middle)
