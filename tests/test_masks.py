"""Masks as editors, networks and plotting libraries save them."""

import dask.array as da
import numpy as np
import pytest
import tifffile
from matplotlib.image import imsave
from pictures import BLUE, RED, disc, noisy, save
from PIL import Image
from scipy import ndimage

from segment import SegmentError, segment_image

INSIDE = disc(96, 30)
PHOTO = noisy([BLUE, RED], INSIDE, 3)
WHITE = INSIDE * np.uint8(255)


def used(mask, image=PHOTO):
    return np.asarray(segment_image(image, 1, mask=mask).labels) > 0


def test_an_inverting_lut_changes_nothing(tmp_path):
    tifffile.imwrite(
        tmp_path / "m.tif", WHITE, photometric="miniswhite", description="ImageJ=1.54f\n"
    )
    assert np.array_equal(used(tmp_path / "m.tif"), INSIDE)


@pytest.mark.parametrize("suffix", ["png", "tif", "gif"])
def test_the_indices_of_a_palette_count_not_its_colours(tmp_path, suffix):
    image = Image.fromarray(INSIDE.astype(np.uint8))
    image.putpalette([255, 255, 255, 0, 0, 0])
    image.save(tmp_path / f"m.{suffix}")
    for mask in image, tmp_path / f"m.{suffix}":
        assert np.array_equal(used(mask), INSIDE)


@pytest.mark.parametrize("top", [np.uint8(1), np.uint16(257), 1 / 255])
@pytest.mark.parametrize("kind", ["haze", "blur"])
def test_a_soft_mask_is_cut_at_half(kind, top):
    haze = np.random.default_rng(0).integers(0, 3, INSIDE.shape, np.uint8)
    soft = np.maximum(WHITE, haze) if kind == "haze" else ndimage.gaussian_filter(WHITE, 4)
    assert np.array_equal(used(soft * top), soft > 127)
    assert np.array_equal(used(da.from_array(soft * top, 20), da.from_array(PHOTO, 30)), soft > 127)


@pytest.mark.parametrize(
    ("name", "level"), [("m.webp", 255), ("m.jpg", 255), ("m.avif", 255), ("m.jpg", 1)]
)
def test_a_lossy_mask_is_cut_at_half_of_its_own_range(tmp_path, name, level):
    path = save(tmp_path / name, INSIDE * np.uint8(level), quality=100 if level == 1 else 70)
    assert (used(path) != INSIDE).sum() <= (60 if level == 1 else 2)


@pytest.mark.parametrize("count", [3, 255, 900])
def test_a_label_image_counts_wherever_it_is_not_zero(count):
    ids = (np.arange(1024) * 7 % (count + 1)).astype(np.min_scalar_type(count))
    labels = ids.reshape(32, 32).repeat(3, axis=0).repeat(3, axis=1)
    assert np.array_equal(used(labels), labels > 0)
    assert np.array_equal(used(labels.astype(float)), labels > 0)


def test_labels_in_colours_count_wherever_they_are_not_black(tmp_path):
    colors = np.where(np.arange(96)[:, None, None] < 48, np.uint8([0, 0, 60]), np.uint8(RED))
    assert np.array_equal(used(save(tmp_path / "m.png", colors * INSIDE[..., None])), INSIDE)


@pytest.mark.parametrize("paint", [(0, 0, 0), (255, 255, 255), RED])
def test_paint_on_a_transparent_layer(tmp_path, paint):
    layer = np.dstack([np.full((96, 96, 3), paint, np.uint8), WHITE])
    for mask in layer, save(tmp_path / "m.png", layer):
        assert np.array_equal(used(mask), INSIDE)


def test_black_and_white_within_a_transparent_margin(tmp_path):
    layer = np.dstack([WHITE, disc(96, 45) * np.uint8(255)])
    assert np.array_equal(used(save(tmp_path / "m.png", layer)), INSIDE)


@pytest.mark.parametrize("name", ["m.png", "m.jpg"])
def test_purple_and_yellow_is_refused(tmp_path, name):
    imsave(tmp_path / name, INSIDE)
    with pytest.raises(SegmentError, match="white on black"):
        used(tmp_path / name)


def test_a_mask_file_serves_a_dask_array(tmp_path):
    assert np.array_equal(used(save(tmp_path / "m.png", WHITE), da.from_array(PHOTO, 40)), INSIDE)
