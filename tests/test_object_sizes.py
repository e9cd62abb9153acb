"""Calipers and perimeters, against GEOS and shapes whose sizes are known."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from tests.test_objects import SEEDS, balls, objects_of, random_case

ANGLES = np.arange(0, 180, 7.5)
SPACINGS = [(1, 1), (2, 0.5), (1, 1.4)]


def sizes_of(mask, spacing, *names):
    stats = objects_of(mask, spacing=spacing)[0].stats()
    return [stats[name].item() for name in names]


def box(sides, turn, spacing):
    """A box of these sides, turned by a matrix, and off the grid by a fraction of a pixel."""
    reach = np.linalg.norm(sides) / 2 + 4
    places = np.indices([int(2 * reach / step) for step in spacing]).T * spacing - reach + 0.137
    return (np.abs(places @ turn) < np.divide(sides, 2)).all(axis=-1).T


def turned(degrees):
    return Rotation.from_euler("z", degrees, degrees=True).as_matrix()[:2, :2]


@pytest.mark.parametrize("spacing", SPACINGS)
def test_rods_have_their_size_at_any_slant(spacing):
    rods = (box((160, 20), turned(angle), spacing) for angle in ANGLES)
    errors = np.array([sizes_of(rod, spacing, "length", "width") for rod in rods]) - (160, 20)
    assert np.abs(errors).max() <= max(spacing)
    assert np.abs(errors.mean(axis=0)).max() < 0.2


@given(st.integers(1, 9), st.integers(1, 9), st.sampled_from(SPACINGS))
def test_upright_rectangles_are_exact(height, width, spacing):
    mask = np.pad(np.ones((height, width), bool), 1)
    expected = sorted(np.multiply((height, width), spacing))
    assert sizes_of(mask, spacing, "width", "length") == pytest.approx(expected)


@given(SEEDS)
def test_width_lies_between_those_of_the_centres_and_of_a_pixel_more(seed):
    mask, spacing = random_case(seed, 2)
    objects = objects_of(mask, spacing=spacing)[0]
    stats = objects.stats()
    for number, length, width in zip(stats["id"], stats["length"], stats["width"], strict=True):
        centres = shapely.multipoints(np.argwhere(objects.labels == number) * spacing)
        least = shapely.minimum_width(centres).length
        assert least < width <= least + max(spacing) + 1e-9
        assert np.hypot(length, width) >= 2 * shapely.minimum_bounding_radius(centres)


@given(SEEDS)
def test_solid_rods_have_their_size_at_any_slant(seed):
    turn = Rotation.random(rng=np.random.default_rng(seed)).as_matrix()
    rod = box((40, 16, 8), turn, (2, 1, 1))
    assert sizes_of(rod, (2, 1, 1), "length", "width") == pytest.approx([40, 8], abs=2)


@pytest.mark.parametrize("sides", [(1, 1, 1), (5, 5, 5), (1, 4, 9), (7, 2, 3)])
def test_upright_boxes_are_exact(sides):
    mask, lengths = np.pad(np.ones(sides, bool), 1), np.multiply(sides, (3, 1, 1))
    expected = [lengths.max(), lengths.min()]
    assert sizes_of(mask, (3, 1, 1), "length", "width") == pytest.approx(expected)


@pytest.mark.parametrize("spacing", SPACINGS)
def test_perimeters_of_squares_at_any_slant_and_of_discs(spacing):
    squares = (box((60, 60), turned(angle), spacing) for angle in ANGLES)
    found = [sizes_of(square, spacing, "perimeter")[0] for square in squares]
    assert found == pytest.approx([240] * len(ANGLES), rel=0.03)
    for radius in 10, 20, 50:
        disc = balls([int(110 / step) for step in spacing], [(54.3, 54.6)], radius, spacing)
        assert sizes_of(disc, spacing, "perimeter") == pytest.approx([2 * np.pi * radius], rel=0.03)


@pytest.mark.parametrize("sides", [(10, 10), (20, 20), (2, 100), (3, 100), (5, 100)])
def test_perimeters_of_small_and_thin_rectangles(sides):
    mask = np.pad(np.ones(sides, bool), 1)
    assert sizes_of(mask, 1, "perimeter") == pytest.approx([2 * sum(sides)], rel=0.03)


def test_a_perimeter_includes_holes_and_the_image_s_border():
    frame = np.pad(np.zeros((40, 40), bool), 20, constant_values=True)
    assert sizes_of(frame, 1, "perimeter") == pytest.approx([4 * 80 + 4 * 40], rel=0.03)
