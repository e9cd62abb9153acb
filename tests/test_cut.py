"""Cut-outs, through the library and the command."""

import io
import json
import warnings
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import segment
from benchmarks.cutout_objects import measured_cases
from segment import InputError, OptionError, cut_out

RED, GREEN = np.array([200, 40, 60]), np.array([30, 170, 70])
BOX = 25, 15, 135, 105


def disc(zoom=1, blur=0.0):
    """A noisy red disc on green, 160×120, and how much of each pixel it covers."""
    y, x = np.indices((120 * zoom, 160 * zoom)) + 0.5
    cover = (40 * zoom - np.hypot(x - 80 * zoom, y - 60 * zoom) + 0.5).clip(0, 1)
    cover = ndimage.gaussian_filter(cover, blur)
    noise = np.random.default_rng(0).normal(0, 2, (*cover.shape, 3))
    return (GREEN + cover[..., None] * (RED - GREEN) + noise).astype(np.uint8), cover


DISC, COVER = disc()
STROKES = np.zeros(COVER.shape, np.uint8)
STROKES[58:61, 60:100], STROKES[5:8, 10:150] = 1, 2
LAYER = np.array([[0, 0, 0, 0], [20, 180, 70, 255], [240, 30, 30, 255]], np.uint8)[STROKES]


def iou(mask, truth):
    return (mask & truth).sum() / (mask | truth).sum()


@pytest.mark.parametrize(
    "hints",
    [
        {},
        {"box": BOX},
        {"box": (0, 0, 160, 120)},
        {"keep": [(80, 60)]},
        {"keep": (80, 60), "drop": np.array([[3, 3]])},
        {"drop": [(3, 3)]},
        {"marks": STROKES},
        {"marks": LAYER, "box": BOX, "keep": [(80, 40)]},
    ],
)
def test_every_kind_of_hint_finds_the_object(hints):
    cut = cut_out(DISC, **hints)
    assert (cut.mask.dtype, cut.alpha.dtype) == (bool, np.uint8)
    assert iou(cut.mask, COVER > 0.5) > 0.99
    assert np.array_equal(cut.mask, cut.alpha >= 128)


def test_hints_choose_between_two_objects():
    twins, truth = np.hstack([DISC, DISC]), np.hstack([COVER > 0.5, COVER < 0])
    for hints in {"box": BOX}, {"keep": [(80, 60)]}, {"drop": [(240, 60)], "keep": [(80, 60)]}:
        assert iou(cut_out(twins, **hints).mask, truth) > 0.99
    both = cut_out(twins, keep=[(80, 60), (240, 60)])
    assert iou(both.mask, np.tile(COVER > 0.5, 2)) > 0.99


@pytest.mark.parametrize(("zoom", "blur"), [(1, 0), (2, 1.5), (10, 0), (10, 4)])
def test_the_edge_is_as_soft_as_the_photos_and_has_no_fringe(zoom, blur):
    photo, cover = disc(zoom, blur)
    cut = cut_out(photo, np.multiply(BOX, zoom))
    on_edge = (cover > 0.02) & (cover < 0.98)
    assert np.abs(cut.alpha / 255 - cover)[on_edge].mean() < 0.06
    assert iou(cut.mask, cover > 0.5) > 0.997
    assert np.abs(cut.rgba[cut.alpha > 0, :3] - RED).max() < 30
    assert not cut.rgba[cut.alpha == 0].any()
    assert np.array_equal(cut.rgba[cut.alpha == 255, :3], photo[cut.alpha == 255])


@settings(max_examples=40)
@given(st.integers(0, 999), st.sampled_from([1, 2, 3, 9, 70]), st.sampled_from([1, 2, 5, 40, 900]))
def test_hints_are_obeyed_to_the_pixel_in_any_image(seed, height, width):
    rng = np.random.default_rng(seed)
    photo = rng.integers(0, rng.choice([1, 3, 256]), (height, width, 3), np.uint8)
    (left, right), (top, bottom) = (np.sort(rng.choice(n + 1, 2, False)) for n in (width, height))
    inside = np.zeros((height, width), bool)
    inside[top:bottom, left:right] = True
    marks = rng.choice(3, (height, width), p=[0.9, 0.05, 0.05]) * inside
    marks[top, left] = 1
    cut = cut_out(photo, (left, top, right, bottom), marks=marks)
    assert (cut.alpha[marks == 1] == 255).all()
    assert not cut.rgba[(marks == 2) | ~inside].any()


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (2, 2), (50, 60), (1, 70_000), (3000, 2)])
def test_a_blank_image_gives_a_result(shape):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", segment.SegmentWarning)
        assert cut_out(np.zeros(shape, np.uint8)).mask.shape == shape


@pytest.mark.parametrize(
    "image",
    [
        DISC[..., 0],
        DISC.astype(np.uint16) * 257,
        DISC[..., 0] * 11.5 - 900,
        np.tile(DISC, 3).astype(np.int16),
        Image.fromarray(DISC).convert("CMYK"),
    ],
)
def test_any_kind_of_picture(image):
    assert iou(cut_out(image, BOX).mask, COVER > 0.5) > 0.99


def test_transparency_stays_and_excluded_pixels_are_dropped():
    opacity = np.full(COVER.shape, 255, np.uint8)
    opacity[:, :70], opacity[:, 100:] = 0, 90
    cut = cut_out(np.dstack([DISC, opacity]), BOX, alpha=True)
    assert iou(cut.mask, (COVER > 0.5) & (opacity > 0)) > 0.98
    assert not cut.rgba[:, :70].any()
    assert cut.alpha[60, [85, 110]].tolist() == [255, 90]
    with pytest.raises(InputError, match="excluded"):
        cut_out(DISC, keep=[(60, 60)], mask=opacity > 0)


def test_threads_do_not_change_the_result(coffee):
    one, three = (cut_out(coffee, (70, 10, 490, 395), threads=n) for n in (1, 3))
    assert np.array_equal(one.rgba, three.rgba)
    assert one.mask[[100, 200, 300], [290, 290, 130]].all()
    assert not one.mask[[30, 380, 60], [90, 470, 460]].any()


@pytest.mark.parametrize(
    ("hints", "cause"),
    [
        ({"box": (25, 15, 161, 105)}, "outside the image, which is 160×120"),
        ({"box": (-1, 15, 100, 105)}, "outside the image"),
        ({"box": (90, 15, 40, 105)}, "is empty"),
        ({"box": (1, 2, 3)}, "left, top, right and bottom"),
        ({"box": (1, 2, 3, np.nan)}, "left, top, right and bottom"),
        ({"keep": [(160, 5)]}, "outside the image"),
        ({"drop": [(5, -1)]}, "outside the image"),
        ({"keep": [(1, 2, 3)]}, "x and y"),
        ({"keep": 5}, "x and y"),
        ({"keep": [(5, 5)], "drop": [(5, 5)]}, "also a point to keep"),
        ({"keep": [(5, 5)], "box": BOX}, "outside the box"),
        ({"drop": [(80, 59)], "marks": STROKES}, "the opposite"),
        ({"box": (70, 15, 135, 105), "marks": STROKES}, "outside the box"),
        ({"marks": STROKES * 100}, "the value 200"),
        ({"marks": LAYER[..., [2, 1, 0, 3]]}, "#1e1ef0; paint green"),
    ],
)
def test_bad_hints_are_refused(hints, cause):
    with pytest.raises((InputError, OptionError), match=cause):
        cut_out(DISC, **hints)


def test_a_result_saves_and_shows_itself(tmp_path):
    cut = cut_out(DISC, BOX)
    assert np.array_equal(Image.open(cut.save(tmp_path) / "cutout.png"), cut.rgba)
    assert np.array_equal(Image.open(tmp_path / "selection.png"), cut.mask * 255)
    assert Image.open(io.BytesIO(cut._repr_png_())).size == (320, 120)
    assert repr(cut).startswith("<Cutout of 160×120 pixels, 26.")


def test_the_command_writes_what_the_library_gives_for_the_upright_photo(run):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(DISC)).save("disc.png", exif=exif)
    Image.fromarray(LAYER).save("layer.png")
    hints = "--box", "25,15,135,105", "--keep", "80,40", "--drop", "30,20", "--marks", "layer.png"
    cut = cut_out(DISC, BOX, keep=[(80, 40)], drop=[(30, 20)], marks=STROKES)
    assert run("cut", "disc.png", *hints).out.startswith(f"kept {cut.mask.sum():,} pixels, 26.")
    assert np.array_equal(Image.open("outputs/disc-cut/cutout.png"), cut.rgba)
    report = json.loads(run("cut", "disc.png", *hints, "--json", "--spacing", 2).out)
    assert report["bounds"] == [40, 20, 120, 100]
    assert report["selected"]["area"] == 4 * cut.mask.sum()


def test_a_folder_resumes_until_its_marks_change(run):
    Path("in").mkdir()
    for name, image in ("in/a", DISC), ("in/b", DISC[..., 0]), ("marks", STROKES):
        Image.fromarray(image).save(f"{name}.png")

    def written_at():
        arguments = "cut", "in", "--marks", "marks.png", "-o", "out", "--resume", "--jobs", 1
        assert run(*arguments).out.count("a cut-out in") == 2
        return [path.stat().st_mtime_ns for path in sorted(Path("out").rglob("cutout.png"))]

    first = written_at()
    assert len(first) == 2
    assert written_at() == first
    assert len(Path("out/selected.csv").read_text().splitlines()) == 3
    Image.fromarray(STROKES[::-1]).save("marks.png")
    assert not set(written_at()) & set(first)


def test_a_folder_of_cuts_leaves_the_summary_of_clusters(run):
    Path("in").mkdir()
    Image.fromarray(DISC).save("in/a.png")
    assert run("in", "-k", 2, "--jobs", 1).status == 0
    summary = Path("outputs/summary.csv").read_text()
    assert run("cut", "in", "--jobs", 1).status == 0
    selected = Path("outputs/selected.csv").read_text()
    assert selected.startswith(f"input,ids,pixels,percent\n{Path('in/a.png')},,")
    assert Path("outputs/summary.csv").read_text() == summary


def test_the_command_refuses_in_one_line(run):
    Image.fromarray(DISC).save("disc.png")
    stack = np.stack([DISC[..., 0]] * 5)
    tifffile.imwrite("stack.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    assert "this is a stack" in run("cut", "stack.tif").error
    assert "--box must be left, top" in run("cut", "disc.png", "--box", "1,2").error
    assert "disc.png: cannot keep the point" in run("cut", "disc.png", "--keep", "900,2").error
    assert "--crop must be a whole number" in run("cut", "disc.png", "--crop", -1).error
    assert "--background has 'whte'" in run("cut", "disc.png", "--background", "whte").error
    assert not list(Path().glob("outputs/*"))


def test_real_objects(data):
    cases = [case for case in measured_cases(data) if "few" in case.hints]
    for kind, least in ("box", 0.88), ("few", 0.88), ("many", 0.93):
        scores = [case.iou(cut_out(case.photo, **case.hints[kind]).mask) for case in cases]
        assert np.mean(scores) > least
