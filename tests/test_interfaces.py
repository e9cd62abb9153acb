"""The MATLAB call and the scikit-learn estimators."""

import pickle

import naive
import numpy as np
import pytest
import sklearn.cluster
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from segment import SegmentError, matlab, segment_image
from segment.estimators import ImageSegmenter, KMeans

X = np.random.default_rng(0).normal(size=(200, 3))


def test_matlab_gives_four_outputs_and_leaves_out_nan_rows():
    Idx, C, sumD, D = matlab.kmeans(np.insert(X, 7, [1, np.nan, 1], axis=0), start=X[:4])
    frames, centers = naive.lloyd(X, X[:4], 100)
    assert np.isnan([Idx[7], *D[7]]).all()
    assert np.array_equal(np.delete(Idx, 7), frames[-1] + 1)
    np.testing.assert_allclose(C, centers)
    np.testing.assert_allclose(np.delete(D, 7, axis=0), naive.distances(X, centers))
    np.testing.assert_allclose(
        sumD, [((X[frames[-1] == j] - centers[j]) ** 2).sum() for j in range(4)]
    )


def test_matlab_replicates_keep_the_best():
    starts = [X[n : n + 4] for n in range(5)]
    totals = [matlab.kmeans(X, 4, start=start)[2].sum() for start in starts]
    assert matlab.kmeans(X, start=np.dstack(starts))[2].sum() == min(totals) < max(totals)
    assert (
        matlab.kmeans(X, 4, start="sample", replicates=20)[2].sum()
        < matlab.kmeans(X, 4, start="sample")[2].sum()
    )
    with pytest.raises(SegmentError, match="replicates must be"):
        matlab.kmeans(X, 4, replicates=0)


# scikit-learn's own KMeans is expected to fail this one too.
EXPECTED = {"check_sample_weight_equivalence_on_dense_data": "starts are random"}


@parametrize_with_checks([KMeans()], expected_failed_checks=lambda _: EXPECTED)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def test_kmeans_agrees_with_scikit_learn():
    weights = np.random.default_rng(1).integers(0, 4, 200) / 3
    ours, theirs = (
        kind(4, init=X[:4], n_init=1, tol=0).fit(X, sample_weight=weights)
        for kind in (KMeans, sklearn.cluster.KMeans)
    )
    assert np.array_equal(ours.labels_, theirs.labels_)
    assert np.array_equal(ours.predict(X + 1), theirs.predict(X + 1))
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X))
    assert (ours.inertia_, ours.score(X)) == pytest.approx((theirs.inertia_, theirs.score(X)))


def test_kmeans_keeps_its_width_on_too_few_values():
    with pytest.warns(ConvergenceWarning):
        assert KMeans(3).fit_transform([[0.0], [0.0], [1.0], [1.0]]).shape == (4, 3)


def test_both_estimators_clone_pickle_and_work_in_a_pipeline(photo):
    batch, targets = np.stack([photo, photo // 3, photo[::-1], photo[::-1] // 3]), [0, 1, 0, 1]
    flatten = FunctionTransformer(np.reshape, kw_args={"shape": (4, -1)})
    steps = (
        ImageSegmenter(4),
        flatten,
        StandardScaler(),
        KMeans(3, random_state=0),
        LogisticRegression(),
    )
    pipeline = pickle.loads(pickle.dumps(clone(make_pipeline(*steps)).fit(batch, targets)))
    assert pipeline.predict(batch).tolist() == targets


def test_image_segmenter_gives_labels_or_mean_colours(photo):
    expected = segment_image(photo, 4)
    assert np.array_equal(ImageSegmenter(4).fit_transform([photo]), [expected.labels])
    whole, part = ImageSegmenter(4, output="mean").fit([photo]).transform([photo, photo[:9]])
    assert np.array_equal(whole, expected.render("mean"))
    assert np.array_equal(part, whole[:9])


def test_matlab_takes_a_row_vector_as_a_column():
    Idx, C, _, D = matlab.kmeans([[0.0, 1.0, 9.0, 11.0]], 2, start="strided")
    assert (Idx.tolist(), C.tolist(), D.shape) == ([1, 1, 2, 2], [[0.5], [10.0]], (4, 2))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_callable_start_and_float32_behave_as_in_scikit_learn(dtype):
    def start(rows, n_clusters, random_state):
        return rows[np.argsort(rows[:, 0])[:n_clusters]]

    ours, theirs = (
        kind(4, init=start, n_init=2, tol=0).fit(X.astype(dtype))
        for kind in (KMeans, sklearn.cluster.KMeans)
    )
    assert ours.cluster_centers_.dtype == theirs.cluster_centers_.dtype == dtype
    assert np.array_equal(ours.labels_, theirs.labels_)


@pytest.mark.parametrize("color_space", ["rgb", "lab"])
@pytest.mark.parametrize("factor", [np.float32(1 / 255), 17.5, np.uint16(16)])
def test_mean_images_are_in_the_inputs_units(photo, factor, color_space):
    image = photo * factor
    means = ImageSegmenter(4, output="mean", color_space=color_space).fit_transform([image])[0]
    assert means.dtype == image.dtype
    for color in np.unique(means.reshape(-1, 3), axis=0):
        own = image[(means == color).all(axis=2)].mean(axis=0, dtype=float)
        assert color == pytest.approx(own, abs=float(factor) / 30)
