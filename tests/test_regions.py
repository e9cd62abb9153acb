from itertools import pairwise
from pathlib import Path

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import read, read_csv, save
from PIL import Image
from scipy import ndimage
from scipy.io import loadmat
from skimage import measure
from skimage.segmentation import slic

from benchmarks import bsds
from segment import SegmentWarning, segment_regions, superpixels
from segment.image.grid import Grid
from segment.regions.boundaries import refine_borders
from segment.regions.cost import MergeCost, fitted_cost
from segment.regions.merging import merge_hierarchical
from segment.regions.miniature import shrink
from segment.regions.oversegmentation import Oversegmentation
from segment.regions.slic import LocalKMeans


def assert_connected(result):
    ids = np.unique(result.labels)
    assert ids[ids > 0].tolist() == list(range(1, result.n_regions + 1))
    assert measure.label(result.labels, connectivity=1).max() == result.n_regions


def shapes(height, width, noise=6):
    """A disc and a bar on a background, and their true labels from dark to light."""
    y, x = np.mgrid[:height, :width] / height
    truth = np.where(
        np.hypot(y - 0.5, x - 0.4) < 0.27, 3, np.where(abs(x + 0.2 * y - 1.15) < 0.15, 1, 2)
    )
    truth = np.where((truth == 1) & (abs(y - 0.5) > 0.35), 2, truth)
    colors = np.array([[0, 0, 0], [130, 20, 30], [60, 130, 180], [230, 220, 90]])[truth]
    return np.random.default_rng(0).normal(colors, noise).clip(0, 255).astype(np.uint8), truth


@pytest.mark.parametrize("noise", [0, 6])
@pytest.mark.parametrize("size", [(120, 170), (321, 481), (1500, 2101)])
def test_plain_shapes_are_found_with_borders_at_full_resolution(size, noise):
    image, truth = shapes(*size, noise)
    result = segment_regions(image)
    assert result.n_regions == 3
    assert (result.labels != truth).sum() < 0.25 * size[0]  # The borders are 3.7 heights long.


def test_texture_alone_tells_regions_apart():
    image = np.full((200, 300), 128.0)
    image[:, 150:] += np.random.default_rng(0).normal(0, 30, (200, 150))
    labels = segment_regions(image.clip(0, 255).astype(np.uint8), 2).labels
    assert ((labels == labels[0, 0]) == (np.arange(300) < 150)).mean() > 0.97


def test_a_flat_image_is_one_region():
    assert segment_regions(np.full((90, 120, 3), 77, np.uint8)).n_regions == 1


def disc(zoom=1):
    y, x = np.mgrid[: 120 * zoom, : 150 * zoom] / zoom
    return (np.hypot(y - 60, x - 65) < 35).astype(int)


@pytest.mark.parametrize(
    ("n_bands", "dtype", "zoom"),
    [(2, np.uint16, 1), (4, np.uint8, 1), (5, np.uint16, 5), (40, np.uint16, 1)],
)
def test_the_last_band_alone_tells_regions_apart(n_bands, dtype, zoom):
    """Even where its step is smaller than the other bands' noise."""
    truth = disc(zoom)
    noise = np.random.default_rng(0).normal(0, [12] * (n_bands - 1) + [1], (*truth.shape, n_bands))
    image = 100 + noise
    image[..., -1] += 10 * truth
    result = segment_regions(image.astype(dtype), channel_axis=-1, alpha=False)
    assert result.n_regions == 2
    assert bsds.achievable_accuracy(result.labels, [truth]) > 0.995


@pytest.mark.parametrize("n_channels", [1, 3])
def test_a_step_under_one_level_of_eight_bits_counts(n_channels):
    truth = disc()
    truth[10:30, 120:140] = 2
    levels = np.array([1000, 1100, 60_000])[truth][..., None].repeat(n_channels, axis=2)
    result = segment_regions(np.random.default_rng(0).normal(levels, 5).astype(np.uint16))
    assert result.n_regions == 3
    assert bsds.achievable_accuracy(result.labels, [truth]) > 0.995


def test_a_float_copy_of_a_photo_has_its_regions(photo):
    assert np.array_equal(segment_regions(photo / 255).labels, segment_regions(photo).labels)


def test_a_border_in_noise_is_not_ragged():
    truth = np.broadcast_to(np.arange(400) < 200, (300, 400))
    image = np.random.default_rng(0).normal(100 + 45 * truth, 22).clip(0, 255).astype(np.uint8)
    labels = segment_regions(image, 2).labels
    length = sum(np.count_nonzero(np.diff(labels, axis=axis)) for axis in (0, 1))
    assert 300 <= length < 1.5 * 300
    assert bsds.achievable_accuracy(labels, [truth]) > 0.995


@given(seed=st.integers(0, 999), n_cells=st.sampled_from([300, 9999]))
def test_refining_neither_splits_a_region_nor_ends_one(seed, n_cells):
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=(50, 61)), 2.5)
    before = measure.label(np.digitize(field, [-0.2, 0, 0.1]), connectivity=1).astype(np.uint16)
    image, leaves = rng.integers(0, 40, (50, 61, 3), np.uint8), before.copy()
    small = shrink(image, before > 0, n_cells, 1)
    refine_borders(leaves, np.arange(before.max() + 1), small, image, 1)
    assert (leaves != before).any()
    assert np.array_equal(leaves > 0, before > 0)
    assert np.array_equal(np.unique(leaves), np.unique(before))
    assert measure.label(leaves, connectivity=1).max() == before.max()


@given(
    shape=st.tuples(st.integers(1, 4), st.integers(1, 40), st.integers(2, 90)),
    n_planes=st.sampled_from([1, 3]),
    seed=st.integers(0, 999),
)
def test_with_every_centre_in_reach_a_pixel_takes_the_nearest(shape, n_planes, seed):
    rng = np.random.default_rng(seed)
    planes = rng.uniform(0, 100, (n_planes, *shape)).astype(np.float32)
    seeds = np.unique(rng.integers(0, planes[0].size, 6))
    grid = Grid.of(shape, spacing=(3, 1, 2))
    labels = LocalKMeans(planes, grid, None, seeds, 200, 150, 1).labels().ravel()
    places = np.indices(shape).reshape(3, -1).T * grid.spacing * (150 / 200)
    rows = np.hstack([places, planes.reshape(n_planes, -1).T])
    distances = ((rows[:, None] - rows[seeds]) ** 2).sum(axis=2)
    # Distances are rounded down to whole numbers.
    assert (distances[np.arange(len(rows)), labels - 1] < distances.min(axis=1) + 1.01).all()


def test_superpixels_are_even_in_a_thin_image():
    sizes = superpixels(np.zeros((2, 5000), np.uint8), 5).stats()["pixels"]
    assert sizes == pytest.approx([2000] * 5, rel=0.05)


@pytest.mark.parametrize("shape", [(700, 900), (40, 130, 150)])
def test_threads_do_not_change_superpixels(shape):
    values = ndimage.uniform_filter(np.random.default_rng(0).integers(0, 9999, shape, np.uint16), 5)
    one, many = (superpixels(values, 3000, channel_axis=None, threads=n).labels for n in (1, 5))
    assert np.array_equal(one, many)


def test_the_hidden_layer_keeps_shaded_objects_whole():
    """On dead leaves (Lee, Mumford and Huang, 2001): discs that are shaded, textured and noisy."""
    linear = fitted_cost().table.copy()
    linear[:, 1:] = 0
    scores = []
    for seed in range(16):
        image, truth = dead_leaves(np.random.default_rng(seed))
        found = Oversegmentation(image, None, 300, truth.size, 1)
        trees = found.tree, merge_hierarchical(found.graph, MergeCost.of({}, linear))
        cuts = (
            tree.region_of(tree.count_at(fitted_cost().threshold))[found.labels] for tree in trees
        )
        scores.append([bsds.score([labels], [[truth]]).covering for labels in cuts])
    whole, without = np.mean(scores, axis=0)
    assert whole > max(0.85, without + 0.05)


def dead_leaves(rng):
    y, x = np.mgrid[:160, :240]
    image, truth = np.zeros((*y.shape, 3)), np.zeros(y.shape, int)
    for leaf, radius in enumerate([999, *rng.uniform(25, 60, 7)]):
        down, across = y - rng.uniform(0, 160), x - rng.uniform(0, 240)
        texture = ndimage.gaussian_filter(rng.normal(size=y.shape), rng.uniform(0.5, 3))
        light = rng.normal(0, 0.8) * down + rng.uniform(0, 25) * texture / texture.std()
        is_leaf = np.hypot(down, across) < radius
        image[is_leaf] = rng.normal(rng.uniform(90, 160), 12, 3) + light[is_leaf, None]
        truth[is_leaf] = leaf
    return rng.normal(image, 2).clip(0, 255).astype(np.uint8), truth


def test_foliage_is_not_one_region(data):
    photo = Image.open(data / "photos/conifer-closeup.jpg").reduce(8)
    for part in photo, photo.crop((0, 0, photo.width // 3, photo.height)):
        assert segment_regions(part).stats()["percent"].max() < 80


@pytest.mark.parametrize("count", [1, 2, 12, 300, 2000])
def test_the_count_is_as_asked(coffee, count):
    result = segment_regions(coffee, count)
    assert result.n_regions == count
    assert_connected(result)


@pytest.mark.filterwarnings("ignore:made")
@given(
    shape=st.tuples(st.integers(1, 50), st.integers(1, 50), st.sampled_from([1, 2, 3, 5])),
    density=st.sampled_from([0.3, 0.9, 2]),
    count=st.sampled_from([None, 1, 7, 5000]),
    seed=st.integers(0, 999),
)
def test_any_image_and_mask_give_connected_regions(shape, density, count, seed):
    rng = np.random.default_rng(seed)
    image, mask = rng.random(shape) * 900, rng.random(shape[:2]) < density
    mask[0, 0] = True
    for result in (
        segment_regions(image, count, mask=mask),
        superpixels(image, count or 20, mask=mask),
    ):
        assert np.array_equal(result.labels > 0, mask)
        assert_connected(result)
        assert np.array_equal(list(result.frames())[-1], result.labels)


def test_a_large_masked_photo_stays_connected_and_ignores_the_outside(coffee):
    image = np.asarray(Image.fromarray(coffee).resize((1500, 1000)))
    mask = np.ones(image.shape[:2], bool)
    mask[:, 700], mask[:300, :333] = False, False
    result = segment_regions(image, 9, mask=mask)
    assert_connected(result)
    assert np.array_equal(result.labels > 0, mask)
    assert np.array_equal(
        segment_regions(image * mask[..., None], 9, mask=mask).labels, result.labels
    )
    assert np.array_equal(segment_regions(image, 9, mask=mask, threads=1).labels, result.labels)


def test_an_impossible_count_gives_the_nearest_with_a_notice(photo):
    mask = np.broadcast_to(np.arange(141) % 50 != 49, photo.shape[:2])
    with pytest.warns(SegmentWarning, match="3 regions, the nearest possible to 2"):
        segment_regions(photo, 2, mask=mask)


def test_frames_are_nested_and_a_region_keeps_its_larger_parts_id(photo):
    frames = list(segment_regions(photo, 3).frames())
    assert 20 < len(frames) <= 30
    for finer, coarser in pairwise(frames):
        assert naive.same_partition(finer, finer.astype(int) * 256 + coarser)
        for region in np.unique(coarser):
            sizes = np.bincount(finer[coarser == region])
            assert sizes[region] > 0
            assert np.count_nonzero(sizes) > 2 or sizes[region] == sizes.max()


def test_min_size(coffee):
    result = segment_regions(coffee, min_size=9000)
    assert result.stats()["pixels"].min() >= 9000
    assert_connected(result)


@pytest.mark.parametrize("count", [30, 500, 3000])
def test_superpixels_are_about_as_many_as_asked(coffee, count):
    result = superpixels(coffee, count)
    assert result.n_regions == pytest.approx(count, rel=0.1)
    assert_connected(result)


def test_the_command(run):
    image, truth = shapes(120, 170)
    save("in/a.png", image)
    assert (
        run(
            "regions",
            "in/a.png",
            "--select",
            "@48,60",
            "--frames",
            "--gif",
            "--figure",
            "--overlay",
        ).status
        == 0
    )
    assert ((read("outputs/a-regions/selection.png") > 0) == (truth == 3)).mean() > 0.995
    last = sorted(Path("outputs/a-regions/frames").iterdir())[-1]
    assert np.array_equal(read(last, "RGB"), read("outputs/a-regions/labels.png", "RGB"))
    assert run("regions", "in", "--superpixels", 40).status == 0
    assert len(read_csv("outputs/in/a-regions/clusters.csv")) == pytest.approx(40, abs=5)
    assert Path("outputs/in/a-regions/overlay.png").exists()
    assert run("regions", "in/a.png", "--no-overlay").status == 0
    assert not Path("outputs/a-regions/overlay.png").exists()
    assert run("regions", "in", "--superpixels", 40, "-n", 3).status == 2


@pytest.mark.parametrize(
    ("index", "expected"), [(0, (0.620023, 0.826926, 1.54088)), (1, (0.654023, 0.773675, 1.36877))]
)
def test_the_scorer_gives_the_benchmarks_own_results(data, index, expected):
    paths = sorted((data / "bsds500/example/segs").glob("*.mat"))
    assert len(paths) == 5
    truths = [bsds.load_truths(path.parent.with_name("groundTruth") / path.name) for path in paths]
    assert bsds.score([loadmat(path)["segs"][0, index] for path in paths], truths) == pytest.approx(
        expected, abs=1e-5
    )


def test_quality_on_the_bsds500_validation_set(data):
    photos, truths = zip(*bsds.load_split(data / "bsds500", "val"), strict=True)
    assert len(photos) == 100
    scores = bsds.score([segment_regions(photo).labels for photo in photos], truths)
    assert scores.covering >= 0.63
    assert scores.pri >= 0.815
    assert scores.vi <= 1.47
    gains = []
    for photo, people in zip(photos[::10], truths[::10], strict=True):
        theirs = slic(photo, 500)
        ours = superpixels(photo, int(theirs.max())).labels
        gains.append(
            bsds.achievable_accuracy(ours, people) - bsds.achievable_accuracy(theirs, people)
        )
    assert np.mean(gains) > 0
