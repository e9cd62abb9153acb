"""Many images in one run."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from pictures import GREEN, RED, contents, read, read_csv, save, stripes

from segment.io.folder import MANIFEST
from segment.io.writing import sole_writer

TWO = stripes(RED, GREEN)


def result_folders(root="outputs"):
    return {path.parent.relative_to(root).as_posix() for path in Path(root).rglob("labels.png")}


def test_only_images_are_taken_and_subfolders_are_mirrored(run):
    for name in "in/a.jpg", "in/B.JPG", "in/deep/c.png":
        save(name, TWO)
    for name in ".DS_Store", "Thumbs.db", "._a.jpg", "notes.txt":
        Path("in", name).write_bytes(b"junk")
    finished = run("in", "-k", 2, "--json")
    assert finished.status == 0
    assert result_folders() == {"in/a", "in/B", "in/deep/c"}
    names = [json.loads(line)["input"] for line in finished.out.splitlines()]
    summary = read_csv("outputs/summary.csv")
    assert [row.pop("input") for row in summary] == [name for name in names for _ in range(2)]
    assert summary[-2:] == read_csv("outputs/in/deep/c/clusters.csv")


def test_bad_files_are_named_and_passed_over(run, photo):
    whole = Path(save("in/good.jpg", photo)).read_bytes()
    Path("in/cut.jpg").write_bytes(whole[:1500])
    Path("in/empty.png").touch()
    for command in ["in"], ["fit", "in"]:
        finished = run(*command)
        assert finished.status == 1
        assert "cut.jpg: the image is damaged" in finished.err
        assert "empty.png: the file is empty" in finished.err
    assert result_folders() == {"in/good"}
    assert Path("model.json").exists()


def test_equal_names_get_separate_results_that_stay_theirs(run):
    names = ["x/a.jpg", "x/a.png", "y/a.jpg", "z/a.jpg"]
    for level, name in enumerate(names):
        save(name, stripes(50 * level))
    for order in names, names[::-1], names[2:3]:
        run(*order, "-k", 1)
        assert result_folders() == {"a", "a-png", "a-jpg", "a-2"}
        assert read("outputs/a-jpg/mean.png", "L")[0, 0] == 100


def test_a_subfolder_named_like_an_image_does_not_land_in_its_result(run):
    save("in/a.png", TWO)
    save("in/a/masks.png", TWO)
    run("in", "-k", 2, "--masks")
    assert result_folders() == {"in/a-png", "in/a/masks"}


@pytest.mark.parametrize("output", ["outputs", "."])
def test_our_outputs_never_become_inputs(run, output):
    save("a.png", TWO)
    save("outputs/mine/labels.png", TWO)
    inputs = contents(".")
    run(".", "-k", 2, "-o", output)
    first = contents(".")
    assert len(run(".", "-k", 2, "-o", output).out.splitlines()) == 2
    assert contents(".") == first
    assert first.items() >= inputs.items()


def test_odd_names_work_and_stay_text(run):
    names = ["two words.png", "照片.png", "=1+1.png", "@home.png"]
    assert run(*(save(name, TWO) for name in names), "-k", 1).status == 0
    assert [row["input"] for row in read_csv("outputs/summary.csv")] == [
        *names[:2],
        "'=1+1.png",
        "'@home.png",
    ]


def test_summary_joins_grey_and_colour_and_spares_a_foreign_file(run):
    Path("outputs").mkdir()
    Path("outputs/summary.csv").write_text("mine")
    run(save("a.png", stripes(7)), save("b.png", stripes(RED)), "-k", 1)
    assert Path("outputs/summary.csv").read_text() == "mine"
    assert [(row["gray"], row["red"]) for row in read_csv("outputs/summary-2.csv")] == [
        ("7.0", ""),
        ("", "255.0"),
    ]


def test_a_folder_without_images_is_said(run):
    Path("in").mkdir()
    assert "no images" in run("in").error


def test_one_model_gives_one_meaning_to_each_id(run, photo):
    save("in/a.png", photo)
    save("in/mirror.png", photo[:, ::-1])
    assert run("fit", "in", "-k", 5, "-o", "m.json").status == 0
    tifffile.imwrite("in/bands.tif", photo[..., [0, 1, 2, 0, 1]], planarconfig="contig")
    assert "bands.tif: the image has 5 channels" in run("in", "--model", "m.json").error
    assert np.array_equal(
        read("outputs/in/a/labels.png", "RGB"), read("outputs/in/mirror/labels.png", "RGB")[:, ::-1]
    )
    assert "-k is fixed by the model" in run("in", "--model", "m.json", "-k", 8).error
    assert "is not a model" in run("fit", "in", "-o", "in/a.png").error


def test_resume_redoes_only_what_changed(run, photo):
    def written():
        return {name: Path(f"outputs/in/{name}/labels.png").stat().st_ino for name in "abc"}

    for name in "abc":
        save(f"in/{name}.png", photo)
    run("in")
    before = written()
    save("in/b.png", photo[::-1])
    Path("outputs/in/c/mean.png").unlink()
    run("in", "--resume")
    assert [written()[name] == before[name] for name in "abc"] == [True, False, False]
    run("in", "--resume", "-k", 3)
    assert len(read_csv("outputs/summary.csv")) == 9


# Windows has only Ctrl-C for a whole console, and its SIGTERM kills at once.
@pytest.mark.parametrize(
    "stop", [signal.SIGTERM] if sys.platform == "win32" else [signal.SIGINT, signal.SIGKILL]
)
def test_a_run_stopped_halfway_and_resumed_equals_an_unbroken_one(run, coffee, stop):
    for number in range(40):
        save(f"in/{number}.jpg", np.roll(coffee, 9 * number, axis=0))
    run("in", "-o", "whole", "--masks")
    command = [sys.executable, "-m", "segment", "in", "-o", "parts", "--masks"]
    with (
        sole_writer(Path("parts/in/9", MANIFEST)),  # So it cannot finish the last image first
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as process,
    ):
        for _ in range(5):
            process.stdout.readline()
        process.send_signal(stop)
        assert "Traceback" not in process.communicate(timeout=60)[1]  # Workers hold the pipes too.
    assert 5 <= len(result_folders("parts")) < 40
    assert run("in", "-o", "parts", "--masks", "--resume").status == 0
    assert contents("parts") == contents("whole")
