"""Samples in two dimensions with each centre's path, for the rows of a table and for pixels."""

from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.ticker import MaxNLocator

from segment.arrays import Array, Floats
from segment.colors.notation import INK, LUMA
from segment.plot.style import shortened

_MOST_NUMBERED, _MOST_CENTERS = 24, 256
_PALE = 0.85
_N_BINS = 60
_ROUND = 1, 2, 5, 10  # Steps between ticks


class Badges:
    """Discs in the colours of some ids, with their numbers if they are few."""

    def __init__(self, axes: Axes, ids: Array, are_numbered: bool = True) -> None:
        diameter = 14 if are_numbered else 6.5
        self._halos = axes.scatter([], [], (diameter + 3) ** 2, "white", lw=0, zorder=4)
        self._discs = axes.scatter([], [], diameter**2, edgecolors=INK, lw=0.9, zorder=5)
        self._numbers = axes.scatter([], [], 8**2, lw=0.3, zorder=6, visible=are_numbered)
        self._numbers.set_paths([_outline(str(number)) for number in ids if are_numbered])
        self.artists: list[Artist] = [self._halos, self._discs, self._numbers]

    def show(self, places: Floats, colors: Floats) -> None:
        """Colours here and below are from 0 to 1."""
        self._halos.set_offsets(places)
        self._discs.set(offsets=places, facecolor=colors)
        inks = np.where((colors @ LUMA > 0.53)[:, None], to_rgb(INK), 1.0)
        self._numbers.set(offsets=places, color=inks)


class Centers:
    """Each centre, and the way that it has come. `path` is (steps, centres, 2)."""

    def __init__(self, axes: Axes, path: Floats, ids: Array) -> None:
        self._path = path[:, :_MOST_CENTERS]
        are_few = len(ids) <= _MOST_NUMBERED
        width = 1.3 if are_few else 0.7
        self._trails = [
            LineCollection([], color="white", lw=2.4 * width, alpha=0.8, zorder=3),
            LineCollection([], color=INK, lw=width, zorder=3),
        ]
        for trail in self._trails:
            axes.add_collection(trail, autolim=False)
        self._starts = axes.scatter(
            [], [], 20 if are_few else 4, "white", edgecolors=INK, lw=0.8, zorder=4
        )
        self._badges = Badges(axes, ids, are_few)
        self.artists: list[Artist] = [*self._trails, self._starts, *self._badges.artists]

    def show(self, step: int, colors: Floats, is_shown: Array | bool = True) -> None:
        is_shown = np.broadcast_to(is_shown, len(colors))[:_MOST_CENTERS]
        path = np.where(is_shown[:, None], self._path[: step + 1], np.nan)
        for trail in self._trails:
            trail.set_segments(list(path.swapaxes(0, 1)))
        self._starts.set_offsets(path[0])
        self._badges.show(path[-1], colors[:_MOST_CENTERS])


class Scatter:
    """`samples` are (n, features) and `path` is (steps, centres, features)."""

    def __init__(
        self,
        axes: Axes,
        samples: Floats,
        path: Floats,
        names: list[str],
        ids: Array,
        markers: Array | None = None,
    ) -> None:
        flat = _flattened(samples if len(samples) else path[-1], path, names)
        points = flat.samples[: len(samples)]
        markers = np.full(len(points), "o") if markers is None else markers
        size = np.clip(24_000 / max(len(points), 1), 8, 22)
        self._dots = []
        for marker in np.unique(markers):
            part = markers == marker
            dots = axes.scatter(points[part, 0], points[part, 1], size, marker=marker, lw=0)
            dots.set_alpha(0.65)
            self._dots.append((part, dots))
        axes.update_datalim(flat.path.reshape(-1, 2))
        axes.margins(0.07)
        axes.autoscale_view()
        axes.set_autoscale_on(False)
        self._centers = Centers(axes, flat.path, ids)
        self.artists = [*(dots for _, dots in self._dots), *self._centers.artists]

        axes.set_xlabel(shortened(flat.across, 300))
        axes.set_ylabel(shortened(flat.up, 240))
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=_ROUND))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=_ROUND))
        if path.shape[2] == 1:
            axes.set_yticks([])

    def show(self, step: int, labels: Array, colors: Floats) -> None:
        """`labels` index the centres, and so their `colors`."""
        on_white = colors * np.minimum(1, _PALE / np.maximum(colors @ LUMA, _PALE))[:, None]
        for part, dots in self._dots:
            dots.set_facecolor(on_white[labels[part]])
        self._centers.show(step, colors)


class _Flat(NamedTuple):
    samples: Floats
    path: Floats
    across: str
    up: str


def _flattened(samples: Floats, path: Floats, names: list[str]) -> _Flat:
    if len(names) == 1:
        return _piled(samples[:, 0], path[..., 0], names[0])
    if len(names) == 2:
        return _Flat(samples, path, *names)
    mean = samples.mean(axis=0)
    # A row of zeros changes nothing, but gives a single sample its second direction.
    _, spreads, axes = np.linalg.svd(np.vstack([samples - mean, 0 * mean]), full_matrices=False)
    plane = axes[:2].T * np.where(axes[:2].sum(axis=1) < 0, -1, 1)  # So that light is to the right
    shares = spreads**2 / max((spreads**2).sum(), 1e-300)
    across, up = (f"component {n + 1} ({shares[n]:.0%} of variance)" for n in (0, 1))
    return _Flat((samples - mean) @ plane, (path - mean) @ plane, across, up)


def _piled(values: Floats, path: Floats, name: str) -> _Flat:
    """The samples fill their own histogram, and the centres come down onto it step by step."""
    counts, edges = np.histogram(values, min(_N_BINS, len(values) // 5 + 1))
    # A background of one value would dwarf the rest, so its bin is cut short and spread out.
    tallest = min(counts.max(), 1.5 * np.sort(counts)[-2:][0] + 1)
    bins, rng = np.digitize(values, edges[1:-1]), np.random.default_rng(0)
    heights = np.minimum(counts / tallest, 1)[bins] * rng.random(len(values))
    if len(values) > _N_BINS * 10:
        spread = (counts > tallest)[bins] * rng.uniform(-1, 1, len(values))
        values = values + spread * (edges[1] - edges[0])
    levels = np.broadcast_to(np.linspace(-0.08, 1, len(path))[::-1, None], path.shape)
    flat_path = np.stack([path, levels], axis=-1)
    return _Flat(np.column_stack([values, heights]), flat_path, name, "how common")


def _outline(text: str) -> Path:
    """Of unit size, about its middle. Paths draw many times faster than text does."""
    path = TextPath((0, 0), text, size=min(1, 2 / len(text)))
    corners = np.asarray(path.vertices)[np.asarray(path.codes) != Path.CLOSEPOLY]
    return Path(path.vertices - (corners.min(axis=0) + corners.max(axis=0)) / 2, path.codes)
