"""Every feature of the library, beside what a user would otherwise write."""

import io
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import color, measure, segmentation
from sklearn.cluster import KMeans
from sklearn.metrics import calinski_harabasz_score, pairwise_distances_argmin

import segment
from benchmarks.harness import load, photos_in, row, seconds, table, times, warm_seconds
from benchmarks.same_work import feature_matrix
from segment.io.pictures import write_gif
from segment.measure.small_components import merge_small
from segment.options import STRATEGIES

SIZES = {"224×224": None, "0.4 MP": 0.4, "12 MP": 12}
SAMPLE = 10_000
ITERATIONS = 10  # Both sides get the same limit, which also keeps the peers' times bearable.

Call = Callable[[], object]


def three_photos(folder: Path, megapixels: float | None) -> list[np.ndarray]:
    """The smoothest photo, the most textured, and the middle one with noise added."""
    paths = sorted(
        photos_in(folder),
        key=lambda path: np.abs(np.diff(load(path, 0.4).astype(int), axis=1)).mean(),
    )
    images = [
        load(path, megapixels or 0.4) for path in (paths[0], paths[-1], paths[len(paths) // 2])
    ]
    if not megapixels:
        images = [np.array(Image.fromarray(image).resize((224, 224))) for image in images]
    images[2] = np.random.default_rng(0).normal(images[2], 12).clip(0, 255).astype(np.uint8)
    return images


def fitting_cases(image: np.ndarray) -> dict[str, tuple[Call, Callable[[], np.ndarray], dict]]:
    """Our call; how a user would make scikit-learn's matrix; and its settings."""
    rng = np.random.default_rng(0)
    deep = image.astype(np.uint16) * 256 + rng.integers(256, size=image.shape, dtype=np.uint16)
    real = deep / np.float32(65535)
    mask = (
        np.hypot(*(np.indices(image.shape[:2]) / np.reshape(image.shape[:2], (2, 1, 1)) - 0.5))
        < 0.45
    )
    colors = partial(feature_matrix, image)

    def case(source, matrix, k=8, n_init=1, peer_init="k-means++", **options):
        ours = partial(
            segment.segment_image, source, k, n_init=n_init, max_iter=ITERATIONS, **options
        )
        return ours, matrix, {"n_clusters": k, "n_init": n_init, "init": peer_init}

    return {
        **{
            f"`{init}` start": case(
                image, colors, init=init, peer_init=init if init == "k-means++" else "random"
            )
            for init in STRATEGIES
        },
        "3 restarts": case(image, colors, n_init=3),
        "k=2": case(image, colors, 2),
        "k=64": case(image, colors, 64),
        "`rgbxy`": case(image, partial(colors, "rgbxy"), features="rgbxy"),
        "Lab": case(
            image, lambda: color.rgb2lab(image / np.float32(255)).reshape(-1, 3), color_space="lab"
        ),
        "16-bit": case(deep, lambda: deep.reshape(-1, 3) / np.float32(65535)),
        "float32": case(real, lambda: real.reshape(-1, 3)),
        "mask": case(image, lambda: image[mask] / np.float32(255), mask=mask),
    }


def fit_all(matrix, settings):
    return KMeans(max_iter=ITERATIONS, random_state=0, **settings).fit(matrix()).labels_


def fit_sample(matrix, settings):
    X = matrix()
    sample = X[np.random.default_rng(0).integers(len(X), size=SAMPLE)]
    return KMeans(max_iter=ITERATIONS, random_state=0, **settings).fit(sample).predict(X)


def fitting(folder: Path) -> None:
    cells: dict[str, list[str]] = {}
    for megapixels in SIZES.values():
        leads: dict[str, list[tuple[float, float]]] = {}
        for image in three_photos(folder, megapixels):
            measured = {}
            for name, (ours, matrix, settings) in fitting_cases(image).items():
                key = matrix, *settings.values()  # Several of our starts share one peer.
                if key not in measured:
                    measured[key] = np.array(
                        [seconds(partial(way, matrix, settings)) for way in (fit_all, fit_sample)]
                    )
                leads.setdefault(name, []).append(measured[key] / warm_seconds(ours))
        for name, pairs in leads.items():
            cells.setdefault(name, []).append(" / ".join(map(times, np.transpose(pairs))))
    table("Fitting: lead over scikit-learn on all pixels / on a sample", "Feature", *SIZES)
    for name, values in cells.items():
        row(name, *values)


def other_cases(image: np.ndarray) -> dict[str, tuple[Call, Call]]:
    result = segment.segment_image(image, n_init=1, max_iter=ITERATIONS, tol=0)
    matrix = cache(partial(feature_matrix, image))
    fitted = KMeans(8, init=result.centers, n_init=1, max_iter=1).fit(
        matrix()[:: len(matrix()) // SAMPLE]
    )
    means = result.centers * 255

    def their_frames():
        for _ in range(result.n_frames):
            yield fitted.predict(matrix()).reshape(image.shape[:2])

    def their_gif():
        step = result.image.grid.step_for(1280)
        small = image[::step, ::step]
        X, pictures = feature_matrix(small), []
        for number in range(result.n_frames):  # Shifted, or Pillow would merge the frames.
            labels = pairwise_distances_argmin(X, fitted.cluster_centers_ + number / 100)
            pictures.append(Image.fromarray(labels.reshape(small.shape[:2]).astype(np.uint8)))
            pictures[-1].putpalette(result.palette.tobytes())
        pictures[0].save(
            io.BytesIO(), "GIF", save_all=True, append_images=pictures[1:], optimize=False
        )

    def their_auto():
        X = feature_matrix(image)
        sample = X[np.random.default_rng(0).integers(len(X), size=SAMPLE)]
        fits = [KMeans(k, n_init=3, random_state=0).fit(sample) for k in range(2, 13)]
        return max(fits, key=lambda fit: calinski_harabasz_score(sample, fit.labels_)).predict(X)

    return {
        "`model.apply` | convert and `predict`": (
            partial(result.model.apply, image),
            lambda: fitted.predict(feature_matrix(image)),
        ),
        "frames | `predict` for each": (
            lambda: list(result.frames()),
            lambda: list(their_frames()),
        ),
        "GIF | nearest centres and Pillow": (
            lambda: write_gif(
                io.BytesIO(),
                ((frame, result.palette) for frame in result.frames(1280)),
                result.n_frames,
                2,
            ),
            their_gif,
        ),
        "overlay | `mark_boundaries`": (
            partial(result.render, "overlay"),
            partial(segmentation.mark_boundaries, image, result.labels),
        ),
        "`min_size=50` | `measure.label` alone": (
            partial(merge_small, result.labels, 50, image, means),
            partial(measure.label, result.labels),
        ),
        "`-k auto` | scikit-learn on a sample": (
            partial(segment.segment_image, image, "auto"),
            their_auto,
        ),
    }


def others(folder: Path) -> None:
    cells: dict[str, list[str]] = {}
    for megapixels in SIZES.values():
        leads: dict[str, list[float]] = {}
        for image in three_photos(folder, megapixels):
            for name, (ours, theirs) in other_cases(image).items():
                leads.setdefault(name, []).append(seconds(theirs) / warm_seconds(ours))
        for name, ratios in leads.items():
            cells.setdefault(name, []).append(times(ratios))
    table("Other features: lead over the peer", "Feature", "Peer", *SIZES)
    for name, values in cells.items():
        row(name, *values)
