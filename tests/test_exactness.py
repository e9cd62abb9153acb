"""The engine against the MATLAB originals, and against plain NumPy."""

import json
from pathlib import Path

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import read
from skimage.color import rgb2lab

import segment
from segment.cluster.morton import morton_order
from segment.cluster.rows import fit_rows
from segment.filters.lab import to_lab
from segment.image.ranges import ValueRange
from segment.options import ClusterOptions

REFERENCE = Path(__file__).parent / "data/kmeansv0"
CASES = json.loads((REFERENCE / "cases.json").read_text())
assert len(CASES) == 35
seeds = st.integers(0, 2**32)


def reference_frames(case, **options):
    result = segment.segment_image(
        REFERENCE / case["image"],
        case["k"],
        features=case["features"],
        position_weight=case["position_weight"],
        max_iter=9,
        tol=0,
        **options,
    )
    frames = list(result.frames())
    assert np.array_equal(frames[-1], result.labels)
    with np.load(REFERENCE / "frames.npz") as expected:
        return result, frames + frames[-1:] * (10 - len(frames)), expected[case["id"]]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_every_frame_matches_the_matlab_original(case):
    result, frames, expected = reference_frames(case, init=case["centers"][0])
    assert np.array_equal(frames, expected)
    np.testing.assert_allclose(result.centers, case["centers"][-1], rtol=1e-9, atol=1e-9)
    if case["init"] != "max-min":
        assert naive.same_partition(reference_frames(case, init=case["init"])[1], expected)


def test_strided_matches_the_matlab_original():
    case = json.loads((REFERENCE / "table.json").read_text())
    fit = segment.kmeans(case["data"], case["k"], init="strided", tol=0)
    assert fit.labels.tolist() == case["labels"]
    np.testing.assert_allclose(fit.centers, case["centers"])


@given(
    seed=seeds,
    height=st.integers(1, 90),
    width=st.integers(1, 90),
    channels=st.integers(1, 5),
    k=st.integers(1, 40),
    kind=st.sampled_from([(np.uint8, 255), (np.uint16, 4095), (np.float32, 1), (np.float64, 1)]),
    weight=st.sampled_from([0, 0.25, 3, 90]),
    masked=st.booleans(),
)
def test_images_follow_plain_lloyd(seed, height, width, channels, k, kind, weight, masked):
    rng, (dtype, span) = np.random.default_rng(seed), kind
    smooth = np.linspace(0, 0.5, width)[:, None] * rng.random(channels)
    image = ((smooth + rng.random((height, width, channels)) * rng.uniform(0, 0.5)) * span).astype(
        dtype
    )
    mask = rng.random((height, width)) < (0.6 if masked else 2)
    image[0, 0], mask[0, 0] = span, True
    picked = rng.random(channels + 2) < 0.6
    picked[rng.integers(channels + 2)] = True
    X = naive.features(image, picked, weight, span)[mask.ravel()]
    start = X[rng.integers(len(X), size=k)] + rng.normal(0, 0.01, (k, X.shape[1]))

    options = {"features": picked, "position_weight": weight, "mask": mask, "alpha": False}
    options["value_range"] = 0, span
    result = segment.segment_image(image, init=start, max_iter=4, tol=0, empty="keep", **options)
    centers = start
    for number, frame in enumerate(result.frames()):
        labels = frame[mask].astype(int) - 1
        assert not frame[~mask].any()
        naive.assert_nearest(X, centers, labels)
        centers = naive.update(X, labels, centers) if number < result.n_iter else centers
    assert np.array_equal(frame, result.labels)
    np.testing.assert_allclose(result.centers, centers, rtol=1e-11, atol=1e-13)
    assert result.inertia == pytest.approx(
        naive.distances(X, centers).min(axis=1).sum(), rel=1e-8, abs=1e-20
    )
    assert np.array_equal(result.model.apply(image, mask=mask, alpha=False).labels, result.labels)


@given(
    seed=seeds,
    n=st.integers(2, 6000),
    d=st.sampled_from([1, 2, 3, 7, 40]),
    k=st.integers(1, 70),
    scale=st.sampled_from([1e-40, 1e-20, 1, 1e18, 1e60]),
    offset=st.sampled_from([0, 1e6]),
    tol=st.sampled_from([0, 1e-2]),
)
def test_tables_follow_plain_lloyd_at_any_scale(seed, n, d, k, scale, offset, tol):
    rng = np.random.default_rng(seed)
    X = (np.sort(rng.normal(size=(n, d)), axis=0 if seed % 2 else 1) + offset) * scale
    start = (rng.normal(size=(k, d)) + offset) * scale
    fit = segment.kmeans(X, init=start, max_iter=4, tol=tol, empty="keep")
    frames, centers = naive.lloyd(X, start, 4, tol)
    assert np.array_equal(fit.labels, frames[-1])
    assert fit.n_iter == len(frames) - 1
    np.testing.assert_allclose(fit.centers / scale, centers / scale, rtol=1e-12, atol=1e-12)


@given(seed=seeds, gap=st.sampled_from([1e-6, 1e-8, 1e-11]))
def test_differences_below_float32_still_decide(seed, gap):
    rng = np.random.default_rng(seed)
    X, centers = rng.random((5000, 3)), rng.random((4, 3))
    centers = np.vstack([centers, centers + rng.normal(0, gap, (4, 3))])
    naive.assert_nearest(X, centers, segment.kmeans(X, init=centers, max_iter=0).labels)


@pytest.mark.parametrize(("features", "k"), [("rgb", 300), ("rgbxy", 8), ("rgbxy", 300)])
def test_a_photo_of_many_groups_is_exact(coffee, features, k):
    result = segment.segment_image(coffee, k, features=features, n_init=1, max_iter=3)
    X = naive.features(coffee, [letter in features for letter in "rgbxy"])[::7]
    naive.assert_nearest(X, result.centers, result.labels.ravel()[::7].astype(int) - 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n_features", "k"), [(64, 5), (65, 1), (65, 9), (130, 70), (257, 6)])
def test_wide_rows_follow_plain_lloyd(n_features, k, dtype):
    rng = np.random.default_rng(n_features)
    X = rng.normal(rng.normal(size=(7, n_features))[np.arange(4300) // 700]).astype(dtype)
    start = X[rng.choice(len(X), k, replace=False)].astype(float)
    fit = segment.kmeans(X, init=start, max_iter=2, tol=0, empty="keep")
    frames, centers = naive.lloyd(X.astype(float), start, 2)
    assert np.array_equal(fit.labels, frames[-1])
    np.testing.assert_allclose(fit.centers, centers, rtol=1e-11, atol=1e-12)


@given(
    seed=seeds,
    d=st.sampled_from([32, 49, 100]),
    k=st.integers(2, 12),
    scale=st.sampled_from([1e-20, 1, 3e17, 1e25]),
)
def test_wide_rows_in_runs_of_their_kind_follow_plain_lloyd(seed, d, k, scale):
    """Whole blocks are then far from most centres, until those come closer."""
    rng = np.random.default_rng(seed)
    X = (np.cumsum(rng.normal(size=(700, d)), axis=0) * scale).astype(np.float32)
    rows = X.astype(np.float64)
    frames, centers = naive.lloyd(rows, rows[:k], 15)
    fit = segment.kmeans(X, init=rows[:k], max_iter=15, tol=0, empty="keep")
    assert np.array_equal(fit.labels, frames[-1])
    np.testing.assert_allclose(fit.centers, centers, atol=1e-9 * scale)


@pytest.mark.parametrize("threads", [1, 3])
def test_colours_are_counted_past_the_size_of_a_byte(threads):
    counts = np.array([1, 254, 255, 256, 257, 510, 511, 512, 600_000])
    rng = np.random.default_rng(0)
    colors = np.arange(len(counts))[:, None] * [29, 31, 30]
    image = rng.permutation(colors.repeat(counts, axis=0)).astype(np.uint8)[None]
    result = segment.segment_image(image, len(counts), threads=threads)
    trace = result.history.trace
    assert trace.run.weights[trace.ids.argsort()][: len(counts)].tolist() == counts.tolist()


def test_an_image_of_many_bands_follows_plain_lloyd():
    image = np.random.default_rng(0).integers(0, 256, (70, 67, 90), np.uint8)
    X = naive.features(image, [1] * 92, 20)
    result = segment.segment_image(
        image, init=X[::700], position_weight=20, channel_axis=2, max_iter=2, tol=0
    )
    assert np.array_equal(result.labels.ravel(), naive.lloyd(X, X[::700], 2)[0][-1] + 1)
    assert np.array_equal(result.model.apply(image, channel_axis=2).labels, result.labels)


@given(seed=seeds, exponent=st.floats(17.5, 20), d=st.sampled_from([1, 2, 9]))
def test_values_whose_squares_overflow_float32(seed, exponent, d):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rng.integers(2, 300), d)) * 10**exponent
    centers = rng.uniform(-1.5, 1.5, (4, d)) * 10**exponent
    naive.assert_nearest(X, centers, segment.kmeans(X, init=centers, max_iter=0).labels)


def test_an_exact_tie_goes_to_the_earlier_centre():
    assert segment.kmeans([0, 1, 2], init=[[2], [0]], max_iter=0).labels.tolist() == [1, 0, 0]
    result = segment.segment_image(np.array([[1.0, 0.0, 0.5]]), 2, init="first", max_iter=0)
    assert (
        result.labels.tolist()
        == result.model.apply([[1.0, 0.0, 0.5]]).labels.tolist()
        == [[2, 1, 2]]
    )


def test_a_huge_value_leaves_no_trace_in_a_cluster_that_it_passed_through():
    X = np.array([0.1, 0.2, 0.3, *[0.2] * 40, 1e20, *[1.1e20] * 3])[:, None]
    fit = segment.kmeans(X, init=[[0.0], [2.1e20]], tol=0)
    assert fit.centers[0, 0] == pytest.approx(0.2, rel=1e-12)


@given(seed=seeds)
def test_weights_act_like_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    X, counts = rng.normal(size=(300, 2)), rng.integers(1, 5, 300)
    weighted = fit_rows(X, ClusterOptions(init=X[:5]), counts / 7)
    repeated = segment.kmeans(X.repeat(counts, axis=0), init=X[:5])
    np.testing.assert_allclose(weighted.centers, repeated.centers)
    assert weighted.inertia * 7 == pytest.approx(repeated.inertia)


def test_lab_matches_scikit_image():
    colors = np.vstack(
        [np.random.default_rng(0).random((20_000, 3)) ** 2, np.eye(3), [[0] * 3, [1] * 3]]
    )
    np.testing.assert_allclose(
        to_lab(colors, ValueRange("float", 0.0, 1.0)), rgb2lab(colors), atol=2e-5
    )


@pytest.mark.parametrize("features", ["lab", "ab", "labxy"])
def test_lab_features_are_lab_over_100(features):
    image = read(REFERENCE / "coffee.png", "RGB")
    X = naive.features(rgb2lab(image), [letter in features for letter in "labxy"], span=100)
    start = X[[5, 900, 2000]]
    result = segment.segment_image(image, features=features, color_space="lab", init=start, tol=0)
    frames, centers = naive.lloyd(X, start, 100)
    assert np.array_equal(result.labels.ravel(), frames[-1] + 1)
    np.testing.assert_allclose(result.centers, centers, atol=1e-6)


def test_standardizing_keeps_position_in_proportion_to_colour(photo):
    X = naive.features(photo, [1] * 5)
    variances = X[:, :3].var(axis=0)
    X /= np.sqrt([*variances, variances.mean(), variances.mean()])
    result = segment.segment_image(photo, 4, features="rgbxy", standardize=True)
    naive.assert_nearest(X, result.centers, result.labels.ravel() - 1)
    assert result.inertia == pytest.approx(naive.distances(X, result.centers).min(axis=1).sum())
    assert np.array_equal(result.model.apply(photo).labels, result.labels)


@pytest.mark.parametrize(("d", "dtype"), [(1, np.uint8), (2, float), (5, np.float32), (70, float)])
def test_rows_that_are_sorted_for_speed_keep_their_places_and_weights(d, dtype):
    rng = np.random.default_rng(d)
    X = (rng.integers(0, 200, (9, d))[rng.integers(9, size=17_000)]).astype(float)
    X = (X + rng.uniform(0, 50, X.shape)).astype(dtype)
    start, counts = rng.uniform(0, 250, (20, d)), rng.integers(1, 3, len(X))
    fit = fit_rows(X, ClusterOptions(init=start, max_iter=2, tol=0, empty="keep"), counts / 1)
    frames, centers = naive.lloyd(X.repeat(counts, axis=0).astype(float), start, 2)
    assert np.array_equal(fit.labels.repeat(counts), frames[-1])
    np.testing.assert_allclose(fit.centers, centers)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_row_is_named_by_its_own_place_after_sorting(bad):
    X = np.random.default_rng(0).random((17_000, 3))
    X[33 * 7, 1] = bad
    with pytest.raises(segment.InputError, match="row 231 "):
        segment.kmeans(X, 20)


def test_morton_order_brings_similar_rows_together():
    rng = np.random.default_rng(0)
    kinds = rng.integers(5, size=2000)
    rows = 1e9 + rng.normal(size=(5, 40))[kinds] + rng.normal(0, 1e-4, (2000, 40))
    assert np.count_nonzero(np.diff(kinds[morton_order(rows, 2)])) == 4
    assert morton_order(np.ones((9, 2)), 1).tolist() == list(range(9))


@pytest.mark.parametrize("n_bands", [2, 4, 40])
def test_bands_that_are_sorted_by_principal_components_follow_plain_lloyd(n_bands):
    rng = np.random.default_rng(n_bands)
    image = rng.random((70, 150, 2)) @ rng.random((2, n_bands)) / 2
    image[rng.random((70, 150)) < 0.1] = np.nan
    is_kept = ~np.isnan(image[..., 0])
    X = image[is_kept]
    options = {"channel_axis": 2, "value_range": (0, 1), "max_iter": 8, "tol": 0}
    result = segment.segment_image(image, init=X[:12], **options)
    assert np.array_equal(result.labels[is_kept], naive.lloyd(X, X[:12], 8)[0][-1] + 1)
