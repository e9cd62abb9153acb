"""Windows and containers, by way of mocks."""

import os
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
from pictures import save, stripes

from segment import cores
from segment.cli import main, workers
from segment.filters import pca
from segment.notices import Listener, listening
from segment.options import thread_count
from segment.threads import for_each, mapped

WINDOWS = SimpleNamespace(platform="win32")


def test_windows_wildcards_are_expanded(run, monkeypatch):
    for name in "in[1]/b.png", "in[1]/a.png", "in[1]/c.jpg", "in1/d.png":
        save(name, stripes(7))
    assert sys.platform == "win32" or run("in[1]/*.png").status == 1
    monkeypatch.setattr(main, "sys", WINDOWS)
    lines = run("in[1]/*.png", "in[1]/?.jpg").out.splitlines()
    assert [line[6:11] for line in lines] == ["a.png", "b.png", "c.jpg"]
    assert "*.tif" in run("*.tif").error


def test_windows_finds_the_same_eigenvectors_on_several_threads(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(40, 4, 100, 33))
    covariances = rows.mT @ rows
    variances, axes = np.linalg.eigh(covariances)
    monkeypatch.setattr(pca, "sys", WINDOWS)
    own_variances, own_axes = zip(*mapped(pca.eigh, covariances, 2), strict=True)
    np.testing.assert_allclose(own_variances, variances)
    np.testing.assert_allclose(np.abs((own_axes * axes).sum(axis=-2)), 1)


def test_any_name_is_printed_to_redirected_output(run):
    save("in/写真.png", stripes(7))
    finished = subprocess.run(
        [sys.executable, "-m", "segment", "in"],
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert finished.returncode == 0
    assert "写真.png".encode() in finished.stdout


@pytest.mark.parametrize("jobs", [None, 100])
def test_windows_gets_no_more_workers_than_it_can_wait_for(monkeypatch, jobs):
    monkeypatch.setattr(workers, "sys", WINDOWS)
    with workers.workers_for(500, jobs, None, 64, print) as started:
        assert started.executor._max_workers == 61


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "9000000 100000"}, 64),
        ("0::/a/b", {"a/b/cpu.max": "800000 100000", "a/cpu.max": "10000 100000"}, 1),
        (
            "5:cpuset:/\n4:cpu,cpuacct:/docker/1f\n0::/",
            {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "50000"},
            4,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ("", {}, 64),
    ],
)
def test_a_cpu_quota_limits_threads_and_workers(tmp_path, monkeypatch, membership, files, expected):
    for name, text in (files | {"own": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cores, "_MEMBERSHIPS", tmp_path / "own")
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "_quotas", cores._quotas.__wrapped__)
    assert (thread_count(None), thread_count(70)) == (expected, 70)
    with workers.workers_for(60, None, None, None, print) as started:
        assert started.executor._max_workers == min(expected, 60)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_listener_that_raises_stops_the_work_on_tiles(threads):
    def cancel(task, done, total):
        raise KeyboardInterrupt

    seen = []
    with listening(Listener(progress=cancel)), pytest.raises(KeyboardInterrupt):
        for_each(lambda item: (seen.append(item), time.sleep(0.01)), range(1000), threads)
    assert len(seen) < 1000
