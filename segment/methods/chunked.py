"""k-means on the pixels of a Dask array."""

from itertools import islice

import dask

from segment.data.chunks import Chunks
from segment.data.loading import NOTHING_LEFT
from segment.errors import InputError
from segment.features.pool import Pool, capacity, contribution_of
from segment.model.fitting import Fitted, fit_layout, fit_pixels
from segment.notices import report_progress
from segment.options import ImageOptions, thread_count


def fit_chunks(image: Chunks, options: ImageOptions) -> tuple[Chunks, Fitted]:
    """An image that a pool's sample would hold whole is fitted just as it would be in memory."""
    is_small = image.grid.size <= capacity(image.n_channels)
    for is_retry in False, True:
        pool, image = Pool(options), image.without_blank_bands() if is_retry else image
        if is_small and (pixels := image.computed()).count:
            return image, fit_pixels(pixels, options)[0]
        if not is_small and _filled(pool, image).n_pixels:
            return image, fit_layout(*pool.lay_out(), options)
    raise InputError(NOTHING_LEFT)


def _filled(pool: Pool, image: Chunks) -> Pool:
    chunks, threads = enumerate(image.delayed()), thread_count(pool.request.options.threads)
    contribute, request = dask.delayed(contribution_of), dask.delayed(pool.request, traverse=False)
    # A few at a time, because all that they contribute might not fit in memory.
    while batch := list(islice(chunks, max(16, 2 * threads))):
        tasks = (contribute(pixels, request, number, pool.cutoff) for number, pixels in batch)
        for contribution in dask.compute(*tasks):
            pool.add(contribution)
        report_progress("chunks", batch[-1][0] + 1, len(image))
    return pool
