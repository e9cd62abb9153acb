"""Planes as slices, time points or bands, and files that are joined into one image."""

import json
from pathlib import Path

import dask.array as da
import nibabel
import numpy as np
import pandas
import pytest
import rasterio
import tifffile
from PIL import Image

from segment import InputError, OptionError, segment_image

PLANES = np.random.default_rng(0).integers(1, 4000, (5, 20, 18)).astype(np.uint16)
UTM = rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)
AS_BANDS = "--stack", "--stack-axis", "bands"


def band_file(name, band, transform=UTM, crs="EPSG:32633", nodata=None):
    profile = {"height": band.shape[0], "width": band.shape[1], "count": 1, "dtype": band.dtype}
    with rasterio.open(name, "w", **profile, transform=transform, crs=crs, nodata=nodata) as file:
        file.write(band, 1)
    return name


@pytest.mark.parametrize("form", ["array", "dask", "pages", "imagej", "folder", "list"])
@pytest.mark.parametrize(("word", "axes"), [("z", "zyx"), ("time", "tyx"), ("bands", "yx")])
def test_every_kind_of_stack_takes_every_axis(tmp_path, form, word, axes):
    paths = [tmp_path / f"plane{number}.png" for number in range(8, 13)]
    for path, plane in zip(paths, PLANES, strict=True):
        Image.fromarray(plane).save(path)
    image = {"array": PLANES, "dask": da.from_array(PLANES, 7), "folder": tmp_path, "list": paths}
    if form in ("pages", "imagej"):
        named = {"imagej": True, "metadata": {"axes": "ZYX"}} if form == "imagej" else {}
        tifffile.imwrite(image.setdefault(form, tmp_path / "a.tif"), PLANES, **named)
    result = segment_image(image[form], 3, stack_axis=word)
    expected = segment_image(PLANES, 3, channel_axis=0 if word == "bands" else None)
    assert result.image.grid.axes == axes
    assert np.array_equal(result.labels, expected.labels)


def test_time_points_are_measured_and_connected_apart(run):
    blink = np.zeros((4, 20, 40), np.uint8)
    blink[:, 5:9, 5:9] = 200
    metadata = {"axes": "ZYX", "unit": "um", "spacing": 7}
    tifffile.imwrite("a.tif", blink, imagej=True, resolution=(2, 2), metadata=metadata)
    assert run("a.tif", "-k", 2, "--stack-axis", "time", "--select", 2, "--objects").status == 0
    objects = pandas.read_csv("outputs/a/objects.csv")
    assert (objects.t.tolist(), objects.area.tolist()) == ([0, 1, 2, 3], [4] * 4)
    with tifffile.TiffFile("outputs/a/labels.tif") as file:
        assert file.series[0].axes == "TYX"


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_an_animation_is_a_time_series_when_asked(tmp_path, suffix):
    frames = np.zeros((3, 8, 9, 3), np.uint8)
    for time, frame in enumerate(frames):
        frame[:, : time + 1] = 255, 40, 0
    first, *others = map(Image.fromarray, frames)
    path = tmp_path / f"a.{suffix}"
    first.save(path, save_all=True, append_images=others, duration=50, lossless=True)
    image = segment_image(path, 2, stack_axis="time").image
    assert np.array_equal(image.values, frames)
    assert image.geometry.interval == 0.05


def test_band_files_keep_their_order_values_nodata_and_place(run):
    bands = [PLANES[0], (PLANES[1] // 20).astype(np.uint8), PLANES[2] / np.float32(7)]
    bands[2][:2] = -9999
    names = [
        band_file(name, band, nodata=nodata)
        for name, band, nodata in zip(
            ["c.tif", "a.tif", "b.tif"], bands, [0, None, -9999], strict=True
        )
    ]
    assert json.loads(run(*names, *AS_BANDS, "-k", 1, "--json").out)["excluded"] == 2 * 18
    row = pandas.read_csv("outputs/c-stack/clusters.csv").iloc[0]
    assert [row.red, row.green, row.blue] == pytest.approx([band[2:].mean() for band in bands])
    with rasterio.open("outputs/c-stack/labels.tif") as labels:
        assert (labels.transform, labels.crs.to_epsg()) == (UTM, 32633)
    assert run("fit", *names, *AS_BANDS, "-k", 2, "--jobs", 1).status == 0
    assert run(*names, *AS_BANDS, "--model", "model.json").status == 0


def test_a_changed_band_is_done_again(run):
    names = [band_file(f"{number}.tif", PLANES[number]) for number in range(2)]
    before = run(*names, *AS_BANDS, "--resume", "--json").out
    band_file(names[1], PLANES[4])
    assert run(*names, *AS_BANDS, "--resume", "--json").out != before


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"band": PLANES[1, :10]}, "b.tif is 18×10 and a.tif is 18×20"),
        ({"transform": UTM @ UTM.translation(0.5, 0)}, "position on the map"),
        ({"transform": UTM @ UTM.scale(1.01)}, "position on the map"),
        ({"crs": "EPSG:32634"}, "coordinate system"),
    ],
)
def test_band_files_that_do_not_line_up_are_refused(run, other, message):
    names = band_file("a.tif", PLANES[0]), band_file("b.tif", **{"band": PLANES[1], **other})
    assert message in run(*names, *AS_BANDS).error
    assert not Path("outputs").exists()


@pytest.mark.parametrize(("word", "shape"), [("bands", (18, 20, 5)), ("time", (18, 20, 5, 2))])
def test_volumes_are_joined_under_their_affine(run, word, shape):
    affine = np.diag([2.0, 3, 4, 1])
    for name, scale in ("a", 1), ("b", 1), ("c", 2):
        nibabel.Nifti1Image(PLANES.T, affine * [scale, 1, 1, 1]).to_filename(f"{name}.nii")
    assert run("a.nii", "b.nii", "--stack", "--stack-axis", word).status == 0
    labels = nibabel.load("outputs/a-stack/labels.nii.gz")
    assert (labels.shape, labels.affine.tolist()) == (shape, affine.tolist())
    assert "their affines" in run("a.nii", "c.nii", "--stack", "--stack-axis", word).error


def test_what_cannot_be_meant_is_refused():
    with pytest.raises(OptionError, match="z, time, bands"):
        segment_image(PLANES, stack_axis="t")
    with pytest.raises(InputError, match="both time and depth"):
        segment_image(PLANES[None], channel_axis=None, stack_axis="bands")
    with pytest.raises(InputError, match="give channel_axis"):
        segment_image(PLANES[None], stack_axis="time")
