"""Finding what was asked for: on drawn scenes whose truth is known, and by every route."""

import csv
import io
import json
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage.data import coins
from skimage.filters import threshold_otsu

import segment
from benchmarks.finding import read_sources, score
from segment.colors.names import COLOR_WORDS
from segment.estimators import ImageSegmenter
from segment.measure.dish import find_dish
from segment.measure.thresholds import noise_deviation, otsu_threshold

SEEDS = st.integers(0, 9999)


def places(count, shape, gap, seed=0, radius=np.inf):
    """Points that are `gap` apart, and within `radius` of the middle."""
    rng, points = np.random.default_rng(seed), np.empty((0, 2))
    while len(points) < count:
        point = rng.uniform(gap / 2, np.subtract(shape, gap / 2))
        is_free = np.linalg.norm(points - point, axis=1).min(initial=np.inf) > gap
        if is_free and np.linalg.norm(point - np.divide(shape, 2)) < radius:
            points = np.vstack([points, point])
    return points


def discs(points, shape, radius, heights=1.0):
    y, x = np.indices(shape)
    covers = [np.clip(radius + 0.5 - np.hypot(y - a, x - b), 0, 1) for a, b in points]
    return np.max(covers * np.reshape(heights, (-1, 1, 1)), axis=0)


def blend(under, over, cover):
    return under + (np.subtract(over, under)) * cover[..., None]


def as_photo(values, noise=2.0, seed=0, quality=None):
    photo = np.random.default_rng(seed).normal(values, noise).clip(0, 255).round().astype(np.uint8)
    if quality:
        Image.fromarray(photo).save(file := io.BytesIO(), "JPEG", quality=quality)
        return np.asarray(Image.open(file))
    return photo


def mottle(shape, sigma, seed=0):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma)
    return noise / noise.std()


def writing(shape, left, top, right, bottom):
    layer = Image.new("L", (right - left, bottom - top))
    for y in range(0, layer.height - 24, 30):
        line = "how vexingly quick daft zebras jump, and then they rest a while"
        ImageDraw.Draw(layer).text((0, y), line, 255, ImageFont.load_default(20))
    cover = np.zeros(shape)
    cover[top:bottom, left:right] = np.asarray(layer) / 255
    return cover


def nuclei(seed=0, shape=(200, 260), count=14):
    cover = discs(places(count, shape, 28, seed), shape, 8)
    return np.random.default_rng(seed).poisson(300 + 500 * cover).astype(np.uint16)


def found(image, word, **options):
    return segment.segment_image(image, find=word, **options).labels == 1


def count_of(image, word, **options):
    return len(segment.segment_image(image, find=word, **options).objects(1, split=True))


def iou(one, other):
    return (one & other).sum() / (one | other).sum()


@settings(max_examples=25)
@given(SEEDS, st.integers(3, 30), st.sampled_from([1, 4, 12]), st.sampled_from(["dark", "bright"]))
def test_discs_of_any_size_and_number_are_found_under_uneven_light(seed, radius, count, word):
    shape = 14 * radius + 60, 20 * radius + 60
    cover = discs(places(count, shape, 2.6 * radius + 4, seed), shape, radius)
    light = 1 - 0.4 * np.indices(shape)[1] / shape[1]
    image = as_photo(light * (210 - 130 * cover if word == "dark" else 60 + 130 * cover), 4, seed)
    result = segment.segment_image(image, find=word)
    assert len(result.objects(word)) == len(result.objects(word, split=True)) == count
    assert iou(result.select(word), cover > 0.5) > 0.75


def test_a_few_intense_objects_do_not_hide_many_dim_ones():
    shape, heights = (300, 400), [1500] * 3 + list(np.linspace(150, 400, 27))
    points = places(30, shape, 36)
    image = np.random.default_rng(0).poisson(200 + discs(points, shape, 10, heights))
    result = segment.segment_image(image.astype(np.uint16), find="bright")
    assert result.objects("bright").sizes == pytest.approx([np.pi * 100] * 30, rel=0.2)


def test_a_few_black_objects_do_not_hide_many_faint_ones():
    shape, depths = (300, 400), [200] * 2 + [25] * 40
    image = as_photo(230 - discs(places(42, shape, 30), shape, 8, depths), 1.5)
    assert count_of(image, "dark") == 42


@pytest.mark.parametrize(
    ("word", "under", "over"),
    [("green", 240, (60, 130, 50)), ("red", 240, (200, 30, 30)), ("bright", 30, (200, 200, 200))],
)
def test_one_large_object_keeps_its_teeth(word, under, over):
    y, x = np.mgrid[-1:1:600j, -1:1:600j]
    angles = np.arctan2(y, x)
    leaf = np.hypot(y, x) < 0.55 + 0.15 * np.cos(5 * angles) + 0.04 * np.cos(30 * angles)
    assert iou(found(as_photo(blend(under, over, 1.0 * leaf)), word), leaf) > 0.97


def test_a_crowded_phase_keeps_its_share():
    phase = mottle((300, 300), 5) > 0
    image = as_photo(ndimage.gaussian_filter(170.0 - 70 * phase, 1), 6)
    assert found(image, "dark").mean() == pytest.approx(phase.mean(), abs=0.04)


@pytest.mark.parametrize("zoom", [1, 2, 3])
def test_sparse_photons_are_not_objects(zoom):
    shape = 300, 300
    cover = discs(places(6, shape, 60), shape, 16)
    photons = np.random.default_rng(0).poisson(0.03 + 3 * cover)
    photons = ndimage.zoom(1.0 * photons, zoom, order=1)
    assert count_of((12 * photons).clip(0, 255).astype(np.uint8), "bright") == 6


@pytest.mark.parametrize(("factor", "offset"), [(1, 0), (257, 0), (3, 30000), (1e-6, -1.0)])
def test_depth_and_offset_hardly_matter(factor, offset):
    image = coins().astype(float) * factor + offset
    image = image if factor < 1 else image.astype(np.uint16)
    assert iou(found(image, "bright"), found(coins(), "bright")) > 0.97


@pytest.mark.parametrize("zoom", [0.5, 1, 3, 8])
def test_the_count_does_not_depend_on_the_resolution(zoom):
    image = Image.fromarray(coins()).resize((int(384 * zoom), int(303 * zoom)), Image.BICUBIC)
    result = segment.segment_image(image, find="bright")
    assert len(result.objects("bright", split=True, fill_holes=True)) == 24


def blank_fields():
    rng, (y, x) = np.random.default_rng(1), np.mgrid[-1:1:300j, -1:1:300j]
    light = 1 - 0.3 * (x * x + y * y)
    yield "camera noise", rng.poisson(400 * light).astype(np.uint16)
    yield "single photons", rng.poisson(0.05, light.shape).astype(np.uint8)
    yield "a clean vignette", (200 * light).astype(np.uint8)
    yield "paper", as_photo(215 + 3 * mottle(light.shape, 1) + 2 * mottle(light.shape, 30), 1)
    yield "a coarse JPEG", as_photo(200 * light, 2, quality=50)
    yield "one value", np.full((50, 70), 9, np.uint8)
    yield "one pixel", np.zeros((1, 1))


@pytest.mark.parametrize("word", ["dark", "bright"])
@pytest.mark.parametrize("field", dict(blank_fields()))
def test_nothing_is_found_where_nothing_is(field, word):
    result = segment.segment_image(dict(blank_fields())[field], find=word)
    assert result.stats()["name"].tolist() == [word, "background"]
    assert (result.labels == 2).all()


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from(["dark", "green"]), st.booleans())
def test_any_small_image_gets_labels(height, width, word, is_masked):
    rng = np.random.default_rng(width)
    image, mask = rng.integers(0, 256, (height, width, 3), np.uint8), np.ones((height, width), bool)
    mask.flat[1:] = rng.random(mask.size - 1) > 0.7 * is_masked
    labels = segment.segment_image(image, find=word, mask=mask).labels
    assert np.array_equal(labels > 0, mask)


@pytest.mark.parametrize("count", [0, 8, 60])
@pytest.mark.parametrize("squash", [1, 0.93])
def test_the_rim_of_a_dish_is_no_colony(count, squash):
    shape = 520, 600
    y, x = np.indices(shape)
    radii = np.hypot((y - 260) / squash, x - 300)
    photo = blend((30, 30, 34), (130, 110, 60), np.clip(240 - radii, 0, 1))
    for rim, strength in (243, 1), (228, 0.4):
        photo = blend(photo, (210, 210, 200), strength * np.clip(2.5 - abs(radii - rim), 0, 1))
    if count:
        photo = blend(photo, (230, 220, 185), discs(places(count, shape, 22, 0, 195), shape, 6))
    assert count_of(as_photo(photo, 3, quality=90), "bright") == count


def test_many_round_objects_are_no_dish():
    assert find_dish(coins().astype(np.float32)) is None


def test_a_table_around_a_receipt_is_no_ink():
    shape = 600, 700
    ink, sheet = writing(shape, 250, 90, 450, 520), np.zeros(shape)
    sheet[60:550, 230:470] = 1
    table = 60 + 8 * ndimage.gaussian_filter(mottle(shape, 1), (0, 12))[..., None] + (20, 0, -20)
    photo = blend(blend(table, (225, 222, 215), sheet), (70, 70, 75), ink)
    assert iou(found(as_photo(photo), "dark"), ink > 0.5) > 0.7


def test_a_scanners_margin_is_no_pencil():
    shape = 500, 620
    ink, sheet = writing(shape, 70, 60, 600, 480), np.zeros(shape)
    sheet[25:, 35:] = 1
    photo = blend(blend((10, 10, 10), (226, 218, 196), sheet), (140, 136, 130), ink)
    assert iou(found(as_photo(photo), "dark"), ink > 0.5) > 0.7


def test_a_highlighter_is_no_ink():
    shape = 300, 620
    ink, page = writing(shape, 30, 30, 600, 280), np.full((*shape, 3), 248.0)
    page[58:86, 25:400], page[148:176, 200:590] = (95, 228, 95), (250, 125, 190)
    mask = found(as_photo(blend(page, (25, 25, 25), ink)), "dark")
    for band in np.s_[58:86, 25:400], np.s_[148:176, 200:590]:
        assert iou(mask[band], ink[band] > 0.5) > 0.65


def test_a_colour_comes_before_dark():
    shape = 200, 620
    black, red = writing(shape, 30, 20, 600, 90), writing(shape, 30, 110, 600, 190)
    page = blend(blend(np.full(3, 245), (20, 20, 20), black), (200, 20, 30), red)
    labels = segment.segment_image(as_photo(page), find=["dark", "red"]).labels
    assert (labels[black > 0.9] == 1).mean() > 0.95
    assert (labels[red > 0.9] == 2).mean() > 0.9


@pytest.mark.parametrize("share", [0, 0.005, 0.3, 1])
def test_plant_cover_from_bare_soil_to_a_closed_canopy(share):
    shape = 360, 400
    growth = mottle(shape, 5)
    leaves = growth >= np.quantile(growth, 1 - share) if share else np.zeros(shape, bool)
    light = np.clip(1 + 0.25 * mottle(shape, 1.5, 1), 0.3, 1.6)[..., None]
    photo = as_photo(light * blend((135, 112, 88), (82, 125, 60), leaves), 3, quality=92)
    assert found(photo, "green").mean() == pytest.approx(share, rel=0.2)


def slide(n_brown, n_blue):
    shape = 300, 360
    points = places(n_brown + n_blue, shape, 28)
    photo = np.full((*shape, 3), (228.0, 224, 218))
    stains = [[(150, 105, 60), (22, 10, 8)][n % 2] for n in range(n_brown)]
    stains += [[(186, 194, 216), (110, 130, 190)][n % 5 == 0] for n in range(n_blue)]
    for point, stain in zip(points, stains, strict=True):
        photo = blend(photo, stain, discs([point], shape, 9))
    return as_photo(photo)


@pytest.mark.parametrize(("n_brown", "n_blue"), [(0, 30), (2, 38), (30, 10)])
def test_a_ki67_index(run, n_brown, n_blue):
    Image.fromarray(slide(n_brown, n_blue)).save("slide.png")
    flags = "--find brown --find blue --objects --split --json".split()
    classes = json.loads(run("slide.png", *flags).out)["selected"]["classes"]
    assert [(row["name"], row["objects"]) for row in classes] == [
        ("brown", n_brown),
        ("blue", n_blue),
    ]
    assert classes[0]["count_percent"] == pytest.approx(100 * n_brown / (n_brown + n_blue))


def test_classes_keep_their_words_in_the_table_and_their_colours_in_the_overlay(run):
    Image.fromarray(slide(12, 12)).save("slide.png")
    table = run("slide.png", *"--find brown --find blue --objects --overlay".split()).out
    assert [line.split()[4:] for line in table.splitlines()[1:3]] == [["brown"], ["blue"]]
    overlay = np.asarray(Image.open("outputs/slide/overlay.png").convert("RGB")).astype(int)
    objects = tifffile.imread("outputs/slide/objects.tif")
    rows = list(
        csv.DictReader(Path("outputs/slide/objects.csv").read_text("utf-8-sig").splitlines())
    )
    assert len(rows) == 24
    for row in rows:
        inside = objects == int(row["id"])
        red, green, blue = overlay[inside & ~ndimage.binary_erosion(inside)].mean(axis=0)
        assert (red if row["class"] == "brown" else blue) > green + 40


SWATCHES = {
    "red": "#d02020",
    "orange": "#f58a15",
    "yellow": "#f0dc30",
    "green": "#3c9a3c",
    "blue": "#2858d0",
    "purple": "#80309c",
    "pink": "#f592c0",
    "brown": "#74481e",
    "black": "#0c0c0c",
    "grey": "#848484",
    "white": "#f8f8f8",
}


@pytest.mark.parametrize("word", SWATCHES)
def test_each_colour_word_finds_its_own_swatch_alone(word):
    assert set(SWATCHES) <= set(COLOR_WORDS)
    chart = np.hstack([np.asarray(Image.new("RGB", (60, 80), each)) for each in SWATCHES.values()])
    assert found(chart, word)[40, 30::60].tolist() == [name == word for name in SWATCHES]


def test_selecting_colour_words_alone_finds_them(run):
    Image.fromarray(slide(5, 20)).save("slide.png")

    def names(*flags):
        report = json.loads(run("slide.png", "--json", *flags).out)
        return [row["name"] for row in report["clusters"]], report["selected"]["pixels"]

    assert names("--select", "Brown", "--min-size", 0) == names("--find", "brown")
    assert names("--find", "brown,blue", "--select", "brown")[0] == ["brown", "blue", "background"]
    for flags in ("-k", 8), ("--select", 1), ("--features", "rgb"):
        assert len(names("--select", "brown", *flags)[0]) == 8


def test_features_pick_the_channel_to_search_and_all_are_measured():
    image = np.dstack([nuclei(0, count=5), nuclei(1, count=11)])
    objects = segment.segment_image(image, find="bright", features="0100").objects("bright")
    assert len(objects) == 11
    assert sum(name.endswith("_max") for name in objects.stats()) == 2


def test_a_series_that_bleaches_keeps_its_cells(tmp_path):
    shape = 160, 200
    cover = discs(places(9, shape, 30), shape, 8)
    fading = np.reshape([1, 0.5, 0.2, 0.07, 0], (-1, 1, 1))
    series = np.random.default_rng(0).poisson(100 + 1200 * fading * cover).astype(np.uint16)
    tifffile.imwrite(tmp_path / "series.tif", series, imagej=True, metadata={"axes": "TYX"})
    objects = segment.segment_image(tmp_path / "series.tif", find="bright").objects("bright")
    assert np.bincount(objects.stats()["t"], minlength=5).tolist() == [9, 9, 9, 9, 0]


def balls():
    z, y, x = np.mgrid[0:40:2, 0:90, 0:110]
    centers = (12, 20, 20), (24, 30, 70), (24, 44, 80), (20, 70, 30)
    inside = np.any(
        [np.sqrt((z - a) ** 2 + (y - b) ** 2 + (x - c) ** 2) < 9 for a, b, c in centers], 0
    )
    return np.random.default_rng(0).normal(500 + 500 * inside, 80).astype(np.uint16)


def test_balls_in_a_volume_have_their_size():
    result = segment.segment_image(balls(), find="bright", channel_axis=None, spacing=(2, 1, 1))
    volumes = result.objects("bright", split=True).stats()["volume"]
    assert volumes == pytest.approx([4 / 3 * np.pi * 9**3] * 4, rel=0.25)


def routes():
    large = np.asarray(Image.fromarray(coins()).resize((1100, 1000)))
    mask = np.indices(large.shape).sum(axis=0) > 500
    yield "reduced", (large, (301, 417), {"find": "bright", "mask": mask})
    yield "stains", (slide(9, 20), (101, 77, 3), {"find": ["brown", "blue"]})
    yield "volume", (balls(), (7, 50, 61), {"find": "bright", "channel_axis": None})


@pytest.mark.parametrize("name", dict(routes()))
def test_memory_dask_threads_frames_and_a_saved_model_agree(name, tmp_path):
    image, chunks, options = dict(routes())[name]
    result = segment.segment_image(image, threads=1, **options)
    result.model.save(tmp_path / "model.json")
    model, lazy = segment.load_model(tmp_path / "model.json"), da.from_array(image, chunks)
    reading = {key: value for key, value in options.items() if key != "find"}
    assert 0.01 < (result.labels == 1).mean() < 0.5
    for labels in (
        segment.segment_image(lazy, **options).labels,
        segment.segment_image(image, threads=3, **options).labels,
        model.apply(image, **reading).labels,
        model.apply(lazy, **reading).labels,
        *result.frames(),
    ):
        assert np.array_equal(labels, result.labels)


def test_one_standard_for_a_set_that_starts_with_empty_wells(run):
    empty = np.random.default_rng(0).poisson(300, (200, 260)).astype(np.uint16)
    wells = [empty, empty, nuclei(1, count=4), nuclei(2, count=16)]
    for number, well in enumerate(wells):
        tifffile.imwrite(f"{number}.tif", well)
    names = [f"{number}.tif" for number in range(4)]
    assert run("fit", *names, "--find", "bright", "-o", "m.json").status == 0
    assert run(*names, "--model", "m.json", "--objects", "--figure", "--masks").status == 0
    with open("outputs/selected.csv", encoding="utf-8-sig") as file:  # noqa: PTH123
        assert [int(row["objects"]) for row in csv.DictReader(file)] == [0, 0, 4, 16]
    streamed = segment.fit_images(iter(wells), find="bright")
    assert len(streamed.apply(wells[3]).objects("bright")) == 16
    assert ImageSegmenter(find="bright").fit_transform(np.stack(wells))[0].min() == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"find": "shiny"}, "must be one of dark, bright"),
        ({"find": [3]}, "must be one of"),
        ({"find": "dark", "n_clusters": 3}, "n_clusters has no use with find"),
        ({"find": "dark", "smooth": 1}, "smooth has no use with find"),
        ({"find": "dark", "features": "rgbxy"}, "no x, y or z"),
        ({"find": "green"}, "needs red, green and blue, not 1 channel"),
    ],
)
def test_what_cannot_be_found_is_refused(options, message):
    with pytest.raises(segment.SegmentError, match=message):
        segment.segment_image(coins(), **options)


@pytest.mark.parametrize(
    "damage",
    [
        {"words": ["shiny"]},
        {"words": []},
        {"standards": []},
        {
            "standards": [
                {
                    "radius": 1e9,
                    "threshold": 1,
                    "baseline": 0,
                    "noise": 0,
                    "sharpness": 0,
                    "span": 4,
                }
            ]
        },
        {
            "standards": [
                {"radius": 5, "threshold": 0, "baseline": 0, "noise": 0, "sharpness": 0, "span": 4}
            ]
        },
        {"standards": [7]},
        {"channels": [3]},
        {"white": [0, 0, 0]},
    ],
)
def test_a_damaged_model_is_refused(damage, tmp_path):
    path = tmp_path / "model.json"
    segment.segment_image(nuclei(), find="bright").model.save(path)
    document = json.loads(path.read_text())
    document["find"] |= damage
    path.write_text(json.dumps(document))
    with pytest.raises(segment.InputError, match="damaged"):
        segment.load_model(path)


@given(SEEDS)
def test_otsus_threshold_is_scikit_images(seed):
    rng = np.random.default_rng(seed)
    values = np.sort(np.append(rng.poisson(20, 300), rng.poisson(60, rng.integers(20, 400))))
    assert np.array_equal(values > otsu_threshold(values), values > threshold_otsu(values))


def test_the_deviation_of_noise_is_measured_across_edges():
    image = np.random.default_rng(0).normal(100.0 * (np.indices((300, 300))[1] // 30), 3)
    assert noise_deviation(image[None]) == pytest.approx(3, rel=0.03)


@pytest.mark.parametrize(
    ("name", "least"),
    [("documents", 0.89), ("plants", 0.85), ("nuclei-dsb-noisy", 0.75), ("ihc-bcdata", 0.72)],
)
def test_real_images(data, name, least):
    assert score(read_sources(data)[name]) >= least


def test_real_nuclei_in_a_stack(data):
    assert score(read_sources(data)["nuclei-3d"]) >= 0.878
