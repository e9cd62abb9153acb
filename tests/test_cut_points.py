"""A correct point does a cut no harm."""

from itertools import islice

import numpy as np
import pytest
from PIL import Image, ImageOps

from benchmarks.cutout_objects import bsds_cases, corrected
from segment import cut_out
from segment.cutout.hints import Box
from segment.cutout.outline import _fill_small_holes
from segment.cutout.superpixels import SuperpixelGraph

CUP = 70, 10, 490, 395
ON_CUP = [(290, 150), (290, 40), (130, 300), (365, 280), (230, 260)]
ON_TABLE = [(30, 30), (550, 200), (85, 380), (475, 30)]


@pytest.mark.parametrize("hints", [{}, {"box": CUP}, {"keep": ON_CUP[:1]}])
def test_a_drop_on_the_background_changes_nothing(coffee, hints):
    before = cut_out(coffee, **hints).mask
    for point in ON_TABLE:
        assert np.array_equal(cut_out(coffee, **hints, drop=[point]).mask, before)


@pytest.mark.parametrize(("box", "first"), [(CUP, []), (None, [ON_CUP[2]])])
def test_a_keep_on_what_is_kept_changes_nothing(coffee, box, first):
    before = cut_out(coffee, box, keep=first).mask
    assert all(before[y, x] for x, y in ON_CUP)
    for point in ON_CUP:
        assert np.array_equal(cut_out(coffee, box, keep=[*first, point]).mask, before)


def test_a_keep_can_pick_an_object_that_stands_on_another(coffee):
    mask = cut_out(coffee, keep=[(290, 40)]).mask
    assert mask[[40, 150, 150], [290, 290, 190]].all()
    assert not mask[300, 130]


@pytest.mark.parametrize("point", [(130, 300), (365, 280), (230, 260)])  # Saucer, spoon and handle
def test_a_keep_on_the_main_subject_takes_all_of_it(coffee, point):
    assert cut_out(coffee, keep=[point]).mask[cut_out(coffee).mask].mean() > 0.98


def test_points_on_a_dog_of_many_colors(data):
    photo = np.asarray(ImageOps.exif_transpose(Image.open(data / "photos/dog-portrait.jpg")))
    hat, nose, chest, garden = (1700, 700), (1500, 2000), (1600, 3400), (2300, 1100)
    assert cut_out(photo, keep=[nose]).mask[cut_out(photo).mask].mean() > 0.98
    for keep in [chest], [nose, chest]:
        mask = cut_out(photo, keep=keep, drop=[garden]).mask
        assert all(mask[y, x] for x, y in (hat, nose, chest))
        assert 0.39 < mask.mean() < 0.43


def test_a_highlight_is_filled_unless_it_is_dropped_and_a_hole_stays():
    y, x = np.indices((400, 400))
    ball, highlight, hole, dropped = (
        np.hypot(x - column, y - row) < radius
        for column, row, radius in ((200, 200, 170), (150, 150, 10), (250, 250, 10), (150, 250, 10))
    )
    photo = np.where((ball & ~hole)[..., None], [150, 30, 40], [60, 160, 90]).astype(np.uint8)
    photo[highlight | dropped] = 255
    superpixels = SuperpixelGraph.of(photo, None, Box.filling(ball.shape), 1)
    is_red = photo[..., 0] == 150
    mended = _fill_small_holes(superpixels, is_red, (x == 150) & (y == 250))
    assert np.array_equal(mended, is_red | highlight)


def test_a_point_near_the_outline_does_not_undo_a_good_cut(data):
    kinds = {"106020-0": "box", "135037-0": "box", "140075-0": "point"}
    for case in islice((case for case in bsds_cases(data, "train") if case.name in kinds), 3):
        hints, scores = case.hints[kinds.pop(case.name)], []
        for _ in range(3):
            mask = cut_out(case.photo, **hints).mask
            scores.append(case.iou(mask))
            hints = corrected(case, hints, mask)
        assert np.diff(scores).min() > -0.15
    assert not kinds


def test_corrections_improve_real_objects(data):
    scores = []
    for case in islice(bsds_cases(data, "train"), 20):
        hints = case.hints["box"]
        for _ in range(4):
            mask = cut_out(case.photo, **hints).mask
            scores.append(case.iou(mask))
            hints = corrected(case, hints, mask)
    assert (np.diff(np.reshape(scores, (-1, 4)).mean(axis=0)) > 0).all()
