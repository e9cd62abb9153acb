"""`segment` on one image: what it prints and writes, and what it never touches."""

import errno
import json
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest
from pictures import GREEN, RED, contents, read, read_csv, save, stripes
from PIL import Image, ImageSequence

from segment import SegmentError, segment_image
from segment.results import files

ALWAYS = {"labels.png", "mean.png", "clusters.csv", "segment-manifest.json"}


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_the_default_run(run, photo):
    finished, expected = run(save("a.png", photo)), segment_image(photo)
    assert set(contents("outputs/a")) == ALWAYS
    assert np.array_equal(read("outputs/a/labels.png"), expected.labels)
    assert np.array_equal(read("outputs/a/labels.png", "RGB"), expected.render())
    assert np.array_equal(read("outputs/a/mean.png", "RGB"), expected.render("mean"))
    rows = read_csv("outputs/a/clusters.csv")
    assert [float(row["red"]) for row in rows] == pytest.approx(expected.stats()["red"])
    printed = [line.split(maxsplit=4) for line in finished.out.splitlines()[1:]]
    assert printed == [
        [
            row["id"],
            row["color"],
            f"{int(row['pixels']):,}",
            f"{float(row['percent']):.2f}",
            shade,
        ]
        for row, shade in zip(rows, expected.legend.shades, strict=True)
    ]


def test_json_has_the_rows_of_the_csv(run):
    image = np.dstack([stripes(RED, GREEN, RED), stripes(255, 255, 0)])
    report = json.loads(run(save("a.png", image), "--colors", "red,lime,blue", "--json").out)
    clusters = report.pop("clusters")
    assert report == {
        "input": "a.png",
        "width": 30,
        "height": 12,
        "n_iter": 1,
        "converged": True,
        "inertia": 0,
        "excluded": 120,
    }
    as_text = [
        {name: "" if cell is None else str(cell) for name, cell in row.items()} for row in clusters
    ]
    assert as_text == read_csv("outputs/a/clusters.csv")
    assert [row["x"] for row in clusters] == [4.5, 14.5, None]
    for name in "labels.png", "mean.png":
        assert read(f"outputs/a/{name}", "RGBA")[0, ::10, 3].tolist() == [255, 255, 0]


def test_every_optional_file(run, photo):
    flags = "--frames --gif --figure --overlay --masks --ids"
    flags += " --select 2 --select #ffffff --largest --fill-holes"
    assert run(save("a.png", photo), "-k", 3, "--tol", 0, *flags.split(), "-o", "out").status == 0
    expected = segment_image(photo, 3, tol=0)
    frames = list(expected.frames())
    assert np.array_equal([read(path) for path in sorted(Path("out/a/frames").iterdir())], frames)
    with Image.open("out/a/iterations.gif") as gif:
        assert gif.info["loop"] == 0
        assert np.array_equal(
            [frame.convert("RGB") for frame in ImageSequence.Iterator(gif)],
            expected.palette[frames],
        )
    assert np.array_equal(read("out/a/ids.png", "L"), expected.labels)
    assert np.array_equal(read("out/a/masks/3.png"), (expected.labels == 3) * 255)
    assert np.array_equal(read("out/a/overlay.png"), expected.render("overlay"))
    selection = expected.select(2, 3, largest=True, fill_holes=True)
    assert np.array_equal(read("out/a/selection.png") > 0, selection)
    assert np.array_equal(
        read("out/a/cutout.png"), np.dstack([photo, selection * 255]) * selection[..., None]
    )
    figure_colors = {tuple(color) for color in read("out/a/figure.png", "RGB").reshape(-1, 3)[::7]}
    assert figure_colors >= {tuple(color) for color in expected.palette[1:]}


def test_over_255_clusters_are_sixteen_bit(run, photo):
    assert run(save("a.png", photo), "-k", 300, "--max-iter", 1, "--gif").status == 0
    expected = segment_image(photo, 300, max_iter=1)
    assert np.array_equal(read("outputs/a/labels.png"), expected.labels)
    assert np.array_equal(read("outputs/a/mean.png"), expected.render("mean"))
    run(save("b.png", stripes(RED, GREEN)), "-k", 300, "--init", "mean-std")
    with Image.open("outputs/b/labels.png") as image:
        assert image.mode == "P"


@pytest.mark.parametrize("flags", [(), ("--smooth", 1)])
def test_all_starts_are_compared_on_a_sheet(run, photo, flags):
    finished = run(save("a.png", photo), "-k", 4, "--init", "all", *flags)
    assert "the best of 7 strategies" in finished.err
    assert Image.open("outputs/a/candidates.png").width > 3 * photo.shape[1]


def test_auto_says_what_it_chose_and_shows_the_candidates(run):
    assert "chose k=3" in run(save("a.png", stripes(0, 90, 255)), "-k", "auto").err
    assert read("outputs/a/candidates.png").shape[1] > 1000


def test_a_rerun_leaves_nothing_stale_and_nothing_foreign_is_touched(run, photo):
    run(save("a.png", photo), "--frames", "--masks", "--gif")
    for name in "notes.txt", "frames/999.png":
        Path("outputs/a", name).write_text("mine")
    run("a.png", "-k", 2, "--max-iter", 1, "--frames", "--masks")
    new = {"frames/000.png", "frames/001.png", "masks/1.png", "masks/2.png"}
    assert set(contents("outputs/a")) == ALWAYS | new | {"notes.txt", "frames/999.png"}
    run("a.png")
    assert not Path("outputs/a/masks").exists()


def test_a_foreign_file_with_one_of_our_names_is_kept(run, photo):
    run(save("a.png", photo))
    Path("outputs/a/overlay.png").write_text("mine")
    before = contents("outputs")
    assert "overlay.png is not ours" in run("a.png", "--overlay").error
    assert contents("outputs") == before


def test_a_folder_of_the_users_images_is_not_taken_over(run, photo):
    save("a/labels.png", photo)
    run(save("a.png", photo), "-o", ".")
    assert set(contents("a")) == {"labels.png"}
    assert set(contents("a-png")) == ALWAYS


def test_a_mask_from_the_last_result_survives(run, photo):
    run(save("a.png", photo), "-k", 2, "--masks")
    before = contents("outputs/a")
    assert run("a.png", "--mask", "outputs/a/masks/1.png").status == 0
    assert contents("outputs/a") == before


def test_a_manifest_cannot_reach_outside_its_folder(run, photo):
    run(save("a.png", photo))
    manifest = Path("outputs/a/segment-manifest.json")
    edited = json.loads(manifest.read_text())
    edited["files"] += ["../../a.png", str(Path("a.png").absolute())]
    manifest.write_text(json.dumps(edited))
    assert run("a.png").status == 0
    assert Path("a.png").exists()


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (KeyboardInterrupt(), "interrupted"),
        (OSError(errno.ENOSPC, "No space left on device"), "No space left"),
    ],
)
def test_a_failed_write_leaves_the_last_result_whole(run, photo, monkeypatch, failure, message):
    def failing_halfway(make):
        def write(file):
            file.write(make()[:20])
            raise failure

        return write

    run(save("a.png", photo))
    before = contents("outputs")
    monkeypatch.setattr(files, "bytes_writer", failing_halfway)
    finished = run("a.png", "-k", 3, "--masks")
    assert finished.status != 0
    assert message in finished.error
    assert contents("outputs") == before


def test_no_camera_metadata_is_copied(run, photo):
    exif = Image.Exif()
    exif[0x010F] = "SecretCam"
    exif.get_ifd(0x8825)[2] = (48.0, 51.0, 0.0)
    run(save("a.jpg", photo, exif=exif), "--overlay", "--select", 1, "--gif")
    for data in contents("outputs").values():
        assert b"SecretCam" not in data
        assert b"eXIf" not in data


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-k 0", "-k must be a whole number from 1 to 65,535"),
        ("-k many", "-k must be a number or 'auto'"),
        ("--features rgbq", "--features takes letters"),
        ("--init best", "--init must be one of k-means++"),
        ("--seed -1", "--seed must be"),
        ("--colors red,blue -k 3", "2 starting centres"),
        ("--colors red --init first", "--colors are the starting centres"),
        ("--largest", "add --select"),
        ("--select blurple", "not a colour"),
        ("--mask none.png", "does not exist"),
        ("--colour red", "No such option"),
        (". --show", "--show takes one image"),
    ],
)
def test_wrong_usage_is_one_line(run, photo, arguments, message):
    finished = run(save("a.png", photo), *arguments.split())
    assert finished.status == 2
    assert message in finished.error
    assert not Path("outputs").exists()


def test_a_missing_file_is_one_line(run):
    assert run("none.jpg") == (1, "", "segment: error: none.jpg: No such file or directory\n")


@pytest.mark.parametrize(
    "name", ["commands:images", "commands:regions", "commands:fit", "cut:cut", "table:table"]
)
def test_help_has_every_flag_under_a_heading(name):
    command = pkgutil.resolve_name(f"segment.cli.{name}")
    text = command.get_help(click.Context(command, **command.context_settings))
    flags = [flag.opts[0] for flag in command.params if isinstance(flag, click.Option)]
    assert [flag for flag in flags if not re.search(rf"^  {flag}\b", text, re.MULTILINE)] == []
    assert command.callback.__doc__.splitlines()[0] in " ".join(text.split())
    assert text.index("\nCommon:") < text.index("\nThe run:")


@pytest.mark.parametrize("words", [[], ["fit"], ["cut"], ["palette"], ["regions"], ["table"]])
def test_the_short_help_is_a_screenful_that_leads_to_the_rest(run, words):
    brief, full = run(*words, "-h")[1], run(*words, "--help")[1]
    assert len(brief.splitlines()) <= 42
    assert brief.endswith("--help lists every option.\n")
    assert "--threads" in full
    assert "--threads" not in brief


def test_help_and_version_load_nothing_heavy():
    finished = python("-X", "importtime", "-m", "segment", "--help")
    assert "Examples:" in finished.stdout
    loaded = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"numba", "matplotlib", "skimage", "numpy", "pandas"}
    assert python("-m", "segment", "--version").stdout.startswith("segment 0.")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has no display without these")
def test_show_without_a_display_says_so_and_still_writes(run, photo):
    finished = python(
        "-m",
        "segment",
        save("a.png", photo),
        "--show",
        DISPLAY="",
        WAYLAND_DISPLAY="",
        MPLBACKEND="",
    )
    assert finished.returncode == 0
    assert "no display" in finished.stderr
    assert set(contents("outputs/a")) == ALWAYS


def test_a_result_saves_what_the_command_writes(run, photo):
    run(save("a.png", photo), "-k", 3, "--gif", "--masks", "--select", "@9,5", "--invert")
    segment_image(photo, 3).save("mine", gif=True, masks=True, select=(9, 5), invert=True)
    saved, written = contents("mine"), contents("outputs/a")
    del saved["segment-manifest.json"], written["segment-manifest.json"]
    assert saved == written


def test_saving_among_the_users_images_neither_replaces_nor_hides_them(run, photo):
    save("in/overlay.png", photo)
    result = segment_image(photo, 3)
    with pytest.raises(SegmentError, match="not ours"):
        result.save("in", overlay=True)
    result.save("in", masks=True, select=[1, 2])
    (line,) = run("in").out.splitlines()
    assert line == f"{Path('in/overlay.png')}: 8 ids in {Path('outputs/in/overlay')}"


def test_after_compiling_ahead_the_usual_jobs_load_no_compiler(run, coffee):
    assert run("compile").status == 0
    save("a.jpg", coffee)
    jobs = (
        "a.jpg --gif",
        "a.jpg --features rgbxy",
        "regions a.jpg",
        "fit a.jpg",
        "a.jpg --model model.json",
    )
    for job in jobs:
        finished = python("-X", "importtime", "-m", "segment", *job.split())
        assert finished.returncode == 0
        loaded = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
        assert loaded & {"numpy", "numba"} == {"numpy"}, job
