"""Mean field against plain SciPy, what they do to noise and detail, and the probabilities."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, special

from benchmarks import tune_smoothing
from benchmarks.scenes import accuracy, blobs
from benchmarks.smoothing import brain
from segment import OptionError, segment_image
from segment.mrf.lattice import Lattice
from segment.mrf.meanfield import PottsWeights, mean_field
from segment.mrf.weights import PIXEL_WEIGHTS


def blurred(layers, step, axes=(-1, -2)):
    taps = np.zeros(2 * step + 1)
    taps[::step] = 0.25, 0.5, 0.25
    for axis in axes:
        layers = ndimage.correlate1d(layers, taps, axis, mode="constant")
    return layers


def naive_posteriors(costs, included, weights):
    """For (labels, volumes, depth, height, width) costs."""
    rim = [(0, 0)] * 2 + [(3, 3)] * 2
    costs, included = np.pad(costs, [(0, 0), *rim]), np.pad(included, rim)
    across = (-3,) if weights.is_deep else ()
    wide = own = -np.minimum(costs - costs.min(axis=0), weights.max_cost) * included
    for step in 1, 2, 4, 4:
        wide = blurred(blurred(wide, step), 1, across) * included
    data = weights.unary * own + weights.near_unary * blurred(own, 1, (-1, -2, *across))
    logits = weights.initial_data * data + weights.initial_wide * wide
    for _ in range(weights.n_iter):
        posteriors = special.softmax(logits, axis=0) * included * (logits > logits.max(axis=0) - 8)
        near = blurred(posteriors, 1)
        logits = data + weights.self_coupling * posteriors + weights.far_coupling * blurred(near, 2)
        logits += weights.near_coupling * blurred(near, 1, across)
        logits[blurred(near, 1, across) == 0] = -1e9
    return (special.softmax(logits, axis=0) * included)[..., 3:-3, 3:-3]


@given(
    st.tuples(*(st.integers(1, most) for most in (4, 2, 4, 12, 70))),
    st.booleans(),
    st.sampled_from([0.0, 1.5]),
    st.integers(0, 2),
)
def test_posteriors_are_those_of_plain_mean_field(shape, is_deep, initial_wide, n_iter):
    rng = np.random.default_rng(shape)
    costs, included = rng.exponential(2, shape), rng.random(shape[1:]) < 0.9
    weights = PottsWeights(4.0, 0.8, 1.2, 1.1, initial_wide, -1.0, 2.0, 1.5, n_iter, is_deep)
    lattice = Lattice(included, is_deep)
    found = lattice.unpack(mean_field(lattice, lattice.pack(costs), weights))
    np.testing.assert_allclose(found, naive_posteriors(costs, included, weights), atol=0.005)


@pytest.mark.parametrize("shape", [(512, 512), (80, 80, 80)])
def test_levels_one_deviation_apart_are_told_apart(shape):
    image, truth = blobs(shape, 10, seed=1)
    assert accuracy(segment_image(image, 4, smooth=1, channel_axis=None).labels, truth) > 0.975


def test_a_search_from_bad_weights_ends_about_as_good_as_those_in_use():
    scenes = [tune_smoothing.Scene.of(*blobs((128, 128), 6, seed=0), smooth=1)]
    weak = PIXEL_WEIGHTS.plane._replace(near_coupling=1.0, far_coupling=1.0)
    bad = PIXEL_WEIGHTS._replace(plane=weak)
    in_use, before, after = (
        tune_smoothing.mean_error(scenes, weights)
        for weights in (PIXEL_WEIGHTS, bad, tune_smoothing.fitted(bad, "plane", scenes))
    )
    assert before > in_use + 0.05
    assert after == pytest.approx(in_use, abs=0.02)


def test_a_noisy_brain(data):
    volume, truth, mask = brain(data)
    labels = segment_image(volume, 3, smooth=1, mask=mask, channel_axis=None).labels
    assert accuracy(labels[mask], truth[mask]) > 0.92


@pytest.mark.parametrize("noise", [0, 4])
@pytest.mark.parametrize("width", [1, 2])
def test_thin_lines_survive(noise, width):
    y, x = np.indices((120, 150))
    lines = (y % 40 - 20) // width == 0
    lines |= ((x % 50 - 25) // width == 0) | ((x - y) // 2 == 5)
    image = np.where(lines, 60, 190) + np.random.default_rng(0).normal(0, noise, lines.shape)
    labels = segment_image(image.astype(np.uint8), 2, smooth=1).labels
    assert (labels[lines] == 1).all()
    assert np.count_nonzero(labels[~lines] == 1) <= 4  # The tips of the sharpest corners


def test_no_rim_of_the_middle_class_runs_between_dark_and_bright():
    truth = np.repeat([[0, 2, 0, 1]], 50, axis=1).repeat(200, axis=0)
    image = 70 + 55 * truth + np.random.default_rng(0).normal(0, 25, truth.shape)
    labels = segment_image(image.clip(0, 255).astype(np.uint8), 3, smooth=1).labels
    assert np.mean(labels[:, np.r_[48:52, 98:102]] == 2) < 0.02


def test_more_strength_leaves_fewer_borders(coffee):
    results = (segment_image(coffee, 4, smooth=amount) for amount in (0, 0.5, 1, 2))
    borders = [np.count_nonzero(np.diff(result.labels)) for result in results]
    assert borders == sorted(set(borders), reverse=True)


def test_without_votes_probabilities_are_those_of_round_gaussians(photo):
    result = segment_image(photo, 4)
    distances = ((photo[..., None, :] / 255 - result.centers) ** 2).sum(axis=-1)
    expected = special.softmax(-distances / (2 * distances.min(axis=-1).mean() / 3), axis=-1)
    np.testing.assert_allclose(result.probabilities(), expected, atol=0.002)


def test_starting_colours_keep_their_order(photo):
    result = segment_image(photo, colors="white,black", max_iter=0, smooth=1)
    assert photo[result.labels == 1].mean() > photo[result.labels == 2].mean()
    np.testing.assert_allclose(result.centers, [[1, 1, 1], [0, 0, 0]])


@pytest.mark.parametrize("strength", [-1, 11, float("nan"), "1"])
def test_a_bad_strength_is_refused(photo, strength):
    with pytest.raises(OptionError, match="from 0 to 10"):
        segment_image(photo, smooth=strength)
