"""Starts, restarts, empty clusters, threads, and the inputs that trip other k-means."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import naive
import numpy as np
import pytest
from pictures import GREEN, RED, stripes

import segment
from segment import SegmentError, SegmentWarning, kmeans, segment_image
from segment.options import STRATEGIES


@pytest.mark.parametrize("seed", range(6))
def test_ids_run_from_dark_to_light_for_any_seed(seed):
    image = stripes((200, 200, 0), (0, 0, 90), (200, 0, 0))
    assert segment_image(image, 3, rng=seed).labels[0, ::10].tolist() == [3, 1, 2]


@pytest.mark.parametrize(
    ("features", "dtype"), [("rgb", np.uint8), ("rgbxy", np.uint8), ("rgb", float)]
)
def test_threads_never_change_a_bit(coffee, features, dtype):
    noise = np.random.default_rng(0).uniform(0, 25, (1200, 1200, 3))
    image = (np.tile(coffee, (3, 2, 1)) * 0.9 + noise).astype(dtype)
    one, *others = (
        segment_image(image, 9, features=features, max_iter=8, threads=n) for n in (1, 2, 7)
    )
    for other in others:
        assert np.array_equal(other.labels, one.labels)
        assert other.centers.tobytes() == one.centers.tobytes()
        assert other.inertia == one.inertia


def test_twelve_million_pixels_sum_exactly():
    image = np.full((3000, 4000), 201, np.uint8)
    image[:300] = 11
    result = segment_image(image, 2)
    assert result.centers.ravel().tolist() == [11 / 255, 201 / 255]
    assert result.stats()["gray"].tolist() == [11, 201]


def test_blobs_far_from_zero_in_float32():
    truth = np.arange(3000) % 3
    X = (np.random.default_rng(0).normal(0, 2, (3000, 2)) + 40 * truth[:, None] + 1e7).astype(
        np.float32
    )
    fit = kmeans(X, 3)
    assert naive.same_partition(fit.labels, truth)
    exact = sum(X[truth == blob].astype(float).var(axis=0).sum() * 1000 for blob in range(3))
    assert fit.inertia == pytest.approx(exact, rel=1e-6)


@pytest.mark.parametrize("init", STRATEGIES)
@pytest.mark.parametrize("divisor", [None, 301.0])
def test_two_colours_give_two_clusters_and_a_notice(init, divisor):
    image = stripes(RED, (10, 200, 30), width=90, height=70)
    with pytest.warns(SegmentWarning, match="2 clusters, not 5"):
        result = segment_image(image / divisor if divisor else image, 5, init=init)
    assert result.stats()["pixels"].tolist() == [6300, 6300]
    assert len(result.centers) == 2
    assert result.converged
    assert np.array_equal(list(result.frames())[-1], result.labels)


@pytest.mark.parametrize("init", STRATEGIES)
@pytest.mark.parametrize(
    ("image", "found"),
    [(stripes(RED), 1), (np.array([[RED]], np.uint8), 1), (np.array([[0, 9, 99]], np.uint8), 3)],
)
def test_as_many_clusters_as_there_can_be(image, found, init):
    with pytest.warns(SegmentWarning, match=f"made {found} cluster"):
        result = segment_image(image, 4, init=init)
    assert result.labels.shape == image.shape[:2]
    assert np.unique(result.labels).tolist() == list(range(1, found + 1))


@pytest.mark.parametrize("init", STRATEGIES)
def test_one_cluster_is_the_mean(photo, init):
    np.testing.assert_allclose(
        segment_image(photo, 1, init=init).centers[0], photo.mean(axis=(0, 1)) / 255
    )


@pytest.mark.parametrize("init", STRATEGIES)
def test_half_red_half_green_splits_with_every_strategy(init):
    assert segment_image(stripes(RED, GREEN), 2, init=init).labels[0, ::10].tolist() == [1, 2]


def test_an_empty_cluster_can_stay_as_in_the_original():
    result = segment_image(stripes(RED, GREEN), 2, init="mean-std", empty="keep")
    assert sorted(result.stats()["pixels"]) == [0, 240]


def test_first_fills_all_ten_clusters(coffee):
    assert segment_image(coffee, 10, init="first").stats()["pixels"].all()


def test_an_empty_cluster_moves_to_the_worst_fitted_sample():
    fit = kmeans([0.0, 1.0, 2.0, 9.0], init=[[1.0], [100.0]], max_iter=1)
    assert fit.centers.tolist() == [[3.0], [9.0]]


def test_given_centres_keep_their_order_and_are_never_dropped():
    result = segment_image(stripes(0, 255), init=[[1.0], [0.5], [0.0]])
    assert result.labels[0, ::10].tolist() == [3, 1]
    assert result.stats()["pixels"].tolist() == [120, 0, 120]


@pytest.mark.parametrize("shape", [(1, 700), (700, 1), (2, 300), (65, 63), (3, 5), (129, 9)])
def test_labels_have_exactly_the_size_of_the_input(shape):
    image = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    labels = segment_image(image, 3, features="rgbxy").labels
    assert labels.shape == shape
    assert labels.all()


def test_counts_cover_every_pixel():
    image = stripes(RED, RED, RED, GREEN, width=500, height=2000)
    assert segment_image(image, 2).stats()["pixels"].tolist() == [3_000_000, 1_000_000]


def test_label_type_is_the_smallest_that_fits(photo):
    assert [segment_image(photo, k, n_init=1).labels.dtype for k in (255, 256)] == [
        np.uint8,
        np.uint16,
    ]


def busy_labels(seed):
    image = np.random.default_rng(seed).integers(0, 256, (700, 700, 3), np.uint8)
    return segment_image(image, 5, features="rgbxy", max_iter=3, threads=2).labels


def test_calls_from_four_threads_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(
            list(pool.map(busy_labels, range(4))), list(map(busy_labels, range(4)))
        )


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_call_in_a_forked_child():
    expected = busy_labels(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(busy_labels, [0]).get(60), expected)


def start_of(X, k, init, seed=0):
    return kmeans(X, k, init=init, n_init=1, max_iter=0, rng=seed).centers


def test_starts_by_order():
    X = np.arange(10.0)
    assert start_of(X, 3, "first").ravel().tolist() == [0, 1, 2]
    assert start_of(X, 3, "strided").ravel().tolist() == [0, 3, 6]
    picks = np.array([start_of(X, 2, "stratified", seed).ravel() for seed in range(60)])
    assert (set(picks[:, 0]), set(picks[:, 1])) == (set(range(5)), set(range(5, 10)))


def test_pixels_are_counted_down_the_columns_past_excluded_ones():
    image = np.array([[10, 30, 50], [20, 40, 60]], np.uint8)
    result = segment_image(image, 2, init="first", max_iter=0, mask=image != 10)
    assert (result.centers.ravel() * 255).tolist() == [20, 30]


def test_mean_std_start():
    X = np.random.default_rng(0).random((50, 2))
    mean, deviation = X.mean(axis=0), X.std(axis=0, ddof=1)
    np.testing.assert_allclose(
        start_of(X, 3, "mean-std"), [mean - deviation, mean, mean + deviation]
    )


def test_max_min_always_takes_the_farthest_sample():
    X = np.random.default_rng(0).normal(size=(30_000, 3))
    start = start_of(X, 12, "max-min")
    for count in range(1, 12):
        assert np.array_equal(
            start[count], X[naive.distances(X, start[:count]).min(axis=1).argmax()]
        )


@pytest.mark.parametrize("init", ["random", "k-means++", "max-min"])
def test_random_starts_are_different_samples_however_rare(init):
    X = np.zeros(200_000)
    X[[5, 777, 150_000]] = 1e-3, 1, 1000
    assert sorted(start_of(X, 4, init).ravel()) == [0, 1e-3, 1, 1000]


def test_a_tiny_far_cluster_is_found():
    X = np.random.default_rng(0).normal(size=(300_000, 2))
    X[1000:1005] += 2000
    assert sorted(np.bincount(kmeans(X, 2, n_init=1, max_iter=0).labels)) == [5, 299_995]


def test_more_starts_never_do_worse_and_seeds_repeat(photo):
    inertias = [segment_image(photo, 12, init="random", n_init=n).inertia for n in (1, 4, 16)]
    assert inertias[0] >= inertias[1] >= inertias[2]
    assert inertias[0] > inertias[2]
    assert (
        segment_image(photo, 12, init="random", n_init=1, rng=np.random.default_rng(0)).inertia
        == inertias[0]
    )
    assert segment_image(photo, 3, rng=None).n_clusters == 3


def test_iterations_are_counted_with_the_one_that_meets_tol():
    fit = kmeans([0.0, 2.0, 10.0], init=[[0.0], [10.0]], tol=0)
    assert (fit.n_iter, fit.converged) == (2, True)
    assert not kmeans([0.0, 2.0, 10.0], init=[[0.0], [10.0]], max_iter=1).converged


@pytest.mark.filterwarnings("ignore:chose k")
@pytest.mark.parametrize("noise", [3, 8])
def test_auto_finds_the_true_count_nine_times_in_ten(noise):
    rng, right = np.random.default_rng(noise), 0
    for count in [*range(2, 11)] * 5:
        colors = rng.integers(20, 236, (count, 3))
        which = rng.choice(count, (60, 80), p=rng.dirichlet([4] * count))
        image = rng.normal(colors[which], noise).clip(0, 255).astype(np.uint8)
        right += segment_image(image, "auto").n_clusters == count
    assert right >= 0.9 * 45


@pytest.mark.filterwarnings("ignore:chose k")
def test_auto_gives_what_asking_for_its_choice_gives(photo):
    result = segment_image(photo, "auto")
    assert list(result.scores) == list(range(2, 13))
    assert np.array_equal(result.render(), segment_image(photo, result.n_clusters).render())


@pytest.mark.parametrize("count", [1, 2, 5])
def test_auto_on_flat_colours_says_what_it_chose(count):
    with pytest.warns(SegmentWarning, match=f"chose k={count}"):
        assert segment_image(stripes(*range(0, 50 * count, 50)), "auto").n_clusters == count


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 0}, "from 1 to 65,535"),
        ({"n_clusters": 2.5}, "whole number"),
        ({"n_clusters": "many"}, "'auto'"),
        ({"init": "best"}, "max-min"),
        ({"init": [[0, 0]]}, "k×3"),
        ({"init": [[0, 0, np.nan]]}, "finite"),
        ({"init": [[0, 0, 0]], "n_clusters": 2}, "1 starting centre"),
        ({"features": "rgq"}, "letters from rgbxyz"),
        ({"features": "rgz"}, "no z"),
        ({"features": "00000"}, "at least one"),
        ({"features": "111"}, "needs 5"),
        ({"tol": np.nan}, "finite"),
        ({"position_weight": -1}, "0 or more"),
        ({"colors": "red,blurple"}, "blurple"),
        ({"colors": "red", "features": "xy"}, "colour channel"),
        ({"threads": 0}, "1 or more"),
        ({"rng": -1}, "0 or more"),
    ],
)
def test_bad_options_name_the_fix(photo, options, message):
    with pytest.raises(SegmentError, match=message):
        segment_image(photo, **options)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([], "N×d"),
        ([[1, 2], [3]], "equally many"),
        (["a"], "real numbers"),
        ([1, np.nan], "row 1"),
        ([1e200, -1e200], "too large"),
    ],
)
def test_bad_rows_name_the_cause(X, message):
    with pytest.raises(SegmentError, match=message):
        segment.kmeans(X, 1)
