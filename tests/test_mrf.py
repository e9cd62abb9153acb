"""Smoothing and texture go with everything else: masks, stacks, models, frames, pools and Dask."""

import json
import warnings
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from benchmarks.scenes import accuracy, blobs, weaves
from segment import OptionError, SegmentWarning, fit_images, load_model, segment_image


@pytest.fixture(params=["smooth", "texture"])
def scene(request):
    """The keywords of a kind of smoothing, an image that calls for it, and its true labels."""
    if request.param == "smooth":
        return {"n_clusters": 4, "smooth": 1}, *blobs((300, 300), 12, seed=0)
    return {"n_clusters": 3, "texture": True}, *weaves(300, 3, seed=0)


def tiled(image, *counts):
    """Mirrored copies, which keep the borders whole."""
    return np.pad(image, [(0, (n - 1) * len(image)) for n in counts], "symmetric")


def test_excluded_pixels_have_no_say(scene):
    options, image, truth = scene
    y, x = np.indices(image.shape)
    mask = (np.hypot(y - 150, x - 140) < 160) & (x != 77)
    first, second = (
        segment_image(np.where(mask, image, other), mask=mask, value_range=(0, 255), **options)
        for other in (np.nan, 1e300)
    )
    np.testing.assert_array_equal(first.labels, second.labels)
    np.testing.assert_array_equal(first.labels > 0, mask)
    assert accuracy(first.labels[mask], truth[mask]) > 0.94
    probabilities = first.probabilities()
    assert probabilities.dtype == np.float32
    np.testing.assert_allclose(probabilities.sum(axis=-1), mask, atol=1e-5)
    np.testing.assert_array_equal(probabilities.argmax(axis=-1)[mask] + 1, first.labels[mask])


def test_hot_pixels_get_an_id_and_no_cluster(scene):
    options, image, truth = scene
    image = image * np.float32(7)
    image[::97, ::89] = 3e38
    labels = segment_image(image, **options).labels
    assert labels.all()
    assert accuracy(labels, truth) > 0.94


@pytest.mark.parametrize(
    "more",
    [{}, {"position_weight": 0.1, "standardize": True}, {"color_space": "lab", "flatten": True}],
)
def test_a_saved_model_gives_the_same_labels(scene, more, coffee, tmp_path):
    result = segment_image(coffee[:250, :301], **scene[0], **more)
    result.model.save(tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_text())["version"] == 2 + ("flatten" in more)
    applied = load_model(tmp_path / "model.json").apply(coffee[:250, :301])
    np.testing.assert_array_equal(applied.labels, result.labels)
    np.testing.assert_array_equal(applied.probabilities(), result.probabilities())
    assert applied.inertia == pytest.approx(result.inertia, rel=1e-3)


def test_threads_change_nothing(scene):
    one, five = (segment_image(tiled(scene[1], 3, 4), threads=n, **scene[0]) for n in (1, 5))
    np.testing.assert_array_equal(one.centers, five.centers)
    np.testing.assert_array_equal(one.labels, five.labels)


def test_frames_end_in_the_result(scene):
    result = segment_image(scene[1], **scene[0])
    frames = list(result.frames())
    assert len(frames) == result.n_iter + 1 > 1
    assert result.converged
    np.testing.assert_array_equal(frames[-1], result.labels)
    np.testing.assert_array_equal(list(result.frames(100))[-1], result.labels[::3, ::3])


@pytest.mark.parametrize("more", [{}, {"position_weight": 0.1, "flatten": True, "smooth": 2}])
def test_chunks_have_no_seams(scene, more):
    options, image, _ = scene
    image = np.ascontiguousarray(tiled(image, 3, 4)[:851, :1103])
    mask = np.random.default_rng(0).random(image.shape) < 0.99
    mask[:400, :500] = False
    model = segment_image(image, **options | more).model
    whole = model.apply(image, mask=mask)
    chunked = model.apply(da.from_array(image, (427, 371)), mask=mask)
    np.testing.assert_array_equal(chunked.probabilities().compute(), whole.probabilities())
    np.testing.assert_array_equal(chunked.labels.compute(), whole.labels)
    assert chunked.inertia == pytest.approx(whole.inertia, rel=0.01)


def test_a_large_dask_array_is_fitted_from_windows(scene):
    options, image, truth = scene
    mask = np.ones((1200, 1200), bool)
    mask[400:900, 400:900] = False
    result = segment_image(da.from_array(tiled(image, 4, 4), 301), mask=mask, **options)
    assert accuracy(result.labels.compute()[mask], tiled(truth, 4, 4)[mask]) > 0.9


def test_slices_are_neighbours_across_chunks_of_one_slice():
    volume, truth = blobs((40, 170, 170), 8, seed=0)
    options = {"smooth": 1, "channel_axis": None}
    result = segment_image(da.from_array(volume, (1, -1, -1)), 4, **options)
    labels = result.labels.compute()
    assert accuracy(labels, truth) > 0.97
    np.testing.assert_array_equal(labels, result.model.apply(volume, channel_axis=None).labels)


def test_a_volume_of_texture():
    slices, truth = [], weaves(200, 2, seed=0)[1]
    for seed in range(24):
        noise = np.random.default_rng(seed).normal(128, 30, truth.shape)
        slices.append(
            (noise + np.choose(truth, [np.roll(noise, 1, 0), np.roll(noise, 1, 1), noise])) / 2
        )
    volume = np.array(slices).clip(0, 255).astype(np.uint8)
    result = segment_image(volume, 3, texture=True, channel_axis=None)
    assert accuracy(result.labels, np.broadcast_to(truth, volume.shape)) > 0.97
    chunked = result.model.apply(da.from_array(volume, (12, -1, -1)), channel_axis=None)
    np.testing.assert_array_equal(chunked.probabilities().compute(), result.probabilities())


def test_time_points_share_a_fit_and_are_no_neighbours(scene):
    options, image, truth = scene
    series = np.array([image, image[::-1], image[:, ::-1]])[:, None]
    result = segment_image(series, channel_axis=None, **options)
    assert accuracy(result.labels[1, 0], truth[::-1]) > 0.94
    np.testing.assert_array_equal(result.labels[1, 0], result.model.apply(image[::-1]).labels)


def test_one_model_from_grey_and_colour_images(scene):
    options, image, truth = scene
    model = fit_images([image, np.dstack([image[::-1]] * 3), image[:200, ::-1]], **options)
    assert accuracy(model.apply(image).labels, truth) > 0.94


@settings(max_examples=25)
@given(
    st.sampled_from([{"smooth": 1}, {"texture": True}]),
    st.lists(st.integers(1, 9), min_size=2, max_size=4),
    st.sampled_from([1, 2, 256]),
    st.sampled_from([1, 3, 40]),
    st.sampled_from([None, "xy", "rx"]),
)
def test_tiny_and_blank_images(options, shape, n_levels, k, features):
    image = np.random.default_rng(0).integers(0, n_levels, shape, np.uint8)
    with warnings.catch_warnings(action="ignore", category=SegmentWarning):
        result = segment_image(image, k, features=features, channel_axis=None, **options)
    assert 1 <= result.labels.min() <= result.labels.max() <= result.n_clusters <= k
    np.testing.assert_allclose(result.probabilities().sum(axis=-1), 1, atol=1e-5)


def test_too_many_clusters_are_refused(scene):
    with pytest.raises(OptionError, match="at most 255"):
        segment_image(scene[1], **scene[0] | {"n_clusters": 256})


@pytest.mark.parametrize("flags", [("--smooth", 1), ("--texture",)])
def test_the_command(run, flags, photo):
    Image.fromarray(photo).save("a.png")
    assert run("a.png", *flags, "-k", "auto", "--figure", "--probabilities").status == 0
    assert {"candidates.png", "probabilities.tif"} <= {p.name for p in Path("outputs/a").iterdir()}
    assert run("fit", "a.png", *flags, "-k", 3).status == 0
    assert run("a.png", "--model", "model.json", "-o", "applied").status == 0
    assert run("a.png", "--model", "model.json", *flags).status != 0
