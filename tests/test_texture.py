"""Texture's features and distributions against plain NumPy and SciPy, and what it tells apart."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage, stats

from benchmarks.scenes import accuracy, scattered, weaves
from segment import OptionError, SegmentWarning, segment_image
from segment.features.texture import Texture
from segment.image.grid import Grid
from segment.image.pixels import Pixels
from segment.image.ranges import BYTES
from segment.mrf.lattice import Lattice
from segment.mrf.mixtures import RIDGE, StudentMixture

IMAGE, TRUTH = weaves(320, 3, seed=0)


def pooled(values, side):
    """The mean of each square, leaving out NaN."""
    squares = values.reshape(len(values) // side, side, -1, side, values.shape[-1])
    return np.ma.masked_invalid(squares).mean(axis=(1, 3)).filled(np.nan)


def naive_cells(values, cell):
    values = np.pad(
        values, [(0, -n % cell) for n in values.shape[:2]] + [(0, 0)], constant_values=np.nan
    )
    contrasts = []
    while True:
        rimmed, pairs = np.pad(values, [(1, 1), (1, 1), (0, 0)], constant_values=np.nan), []
        for step in np.array([(0, 1), (1, 0), (1, 1), (1, -1)]):
            moved = (np.roll(rimmed, by, (0, 1))[1:-1, 1:-1] for by in (step, -step))
            pairs.append([np.where(np.isnan(other), values, other) for other in moved])
        responses = [a - b for a, b in pairs] + [a + b - 2 * values for a, b in pairs]
        contrasts += [
            pooled(abs(response) + 0 * values, cell).mean(axis=-1) for response in responses
        ]
        if cell == 1:
            return np.dstack([values, *np.log(np.array(contrasts) / 255 + 1e-3)])
        values, cell = pooled(values, 2), cell // 2


@given(st.integers(1, 40), st.integers(1, 90), st.integers(1, 4), st.sampled_from([2, 4, 16]))
def test_cells_hold_mean_channels_and_contrasts(height, width, n_channels, cell):
    rng = np.random.default_rng((height, width))
    values = rng.integers(0, 256, (height, width, n_channels), np.uint8)
    included = rng.random((height, width)) < 0.8
    cells = Texture(cell).cells(
        Pixels(values, Grid.of(included.shape), "uint8", included), BYTES, 1
    )
    expected = naive_cells(np.where(included[..., None], values, np.nan), cell)
    np.testing.assert_array_equal(cells.included, ~np.isnan(expected[..., 0]))
    np.testing.assert_allclose(cells.values[cells.included], expected[cells.included], atol=1e-3)


@given(st.integers(1, 9), st.integers(1, 40), st.sampled_from([1, 2, 8]))
def test_enlarging_is_bilinear(height, width, factor):
    layers = np.random.default_rng(0).random((2, 3, height, width), np.float32)
    coarse = Grid.of(layers.shape[1:], spacing=(1, factor, factor))
    fine = Grid.of((3, height * factor, width * factor))
    lattice = Lattice.on(fine, None)
    found = lattice.unpack(lattice.upsample(layers, coarse, fine))[:, :, 0]
    expected = ndimage.zoom(layers, (1, 1, factor, factor), order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_clusters_are_students_t_with_their_samples_moments():
    rng = np.random.default_rng(0)
    features, projection = rng.normal(size=(5, 6400)).astype(np.float32), rng.normal(size=(3, 5))
    posteriors = np.float32([features[0] < 0.3, features[0] >= 0.3])
    mixture = StudentMixture.from_posteriors(features, posteriors, projection, 1)
    projected, expected = (projection @ features).T, []
    for own, covariance in zip(posteriors > 0, mixture.covariances, strict=True):
        np.testing.assert_allclose(covariance, np.cov(projected[own].T), atol=RIDGE + 0.01)
        shape = stats.multivariate_t(projected[own].mean(axis=0), covariance, df=5)
        expected.append(-shape.logpdf(projected))
    assert np.ptp(mixture.costs(features) - expected) < 1e-3


def in_hue_alone(image):
    return np.dstack([image, 255 - image, np.full_like(image, 128)])


def in_forty_bands(image):
    rng = np.random.default_rng(0)
    return 3000 + image[..., None] * rng.uniform(-4, 4, 40) + rng.normal(0, 9, (*image.shape, 40))


@pytest.mark.parametrize(
    "image",
    [IMAGE, in_hue_alone(IMAGE), in_forty_bands(IMAGE), IMAGE * 1e-20, IMAGE * 1e3 + 1e14],
    ids=["grey", "hue", "bands", "tiny", "offset"],
)
def test_patterns_of_one_mean_and_contrast_are_told_apart(image):
    axis = -1 if image.ndim == 3 else None
    assert accuracy(segment_image(image, 3, texture=True, channel_axis=axis).labels, TRUTH) > 0.95


def test_a_large_copy_works_as_well_and_has_no_blocks():
    image, truth = (
        np.array(Image.fromarray(np.uint8(each)).resize((2000, 2000), method))
        for each, method in ((IMAGE, Image.LANCZOS), (TRUTH, Image.NEAREST))
    )
    labels = segment_image(image, 3, texture=True).labels
    assert accuracy(labels, truth) > 0.95
    columns = np.nonzero(np.diff(labels))[1]
    assert np.bincount(columns % 16).max() < len(columns) / 3  # Blocks would put all in one.


def test_a_border_of_colour_is_followed_to_the_pixel():
    y, x = np.indices((300, 300))
    disc = np.hypot(y - 141, x - 158) < 90
    image = (
        np.where(disc[..., None], (200, 60, 40), (40, 90, 160))
        + (IMAGE[:300, :300, None] - 128.0) / 4
    )
    assert accuracy(segment_image(np.uint8(image), 2, texture=True).labels, disc) > 0.999


def test_only_the_picked_channels_count():
    image = np.dstack([weaves(320, 3, seed=1)[0], IMAGE, weaves(320, 3, seed=2)[0]])
    assert accuracy(segment_image(image, 3, texture=True, features="g").labels, TRUTH) > 0.95


def test_auto_counts_the_surfaces():
    with pytest.warns(SegmentWarning, match="chose k=3"):
        assert accuracy(segment_image(IMAGE, "auto", texture=True).labels, TRUTH) > 0.95


def test_mosaics_of_fabrics(data):
    truth = np.array(Image.open(data / "textures/truth.png"))
    whole = [(np.array(Image.open(path)), truth) for path in sorted(data.glob("textures/0*.png"))]
    apart = [scattered(image, truth, seed) for seed, (image, _) in enumerate(whole[:4])]
    for scenes, least in (whole, 0.985), (apart, 0.93):
        scores = [accuracy(segment_image(a, 5, texture=True).labels, b) for a, b in scenes]
        assert np.mean(scores) > least


def test_starting_colours_are_refused():
    with pytest.raises(OptionError, match="pattern"):
        segment_image(IMAGE, colors="black,white", texture=True)


def test_every_strategy_is_on_the_sheet(photo, tmp_path):
    result = segment_image(photo, 3, texture=True, init="all")
    candidates = result.history.candidates
    assert len(candidates) == 7
    assert sum(candidate.is_chosen for candidate in candidates) == 1
    assert (result.save(tmp_path) / "candidates.png").exists()
