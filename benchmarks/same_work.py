"""The same 20 Lloyd iterations from the same centres, against scikit-learn, OpenCV and faiss."""

from collections import defaultdict
from functools import partial
from itertools import product
from pathlib import Path

import cv2
import faiss
import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import pairwise_distances_argmin

import segment
from benchmarks.harness import duration, load, photos_in, row, seconds, table, times, warm_seconds

ITERATIONS = 20
COUNTS = 8, 64
PEERS = "scikit-learn", "OpenCV", "faiss"


def feature_matrix(image: np.ndarray, features: str = "rgb") -> np.ndarray:
    colors = image.reshape(-1, 3).astype(np.float32) / 255
    if features == "rgb":
        return colors
    y, x = np.indices(image.shape[:2], np.float32) * np.float32(0.25 / max(image.shape))
    return np.column_stack([colors, x.ravel(), y.ravel()])


def distinct_rows(X: np.ndarray, k: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    return rng.permutation(np.unique(X[rng.integers(len(X), size=20 * k)], axis=0))[:k]


def scikit_learn(X: np.ndarray, start: np.ndarray) -> KMeans:
    return KMeans(len(start), init=start, n_init=1, max_iter=ITERATIONS, tol=0).fit(X)


def peer_seconds(X: np.ndarray, start: np.ndarray, names=PEERS) -> dict[str, float]:
    k = len(start)
    labels = pairwise_distances_argmin(X, start).astype(np.int32)  # OpenCV starts from labels.
    criteria = cv2.TERM_CRITERIA_MAX_ITER, ITERATIONS, 0

    def with_faiss():
        model = faiss.Kmeans(X.shape[1], k, niter=ITERATIONS, max_points_per_centroid=len(X))
        model.train(X, init_centroids=start)
        return model.assign(X)

    def with_opencv():
        return cv2.kmeans(X, k, labels.copy(), criteria, 1, cv2.KMEANS_USE_INITIAL_LABELS)

    calls = dict(
        zip(PEERS, (partial(scikit_learn, X, start), with_opencv, with_faiss), strict=True)
    )
    return {name: seconds(calls[name]) for name in names}


def photos(folder: Path) -> None:
    ratios, contenders = defaultdict(list), {}
    table("Same work, each photo", "Photo", "MP", "Features", "k", "segment", *PEERS, "Lead")
    for path, size in product(photos_in(folder), (0.4, None)):
        image = load(path, size)
        for features, k in product(("rgb", "rgbxy"), COUNTS):
            X = feature_matrix(image, features)
            start = distinct_rows(X, k)
            options = {"features": features, "init": start, "max_iter": ITERATIONS, "tol": 0}
            ours = warm_seconds(partial(segment.segment_image, image, **options))
            peers = peer_seconds(X, start, PEERS if size else contenders[features, k])
            best = min(peers.values())
            # A peer that takes twice as long on the small copy is left out at full size.
            contenders[features, k] = [name for name in peers if peers[name] < 2 * best]
            ratios[features, size].append(best / ours)
            theirs = (duration(peers[name]) if name in peers else "" for name in PEERS)
            cells = path.stem, f"{len(X) / 1e6:.1f}", features, k, duration(ours), *theirs
            row(*cells, times(best / ours))
    table("Same work, against the fastest peer", "Features", "Full size", "0.4 MP")
    for features in "rgb", "rgbxy":
        spans = (ratios[features, size] for size in (None, 0.4))
        row(
            features,
            *(f"{times(leads)} ({times(min(leads))} to {times(max(leads))})" for leads in spans),
        )


def inertia(folder: Path) -> None:
    table("Our inertia over scikit-learn's, both with defaults", "Features", "k", "Mean", "Worst")
    images = [load(path, 0.4) for path in photos_in(folder)]
    for features, k in product(("rgb", "rgbxy"), COUNTS):
        ratios = [
            segment.segment_image(image, k, features=features, rng=seed).inertia
            / KMeans(k, random_state=seed)
            .fit(feature_matrix(image, features).astype(float))
            .inertia_
            for image, seed in product(images, range(3))
        ]
        row(features, k, f"{np.mean(ratios):.3f}", f"{max(ratios):.3f}")


def tables() -> None:
    table("Tables: same work, against scikit-learn", "Size", "float64", "float32")
    rng = np.random.default_rng(0)
    sets = {"WDBC, 569×30": [load_breast_cancer().data]}
    for shape in (1_000_000, 4), (200_000, 30), (50_000, 256):
        noise = rng.normal(size=shape)
        sets[f"{shape[0]:,}×{shape[1]}"] = [
            noise,
            noise + rng.normal(0, 4, (20, shape[1]))[rng.integers(20, size=shape[0])],
        ]
    for name, matrices in sets.items():
        cells = []
        for dtype in np.float64, np.float32:
            ratios = []
            for X, k in product([matrix.astype(dtype) for matrix in matrices], COUNTS):
                start = distinct_rows(X, k)
                ours = warm_seconds(
                    partial(segment.kmeans, X, init=start, max_iter=ITERATIONS, tol=0)
                )
                ratios.append(seconds(partial(scikit_learn, X, start), 2) / ours)
            cells.append(f"{times(ratios)} (least {times(min(ratios))})")
        row(name, *cells)


def bands(data: Path) -> None:
    table("200 bands: same work, against scikit-learn", "Size", *(f"k={k}" for k in COUNTS), "Mean")
    scene = np.load(data / "bands/indian-pines.npz")["cube"]
    for repeats in 1, 3:
        cube = np.tile(scene, (repeats, repeats, 1))
        cube += np.random.default_rng(0).integers(20, size=cube.shape, dtype=cube.dtype)
        X, leads = (cube.reshape(-1, 200) - cube.min()) / np.float32(np.ptp(cube)), []
        for k in COUNTS:
            start = distinct_rows(X, k)
            options = {"init": start, "max_iter": ITERATIONS, "tol": 0, "channel_axis": -1}
            ours = warm_seconds(partial(segment.segment_image, cube, **options))
            leads.append(seconds(partial(scikit_learn, X, start), 2) / ours)
        row("×".join(map(str, cube.shape)), *map(times, leads), times(leads))


def palette(folder: Path) -> None:
    import imagequant

    table("256 colours, both with defaults and no dithering", "Size", "Lead", "Our squared error")
    for size in 0.4, 12:
        leads, errors = [], []
        for image in (load(path, size) for path in photos_in(folder)):
            height, width, _ = image.shape
            rgba = np.dstack([image, np.full((height, width), 255, np.uint8)]).tobytes()
            theirs = partial(imagequant.quantize_raw_rgba_bytes, rgba, width, height, 0.0)
            ours = partial(segment.segment_image, image, 256)
            leads.append(seconds(theirs) / warm_seconds(ours))
            indices, colors = theirs()
            drawn = np.reshape(colors, (-1, 4))[np.frombuffer(indices, np.uint8), :3]
            pictures = ours().render("mean").astype(np.int32), drawn.reshape(image.shape)
            errors.append(np.divide(*(((picture - image) ** 2).mean() for picture in pictures)))
        row(f"{size} MP", times(leads), times(errors))
