"""Axes, range, nodata and bands: what an image's numbers mean, in memory, Dask and a model."""

from itertools import combinations
from pathlib import Path

import dask.array as da
import imagecodecs
import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import BLUE, RED, disc, noisy, read, read_csv, save, stripes

from segment import (
    SegmentError,
    SegmentWarning,
    fit_images,
    load_model,
    segment_image,
    segment_regions,
)
from segment.image import sampling
from segment.image.ranges import Extrema

THIRDS = stripes(0, 1, 2, width=30, height=60)


@pytest.fixture(params=["whole", "pooled"])
def dask_route(request, monkeypatch):
    """A small Dask array is fitted whole, and a large one from what its chunks contribute."""
    if request.param == "pooled":
        monkeypatch.setattr("segment.api.many.capacity", lambda _: 0)


@pytest.mark.parametrize("axis", [0, 1, 2, -1, -3])
@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_channel_axis(photo, axis, wrap):
    labels = segment_image(wrap(np.moveaxis(photo, 2, axis)), 4, channel_axis=axis).labels
    assert np.array_equal(labels, segment_image(photo, 4).labels)


@pytest.mark.parametrize("shape", [(31, 61, 57), (20, 20, 17), (3, 40, 50), (2, 9, 9, 3)])
def test_an_unclear_shape_asks_for_the_channel_axis(shape):
    with pytest.raises(SegmentError, match="channel_axis"):
        segment_image(np.zeros(shape))


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ((3, 40), np.uint8, (3 / 255, 40 / 255)),
        ((False, True), bool, (0, 1)),
        ((0.25, 0.5), np.float16, (0.25, 0.5)),
        ((-0.1, 1.1), float, (-0.1, 1.1)),
        ((0.5, 255.5), float, (0.5 / 255, 255.5 / 255)),
        (((3, 3, 3), (40, 40, 40)), np.int64, (3 / 255, 40 / 255)),
        (((2570,) * 3, (5140,) * 3), np.uint16, (10 / 255, 20 / 255)),
        (((9000,) * 3, (50000,) * 3), np.uint16, (9000 / 65535, 50000 / 65535)),
        (((90,) * 3, (4000,) * 3), np.uint16, (0, 1)),
        ((9000, 50000), np.uint16, (0, 1)),
        ((-40, 60), np.int8, (0, 1)),
        ((20.5, 37.0), float, (0, 1)),
        (((0.2,) * 5, (0.9,) * 5), float, (0, 1)),
    ],
)
def test_pictures_keep_their_range_and_measurements_fill_theirs(values, dtype, expected):
    assert segment_image(stripes(*values, dtype=dtype), 2).centers[:, 0] == pytest.approx(expected)


def test_a_stated_range(run):
    image = stripes(1000, 3000, dtype=np.uint16)
    assert segment_image(image, 2, value_range=(0, 4000)).centers.ravel().tolist() == [0.25, 0.75]
    assert "#404040" in run(save("a.png", image), "-k", 2, "--range", "0,4000").out
    assert "--range must be a low and a higher" in run("a.png", "--range", "9,1").error


@pytest.mark.parametrize("peak", [1.02, 2, 10, 70, 1000])
def test_floats_of_any_peak_part_like_the_eight_bit_scene(photo, peak):
    start = naive.features(photo, [1] * 5)[[50, 3000, 7000, 12000]]
    one, other = (
        segment_image(image, init=start, features="rgbxy").labels
        for image in (photo, photo * (peak / 255))
    )
    assert (one == other).mean() > 0.97


def test_a_thermal_frame_is_not_cut_into_rectangles():
    truth = disc(90, 25)
    frame = noisy([51_650, 51_950], truth, 12, np.uint16)
    assert np.array_equal(segment_image(frame, 2, features="rgbxy").labels, truth + 1)


@given(
    seed=st.integers(0, 2**32),
    channels=st.sampled_from([1, 2, 3, 6]),
    factor=st.sampled_from([1e-9, 0.5, 7, 1e12]),
    offset=st.sampled_from([-9000, 0, 123_456]),
    weight=st.sampled_from([None, 0.25, 2]),
)
def test_a_factor_or_an_offset_never_changes_a_measurement(
    tmp_path_factory, seed, channels, factor, offset, weight
):
    rng = np.random.default_rng(seed)
    means = rng.uniform(2000, 6000, (3, channels))
    image = noisy(means, THIRDS[:31, ::2], 300, float, seed)
    changed = (image + offset) * factor
    expected = segment_image(image, 4, position_weight=weight).labels
    result = segment_image(changed, 4, position_weight=weight)
    lazy = segment_image(da.from_array(changed, (17, 19, -1)), 4, position_weight=weight)
    path = tmp_path_factory.getbasetemp() / "measurement.json"
    result.model.save(path)
    for labels in result.labels, lazy.labels, load_model(path).apply(changed).labels:
        assert np.array_equal(labels, expected)


@pytest.mark.parametrize("dtype", [np.uint16, np.int16])
def test_sixteen_bit_grey_is_fitted_exactly_in_chunks(dtype, dask_route):
    image = noisy([-300, 900, 2500], THIRDS, 400, dtype)
    lazy, expected = segment_image(da.from_array(image, 25), 5), segment_image(image, 5)
    assert np.array_equal(lazy.centers, expected.centers)
    assert np.array_equal(lazy.labels, expected.labels)


def cells_with_hot_pixels(dtype, channels=1):
    truth = disc(128, 22, 40, 40) | disc(128, 18, 90, 85)
    image = noisy([[20] * channels, [160] * channels], truth, 6, dtype)
    y, x = np.random.default_rng(1).integers(0, 127, (2, 15))
    image[y, x, 0] = np.linspace(9000, 30_000, 15)
    image[y[0], x[0] + 1, 0] = 20_000  # Two side by side are still no spot.
    return image, truth, image[..., 0] < 1000


@pytest.mark.parametrize("options", [{}, {"features": "rgbxy"}])
@pytest.mark.parametrize(("dtype", "channels"), [(np.uint16, 1), (np.uint16, 3), (np.float32, 1)])
def test_hot_pixels_take_no_cluster_and_set_no_range(dtype, channels, options, dask_route):
    image, truth, is_sound = cells_with_hot_pixels(dtype, channels)
    result = segment_image(image, 2, **options)
    lazy = segment_image(da.from_array(image, 50), 2, **options)
    for labels in result.labels, lazy.labels.compute(), result.model.apply(image).labels:
        assert np.array_equal(labels[is_sound], truth[is_sound] + 1)
        assert labels.all()
    assert lazy.model.space == result.model.space
    assert result.centers == pytest.approx(
        segment_image(image, 2, mask=is_sound, **options).centers
    )


def test_regions_pass_over_hot_pixels():
    image, truth, _ = cells_with_hot_pixels(np.uint16)
    labels = segment_regions(image).labels
    assert ((labels != labels[0, 0]) == truth).mean() > 0.99


@pytest.mark.parametrize("bright", [np.s_[50:53, 20:23], np.s_[9:40, 70]])
def test_a_bright_spot_or_line_counts(bright):
    image = noisy([20, 160], disc(128, 20, 90, 90), 6, np.uint16)
    image[bright] = 30_000
    assert np.array_equal(segment_image(image, 2).labels == 2, image == 30_000)


def test_lone_points_on_a_flat_ground_count():
    image = np.zeros((90, 90), np.uint16)
    image[10::30, 10::30] = 900
    assert np.array_equal(segment_image(image, 2).labels == 2, image > 0)


@given(seed=st.integers(0, 2**32), width=st.integers(3, 80), channels=st.integers(1, 3))
def test_the_extrema_agree_with_sorting_every_neighbourhood(seed, width, channels):
    rng = np.random.default_rng(seed)
    image, included = rng.normal(size=(7, width, channels)), rng.random((7, width)) < 0.9
    padded = np.pad(
        np.where(included[..., None], image, np.nan),
        ((1, 1), (1, 1), (0, 0)),
        constant_values=np.nan,
    )
    shifts = [(y, x) for y in range(3) for x in range(3) if (y, x) != (1, 1)]
    around = np.stack([padded[y : y + 7, x : x + width] for y, x in shifts])
    low = np.fmax(image, np.sort(around, axis=0)[1])[included].min()
    high = np.fmin(image, -np.sort(-around, axis=0)[1])[included].max()
    assert Extrema.of(image, included, int(included.sum()), 2).supported == (low, high)


@pytest.mark.parametrize("value", [-3.4e38, 3.4e38, 0, 7])
def test_a_constant_image_is_one_cluster(value):
    with pytest.warns(SegmentWarning, match="made 1 cluster"):
        result = segment_image(np.full((8, 8), value, np.float32), 2)
    assert (result.labels == 1).all()
    assert result.stats()["gray"] == pytest.approx([value])


def test_values_that_cannot_be_squared_are_refused():
    with pytest.raises(SegmentError, match="rescale them"):
        segment_image(stripes(-1e300, 1e300, dtype=float))


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_a_model_keeps_its_range_both_ways(photo, wrap):
    on_bytes, on_unit = (segment_image(photo * factor, 4) for factor in (1.0, 1 / 255))
    assert (on_bytes.model.apply(wrap(photo / 255)).labels == 1).all()
    assert (on_unit.model.apply(wrap(photo + 1.0)).labels == 4).all()
    stated = on_unit.model.apply(wrap(photo * 1.0), value_range=(0, 255))
    assert np.array_equal(stated.labels, on_unit.labels)


def test_a_model_of_pictures_asks_what_is_white_in_twelve_bit_data(photo):
    result, deep = segment_image(photo, 4), photo * np.uint16(16)
    with pytest.raises(SegmentError, match="value_range"):
        result.model.apply(deep)
    assert np.array_equal(result.model.apply(deep, value_range=(0, 4080)).labels, result.labels)


def test_a_measurements_model_takes_the_same_numbers_in_any_type():
    image = noisy([40, 90, 150], THIRDS, 9, np.uint16)
    result = segment_image(image, 3)
    for dtype in np.uint8, np.float32, np.int64:
        assert np.array_equal(result.model.apply(image.astype(dtype)).labels, result.labels)


def test_pastels_in_sixteen_bits_keep_their_colours(tmp_path):
    colors = np.array([(200, 170, 170), (170, 195, 210), (235, 230, 215)])
    image = noisy(colors * 257, THIRDS, 300, np.uint16)
    imagecodecs.imwrite(tmp_path / "a.png", image)
    for source in image, tmp_path / "a.png":
        assert segment_image(source, 3).stats()["color"].tolist() == [
            "#c8aaaa",
            "#aac3d2",
            "#ebe6d7",
        ]


def spectra(kind):
    rng = np.random.default_rng(0)
    if kind == "blank first bands":
        return np.pad(rng.uniform(500, 6000, (6, 23)), ((0, 0), (7, 0)))
    if kind == "one channel each":
        return 100 + 900 * np.eye(8, 40, 20)
    return 3000 + np.outer(np.linspace(-1, 1, 5), rng.normal(0, 90, 200))


@pytest.mark.parametrize("kind", ["blank first bands", "one channel each", "alike"])
def test_clusters_of_many_bands_can_be_told_apart(kind):
    means = spectra(kind)
    truth = np.repeat(np.arange(len(means)), np.arange(2, len(means) + 2))[None].repeat(20, axis=0)
    result = segment_image(noisy(means, truth, 5, np.int16), len(means), channel_axis=-1)
    assert naive.same_partition(result.labels, truth)
    colors = result.mean_palette[1:].astype(float)
    assert min(np.linalg.norm(a - b) for a, b in combinations(colors, 2)) > 50
    assert np.abs(result.photo() - result.render("mean").astype(int)).mean() < 10


def test_indian_pines_can_be_seen(data):
    cube = np.load(data / "bands/indian-pines.npz")["cube"]
    colors = segment_image(cube, channel_axis=-1).mean_palette[1:].astype(float)
    assert min(np.linalg.norm(a - b) for a, b in combinations(colors, 2)) > 50


def test_bands_are_picked_in_order_and_keep_their_numbers(run, tmp_path):
    cube = noisy(np.random.default_rng(0).uniform(0, 900, (3, 14)), THIRDS, 30, np.uint16)
    expected = segment_image(cube[..., [13, 1, 9, 10, 11]], 3)
    for bands in "14,2,10-12", [14, 2, 10, 11, 12]:
        result = segment_image(cube, 3, bands=bands)
        assert np.array_equal(result.centers, expected.centers)
        assert list(result.stats())[6:-1] == ["band14", "band2", "band10", "band11", "band12"]
    result.model.save(tmp_path / "m.json")
    for image in cube, da.from_array(cube, 25):
        assert np.array_equal(load_model(tmp_path / "m.json").apply(image).labels, expected.labels)
    assert "no band 4: the image has 3" in run(save("a.png", stripes(RED)), "--bands", "4").error
    assert "--bands must be numbers from 1" in run("a.png", "--bands", "0,1").error


@pytest.mark.parametrize(("blank", "options"), [(np.nan, {}), (-9999, {"nodata": -9999})])
@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_a_band_with_no_data_is_left_out(blank, options, wrap, dask_route):
    cube = noisy([(1, 5, 2, 9, 4), (9, 1, 7, 2, 4), (4, 4, 4, 4, 9)], THIRDS, 0.1, np.float32)
    cube[..., 1] = blank
    with pytest.warns(SegmentWarning, match="left out 1 band with no data: 2"):
        result = segment_image(wrap(cube), 3, **options)
    assert naive.same_partition(np.asarray(result.labels), THIRDS)
    assert list(result.stats())[6:-1] == ["band1", "band3", "band4", "band5"]
    assert np.array_equal(result.model.apply(cube, **options).labels, result.labels)


@pytest.mark.parametrize("wrap", [np.asanyarray, da.from_array])
def test_nodata_in_some_bands_excludes_a_measurement_but_not_a_colour(wrap):
    cube = noisy([(400, 500, 300), (300, 700, 3800), (1300, 1600, 1900)], THIRDS, 20, np.int16)
    cube[:9, :, 2] = -9999
    for image, options in (cube, {"nodata": -9999}), (np.ma.masked_equal(cube, -9999), {}):
        labels = np.asarray(segment_image(wrap(image), 3, **options).labels)
        assert not labels[:9].any()
        assert naive.same_partition(labels[9:], THIRDS[9:])
    labels = segment_image(wrap(stripes((0, 0, 0), BLUE, RED)), 2, nodata=0).labels
    assert np.asarray(labels)[0, ::10].tolist() == [0, 1, 2]


def test_nodata_through_the_command(run):
    run(save("a.png", stripes(0, 900, 5000, dtype=np.uint16)), "-k", 2, "--nodata", 0)
    assert read("outputs/a/labels.png")[0, ::10].tolist() == [0, 1, 2]


@pytest.mark.parametrize("n_channels", [2, 4])
@pytest.mark.parametrize(("dtype", "level"), [(np.uint16, 1500), (np.uint8, 235), (float, 0.7)])
def test_a_sparse_last_channel_is_a_band(dtype, level, n_channels):
    truth = disc(60, 12)
    image = noisy([[level / 3] * n_channels, [level] * n_channels], truth, level / 25, dtype)
    image[~truth, -1] = 0
    assert np.array_equal(segment_image(image, 2).labels, truth + 1)


@pytest.mark.parametrize(
    "convert",
    [np.asarray, lambda image: image / 255, lambda image: image * np.uint16(257), da.from_array],
)
def test_what_cannot_be_seen_does_not_count(convert):
    inside = disc(80, 18)
    haze = disc(80, 32) * np.random.default_rng(0).integers(1, 3, inside.shape, np.uint8)
    image = np.dstack([noisy([BLUE, RED], inside, 0), np.where(inside, np.uint8(255), haze)])
    assert np.array_equal(segment_image(convert(image), 1).labels, inside)


@pytest.mark.parametrize("factor", [np.uint8(1), np.uint16(257)])
@pytest.mark.parametrize("options", [{}, {"features": "rgbxy"}, {"color_space": "lab"}])
def test_grey_among_colour_is_red_green_and_blue_alike(photo, factor, options):
    color, grey = photo * factor, photo[..., 1] * factor
    as_color = np.dstack([grey] * 3)
    start = segment_image(color, 4, **options).centers
    mixed, plain = (fit_images([first, color], init=start, **options) for first in (grey, as_color))
    np.testing.assert_allclose(mixed.centers, plain.centers, atol=1e-9)
    for image in grey, da.from_array(grey, 50):
        assert np.array_equal(mixed.apply(image).labels, mixed.apply(as_color).labels)


def test_a_grey_jpeg_in_a_folder_of_colour_ones(run, photo):
    save("set/a.jpg", photo[..., 0])
    save("set/b.jpg", photo)
    assert run("fit", "set").status == run("set", "--model", "model.json").status == 0
    assert {Path(row["input"]) for row in read_csv("outputs/summary.csv")} == {
        Path("set/a.jpg"),
        Path("set/b.jpg"),
    }


def test_a_large_dask_array_is_fitted_on_a_sample_of_the_whole(monkeypatch):
    monkeypatch.setattr(sampling, "_SAMPLE_PIXELS", 2000)
    image = noisy([(5, 900), (700, 30), (2000, 2000)], THIRDS, 9, np.float32)
    with pytest.warns(SegmentWarning, match="sample of 2,000"):
        lazy = segment_image(da.from_array(image, 25), 3)
    expected = segment_image(image, 3)
    assert lazy.model.space == expected.model.space
    assert np.array_equal(lazy.labels, expected.labels)
