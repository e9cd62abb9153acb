"""PottsWeights against plain SciPy, what they do to noise and detail, and the probabilities."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, special

from benchmarks.scenes import accuracy, blobs
from benchmarks.smoothing import brain
from segment import OptionError, segment_image
from segment.mrf.lattice import Lattice
from segment.mrf.meanfield import PottsWeights


def blurred(layers, step, axes=(-1, -2)):
    taps = np.zeros(2 * step + 1)
    taps[::step] = 0.25, 0.5, 0.25
    for axis in axes:
        layers = ndimage.correlate1d(layers, taps, axis, mode="constant")
    return layers


def naive_beliefs(costs, included, votes):
    """For (labels, volumes, depth, height, width) costs."""
    rim = [(0, 0)] * 2 + [(3, 3)] * 2
    costs, included = np.pad(costs, [(0, 0), *rim]), np.pad(included, rim)
    across = (-3,) if votes.is_deep else ()
    wide = own = -np.minimum(costs - costs.min(axis=0), votes.cap) * included
    for step in 1, 2, 4, 4:
        wide = blurred(blurred(wide, step), 1, across) * included
    evidence = votes.own_evidence * own + votes.near_evidence * blurred(own, 1, (-1, -2, *across))
    support = votes.confidence * evidence + votes.wide_confidence * wide
    for _ in range(votes.n_rounds):
        beliefs = special.softmax(support, axis=0) * included * (support > support.max(axis=0) - 8)
        near = blurred(beliefs, 1)
        support = evidence + votes.own_belief * beliefs + votes.far_belief * blurred(near, 2)
        support += votes.near_belief * blurred(near, 1, across)
        support[blurred(near, 1, across) == 0] = -1e9
    return (special.softmax(support, axis=0) * included)[..., 3:-3, 3:-3]


@given(
    st.tuples(*(st.integers(1, most) for most in (4, 2, 4, 12, 70))),
    st.booleans(),
    st.sampled_from([0.0, 1.5]),
    st.integers(0, 2),
)
def test_beliefs_are_those_of_plain_mean_field(shape, is_deep, wide_confidence, n_rounds):
    rng = np.random.default_rng(shape)
    costs, included = rng.exponential(2, shape), rng.random(shape[1:]) < 0.9
    votes = PottsWeights(4.0, 0.8, 1.2, 1.1, -1.0, 2.0, 1.5, n_rounds, is_deep, wide_confidence)
    field = Lattice(included, is_deep)
    found = field.gathered(field.beliefs(field.spread(costs), votes))
    np.testing.assert_allclose(found, naive_beliefs(costs, included, votes), atol=0.005)


@pytest.mark.parametrize("shape", [(512, 512), (80, 80, 80)])
def test_levels_one_deviation_apart_are_told_apart(shape):
    image, truth = blobs(shape, 10, seed=1)
    assert accuracy(segment_image(image, 4, smooth=1, channel_axis=None).labels, truth) > 0.975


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
