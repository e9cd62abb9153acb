"""What may be replaced: only a file that we wrote and is unchanged, and a result only whole."""

import json
import os
import shutil
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import tifffile
from pictures import BLUE, GREEN, RED, contents, read_csv, save, stripes
from PIL import Image

from segment import SegmentError, SegmentWarning, cut_out, load_model, segment_image
from segment.cli.run import ImageRun
from segment.io.folder import MANIFEST
from segment.io.ownership import OwnFiles

THREE = stripes(RED, GREEN, BLUE)
RELEASED = Path(__file__).parent / "data/release-0.3"
OLD, NEW = ("a.png", "-k", 3, "--masks"), ("a.png", "-k", 2, "--select", 1, "--frames")


def edit(path):
    """Change one byte, and neither the file's size nor its time."""
    path, status = Path(path), Path(path).stat()
    path.write_bytes(edited := b"X" + path.read_bytes()[1:])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    return edited


def fail_at_rename(patch, number, failure, is_after=False):
    """Raise `failure` before or after the rename of this number, counted from 0."""
    calls = count()

    def failing(rename):
        def call(source, target):
            is_it = "outputs" in str(target) and next(calls) == number
            if is_after or not is_it:
                rename(source, target)
            if is_it:
                raise failure

        return call

    for name in "rename", "replace":
        patch.setattr(os, name, failing(getattr(os, name)))


@pytest.fixture
def results(run):
    """The contents of the old result, which is in outputs/, and of the new one."""
    save("a.png", THREE)
    run(*NEW, "-o", "new"), run(*OLD, "-o", "old")
    shutil.copytree("old", "outputs")
    return contents("old"), contents("new")


@pytest.mark.parametrize("flags", [[], ["--resume"]])
@pytest.mark.parametrize("name", ["clusters.csv", "masks/2.png"])
def test_an_edited_file_is_not_overwritten(run, results, name, flags):
    edit(f"outputs/a/{name}")
    before = contents("outputs")
    assert f"{Path(name)} has changed" in run(*OLD, *flags).error
    assert contents("outputs") == before
    Path("outputs/a", name).unlink()
    assert run(*OLD, *flags).status == 0
    assert contents("outputs") == results[0]


def test_an_edited_file_is_not_removed_and_is_said_to_be_old(run, results):
    edited = edit("outputs/a/masks/2.png")
    assert "2.png has changed since we wrote it, so it is kept" in run(*NEW).err
    assert contents("outputs") == results[1] | {"a/masks/2.png": edited}


@pytest.mark.parametrize(
    ("failure", "is_after", "message"),
    [
        (KeyboardInterrupt(), False, "interrupted"),
        (KeyboardInterrupt(), True, "interrupted"),
        (PermissionError(13, "Permission denied"), False, "; close "),
    ],
)
def test_trouble_at_any_rename_leaves_one_whole_result(
    run, results, monkeypatch, failure, is_after, message
):
    n_renames = len(results[0]) + len(results[1]) - 1  # The manifest takes one.
    for number in range(n_renames):
        with monkeypatch.context() as patch:
            fail_at_rename(patch, number, failure, is_after)
            assert message in run(*NEW).error
        assert contents("outputs") == results[is_after and number == n_renames - 1]
        assert len(list(Path("outputs/a").glob("*/"))) == 1  # Only masks/ or frames/


@pytest.mark.parametrize("is_first", [False, True])
def test_a_run_killed_at_any_rename_mixes_nothing_and_is_undone(
    run, results, monkeypatch, is_first
):
    old, new = results
    for number in range(len(new) if is_first else len(old) + len(new) - 1):
        if is_first:
            shutil.rmtree("outputs")
        with monkeypatch.context() as patch:
            fail_at_rename(patch, number, KeyboardInterrupt())
            patch.setattr(OwnFiles, "_settle", lambda _: None)  # A killed run tidies nothing.
            run(*NEW)
        shown = {item for item in contents("outputs").items() if "segment-" not in item[0]}
        assert shown <= old.items() or shown <= new.items()
        assert run(*OLD, "--resume").status == 0
        run(*OLD)
        assert contents("outputs") == old


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows locks an open file")
@pytest.mark.parametrize("name", ["labels.png", "mean.png", "masks/3.png", MANIFEST])
def test_a_file_that_is_open_is_named_and_the_result_stays(run, results, name):
    with Path("outputs/a", name).open("rb"):
        assert f"close {Path(name).name}" in run(*NEW).error
    assert contents("outputs") == results[0]


@pytest.mark.parametrize(
    "result_of",
    [
        lambda: segment_image("out/cutout.png", 1),
        lambda: segment_image(Image.open("out/../out/cutout.png"), 1),
        lambda: segment_image(THREE, 1, mask="out/selection.png"),
        lambda: segment_image(THREE, marks="out/ids.png"),
        lambda: segment_image(THREE, 2).model.apply(Path("out/cutout.png")),
        lambda: segment_image("out/masks", 2),
    ],
)
def test_save_spares_the_files_that_its_result_is_from(run, result_of):
    segment_image(THREE, 3).save("out", select=2, ids=True, masks=True)
    result, before = result_of(), contents("out")
    with pytest.warns(SegmentWarning, match="is an input, so it is kept") as notices:
        result.save("out")
    for notice in notices:
        path = Path(str(notice.message).split()[0])
        assert path.read_bytes() == before[path.relative_to("out").as_posix()]


def test_save_does_not_overwrite_its_input(run, photo):
    cut_out(photo, box=(20, 10, 120, 90)).save("out")
    before = contents("out")
    with pytest.raises(SegmentError, match=r"cutout\.png is an input"):
        cut_out("out/cutout.png", box=(30, 20, 100, 80)).save("out")
    assert contents("out") == before


@pytest.fixture
def released(run):
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True, copy_function=shutil.copyfile)


def test_what_the_last_release_wrote_is_still_ours(run, released):
    for output in "out", "fresh":
        assert run("in", "-k", 1, "-o", output, "--jobs", 1).status == 0
    assert contents("out") == contents("fresh")
    assert run("fit", "in", "-k", 1).status == 0
    assert len(load_model("model.json").centers) == 1


@pytest.mark.parametrize("is_whole", [False, True])
def test_an_edited_result_of_the_last_release_is_kept(run, released, is_whole):
    edited, time = edit("out/in/a/clusters.csv"), Path("out/in/a", MANIFEST).stat().st_mtime
    if not is_whole:
        Path("out/in/a/mean.png").unlink()
    newer = "selection.png" if is_whole else "clusters.csv"  # Copying leaves any times.
    for path in set(Path("out/in/a").iterdir()) - {Path("out/in/a", MANIFEST)}:
        os.utime(path, (time, time + (60 if path.name == newer else -60)))
    assert "clusters.csv has changed" in run("in", "-k", 2, "-o", "out", "--jobs", 1).error
    assert Path("out/in/a/clusters.csv").read_bytes() == edited


@pytest.mark.parametrize("is_released", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(b"\r\n", b",notes\r\n", 1),
        lambda text: text.replace(b",39,", b",40,"),
        lambda text: text + b"total,,,96\r\n",
    ],
)
def test_an_edited_table_is_kept(run, released, change, is_released):
    command = "in", "-k", 2, "-o", "out", "--jobs", 1
    if not is_released:
        run(*command)
    table = Path("out/summary.csv")
    table.write_bytes(edited := change(table.read_bytes()))
    for _ in range(2):
        assert "summary-2.csv" in run(*command).err
    assert table.read_bytes() == edited
    assert {path.name for path in Path("out").glob("*.csv")} == {"summary.csv", "summary-2.csv"}


def test_no_table_outlasts_the_results_that_it_sums_up(run, released, monkeypatch):
    def tables():
        return {path.stem for path in Path("outputs").glob("*.csv")}

    def interrupt(*_):
        raise KeyboardInterrupt

    run("in", "-k", 2, "--select", 2, "--objects", "--jobs", 1)
    assert tables() == {"summary", "selected", "objects"}
    run("in", "-k", 2, "--jobs", 1)
    assert tables() == {"summary"}
    monkeypatch.setattr(ImageRun, "_report_line", interrupt)
    assert run("in", "-k", 1, "--jobs", 1).status == 130
    assert not tables()


def test_negative_numbers_stay_numbers_and_formulas_stay_text(run, released):
    run("in", "-k", 2, "--select", 2, "--objects", "--jobs", 1)
    assert [float(row["gray"]) for row in read_csv("outputs/objects.csv")] == [-100, -300]
    classes = ["-1", "-2.5e-3", "-1+A1", "-x"]
    lines = (f"{number},{name}\n" for number, name in enumerate(classes * 2))
    Path("t.csv").write_text("size,kind\n" + "".join(lines))
    run("table", "t.csv", "-k", 2, "--classes", "kind")
    written = {row["class"] for row in read_csv("outputs/t/confusion.csv")}
    assert written == {"-1", "-2.5e-3", "'-1+A1", "'-x"}


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace('"leaf"', '"weed"'),
        lambda text: json.dumps(json.loads(text) | {"note": "for the 2024 plots"}),
        lambda text: "How to read a segment-model file",
    ],
)
def test_a_model_is_replaced_until_it_is_edited(tmp_path, change):
    path = tmp_path / "model.json"
    for k in 2, 3:
        (model := segment_image(THREE, k).merge({"leaf": 1}).model).save(path)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))  # As git may on Windows
    model.save(path)
    path.write_text(edited := change(path.read_text()))
    with pytest.raises(SegmentError, match="so it is kept"):
        model.save(path)
    assert path.read_text() == edited
    assert contents(tmp_path).keys() == {"model.json"}


def test_resume_notices_slices_in_another_order(run):
    for number in range(3):
        save(f"stack/{number}.png", stripes(0, 100 + 50 * number))
    run("stack", "--stack", "-k", 4)
    Path("stack/0.png").rename("stack/9.png")
    run("stack", "--stack", "-k", 4, "--resume")
    assert np.array_equal(tifffile.imread("outputs/stack/labels.tif")[:, 0, -1], [3, 4, 2])
