"""One model for many images, and its file."""

import json
import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import naive
import numpy as np
import pytest
from pictures import BLUE, RED, save, stripes

from segment import SegmentError, SegmentWarning, fit_images, load_model, segment_image
from segment.image import sampling

VERSION_1 = Path(__file__).parent / "data/model-v1.json"


@pytest.mark.parametrize(
    "options", [{}, {"color_space": "lab", "standardize": True}, {"features": "rb"}]
)
def test_colour_counts_add_up_to_the_fit_of_one_image(photo, options):
    model, whole = (
        fit_images(iter(np.array_split(photo, 7)), 6, **options),
        segment_image(photo, 6, **options),
    )
    assert np.array_equal(model.centers, whole.centers)
    assert np.array_equal(model.apply(photo[:, ::-1]).labels, whole.labels[:, ::-1])


def test_with_position_each_image_spans_the_same_range(photo):
    images = [photo, photo[::2, ::2]]
    X = np.vstack([naive.features(image, [1] * 5) for image in images])
    model = fit_images(images, init=X[[9, 5000, 12000]], features="rgbxy", tol=0)
    np.testing.assert_allclose(model.centers, naive.lloyd(X, X[[9, 5000, 12000]], 100)[1])


def test_a_sample_is_bounded_seeded_uniform_and_announced(monkeypatch):
    monkeypatch.setattr(sampling, "_SAMPLE_PIXELS", 4000)
    images = [np.full((100, 100), 1000, np.uint16)] * 9 + [np.full((100, 300), 3000, np.uint16)]
    with pytest.warns(SegmentWarning, match="sample of 4,000 of the 120,000 pixels"):
        one, many, other = (
            fit_images(images, 1, position_weight=0, **options)
            for options in ({"threads": 1}, {"threads": 5}, {"rng": 2})
        )
    assert one.centers[0, 0] == many.centers[0, 0] != other.centers[0, 0]
    assert 1000 + one.centers[0, 0] * 2000 == pytest.approx(1500, abs=50)


def test_a_reader_may_reuse_its_buffer():
    def video():
        frame = np.empty((50, 50), np.uint8)
        for level in 10, 20, 30, 40:
            frame[:] = level
            yield frame

    assert (fit_images(video(), 4).centers.ravel() * 255).tolist() == [10, 20, 30, 40]


def test_any_executor_reads_the_images(tmp_path, photo):
    paths = [save(tmp_path / f"{n}.png", part) for n, part in enumerate(np.array_split(photo, 3))]
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        assert np.array_equal(
            fit_images(paths, 4, executor=executor).centers, fit_images([photo], 4).centers
        )


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        ([], {}, "no images"),
        ("a.png", {}, "in a list"),
        (".", {}, "no folder"),
        (stripes(RED), {}, "in a list"),
        (
            [stripes(RED), stripes((9, 8))],
            {},
            "image 1: the image has 2 channels of uint8, but the first had 3",
        ),
        ([stripes(RED), "none.png"], {}, "none.png: No such file"),
        ([stripes(RED)], {"init": "first"}, "pixel order"),
    ],
)
def test_bad_fits_name_the_cause(images, options, message):
    with pytest.raises(SegmentError, match=message):
        fit_images(images, 1, **options)


@pytest.mark.parametrize(
    "options", [{}, {"features": "abx", "color_space": "lab", "standardize": True}]
)
def test_a_model_survives_its_file_and_pickle(tmp_path, photo, options):
    result = segment_image(photo.astype(np.uint16) * 9, 5, **options)
    result.model.save(tmp_path / "model.json")
    for model in load_model(tmp_path / "model.json"), pickle.loads(pickle.dumps(result.model)):
        applied = model.apply(photo.astype(np.uint16) * 9)
        assert np.array_equal(applied.render(), result.render())
        assert np.array_equal(model.centers, result.centers)
        assert applied.inertia == pytest.approx(result.inertia)
        assert np.array_equal(list(applied.frames()), [result.labels])


def test_the_model_keeps_its_scale_and_its_ids():
    model = fit_images([stripes(300, 4000, dtype=np.uint16)], 2)
    result = model.apply(stripes(250, dtype=np.uint16))
    assert result.stats()["pixels"].tolist() == [120, 0]
    assert result.stats()["color"][1] == "#ffffff"


@pytest.mark.parametrize(("fitted", "applied"), [(1, 1.0), (1, 1 / 255), (1 / 255, 1)])
def test_a_picture_may_be_stored_another_way_than_the_models(photo, fitted, applied):
    result = segment_image(photo * fitted, 4)
    assert np.array_equal(result.model.apply(photo * applied).labels, result.labels)


def test_measurements_past_the_fitted_range_keep_the_models_scale():
    model = fit_images([stripes(0.1, 0.9, dtype=float)], 2)
    with pytest.warns(SegmentWarning, match="run from -0.8 to 3"):
        labels = model.apply(stripes(-0.8, 0.2, 0.7, 3.0, dtype=float)).labels
    assert labels[0, ::10].tolist() == [1, 1, 2, 2]


def test_a_dark_frame_keeps_the_models_range(photo):
    model = segment_image(photo * 1.0, 4).model
    assert (model.apply(photo / 255).labels == 1).all()


def test_fixed_colours_stay_fixed_through_the_file(tmp_path, photo):
    fit_images([photo], colors=[(1.0, 0.0, 0.0), "blue"], max_iter=0).save(tmp_path / "m.json")
    assert load_model(tmp_path / "m.json").apply(photo).stats()["color"].tolist() == [
        "#ff0000",
        "#0000ff",
    ]


def test_version_1_always_loads(tmp_path):
    model = load_model(VERSION_1)
    image = stripes(BLUE, RED, RED, dtype=np.uint16) // 255 * 4095
    assert model.apply(image).labels[0, [5, 19, 20]].tolist() == [1, 2, 3]
    model.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(VERSION_1.read_text())


def test_wrong_channels_are_named():
    with pytest.raises(SegmentError, match="has 2 channels, but the model needs 3"):
        load_model(VERSION_1).apply(stripes((7, 8)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 99', "version 99 model; upgrade"),
        ('"version": 1', '"version": "x"', "damaged"),
        ("  ]\n}", "", "damaged"),
        ("segment-model", "other", "not a model"),
        ('"spreads"', '"spread"', "'spreads' is missing"),
        ("0.65, -4.3", "0.65", "damaged"),
        ("0.65", "NaN", "bad centres"),
        ("4095.0", "0", "bad scaling"),
        ('"10110"', '"101"', "features"),
        ('"id": 2', '"id": 7', "ids"),
        ("#ff0000", "reddish", "not a colour"),
    ],
)
def test_a_damaged_or_newer_file_is_named(tmp_path, old, new, message):
    (tmp_path / "m.json").write_text(VERSION_1.read_text().replace(old, new))
    with pytest.raises(SegmentError, match=message):
        load_model(tmp_path / "m.json")


def test_saving_replaces_only_a_model(tmp_path):
    path = save(tmp_path / "a.png", stripes(RED))
    with pytest.raises(SegmentError, match="not a model"):
        load_model(VERSION_1).save(path)
    assert path.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "counts"), [("smooth", {1: 11723, 2: 1577, 3: 659}), ("marks", {2: 8424, 5: 5535})]
)
def test_stored_version_2_models_open_whole_and_label_as_they_did(photo, tmp_path, name, counts):
    path = Path(__file__).parent / f"data/model-v2-{name}.json"
    model = load_model(path)
    stats = model.apply(photo).stats()
    found = dict(zip(stats["id"].tolist(), stats["pixels"].tolist(), strict=True))
    assert found == pytest.approx(counts, rel=0.01)  # Processors round the posteriors differently.
    model.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(path.read_text())
