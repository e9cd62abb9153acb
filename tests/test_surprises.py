"""Inputs that could give a wrong result in silence, and runs that start badly."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from pictures import read_csv, save, stripes
from PIL import Image, ImageFile
from scipy import ndimage

from segment import InputError, SegmentWarning, segment_image


@pytest.mark.parametrize("spacing", [None, 0.5])
@pytest.mark.parametrize("n_times", [0, 2])
def test_one_slice_is_measured_as_a_plane(tmp_path, n_times, spacing):
    ring = np.zeros((30, 30), np.uint8)
    ring[5:25, 5:25], ring[10:20, 10:20] = 200, 0
    array = np.stack([ring[None]] * n_times) if n_times else ring[None]
    tifffile.imwrite(
        tmp_path / "a.tif", array, imagej=True, metadata={"axes": "TZYX"[-array.ndim :]}
    )
    of_file, of_array = (
        segment_image(image, 2, spacing=spacing, **axis).objects(2, fill_holes=True, split=True)
        for image, axis in [(tmp_path / "a.tif", {}), (array, {"channel_axis": None})]
    )
    assert np.array_equal(of_array.labels > 0, ndimage.binary_fill_holes(ring) & (array >= 0))
    np.testing.assert_equal(of_array.stats(), of_file.stats())


class Lender:
    """Lends its memory, as a tensor or an xarray does."""

    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


@pytest.mark.parametrize("lend", [memoryview, lambda array: memoryview(array).toreadonly(), Lender])
def test_a_buffer_may_be_filled_again(lend):
    buffer = stripes(20, 220)
    result = segment_image(lend(buffer), 2)
    buffer[:] = 0
    assert result.stats()["gray"].tolist() == [20, 220]


@pytest.mark.parametrize(("mean", "deviation"), [(0.45, 0.225), (0.5, 0.5), (0, 0.25)])
def test_a_model_asks_for_the_range_of_a_normalised_tensor(photo, mean, deviation):
    result, tensor = segment_image(photo, 4), np.float32((photo / 255 - mean) / deviation)
    with pytest.raises(InputError, match="value_range"):
        result.model.apply(tensor)
    stated = result.model.apply(tensor, value_range=(-mean / deviation, (1 - mean) / deviation))
    assert np.array_equal(stated.labels, result.labels)
    assert np.array_equal(result.model.apply(np.float32(photo)).labels, result.labels)


def test_a_model_of_floats_notes_values_that_are_no_such_picture(photo):
    model = segment_image(photo / 255, 4).model
    with pytest.warns(SegmentWarning, match="for values from 0 to 1"):
        model.apply(photo / 127.5 - 1)


@pytest.mark.parametrize("option", ["mask", "marks"])
@pytest.mark.parametrize("kind", ["png", "tif", "pillow", "folder"])
def test_a_huge_mask_is_refused_before_it_is_decoded(tmp_path, monkeypatch, option, kind):
    path = tmp_path / ("mask.tif" if kind == "tif" else "mask.png")
    Image.new("1", (4200, 4100)).save(path)
    monkeypatch.delattr(ImageFile.ImageFile, "load")
    monkeypatch.delattr(tifffile.TiffPage, "asarray")
    with Image.open(path) as opened, pytest.raises(InputError, match="far larger than the image"):
        source = {"pillow": opened, "folder": tmp_path}.get(kind, path)
        segment_image(stripes(0, 9), **{option: source})


def test_a_huge_sidecar_mask_is_refused_too(tmp_path):
    Image.new("1", (4200, 4100)).save(tmp_path / "a.png.msk", "TIFF")
    with pytest.raises(InputError, match="msk cannot be used: it is far larger"):
        segment_image(save(tmp_path / "a.png", stripes(0, 9)))


def test_the_ids_of_a_stack_have_every_slice(run):
    tifffile.imwrite("v.tif", np.stack([stripes(0, 9), stripes(9, 0)]), photometric="minisblack")
    run("v.tif", "-k", 2, "--ids")
    assert tifffile.imread("outputs/v/ids.tif")[:, 0, 0].tolist() == [1, 2]
    assert not Path("outputs/v/ids.png").exists()


def test_a_folder_takes_slides_and_names_the_formats_that_it_skips(run):
    save("in/a.png", stripes(0, 9))
    tifffile.imwrite("in/b.svs", stripes(0, 9))
    for name in "c.czi", "d.czi", "e.nd2", "notes.txt":
        Path("in", name).write_text("x")
    notices = run("in", "-k", 1, "--jobs", 1).err
    assert "skipped 3 files" in notices
    assert all(str(Path("in", name)) in notices for name in ("c.czi", "e.nd2"))
    assert [Path(row["input"]).name for row in read_csv("outputs/summary.csv")] == [
        "a.png",
        "b.svs",
    ]


def test_resume_notices_a_new_sidecar(run):
    run(save("a.png", stripes(0, 9)), "-k", 2)
    Path("a.pgw").write_text("2\n0\n0\n-2\n100\n100\n")
    run("a.png", "-k", 2, "--resume")
    assert Path("outputs/a/labels.wld").exists()


INTERRUPTING = """
import runpy, signal, sys

class Finder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            sys.meta_path.remove(self)
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise {error} from None

sys.meta_path.insert(0, Finder())
runpy.run_module("segment", run_name="__main__")
"""


@pytest.mark.parametrize(
    ("module", "error"),
    [
        ("click", "KeyboardInterrupt"),
        ("segment.options", "KeyboardInterrupt"),
        ("segment.cli.commands", "KeyboardInterrupt"),
        ("numpy", "ImportError"),  # What a compiled module makes of it
    ],
)
def test_ctrl_c_during_the_imports_gives_one_line(run, module, error):
    script = INTERRUPTING.format(module=module, error=error)
    command = [sys.executable, "-c", script, save("a.png", stripes(0, 9))]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.stderr == "segment: error: interrupted; no file is half-written\n"
    assert finished.returncode == 130


def test_with_no_writable_cache_nothing_is_promised(run):
    Path("file").touch()
    script = "from segment.cli.console import announce_compiling; announce_compiling()"
    for folder, command, words in [
        ("file", ["-c", script], "no cache can be written"),
        ("file", ["-m", "segment", "compile"], "error: no cache can be written"),
        ("free", ["-c", script], "later runs skip this"),
    ]:
        variables = os.environ | {"NUMBA_CACHE_DIR": folder}
        finished = subprocess.run([sys.executable, *command], capture_output=True, env=variables)
        assert words.encode() in finished.stderr
