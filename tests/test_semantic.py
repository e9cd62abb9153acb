"""`semantic=True`. These skip unless the network's weights are on this machine already."""

import json

import dask.array as da
import numpy as np
import pytest
from PIL import Image, ImageDraw
from skimage import data as samples

import segment
from benchmarks import bsds
from benchmarks.cutout_objects import measured_cases
from segment.cutout.cutter import Cutter
from segment.cutout.editing import Draft, Editor
from segment.cutout.hints import Box, Hints
from segment.semantic import patches
from segment.semantic.transformer import forward
from segment.semantic.weights import NETWORK, SHA256, load_weights, local_weights

pytestmark = pytest.mark.skipif(not local_weights(), reason="the weights are not downloaded")

# Rows and columns in the photo of a cup on a table
CUP, COFFEE, SAUCER, TABLE = (250, 290), (150, 290), (330, 200), ([30, 30, 370, 370], [40, 560] * 2)


@pytest.fixture(scope="module")
def clustered(coffee):
    return segment.segment_image(coffee, 2, semantic=True, threads=1)


@pytest.fixture
def passes(monkeypatch):
    """A list that grows with each pass through the network."""
    calls = []
    patches._patches.cache_clear()
    monkeypatch.setattr(patches, "forward", lambda *given: calls.append(1) or forward(*given))
    return calls


def test_the_forward_pass_gives_the_numbers_of_transformers(coffee):
    """They are from `Dinov2Model` in transformers 5.27, with the final norm on each layer."""
    tokens, attention = forward(load_weights(), coffee[::6, ::6][:56, :84], 1)
    expected = [
        [[-0.629, -0.918], [0.821, 1.886], [0.745, -6.249]],
        [[0.192, -0.497], [0.517, -2.632], [2.456, -4.240]],
        [[2.274, 0.553], [2.316, -1.330], [2.645, 1.306]],
    ]
    np.testing.assert_allclose(tokens[:, [0, 1, 24]][..., [0, 383]], expected, atol=0.03)
    expected = [0.0260, 0.0339, 0.0627, 0.0205, 0.0305, 0.0427]
    np.testing.assert_allclose(attention[:, 9], expected, atol=3e-4)


def test_threads_change_no_bit_of_the_forward_pass(coffee):
    one, many = (forward(load_weights(), coffee[:140, :154], threads) for threads in (1, 3))
    assert all(map(np.array_equal, one, many))


def is_cup_on_table(labels):
    cup = {labels[place] for place in (CUP, COFFEE, SAUCER)}
    return len(cup) == len(set(labels[TABLE])) == 1 and not cup & set(labels[TABLE])


def test_a_cup_is_whole_on_a_table_of_its_colours(coffee, clustered):
    assert is_cup_on_table(clustered.labels)
    assert not is_cup_on_table(segment.segment_image(coffee, 2).labels)


def test_frames_probabilities_and_chunks_need_no_further_pass(coffee, clustered, passes):
    result = segment.segment_image(coffee, 2, semantic=True, threads=1)
    assert np.array_equal(result.probabilities().argmax(axis=-1) + 1, result.labels)
    chunked = result.model.apply(da.from_array(coffee, (150, 250, 3)), threads=1)
    assert np.array_equal(chunked.labels.compute(), clustered.labels)
    assert len(passes) == 1


def test_position_and_auto(coffee):
    result = segment.segment_image(coffee, 2, semantic=True, position_weight=20, threads=1)
    assert result.labels[200, 20] != result.labels[200, 580]
    with pytest.warns(segment.SegmentWarning, match="chose k=[2-6],"):
        segment.segment_image(coffee, "auto", semantic=True, threads=1)


def test_a_model_names_its_network_and_knows_a_kind_at_any_size(coffee, clustered, tmp_path):
    clustered.model.save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    assert (document["semantic"]["network"], document["semantic"]["sha256"]) == (NETWORK, SHA256)
    model = segment.load_model(path)
    assert np.array_equal(model.apply(coffee, threads=1).labels, clustered.labels)
    mirrored = Image.fromarray(coffee[:, ::-1]).resize((2400, 1600))
    assert (model.apply(mirrored).labels[2::4, -2::-4] == clustered.labels).mean() > 0.95

    document["semantic"]["sha256"] = "0" * 64
    path.write_text(json.dumps(document))
    with pytest.raises(segment.SegmentError, match="other semantic features"):
        segment.load_model(path)


def test_marks_on_one_photo_find_their_classes_in_another(coffee):
    marks = np.zeros(coffee.shape[:2], np.uint8)
    marks[130:340, 286:292], marks[30:36, 20:150], marks[100:380, 560:566] = 1, 2, 2
    other = np.ascontiguousarray(coffee[::-2, ::-2, ::-1][::-1])  # Small, mirrored and blue
    model = segment.fit_images([coffee], marks=[marks], semantic=True, threads=1)
    labels = model.apply(other).labels.repeat(2, axis=0).repeat(2, axis=1)[:, ::-1]
    assert is_cup_on_table(labels) and labels[CUP] == 1


def test_borders_follow_edges_at_full_size():
    size, truth = (2400, 1800), Image.new("1", (2400, 1800))
    ImageDraw.Draw(truth).regular_polygon((1150, 900, 600), 5, 10, 1)
    grass, brick = (Image.fromarray(each()).resize(size) for each in (samples.grass, samples.brick))
    photo = np.where(
        np.asarray(truth)[..., None],
        np.asarray(brick)[..., None] * [1, 0.5, 0.4],
        np.asarray(grass)[..., None] * [0.4, 0.8, 0.3],
    )
    labels = segment.segment_image(photo.astype(np.uint8), 2, semantic=True).labels
    n_wrong = np.count_nonzero((labels == labels[900, 1150]) != truth)
    assert n_wrong / (5 * 705) < 3  # In pixels along the outline, where a patch is 73 wide


def test_grey_excluded_and_tiny_pictures(coffee):
    grey = coffee[:, :, 1].astype(np.float32)
    grey[:100, :100] = np.nan
    for result in (
        segment.segment_image(grey, 3, semantic=True, threads=1),
        segment.segment_regions(grey, semantic=True, threads=1),
    ):
        assert np.array_equal(result.labels == 0, np.isnan(grey))
    with pytest.warns(segment.SegmentWarning, match="made 1 cluster"):
        assert segment.segment_image(coffee[:1, :1], 2, semantic=True).labels.tolist() == [[1]]


def test_strokes_in_the_window_do_not_run_the_network_again(coffee, passes):
    cutter, hints = Cutter(coffee, None, 1, semantic=True), Hints(Box(70, 10, 490, 395))
    editor = Editor(cutter, [Draft(hints, cutter.cut(hints))])
    assert is_cup_on_table(editor.pictures()[0][..., 3])
    patches._patches.cache_clear()
    editor.paint(np.array([[150, 320], [250, 360]]), False, 5)
    editor.paint(np.array([[540, 200], [560, 200]]), True, 5)  # It widens the box.
    opacity = editor.pictures()[0][..., 3]
    assert (opacity[340, 200], opacity[200, 550], len(passes)) == (0, 255, 1)


def test_the_command(run, coffee):
    Image.fromarray(coffee).save("cup.png")
    assert run("cup.png", "-k", 2, "--semantic", "--gif", "--figure", "--threads", 1).status == 0
    assert run("cut", "cup.png", "--semantic", "--threads", 1).status == 0
    assert is_cup_on_table(np.asarray(Image.open("outputs/cup-cut/selection.png")))


def test_regions_and_cuts_gain_on_photos_that_they_were_not_fitted_on(data):
    photos, truths = zip(*bsds.load_split(data / "bsds500", "val")[::20], strict=True)
    cases = list(measured_cases(data))[::15]
    scores = []
    for semantic in False, True:
        regions = [segment.segment_regions(photo, semantic=semantic).labels for photo in photos]
        ious = [case.iou(segment.cut_out(case.photo, semantic=semantic).mask) for case in cases]
        scores.append([bsds.score(regions, truths).covering, np.mean(ious)])
    assert (np.diff(scores, axis=0) > 0.02).all(), scores
