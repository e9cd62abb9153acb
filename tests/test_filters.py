"""Each filter against SciPy, scikit-image or scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.color import rgb2lab
from skimage.measure import block_reduce
from sklearn.decomposition import PCA

from segment.filters.block_mean import Rescaling, block_mean, channel_block_means, downscale
from segment.filters.blur import binomial_blur, box_blur, gaussian_blur, gaussian_halo
from segment.filters.distance import distance_transform
from segment.filters.lab import to_lab
from segment.filters.morphology import closing, dilation, erosion, opening
from segment.filters.pca import principal_axes, principal_components
from segment.filters.resize import enlarge
from segment.image.ranges import BYTES

SIDES = st.sampled_from([1, 2, 3, 17, 63, 64, 65, 130])


@st.composite
def planes(draw, missing=(0, 0.1, 0.9)):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    values = rng.normal(size=(draw(st.integers(1, 2)), draw(SIDES), draw(SIDES)))
    values[rng.random(values.shape) < draw(st.sampled_from(missing))] = np.nan
    values = values.astype(np.float32)
    values.flags.writeable = False
    return values


@given(planes(), st.integers(0, 140))
def test_morphology(values, radius):
    def oracle(function, blank, image):
        size, filled = (1, 2 * radius + 1, 2 * radius + 1), np.nan_to_num(image, nan=blank)
        return np.where(np.isnan(image), np.nan, function(filled, size, mode="nearest"))

    dilated = oracle(ndimage.maximum_filter, -99, values)
    eroded = oracle(ndimage.minimum_filter, 99, values)
    opened = oracle(ndimage.maximum_filter, -99, eroded)
    closed = oracle(ndimage.minimum_filter, 99, dilated)
    np.testing.assert_array_equal(dilation(values, radius), dilated)
    np.testing.assert_array_equal(erosion(values, radius), eroded)
    np.testing.assert_array_equal(opening(values, radius), opened)
    np.testing.assert_array_equal(closing(values, radius), closed)


@given(planes(), st.integers(0, 70), st.integers(0, 2))
def test_box_blur(values, radius, margin):
    wide = np.pad(values, [(0, 0), (margin,) * 2, (margin,) * 2], constant_values=np.nan)
    size = 2 * radius + 1
    sums, counts = (
        ndimage.uniform_filter(image.astype(float), (1, size, size), mode="constant") * size**2
        for image in (np.nan_to_num(wide), ~np.isnan(wide))
    )
    expected = sums / np.maximum(counts, 1)
    np.testing.assert_allclose(box_blur(values, radius, margin), expected, atol=1e-5)


@given(planes(), st.tuples(*[st.floats(0, 2.2)] * 3))
def test_a_narrow_gaussian_is_scipys(values, sigmas):
    sums, weights = (
        ndimage.gaussian_filter(image.astype(float), sigmas, mode="nearest")
        for image in (np.nan_to_num(values), ~np.isnan(values))
    )
    expected = sums / np.where(np.isnan(values), np.nan, weights)
    np.testing.assert_allclose(gaussian_blur(values, sigmas), expected, atol=1e-4)


@given(st.floats(2, 150), st.booleans())
def test_a_wide_gaussian_is_within_a_hundredth_of_its_peak(sigma, is_upright):
    impulse = np.zeros((2 * gaussian_halo(sigma) + 3, 2), np.float32)
    impulse[len(impulse) // 2] = 1
    expected = ndimage.gaussian_filter1d(impulse, sigma, 0, mode="nearest")
    found = gaussian_blur(impulse, sigma) if is_upright else gaussian_blur(impulse.T, sigma).T
    np.testing.assert_allclose(found, expected, atol=0.01 * expected.max())
    assert not found[[0, -1]].any()


@given(planes(missing=[0]), st.lists(st.integers(1, 9), min_size=1, max_size=3))
def test_binomial_blur(values, steps):
    expected = values.astype(float)
    for step in steps:
        taps = np.zeros(2 * step + 1)
        taps[::step] = 0.25, 0.5, 0.25
        for axis in 1, 2:
            expected = ndimage.correlate1d(expected, taps, axis, mode="nearest")
    np.testing.assert_allclose(binomial_blur(values, *steps), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("function", "size", "halo"),
    [
        (box_blur, 4, 4),
        (box_blur, 37, 37),
        (gaussian_blur, 1.5, gaussian_halo(1.5)),
        (gaussian_blur, 11, gaussian_halo(11)),
        (opening, 20, 40),
    ],
)
def test_neither_chunks_nor_threads_change_a_bit(function, size, halo):
    values = np.random.default_rng(0).random((1, 700, 900), np.float32)
    values[:, :20, :20] = np.nan  # The part has none, so it takes the shorter way.
    part = function(values[:, 201 - halo : 300 + halo, 333 - halo : 400 + halo], size)
    whole = function(values, size, threads=3)
    assert np.array_equal(part[:, halo:-halo, halo:-halo], whole[:, 201:300, 333:400])


def masked_block_means(values, factor):
    sums, counts = (
        block_reduce(image.astype(float), (1, factor, factor), np.sum)
        for image in (np.nan_to_num(values), ~np.isnan(values))
    )
    return sums / np.where(counts, counts, np.nan)


@given(planes(), st.integers(1, 9), st.integers(0, 20), st.integers(0, 20), st.booleans())
def test_block_mean(values, factor, top, left, is_masked):
    included = np.random.default_rng(top).random(values.shape[1:]) < 0.7 if is_masked else None
    seen = np.where(included, values, np.nan) if is_masked else values
    padding = (0, 0), (top % factor, 0), (left % factor, 0)
    expected = masked_block_means(np.pad(seen, padding, constant_values=np.nan), factor)
    found = block_mean(values, factor, included, (top, left), threads=2)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@given(SIDES, SIDES, st.sampled_from([1, 3]), st.integers(1, 9), st.booleans())
def test_block_means_of_interleaved_channels(height, width, n_channels, factor, is_masked):
    rng = np.random.default_rng(factor)
    image = rng.integers(0, 256, (height, width, n_channels), np.uint8)
    included = rng.random((height, width)) < 0.5 if is_masked else None
    seen = np.where(included if is_masked else True, np.moveaxis(image, -1, 0), np.nan)

    rescaling = Rescaling(*np.float32([100, 0.1, 8]))
    expected = masked_block_means(((seen - 100) * 0.1).clip(-8, 8), factor)
    found = channel_block_means(image, factor, included, rescaling=rescaling)
    np.testing.assert_allclose(found, expected, atol=1e-5)

    expected = np.moveaxis(masked_block_means(seen, factor), 0, -1)
    small, has_pixels = downscale(image, factor, included, threads=2)
    assert small.dtype == np.uint8
    assert np.array_equal(small, np.rint(np.nan_to_num(expected)))
    assert np.array_equal(has_pixels, ~np.isnan(expected[..., 0]) if is_masked else None)


@given(planes(missing=[0]), st.integers(1, 5), st.floats(0, 0.99))
def test_enlarge(values, factor, share):
    whole = enlarge(values, factor, threads=2)
    expected = ndimage.zoom(values, (1, factor, factor), order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(whole, expected, atol=1e-5)
    top, left = (int(share * length) for length in whole.shape[1:])
    part = whole[:, top:, left:]
    assert np.array_equal(enlarge(values, factor, part.shape[1:], (top, left)), part)


@given(
    st.sampled_from([(40,), (1, 9), (30, 41), (3, 1100), (7, 1, 9), (9, 12, 15)]),
    st.sampled_from([0.3, 0.9, 0.999]),
    st.integers(0, 999),
)
def test_distance_transform(shape, filled, seed):
    rng = np.random.default_rng(seed)
    mask, spacing = rng.random(shape) < filled, rng.uniform(0.2, 3, len(shape))
    mask.flat[rng.integers(mask.size)] = False
    expected = ndimage.distance_transform_edt(mask, spacing)
    np.testing.assert_allclose(distance_transform(mask, spacing), expected, rtol=1e-6)


def test_distances_do_not_depend_on_threads():
    mask = np.random.default_rng(0).random((200, 2100)) < 0.99
    assert np.array_equal(distance_transform(mask, threads=3), distance_transform(mask))


def test_principal_components():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 5)) @ rng.normal(size=(5, 5))
    oracle = PCA().fit(rows)
    variances, _ = principal_components(np.cov(rows.T))
    np.testing.assert_allclose(variances, oracle.explained_variance_)
    cosines = oracle.components_[:3] @ principal_axes(rows - rows.mean(axis=0), 3)
    np.testing.assert_allclose(np.abs(cosines), np.eye(3), atol=1e-9)


@pytest.mark.parametrize("shape", [(1, 3), (5, 13, 3), (70, 1)])
def test_lab(shape):
    colors = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    expected = rgb2lab(np.broadcast_to(colors, (*shape[:-1], 3)))
    np.testing.assert_allclose(to_lab(colors, BYTES), expected, atol=1e-4)
