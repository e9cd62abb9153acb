"""`--find` on real images with ground truth, against a blur, Otsu's threshold and a watershed."""

import json
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage
from skimage import color, feature, filters, segmentation

import segment
from benchmarks.harness import duration, row, table, times, warm_seconds
from segment.features import find, tophat, tophat_fit
from segment.measure import thresholds, valleys, watershed


class Source(NamedTuple):
    words: list[str]
    measure: str  # "area", "ink", "objects", "points" or "count"
    cases: list[tuple[Path, Path | int]]  # Each image, and its truth or its count


def read_sources(data: Path) -> dict[str, Source]:
    """Return the sources in things/, whose about.json describe them, and four others."""

    def with_truths(truths: Iterator[Path]) -> list[tuple[Path, Path | int]]:
        return [
            (next(truth.parent.glob(truth.stem.removesuffix("-truth") + ".*")), truth)
            for truth in sorted(truths)
        ]

    sources = {}
    for path in sorted(data.glob("things/*/about.json")):
        about, folder = json.loads(path.read_bytes()), path.parent
        cases = with_truths(folder.glob("*-truth.png"))
        cases += [
            (next(folder.glob(f"{name}.*")), n) for name, n in about.get("counts", {}).items()
        ]
        sources[folder.name] = Source(about["find"].split(","), about["truth"], cases)
    for name, word, measure, pattern in (
        ("documents", "dark", "ink", "documents/*-truth.png"),
        ("plants", "green", "area", "plants/*-truth.png"),
        ("nuclei-2d", "bright", "objects", "volumes/nuclei-2d-truth.tif"),
        ("nuclei-3d", "bright", "objects", "volumes/nuclei-3d-truth.tif"),
    ):
        sources[name] = Source([word], measure, with_truths(data.glob(pattern)))
    return sources


def _read(path: Path) -> np.ndarray:
    return tifffile.imread(path) if path.suffix == ".tif" else np.asarray(Image.open(path))


def ours(image: np.ndarray, words: list[str], should_split: bool) -> list[np.ndarray]:
    is_volume = image.ndim == 3 and image.shape[2] > 4
    result = segment.segment_image(image, find=words, channel_axis=None if is_volume else "auto")
    if should_split:
        return [result.objects(word, split=True, fill_holes=True).labels for word in words]
    return [result.select(word) for word in words]


def textbook(image: np.ndarray, words: list[str], should_split: bool) -> list[np.ndarray]:
    """Threshold the grey, the excess green or the stains' densities, each in what is still free."""
    is_color = image.shape[-1] in (3, 4)
    if words == ["green"]:
        signals = [2.0 * image[..., 1] - image[..., 0] - image[..., 2]]
    elif words == ["brown", "blue"]:
        stains = color.separate_stains(image[..., :3], color.hdx_from_rgb)
        signals = [stains[..., 1], stains[..., 0]]
    else:
        grey = image[..., :3].mean(axis=-1) if is_color else image.astype(float)
        signals = [-grey if words == ["dark"] else grey]
    is_free, results = np.ones(signals[0].shape, bool), []
    for signal in signals:
        blurred = ndimage.gaussian_filter(signal, 1)
        mask = is_free & (blurred > filters.threshold_otsu(blurred[is_free]))
        results.append(_watershed(ndimage.binary_fill_holes(mask)) if should_split else mask)
        if len(signals) > 1:
            is_free = ndimage.binary_erosion(~mask, iterations=3, border_value=1)
    return results


def _watershed(mask: np.ndarray) -> np.ndarray:
    distances = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask), 1)
    radius = 2 * np.quantile(distances[mask], 0.75) if mask.any() else 1
    peaks = feature.peak_local_max(distances, max(1, int(0.7 * radius)), exclude_border=False)
    markers = np.zeros(mask.shape, np.int32)
    markers[*peaks.T] = 1 + np.arange(len(peaks))
    return segmentation.watershed(-distances, markers, mask=mask)


def _count(labels: np.ndarray) -> int:
    return np.count_nonzero(np.unique(labels))


def _n_matches(found: np.ndarray, truth: np.ndarray, measure: str) -> int:
    """Return how many objects lie within 3 pixels of a true point, or overlap over half of one."""
    if measure == "points":
        return _count(segmentation.expand_labels(found, 3)[truth > 0])
    (true_ids, found_ids), shared = np.unique(
        [truth[truth > 0], found[truth > 0]], axis=1, return_counts=True
    )
    sizes = np.bincount(truth.ravel())[true_ids] + np.bincount(found.ravel())[found_ids]
    return np.count_nonzero((found_ids > 0) & (3 * shared > sizes))


def score(source: Source, method: Callable[..., list[np.ndarray]] = ours) -> float:
    """Return the mean IoU, F-measure or accuracy of a count, or the F1 over all objects."""
    scores, n_matches, n_all = [], 0, 0
    for path, truth in source.cases:
        results = method(_read(path), source.words, source.measure not in ("area", "ink"))
        if isinstance(truth, int):
            scores.append(max(1 - abs(_count(results[0]) - truth) / truth, 0))
            continue
        labels = _read(truth)
        if source.measure in ("area", "ink"):
            iou = np.sum(results[0] & (labels > 0)) / np.sum(results[0] | (labels > 0))
            scores.append(iou if source.measure == "area" else 2 * iou / (1 + iou))
            continue
        classes = _read(truth.with_stem(f"{path.stem}-class")) if len(results) > 1 else 1
        for number, found in enumerate(results, 1):
            own = labels * (classes == number)
            n_matches += _n_matches(found, own, source.measure)
            n_all += _count(found) + _count(own)
    return float(np.mean(scores)) if scores else 2 * n_matches / n_all


def quality(data: Path) -> None:
    table("Finding", "Source", "`--find`", "Measure", "Textbook", "Ours")
    for name, source in read_sources(data).items():
        scores = (f"{score(source, method):.3f}" for method in (textbook, ours))
        row(name, ", ".join(source.words), source.measure, *scores)


def speed(data: Path) -> None:
    """Time a field of nuclei and a stained slide, as they are and repeated to 12 MP."""
    table("Finding and splitting", "Image", "Time", "Lead over the textbook", "Memory")
    sources = read_sources(data)
    for name in "nuclei-hela-ctc", "ihc-bcdata":
        words, _, cases = sources[name]
        tile = _read(cases[-1][0])
        for shape in (550, 730), (3000, 4000):
            margins = [
                (0, max(want - have, 0)) for want, have in zip(shape, tile.shape, strict=False)
            ]
            image = np.pad(tile, margins + [(0, 0)] * (tile.ndim - 2), "symmetric")
            image = np.ascontiguousarray(image[: shape[0], : shape[1]])
            own, peer = (warm_seconds(partial(way, image, words, True)) for way in (ours, textbook))
            memory = _peak_bytes(partial(ours, image, words, True)) / _peak_bytes(
                lambda image=image: segment.segment_image(image, 2).objects(2, split=True)
            )
            size = f"{np.prod(shape) / 1e6:.1f} MP"
            row(
                f"{name}, {size}", duration(own), times(peer / own), f"{memory:.2f}× `-k 2 --split`"
            )


def _peak_bytes(call: Callable[[], object]) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def constants(data: Path) -> None:
    """Score all sources with each round constant a third lower and a half higher."""
    sources = read_sources(data).values()

    def mean_score() -> str:
        return f"{np.mean([score(source) for source in sources]):.3f}"

    table(f"Constants of finding. As shipped: {mean_score()}", "Constant", "× 2/3", "× 3/2")
    for module in find, tophat, tophat_fit, thresholds, valleys, watershed:
        for name, value in vars(module).copy().items():
            if name.isupper() and isinstance(value, float) and name not in _NOT_CHOSEN:
                scores = []
                for factor in 2 / 3, 3 / 2:
                    with patch.object(module, name, value * factor):
                        scores.append(mean_score())
                row(f"`{module.__name__.rpartition('.')[2]}.{name}`", *scores)


_NOT_CHOSEN = "_GOLDEN", "_LARGEST_RADIUS", "_LARGEST_SPAN"
