"""Cut-outs from a plain backdrop, against the masks that the scenes were drawn from."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from benchmarks.cutout_objects import measured_cases
from benchmarks.products import HELD_OUT, TRIED, product
from segment import cut_out
from segment.cutout.backdrop import plain_backdrop
from segment.cutout.cells import cut_grid
from segment.cutout.plain import PlainScene

Y, X = np.indices((240, 320))
RADIUS = np.hypot(Y - 120, X - 110)
RING, BLOCK = (RADIUS > 35) & (RADIUS < 60), (abs(Y - 120) < 40) & (abs(X - 250) < 30)
RED, BLUE = (190, 40, 50), (40, 60, 170)


def scene(*parts, backdrop=(245, 245, 245), shadow=0.0):
    """A photo of (mask, colour) parts, with a gradient, a vignette, a soft shadow and noise."""
    cover = np.any([mask for mask, _ in parts], axis=0)
    light = 1 - Y / 4000 - ((X - 160) ** 2 + (Y - 120) ** 2) / 4e5
    light *= 1 - shadow * ndimage.gaussian_filter(np.roll(cover, (9, 12), (0, 1)) * 1.0, 7)
    photo = light[..., None] * backdrop
    for mask, color in parts:
        photo[mask] = color
    return (photo + np.random.default_rng(0).normal(0, 1.5, photo.shape)).clip(0, 255).astype("u1")


def iou(mask, truth):
    return (mask & truth).sum() / (mask | truth).sum()


@pytest.mark.parametrize("shadow", [0, 0.4])
@pytest.mark.parametrize("backdrop", [(275,) * 3, (245,) * 3, (150,) * 3, (90, 190, 220), (9,) * 3])
def test_holes_are_clear_thin_parts_stay_and_a_shadow_goes(backdrop, shadow):
    wire = (abs(Y - 120.5) < 1) & (X > 165) & (X < 290)
    cut = cut_out(scene((RING | wire, RED), backdrop=backdrop, shadow=shadow))
    assert iou(cut.mask, RING | wire) > 0.98
    assert cut.mask[wire].mean() > 0.95
    assert not cut.alpha[RADIUS < 32].any()


def test_a_pale_part_stays():
    lid = BLOCK & (Y < 95)
    assert iou(cut_out(scene((BLOCK, (222, 225, 224)), (lid, BLUE))).mask, BLOCK) > 0.97


def test_a_white_object_stays_whole_where_its_shading_matches_the_backdrop():
    body = (abs(Y - 120) < 70) & (abs(X - 160) < 50)
    shading = 250 - 45 * ((X[body, None] - 160) / 50) ** 2
    assert iou(cut_out(scene((body, shading))).mask, body) > 0.97


def test_a_highlight_and_a_printed_label_are_no_holes():
    ball = RADIUS < 70
    shiny = np.minimum(RED + 900 * np.exp(-((RADIUS[ball, None] / 30) ** 2)), 255)
    label, letter = ndimage.binary_erosion(BLOCK, iterations=8), np.hypot(Y - 120, X - 250) < 5
    photo = scene((ball, shiny), (BLOCK, BLUE), (label, 300), (letter, 0), backdrop=(300,) * 3)
    assert iou(cut_out(photo).mask, ball | BLOCK) > 0.99


@pytest.mark.parametrize(
    ("hints", "truth"),
    [
        ({}, RING | BLOCK),
        ({"keep": (110, 70)}, RING),
        ({"drop": (110, 70)}, BLOCK),
        ({"drop": (5, 5)}, RING | BLOCK),
        ({"box": (40, 50, 228, 190)}, RING),
        ({"keep": [(110, 70), (110, 120)]}, RADIUS < 60),
    ],
)
def test_hints_choose_among_the_objects_and_mend_them(hints, truth):
    photo = scene((RING, RED), (BLOCK, BLUE), (np.hypot(Y - 20, X - 290) < 2, 0))
    assert iou(cut_out(photo, **hints).mask, truth) > 0.99


def test_a_large_photo_keeps_its_thin_parts():
    case = product("sunglasses", 2)
    photo, truth = (Image.fromarray(each).resize((2560, 1920)) for each in (case.photo, case.truth))
    mask, truth = cut_out(np.asarray(photo)).mask, np.asarray(truth) > 127
    assert iou(mask, truth) > 0.95
    assert mask[truth & ~ndimage.binary_opening(truth, iterations=8)].mean() > 0.8


def test_an_object_may_reach_the_frame():
    pole = (abs(X - 160) < 40) & (Y > 60)
    assert iou(cut_out(scene((pole, BLUE))).mask, pole) > 0.99


@pytest.mark.parametrize("kind", TRIED | HELD_OUT)
def test_products(kind, request):
    if kind == "pale mug":
        request.applymarker(pytest.mark.xfail(reason="Its shadow hides some of its outline."))
    cases = [product(kind, seed) for seed in range(3)]
    assert np.median([case.iou(cut_out(case.photo).mask) for case in cases]) > 0.85


def test_the_backdrop_is_known_behind_the_object():
    found = plain_backdrop(scene((RADIUS < 80, RED)))
    bare = ndimage.gaussian_filter(scene((RADIUS < 0, RED)) * 1.0, (4, 4, 0))
    assert np.abs(np.moveaxis(found.colors, 0, 2) - bare).max() < 2


def test_other_backgrounds_leave_the_cut_as_it_is(coffee, monkeypatch):
    checks = (X // 9 + Y // 9) % 2 == 0
    photos = [
        coffee,
        *(scene((ground, BLUE), (RING, RED)) for ground in (checks, Y > 170, Y > 232)),
    ]
    cuts = [cut_out(photo).rgba for photo in photos]
    monkeypatch.setattr(PlainScene, "cut", lambda *_: None)
    assert all(map(np.array_equal, cuts, (cut_out(photo).rgba for photo in photos)))


@pytest.mark.parametrize("seed", range(10))
def test_a_grid_is_cut_as_well_as_by_trying_every_mask(seed):
    rng = np.random.default_rng(seed)
    gains, down, across = (rng.integers(0, 9, shape) / 4 for shape in ((3, 4), (2, 4), (3, 3)))
    gains = (gains - 1) * 3 + rng.choice([0, np.inf, -np.inf], (3, 4), p=[0.7, 0.15, 0.15])

    def worth(masks):
        costs = (np.diff(masks, axis=1) * down).sum((1, 2)) + (np.diff(masks) * across).sum((1, 2))
        return (masks * gains.clip(-999, 999)).sum((1, 2)) - costs

    every = (np.arange(4096)[:, None] >> np.arange(12) & 1).astype(bool).reshape(-1, 3, 4)
    assert worth(cut_grid(gains, down, across)[None]) == worth(every).max()


def test_real_objects_on_a_table(data):
    names = "grabcut-banana1", "grabcut-ceramic", "grabcut-stone1", "grabcut-teddy"
    cases = [case for case in measured_cases(data) if case.name in names]
    assert min(case.iou(cut_out(case.photo).mask) for case in cases) > 0.95
