"""Dask arrays, and a real cluster on the loopback interface."""

import json
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import dask.array as da
import naive
import numpy as np
import pytest
import zarr
from distributed import Client
from pictures import contents, save
from stored_files import ome_zarr, slide, video

from segment import SegmentError, fit_images, segment_image, segment_regions
from segment.cli import workers


@pytest.mark.parametrize("chunks", [(40, 50, 3), (98, 2, 1), (3, 141, 3)])
def test_eight_bit_colour_equals_the_array_in_memory(photo, chunks):
    lazy, expected = segment_image(da.from_array(photo, chunks), 5), segment_image(photo, 5)
    assert isinstance(lazy.labels, da.Array)
    assert np.array_equal(lazy.labels.compute(), expected.labels)
    assert lazy.labels.dtype == expected.labels.dtype
    assert (lazy.inertia, lazy.n_iter) == (expected.inertia, expected.n_iter)
    assert np.array_equal(lazy.render().compute(), expected.render())


@pytest.mark.parametrize("grey", [False, True])
def test_position_masks_and_depth_leave_no_seams(photo, grey):
    image = (photo[..., 0] if grey else photo) * 11.0 - 500
    image[:45, :60] = np.nan
    mask, chunked = photo[..., 1] > 20, da.from_array(image, 30)
    lazy = segment_image(
        chunked, 6, features="rgbxy", position_weight=2, mask=da.from_array(mask, 77)
    )
    expected = lazy.model.apply(image, mask=mask)
    assert np.array_equal(lazy.labels.compute(), expected.labels)
    assert lazy.inertia == pytest.approx(expected.inertia)
    for column in "pixels", "x", "y":
        assert lazy.stats()[column] == pytest.approx(expected.stats()[column])


def test_alpha_and_depth_are_judged_on_the_whole_array(photo):
    alpha = np.full(photo.shape[:2], 255, np.uint8)
    alpha[:30, :30], alpha[30:60, :30] = 0, 100
    image, result = np.dstack([photo, alpha]), segment_image(photo, 4)
    deep = da.from_array(photo * np.uint16(257), 20)
    assert np.array_equal(
        segment_image(da.from_array(image, 30), 4).labels.compute(), segment_image(image, 4).labels
    )
    assert np.array_equal(result.model.apply(deep).labels.compute(), result.labels)


def test_applying_reads_nothing_until_asked(photo):
    def explode(block):
        raise AssertionError("computed")

    image = da.from_array(photo, (40, 40, 3)).map_blocks(
        explode, meta=np.empty((0, 0, 0), np.uint8)
    )
    assert segment_image(photo, 3).model.apply(image).labels.shape == photo.shape[:2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda image: segment_image(image, min_size=9), "whole image"),
        (lambda image: segment_image(image, init="strided"), "pixel order"),
        (lambda image: segment_image(image).select(1, largest=True), "whole image"),
        (lambda image: segment_image(image, mask=np.ones((2, 2))), "mask is 2×2"),
        (segment_regions, "whole image"),
    ],
)
def test_what_needs_the_whole_image_is_refused(photo, call, message):
    with pytest.raises(SegmentError, match=message):
        call(da.from_array(photo, 50))


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture
def cluster(tmp_path_factory):
    """A scheduler's address and its two worker processes."""
    home = tmp_path_factory.mktemp("cluster")
    common = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        "at.json",
    ]

    def start(role, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *common, *arguments]
        return subprocess.Popen(command, cwd=home, stderr=subprocess.DEVNULL)

    processes = [start("scheduler", "--port", "0")] + [
        start("worker", "--no-nanny", "--nthreads", "1") for _ in range(2)
    ]
    try:
        wait_for(
            lambda: (home / "at.json").exists() and (home / "at.json").read_text().endswith("}")
        )
        address = json.loads((home / "at.json").read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_local_results_even_when_a_worker_dies(run, coffee, cluster):
    address, (victim, _) = cluster
    paths = [
        save(f"in/{n:02}.jpg", np.roll(coffee, 9 * n, axis=n % 3)[::2, ::2]) for n in range(40)
    ]
    for name, where in ("local", []), ("remote", ["--dask", address]):
        assert run("fit", "in", "--features", "rgbxy", "-o", f"{name}.json", *where).status == 0
    assert Path("local.json").read_bytes() == Path("remote.json").read_bytes()
    with Client(address) as client:
        model = fit_images(
            [Path(path).absolute() for path in paths], 4, executor=client.get_executor(pure=False)
        )
        assert naive.same_partition(
            model.apply(da.from_array(coffee, 200)).labels.compute(), model.apply(coffee).labels
        )
    assert np.array_equal(model.centers, fit_images(paths, 4).centers)

    done_at_death = []

    def kill_midway():
        wait_for(lambda: Path("remote/in/05").exists())
        victim.kill()
        done_at_death.append(len(list(Path("remote/in").iterdir())))

    run("in", "-o", "local", "--masks")
    killer = threading.Thread(target=kill_midway)
    killer.start()
    assert run("in", "-o", "remote", "--masks", "--dask", address).status == 0
    killer.join()
    assert done_at_death[0] < 40
    assert contents("remote") == contents("local")


def test_a_cluster_shares_out_the_chunks_of_videos_zarrs_and_slides(
    run, photo, cluster, monkeypatch
):
    ome_zarr("in/a.zarr", photo.transpose(2, 0, 1), "cyx")
    slide("in/b.tif", photo)
    video("in/c.mp4", np.stack([photo[n : n + 48, :64] for n in range(9)]))
    monkeypatch.setattr("segment.io.stored._CHUNK_PIXELS", 64 * 64)
    monkeypatch.setattr("segment.io.video._CHUNK_PIXELS", 64 * 64)
    for name, where in ("local", []), ("remote", ["--dask", cluster[0]]):
        assert run("fit", "in", "-k", 3, "-o", "model.json", *where).status == 0
        assert run("in", "--model", "model.json", "--select", 1, "-o", name, *where).status == 0
        for kind in "ngff.OmeZarr", "slides.Slide", "video.Video":
            monkeypatch.setattr(f"segment.io.{kind}.read", None)  # Only workers may read now.
    assert results("remote") == results("local")


def results(folder):
    """The files below a folder, with each Zarr as its values, since its chunks may differ."""
    files = contents(folder)
    arrays = {name.removesuffix("/.zarray") for name in files if name.endswith("/.zarray")}
    assert arrays
    return {
        name: content
        for name, content in files.items()
        if ".zarr/" not in name and not name.endswith("manifest.json")
    } | {name: zarr.open_array(Path(folder, name))[:].tolist() for name in arrays}


@pytest.mark.parametrize("command", [["in"], ["fit", "in"], ["a.svs"]])
def test_losing_every_worker_is_one_line(run, photo, cluster, monkeypatch, command):
    address, victims = cluster
    start_watching = workers._WatchedCluster.watch

    def kill_and_watch(*arguments):
        for victim in victims:
            victim.kill()
        start_watching(*arguments)

    monkeypatch.setattr(workers, "_WORKERLESS_SECONDS", 0.3)
    monkeypatch.setattr(workers._WatchedCluster, "watch", kill_and_watch)
    for number in range(20):
        save(f"in/{number}.png", photo)
    slide("a.svs", photo)
    finished = run(*command, "--dask", address)
    assert finished.status == 1
    assert "has no working workers" in finished.error


def test_a_scheduler_that_is_gone_is_one_line(run, photo, monkeypatch):
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        finished = run(
            save("a.png", photo), "--dask", "127.0.0.1:{1}".format(*unanswered.getsockname())
        )
    assert "no Dask scheduler answers" in finished.error


def test_memory_and_dask_give_the_same_kind_of_result(photo):
    model = segment_image(photo // 2, 4, features="rgbxy").model
    lazy, expected = model.apply(da.from_array(photo, 40)), model.apply(photo)
    assert type(lazy) is type(expected)
    assert (lazy.n_iter, lazy.converged, lazy.scores) == (0, True, {})
    assert lazy.inertia == pytest.approx(expected.inertia)
    assert np.array_equal(lazy.render("mean").compute(), expected.render("mean"))
    for name, column in expected.stats().items():
        assert np.array_equal(lazy.stats()[name], column)
