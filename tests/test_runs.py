"""Runs that meet trouble: failing inputs, other runs, signals and changed files."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pictures import GREEN, RED, contents, read, save, stripes

from segment import SegmentError, locks
from segment.api import many
from segment.cli.task import ImageTask
from segment.cli.workers import workers_for
from segment.io import writing
from segment.io.folder import MANIFEST, ResultFolder
from segment.io.writing import text_writer

TWO = stripes(RED, GREEN)
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs links and signals")


def edit_manifest(change, folder="outputs/a"):
    path = Path(folder, MANIFEST)
    manifest = json.loads(path.read_text())
    change(manifest)
    path.write_text(json.dumps(manifest))


@pytest.mark.skipif(multiprocessing.get_start_method() != "fork", reason="workers need the mock")
@pytest.mark.parametrize("command", ["in", "fit in", "in/bad.png"])
def test_an_unexpected_exception_fails_only_its_input(run, monkeypatch, command):
    class Unpicklable(Exception):
        pass

    def failing(function):
        def call(*arguments):
            if any(str(argument).endswith("bad.png") for argument in arguments):
                raise Unpicklable("two\nlines")
            return function(*arguments)

        return call

    monkeypatch.setattr(ImageTask, "segment", failing(ImageTask.segment))
    monkeypatch.setattr(many, "load_pixels", failing(many.load_pixels))
    save("in/bad.png", TWO), save("in/good.png", TWO)
    finished = run(*command.split(), "-k", 2)
    assert finished.status == 1
    assert "bad.png: unexpected Unpicklable" in finished.error
    assert Path("outputs/in/good/labels.png").exists() == (command == "in")
    assert Path("model.json").exists() == (command == "fit in")


@posix_only
def test_looping_links_and_impossible_names_fail_alone(run):
    save("in/good.png", TWO)
    Path("in/loop.png").symlink_to("loop.png")
    os.mkfifo("in/pipe.png")
    Path("outputs/in").mkdir(parents=True)
    Path("outputs/in/good").symlink_to("good")
    for command in ["in"], ["fit", "in"]:
        finished = run(*command, "x" * 300 + ".png", "-k", 2)
        assert finished.status == 1
        assert finished.err.count("error:") == 2
        assert "unexpected" not in finished.err
    assert Path("outputs/in/good-png/labels.png").exists()
    assert Path("model.json").exists()


@pytest.mark.parametrize("changed", ["a.png", "mask.png"])
def test_resume_redoes_an_input_that_changed_during_its_fit(run, monkeypatch, changed):
    def segment_and_change(*arguments, segment=ImageTask.segment):
        result = segment(*arguments)
        save(changed, stripes(0, 255, 255))
        return result

    command = save("a.png", stripes(9, 9, 9)), "--mask", save("mask.png", stripes(255, 255, 0))
    with monkeypatch.context() as patch:
        patch.setattr(ImageTask, "segment", segment_and_change)
        run(*command)
    stale = read("outputs/a/labels.png")
    run(*command, "--resume")
    assert (read("outputs/a/labels.png") != stale).any()


@pytest.mark.parametrize(
    "damage",
    [
        lambda: Path("outputs/a/labels.png").write_bytes(b""),
        lambda: Path("outputs/a/mean.png").unlink(),
        lambda: edit_manifest(lambda manifest: manifest.update(report={"a": 1})),
        lambda: edit_manifest(lambda manifest: manifest["report"]["clusters"][0].update(pixels=1)),
        lambda: edit_manifest(lambda manifest: manifest.pop("checksum")),  # As in older results
        lambda: writing.lock_of(Path("outputs/a", MANIFEST)).touch(),
    ],
)
def test_resume_redoes_a_result_that_is_not_as_written(run, damage):
    first, before = run(save("a.png", TWO), "-k", 2), contents("outputs")
    damage()
    assert run("a.png", "-k", 2, "--resume")[:2] == first[:2]
    assert contents("outputs") == before


@posix_only
@pytest.mark.parametrize(
    "name", ["./labels.png", "labels.png/", "here/labels.png", "", ".", "here", "\0", MANIFEST]
)
def test_another_name_for_a_new_file_does_not_remove_it(run, name):
    run(save("a.png", TWO))
    before = contents("outputs")
    Path("outputs/a/here").symlink_to(".")
    edit_manifest(lambda manifest: manifest["files"].append(name))
    assert run("a.png").status == 0
    Path("outputs/a/here").unlink()
    assert contents("outputs") == before


def test_writers_of_one_folder_take_turns(tmp_path):
    def write(number):
        names = "labels", f"masks/{number}"
        ResultFolder(tmp_path).write(dict.fromkeys(names, text_writer(str(number))), {}, {})
        with writing.sole_writer(tmp_path / "summary"):
            writing.write_whole(tmp_path / "summary", text_writer(str(number)))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, range(40)))
    left = contents(tmp_path)
    assert left.keys() == {"labels", f"masks/{int(left['labels'])}", "summary", MANIFEST}


def test_a_result_spares_a_file_that_is_being_written_nearby(tmp_path):
    for path in tmp_path / "model", tmp_path / "below/model":
        with writing.sole_writer(path):
            writing.write_whole(path, lambda _: ResultFolder(tmp_path).write({}, {}, {}))
    assert contents(tmp_path).keys() == {"model", "below/model", MANIFEST}


def test_a_folder_that_another_run_holds_or_took_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "_PATIENCE_SECONDS", 0.05)
    first, second = (ResultFolder(tmp_path / "a", tmp_path / name) for name in ("a.png", "a.jpg"))
    with writing.sole_writer(first.path / MANIFEST), pytest.raises(SegmentError, match="still"):
        first.write({}, {}, {})
    first.write({}, {}, {})
    with pytest.raises(SegmentError, match="for another input"):
        second.write({}, {}, {})


def test_the_next_run_clears_up_after_a_killed_one(run):
    script = """
import os, pathlib
from segment.io.folder import ResultFolder
files = {"labels.png": id, "frames/0.png": id, "masks/1.png": lambda file: os._exit(9)}
ResultFolder(pathlib.Path("outputs/a")).write(files, {}, {})
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert len(contents("outputs/a")) == 4  # Three drafts and the lock
    run(save("a.png", TWO))
    left = {path.name for path in Path("outputs/a").iterdir()}
    assert left == {"labels.png", "mean.png", "clusters.csv", MANIFEST}


def write_for_ever(folder, is_deaf):
    def write(file):
        if is_deaf:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        (folder.parent / "started").touch()
        for _ in range(2000):
            time.sleep(0.01)
        (folder.parent / "finished").touch()

    ResultFolder(folder).write({"labels.png": write}, {}, {})


@pytest.mark.parametrize("is_deaf", [False, True])
def test_ctrl_c_stops_the_images_in_progress(tmp_path, monkeypatch, is_deaf):
    def interrupt():
        with workers_for(3, 1, None, None, print) as workers:
            tasks = [
                workers.executor.submit(write_for_ever, tmp_path / name, is_deaf) for name in "abc"
            ]
            while not ((tmp_path / "started").exists() or tasks[0].done()):
                time.sleep(0.01)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupt()
    assert set(os.listdir(tmp_path)) == {"started", *"a" * is_deaf}  # noqa: PTH208


@pytest.mark.parametrize(
    ("arguments", "pointer"),
    [
        ("region a.png -n 3", "'segment regions'"),
        ("Tabel a.png", "'segment table'"),
        ("-k 3 fit a.png", "'segment fit'"),
        ("compil", "'segment compile'"),
        ("a.png -o out.PNG", "-o takes a folder"),
        ("regions a.png -o a.png", "-o takes a folder"),
        ("table a.png -o out.csv", "-o takes a folder"),
        ("fit a.png -o out.png", "model.json"),
    ],
)
def test_a_slip_gets_a_pointer_to_what_was_meant(run, arguments, pointer):
    save("a.png", TWO)
    finished = run(*arguments.split())
    assert finished.status == 2
    assert pointer in finished.error
    assert contents(".").keys() == {"a.png"}


def test_names_that_only_look_like_slips_work(run):
    save("region/a.png", TWO)
    for output in "out.png/", "out.png", "v1.2":
        assert run("region", "-o", output).status == 0
    assert "No such file" in run("table.png").error


@posix_only
def test_workers_start_with_ctrl_c_held_back_and_their_parent_does_not():
    """Or a worker that is still importing would print a traceback."""
    with workers_for(1, 1, None, None, print) as workers:
        blocked = workers.executor.submit(signal.pthread_sigmask, signal.SIG_BLOCK, []).result()
    assert signal.SIGINT in blocked - signal.pthread_sigmask(signal.SIG_BLOCK, [])
