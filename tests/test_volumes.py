"""Volumes and time series, which go through the same code as photos."""

import dask.array as da
import naive
import numpy as np
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pictures import noisy
from scipy import ndimage
from skimage import measure

from segment import (
    SegmentError,
    fit_images,
    load_model,
    segment_image,
    segment_regions,
    superpixels,
)
from segment.image import sampling
from segment.measure.components import holes_filled, largest_component
from segment.measure.small_components import merge_small

seeds = st.integers(0, 2**32)
shapes = st.tuples(st.integers(1, 6), st.integers(1, 12), st.integers(1, 12))


def ball(shape, center, radius, spacing=(1, 1, 1)):
    gaps = (np.moveaxis(np.indices(shape), 0, -1) - center) * spacing
    return np.linalg.norm(gaps, axis=-1) < radius


BALL = ball((12, 40, 50), (6, 20, 30), 9, (2, 1, 1))
VOLUME = noisy([300, 1500], BALL, 40, np.uint16)


@given(
    seed=seeds,
    shape=st.tuples(st.integers(1, 9), st.integers(1, 80), st.integers(1, 80)),
    channels=st.integers(1, 3),
    spacing=st.tuples(*[st.sampled_from([0.2, 1, 3.5])] * 3),
    k=st.sampled_from([1, 3, 9, 70]),
    kind=st.sampled_from([(np.uint8, 255), (np.uint16, 4095), (np.int16, 900), (np.float32, 1)]),
    weight=st.sampled_from([0, 0.05, 0.25, 30]),
    masked=st.booleans(),
    threads=st.integers(1, 5),
)
def test_volumes_follow_plain_lloyd(
    seed, shape, channels, spacing, k, kind, weight, masked, threads
):
    rng, (dtype, span) = np.random.default_rng(seed), kind
    ramp = np.linspace(0, 0.5, shape[0]).reshape(-1, 1, 1, 1)
    volume = ((ramp + rng.random((*shape, channels)) / 2) * span).astype(dtype)
    mask = rng.random(shape) < (0.6 if masked else 2)
    mask[0, 0, 0] = True
    picked = rng.random(channels + 3) < 0.7
    picked[rng.integers(channels + 3)] = True
    X = naive.volume_features(volume, spacing, picked, weight, span)[mask.ravel()]
    start = X[rng.integers(len(X), size=k)] + rng.normal(0, 0.01, (k, X.shape[1]))

    data = {"channel_axis": -1, "spacing": spacing, "mask": mask, "alpha": False}
    data |= {"value_range": (0, span), "threads": threads}
    fit = {"features": picked, "position_weight": weight, "init": start, "empty": "keep"}
    result = segment_image(volume, max_iter=2, tol=0, **fit, **data)
    centers = start
    for number, frame in enumerate(result.frames()):
        labels = frame[mask].astype(int) - 1
        assert not frame[~mask].any()
        naive.assert_nearest(X, centers, labels)
        centers = naive.update(X, labels, centers) if number < result.n_iter else centers
    assert np.array_equal(frame, result.labels)
    np.testing.assert_allclose(result.centers, centers, rtol=1e-10, atol=1e-12)
    for image in volume, da.from_array(volume, (2, 50, 33, -1)):
        assert np.array_equal(result.model.apply(image, **data).labels, result.labels)


@given(
    seed=seeds,
    shape=st.tuples(st.integers(1, 2), *[st.integers(16, 37)] * 3),
    letters=st.sampled_from(["xyz", "z", "xz", "yz"]),
    masked=st.booleans(),
)
@settings(max_examples=15)
def test_volumes_that_are_sorted_in_cubes_follow_plain_lloyd(seed, shape, letters, masked):
    rng = np.random.default_rng(seed)
    series = rng.integers(0, 4096, (*shape, 1), np.uint16)
    mask = rng.random(shape) < (0.6 if masked else 2)
    picked = [True, *(letter in letters for letter in "xyz")]
    volumes = [naive.volume_features(each, (1, 1, 1), picked, 0.09, 4095) for each in series]
    X = np.vstack(volumes)[mask.ravel()]
    start = X[rng.choice(len(X), 6, replace=False)]
    frames, centers = naive.lloyd(X, start, 3)
    result = segment_image(
        series,
        features=picked,
        position_weight=0.09,
        init=start,
        max_iter=3,
        tol=0,
        mask=mask,
        channel_axis=-1,
        value_range=(0, 4095),
    )
    assert np.array_equal(result.labels[mask], frames[-1] + 1) and not result.labels[~mask].any()
    np.testing.assert_allclose(result.centers, centers, atol=1e-12)


@pytest.mark.parametrize("weight", [None, 0.1, 2])
def test_a_volume_of_many_groups_is_exact_on_any_threads(weight):
    truth = ball((30, 150, 170), (15, 70, 90), 50, (3, 1, 1))
    volume = noisy([3000, 9000], truth, 1500, np.uint16)
    options = {"channel_axis": None, "spacing": (3, 1, 1), "value_range": (0, 20_000)}
    one, many = (
        segment_image(volume, 7, position_weight=weight, max_iter=4, threads=n, **options)
        for n in (1, 5)
    )
    assert one.centers.tobytes() == many.centers.tobytes()
    assert np.array_equal(one.labels, many.labels)
    picked = [1, *[weight is not None] * 3]
    X = naive.volume_features(volume[..., None], (3, 1, 1), picked, weight or 0, 20_000)
    naive.assert_nearest(X[::11], one.centers, one.labels.ravel()[::11] - 1)


@pytest.mark.parametrize(
    ("options", "columns"),
    [({}, 1), ({"position_weight": 1}, 4), ({"features": "rgbxy"}, 3), ({"features": "gz"}, 2)],
)
def test_z_is_a_feature_like_the_others(options, columns):
    assert segment_image(VOLUME, 2, channel_axis=None, **options).centers.shape == (2, columns)


def test_statistics_are_in_voxels_and_in_real_units():
    result = segment_image(VOLUME, 2, channel_axis=None, spacing=(2, 0.5, 0.5), unit="µm")
    assert np.array_equal(result.labels, BALL + 1)
    row = pandas.DataFrame(result.stats()).iloc[1]
    assert list(row.index) == "id color pixels percent x y z gray volume unit name".split()
    assert (row.x, row.y, row.z, row.gray) == pytest.approx((30, 20, 6, VOLUME[BALL].mean()))
    assert (row.volume, row.unit) == (BALL.sum() / 2, "µm")
    assert segment_image(VOLUME[6], 2, spacing=3).stats()["area"][1] == 9 * BALL[6].sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spacing": (1, 2)}, "2 numbers, but the axes are z, y, x"),
        ({"spacing": 0}, "length above 0"),
        ({"unit": "mm"}, "needs a spacing"),
        ({"features": "11"}, "needs 4"),
        ({"mask": np.ones((11, 40, 50))}, "mask is 50×40×11 pixels but the image is 50×40×12"),
    ],
)
def test_bad_options_for_a_volume(options, message):
    with pytest.raises(SegmentError, match=message):
        segment_image(VOLUME, 2, channel_axis=None, **options)


def test_a_flat_mask_serves_every_slice():
    labels = segment_image(VOLUME, 2, channel_axis=None, mask=BALL[6]).labels
    assert np.array_equal(labels > 0, np.broadcast_to(BALL[6], BALL.shape))


def test_starts_count_down_the_columns_and_then_by_slice():
    volume = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)
    result = segment_image(volume, 7, channel_axis=None, init="first", max_iter=0)
    assert (result.centers.ravel() * 255).round().tolist() == [0, 1, 2, 3, 4, 5, 6]
    result = segment_image(volume, 2, channel_axis=None, init="first", max_iter=0)
    assert (result.centers.ravel() * 255).round().tolist() == [0, 3]


def test_points_are_x_y_z():
    result = segment_image(VOLUME, 2, channel_axis=None)
    for point in (30, 20, 6), "@30,20,6":
        assert np.array_equal(result.select(point), BALL)
    assert np.array_equal(result.select((30, 20, 0)), ~BALL)
    with pytest.raises(SegmentError, match="give x,y,z"):
        result.select((30, 20))


def test_pictures_of_a_volume_are_those_of_its_slices():
    result = segment_image(VOLUME, 3, channel_axis=None, position_weight=1, max_iter=2)
    assert np.array_equal(result.render(), result.palette[result.labels])
    assert result.render("overlay").shape == result.photo().shape == (*BALL.shape, 3)
    assert np.array_equal(result.photo(2, [4]), result.photo()[4, ::2, ::2])
    for number, frame in enumerate(result.frames()):
        assert np.array_equal(result.frame_maker(3, [9])(number), frame[9, ::3, ::3])


@given(shape=shapes, seed=seeds)
def test_largest_and_fill_holes_agree_with_scipy(shape, seed):
    mask = np.random.default_rng(seed).random(shape) < (0.35 if seed % 2 else 0.85)
    assert np.array_equal(holes_filled(mask), ndimage.binary_fill_holes(mask))
    patches, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    largest = np.bincount(patches.ravel(), mask.ravel()).argmax()
    assert np.array_equal(largest_component(mask), mask & (patches == largest))


@given(shape=shapes, seed=seeds, min_size=st.integers(2, 40))
def test_min_size_counts_voxels(shape, seed, min_size):
    rng = np.random.default_rng(seed)
    labels = rng.choice(5, shape, p=[0.1, 0.3, 0.2, 0.2, 0.2]).astype(np.uint8)
    merged = merge_small(labels, min_size, rng.random((*shape, 2)), rng.random((4, 2)))

    def patch_sizes(image):
        patches = measure.label(image, connectivity=1)
        return np.bincount(patches.ravel())[patches]

    assert np.array_equal(merged == 0, labels == 0)
    assert (merged == labels)[patch_sizes(labels) >= min_size].all()
    assert (patch_sizes(merged) >= np.minimum(min_size, patch_sizes(labels > 0))).all()


def test_a_model_of_slices_applies_to_a_volume_and_one_with_z_keeps_it(tmp_path):
    labels = fit_images(VOLUME[4:8], 2).apply(VOLUME, channel_axis=None).labels
    assert np.array_equal(labels, BALL + 1)
    data = {"channel_axis": None, "spacing": (2, 1, 1)}
    result = segment_image(VOLUME, 5, features="gxz", position_weight=2, **data)
    result.model.save(tmp_path / "m.json")
    assert np.array_equal(
        load_model(tmp_path / "m.json").apply(VOLUME, **data).labels, result.labels
    )
    with pytest.raises(SegmentError, match="this image is flat"):
        result.model.apply(VOLUME[0])


def test_many_volumes_share_their_positions():
    data = {"channel_axis": None, "spacing": (2, 1, 1), "value_range": (0, 2000)}
    volumes = [VOLUME, VOLUME[::2, ::2, ::2]]
    X = np.vstack(
        [naive.volume_features(v[..., None], (2, 1, 1), [1] * 4, 1, 2000) for v in volumes]
    )
    model = fit_images(volumes, init=X[::5000], position_weight=1, max_iter=3, tol=0, **data)
    np.testing.assert_allclose(model.centers, naive.lloyd(X, X[::5000], 3)[1])


@pytest.mark.filterwarnings("ignore:fitted on a random sample")
def test_a_sample_of_large_chunks_is_uniform_and_leaves_no_seams(monkeypatch):
    monkeypatch.setattr(sampling, "_SAMPLE_PIXELS", 1500)
    chunked = da.from_array(VOLUME, (7, 40, 30))
    options = {"channel_axis": None, "features": "xyz", "position_weight": 50}
    middles = [segment_image(chunked, 1, rng=seed, **options).centers[0] for seed in range(16)]
    assert np.mean(middles, axis=0) == pytest.approx([24.5, 19.5, 5.5], abs=0.35)
    lazy = segment_image(chunked, 6, channel_axis=None, position_weight=1)
    assert np.array_equal(lazy.labels, lazy.model.apply(VOLUME, channel_axis=None).labels)


def moving_ball():
    truth = np.stack([ball((6, 20, 30), (3, 10, 8 + 3 * t), 2 + t) for t in range(4)])
    return noisy([300, 1500], truth, 40, np.uint16), truth


@pytest.mark.parametrize("wrap", [np.asarray, lambda series: da.from_array(series, (3, 4, 20, 11))])
def test_time_points_share_a_fit_and_get_their_own_rows(wrap):
    series, truth = moving_ball()
    result = segment_image(wrap(series), 2, channel_axis=None, position_weight=0.1)
    assert np.array_equal(result.labels, truth + 1)
    assert result.centers.shape == (2, 4)
    table = pandas.DataFrame(result.stats())
    assert list(zip(table.t, table.id, strict=True)) == [(t, n) for t in range(4) for n in (1, 2)]
    balls = table[table.id == 2]
    assert balls.pixels.tolist() == truth.sum(axis=(1, 2, 3)).tolist()
    assert balls.x.tolist() == [8, 11, 14, 17]
    assert table.groupby("t").percent.sum().tolist() == pytest.approx([100] * 4)


def test_time_points_are_nobodys_neighbours():
    series, truth = moving_ball()
    result = segment_image(series, 2, channel_axis=None, min_size=int(truth[0].sum()) + 1)
    assert np.array_equal(result.labels[1:], truth[1:] + 1)
    assert (result.labels[0] == 1).all()
    series[2, 0, 0, 0] = 1500
    assert np.array_equal(
        segment_image(series, 2, channel_axis=None).select(2, largest=True), truth
    )


@pytest.mark.parametrize(
    ("count", "spacing"), [(1, 1), (40, (2, 1, 1)), (300, 1), (60, (0.1, 1, 1))]
)
def test_supervoxels_are_connected_and_follow_edges(count, spacing):
    result = superpixels(VOLUME, count, channel_axis=None, spacing=spacing)
    assert result.n_regions == pytest.approx(count, rel=0.15)
    assert measure.label(result.labels, connectivity=1).max() == result.n_regions
    inside = np.bincount(result.labels.ravel(), BALL.ravel())[1:] / result.stats()["pixels"]
    assert count == 1 or (np.round(inside)[result.labels - 1] == BALL).mean() > 0.995


def test_supervoxels_are_round_in_real_space():
    flat = np.zeros((20, 80, 80), np.uint8)
    labels = superpixels(flat, 64, channel_axis=None, spacing=(4, 1, 1)).labels
    sides = np.mean(
        [[part.stop - part.start for part in box] for box in ndimage.find_objects(labels)], 0
    )
    assert sides * (4, 1, 1) == pytest.approx([20, 20, 20], rel=0.2)


@given(shape=shapes, seed=seeds, count=st.sampled_from([1, 5, 2000]))
def test_any_volume_and_mask_give_connected_supervoxels(shape, seed, count):
    rng = np.random.default_rng(seed)
    mask = rng.random(shape) < 0.7
    mask[0, 0, 0] = True
    result = superpixels(rng.random(shape), count, channel_axis=None, mask=mask)
    assert np.array_equal(result.labels > 0, mask)
    assert measure.label(result.labels, connectivity=1).max() == result.n_regions


def test_regions_refuse_a_volume_clearly():
    with pytest.raises(SegmentError, match="--superpixels"):
        segment_regions(VOLUME, channel_axis=None)
