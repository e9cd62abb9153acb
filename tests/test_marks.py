"""Classes from strokes, on scenes whose truth is known."""

import csv
import json
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from pictures import save
from PIL import Image

from benchmarks import marks as benchmark
from segment import InputError, OptionError, fit_images, load_model, segment_image
from segment.estimators import ImageSegmenter
from segment.mrf import smoothing

RED, BLUE = (230, 20, 20), (10, 10, 200)


def bands(levels, noise=4, seed=0, height=48):
    """Upright bands 24 pixels wide, and the index of each pixel's band."""
    index = np.tile(np.arange(len(levels)).repeat(24), (height, 1))
    clean = np.array(levels, float)[index]
    noisy = clean + np.random.default_rng(seed).normal(0, noise, clean.shape)
    return noisy.clip(0, 255).round().astype(np.uint8), index


def strokes(truth):
    """A short line in the middle of each band."""
    marks = np.zeros_like(truth)
    marks[..., 10:30, 12::24] = truth[..., 10:30, 12::24]
    return marks


def layer(marks, paints):
    return np.array([(0, 0, 0, 0), *((*paint, 255) for paint in paints)], np.uint8)[
        marks.astype(int)
    ]


@pytest.fixture(scope="module")
def scene():
    """Class 1 is black and white, and class 2 lies between them."""
    image, index = bands([(20, 20, 20), (128, 128, 128), (235, 235, 235), (120, 150, 110)])
    return image, np.array([1, 2, 1, 2])[index]


@pytest.mark.parametrize(
    "options",
    [{}, {"smooth": 1}, {"texture": True}, {"color_space": "lab"}, {"position_weight": 0.25}],
)
def test_a_class_holds_several_clusters_and_its_model_labels_other_images(tmp_path, scene, options):
    image, truth = scene
    result = segment_image(image, marks=strokes(truth), **options)
    assert np.mean(result.labels == truth) > (0.95 if "texture" in options else 0.999)
    assert result.n_clusters == 2 < len(result.centers)
    assert np.array_equal(list(result.frames())[-1], result.labels)
    beliefs = result.probabilities()
    assert np.allclose(beliefs.sum(axis=-1), 1, atol=1e-5)
    assert np.array_equal(beliefs.argmax(axis=-1) + 1, result.labels)

    result.model.save(tmp_path / "model.json")
    model = load_model(tmp_path / "model.json")
    assert np.array_equal(model.apply(image).labels, result.labels)
    assert np.mean(model.apply(image[::-1]).labels == truth) > 0.95
    lazy = model.apply(da.from_array(image, (20, 50, 3)))
    assert np.array_equal(lazy.labels.compute(), result.labels)


def test_one_click_in_each_band_is_enough(scene):
    image, truth = scene
    marks = np.zeros_like(truth)
    marks[20, 12::24] = truth[20, 12::24]
    assert np.mean(segment_image(image, marks=marks).labels == truth) > 0.99


def test_the_type_of_the_values_does_not_matter(photo):
    marks = np.zeros(photo.shape[:2], np.uint8)
    marks[50, 60:80], marks[5, 5:30], marks[90, 100:130] = 1, 2, 3
    as_bytes = segment_image(photo, marks=marks).labels
    assert np.mean(segment_image(photo / 255, marks=marks).labels == as_bytes) > 0.999


def test_values_become_ids_with_their_gaps(tmp_path, scene):
    image, truth = scene
    truth = np.array([0, 300, 7])[truth]
    result = segment_image(image, marks=strokes(truth))
    assert np.array_equal(result.labels, truth)
    assert result.stats()["id"].tolist() == result.ids.tolist() == [7, 300]
    assert np.array_equal(result.ids[result.probabilities().argmax(axis=-1)], truth)
    assert np.array_equal(result.select(7, invert=True), truth == 300)
    with pytest.raises(InputError, match="the ids are 7, 300"):
        result.select(8)
    named = result.merge({"ends": 300})
    named.model.save(tmp_path / "model.json")
    again = load_model(tmp_path / "model.json").apply(image)
    assert np.array_equal(again.select("ends"), truth == 300)
    assert np.array_equal(again.labels, truth)
    out = again.save(tmp_path / "out", overlay=True, svg=True, figure=True, masks=True)
    assert {path.name for path in (out / "masks").iterdir()} == {"7.png", "300.png"}
    assert again.to_svg().count("<g ") == 2


def test_a_layers_classes_are_drawn_in_their_paints(run, scene):
    image, truth = scene
    command = save("a.png", image), "--marks", save("m.png", layer(strokes(truth), [RED, BLUE]))
    assert run(*command, "--figure", "--gif", "--frames").status == 0
    drawn = np.array(Image.open("outputs/a/labels.png").convert("RGB"))
    assert np.array_equal(drawn, np.array([RED, BLUE])[truth - 1])


def test_masks_volumes_and_small_dask_arrays(scene):
    image, truth = scene
    volume, truths = np.stack([image] * 5), np.stack([truth] * 5)
    marks, mask = np.zeros_like(truths), np.indices(truth.shape)[0] > 15
    marks[2] = strokes(truth)
    for data in volume, da.from_array(volume, (2, 30, 30, 3)):
        result = segment_image(data, marks=marks, mask=mask, smooth=1, channel_axis=-1)
        assert np.array_equal(np.asarray(result.labels), truths * mask)


def test_flattening_lets_strokes_in_the_light_serve_for_the_shade():
    y, x = np.indices((200, 300))
    is_ink = (y % 20 < 3) & (x % 30 < 20)
    page = (np.where(is_ink, 120, 240) * (1 - x / 450)).astype(np.uint8)
    marks = np.where((x < 30) & (y > 50) & (y < 120), 2 - is_ink, 0)
    plain, flat = (segment_image(page, marks=marks, flatten=each) for each in (False, True))
    assert np.mean(plain.select(1) == is_ink) < 0.8
    assert np.mean(flat.select(1) == is_ink) > 0.99


def test_among_many_bands_marks_are_a_spatial_prior_on_their_own_image_alone(monkeypatch):
    image, index = bands(np.full((2, 12), 100), noise=10)
    truth = index + 1
    options = {"marks": strokes(truth), "smooth": 1}
    result = segment_image(image, **options)
    assert np.mean(result.labels == truth) > 0.9
    assert np.array_equal(result.probabilities().argmax(axis=-1) + 1, result.labels)
    assert np.mean(result.model.apply(image).labels == truth) < 0.8
    monkeypatch.setattr(smoothing, "tiles_for", lambda grid, *_: grid.tiles((13, 17)))
    assert np.array_equal(segment_image(image, threads=2, **options).labels, result.labels)


def test_bad_marks_are_refused(scene):
    image, truth = scene
    marks = strokes(truth)
    with pytest.raises(InputError, match="one class"):
        segment_image(image, marks=marks == 1)
    with pytest.raises(InputError, match="class 2 lie only on excluded"):
        segment_image(image, marks=marks, mask=truth == 1)
    with pytest.raises(InputError, match="over 255 classes"):
        segment_image(image, marks=np.arange(truth.size).reshape(truth.shape))
    with pytest.raises(InputError, match=r"model\.apply"):
        segment_image(da.zeros((2000, 2000)), marks=marks)
    for option in {"n_clusters": 2}, {"colors": "red,blue"}, {"init": "all"}:
        with pytest.raises(OptionError, match="no use with marks"):
            segment_image(image, marks=marks, **option)
    for uneven in marks, [marks], [None, None]:
        with pytest.raises(OptionError, match="for each image"):
            fit_images(iter([image, image]), marks=uneven)


@pytest.mark.parametrize("options", [{}, {"texture": True}])
def test_layers_on_several_images_are_matched_by_paint(scene, options):
    image, truth = scene
    marks = strokes(truth)
    layers = [layer(marks == 1, [RED]), None, layer(marks, [(225, 25, 20), BLUE])]
    model = fit_images([image] * 3, marks=[layer(marks == 2, [BLUE]), *layers[:2]], **options)
    assert np.mean(model.apply(image).labels == 3 - truth) > 0.95
    assert fit_images([image] * 3, marks=layers).label_colors.tolist() == [[*BLUE], [*RED]]
    with pytest.raises(InputError, match="one kind"):
        fit_images([image] * 2, marks=[marks, layers[0]])


def test_the_estimator_takes_marks(scene):
    image, truth = scene
    assert np.array_equal(ImageSegmenter().fit_transform([image], marks=[strokes(truth)]), [truth])


def test_fit_matches_a_folder_of_marks_by_name(run, scene):
    image, truth = scene
    marks = strokes(truth).astype(np.uint8)
    Path("in/marks").mkdir(parents=True)
    for name in "abc":
        save(f"in/{name}.png", image)
    save("in/marks/a.png", marks * (marks == 1))
    save("in/marks/c.tif", marks * (marks == 2))
    finished = run("fit", "in", "--marks", "in/marks", "--merge", "middle=2", "--jobs", 1)
    assert finished.status == 0
    assert "marks for 2 of 3 images" in finished.err
    report = json.loads(run("in/b.png", "--model", "model.json", "--json").out)
    assert [row["pixels"] for row in report["clusters"]] == [truth.size // 2] * 2
    with Path("outputs/b/clusters.csv").open() as file:
        assert list(csv.DictReader(file))[1]["name"] == "middle"

    one = save("one.png", marks)
    assert run("fit", "in/a.png", "--marks", one).status == 0
    assert "give a folder" in run("fit", "in", "--marks", one).error
    assert "segment fit" in run("in", "--marks", one).error
    assert "fixed by the model" in run("in/a.png", "--marks", one, "--model", "model.json").error
    save("in/marks/d.png", marks)
    assert "none of the images" in run("fit", "in", "--marks", "in/marks").error


@pytest.mark.parametrize(
    ("jobs", "step", "options", "least"),
    [
        (benchmark.mosaics, 3, {"texture": True}, 0.975),
        (benchmark.pines, 3, {"smooth": 1}, 0.83),
        (benchmark.fields, 2, {}, 0.88),
    ],
)
def test_real_data(data, jobs, step, options, least):
    assert np.mean([benchmark.ours(job, **options) for job in list(jobs(data))[::step]]) > least
