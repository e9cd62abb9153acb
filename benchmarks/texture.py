"""`texture=True` on mosaics, beside a bank of Gabor filters with k-means in OpenCV."""

import math
import time
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import segment
from benchmarks.harness import duration, row, table, times
from benchmarks.scenes import accuracy, scattered

_WAVELENGTHS = [2**octave * math.sqrt(8) for octave in range(4)]  # Longer ones score lower.
_LARGE_SIDE = 3464  # 12 MP


def gabor(image: np.ndarray, k: int, with_position: bool) -> np.ndarray:
    """Jain and Farrokhnia's method: blurred magnitudes at four angles, standardized."""
    grey, features = np.float32(image) - np.float32(image.mean()), []
    for wavelength in _WAVELENGTHS:
        sigma = 0.56 * wavelength  # A bandwidth of one octave
        size = (2 * math.ceil(3 * sigma) + 1,) * 2
        for angle in np.arange(4) * np.pi / 4:
            even, odd = (
                cv2.filter2D(grey, -1, cv2.getGaborKernel(size, sigma, angle, wavelength, 1, phase))
                for phase in (0, np.pi / 2)
            )
            blur = max(1.5 * wavelength, 8)
            features.append(cv2.GaussianBlur(cv2.magnitude(even, odd), (0, 0), blur))
    if with_position:
        features += list(np.indices(image.shape, np.float32))
    rows = np.stack([(each - each.mean()) / each.std() for each in features], axis=-1)
    until = cv2.TERM_CRITERIA_EPS + cv2.TERM_CRITERIA_MAX_ITER, 100, 0.01
    cv2.setRNGSeed(0)
    labels = cv2.kmeans(rows.reshape(image.size, -1), k, None, until, 3, cv2.KMEANS_PP_CENTERS)[1]
    return labels.reshape(image.shape)


def _ours(image: np.ndarray) -> np.ndarray:
    return segment.segment_image(image, 5, texture=True).labels


def _scored(method, scenes) -> tuple[float, float]:
    """The mean share right, and the mean time."""
    method(scenes[0][0])
    started = time.perf_counter()
    found = [method(image) for image, _ in scenes]
    spent = (time.perf_counter() - started) / len(scenes)
    return np.mean(list(map(accuracy, found, (truth for _, truth in scenes)))), spent


def _enlarged(image: np.ndarray, method: int) -> np.ndarray:
    return np.array(Image.fromarray(image).resize((_LARGE_SIDE,) * 2, method))


def quality(data: Path) -> None:
    truth = np.array(Image.open(data / "textures/truth.png"))
    whole = [(np.array(Image.open(path)), truth) for path in sorted(data.glob("textures/0*.png"))]
    apart = [scattered(image, truth, seed) for seed, (image, _) in enumerate(whole)]
    table("Texture", "Mosaics", "Right: Gabor", "Ours", "Time: Gabor", "Ours", "Lead")
    for name, scenes in ("Five regions", whole), ("The same in 16 patches", apart):
        score, spent = _scored(_ours, scenes)
        # Position helps only where each texture is in one piece.
        theirs, their_time = _scored(lambda image, s=scenes: gabor(image, 5, s is whole), scenes)
        spans = duration(their_time), duration(spent), times(their_time / spent)
        row(name, f"{theirs:.3f}", f"{score:.3f}", *spans)
    large_truth = _enlarged(truth, Image.NEAREST)
    large = [(_enlarged(image, Image.LANCZOS), large_truth) for image, _ in whole[::3]]
    score, spent = _scored(_ours, large)
    row("A third of them, enlarged to 12 MP", "", f"{score:.3f}", "", duration(spent), "")
