"""Generated images whose true labels are known, and the score of a labelling."""

import numpy as np
from scipy import ndimage, optimize, signal


def accuracy(labels: np.ndarray, truth: np.ndarray) -> float:
    """The share of pixels that are right, once ids are matched one to one."""
    n_true = int(truth.max()) + 1
    pairs = labels.astype(np.int64).ravel() * n_true + truth.ravel()
    counts = np.bincount(pairs, minlength=(int(labels.max()) + 1) * n_true).reshape(-1, n_true)
    return counts[optimize.linear_sum_assignment(-counts)].sum() / truth.size


def blobs(shape: tuple[int, ...], scale: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Four grey levels that lie one deviation of the noise apart, and their labels."""
    rng = np.random.default_rng(seed)
    heights = [ndimage.gaussian_filter(rng.normal(size=shape), scale) for _ in range(4)]
    truth = np.argmax(heights, axis=0)
    return (98 + 20 * (truth + rng.normal(size=shape))).clip(0, 255).astype(np.uint8), truth


def patches(side: int, per_side: int, rng: np.random.Generator) -> np.ndarray:
    """A square that is cut into `per_side`² numbered patches with wavy borders."""
    middles = np.indices((per_side, per_side)).reshape(2, -1).T
    middles = (middles + rng.uniform(0.25, 0.75, middles.shape)) * side / per_side
    y, x = np.indices((side, side))
    y, x = y + 5 * np.sin(x / 14), x + 5 * np.sin(y / 17)
    return np.argmin([(y - row) ** 2 + (x - column) ** 2 for row, column in middles], axis=0)


def scattered(mosaic: np.ndarray, truth: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The textures of a square mosaic in 16 patches, each copied from inside its own region."""
    rng, ids = np.random.default_rng(seed), np.unique(truth)
    numbers, owners = patches(len(mosaic), 4, rng), rng.permutation(np.resize(ids, 16))
    image = np.empty_like(mosaic)
    for number, owner in enumerate(owners):
        y, x = np.nonzero(numbers == number)
        shape = numbers[y.min() : y.max() + 1, x.min() : x.max() + 1] == number
        inside = signal.correlate(1.0 * (truth == owner), 1.0 * shape, "valid")
        top, left = rng.choice(np.argwhere(inside > inside.max() - 0.5))
        image[y, x] = mosaic[y - y.min() + top, x - x.min() + left]
    return image, owners[numbers]


def weaves(side: int, per_side: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Three patterns of the same mean and contrast in patches, and their labels."""
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.arange(per_side**2) % 3)[patches(side, per_side, rng)]
    blurs = (0.5, 2.5), (2.5, 0.5), (1.2, 1.2)
    patterns = [ndimage.gaussian_filter(rng.normal(size=truth.shape), blur) for blur in blurs]
    image = np.choose(truth, [128 + 30 * pattern / pattern.std() for pattern in patterns])
    return image.clip(0, 255).astype(np.uint8), truth
