"""Colour names, and selecting by them."""

import json
from pathlib import Path

import numpy as np
import pytest
from pictures import BLUE, RED, disc, noisy, read, read_csv, save, stripes
from PIL import ImageColor
from skimage.color import rgb2lab

from benchmarks import tune_names
from segment import SegmentWarning, segment_image
from segment.colors.names import WEIGHTS_FILE, color_names
from segment.colors.notation import parse_colors

SLIDE = Path(__file__).parent.parent / "sample_images/ihc.png"
CSS_NAMES = {
    "red": "red darkred crimson firebrick",
    "orange": "orange darkorange",
    "yellow": "yellow gold",
    "green": "green lime darkgreen forestgreen lightgreen darkolivegreen",
    "blue": "blue navy skyblue steelblue lightblue",
    "purple": "purple indigo darkviolet",
    "pink": "pink hotpink deeppink",
    "brown": "saddlebrown sienna tan",
    "black": "black",
    "grey": "gray dimgray silver darkgray",
    "white": "white whitesmoke snow",
}


@pytest.mark.parametrize("word", CSS_NAMES)
def test_css_colours_get_their_plain_word(word):
    colors = [ImageColor.getrgb(name) for name in CSS_NAMES[word].split()]
    assert set(segment_image(stripes(*colors), len(colors)).stats()["name"]) == {word}


def test_dull_colours_keep_their_hue():
    words = {"#113748": "blue", "#10364e": "blue", "#947a65": "brown", "#708090": "grey"}
    stats = segment_image(stripes(*map(ImageColor.getrgb, words)), len(words)).stats()
    assert dict(zip(stats["color"], stats["name"], strict=True)) == words


def test_a_name_takes_every_cluster_that_has_it_and_a_code_takes_one():
    leaf = disc(100, 40)
    shaded = np.linspace(0.5, 1.3, 100)[:, None, None] * (70, 150, 50)
    result = segment_image(np.where(leaf[..., None], shaded, 238).astype(np.uint8))
    assert np.array_equal(result.select(" Green"), leaf)
    assert np.array_equal(result.select("green", invert=True), ~leaf)
    for color in "#469632", "forestgreen":
        assert len(np.unique(result.labels[result.select(color)])) == 1


@pytest.mark.parametrize("k", [8, "auto"])
@pytest.mark.filterwarnings("ignore:chose k")
def test_half_of_the_slide_is_brown(k):
    assert 0.45 < segment_image(SLIDE, k).select("brown").mean() < 0.55


def test_an_absent_colour_selects_nothing():
    result = segment_image(noisy([(232, 230, 234), (90, 100, 170)], disc(60, 15), 4), 2)
    with pytest.warns(SegmentWarning, match="no cluster is brown.*are blue, white"):
        assert not result.select("brown", largest=True, fill_holes=True).any()


def test_the_selected_share_is_printed_and_saved(run):
    save("in/a.png", stripes(RED, (190, 0, 0), BLUE, BLUE))
    save("in/b.png", stripes(BLUE))
    assert (
        "selected ids 2, 3: 240 pixels, 50.00%" in run("in/a.png", "-k", 8, "--select", "red").out
    )
    report = json.loads(run("in/a.png", "-k", 8, "--select", "red", "--json").out)
    assert report["selected"] == {"ids": [2, 3], "pixels": 240, "percent": 50}
    finished = run("in", "-k", 8, "--select", "red")
    assert (finished.status, finished.out.count("selected")) == (0, 2)
    assert [list(row.values()) for row in read_csv("outputs/selected.csv")] == [
        [str(Path("in/a.png")), "2 3", "240", "50.0"],
        [str(Path("in/b.png")), "", "0", "0.0"],
    ]


def test_green_finds_the_plants_in_field_photos(data):
    overlaps = []
    for path in sorted((data / "plants").glob("???.png")):
        truth = read(path.with_stem(f"{path.stem}-truth"), "L") > 0
        chosen = segment_image(path).select("green")
        overlaps.append((chosen & truth).sum() / (chosen | truth).sum())
    assert len(overlaps) == 5
    assert np.mean(overlaps) >= 0.84


MUTED = {  # Model-labelled
    "#f6e9d9": "white",
    "#474f2c": "green",
    "#505635": "green",
    "#473a2f": "brown",
    "#d4af37": "yellow",
    "#3b2234": "purple",
    "#c79f9d": "pink",
}


def test_cream_olive_gold_and_plum_have_their_words():
    assert color_names(parse_colors(list(MUTED))).tolist() == list(MUTED.values())


def test_survey_colours_that_were_left_out_get_their_words():
    oklab, terms, _ = tune_names.survey()
    assert np.mean(tune_names.left_out_names(oklab, terms) == terms) > 0.9
    shipped = np.loadtxt(WEIGHTS_FILE, usecols=range(1, 16))
    assert shipped == pytest.approx(tune_names.fit(oklab, terms).T, abs=0.05)


def test_no_word_strays_to_colours_that_the_survey_lacks():
    colors = np.indices((52, 52, 52)).reshape(3, -1).T * 5
    names, (lightness, a, b) = color_names(colors), rgb2lab(colors / 255).T
    assert lightness[np.isin(names, ["yellow", "white"])].min() > 55
    assert lightness[np.isin(names, ["orange", "pink"])].min() > 35
    assert lightness[names == "black"].max() < 25
    assert np.hypot(a, b)[np.isin(names, ["black", "grey", "white"])].max() < 35  # Cream has 31.
    assert a[names == "green"].max() < 5 < a[names == "red"].min()


def test_shades_are_printed_and_select_but_are_not_in_the_name(run):
    save("a.png", stripes((70, 40, 15), (140, 90, 40), (200, 160, 110), (246, 233, 217)))
    printed = run("a.png", "-k", 4, "--select", "Dark brown").out.splitlines()
    shades = [line.split("  ")[-1] for line in printed[1:5]]
    assert shades == ["dark brown", "brown", "light brown", "off-white"]
    assert printed[-1].startswith("selected id 1:")
    assert [row["name"] for row in read_csv("outputs/a/clusters.csv")] == ["brown"] * 3 + ["white"]
