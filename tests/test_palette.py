"""Palettes: the inks of generated artwork, the swatches of photos, and their files."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
import resvg_py
from hypothesis import given, settings
from hypothesis import strategies as st
from pictures import BLUE, GREEN, RED, disc, noisy, read, read_csv, save, stripes
from PIL import Image, ImageColor, ImageDraw, ImageFilter, ImageFont
from scipy import ndimage

from benchmarks.artwork import artwork, as_jpeg, differences, with_accent
from segment import OptionError, SegmentWarning, palette, segment_image
from tests.conftest import ROOT

INKS = "#ffffff", "#252c7c", "#e02828", "#f8d020"
SAMPLES = "astronaut.png", "chelsea.png", "coffee.png", "ihc.png", "retina.jpg"


def logo(ground, letters, badge, dot=None, mode="RGB", size=(400, 300)):
    big = Image.new(mode, (1600, 1200), ground)
    pen = ImageDraw.Draw(big)
    pen.ellipse((100, 100, 700, 700), letters)
    pen.text((100, 780), "Harbour", letters, ImageFont.load_default(360))
    pen.regular_polygon((1150, 400, 300), 5, fill=badge)
    pen.ellipse((280, 280, 520, 520), dot or letters)
    return big.resize(size, Image.LANCZOS)


def codes_of(image, *count, **options):
    return sorted(palette(image, *count, **options).stats()["color"].tolist())


def rgb(codes):
    return np.array([ImageColor.getrgb(code) for code in codes])


def drawn(svg, width):
    png = bytes(resvg_py.svg_to_bytes(svg_string=svg, width=width))
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGBA")).astype(int)


@pytest.mark.parametrize("size", [(120, 90), (400, 300), (1400, 1050)])
@pytest.mark.parametrize(
    "inks",
    [
        INKS,
        ("#ffffff", "#000000", "#808080", "#c0c0c0"),  # Each could be a blend of two others.
        ("#ffffff", "#ff0000", "#f6f6f6", "#ff2800"),
    ],
)
def test_a_logo_gives_its_exact_inks(inks, size):
    assert codes_of(logo(*inks, size=size)) == sorted(inks)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda image: as_jpeg(image, 92),
        lambda image: as_jpeg(image, 75),
        lambda image: as_jpeg(image, 45),
        lambda image: image.filter(ImageFilter.GaussianBlur(1.5)),
        lambda image: image.resize((1200, 900), Image.BICUBIC),
        lambda image: noisy(np.asarray(image)[None], np.array(0), 3),
        lambda image: np.asarray(image).astype(np.uint16) * 257,
    ],
)
def test_a_spoilt_logo_keeps_its_inks_and_has_no_slivers(spoil):
    result = palette(spoil(logo(*INKS)))
    assert len(result.ids) == len(INKS)
    assert abs(rgb(codes_of(spoil(logo(*INKS)))) - rgb(sorted(INKS))).max() <= 3
    for number in 2, 3:  # The red badge and the yellow dot
        assert ndimage.label(result.labels == number)[1] == 1


@pytest.mark.parametrize("width", [120, 200, 400, 1000])
def test_ringing_beside_transparency_is_no_ink(width):
    picture = logo((0, 0, 0, 0), *INKS[1:], mode="RGBA", size=(width, width * 3 // 4))
    assert codes_of(picture) == sorted(INKS[1:])


def test_icons_pixel_art_and_shadows():
    assert (
        differences(rgb(INKS), palette(logo(*INKS, size=(64, 48))).legend.colors).min(1).max() < 2
    )
    cube = np.indices((2, 2, 2), np.uint8).reshape(3, -1).T * 255
    assert len(palette(cube[np.random.default_rng(0).integers(8, size=(16, 16))]).ids) == 8
    shapes, shadowed = logo((0, 0, 0, 0), *INKS[1:], mode="RGBA"), Image.new("RGBA", (400, 300))
    shadow = shapes.getchannel("A").filter(ImageFilter.GaussianBlur(6))
    shadowed.putalpha(shadow.point(lambda level: level // 3))
    assert codes_of(Image.alpha_composite(shadowed, shapes)) == sorted(INKS[1:])


def test_curves_lie_between_the_pixels():
    truth, small = np.asarray(logo(*INKS, size=(1600, 1200))), logo(*INKS, size=(200, 150))

    def wrong(result):
        return np.count_nonzero(abs(drawn(result.to_svg(), 1600)[..., :3] - truth).max(2) > 110)

    of_labels = segment_image(palette(small).render("mean"), 4)
    assert wrong(palette(small)) < 0.7 * wrong(of_labels)


@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_fine_print_adds_no_ink(seed):
    image, inks, _ = artwork(seed, "card", width=320)
    assert {*map(tuple, palette(image).legend.colors.tolist())} == {*map(tuple, inks.tolist())}


@pytest.mark.parametrize("seed", range(6))
def test_inks_that_only_thin_strokes_have_are_found(seed):
    image, inks, _ = artwork(seed, "strokes", width=320)
    found = palette(image).legend.colors
    errors = np.linalg.norm(inks[:, None] - found, axis=2).min(axis=1)
    overshoot = 0.16 * np.linalg.norm(inks - inks[0], axis=1)  # Lanczos's, from both edges at once
    assert len(found) == len(inks) and (errors <= overshoot).all()


@pytest.mark.parametrize("badge", ["#d22828", "#888888"])
def test_a_blend_does_not_take_the_ink_that_it_is_nearest(run, badge):
    logo("white", "#101010", badge).save("logo.png")
    assert run("palette", "logo.png", "--svg", "--ids").status == 0
    ids = read("outputs/logo-palette/ids.png")
    assert ndimage.label(ids == ids[100, 287])[1] == 1
    assert np.mean((ids == 1) == (read("logo.png", "L") < 136) & (ids != 2)) > 0.999


def test_a_count_picks_among_the_inks_and_adds_no_blends():
    assert codes_of(logo("white", "#252c7c", "#e02828", "#e83030"), 3)[::2] == [INKS[1], INKS[0]]
    with pytest.warns(SegmentWarning, match="found 4 colours, not 7"):
        assert codes_of(logo(*INKS), 7) == sorted(INKS)


def test_a_small_accent_gets_a_swatch():
    rng, shape = np.random.default_rng(0), (500, 500)
    light = ndimage.gaussian_filter(rng.normal(size=shape), 25)
    leaves = np.array((80, 115, 45)) * np.clip(1 + 0.4 * light / light.std(), 0.1, 2)[..., None]
    photo = rng.normal(np.where(disc(500, 12)[..., None], (215, 60, 25), leaves), 3)
    swatches = rgb(codes_of(photo.clip(0, 255).astype(np.uint8), 4))
    assert abs(swatches - (215, 60, 25)).max(axis=1).min() < 8


@pytest.mark.parametrize("name", SAMPLES)
def test_a_photo_gets_six_of_its_own_colours_and_no_two_alike(name):
    photo, accent = with_accent(read(ROOT / "sample_images" / name, "RGB")[::2, ::2], 0)
    result = palette(photo)
    swatches, pixels = result.legend.colors.astype(int), np.asarray(photo).reshape(-1, 3)
    assert len(swatches) == 6 and result.legend.counts.all()
    assert differences(swatches, swatches)[np.triu_indices(6, 1)].min() > 7
    assert differences([accent], swatches).min() < 10
    for swatch in swatches:
        assert np.count_nonzero(abs(pixels - swatch).max(axis=1) <= 6) >= 3
    assert np.array_equal(result.labels, palette(photo, threads=1).labels)


def test_a_swatch_is_no_mean_of_unlike_colours():
    colors = np.array([(200, 40, 40), (40, 160, 60), (40, 60, 200), (230, 220, 60)])
    swatches = rgb(codes_of(noisy(colors, np.arange(200).repeat(99).reshape(200, 99) // 50, 12), 2))
    assert abs(swatches[:, None] - colors).max(axis=2).min(axis=1).max() < 30


def test_a_photo_on_white_and_a_gradient_are_not_flat_artwork(coffee):
    assert len(palette(np.pad(coffee, [(300,), (300,), (0,)], constant_values=255)).ids) == 6
    picture = np.array(logo(*INKS))
    picture[200:290, 20:380] = np.linspace((0, 200, 90), (0, 120, 255), 360).round()
    assert {*INKS} < {*codes_of(picture)}
    labels = palette(picture).labels
    assert ndimage.label(labels == labels[100, 287])[1] == 1


@given(st.integers(0, 2**32), st.sampled_from([None, 1, 3, 40]))
@pytest.mark.filterwarnings("ignore:found")
def test_any_small_image_has_a_palette_that_labels_it(seed, count):
    rng = np.random.default_rng(seed)
    shape = *rng.integers(1, 12, 2), rng.choice([1, 3, 4])
    image = (rng.integers(0, rng.choice([2, 5, 256]), shape) * 51).astype(np.uint8)
    image[0, 0, -1] = 255
    result = palette(image, count, channel_axis=-1, alpha=bool(shape[-1] == 4))
    assert result.legend.counts.all() and len(result.ids) <= (count or 32)
    assert np.array_equal(
        result.labels > 0, image[..., -1] > 7 if shape[-1] == 4 else image[..., 0] >= 0
    )


def test_masks_and_stacks():
    flag = stripes(RED, GREEN, BLUE)
    assert codes_of(flag, mask=flag[..., 0] == 0) == ["#0000ff", "#00ff00"]
    result = palette(np.stack([flag, flag[:, ::-1]]), channel_axis=-1)
    assert result.labels[:, 0, 0].tolist() == [2, 1]


def test_the_command_writes_the_palette_for_other_programs(run):
    logo(*INKS).save("logo.png")
    printed = run("palette", "logo.png").out
    assert re.search(r"#252c7c .* dark blue\n", printed)
    folder, in_order = Path("outputs/logo-palette"), [*INKS[1:], INKS[0]]
    assert [row["color"] for row in read_csv(folder / "clusters.csv")] == in_order
    assert re.findall(r"--color-\d: (#\w+);", (folder / "palette.css").read_text()) == in_order
    from PIL.GimpPaletteFile import GimpPaletteFile

    with (folder / "palette.gpl").open("rb") as file:
        assert list(GimpPaletteFile(file).palette[:12]) == rgb(in_order).ravel().tolist()
    card = read(folder / "palette.png")
    assert card[-130, 140::240].tolist() == rgb(in_order).tolist()


def test_a_folder_has_a_palette_for_each_image(run):
    save("in/a.png", stripes(RED, BLUE))
    save("in/b.png", stripes(GREEN))
    lines = run("palette", "in", "--json", "--jobs", 1).out.splitlines()
    assert [len(json.loads(line)["clusters"]) for line in lines] == [2, 1]
    assert [row["name"] for row in read_csv("outputs/summary.csv")] == ["blue", "red", "green"]
    assert "-k must be a whole number" in run("palette", "in", "-k", 0).error
    with pytest.raises(OptionError, match="n_colors"):
        palette("in/a.png", "auto")


def test_merged_swatches_keep_the_larger_colour_and_names_stay_text(tmp_path):
    merged = palette(stripes(RED, RED, BLUE, GREEN)).merge({"*/ a{} </style>": [1, 2]})
    assert merged.stats()["color"].tolist() == ["#ff0000", "#00ff00"]
    css = (merged.save(tmp_path) / "palette.css").read_text()
    assert css.count("*/") == 2 and "<" not in css


@pytest.mark.parametrize(
    ("image", "count"),
    [
        (logo(*INKS), 4),
        (as_jpeg(logo(*INKS), 80), 4),
        (noisy(np.asarray(logo(*INKS))[None], np.array(0), 6), 4),
        (logo("white", "#f07818", "#f07818"), 2),
        (logo((0, 0, 0, 0), "#f07818", "#f07818", mode="RGBA"), 1),
    ],
)
def test_auto_counts_the_inks_of_a_logo(image, count):
    with pytest.warns(SegmentWarning, match=f"chose k={count}, the number of inks"):
        assert segment_image(image, "auto").n_clusters == count


@pytest.mark.filterwarnings("ignore:chose k")
def test_auto_does_not_take_colours_that_noise_hides_for_one_ink():
    close = logo("#787878", "#848484", "#e02828")
    assert segment_image(noisy(np.asarray(close)[None], np.array(0), 6), "auto").scores


@pytest.mark.parametrize("opacity", [255, 90])
def test_a_soft_alpha_edge_is_traced_where_it_is_half_covered(opacity):
    big = Image.new("L", (1600, 600))
    ImageDraw.Draw(big).text((60, 60), "Harbour lights", opacity, ImageFont.load_default(220))
    ImageDraw.Draw(big).ellipse((600, 340, 840, 580), outline=opacity, width=12)
    picture = Image.new("RGB", (400, 150), (20, 20, 20))
    picture.putalpha(big.resize(picture.size, Image.BOX))
    truth = np.asarray(big) > opacity / 2
    for result in palette(picture), segment_image(picture, 1):
        ink = drawn(result.to_svg(), 1600)[..., 3] > 127
        assert ink.sum() / truth.sum() == pytest.approx(1, abs=0.05)


def test_a_translucent_area_beside_an_opaque_one_is_traced():
    picture = stripes((*RED, 255), (*BLUE, 80), (0, 0, 0, 0))
    assert drawn(palette(picture).to_svg(), 30)[6, 5::10, 3].tolist() == [255, 255, 0]


@pytest.mark.parametrize("ground", [(255, 255, 255, 255), (0, 0, 0, 0)])
@pytest.mark.parametrize("width", [97, 333, 800, 1931])
def test_an_svg_is_smooth_and_has_no_hairlines_at_any_size(ground, width):
    """A red disc lies in a blue one. Whatever showed between them would be green or see-through."""
    rings = np.array([ground, (*BLUE, 255), (*RED, 255)], np.uint8)[
        1 * disc(800, 380) + disc(800, 200)
    ]
    rings[::16, :16] = 0, 255, 0, 255
    picture = drawn(palette(rings).to_svg(), width)
    inside = picture[disc(width, 0.4 * width)]
    assert inside[:, 1].max() <= 2 and inside[:, 3].min() >= 253
    assert np.count_nonzero(abs(inside[:, 0] - 128) < 90) > width / 2
    assert (picture[~disc(width, 0.49 * width)][-width:] == ground).all()
