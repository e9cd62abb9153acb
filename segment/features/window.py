"""Choosing the polarity and the window of a flat-field correction.

Each candidate's top-hat is cut at Otsu's threshold, as two clusters would cut it, and is scored by
how well the outlines follow the image's edges (after Kohler, 1981). A window that is too narrow
hollows the objects out, and one that is too wide leaves shadows in. Both make false outlines.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, frozen
from segment.features.illumination import DIMMEST, contrast_slope
from segment.features.tophat import background_of
from segment.filters.block_mean import block_mean
from segment.filters.blur import box_blur
from segment.filters.resize import enlarge
from segment.jit.compiler import kernel
from segment.measure.thresholds import (
    edge_floor,
    gradient_magnitude,
    noise_deviation,
    otsu_threshold,
    quantile_of,
    sample_indices,
)

RADIUS = 4  # Of the narrowest window, in cells. Each octave doubles it.
_WIDEST = 0.6  # The largest radius, as a share of the image's longer side
_N_SAMPLES = 1 << 11
_MARKED = 0.7  # The skewness of marks on a plain background. Noise and most textures have none.
_SPARSE, _CROWDED = 0.05, 0.2  # Shares of the area
_STEADY = 1.3  # The most that the area of writing grows, in a window four times as wide
_SPARE_OCTAVES = 3  # By which a window that has to span clumps is wider than single objects

_CLEAR_EDGE = 5.0  # A gradient, in standard deviations of the noise
_LEAST_THRESHOLD = 1.5  # As a multiple of the gradient at which an edge starts to count

# How far contrast grows with the background: 1 if that is light, and 0 if it is a haze that adds.
# Dark objects absorb light, but glare adds a little. Behind bright ones it may be either.
_USUAL_PROPORTION = {-1: 0.75, 1: 0.5}
_TIGHTER = 0.8  # The share of their inertia that two clusters keep, if it is light after all

# Scores are shares of the strength of all the image's edges.
_SAME = 0.003  # A wider window that loses less than this has let in no stain.
_TIE = 0.01  # The narrowest window within this of the best is the objects' own.
_NOTABLE, _MOST = 0.1, 0.75
_RIVAL = 0.8  # With this share of one polarity's scores, the other is as likely.


class Window(NamedTuple):
    """How to estimate the background of an image."""

    sign: int  # 1 for bright objects, and -1 for dark ones
    octave: int  # The radius is `RADIUS` × 2 ** octave cells.
    proportion: float  # See `contrast_slope`.
    is_mixed: bool  # Whether some objects stand out the other way
    is_sparse: bool  # Whether the objects have so little area that grain could outweigh them


class _Trial(NamedTuple):
    score: float
    cover: float
    threshold: float
    octave: int
    background: Array  # Of the signal times the sign, on the octave's cells and with a margin


class _Polarity(NamedTuple):
    sign: int
    trials: list[_Trial]  # One for each octave
    is_writing: bool
    has_rival: bool  # Whether the other sign does nearly as well


def choose_window(signal: Array, signs: Sequence[int], is_light: bool) -> Window | None:
    """Return the window for (planes, h, w) cells, or None if any correction would do harm.

    `signs` are the polarities to try. `is_light` says that the signal is a brightness, so that
    contrast may be in proportion to it.
    """
    judge = _Judge(signal, is_light)
    if not judge.has_edges:  # There is only light, as on a blank page.
        return Window(signs[0], 1, _USUAL_PROPORTION[signs[0]], False, False)
    sign, trials, is_writing, has_rival = _polarity(judge, signs)
    scores = [trial.score for trial in trials]
    best, last = max(scores), len(scores) - 1
    if best < _NOTABLE:
        return Window(sign, 1, _USUAL_PROPORTION[sign], False, True) if is_writing else None
    octave = next(n for n, score in enumerate(scores) if score >= best - _TIE)
    chosen = trials[octave]
    # Objects of the other polarity account for the edges that are left. A second phase does not.
    contrary = judge.contrary(sign, chosen) if best < _MOST else 0.0
    is_mixed = contrary > max(_NOTABLE, _MOST * (1 - best)) and chosen.cover <= _CROWDED
    is_crowded = chosen.cover > _CROWDED or (contrary > _NOTABLE and not (is_mixed or is_writing))
    # Where either phase could be the background, a correction has to gain much.
    least_gain = (1 - best) / 2 if has_rival else -_NOTABLE
    if (is_crowded or is_mixed) and best - judge.untouched < (_NOTABLE if is_mixed else least_gain):
        return None
    if (sign > 0 or is_crowded) and not is_mixed:  # Clumps are a greater danger here than stains.
        octave = max(octave, min(octave + _SPARE_OCTAVES, last - 1))
    elif octave < last and trials[octave + 1] is not chosen:
        octave += scores[octave + 1] > scores[octave] - (2 * _TIE if octave else _SAME)
    proportion = judge.proportion(trials[octave]) if sign > 0 else _USUAL_PROPORTION[sign]
    return Window(sign, octave, proportion, is_mixed, chosen.cover < _SPARSE and not is_mixed)


def _polarity(judge: "_Judge", signs: Sequence[int]) -> _Polarity:
    """Return the polarity whose windows score best. Clear skewness spares trying the other."""
    skewness = _skewness(judge.signal)
    first, *others = sorted(signs, key=lambda sign: -sign * skewness)
    trials, is_marked = {first: judge.trials(first)}, abs(skewness) > _MARKED
    best = max(trial.score for trial in trials[first])
    # Fine dark marks are writing, even on a table. Fine bright ones may be the gaps in a crowd.
    # A page's edge lowers the skewness, but then wider windows still find just the same strokes.
    narrow, wide = trials[first][0], trials[first][:3][-1]
    is_steady = narrow.score > _NOTABLE and wide.cover < min(_STEADY * narrow.cover, _CROWDED)
    is_writing = first < 0 and (is_marked or is_steady)
    if not (is_writing or (is_marked and best > judge.untouched - _NOTABLE / 2)):
        trials |= {sign: judge.trials(sign) for sign in others}
    merits = {sign: sum(max(trial.score, 0) for trial in trials[sign]) for sign in trials}
    sign = max(trials, key=merits.__getitem__)
    return _Polarity(sign, trials[sign], is_writing, merits.get(-sign, 0) > _RIVAL * merits[sign])


def _unexplained(contrast: Array) -> float:
    """Return the share of the variance that is left within the two clusters of Otsu's threshold."""
    sample = _sample(contrast)
    clusters = np.split(sample, [np.searchsorted(sample, otsu_threshold(sample))])
    inertia = sum(float(each.var()) * len(each) for each in clusters if len(each))
    return inertia / max(float(sample.var()) * len(sample), 1e-30)


def _skewness(signal: Array) -> float:
    """Return the skewness of the fine detail: negative for dark marks, and positive for bright."""
    detail = signal - box_blur(signal, RADIUS)
    detail = detail[~np.isnan(detail)]
    squares = np.square(detail)
    spread = float(squares.mean()) ** 1.5
    return float((squares * detail).mean()) / spread if spread else 0.0


def background_level(values: Array, sign: int) -> float:
    """Return a typical value of the background, which is at the other end from the objects."""
    return quantile_of(_sample(values), 0.25 if sign > 0 else 0.9)


def _has_edge(planes: Array, least_gradient: float) -> bool:
    return bool((gradient_magnitude(planes) > least_gradient).any())


def _sample(values: Array) -> Array:
    sample = np.sort(values.reshape(-1)[sample_indices(values.size, _N_SAMPLES)])
    return sample[: np.searchsorted(sample, np.float32(np.nan))]


def _cells_of(octave: int) -> tuple[int, int]:
    """Return by how much an octave's cells are reduced, and the radius of its window in them."""
    factor = 2 ** max(octave - 1, min(octave, 1))
    return factor, RADIUS * 2**octave // factor


class _Judge:
    """Scores the outlines that the windows give on one signal."""

    def __init__(self, signal: Array, is_light: bool) -> None:
        self.signal, self.is_light = frozen(signal), is_light
        gradients = gradient_magnitude(signal)
        self.has_edges = bool((gradients > _CLEAR_EDGE * noise_deviation(signal)).any())
        self.faintest = edge_floor(gradients)  # The gradient at which an edge starts to count
        gradients -= self.faintest
        gradients[np.isnan(gradients)] = 0
        self.edges = frozen(gradients)
        self.total = max(float(np.maximum(gradients, 0).sum()), 1e-30)
        self.levels = {sign: background_level(signal, sign) for sign in (-1, 1)}
        self.n_octaves = max(1, math.ceil(math.log2(_WIDEST * max(signal.shape[1:]) / RADIUS)))

    def trials(self, sign: int) -> list[_Trial]:
        """Return a trial at every octave. One that leaves no edge stands for all wider ones too."""
        trials: list[_Trial] = []
        cells = self.signal
        for octave in range(self.n_octaves):
            factor, radius = _cells_of(octave)
            cells = block_mean(cells, 2) if octave and factor > _cells_of(octave - 1)[0] else cells
            background = background_of(sign * cells, radius)
            contrast = self._contrast(sign, background, factor)
            threshold = max(otsu_threshold(_sample(contrast)), _LEAST_THRESHOLD * self.faintest)
            trials.append(_Trial(*self._score(contrast, threshold), threshold, octave, background))
            if trials[-1].score > _MOST and not _has_edge(background, self.faintest):
                break
        return trials + trials[-1:] * (self.n_octaves - len(trials))

    @cached_property
    def untouched(self) -> float:
        """The score with no correction, for which no region is the background."""
        return self._score(self.signal, otsu_threshold(_sample(self.signal)), False)[0]

    def contrary(self, sign: int, trial: _Trial) -> float:
        """Return the score of the objects of the other polarity, which a trial left behind."""
        factor, radius = _cells_of(trial.octave)
        beneath = background_of(-trial.background[:, 1:-1, 1:-1], radius)
        return self._score(self._contrast(-sign, beneath, factor), trial.threshold)[0]

    def proportion(self, trial: _Trial) -> float:
        """Return how far the contrast of bright objects grows with their background."""
        factor, _ = _cells_of(trial.octave)
        haze, half, light = (
            _unexplained(self._contrast(1, trial.background, factor, each)) for each in (0, 0.5, 1)
        )
        return 0.0 if min(half, light) >= _TIGHTER * haze else 0.5 if half < light else 1.0

    def _contrast(
        self, sign: int, background: Array, factor: int, proportion: float | None = None
    ) -> Array:
        proportion = _USUAL_PROPORTION[sign] if proportion is None else proportion
        contrast = enlarge(background, factor, self.signal.shape[1:], (factor, factor))
        level = self.levels[sign]
        slope = contrast_slope(proportion, level) * self.is_light
        numbers = np.array([sign, level, slope], np.float32)
        _subtract_from(self.signal.ravel(), numbers, contrast.ravel())
        return contrast

    def _score(
        self, contrast: Array, threshold: float, is_enclosed: bool = True
    ) -> tuple[float, float]:
        """Return the score of the outlines at a threshold, and the share of the area within them.

        Where objects meet the frame they have no outline, which counts against them as much as an
        outline counts in favour. So a table around a page is background, and a blot on it is not.
        """
        inside = contrast > np.float32(threshold)
        sums = np.zeros((2, inside.shape[2]), np.float32)
        _add_outlines(inside, self.edges, sums)
        strength, length = sums.sum(axis=1).tolist()
        if is_enclosed and strength > 0:
            at_frame = np.count_nonzero(inside[:, [0, -1]]) + np.count_nonzero(inside[..., [0, -1]])
            strength /= 1 + 2 * at_frame / length  # An outline is two cells wide.
        cover = float(np.count_nonzero(inside) / inside.size)
        return float(strength / self.total), cover


@kernel
def _subtract_from(signal: Array, numbers: Array, background: Array) -> None:
    """Replace a background of `sign` × `signal` by the contrast that flattening would give."""
    sign, level, slope = numbers[0], numbers[1], numbers[2]
    for at in range(len(signal)):
        lit = max(np.float32(1) + slope * (sign * background[at] - level), np.float32(DIMMEST))
        background[at] = np.maximum(sign * signal[at] - background[at], np.float32(0)) / lit


@kernel
def _add_outlines(inside: Array, edges: Array, sums: Array) -> None:
    """Add to each column of `sums` the edge strength and the number of its cells on an outline."""
    n_planes, height, width = inside.shape
    for plane in range(n_planes):
        for y in range(1, height - 1):
            for left in range(width - 2):
                x, right = np.uint64(left + 1), np.uint64(left + 2)
                across = inside[plane, y, left] != inside[plane, y, right]
                down = inside[plane, y - 1, x] != inside[plane, y + 1, x]
                is_outline = np.float32(across | down)
                sums[0, left] += is_outline * edges[plane, y, x]
                sums[1, left] += is_outline
