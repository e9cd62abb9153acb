"""Flattening: what it finds by itself, and that every route to it gives the same labels."""

import json
from dataclasses import replace
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage.data import coins

import segment
from segment.features.background import Lighting
from segment.features.illumination import CellPlanes
from segment.filters.morphology import OverhangingSquare
from segment.image.grid import Grid
from segment.image.pixels import Pixels
from segment.image.ranges import BYTES, storage_of

SHAPE = 240, 320


def pixels_of(values, included=None):
    """The last axis is the channels."""
    values = np.ascontiguousarray(values)
    return Pixels(values, Grid.of(values.shape[:-1]), storage_of(values.dtype), included)


def discs(radius, shape=SHAPE, seed=0):
    rng, (y, x), found = np.random.default_rng(seed), np.indices(shape), np.zeros(shape, bool)
    for _ in range(max(1, shape[0] * shape[1] // (24 * radius**2))):
        row, column = (rng.integers(radius, length - radius) for length in shape)
        found |= (y - row) ** 2 + (x - column) ** 2 < radius**2
    return found


def writing(size=16):
    page = Image.new("L", SHAPE[::-1])
    for top in range(8, SHAPE[0] - size, size * 3 // 2):
        line = "pack my box with five dozen liquor jugs, and then again"
        ImageDraw.Draw(page).text((8, top), line, 255, ImageFont.load_default(size))
    return np.array(page) > 127


def fading(shape=SHAPE):
    y, x = np.indices(shape[-2:])
    return 1 - 0.5 * x / shape[-1] - 0.2 * y / shape[-2]


def photo_of(things, darker=True, light=None, noise=3):
    light = fading(things.shape) if light is None else light
    clean = np.where(things, *((90, 220) if darker else (200, 70))) * light
    noisy = clean + np.random.default_rng(0).normal(0, noise, things.shape)
    return noisy.clip(0, 255).astype(np.uint8)


def f_measure(found, truth):
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def labels_of(image, k=2, **options):
    return segment.segment_image(image, k, flatten=True, **options).labels


@pytest.mark.parametrize("darker", [True, False])
@pytest.mark.parametrize("radius", [3, 8, 20, 55])
def test_it_finds_things_of_any_size_and_polarity(radius, darker):
    truth, chosen = discs(radius), 1 if darker else 2
    image = photo_of(truth, darker)
    assert f_measure(labels_of(image) == chosen, truth) > 0.98


@pytest.mark.parametrize("darker", [True, False])
def test_text_runs_on_through_a_hard_shadow(darker):
    truth, (y, x) = writing(), np.indices(SHAPE)
    image = photo_of(truth, darker, np.where(x + y / 2 > 250, 0.55, 1))
    assert f_measure(labels_of(image) == (1 if darker else 2), truth) > 0.95


def test_a_large_thing_among_small_ones_stays_solid():
    truth = writing()
    truth[60:130, 90:160] = True
    assert (labels_of(photo_of(truth))[60:130, 90:160] == 1).all()


def test_few_things_on_a_rough_ground_are_still_found():
    truth = discs(4) & (np.indices(SHAPE)[0] < 25)
    image = np.random.default_rng(0).normal(160 - 55 * truth, 8).astype(np.uint8)
    assert f_measure(segment.segment_image(image, 2).labels == 1, truth) < 0.2
    assert f_measure(labels_of(image) == 1, truth) > 0.9


@pytest.mark.parametrize("scene", ["halves", "stripes", "both ways"])
def test_an_evenly_lit_image_keeps_its_partition(scene):
    x = np.indices(SHAPE)[1]
    truth = {
        "halves": x // 160,
        "stripes": x // 107,
        "both ways": np.where(discs(12), 0, 1 + discs(12, seed=1)),
    }[scene]
    image = np.random.default_rng(0).normal(50 + 70 * truth, 4).astype(np.uint8)
    assert (labels_of(image, truth.max() + 1) == truth + 1).mean() > 0.999


def test_a_tint_is_evened_and_inks_keep_their_colors():
    truth = writing() * (1 + (np.indices(SHAPE)[0] // 48 % 2))
    colors = np.array([(235, 230, 220), (200, 40, 40), (30, 50, 170)])
    tint = 1 - (1 - fading())[..., None] * (0.3, 0.6, 1)
    pixels = pixels_of((colors[truth] * tint).astype(np.uint8))
    flat = Lighting.of(pixels, 1).correct(pixels, BYTES, 1).values
    assert flat[truth == 0].std(axis=0).max() < 3 < pixels.values[truth == 0].std(axis=0).min()
    assert (flat[truth == 1].argmax(axis=1) == 0).all()
    assert (flat[truth == 2].argmax(axis=1) == 2).all()


def test_things_may_be_darker_in_some_bands_and_brighter_in_others():
    truth, rng = discs(10), np.random.default_rng(0)
    spectra = rng.uniform(1000, 3000, (2, 12))
    cube = rng.normal(spectra[truth.astype(int)] * fading()[..., None], 20).astype(np.uint16)
    found = labels_of(cube) == 1
    assert max(f_measure(found, truth), f_measure(~found, truth)) > 0.99


@pytest.mark.parametrize(
    ("dtype", "factor", "offset"),
    [("u2", 16, 9000), ("i2", 20, -3000), ("f4", 0.3, -500), ("f8", 1e-60, 0), ("f8", 1, 1e12)],
)
def test_a_factor_and_an_offset_change_nothing(dtype, factor, offset):
    truth = discs(8)
    image = photo_of(truth, darker=False).astype(float)
    labels = labels_of((image * factor + offset).astype(dtype))
    assert (labels == labels_of(image - 1000)).mean() > 0.9999
    assert f_measure(labels == 2, truth) > 0.99


def test_excluded_pixels_have_no_say_and_no_halo():
    truth, (y, x) = discs(8), np.indices(SHAPE)
    mask = (np.hypot(y - 120, x - 160) < 130) & (np.hypot(y - 100, x - 120) > 25)
    image = photo_of(truth)
    black, white = (
        labels_of(np.where(mask, image, fill), mask=mask) for fill in np.uint8([0, 255])
    )
    assert np.array_equal(black, white)
    assert np.array_equal(black > 0, mask)
    for labels in black, labels_of(np.where(mask, image, np.nan)):
        assert f_measure(labels == 1, truth & mask) > 0.99


def test_the_coins_can_be_counted():
    result = segment.segment_image(coins(), 2, flatten=True, min_size=100)
    assert ndimage.label(result.select(2, fill_holes=True))[1] == 24


def test_stained_pages(data):
    scores = []
    for path in (data / "documents").glob("*-truth.png"):
        ink = labels_of(path.with_name(path.name.replace("-truth", ""))) == 1
        scores.append(f_measure(ink, np.array(Image.open(path).convert("L")) > 127))
    assert np.mean(scores) > 0.87


@pytest.mark.parametrize(
    "source",
    ["nuclei-dsb-large", "nuclei-dsb-noisy", "nuclei-dsb-small", "particles-emps",
     "precipitates-superalloy-nasa"],
)  # fmt: skip
def test_real_objects_are_not_erased(data, source):
    folder, losses = data / "things" / source, []
    chosen = 1 if json.loads((folder / "about.json").read_text())["find"] == "dark" else 2
    for path in folder.glob("*-truth.png"):
        image, truth = next(folder.glob(path.name.replace("-truth.png", ".*"))), Image.open(path)
        plain, flat = segment.segment_image(image, 2).labels, labels_of(image)
        scores = [f_measure(labels == chosen, np.array(truth) > 0) for labels in (plain, flat)]
        losses.append(scores[0] - scores[1])
    assert np.mean(losses) < 0.01
    assert max(losses) < 0.05


@pytest.mark.parametrize("light", [1, fading((400, 400))], ids=["even", "fading"])
def test_crowded_speckled_nuclei_stay_whole(light):
    truth, rng = discs(24, (400, 400)) | discs(24, (400, 400), 1), np.random.default_rng(0)
    speckle = ndimage.gaussian_filter(rng.normal(size=truth.shape), 2)
    scene = ndimage.gaussian_filter(40.0 + 120 * truth, 1.5) + truth * 15 * speckle / speckle.std()
    assert truth.mean() > 0.2
    assert f_measure(labels_of(rng.normal(scene * light, 2).astype(np.uint8)) == 2, truth) > 0.97


def test_objects_of_both_polarities_are_found_in_uneven_light():
    truth = np.ones(SHAPE, int)
    for n, (y, x) in enumerate(np.ndindex(4, 5)):
        truth[20 + 60 * y : 34 + 60 * y, 20 + 64 * x : 34 + 64 * x] = n % 2 * 2
    image = np.random.default_rng(0).normal((50 + 90 * truth) * fading(), 2).astype(np.uint8)
    assert (labels_of(image, 3) == truth + 1).mean() > 0.995


def test_two_even_phases_are_left_as_they_are(tmp_path):
    phases = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=SHAPE), 6) > 0
    image = photo_of(phases, light=1)
    assert np.array_equal(labels_of(image), segment.segment_image(image, 2).labels)
    assert np.array_equal(flat_png(image, tmp_path)[..., 0], image)


PENS = np.array([(1, 1, 1), (0.8, 0.15, 0.15), (0.1, 0.2, 0.7), (0.1, 0.55, 0.2), (0.1, 0.1, 0.1)])


def flat_png(image, folder, **options):
    options = options or {"n_clusters": 2}
    segment.segment_image(image, flatten=True, **options).save(folder / "result")
    return np.array(Image.open(folder / "result" / "flat.png"))


def page_in(scene):
    """Return a photo of a page in four pens, and the number of the pen at each pixel."""
    pens = np.pad(ndimage.binary_dilation(writing(24)), 60)
    (y, x), paper = np.indices(pens.shape), np.pad(np.ones(SHAPE, bool), 60)
    pens = pens * (1 + (y - 68) // 36 % 4)
    light = {
        "dim board": fading(pens.shape)[..., None] * (170, 155, 110),
        "table": np.where(paper[..., None], (225, 220, 205), (110, 75, 45)),
        "hard shadow": np.where((x + y / 2 > 330)[..., None], (105, 110, 125), (235, 230, 220)),
        "stain": 230 - np.exp(-((x - 200) ** 2 + (y - 170) ** 2) / 6e3)[..., None] * (50, 80, 130),
    }[scene]
    return np.random.default_rng(0).normal(PENS[pens] * light, 2).clip(0).astype(np.uint8), pens


@pytest.mark.parametrize("options", [{}, {"find": "dark"}], ids=["clusters", "find"])
@pytest.mark.parametrize("scene", ["dim board", "table", "hard shadow", "stain"])
def test_a_flat_page_is_white_and_pens_keep_their_colors(scene, options, tmp_path):
    image, pens = page_in(scene)
    flat = flat_png(image, tmp_path, **options)
    is_paper = ~ndimage.binary_dilation(pens, iterations=3)
    assert (flat[is_paper] == 255).mean() > 0.999
    for pen in range(1, len(PENS)):
        np.testing.assert_allclose(np.median(flat[pens == pen], axis=0), 255 * PENS[pen], atol=12)


@pytest.mark.parametrize("options", [{"k": 2}, {"k": None, "find": "dark"}], ids=["k", "find"])
def test_the_edge_of_a_receipt_is_no_ink(options):
    ink = np.pad(writing(), 60)
    image = photo_of(ink, light=np.pad(np.ones(SHAPE), 60, constant_values=0.35))
    found = labels_of(image, **options) == 1
    assert not found[~ndimage.binary_dilation(ink, iterations=2)].any()
    assert found[ink].mean() > 0.95


@pytest.mark.parametrize("table", [(110, 75, 45), (45, 42, 40)])
def test_fine_print_on_a_large_table_is_kept_and_the_table_is_not(table, tmp_path):
    ink, paper = np.pad(writing(), 150), np.pad(np.ones(SHAPE, bool), 150)
    scene = np.where(paper[..., None], np.where(ink, 50.0, 230)[..., None], table)
    scene = ndimage.gaussian_filter(scene, (0.7, 0.7, 0))
    flat = flat_png(np.random.default_rng(0).normal(scene, 3).clip(0).astype(np.uint8), tmp_path)
    assert (flat[~paper] == 255).mean() > 0.99
    assert np.abs(flat[ink] - scene[ink] * 255 / 230).mean() < 8


def test_a_blank_page_is_white(tmp_path):
    assert (flat_png(photo_of(np.zeros(SHAPE, bool)), tmp_path) == 255).mean() > 0.999


def test_bright_objects_get_an_even_background(tmp_path):
    truth = discs(8)
    image = photo_of(truth, darker=False, noise=1)
    flat = flat_png(image, tmp_path)[..., 0]
    assert flat[~truth].std() < 2 < 10 < image[~truth].std()
    assert flat[truth].min() > flat[~truth].max() + 30


def test_excluded_pixels_are_transparent_in_the_flat_picture(tmp_path):
    mask = ~discs(30)
    flat = flat_png(np.where(mask, photo_of(writing()) / 255, np.nan), tmp_path)
    assert np.array_equal(flat[..., 3] > 0, mask)
    assert np.median(flat[mask & ~writing()]) == 255


def test_an_applied_model_writes_a_flat_stack_in_the_images_type(tmp_path):
    truth = np.stack([discs(6, (91, 120), seed) for seed in range(4)])
    volume = photo_of(truth, darker=False, noise=1) * np.uint16(100)
    model = segment.segment_image(volume, 2, flatten=True, channel_axis=None).model
    model.apply(volume, channel_axis=None).save(tmp_path / "flat")
    flat = tifffile.imread(tmp_path / "flat" / "flat.tif")
    assert (flat.shape, flat.dtype) == (volume.shape, volume.dtype)
    assert flat[~truth].std() < volume[~truth].std() / 5
    segment.segment_image(volume, 2, channel_axis=None).save(tmp_path / "plain")
    assert not list((tmp_path / "plain").glob("flat.*"))


def test_a_model_of_version_2_is_written_back_as_it_was(tmp_path):
    old = Path(__file__).parent / "data" / "model-v2-smooth.json"
    segment.load_model(old).save(tmp_path / "model.json")
    before, after = (json.loads(path.read_text()) for path in (old, tmp_path / "model.json"))
    assert (after["version"], after["flatten"]) == (2, before["flatten"])


@given(st.integers(1, 70), st.integers(1, 150), st.integers(1, 6), st.booleans())
def test_the_ground_is_a_closing_by_windows_that_are_filled_enough(height, width, radius, holes):
    rng, size = np.random.default_rng(height * width), 2 * radius + 1
    cells = rng.random((height, width), np.float32)
    cells[(rng.random(cells.shape) < 0.7) & holes] = np.nan
    wide = np.pad(np.nan_to_num(cells, nan=-1), 2 * radius, constant_values=-1)
    counts = ndimage.convolve((wide >= 0).astype(int), np.ones((size, size), int), mode="constant")
    is_fit = (counts >= int(0.15 * size**2)) | (wide >= 0)
    closed = ndimage.minimum_filter(np.where(is_fit, ndimage.maximum_filter(wide, size), 9), size)
    inner = closed[2 * radius : -2 * radius, 2 * radius : -2 * radius]
    expected, square = np.where(np.isnan(cells), np.nan, inner), OverhangingSquare(cells, radius)
    np.testing.assert_array_equal(square.closing(cells), expected)
    np.testing.assert_array_equal(square.opening(-cells), -expected)


@given(st.integers(1, 9), st.integers(0, 20), st.integers(0, 20))
def test_cells_hold_the_means_of_their_included_pixels(side, top, left):
    rng = np.random.default_rng(side)
    whole = pixels_of(rng.integers(0, 256, (31, 40, 2), np.uint8), rng.random((31, 40)) < 0.8)
    part = whole.sliced(np.s_[top:, left:])
    means = CellPlanes.of(part, [0], side, BYTES).means(2)[0]
    y, x = np.nonzero(part.included)
    cell = (y + top) // side - top // side, (x + left) // side - left // side
    sums, counts = np.zeros((*means.shape[1:], 2)), np.zeros((*means.shape[1:], 1))
    np.add.at(sums, cell, part.values[y, x] / 255)
    np.add.at(counts, cell, 1)
    expected = sums / np.where(counts, counts, np.nan)
    np.testing.assert_allclose(np.moveaxis(means, 0, -1), expected, atol=1e-6)


@given(st.integers(1, 4), st.integers(1, 8), st.tuples(*[st.booleans()] * 3), st.integers(0, 999))
def test_a_part_with_its_halo_gets_the_bits_of_the_whole(cell, radius, flags, seed):
    mixed, masked, follows_steps = flags
    rng = np.random.default_rng(seed)
    values = ndimage.uniform_filter(rng.random((2, 150, 300, 2), np.float32), (1, 9, 9, 1))
    included = (values[..., 0] > 0.47) | (np.arange(300) > 60) if masked else None
    whole, tone = pixels_of(values, included), ((0.5, 0.4), (2, 1), (0, 0), (0, 0))
    lighting = Lighting(cell, radius, mixed, (True, False), *tone, follows_steps)
    top, left = rng.integers(0, (140, 290))
    view = np.s_[1:2, top : top + 20, left : left + 20]
    outer, inner = whole.grid.around(view, lighting.halo(whole.grid))
    expected = lighting.correct(whole, whole.range, 3).values
    found = lighting.correct(whole.sliced(outer), whole.range, 1).values
    counts = np.ones(values.shape[:-1], bool) if included is None else included
    assert np.array_equal(found[inner][counts[view]], expected[view][counts[view]])


@given(st.integers(1, 30), st.integers(1, 200), st.integers(1, 3), st.sampled_from([1, 2, 256]))
def test_any_small_image_stays_in_its_type_and_range(height, width, n_channels, n_levels):
    values = np.random.default_rng(width).integers(0, n_levels, (height, width, n_channels))
    pixels = pixels_of((values - 7).astype(np.int16))
    flat = Lighting.of(pixels, 2).correct(pixels, pixels.range, 2).values
    assert (flat.dtype, flat.shape) == (np.int16, values.shape)
    assert pixels.range.low <= flat.min() <= flat.max() <= pixels.range.low + pixels.range.span


@pytest.mark.parametrize("options", [{}, {"smooth": 1}, {"position_weight": 0.1}])
def test_memory_dask_a_saved_model_and_any_threads_agree(options, tmp_path):
    truth, mask = discs(8), ~discs(30, seed=2)
    image = photo_of(truth)
    result = segment.segment_image(image, 2, flatten=True, mask=mask, threads=1, **options)
    assert f_measure(result.labels == 1, truth & mask) > 0.98
    result.model.save(tmp_path / "model.json")
    model, lazy = segment.load_model(tmp_path / "model.json"), da.from_array(image, (101, 77))
    for labels in (
        labels_of(image, mask=mask, threads=3, **options),
        labels_of(lazy, mask=mask, **options),
        model.apply(image, mask=mask).labels,
        model.apply(lazy, mask=mask).labels,
    ):
        assert np.array_equal(labels, result.labels)


def test_each_slice_of_a_volume_is_evened_by_itself():
    truth = np.stack([discs(6, (90, 120), seed) for seed in range(5)])
    volume = photo_of(truth, light=fading(truth.shape) * np.linspace(1, 0.6, 5)[:, None, None])
    assert f_measure(labels_of(volume, channel_axis=None) == 1, truth) > 0.99


def test_auto_finds_ink_and_paper_and_statistics_stay_in_the_images_values():
    image = photo_of(writing())
    with pytest.warns(segment.SegmentWarning, match="chose k=2"):
        result = segment.segment_image(image, "auto", flatten=True)
    paper = result.labels == 2
    assert abs(result.render("mean")[paper].mean() - image[paper].mean()) < 1


def test_grey_and_color_images_can_share_a_lighting():
    grey = pixels_of(photo_of(writing())[..., None])
    lighting = Lighting.of(grey, 1)
    flat = lighting.correct(grey, BYTES, 1)
    assert np.array_equal(
        lighting.correct(grey.in_color(), BYTES, 1).values, flat.in_color().values
    )


def test_the_largest_window_that_a_model_may_name_is_harmless():
    pixels = pixels_of(photo_of(writing())[..., None])
    lighting = replace(Lighting.of(pixels, 1), cell=1 << 16, radius=40, slopes=(0.0,))
    lighting = replace(lighting, levels=(0.5,), grain_ends=lighting.grain_starts)
    assert np.ptp(lighting.correct(pixels, BYTES, 1).values.astype(int) - pixels.values) <= 1


@pytest.mark.parametrize(
    "damage",
    [
        {"cell": 0},
        {"cell": 2.5},
        {"radius": 10**9},
        {"radius": -1},
        {"mixed": "yes"},
        {"follows_steps": 1},
        {"darker": []},
        {"darker": True},
        {"levels": [float("nan")]},
        {"levels": "a"},
        {"slopes": [1, 2]},
        {"slopes": [[1]]},
        {"width": 25},
    ],
)
def test_a_damaged_model_is_refused(damage, tmp_path):
    path = tmp_path / "model.json"
    segment.segment_image(photo_of(writing()), 2, flatten=True).model.save(path)
    document = json.loads(path.read_text())
    document["flatten"] |= damage
    path.write_text(json.dumps(document))
    with pytest.raises(segment.InputError, match="damaged"):
        segment.load_model(path)
