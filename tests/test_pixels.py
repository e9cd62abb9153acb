"""Which pixels count, and what their values mean."""

import naive
import numpy as np
import pytest
from pictures import BLUE, GREEN, RED, save, stripes
from PIL import Image

from segment import SegmentError, segment_image

JUNK = np.random.default_rng(0).integers(0, 256, (20, 20, 3), np.uint8)
SQUARE = np.pad(np.ones((8, 8), bool), 6)


def transparent_square(kind):
    alpha = SQUARE * np.uint8(255)
    if kind == "RGBA":
        return np.dstack([np.where(SQUARE[..., None], np.uint8(RED), JUNK), alpha]), {}
    if kind == "LA":
        return np.dstack([np.where(SQUARE, 76, JUNK[..., 0]), alpha]), {}
    if kind == "key":
        return np.where(SQUARE[..., None], np.uint8(RED), np.uint8([1, 2, 3])), {
            "transparency": (1, 2, 3)
        }
    image = Image.fromarray(np.where(SQUARE, 0, JUNK[..., 0] % 9 + 1))
    image.putpalette([*RED, *JUNK[0, :9].ravel()])
    return image, {"transparency": bytes([255] + [0] * 9)}


@pytest.mark.parametrize("kind", ["RGBA", "LA", "palette", "key"])
def test_what_is_under_alpha_zero_is_no_cluster(tmp_path, kind):
    image, options = transparent_square(kind)
    (image if kind == "palette" else Image.fromarray(image)).save(tmp_path / "a.png", **options)
    with Image.open(tmp_path / "a.png") as opened:
        for source in [tmp_path / "a.png", opened] + [image] * (kind in ("RGBA", "LA")):
            with pytest.warns(match="made 1 cluster"):
                result = segment_image(source, 3)
            assert np.array_equal(result.labels, SQUARE)
            assert result.stats()["percent"].tolist() == [100]


def test_partial_transparency_excludes_nothing(tmp_path):
    image = np.dstack([stripes(RED, BLUE), np.ones((12, 20), np.uint8)])
    result = segment_image(save(tmp_path / "a.png", image), 2)
    assert result.labels.all()
    assert result.centers.shape == (2, 3)


@pytest.mark.parametrize(
    "options", [{}, {"features": "rgbxy", "standardize": True}, {"color_space": "lab"}]
)
@pytest.mark.parametrize("outside", [np.nan, 1e9, -7.0])
def test_outside_a_mask_affects_nothing(photo, outside, options):
    y, x = np.mgrid[:99, :141]
    disc, image = np.hypot(y - 50, x - 70) < 40, photo * 3.3
    clean = segment_image(image, 4, mask=disc, **options)
    spoilt = segment_image(np.where(disc[..., None], image, outside), 4, mask=disc, **options)
    assert np.array_equal(spoilt.labels > 0, disc)
    assert np.array_equal(spoilt.centers, clean.centers)
    assert np.array_equal(spoilt.render("mean"), clean.render("mean"))
    assert spoilt.stats()["percent"].sum() == pytest.approx(100)


def test_nan_and_infinity_are_excluded():
    image = stripes((0.1, 0.1, 0.1), (0.9, 0.8, 0.7), dtype=float)
    image[0, 0, 1], image[5, 15, 2] = np.nan, np.inf
    result = segment_image(image, 2)
    assert np.argwhere(result.labels == 0).tolist() == [[0, 0], [5, 15]]
    assert result.stats()["pixels"].tolist() == [119, 119]


def test_a_masked_array_is_honoured():
    assert segment_image(np.ma.masked_equal(stripes(5, 9, 200), 9), 2).labels[0, ::10].tolist() == [
        1,
        0,
        2,
    ]


@pytest.mark.parametrize(
    "options", [{"image": np.full((4, 4), np.nan)}, {"image": stripes(1), "mask": stripes(0)}]
)
def test_nothing_left_is_said(options):
    with pytest.raises(SegmentError, match="no pixels are left"):
        segment_image(**options)


def read_only(image):
    image = image.copy()
    image.flags.writeable = False
    return image


@pytest.mark.parametrize("features", ["rgb", "rgbxy"])
@pytest.mark.parametrize(
    "convert",
    [
        lambda image: image.astype(np.uint16) * 257,
        lambda image: (image.astype(np.uint16) * 257).astype(">u2"),
        lambda image: image / 255,
        lambda image: image.astype(np.float32) / 255,
        lambda image: image.astype(np.int64),
        lambda image: image.tolist(),
        np.asfortranarray,
        read_only,
        Image.fromarray,
    ],
)
def test_the_same_picture_in_any_form_gives_the_same_result(photo, convert, features):
    expected, result = (
        segment_image(image, 6, features=features) for image in (photo, convert(photo))
    )
    assert np.array_equal(result.labels, expected.labels)
    assert np.array_equal(result.centers, expected.centers)
    assert np.array_equal(expected.model.apply(convert(photo)).labels, expected.labels)


@pytest.mark.parametrize("factor", [16, 4095 / 255])
def test_twelve_bit_data_is_not_swamped_by_position(photo, factor):
    deep = (photo.astype(float) * factor).round().astype(np.uint16)
    labels = [segment_image(image, 4, features="rgbxy").labels for image in (photo, deep)]
    assert (labels[0] == labels[1]).mean() > 0.97


def test_near_infrared_is_a_band_unless_called_alpha():
    image = stripes((9, 9, 9, 0), (9, 9, 9, 80), (9, 9, 9, 200))
    result = segment_image(image, 3)
    assert result.labels.all()
    assert result.stats()["band4"].tolist() == [0, 80, 200]
    assert segment_image(image, 1, alpha=True).labels[0, ::10].tolist() == [0, 1, 1]
    assert segment_image(stripes((9, 0), (9, 255)), 2, alpha=False).centers.shape == (2, 2)


def test_solid_red_is_red():
    assert segment_image(stripes(RED), 1).stats()["color"].tolist() == ["#ff0000"]


def test_rgb_on_grey_means_the_grey(photo):
    grey = photo[..., 1]
    assert np.array_equal(
        segment_image(grey, 3, features="rgb").labels, segment_image(grey, 3).labels
    )
    assert segment_image(grey, 3, features="rgbxy").centers.shape == (3, 3)
    assert segment_image(grey, 3, color_space="lab").centers.shape == (3, 1)


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({"position_weight": 1}, 5),
        ({"features": "10001"}, 2),
        ({"features": "yx"}, 2),
        ({"features": "g", "position_weight": 1}, 1),
    ],
)
def test_features(photo, options, columns):
    assert segment_image(photo, 2, **options).centers.shape == (2, columns)


def test_ids_follow_luma_even_when_it_is_no_feature():
    image = stripes((10, 250, 0), (200, 0, 0))
    assert segment_image(image, 2, features="r").labels[0, ::10].tolist() == [2, 1]
    assert segment_image(image, 2, features="x").labels[0, ::15].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (
            stripes(RED, GREEN),
            {"mask": np.ones((5, 4))},
            "mask is 4×5 pixels but the image is 20×12",
        ),
        (np.zeros((3, 40, 50)), {}, "give channel_axis"),
        (np.zeros((2, 5, 5, 3)), {}, "give channel_axis"),
        (np.zeros((0, 5)), {}, "H×W"),
        (np.zeros((5, 5), complex), {}, "real numbers"),
        (np.ones((9, 9, 5)), {"color_space": "lab"}, "5 bands"),
        (stripes(9), {"color_space": "lab", "features": "ab"}, "no a or b"),
        ("no-such-file.png", {}, "no-such-file.png: No such file"),
    ],
)
def test_bad_images_name_the_cause(image, options, message):
    with pytest.raises(SegmentError, match=message):
        segment_image(image, 1, **options)


def test_the_caller_and_the_result_do_not_share_pixels(photo):
    image = photo.copy()
    result = segment_image(image, 3, min_size=9)
    assert np.array_equal(image, photo)
    image[:] = 0
    assert np.array_equal(result.render("mean"), segment_image(photo, 3, min_size=9).render("mean"))


@pytest.mark.parametrize(
    "options", [{}, {"color_space": "lab"}, {"features": "rgbxy", "standardize": True}]
)
def test_fixed_colours_set_k_and_the_mean_picture(options):
    image = stripes((240, 240, 240), (140, 100, 60))
    result = segment_image(image, colors="#966e46,white,rgb(0, 0, 255)", max_iter=0, **options)
    assert result.labels[0, ::10].tolist() == [2, 1]
    assert result.stats()["color"].tolist() == ["#966e46", "#ffffff", "#0000ff"]
    assert result.render("mean")[0, 0].tolist() == [255, 255, 255]


def test_starting_colours_move_but_an_unused_one_stays():
    result = segment_image(
        stripes((240, 240, 240), (140, 100, 60)), colors=["white", (150, 110, 70), "blue"]
    )
    assert result.stats()["color"].tolist() == ["#f0f0f0", "#8c643c", "#0000ff"]


def test_an_empty_lab_cluster_shows_its_centre():
    blue = [[0.323, 0.792, -1.0786], [0.5324, 0.8009, 0.672]]
    assert (
        segment_image(stripes(RED), color_space="lab", init=blue).stats()["color"][0] == "#0000ff"
    )


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ((2100, 2150, 2200), np.uint16),
        ((1e-4, 2e-4, 3e-4), float),
        ((1e-9, 2e-9, 3e-9), np.float32),
    ],
)
def test_dim_deep_images_are_stretched_to_be_seen(values, dtype):
    result = segment_image(stripes(*values, dtype=dtype), 3)
    assert result.render("mean")[0, ::10, 0] == pytest.approx([0, 128, 255], abs=1)
    assert result.stats()["gray"] == pytest.approx(values)
    assert naive.same_partition(result.labels, stripes(1, 2, 3))
