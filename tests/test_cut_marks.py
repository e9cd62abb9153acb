"""Reading strokes from label images and from transparent layers."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw, ImageFilter

from segment import InputError, SegmentWarning
from segment.image.grid import Grid
from segment.image.marks import read_marks

IDS = np.zeros((20, 30), np.uint8)
IDS[3:6], IDS[10:12, 5:], IDS[15, 4] = 1, 2, 7


def read(source, shape=IDS.shape):
    return read_marks(source, Grid.of(shape), 10**6)


def layer(*strokes):
    """Lines with soft edges, 200×200, each laid over the last."""
    image = Image.new("RGBA", (800, 800))
    for color, line, width in strokes:
        ImageDraw.Draw(image).line([4 * number for number in line], color, 4 * width)
    return image.resize((200, 200), Image.Resampling.LANCZOS)


@pytest.mark.parametrize("kind", ["u1", "u2", "i8", "f8"])
def test_the_values_of_a_label_image_are_the_ids(kind):
    marks = read(IDS.astype(kind))
    assert marks.colors is None
    assert np.array_equal(marks.labels, IDS)


def test_stored_values_count_however_a_file_shows_them(tmp_path):
    indexed = Image.fromarray(IDS)
    indexed.putpalette([9, 9, 9, 255, 0, 0, 0, 255, 0] + [200] * 30)
    indexed.save(tmp_path / "indexed.png", transparency=0)
    Image.fromarray(IDS).save(tmp_path / "clear.png", transparency=0)
    for mode in "L", "RGB", "RGBA":
        Image.fromarray(IDS).convert(mode).save(tmp_path / f"{mode}.png")
    for source in indexed, *tmp_path.iterdir():
        assert np.array_equal(read(source).labels, IDS)


def test_a_stack_has_marks_too(tmp_path):
    stack = np.stack([IDS, 0 * IDS, IDS[::-1], IDS, IDS])
    tifffile.imwrite(tmp_path / "marks.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    for source in stack, tmp_path / "marks.tif":
        assert np.array_equal(read(source, stack.shape).labels, stack)
    paints = np.zeros((8, 4), np.uint8)
    paints[[1, 2, 7]] = (90, 0, 0, 255), (0, 200, 0, 255), (255, 255, 255, 255)
    assert np.array_equal(read(paints[stack], stack.shape).labels, stack.clip(0, 3))


@pytest.mark.parametrize("width", [2, 5, 20])
def test_soft_edges_and_crossings_make_no_classes(width):
    image = layer(
        ("#e01010", (10, 50, 190, 70), width),
        ("#20d040", (60, 10, 90, 190), width),
        ("#ffff80", (10, 150, 190, 140), width),
    )
    for source in image, np.asarray(image), np.asarray(image) / 255, np.uint16(image) * 257:
        marks = read(source, (200, 200))
        expected = [[224, 16, 16], [32, 208, 64], [255, 255, 128]]
        np.testing.assert_allclose(marks.colors, expected, atol=12)
        assert marks.labels[[65, 100, 142, 5], [145, 75, 154, 190]].tolist() == [1, 2, 3, 0]


def test_a_translucent_stroke_counts():
    image = layer(("#ff000050", (0, 20, 199, 20), 9), ("lime", (0, 60, 199, 60), 9))
    assert sorted(read(image, (200, 200)).labels[[20, 40, 60], 30]) == [0, 1, 2]


def test_a_paint_between_two_others_is_a_class_of_its_own():
    image = layer(
        ("black", (0, 20, 199, 20), 9), ("white", (0, 60, 199, 60), 9), ("grey", (9, 99, 50, 99), 5)
    )
    assert read(image, (200, 200)).labels[[20, 99, 60], 30].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (IDS[:-1], "30×19 pixels but the image is 30×20"),
        (0 * IDS, "no pixel is marked"),
        (np.zeros((20, 30, 4), np.uint8), "no pixel is marked"),
        (IDS / 2, "whole numbers"),
        (-IDS.astype(int), "whole numbers"),
        (np.dstack([IDS, 0 * IDS, IDS]), "not transparent"),
        ("missing.png", "marks cannot be used"),
    ],
)
def test_unusable_marks_are_refused(source, cause):
    with pytest.raises(InputError, match=cause):
        read(source)


def test_close_paints_are_one_class_with_a_notice():
    image = layer(("#ff0000", (0, 20, 199, 20), 12), ("#ff2800", (0, 60, 199, 60), 9))
    with pytest.warns(SegmentWarning, match=r"in #ff2.00 count as #ff0000"):
        assert len(read(image, (200, 200)).colors) == 1


@pytest.mark.parametrize("width", [1, 9])
@pytest.mark.parametrize("paint", ["#ff000020", "#00ff0020"])
def test_a_stroke_too_faint_to_count_gets_a_notice(paint, width):
    image = layer((paint, (0, 20, 199, 35), width), ("lime", (0, 60, 199, 60), 9))
    with pytest.warns(SegmentWarning, match="too faint"):
        assert not read(image, (200, 200)).labels[:45].any()


@pytest.mark.parametrize("radius", [1, 4, 12])
def test_the_fringe_of_a_soft_brush_gets_no_notice(radius):
    image = layer(("red", (30, 40, 170, 50), 25), ("lime", (30, 150, 170, 140), 25))
    soft = image.convert("RGBa").filter(ImageFilter.GaussianBlur(radius)).convert("RGBA")
    assert len(read(soft, (200, 200)).colors) == 2


@pytest.mark.parametrize("method", ["BILINEAR", "BICUBIC", "LANCZOS", "NEAREST"])
def test_a_label_image_whose_values_were_blended_is_refused(method):
    image = Image.new("L", (100, 100))
    for number in range(1, 6):
        ImageDraw.Draw(image).line((5, 15 * number, 90, 15 * number + 6), 40 * number, 3)
    image = image.resize((170, 170), Image.Resampling[method])
    if method == "NEAREST":
        assert np.array_equal(read(image, (170, 170)).labels, image)
    else:
        with pytest.raises(InputError, match="edges are soft"):
            read(image, (170, 170))
