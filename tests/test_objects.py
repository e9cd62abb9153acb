"""Objects: their measurements against scikit-image, splitting, and their files."""

import csv
import json
from collections import Counter
from pathlib import Path

import dask.array as da
import nibabel
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation
from skimage.data import coins
from skimage.measure import label, regionprops

import segment
from benchmarks.measuring import f1_score
from segment.cli.summary import SummaryTables
from segment.measure import contours
from segment.measure.components import label_adjacency
from tests.files import tiff

SEEDS = st.integers(0, 2**32)


def objects_of(mask, split=False, **options):
    """The bright pixels get a little texture, so that their means differ."""
    image = mask * (200 + np.arange(mask.size).reshape(mask.shape) % 7)
    result = segment.segment_image(
        image.astype(np.uint8), colors="black,white", max_iter=0, channel_axis=None, **options
    )
    return result.objects(2, split=split), image


def random_case(seed, n_axes):
    rng = np.random.default_rng(seed)
    mask = rng.random(rng.integers(2, 14, n_axes)) < rng.uniform(0.1, 0.7)
    mask.flat[0], mask.flat[-1] = False, True
    return mask, tuple(rng.choice([0.25, 1.0, 3.0], n_axes).tolist())


def balls(shape, centers, radius, spacing=1):
    places = np.moveaxis(np.indices(shape), 0, -1) * spacing
    return np.any([np.linalg.norm(places - center, axis=-1) < radius for center in centers], axis=0)


def rows_in(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@given(SEEDS, st.sampled_from([2, 3]))
def test_measurements_equal_regionprops(seed, n_axes):
    mask, spacing = random_case(seed, n_axes)
    objects, image = objects_of(mask, spacing=spacing, unit="mm")
    assert np.array_equal(objects.labels, label(mask))
    stats, regions = objects.stats(), regionprops(objects.labels, image, spacing=spacing)
    assert len(objects) == len(regions) and set(stats["unit"]) == {"mm"}
    box = ["front", "top", "left"][-n_axes:] + ["back", "bottom", "right"][-n_axes:]
    for index, region in enumerate(regions):
        row = {name: column[index] for name, column in stats.items()}
        least, most = np.linalg.eigvalsh(np.atleast_2d(np.cov(region.coords_scaled.T, ddof=0)))[
            [0, -1]
        ]
        expected = {
            "id": region.label,
            "pixels": region.num_pixels,
            "area" if n_axes == 2 else "volume": region.area,
            **dict(zip("zyx"[-n_axes:], np.divide(region.centroid, spacing), strict=True)),
            **dict(zip(box, region.bbox, strict=True)),
            "diameter": region.equivalent_diameter_area,
            "major_axis": region.axis_major_length,
            "gray": region.intensity_mean,
            "gray_sum": image[objects.labels == region.label].sum(),
            "gray_max": region.intensity_max,
            "class": "white",
            "edge": ((region.coords == 0) | (region.coords + 1 == mask.shape)).any(),
        }
        if least > 1e-9 or n_axes == 2:  # scikit-image cannot measure a flat solid's width.
            expected["minor_axis"] = region.axis_minor_length
        if n_axes == 2:
            expected["eccentricity"] = region.eccentricity
        assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-6)
        if n_axes == 2 and most > 1.001 * least + 1e-9:
            assert np.cos(np.radians(row["angle"]) - region.orientation) == pytest.approx(
                0, abs=1e-6
            )


def test_a_disc_is_round_on_oblong_pixels():
    objects, _ = objects_of(balls((50, 200), [(50, 50)], 40, (2, 0.5)), spacing=(2, 0.5))
    stats = objects.stats()
    expected = {
        "diameter": 80,
        "major_axis": 80,
        "minor_axis": 80,
        "perimeter": 80 * np.pi,
        "circularity": 1,
    }
    assert {name: stats[name][0] for name in expected} == pytest.approx(expected, rel=0.02)


@given(SEEDS, st.sampled_from([2, 3]))
def test_splitting_keeps_every_pixel_and_gives_connected_parts(seed, n_axes):
    noise = np.random.default_rng(seed).normal(size=(40, 40) if n_axes == 2 else (9, 16, 16))
    mask = ndimage.gaussian_filter(noise, 1.5) > 0
    objects, _ = objects_of(mask, split=True)
    assert np.array_equal(objects.labels > 0, mask)
    assert all(label(objects.labels == n + 1).max() == 1 for n in range(len(objects)))


@pytest.mark.parametrize("spacing", [(1, 1), (3, 1), (1, 1, 1), (4, 1, 1)])
def test_round_things_that_touch_are_parted_between_them(spacing):
    n_axes = len(spacing)
    centers = np.array([(16, 16, 16), (29, 29, 16), (16, 43, 16)])[:, :n_axes]
    shape = tuple(60 // step for step in spacing)
    mask = balls(shape, centers, 12, spacing)
    assert len(objects_of(mask, spacing=spacing)[0]) == 1
    stats = objects_of(mask, split=True, spacing=spacing)[0].stats()
    found = np.column_stack([stats[axis] for axis in "zyx"[-n_axes:]]) * spacing
    assert found[found[:, 1].argsort()] == pytest.approx(centers, abs=1.5)


@given(SEEDS, st.sampled_from([2, 3]), st.sampled_from(["ellipse", "rod", "bar"]))
def test_one_round_or_long_thing_stays_whole(seed, n_axes, kind):
    rng, side = np.random.default_rng(seed), 140 if n_axes == 2 else 44
    turn = Rotation.random(rng=rng) if n_axes == 3 else Rotation.from_euler("z", rng.uniform(0, 7))
    places = np.moveaxis(np.indices((side,) * n_axes), 0, -1) - side / 2 - rng.random(n_axes)
    places = np.abs(places @ turn.as_matrix()[:n_axes, :n_axes])
    along, across = places[..., 0], np.linalg.norm(places[..., 1:], axis=-1)
    width = rng.uniform(3, side / 7)
    length = rng.uniform(width, 0.4 * side)
    mask = {
        "ellipse": np.hypot(along / length, across / width) < 1,
        "rod": np.hypot(np.maximum(along - length + width, 0), across) < width,
        "bar": (along < length) & (across < width),
    }[kind]
    assert len(objects_of(mask, split=True)[0]) == ndimage.label(mask)[1]


@pytest.mark.parametrize("name", ["nuclei-2d", "nuclei-3d"])
def test_splitting_finds_real_nuclei(data, name):
    truth = tifffile.imread(data / f"volumes/{name}-truth.tif")
    assert f1_score(truth, objects_of(truth > 0, split=True)[0].labels) >= 0.92


@pytest.mark.parametrize(("name", "least"), [("nuclei-2d", 0.76), ("nuclei-3d", 0.8)])
def test_the_recipe_finds_nuclei_in_their_image(data, name, least):
    result = segment.segment_image(data / f"volumes/{name}.tif", 2, smooth=1)
    truth = tifffile.imread(data / f"volumes/{name}-truth.tif")
    assert f1_score(truth, result.objects(2, split=True).labels) >= least


def pressed_pair(spacing, radius=10):
    """Two balls whose neck is filled by a fainter glow, and two lone ones; and the truth."""
    sides = radius * np.array([3, 3, 12][-len(spacing) :])
    places = np.indices((sides / spacing).astype(int)).T * spacing - sides / 2 + 0.5
    along, across = places[..., -1].T / radius, np.linalg.norm(places[..., :-1], axis=-1).T / radius
    is_ball = np.min([np.hypot(along - center, across) for center in (-4, -1, 1, 4)], axis=0) < 1
    mask = is_ball | (np.abs(along) < 1) & (across < 1)
    return np.maximum(is_ball, 0.7 * mask), mask * (1 + np.digitize(along, [-2.5, 0, 2.5]))


@pytest.mark.parametrize(
    ("spacing", "radius"), [((1, 1), 10), ((1, 1), 120), ((1, 1, 1), 10), ((2, 1, 1), 10)]
)
@pytest.mark.parametrize(
    ("ground", "thing"), [([20], [200]), ([220], [40]), ([200, 90, 90], [90, 130, 200])]
)
def test_a_valley_parts_things_that_have_no_neck(spacing, radius, ground, thing):
    shares, truth = pressed_pair(spacing, radius)
    image = ground + shares[..., None] * np.subtract(thing, ground)
    image = np.random.default_rng(0).normal(image, 3).astype(np.uint8)
    result = segment.segment_image(image, 2, channel_axis=-1, spacing=spacing)
    objects = result.objects((0,) * len(spacing), invert=True, split=True)
    assert len(objects_of(truth > 0, split=True, spacing=spacing)[0]) == 3
    assert f1_score(truth, objects.labels) == 1
    assert np.sort(objects.sizes) == pytest.approx(np.sort(np.bincount(truth[truth > 0])[1:]), 0.1)


def test_missing_values_do_not_hide_a_valley():
    image, truth = pressed_pair((1, 1))
    image[:2], image[-1] = np.nan, np.inf
    assert f1_score(truth, segment.segment_image(image, 2).objects(2, split=True).labels) == 1


def test_a_nucleolus_parts_nothing():
    y, x = np.ogrid[-20:20, -30:30]
    image = 200 * (np.hypot(x / 1.7, y) < 14) - 70 * (np.hypot(x, y) < 4)
    assert len(segment.segment_image(image.astype(np.uint8), 2).objects(2, split=True)) == 1


@pytest.mark.parametrize("width", [3, 5, 8, 14])
def test_a_noisy_bent_fibre_stays_whole(width):
    y, x = np.ogrid[-100:100, -150:150]
    line = (np.abs(y - 50 * np.sin(x / 30)) < 1.5) & (np.abs(x) < 130)
    image = ndimage.gaussian_filter(1.0 * (ndimage.distance_transform_edt(~line) < width), 1)
    result = segment.segment_image(np.random.default_rng(0).normal(image, 0.1), 2, smooth=1)
    assert len(result.objects(2, split=True)) == 1


def test_the_relief_of_coins_parts_nothing():
    result = segment.segment_image(coins(), 2, flatten=True, min_size=100)
    assert len(result.objects(2, fill_holes=True, split=True)) == 24


@pytest.mark.parametrize("shape", [(1, 9), (9, 1), (1, 9, 9), (9, 1, 1), (5, 5)])
def test_thin_and_full_images_can_be_split(shape):
    image = np.full(shape, 200, np.uint8)
    result = segment.segment_image(image, 1, channel_axis=None)
    assert result.objects(1, split=True).stats()["pixels"].tolist() == [image.size]


@pytest.mark.parametrize("axes", ["TYX", "TZYX"])
def test_time_points_are_nobodys_neighbours(run, axes):
    series = np.zeros((3, 4, 8, 9) if "Z" in axes else (3, 8, 9), np.uint8)
    series[::2, ..., 2:4, 3:6] = 200
    tiff("series.tif", series, imagej=True, metadata={"axes": axes})
    assert run("series.tif", "-k", 2, "--select", 2, "--objects", "--split").status == 0
    first, second = rows_in("outputs/series/objects.csv")
    assert (first["t"], second["t"]) == ("0", "2")
    assert second | {"id": "1", "t": "0"} == first
    assert np.unique(tifffile.imread("outputs/series/objects.tif")[2]).tolist() == [0, 2]


def test_the_command_writes_the_table_the_labels_and_the_count(run):
    mask = balls((40, 70), [(20, 15), (20, 32), (5, 66)], 10)
    Image.fromarray(mask).save("cells.png")
    flags = "-k 2 --select white --objects --split --spacing 0.5 --unit mm --json"
    selected = json.loads(run("cells.png", *flags.split()).out)["selected"]
    rows, labels = (
        rows_in("outputs/cells/objects.csv"),
        tifffile.imread("outputs/cells/objects.tif"),
    )
    assert selected["objects"] == len(rows) == 3
    assert sum(float(row["area"]) for row in rows) == selected["area"] == mask.sum() / 4
    assert [int(row["pixels"]) for row in rows] == np.bincount(labels.ravel())[1:].tolist()
    assert [row["edge"] for row in rows] == ["True", "False", "False"]


@pytest.mark.parametrize("side", [8, 40, 520])
def test_ids_of_any_size_are_written(tmp_path, side):
    mask = np.zeros((side, side), bool)
    mask[::2, ::2] = True
    segment.segment_image(mask, 2).save(tmp_path, select=2, objects=True)
    assert np.array_equal(tifffile.imread(tmp_path / "objects.tif"), ndimage.label(mask)[0])


def test_nifti_objects_keep_the_affine(run):
    volume, affine = balls((12, 12, 12), [(6, 6, 6)], 4).astype(np.uint8), np.diag([2.0, 1, 3, 1])
    nibabel.save(nibabel.Nifti1Image(volume, affine), "scan.nii.gz")
    assert run("scan.nii.gz", "-k", 2, "--select", 2, "--objects").status == 0
    (folder,) = Path("outputs").iterdir()
    written = nibabel.load(folder / "objects.nii.gz")
    assert np.array_equal(written.affine, affine) and np.array_equal(written.dataobj, volume)
    assert float(rows_in(folder / "objects.csv")[0]["volume"]) == 6 * volume.sum()


def test_a_folder_has_real_areas_for_the_images_that_have_a_size(run):
    Path("maps").mkdir()
    field = balls((20, 20), [(9, 9)], 5).astype(np.uint8) * 200
    tiff("maps/bare.tif", field)
    tiff("maps/metres.tif", field, imagej=True, resolution=(0.1, 0.05), metadata={"unit": "m"})
    assert run("maps", "-k", 2, "--select", 2, "--objects", "--jobs", 1).status == 0
    area = str(200.0 * np.count_nonzero(field))
    selected = rows_in("outputs/selected.csv")
    assert [(row["area"], row["objects"]) for row in selected] == [("", "1"), (area, "1")]
    assert [row["area"] for row in rows_in("outputs/objects.csv")] == ["", area]
    assert [row["area"] for row in rows_in("outputs/summary.csv")[1::2]] == ["", area]
    bare, metres = map(rows_in, sorted(Path("outputs").glob("**/*/objects.csv")))
    assert "area" not in bare[0] and (metres[0]["area"], metres[0]["unit"]) == (area, "m")


def test_one_table_gathers_the_objects_of_all_images(run):
    dots = np.zeros((80, 80), bool)
    dots[::2, ::2] = True
    Image.fromarray(dots).save("dots.png")
    flags = {"=many": "--select white", "none": "--select red", "sized": "--select 1 --spacing 2"}
    Path("objects.csv").write_text("someone else's")
    with SummaryTables(Path()) as summaries:
        for name, own in flags.items():
            out = run("dots.png", "-k", 2, "--objects", "--json", "-o", name, *own.split()).out
            summaries.add(name, json.loads(out), Path(name, "dots"))
        assert summaries.write()[-1] == Path("objects-2.csv")
    rows = rows_in("objects-2.csv")
    assert [row["input"] for row in rows] == ["'=many"] * 1600 + ["sized"]
    assert rows[-1] == rows_in("sized/dots/objects.csv")[0] | {"input": "sized"}


def test_the_overlay_shows_the_objects(tmp_path):
    result = segment.segment_image(balls((60, 120), [(30, 30), (30, 90)], 22), 2)
    result.save(tmp_path, select=2, objects=True, overlay=True)
    overlay = np.array(Image.open(tmp_path / "overlay.png"))
    assert not overlay[0].any()  # The background is no object.
    assert not np.array_equal(overlay[:, :60], overlay[:, 60:])


def test_an_empty_selection_gives_empty_files(run):
    Image.fromarray(np.eye(9, dtype=bool)).save("line.png")
    flags = "-k 2 --select red --objects --split --geojson --svg --overlay --json"
    assert json.loads(run("line.png", *flags.split()).out)["selected"]["objects"] == 0
    assert Path("outputs/line/objects.csv").read_text().startswith("id,pixels,x,y,")
    assert not tifffile.imread("outputs/line/objects.tif").any()
    assert json.loads(Path("outputs/line/outlines.geojson").read_text())["features"] == []


def test_what_cannot_be_counted_is_refused(run, monkeypatch):
    Image.fromarray(np.eye(9, dtype=bool)).save("line.png")
    assert "add --select" in run("line.png", "--objects").error
    assert "add --objects" in run("line.png", "--select", 1, "--split").error
    for flag in "--no-edge", "--diameter=2,9":
        assert "add --objects" in run("line.png", "--select", 1, flag).error
    for limits in "5", "9,2", "-1,4", "a,b", "1,nan", "1,2,3":
        assert (
            "as in 8,40" in run("line.png", "--select=1", "--objects", "--diameter", limits).error
        )
    monkeypatch.setattr(contours, "_MOST_SPECKS", 8)
    Image.fromarray(np.indices((9, 9)).prod(axis=0) % 2 == 1).save("dots.png")
    assert "--min-size" in run("dots.png", "-k", 2, "--select", 2, "--objects").error
    lazy = segment.segment_image(da.from_array(np.eye(9, dtype=np.uint8), 5), 2)
    for call in lambda: lazy.objects(1), lazy.to_geojson, lazy.to_svg:
        with pytest.raises(segment.SegmentError, match="not a Dask array"):
            call()


@given(SEEDS, st.sampled_from([(1, 1), (1, 30), (23, 70), (4, 9, 11)]), st.integers(1, 6))
def test_label_adjacency_counts_the_sides_that_labels_share(seed, shape, n_labels):
    noise = np.random.default_rng(seed).integers(0, n_labels, shape, np.uint8)
    labels, expected = ndimage.median_filter(noise, 2), Counter()
    for axis in range(labels.ndim):
        lines = np.moveaxis(labels, axis, 0)
        sides = zip(lines[1:].ravel().tolist(), lines[:-1].ravel().tolist(), strict=True)
        expected.update((min(a, b), max(a, b)) for a, b in sides if a != b)
    pairs, lengths = label_adjacency(labels)
    assert list(zip(map(tuple, pairs), lengths, strict=True)) == sorted(expected.items())
