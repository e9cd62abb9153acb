"""OME-Zarr that zarr wrote and slides that tifffile wrote, and labels that zarr reads back."""

import json
from pathlib import Path

import dask.array as da
import numpy as np
import pandas
import pytest
import tifffile
import zarr
from PIL import Image
from stored_files import ome_zarr, slide

from segment import segment_image
from segment.io import ngff, stored


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(stored, "_CHUNK_PIXELS", 64 * 64)
    monkeypatch.setattr(ngff, "_TOP_SIDE", 50)


def written(path="outputs/a/labels.ome.zarr"):
    """The levels of a result, and its metadata."""
    group = zarr.open_group(path, mode="r")
    ome = group.attrs.get("ome", group.attrs)
    return [group[each["path"]][:] for each in ome["multiscales"][0]["datasets"]], ome


def assert_same_table(path, result):
    expected = pandas.DataFrame(result.stats())
    pandas.testing.assert_frame_equal(pandas.read_csv(path), expected, check_dtype=False)


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_labels_lie_over_an_ome_zarr(run, photo, version):
    values = photo.transpose(2, 0, 1)[None, :, None]
    ome_zarr("a.ome.zarr", values, "tczyx", version, [1, 1, 1, 0.5, 0.25], [0, 0, 0, 7, 9])
    expected = segment_image(photo, 4, spacing=(0.5, 0.25), unit="µm")
    report = json.loads(run("a.ome.zarr", "-k", 4, "--select", 2, "--overlay", "--json").out)
    assert_same_table("outputs/a/clusters.csv", expected)
    assert report["selected"]["area"] == expected.select(2).sum() / 8
    assert np.array_equal(written("outputs/a/selection.ome.zarr")[0][0], 255 * expected.select(2))

    levels, ome = written()
    assert len(levels) == 3
    for level, labels in enumerate(levels):
        assert np.array_equal(labels, expected.labels[:: 2**level, :: 2**level])
    (multiscale,) = ome["multiscales"]
    assert (ome.get("version") or multiscale["version"]) == version
    assert multiscale["axes"] == [{"name": n, "type": "space", "unit": "micrometer"} for n in "yx"]
    assert multiscale["datasets"][1]["coordinateTransformations"] == [
        {"type": "scale", "scale": [1, 0.5]},
        {"type": "translation", "translation": [7, 9]},
    ]
    assert ome["image-label"]["colors"][0]["rgba"][:3] == expected.palette[1].tolist()
    assert Image.open("outputs/a/overlay.png").size == photo.shape[1::-1]
    assert Image.open("outputs/a/preview.png").width > 100


def test_volumes_in_time_with_channels_that_look_like_alpha(run):
    values = np.random.default_rng(0).integers(0, 2, (3, 2, 9, 20, 30), np.uint16) * 65535
    ome_zarr("a.zarr", values.astype(">u2"), "tczyx", "0.4", [2, 1, 3, 1, 1], chunk=8)
    options = {"channel_axis": 1, "alpha": False, "spacing": (3, 1, 1), "unit": "µm"}
    assert run("a.zarr", "-k", 3).status == 0
    assert_same_table("outputs/a/clusters.csv", expected := segment_image(values, 3, **options))
    (labels,), ome = written()
    assert np.array_equal(labels, expected.labels)
    assert ome["multiscales"][0]["datasets"][0]["coordinateTransformations"][0]["scale"][0] == 2


@pytest.mark.parametrize("options", [{"smooth": 1}, {"flatten": True, "features": "rgbxy"}])
def test_a_model_with_a_halo_leaves_no_seams(run, photo, options):
    model = segment_image(photo, 3, **options).model
    model.save("model.json")
    assert run(slide("a.svs", photo), "--model", "model.json").status == 0
    assert np.array_equal(written()[0][0], model.apply(photo).labels)


@pytest.mark.parametrize("compression", ["jpeg", "zlib"])
def test_a_slide_is_read_by_tiles_with_its_scale(run, photo, compression):
    slide("a.svs", photo, compression=compression)
    expected = segment_image(tifffile.imread("a.svs"), 3, spacing=0.25, unit="µm")
    finished = run("a.svs", "-k", 3)
    assert (finished.status, "frames" in finished.err) == (0, False)
    assert np.array_equal(written()[0][0], expected.labels)
    assert_same_table("outputs/a/clusters.csv", expected)


def test_another_pyramid_goes_by_chunks_once_it_is_large(tmp_path, photo):
    bands = (photo * np.uint16(9)).transpose(2, 0, 1)
    options = {"tile": (32, 32), "photometric": "minisblack"}
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as file:
        file.write(bands, subifds=1, metadata={"axes": "CYX"}, **options)
        file.write(bands[:, ::2, ::2], subfiletype=1, **options)
    whole, lazy = segment_image(path, 3), segment_image(path, 3, max_pixels=5000)
    assert (type(whole.labels), type(lazy.labels)) == (np.ndarray, da.Array)
    assert np.array_equal(lazy.labels, whole.labels)


def test_a_slide_that_fits_is_read_whole_for_what_needs_that(run, photo):
    flags = slide("a.svs", photo), "-k", 2, "--select", 1, "--objects"
    assert "--objects needs the whole image" in run(*flags, "--max-pixels", 5000).error
    assert run(*flags).status == 0
    assert Path("outputs/a/objects.csv").exists()


def test_a_selection_serves_as_a_mask_and_a_zarr_is_replaced_as_one_file(run, photo):
    ome_zarr("a.zarr", photo[..., 0], "yx")
    assert run("a.zarr", "-k", 2, "--select", 2).status == 0
    selected = written("outputs/a/selection.ome.zarr")[0][0] > 0
    assert run("a.zarr", "-k", 3, "--mask", "outputs/a/selection.ome.zarr", "-o", "b").status == 0
    assert np.array_equal(written("b/a/labels.ome.zarr")[0][0] > 0, selected)
    assert run("a.zarr").status == 0
    assert not Path("outputs/a/selection.ome.zarr").exists()

    Path("outputs/a/labels.ome.zarr/notes.txt").write_text("mine")
    assert "not ours to replace" in run("a.zarr").error
    assert Path("outputs/a/labels.ome.zarr/notes.txt").exists()


def test_a_folder_run_finds_zarrs_and_resumes_unless_a_chunk_changed(run, photo):
    arrays = [ome_zarr(f"in/{name}.zarr", photo[..., 0], "yx") for name in "ab"]
    arguments = "in", "--resume", "--jobs", 1
    assert run(*arguments).status == 0
    tables = [Path(f"outputs/in/{name}/clusters.csv") for name in "ab"]
    before = [path.stat().st_mtime_ns for path in tables]
    arrays[1][:9] = 0
    assert run(*arguments).status == 0
    assert [path.stat().st_mtime_ns in before for path in tables] == [True, False]


def test_any_dask_array_can_be_saved_and_selected(tmp_path, photo):
    lazy, expected = segment_image(da.from_array(photo, (37, 50, 3)), 4), segment_image(photo, 4)
    assert np.array_equal(lazy.select(1, 3, invert=True).compute(), expected.select(2, 4))
    levels, _ = written(lazy.save(tmp_path) / "labels.ome.zarr")
    assert np.array_equal(levels[2], expected.labels[::4, ::4])


@pytest.mark.parametrize(("version", "key"), [("0.4", "0/1/2"), ("0.5", "0/c/1/2")])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_damaged_chunk_is_named(run, photo, version, key, kept):
    ome_zarr("a.zarr", photo[..., 0], "yx", version)
    data = (chunk := Path("a.zarr", key)).read_bytes()
    chunk.write_bytes(data[: int(kept * len(data))])
    assert f"a.zarr: chunk {key} is damaged" in run("a.zarr").error
    assert not Path("outputs").exists()


def test_a_damaged_or_truncated_slide_is_named(run, photo):
    with tifffile.TiffFile(slide("a.svs", photo, compression="zlib")) as file:
        start = file.pages[0].dataoffsets[6]
    data = Path("a.svs").read_bytes()
    Path("a.svs").write_bytes(data[:start] + bytes(50) + data[start + 50 :])
    assert "the tile from (32, 32, 0) is damaged" in run("a.svs").error
    Path("a.svs").write_bytes(data[:start])
    assert "truncated" in run("a.svs").error


@pytest.mark.parametrize(
    ("attributes", "message"),
    [({}, "no OME-Zarr image"), ({"plate": {}}, "plate"), ({"multiscales": [{}]}, "damaged")],
)
def test_other_zarrs_are_refused(run, attributes, message):
    zarr.create_group("a.zarr", attributes=attributes)
    assert message in run("a.zarr").error


def test_pickled_chunks_are_not_opened(run, photo):
    ome_zarr("a.zarr", photo[..., 0], "yx", "0.4")
    path = Path("a.zarr/0/.zarray")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"compressor": {"id": "pickle"}}))
    assert "pickle" in run("a.zarr").error


def test_shards_in_the_layout_of_bioformats2raw(run, photo):
    zarr.create_group("a.zarr", attributes={"ome": {"version": "0.5", "bioformats2raw.layout": 3}})
    ome_zarr("a.zarr/0", photo[..., 0], "yx", shards=(64, 64))
    assert run("a.zarr", "-k", 3).status == 0
    assert np.array_equal(written()[0][0], segment_image(photo[..., 0], 3).labels)
    data = (shard := Path("a.zarr/0/0/c/1/1")).read_bytes()
    shard.write_bytes(data[:-9])
    assert "chunk 0/0/c/1/1 is damaged" in run("a.zarr").error
