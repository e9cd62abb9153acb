"""Finishing cut-outs: the crop, the background, and the gathered pictures of a folder."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter
from scipy import ndimage

from segment import SegmentWarning, cut_out
from segment.cli import gallery

PHOTO = Image.new("RGB", (120, 90), "white")
PHOTO.paste((200, 40, 60), (30, 10, 80, 50))


def save(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        PHOTO.save(name)


def names_in(folder):
    return {path.relative_to(folder).as_posix() for path in Path(folder).rglob("*.png")}


@pytest.mark.parametrize(
    ("pad", "box"), [(0, [30, 10, 80, 50]), (15, [15, 0, 95, 65]), (10**30, [0, 0, 120, 90])]
)
def test_a_crop_trims_to_the_object_within_the_photo(run, pad, box):
    save("a.png")
    assert json.loads(run("cut", "a.png", "--crop", pad, "--json").out)["crop"] == box
    whole = Image.fromarray(cut_out(PHOTO).rgba)
    assert np.array_equal(Image.open("outputs/a-cut/cutout.png"), whole.crop(box))
    assert Image.open("outputs/a-cut/selection.png").size == PHOTO.size


def test_a_background_shows_through_the_soft_edge(tmp_path):
    cut = cut_out(PHOTO.filter(ImageFilter.GaussianBlur(1.5)))
    alpha = cut.alpha[..., None] / 255
    assert ((alpha > 0.1) & (alpha < 0.9)).any()
    saved = np.asarray(Image.open(cut.save(tmp_path, background="navy") / "cutout.png"))
    assert np.abs(saved - (alpha * cut.rgba[..., :3] + (1 - alpha) * [0, 0, 128])).max() <= 1


def test_nothing_is_cropped_when_nothing_is_kept(tmp_path):
    with pytest.warns(SegmentWarning):
        cut = cut_out(PHOTO, marks=np.full((90, 120), 2))
    assert Image.open(cut.save(tmp_path, crop=0) / "cutout.png").size == PHOTO.size


def test_cutouts_are_gathered_under_their_photos_names(run, monkeypatch):
    monkeypatch.setattr(gallery, "_PER_SHEET", 4)
    save(
        "shop/a.b.png", "shop/mug.bmp", "shop/mug.png", "shop/new/mug.png", "shop/contact-sheet.png"
    )
    assert run("cut", "shop", "--crop", 2, "--background", "blue", "--jobs", 1).status == 0
    sheets = {"contact-sheet.png", "contact-sheet-2.png"}
    copies = {"a.b.png", "mug.png", "mug-png.png", "new/mug.png", "contact-sheet-png.png"}
    assert names_in("outputs/shop-cutouts") == sheets | copies
    copy = Path("outputs/shop-cutouts/new/mug.png").read_bytes()
    assert copy == Path("outputs/shop/new/mug-cut/cutout.png").read_bytes()
    sheet = np.asarray(Image.open("outputs/shop-cutouts/contact-sheet.png"))
    assert ndimage.label((sheet == (200, 40, 60)).all(axis=2))[1] == 4


def test_the_gathered_folder_follows_the_photos_and_spares_the_users_files(run):
    save("a.png", "b.png", "outputs/cutouts/mine.png")
    assert run("cut", "a.png", "b.png", "--jobs", 1).status == 0
    assert names_in("outputs/cutouts") == {"mine.png"}
    assert names_in("outputs/cutouts-2") == {"a.png", "b.png", "contact-sheet.png"}

    save("shop/a.png", "shop/b.png")
    arguments = "cut", "shop", "-o", "shop/out", "--jobs", 1
    assert run(*arguments).status == 0
    Path("shop/b.png").unlink()
    assert run(*arguments).out.count("a cut-out in") == 1  # No gathered picture is an input.
    assert names_in("shop/out/shop-cutouts") == {"a.png", "contact-sheet.png"}
    Path("shop/out/shop-cutouts/a.png").write_text("retouched")
    assert "has changed" in run(*arguments).error
    assert Path("shop/out/shop-cutouts/a.png").read_text() == "retouched"


def test_overlays_are_gathered_too(run):
    save("in/a.png", "in/b.png")
    assert run("in", "-k", 2, "--jobs", 1).status == 0
    assert not Path("outputs/in-overlays").exists()
    assert run("in", "-k", 2, "--overlay", "--jobs", 1).status == 0
    assert names_in("outputs/in-overlays") == {"a.png", "b.png", "contact-sheet.png"}
    assert run("in", "-k", 2, "--select", 1, "--overlay", "--jobs", 1).status == 0
    outlined = Path("outputs/in/a/selection-overlay.png").read_bytes()
    assert Path("outputs/in-overlays/a.png").read_bytes() == outlined
