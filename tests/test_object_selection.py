"""What makes an object: connectivity, classes, holes, and the filters by size and edge."""

import json
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rasterio.features import rasterize
from scipy import ndimage
from skimage.measure import label, regionprops
from skimage.segmentation import clear_border

import segment
from segment.measure.components import label_components
from tests.test_objects import SEEDS, balls, random_case, rows_in

GREYS = "#000000,#787878,#f0f0f0"


def result_of(ids, **options):
    """A result whose labels are `ids` + 1, for ids from 0 to 2."""
    image = ids.astype(np.uint8) * 120
    return segment.segment_image(image, colors=GREYS, max_iter=0, channel_axis=None, **options)


def named(ids, **options):
    return result_of(ids, **options).merge({"pale": 2, "bright": 3})


def pixel_sets(labels):
    return {region.coords.tobytes() for region in regionprops(labels)}


@given(SEEDS, st.sampled_from([(1, 9), (9, 1), (23, 70), (5, 1, 9), (5, 9, 1), (4, 9, 11)]))
def test_labels_are_connected_through_corners(seed, shape):
    rng = np.random.default_rng(seed)
    labels = rng.integers(1, 4, shape, np.uint8) * (rng.random(shape) < rng.random())
    assert pixel_sets(label_components(labels)[0]) == pixel_sets(label(labels))


@given(SEEDS, st.sampled_from([2, 3]))
def test_the_largest_object_and_holes_agree_with_the_objects(seed, n_axes):
    mask = random_case(seed, n_axes)[0]
    result, objects = result_of(mask), label(mask)
    largest = objects == np.bincount(objects[mask]).argmax()
    assert np.array_equal(result.select(2, largest=True), largest)
    assert np.array_equal(result.select(2, fill_holes=True), ndimage.binary_fill_holes(mask))


@given(SEEDS)
def test_an_object_is_one_valid_feature(seed):
    mask = random_case(seed, 2)[0]
    objects = result_of(mask).objects(2)
    features = json.loads(objects.to_geojson())["features"]
    shapes = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    ids = [feature["properties"]["id"] for feature in features]
    assert ids == list(range(1, len(objects) + 1)) and shapely.is_valid(shapes).all()
    assert np.array_equal(rasterize(zip(shapes, ids, strict=True), mask.shape), objects.labels)
    n_parts = [ndimage.label(objects.labels == number)[1] for number in ids]
    assert [shape.geom_type == "MultiPolygon" for shape in shapes] == [n > 1 for n in n_parts]


def test_a_selection_s_outlines_are_its_objects_in_each_plane(tmp_path):
    result_of(np.stack([np.eye(6), np.eye(6)])).save(tmp_path, select=2, geojson=True)
    features = json.loads((tmp_path / "outlines.geojson").read_text())["features"]
    assert [(each["properties"]["id"], each["properties"]["z"]) for each in features] == [
        (1, 0),
        (1, 1),
    ]
    assert [len(each["geometry"]["coordinates"]) for each in features] == [6, 6]


@given(SEEDS, st.booleans())
def test_named_classes_give_the_union_of_their_objects(seed, split):
    noise = np.random.default_rng(seed).normal(size=(3, 40, 40))
    ids = ndimage.gaussian_filter(noise, (0, 2, 2)).argmax(axis=0)
    result = named(ids)
    both, stats = (objects := result.objects("pale", "bright", split=split)).labels, objects.stats()
    assert np.array_equal(both, label(both))  # In raster order, with no gaps
    for name in "pale", "bright":
        own = both * np.append(False, stats["class"] == name)[both]
        assert pixel_sets(own) == pixel_sets(result.objects(name, split=split).labels)


@given(SEEDS)
def test_unnamed_clusters_form_one_mask_and_the_commonest_gives_the_class(seed):
    ids = np.random.default_rng(seed).choice(3, (20, 20), p=(0.7, 0.15, 0.15))
    objects = result_of(ids).objects(2, 3)
    assert np.array_equal(objects.labels, label(ids > 0))
    counts = [np.bincount(ids[objects.labels == n + 1]) for n in range(len(objects))]
    assert list(objects.stats()["class"]) == [("grey", "white")[n.argmax() - 1] for n in counts]


def test_a_hole_goes_to_the_innermost_class_and_covers_no_other():
    rings = np.digitize(np.hypot(*np.ogrid[-30:31, -30:31]), [8, 10, 15, 25])
    result = named(np.array([0, 1, 0, 2, 0])[rings])
    objects = result.objects("pale", "bright", fill_holes=True)
    assert np.array_equal(objects.labels, np.array([2, 2, 1, 1, 0])[rings])
    assert list(objects.stats()["class"]) == ["bright", "pale"]
    names = [each["properties"]["name"] for each in json.loads(objects.to_geojson())["features"]]
    assert names == ["bright", "pale"]


def test_the_command_reports_each_class_s_share(run):
    ids = np.zeros((30, 60), np.uint8)
    ids[5:15, 5:15], ids[5:15, 15:20], ids[20:25, 5:10], ids[20:25, 30:35] = 1, 2, 2, 2
    Path("tiles").mkdir()
    Image.fromarray(ids * 120).save("tiles/a.png")
    Image.fromarray(ids * 0).save("tiles/b.png")
    flags = f"--colors {GREYS} --max-iter 0 --merge pale=2 --merge bright=3 --objects".split()
    flags += ["--select", "pale", "--select", "bright"]
    assert json.loads(run("tiles/a.png", *flags, "--json").out)["selected"]["classes"] == [
        {"name": "pale", "pixels": 100, "area_percent": 50, "objects": 1, "count_percent": 25},
        {"name": "bright", "pixels": 100, "area_percent": 50, "objects": 3, "count_percent": 75},
    ]
    assert "bright: 50.0% by area, 75.0% by count (3)" in run("tiles/a.png", *flags).out
    assert run("tiles", *flags, "--jobs", 1).status == 0
    rows = rows_in("outputs/selected.csv")
    shares = [(row["area_percent_pale"], row["count_percent_bright"]) for row in rows]
    assert shares == [("50.0", "75.0"), ("", "")]


@given(SEEDS, st.sampled_from([2, 3]), st.booleans())
def test_filters_keep_the_same_objects_as_scikit_image(seed, n_axes, edge):
    rng, spacing = np.random.default_rng(seed), (2, 0.5, 0.5)[-n_axes:]
    mask = rng.random((30, 30) if n_axes == 2 else (8, 14, 14)) < 0.5**n_axes / 1.5
    expected = label(mask) if edge else clear_border(label(mask))
    least, most = np.sort(rng.uniform(0.4, 2, 2))
    for region in regionprops(expected.copy(), spacing=spacing):
        if not least <= region.equivalent_diameter_area <= most:
            expected[expected == region.label] = 0
    objects = result_of(mask, spacing=spacing).objects(2, diameter=(least, most), edge=edge)
    assert np.array_equal(objects.labels, label(expected))
    assert len(objects) == len(objects.stats()["id"]) == objects.labels.max()


def test_an_excluded_area_has_an_edge(tmp_path):
    cells = balls((60, 150), [(30, 25), (30, 75), (30, 120)], 12)
    result = result_of(cells, mask=np.indices(cells.shape)[1] < 120)
    assert list(result.objects(2).stats()["edge"]) == [False, False, True]
    result.save(tmp_path, select=2, objects=True, edge=False, diameter=np.array([5, np.inf]))
    assert [row["x"] for row in rows_in(tmp_path / "objects.csv")] == ["25.0", "75.0"]


def test_the_command_filters_after_splitting(run):
    cells = balls((60, 150), [(30, 25), (30, 45), (30, 145)], 12) | balls((60, 150), [(9, 90)], 3)
    Image.fromarray(cells).save("cells.png")
    flags = "-k 2 --select 2 --objects --split --diameter 10,26 --no-edge --json"
    assert json.loads(run("cells.png", *flags.split()).out)["selected"]["objects"] == 2


def test_splitting_leaves_nothing_under_the_min_size():
    cells = balls((60, 90), [(30, 25)], 12) | balls((60, 90), [(30, 44)], 9)
    assert result_of(cells).objects(2, split=True).sizes.min() < 300
    result = result_of(cells, min_size=300)
    for each in result, result.merge({"cell": 2}):
        assert each.objects(2, split=True).sizes.tolist() == [cells.sum()]


def test_a_core_is_filled_though_its_pores_reach_the_ends():
    core = np.broadcast_to(balls((40, 40), [(20, 20)], 15), (12, 40, 40))
    rock = core & ~balls(core.shape, [(0, 20, 20), (6, 14, 14), (11, 24, 18)], 4)
    result = result_of(rock)
    assert result.select(2, largest=True, fill_holes=True).sum() < core.sum()
    assert np.array_equal(result.select(2, largest=True, fill_slices=True), core)


@pytest.mark.parametrize("dtype", [np.int16, np.uint32, np.float32])
def test_every_channel_has_its_sum_and_maximum(dtype):
    mask = balls((30, 60), [(15, 15), (15, 45)], 9)
    image = np.random.default_rng(0).integers(0, 50, (30, 60, 5)) + 900 * mask[..., None]
    image = (image + (4e9 if dtype == np.uint32 else -2000)).astype(dtype)
    objects = segment.segment_image(image, 2, channel_axis=-1).objects((15, 15))
    stats = objects.stats()
    for number, band in np.ndindex(2, 5):
        own = image[objects.labels == number + 1, band]
        assert stats[f"band{band + 1}_sum"][number] == own.sum(dtype=float)
        assert stats[f"band{band + 1}_max"][number] == own.max()


def test_merged_regions_are_counted_again(photo):
    merged = segment.segment_regions(photo, 6).merge({"left": [1, 2, 3]})
    assert merged.n_regions == merged.summary()["n_regions"] == len(np.unique(merged.labels)) == 4
