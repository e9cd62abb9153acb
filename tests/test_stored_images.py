"""What videos, OME-Zarr and slides share: refusals, extras, Ctrl-C, progress, and no network."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from files import written
from pictures import contents, save
from stored_files import ome_zarr, slide, video

from segment import segment_image
from segment.cli.console import Console
from segment.io import images
from segment.notices import Listener, listening

NAMES = "a.mp4", "a.zarr", "a.svs"


@pytest.fixture
def inputs(run, photo):
    video("a.mp4", np.stack([photo[:48, :64]] * 4))
    ome_zarr("a.zarr", photo[..., 0], "yx")
    slide("a.svs", photo)


@pytest.mark.parametrize("name", NAMES[:2])
def test_what_needs_the_whole_image_is_refused_by_name_before_reading(
    run, inputs, monkeypatch, name
):
    monkeypatch.setattr("segment.image.chunks.open_stored", None)
    for flag in "--objects --largest --fill-holes --geojson --svg --gif --figure --show".split():
        assert f"{name}: {flag} needs the whole image" in run(name, "--select", 1, flag).error
    assert "--min-size needs" in run(name, "--min-size", 5).error
    for command in "regions", "cut":
        assert f"segment {command} needs the whole image" in run(command, name).error


@pytest.mark.parametrize(
    ("name", "module", "command"),
    [
        ("a.mp4", "av", 'video extra: pip install av "dask[array]"'),
        ("a.zarr", "zarr", 'zarr extra: pip install zarr "dask[array]"'),
        ("a.svs", "dask.array", 'zarr extra: pip install zarr "dask[array]"'),
        ("a.dcm", "pydicom", "dicom extra: pip install pydicom"),
    ],
)
def test_a_missing_extra_names_the_install_command(run, inputs, monkeypatch, name, module, command):
    written(Path("a.dcm"), bytes(128) + b"DICM")
    monkeypatch.setitem(sys.modules, module, None)
    assert command in run(name).error


def test_a_photo_imports_none_of_the_extras(tmp_path, photo):
    code = "import sys, segment.cli.main as m; m.main(['a.png']); print(*sys.modules)"
    save(tmp_path / "a.png", photo)
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert "segment.results.files" in (modules := set(done.stdout.split()))
    assert not modules & {"av", "zarr", "dask", "pydicom", "tifffile", "nibabel"}


def test_no_file_leads_to_a_network_request(run, inputs):
    with socket.create_server(("127.0.0.1", 0)) as mock:
        url = "http://127.0.0.1:{1}/a".format(*mock.getsockname())
        lists = {
            "hls.mp4": f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}.ts\n#EXT-X-ENDLIST\n",
            "concat.mkv": f"ffconcat version 1.0\nfile '{url}.mp4'\n",
        }
        for name, text in lists.items():
            written(Path(name), text.encode())
            assert "not a JPEG" in run(name).error
            with pytest.raises(images.InputError):  # Even if it were taken for a video
                images.open_stored(Path(name), images.VIDEO, images.DecodeOptions(10**6))

        metadata = Path("a.zarr/zarr.json").read_text()
        for place in url, "../a.zarr/0", str(Path("a.zarr/0").absolute()):
            Path("a.zarr/zarr.json").write_text(metadata.replace('"0"', json.dumps(place)))
            assert "not in its folder" in run("a.zarr").error
        assert run(f"{url}.mp4").status == run(f"{url}.zarr").status == 1

        mock.setblocking(False)
        with pytest.raises(BlockingIOError):
            mock.accept()


@pytest.mark.parametrize(("name", "last"), [("a.mp4", "mean.mp4"), ("a.svs", "labels.ome.zarr")])
def test_ctrl_c_at_any_step_keeps_the_last_result(run, inputs, monkeypatch, name, last):
    assert run(name, "-k", 2).status == 0
    before = contents("outputs")
    for step in "labelling", last, "files":

        def interrupt(console, task, done, total, step=step):
            if task == step:
                raise KeyboardInterrupt

        monkeypatch.setattr(Console, "progress", interrupt)
        assert run(name, "-k", 3).status == 130
        assert contents("outputs") == before
        assert not list(Path("outputs/a").glob(".*"))


def test_every_pass_reports_progress_to_its_end(tmp_path):
    path = video(tmp_path / "a.mp4", np.zeros((5, 480, 640, 3), np.uint8))
    shares = {}
    with listening(Listener(progress=lambda task, done, n: shares.update({task: done / n}))):
        segment_image(path, 1).save(tmp_path / "out")
    assert {shares[task] for task in ("frames", "fitting", "labelling", "mean.mp4", "files")} == {1}


@pytest.mark.parametrize("name", NAMES)
def test_threads_change_no_byte(run, inputs, name):
    for threads in 1, 3:
        assert run(name, "-k", 3, "--threads", threads, "-o", f"by{threads}").status == 0
    assert contents("by1") == contents("by3")


def discs(n_times, side):
    """Bright green discs on dark brown, which fade. The middle of space and of time is empty."""
    y, x = np.indices((side, side))
    inside = (np.hypot(y % 32 - 16, x % 32 - 16) < 7) & ((y < 32) | (y >= side - 32))
    inside = inside & (np.arange(n_times) != n_times // 2 + (n_times == 1))[:, None, None]
    light = inside[..., None] * np.linspace(1, 0.6, n_times)[:, None, None, None]
    noise = np.random.default_rng(0).normal(0, 2, (*inside.shape, 3))
    return (light * [0, 170, 10] + noise + [60, 40, 30]).astype(np.uint8), inside


@pytest.mark.parametrize("word", ["green", "bright"])
@pytest.mark.parametrize("name", ["a.mkv", "a.zarr", "a.svs"])
def test_finding_looks_beyond_the_middle_and_equals_its_model_in_memory(
    run, monkeypatch, name, word
):
    for constant in "io.stored._CHUNK_PIXELS", "io.video._CHUNK_PIXELS", "api.many._PREVIEW_PIXELS":
        monkeypatch.setattr(f"segment.{constant}", 64 * 64)
    monkeypatch.setattr("segment.features.survey._PIXELS_AT_ONCE", 2 * 64 * 64)
    monkeypatch.setattr("segment.api.many._is_small", lambda image: False)
    values, inside = discs(5, 64) if name == "a.mkv" else (each[0] for each in discs(1, 192))
    if name == "a.mkv":
        video(name, values, "ffv1", layout="bgr0")
    else:
        slide(name, values) if name == "a.svs" else ome_zarr(name, values, "yxc")

    result = segment_image(name, find=word)
    found = result.select(word).compute()
    assert (found & inside).sum() > 0.85 * (found | inside).sum()
    in_memory = result.model.apply(values, stack_axis="time" if name == "a.mkv" else None)
    assert np.array_equal(found, in_memory.select(word))
    assert json.loads(run(name, "--find", word, "--json").out)["selected"]["pixels"] == found.sum()
