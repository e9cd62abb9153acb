"""Tints, outlines and numbers over a photo."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import GREEN, RED, disc, read, stripes
from scipy import ndimage
from skimage.color import rgb2lab

from segment import segment_image, superpixels
from segment.colors.palettes import label_colors
from segment.plot.numbers import _anchors
from segment.plot.recoloring import unlike_neighbors
from segment.plot.render import overlay, with_background

PALETTE = with_background(label_colors(12, 0))


def on_grey(labels, palette=PALETTE, **options):
    photo = np.full((*labels.shape, 3), 128, np.uint8)
    return overlay(photo, labels, palette, 1, **options).astype(int)


def writing(labels, palette=PALETTE):
    return (on_grey(labels, palette, numbered=True) != on_grey(labels, palette)).any(axis=-1)


def test_borders_have_each_side_s_colour_and_the_rest_keeps_the_photo_s():
    result = segment_image(stripes(RED, GREEN, width=300, height=400), 2)
    picture = result.render("overlay").astype(int)
    assert picture[20, 297] == pytest.approx(result.palette[1], abs=2)
    assert picture[20, 301] == pytest.approx(result.palette[2], abs=2)
    assert picture[20, 299].max() < 70
    assert picture[20, 30] == pytest.approx(0.85 * np.array(RED) + 0.15 * result.palette[1], abs=2)


def test_outlines_scale_with_the_image():
    def width(side):
        row = on_grey(stripes(1, 2, width=side // 2, height=side))[side // 2]
        return np.count_nonzero((row != row[0]).any(axis=1) & (row != row[-1]).any(axis=1))

    assert width(400) >= 4
    assert width(2400) / width(400) == pytest.approx(6, rel=0.2)


def test_specks_do_not_hide_the_photo(coffee):
    labels = np.random.default_rng(0).integers(1, 5, coffee.shape[:2], np.uint8)
    picture = overlay(coffee, labels, PALETTE, 1)
    assert np.corrcoef(picture.mean(axis=2).ravel(), coffee.mean(axis=2).ravel())[0, 1] > 0.85


@given(shape=st.tuples(st.integers(1, 150), st.integers(1, 150)), seed=st.integers(0, 2**32))
def test_excluded_pixels_stay_and_threads_change_nothing(shape, seed):
    rng = np.random.default_rng(seed)
    blocks = rng.integers(0, 13, (5, 5), np.uint8)
    labels = blocks.repeat(30, axis=0).repeat(30, axis=1)[: shape[0], : shape[1]]
    photo = rng.integers(0, 256, (*shape, 3), np.uint8)
    assert np.array_equal(overlay(photo, labels, PALETTE, 1)[labels == 0], photo[labels == 0])
    assert np.array_equal(*(overlay(photo, labels, PALETTE, n, numbered=True) for n in (1, 3)))


def test_neighbours_get_different_colours(coffee):
    result = superpixels(coffee, 60)
    labels, alike = result.labels, np.full_like(result.palette, (200, 60, 60))
    lab = rgb2lab(unlike_neighbors(alike, labels))
    across = labels[:, 1:] != labels[:, :-1]
    gaps = np.linalg.norm(lab[labels[:, 1:][across]] - lab[labels[:, :-1][across]], axis=1)
    assert (gaps > 25).mean() > 0.97


def test_colours_that_differ_are_those_of_the_label_map(photo):
    result = segment_image(photo, 6)
    assert np.array_equal(unlike_neighbors(result.palette, result.labels), result.palette)


def test_a_number_is_on_its_patch_and_not_at_its_centroid():
    ring = disc(300, 140) & ~disc(300, 90)
    written = writing(ring.astype(np.uint8))
    assert written.any()
    assert ring[written].all()


def test_a_number_goes_where_its_id_has_the_most_room():
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(3, 90, 130)), (0, 5, 5))
    labels = noise.argmax(axis=0).astype(np.uint8) + 1
    ids, places, radii, ranks = _anchors(labels, 1)
    assert ids[ranks == 0].tolist() == [1, 2, 3]
    for number, place, radius in zip((1, 2, 3), places[ranks == 0], radii[ranks == 0], strict=True):
        depths = ndimage.distance_transform_edt(np.pad(labels == number, 1))[1:-1, 1:-1]
        # Steps of 1 and 1.4 are within 8% of the straight distance.
        assert (depths[tuple(place)], radius + 0.5) == pytest.approx((depths.max(),) * 2, rel=0.08)


def test_only_the_largest_patches_are_numbered():
    labels = np.zeros((400, 600), np.uint8)
    for n, side in enumerate((50, 100, 60, 90, 80)):
        labels[20 : 20 + side, 115 * n : 115 * n + side] = 1
    labels[300:304, 300:304] = 2
    places = ndimage.find_objects(ndimage.label(writing(labels))[0])
    assert sorted(columns.start // 115 for _, columns in places) == [1, 3, 4]
    assert max(rows.stop for rows, _ in places) < 120


def test_thousands_of_ids_each_get_their_own_number():
    ids = np.arange(1, 2501, dtype=np.uint16).reshape(50, 50)
    labels = np.kron(ids, np.pad(np.ones((30, 30), np.uint16), 1))
    picture = on_grey(labels, with_background(label_colors(2500, 0)), numbered=True)
    cells = (picture.min(axis=2) > 190).reshape(50, 32, 50, 32).swapaxes(1, 2)
    assert len({cell.tobytes() for cell in cells.reshape(2500, -1)}) == 2500


@pytest.mark.parametrize("radius", [5, 8, 10, 13, 20])
def test_numbers_and_bands_leave_small_objects_to_be_checked(radius):
    one = disc(48, radius)
    labels = np.kron(np.arange(1, 401, dtype=np.uint16).reshape(20, 20), one)
    palette = with_background(label_colors(400, 0))
    bare, numbered = on_grey(labels, palette), on_grey(labels, palette, numbered=True)
    inside = ndimage.binary_erosion(labels > 0)
    assert np.array_equal(numbered[~inside], bare[~inside])
    assert radius < 13 or len(np.unique(labels[(numbered != bare).any(axis=2)])) == 400
    is_like_the_middle = (bare[:48, :48] == bare[24, 24]).all(axis=2)
    assert is_like_the_middle.sum() > 0.6 * one.sum()


def test_an_id_has_one_colour_in_every_slice():
    volume = np.ones((2, 40, 80), np.uint8)
    volume[0, :, :40] = volume[1] = 2
    picture = on_grey(volume, np.full((3, 3), (200, 60, 60), np.uint8))
    assert picture[0, 20, 10].tolist() == picture[1, 20, 10].tolist() != picture[0, 20, 70].tolist()


def test_many_bands_lie_under_the_tints_in_grey():
    cube = np.random.default_rng(0).random((8, 8, 9), np.float32)
    picture = segment_image(cube, 3, mask=np.tri(8)).render("overlay")
    assert not np.ptp(picture[np.tri(8) == 0], axis=-1).any()


def test_overlays_and_previews_do_not_load_matplotlib(tmp_path):
    script = (
        "import sys, numpy, segment\n"
        "image = numpy.tri(60, dtype='uint8')\n"
        "for values in image, numpy.stack([image] * 5):\n"
        "    result = segment.segment_image(values, 2, channel_axis=None)\n"
        "    result.save(sys.argv[1], overlay=True)\n"
        "    assert result._repr_png_() and result.objects(2)._repr_png_()\n"
        "sys.exit('matplotlib' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


def test_a_selection_is_all_that_its_overlay_marks(tmp_path):
    leaf = disc(120, 30)
    shaded = np.linspace(0.6, 1.3, 120)[:, None, None] * (70, 150, 50)
    image = np.where(leaf[..., None], shaded, (150, 110, 80)).astype(np.uint8)
    segment_image(image).save(tmp_path, select="green", overlay=True)
    marked = read(tmp_path / "selection-overlay.png") != image
    assert np.array_equal(marked.any(axis=2), leaf)
