"""Statistics, pictures, selections and clean-up."""

import io

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import BLUE, GREEN, RED, read, stripes
from scipy import ndimage
from skimage import measure
from skimage.color import rgb2lab

from segment import SegmentError, segment_image, superpixels
from segment.colors.palettes import label_colors
from segment.measure.components import holes_filled, largest_component
from segment.measure.small_components import merge_small

shapes = st.tuples(st.integers(1, 30), st.integers(1, 30))
seeds = st.integers(0, 2**32)


def test_stats_agree_with_numpy(photo):
    result = segment_image(photo, 5, features="rgbxy", mask=photo[..., 0] > 40)
    table = pandas.DataFrame(result.stats())
    assert list(table) == "id color pixels percent x y red green blue name".split()
    for row in table.itertuples():
        y, x = np.nonzero(result.labels == row.id)
        mean = photo[y, x].mean(axis=0)
        assert (row.pixels, row.percent) == pytest.approx(
            (len(x), 100 * len(x) / (photo[..., 0] > 40).sum())
        )
        assert (row.x, row.y, row.red, row.green, row.blue) == pytest.approx(
            (x.mean(), y.mean(), *mean)
        )
        assert row.color == "#" + bytes(mean.round().astype(np.uint8)).hex()
        assert (result.render("mean")[y, x] == mean.round()).all()


def test_an_id_keeps_its_colour_while_another_is_absent():
    result = segment_image(stripes(0, 100, 255), init=[[0.0], [9.0], [1.0]])
    first, *_, last = result.frames()
    assert np.unique(first).tolist() == [1, 3]
    assert np.unique(last).tolist() == [1, 2, 3]
    assert np.array_equal(result.render(), result.palette[last])


def test_frames_thinned_for_the_screen_are_the_same_labels(coffee):
    result = segment_image(coffee, 6, features="rgbxy", max_iter=3)
    assert result.n_frames == result.n_iter + 1 == 4
    for full, thinned in zip(result.frames(), result.frames(150), strict=True):
        assert np.array_equal(thinned, full[::4, ::4])


@pytest.mark.parametrize("seed", range(5))
def test_label_colours_are_easy_to_tell_apart(seed):
    lab = rgb2lab(label_colors(12, seed))
    assert np.sort(np.linalg.norm(lab[:, None] - lab, axis=2))[:, 1].min() > 15
    assert len(np.unique(label_colors(65_535, seed), axis=0)) == 65_535
    assert not np.array_equal(label_colors(12, seed), label_colors(12, seed + 1))


def test_a_notebook_gets_even_a_tiny_image_beside_its_labels():
    result = segment_image(stripes(RED, BLUE), 2)
    for shown in result, result.objects(1, 2):
        left, right = np.array_split(read(io.BytesIO(shown._repr_png_())), 2, axis=1)
        for half, colors in (left, (RED, BLUE)), (right, shown.palette[1:]):
            assert all((half == color).all(axis=2).sum() > 10_000 for color in colors)
    assert repr(result.model) == "<Model of 2 ids on 3 features>"


def test_select_by_id_colour_and_point():
    result = segment_image(stripes(RED, (30, 140, 40), BLUE), 3)
    for items, expected in [
        ([1], [0, 0, 1]),
        (["green"], [0, 1, 0]),
        ([(3, 11), "#0000cc"], [1, 0, 1]),
        ([(250, 10, 10), "@25,0"], [1, 0, 1]),
    ]:
        assert result.select(*items)[0, ::10].tolist() == expected
    assert result.select("red", invert=True)[0, ::10].tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (9, "ids run from 1 to 2"),
        ((30, 0), "30×12"),
        ((-1, 0), "30×12"),
        ((25, 0), "excluded"),
        ("@3", "@x,y"),
        ("vert", "not a colour"),
    ],
)
def test_bad_selections(item, message):
    with pytest.raises(SegmentError, match=message):
        segment_image(stripes(RED, GREEN, BLUE), 2, mask=stripes(1, 1, 0)).select(item)


def test_excluded_pixels_are_never_selected():
    image, mask = np.pad(np.full((5, 5), 255, np.uint8), 2), np.ones((9, 9))
    mask[4, 4] = 0
    result = segment_image(image, 2, mask=mask)
    assert result.select(1, invert=True, fill_holes=True).sum() == 24


@given(shape=shapes, seed=seeds)
def test_largest_and_fill_holes_agree_with_scipy(shape, seed):
    mask = np.random.default_rng(seed).random(shape) < 0.6
    assert np.array_equal(holes_filled(mask), ndimage.binary_fill_holes(mask))
    patches, _ = ndimage.label(mask, np.ones((3,) * mask.ndim))
    largest = np.bincount(patches.ravel(), mask.ravel()).argmax()
    assert np.array_equal(largest_component(mask), mask & (patches == largest))


@given(shape=shapes, seed=seeds, min_size=st.integers(2, 40))
def test_no_small_patch_is_left_and_no_large_one_changes(shape, seed, min_size):
    rng = np.random.default_rng(seed)
    labels = rng.choice(4, shape, p=[0.1, 0.5, 0.2, 0.2]).astype(np.uint8)
    merged = merge_small(labels, min_size, rng.random((*shape, 2)), rng.random((3, 2)))

    def patch_sizes(image):
        patches = measure.label(image, connectivity=1)
        return np.bincount(patches.ravel())[patches]

    assert np.array_equal(merged == 0, labels == 0)
    assert (merged == labels)[patch_sizes(labels) >= min_size].all()
    assert (patch_sizes(merged) >= np.minimum(min_size, patch_sizes(labels > 0))).all()


@pytest.mark.parametrize(("speck", "joins"), [(70, 1), (190, 3)])
def test_a_speck_joins_its_most_similar_neighbour(speck, joins):
    image = stripes(0, 255)
    image[5, 9:11] = speck
    result = segment_image(image, 3, min_size=5)
    assert result.labels[5, 9:11].tolist() == [joins] * 2
    assert result.stats()["pixels"][1] == 0
    assert list(result.frames())[-1][5, 9] == 2


def test_a_merge_shows_many_bands_in_the_same_colours_whatever_was_asked_before():
    cube = np.random.default_rng(0).random((4, 4, 9)).repeat(12, axis=0).repeat(12, axis=1)
    merged = superpixels(cube, 16).merge({"most": range(1, 9)})
    assert np.array_equal(merged.photo(), superpixels(cube, 16).photo())
