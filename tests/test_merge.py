"""Joining and naming ids."""

import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import save
from PIL import Image

from segment import InputError, OptionError, load_model, segment_image, segment_regions


@pytest.fixture(scope="module")
def five(photo):
    return segment_image(photo, 5)


@given(st.lists(st.sampled_from("ab-"), min_size=5, max_size=5))
def test_a_merge_is_a_lookup(five, photo, letters):
    groups = {
        name: [number for number, own in enumerate(letters, 1) if own == name]
        for name in set(letters) - {"-"}
    }
    keys = [number if name == "-" else name for number, name in enumerate(letters)]
    lookup = np.array([0, *(list(dict.fromkeys(keys)).index(key) + 1 for key in keys)])
    merged = five.merge(groups)
    assert np.array_equal(merged.labels, lookup[five.labels])
    assert np.array_equal(merged.model.apply(photo).labels, merged.labels)
    assert np.array_equal(five.model.merge(groups).apply(photo).labels, merged.labels)
    assert np.array_equal(next(merged.frames()), lookup[next(five.frames())])
    assert np.array_equal(merged.figure_content().features.ids, lookup[five.history.trace.ids])
    stats = merged.stats()
    for number, red in zip(stats["id"], stats["red"], strict=True):
        assert red == pytest.approx(photo[merged.labels == number, 0].mean())
    for name, ids in groups.items():
        assert stats["name"][lookup[ids[0]] - 1] == name
        assert np.array_equal(merged.select(name.upper()), np.isin(five.labels, ids))
    assert five.n_clusters == len(five.stats()["id"]) == 5


@pytest.mark.parametrize("options", [{}, {"smooth": 1}, {"texture": True}, {"color_space": "lab"}])
def test_a_merged_model_is_saved_and_its_probabilities_add_up(tmp_path, photo, options):
    result = segment_image(photo, 4, **options)
    merged = result.merge({"first": 1}).merge({"crop": [2, 4]})
    expected = result.probabilities() @ np.eye(3)[[0, 1, 2, 1]]
    assert np.allclose(merged.probabilities(), expected, atol=1e-5)
    merged.model.save(tmp_path / "model.json")
    again = load_model(tmp_path / "model.json").apply(photo)
    assert np.array_equal(again.labels, merged.labels)
    assert np.array_equal(again.palette, merged.palette)
    assert again.stats()["name"].tolist()[:2] == ["first", "crop"]


def test_dask_labels_stay_lazy(five, photo):
    merged = five.model.apply(da.from_array(photo, (40, 60, 3))).merge({"crop": [2, 3]})
    assert isinstance(merged.labels, da.Array)
    expected = five.merge({"crop": [2, 3]})
    assert np.array_equal(merged.labels.compute(), expected.labels)
    assert np.array_equal(merged.stats()["pixels"], expected.stats()["pixels"])


def test_regions_merge_in_every_frame(photo):
    regions = segment_regions(photo, 5)
    merged = regions.merge({"cup": [2, 5]})
    assert np.array_equal(merged.select("cup"), regions.select(2, 5))
    frames = list(merged.frames())
    assert np.array_equal(frames[-1], merged.labels)
    assert len(np.unique(frames[0])) == len(np.unique(next(regions.frames()))) - 1
    assert frames[0].max() < len(merged.palette)


def test_a_given_name_comes_before_a_colour(five):
    merged = five.merge({"navy": 5, "Navy": 4})
    assert np.array_equal(merged.select("navy"), five.labels == 5)
    with pytest.raises(OptionError, match=r"the names are .*Navy, navy"):
        merged.select("navvy")


@pytest.mark.parametrize(
    "groups",
    [
        [2],
        {"": 1},
        {3: 1},
        {"3": 1},
        {"@a": 1},
        {"a\n": 1},
        {"a": []},
        {"a": 1.5},
        {"a": 1, "b": 1},
    ],
)
def test_bad_groups_are_refused(five, groups):
    with pytest.raises(OptionError):
        five.merge(groups)


def test_an_unknown_id_is_refused(five):
    with pytest.raises(InputError, match="run from 1 to 5"):
        five.merge({"a": [1, 6]})


def test_a_name_stays_text_in_every_file(run, five, photo):
    name = '=1+<b>"é"$\\x$'
    flags = "--merge", f"{name}=2", "--merge", f"{name}=3", "--svg", "--geojson", "--figure"
    finished = run(save("a.png", photo), "-k", 5, *flags, "--select", name, "--objects", "--json")
    assert json.loads(finished.out)["selected"]["ids"] == [2]
    folder = Path("outputs/a")
    assert np.array_equal(np.array(Image.open(folder / "selection.png")) > 0, five.select(2, 3))
    with (folder / "clusters.csv").open(encoding="utf-8") as file:
        assert list(csv.DictReader(file))[1]["name"] == f"'{name}"
    assert name in ElementTree.tostring(
        ElementTree.parse(folder / "outlines.svg").getroot(), "unicode"
    ).replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", '"')
    feature = json.loads((folder / "outlines.geojson").read_bytes())["features"][0]
    assert name in feature["properties"]["name"]


def test_fit_stores_names_and_a_run_can_merge_further(run, photo):
    image = save("a.png", photo)
    assert "crop" in run("fit", image, "-k", 4, "--merge", "crop=2-3").out
    report = json.loads(run(image, "--model", "model.json", "--merge", "sky=3", "--json").out)
    assert [row["name"] for row in report["clusters"]][1:] == ["crop", "sky"]
    assert "as in crop=2,3" in run(image, "--merge", "2,3").error
    assert "cannot merge id 9" in run("fit", image, "-k", 4, "--merge", "a=9").error
    assert "sky" in run("regions", image, "-n", 4, "--merge", "sky=1,2").out
