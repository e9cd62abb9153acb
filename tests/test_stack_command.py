"""Stacks through the command: what it writes, and that this lies over the input."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pandas
import pytest
import tifffile
from pictures import noisy
from PIL import Image

INSIDE = np.zeros((11, 30, 40), bool)
INSIDE[2:10, 5:15, 10:30] = True
VOLUME = noisy([300, 1500], INSIDE, 40, np.uint16).reshape(INSIDE.shape)


def save_slices(folder, volume=VOLUME):
    Path(folder).mkdir(parents=True)
    for z, plane in enumerate(volume, 1):
        Image.fromarray(plane).save(f"{folder}/z{z}.png")


def names_in(folder):
    return {path.name for path in Path(folder).iterdir()} - {"segment-manifest.json"}


def test_a_stack_gives_stacks_and_a_volume_in_its_unit(run):
    metadata = {"axes": "ZYX", "spacing": 2.0, "unit": "um"}
    tifffile.imwrite("a.tif", VOLUME, imagej=True, resolution=(2, 2), metadata=metadata)
    finished = run("a.tif", "-k", 2, "--select", "@20,10,5", "--overlay")
    assert "selected id 2: 1,600 pixels, 12.12%, 800 µm³" in finished.out
    assert names_in("outputs/a") == {
        "labels.tif",
        "selection.tif",
        "clusters.csv",
        "preview.png",
        "overlay.png",
        "selection-overlay.png",
    }
    assert np.array_equal(tifffile.imread("outputs/a/labels.tif"), INSIDE + 1)
    assert np.array_equal(tifffile.imread("outputs/a/selection.tif"), INSIDE * 255)


def test_nifti_keeps_its_name_and_affine(run):
    affine = np.array([[0, -2, 0, 9], [1, 0, 0, -7], [0, 0, 3, 5], [0, 0, 0, 1]], float)
    Path("in").mkdir()
    nibabel.Nifti1Image(VOLUME.T, affine).to_filename("in/brain.nii.gz")
    assert run("in", "-k", 2).status == 0
    labels = nibabel.load("outputs/in/brain/labels.nii.gz")
    assert np.array_equal(labels.affine, affine)
    assert np.array_equal(labels.dataobj, INSIDE.T + 1)


def test_a_folder_is_one_volume_with_a_folder_as_its_mask(run):
    save_slices("scan")
    mask = np.indices(INSIDE.shape)[0] < 9
    save_slices("mask", mask)
    report = json.loads(run("scan", "--stack", "-k", 2, "--mask", "mask", "--json").out)
    assert (report["depth"], report["excluded"]) == (11, 2 * 30 * 40)
    assert np.array_equal(tifffile.imread("outputs/scan/labels.tif"), (INSIDE + 1) * mask)


def test_each_subfolder_is_a_volume_and_a_changed_slice_is_done_again(run):
    save_slices("scans/a")
    save_slices("scans/b", VOLUME[::-1])
    assert run("fit", "scans", "--stack", "-k", 2, "--jobs", 1).status == 0
    arguments = "scans", "--stack", "--model", "model.json", "--resume", "--jobs", 1
    assert run(*arguments).status == 0
    kept = Path("outputs/scans/a/labels.tif").stat().st_mtime_ns
    Image.fromarray(VOLUME[5]).save("scans/b/z1.png")
    assert run(*arguments).status == 0
    assert Path("outputs/scans/a/labels.tif").stat().st_mtime_ns == kept
    assert np.array_equal(tifffile.imread("outputs/scans/b/labels.tif")[0], INSIDE[5] + 1)


def test_a_time_series_prints_each_id_once(run):
    tifffile.imwrite("a.tif", VOLUME, imagej=True, metadata={"axes": "TYX"})
    rows = [line.split() for line in run("a.tif", "-k", 2).out.splitlines()[1:]]
    assert [(row[0], row[2], row[3]) for row in rows] == [
        ("1", "11,600", "87.88"),
        ("2", "1,600", "12.12"),
    ]
    table = pandas.read_csv("outputs/a/clusters.csv")
    assert table[table.id == 2].pixels.tolist() == INSIDE.sum(axis=(1, 2)).tolist()


@pytest.mark.parametrize(("flags", "is_noted"), [((), True), (("--z-spacing", 3), False)])
def test_an_unknown_distance_between_slices_is_noted_unless_given(run, flags, is_noted):
    metadata = {"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite("a.ome.tif", VOLUME, metadata=metadata)
    assert ("how far apart" in run("a.ome.tif", "-k", 2, *flags).err) == is_noted
