"""Fitting a flat-field correction: the background's level and grain, and its effect on contrast."""

import numpy as np

from segment.arrays import Array
from segment.features.illumination import DIMMEST, CellPlane, Tone
from segment.filters.block_mean import block_mean
from segment.filters.morphology import dilation
from segment.filters.pca import principal_axes

_SAMPLED = 1 << 12
_HUE_GAIN = 3.0  # Objects differ from the background far less in hue than in shade.
_DARKEST = 0.05  # A background below this share of the range says little about the light.
_DOUBT = 0.7  # How far the light has to vary, as a multiple of the scatter of contrast, to count
_FEW = 0.3  # The doubt of a fit to one window alone
_GRAINY = 0.35  # The share of the variance that grain has to hold to rival the objects
_SIGMAS_PER_MEDIAN = 1.4826  # A Gaussian's standard deviation, over its median deviation


def shades_and_hues(means: Array) -> tuple[Array, Array, Array | None]:
    """Return the projections of `means` on the two principal components of their gradients.

    `means` is (channels, planes, rows, columns). The results are the first component's weights, the
    cells along it, and cells twice as wide along the second.
    """
    if len(means) == 1:
        return np.ones(1, np.float32), means[0], None
    rows = means[:, :, :: 1 + means[0].size // _SAMPLED]
    steps = (rows[..., 2:] - rows[..., :-2]).reshape(len(means), -1)
    steps = steps[:, ~np.isnan(steps[0])].astype(np.float64)
    first, second = principal_axes(steps.T, 2).T.astype(np.float32)
    first = first if first.sum() >= 0 else -first
    second = second if second[np.abs(second).argmax()] >= 0 else -second
    return first, _mixed(means, first), block_mean(_mixed(means, _HUE_GAIN * second), 2)


def tone_of(
    planes: list[CellPlane],
    means: Array,
    background: Array,
    weights: Array,
    darker: tuple[bool, ...],
    radius: int,
) -> Tone:
    """Return the correction of each channel.

    `means` and `background` are (channels, planes, rows, columns), which `weights` mix into grey.
    """
    background = background[..., 1:-1, 1:-1]
    values, below = _sample(planes, means, background)
    if values.shape[1] == 0:
        return Tone(*[(0.0,) * len(means)] * 4)
    levels, signs = _medians(below), np.where(darker, -1, 1).astype(np.float32)
    weights = weights / weights.sum()
    contrast = _mixed(means, signs * weights) - _mixed(background, signs * weights)
    level = float(levels @ weights)
    apart = np.s_[..., :: 2 * radius, ::radius]
    light = (_mixed(background[apart], weights) - level) / max(level, _DARKEST)
    usual = 1.0 if signs @ weights < 0 else 0.5
    peaks = dilation(contrast, (radius + 1) // 2)[apart]
    slopes = _proportion(peaks, light, usual) / np.maximum(levels, _DARKEST)

    lit = np.maximum(1 + slopes[:, None] * (below - levels[:, None]), DIMMEST)
    flat = levels[:, None] + (values - below) / lit
    middles, grains = _grain(flat, signs, weights)
    ends = middles, middles - signs * grains
    return Tone(*(tuple(row.clip(-99, 99).tolist()) for row in (levels, slopes, *ends)))


def _mixed(channels: Array, weights: Array) -> Array:
    mixture: Array = np.einsum("c...,c->...", channels, weights)
    return mixture


def _medians(rows: Array) -> Array:
    return np.sort(rows)[..., rows.shape[-1] // 2]


def _sample(planes: list[CellPlane], means: Array, background: Array) -> tuple[Array, Array]:
    """Return some included pixels and the background below them, both as (channels, n)."""
    values, below = [], []
    for number, cells in enumerate(planes):
        shares, rows, columns = cells.sample(_SAMPLED)
        values.append(shares)
        below.append(background[:, number, rows, columns])
    return np.hstack(values), np.hstack(below)


def _proportion(peaks: Array, light: Array, usual: float) -> float:
    """Return how far the background scales the objects: 1 for light, and 0 for added haze.

    A line is fitted to the strongest contrast of each window that holds an object, against the
    relative change of its background. Where that says little, the `usual` answer stands.
    """
    peaks, light = peaks[peaks > 0], light[peaks > 0]
    if not len(peaks):
        return usual
    proportion = usual
    for _ in range(3):
        evened = peaks / np.maximum(1 + proportion * light, DIMMEST)
        has_object = evened >= np.sort(evened)[len(evened) * 49 // 50] / 2
        middle = float(light[has_object].mean())
        x, y = light[has_object] - middle, peaks[has_object] / peaks[has_object].mean() - 1
        doubt = (_DOUBT * evened[has_object].std() / evened[has_object].mean()) ** 2
        doubt += _FEW / len(x)
        slope = ((x * y).mean() + doubt * usual) / ((x * x).mean() + doubt)
        proportion = float(np.clip(slope / max(1 - slope * middle, 1e-3), 0, 1))
    return proportion


def _grain(flat: Array, signs: Array, weights: Array) -> tuple[Array, Array]:
    """Return each channel's median, and how far beyond it the background's grain is levelled.

    Where objects are few and the background is rough, k-means would sooner halve the background
    than find them. Levelling the half of the grain that faces away from the objects prevents that.
    """
    middles = _medians(flat)
    deviations = flat - middles[:, None]
    towards = _mixed(deviations, signs * weights)
    sigma = _SIGMAS_PER_MEDIAN * _medians(np.abs(towards))
    n_objects, n_contrary = (towards > 4 * sigma).sum(), (towards < -4 * sigma).sum()
    has_few_objects = max(20 * n_contrary, len(towards) / 1000) < n_objects < len(towards) / 20
    is_needed = has_few_objects and sigma**2 > _GRAINY * towards.var()
    grains = 4 * _SIGMAS_PER_MEDIAN * _medians(np.abs(deviations))
    return middles, grains if is_needed else np.zeros_like(grains)
