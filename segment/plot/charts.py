"""Charts on matplotlib axes: samples and centres in feature space, and convergence curves.

Each chart creates its artists once, and `show` moves them to a step, so that a window can blit
them. Colours are rows of RGB from 0 to 1.
"""

from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.ticker import EngFormatter, MaxNLocator

from segment.arrays import Array, Floats
from segment.colors.notation import ACCENT, FAINT, INK, LUMA
from segment.filters.pca import principal_components
from segment.plot.canvas import shortened

ROW_PLOT_SIZE = 12.0, 5.4
TICKS_LEFT, TICKS_BELOW = 52, 38  # The room for a chart's ticks and labels, in pixels

_MAX_NUMBERED, _MAX_CENTERS = 24, 256
_MAX_LUMA = 0.85  # Paler dots are darkened to this, so that they show on white.
_N_BINS = 60
_TICK_STEPS = 1, 2, 5, 10
_MAX_ROWS = 10_000
_MAX_CURVES, _MAX_IN_LEGEND = 100, 10
_MARKERS = "o^sDvP*X<>"


class Badges:
    """Coloured discs that stand for some ids, with or without their numbers."""

    def __init__(self, axes: Axes, ids: Array, are_numbered: bool = True) -> None:
        diameter = 14 if are_numbered else 6.5
        self._rims = axes.scatter([], [], (diameter + 3) ** 2, "white", lw=0, zorder=4)
        self._discs = axes.scatter([], [], diameter**2, edgecolors=INK, lw=0.9, zorder=5)
        self._numbers = axes.scatter([], [], 8**2, lw=0.3, zorder=6, visible=are_numbered)
        self._numbers.set_paths([_text_marker(str(number)) for number in ids if are_numbered])
        self.artists: list[Artist] = [self._rims, self._discs, self._numbers]

    def show(self, positions: Floats, colors: Floats) -> None:
        """Move the discs to (n, 2) positions, and give them (n, 3) colours."""
        self._rims.set_offsets(positions)
        self._discs.set(offsets=positions, facecolor=colors)
        inks = np.where((colors @ LUMA > 0.53)[:, None], to_rgb(INK), 1.0)
        self._numbers.set(offsets=positions, color=inks)


class CenterPaths:
    """A badge for each centre, with a trail from its start. `path` is (steps, centres, 2)."""

    def __init__(self, axes: Axes, path: Floats, ids: Array) -> None:
        self._path = path[:, :_MAX_CENTERS]
        are_few = len(ids) <= _MAX_NUMBERED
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
        """Draw the centres as they were at `step`, hiding those for which `is_shown` is false."""
        is_shown = np.broadcast_to(is_shown, len(colors))[:_MAX_CENTERS]
        path = np.where(is_shown[:, None], self._path[: step + 1], np.nan)
        for trail in self._trails:
            trail.set_segments(list(path.swapaxes(0, 1)))
        self._starts.set_offsets(path[0])
        self._badges.show(path[-1], colors[:_MAX_CENTERS])


class FeatureScatter:
    """A scatter plot of samples in two dimensions, with the centres' paths over it.

    `samples` is (n, features), `path` is (steps, centres, features), and `markers` may give each
    sample its own matplotlib marker.
    """

    def __init__(
        self,
        axes: Axes,
        samples: Floats,
        path: Floats,
        names: list[str],
        ids: Array,
        markers: Array | None = None,
    ) -> None:
        projected = _project(samples if len(samples) else path[-1], path, names)
        points = projected.samples[: len(samples)]
        markers = np.full(len(points), "o") if markers is None else markers
        size = np.clip(24_000 / max(len(points), 1), 8, 22)
        self._dots = []
        for marker in np.unique(markers):
            part = markers == marker
            dots = axes.scatter(points[part, 0], points[part, 1], size, marker=marker, lw=0)
            dots.set_alpha(0.65)
            self._dots.append((part, dots))
        axes.update_datalim(projected.path.reshape(-1, 2))
        axes.margins(0.07)
        axes.autoscale_view()
        axes.set_autoscale_on(False)
        self._centers = CenterPaths(axes, projected.path, ids)
        self.artists = [*(dots for _, dots in self._dots), *self._centers.artists]

        axes.set_xlabel(shortened(projected.x_label, 300))
        axes.set_ylabel(shortened(projected.y_label, 240))
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=_TICK_STEPS))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=_TICK_STEPS))
        if path.shape[2] == 1:
            axes.set_yticks([])

    def show(self, step: int, labels: Array, colors: Floats) -> None:
        """Draw the centres at `step`, and each sample in the colour `colors[labels]`."""
        on_white = colors * np.minimum(1, _MAX_LUMA / np.maximum(colors @ LUMA, _MAX_LUMA))[:, None]
        for part, dots in self._dots:
            dots.set_facecolor(on_white[labels[part]])
        self._centers.show(step, colors)


class _ChartPoints(NamedTuple):
    """Samples (n, 2) and the centres' path (steps, centres, 2), in a chart's coordinates."""

    samples: Floats
    path: Floats
    x_label: str
    y_label: str


def _project(samples: Floats, path: Floats, names: list[str]) -> _ChartPoints:
    """Return a 2-D view: a histogram of one feature, two as they are, or a PCA of more."""
    if len(names) == 1:
        return _dot_histogram(samples[:, 0], path[..., 0], names[0])
    if len(names) == 2:
        return _ChartPoints(samples, path, *names)
    mean = samples.mean(axis=0)
    centered = samples - mean
    variances, axes = principal_components(centered.T @ centered)
    plane = axes[:, :2] * np.where(axes[:, :2].sum(axis=0) < 0, -1, 1)  # Light is to the right.
    shares = variances.clip(0) / max(variances.sum(), 1e-300)
    x_label, y_label = (f"component {n + 1} ({shares[n]:.0%} of variance)" for n in (0, 1))
    return _ChartPoints(centered @ plane, (path - mean) @ plane, x_label, y_label)


def _dot_histogram(values: Floats, path: Floats, name: str) -> _ChartPoints:
    """Return one feature as dots that fill its histogram, with the centres' path above.

    A centre starts at the top and comes down by one level for each step.
    """
    counts, edges = np.histogram(values, min(_N_BINS, len(values) // 5 + 1))
    # A background of one value would dwarf the rest, so its bin is cut short and spread out.
    tallest = min(counts.max(), 1.5 * np.sort(counts)[-2:][0] + 1)
    bins, rng = np.digitize(values, edges[1:-1]), np.random.default_rng(0)
    heights = np.minimum(counts / tallest, 1)[bins] * rng.random(len(values))
    if len(values) > _N_BINS * 10:
        spread = (counts > tallest)[bins] * rng.uniform(-1, 1, len(values))
        values = values + spread * (edges[1] - edges[0])
    levels = np.broadcast_to(np.linspace(-0.08, 1, len(path))[::-1, None], path.shape)
    projected_path = np.stack([path, levels], axis=-1)
    return _ChartPoints(np.column_stack([values, heights]), projected_path, name, "how common")


def _text_marker(text: str) -> Path:
    """Return the text as a centred path of unit size, which draws far faster than text."""
    path = TextPath((0, 0), text, size=min(1, 2 / len(text)))
    corners = np.asarray(path.vertices)[np.asarray(path.codes) != Path.CLOSEPOLY]
    return Path(path.vertices - (corners.min(axis=0) + corners.max(axis=0)) / 2, path.codes)


class CurveChart:
    """Some curves in faint grey, and over them a highlighted trace that ends in a dot."""

    def __init__(self, axes: Axes, curves: list[Array], step_name: str) -> None:
        for curve in curves:
            axes.plot(curve, color=FAINT)
        axes.set_xlabel(step_name)
        axes.xaxis.set_major_locator(MaxNLocator(8, steps=_TICK_STEPS, integer=True, min_n_ticks=1))
        axes.yaxis.set_major_locator(MaxNLocator(3))
        is_large = max(curve.max() for curve in curves) >= 1e4
        axes.yaxis.set_major_formatter(EngFormatter(sep="") if is_large else "{x:,.6g}")
        (self.trace,) = axes.plot([], [], "o-", color=ACCENT, markevery=[-1], clip_on=False)

    def show(self, values: Array) -> None:
        """Highlight these values, from step 0 on."""
        self.trace.set_data(np.arange(len(values)), values)


class RowPlot(NamedTuple):
    """The figure of a clustered table: its rows in two dimensions, and the centres' moves."""

    title: str
    names: list[str]
    rows: Floats  # (n, d), in feature units, as is the path
    labels: Array
    path: Floats  # (steps, k, d)
    classes: Array | None

    def draw(self, figure: Figure) -> None:
        figure.set_layout_engine("constrained")
        scatter, movement = figure.subplots(1, 2, width_ratios=(3, 2))
        n_clusters = self.path.shape[1]
        colors = colormaps["tab10"](np.arange(n_clusters) % 10)[:, :3]
        self._draw_rows(scatter, colors)
        moves = np.linalg.norm(np.diff(self.path, axis=0), axis=2)
        steps = np.arange(1, len(moves) + 1)
        for cluster in range(min(n_clusters, _MAX_CURVES)):
            name = f"cluster {cluster + 1}"
            movement.plot(steps, moves[:, cluster], ".-", color=colors[cluster], label=name)
        movement.set(title="how far each centre moved", xlabel="iteration", ylabel="distance")
        movement.xaxis.set_major_locator(MaxNLocator(integer=True))
        if n_clusters <= _MAX_IN_LEGEND:
            movement.legend(frameon=False)

    def _draw_rows(self, axes: Axes, colors: Floats) -> None:
        shown = np.random.default_rng(0).permutation(len(self.rows))[:_MAX_ROWS]
        classes = np.zeros(len(shown)) if self.classes is None else self.classes[shown]
        names = sorted(set(classes))
        markers = (
            dict(zip(names, _MARKERS, strict=False)) if 1 < len(names) <= len(_MARKERS) else {}
        )
        shapes = np.array([markers.get(name, "o") for name in classes])
        ids = np.arange(1, len(colors) + 1)
        scatter = FeatureScatter(axes, self.rows[shown], self.path, self.names, ids, shapes)
        scatter.show(len(self.path) - 1, self.labels[shown], colors)

        handles = [
            _legend_handle("o", "white", "start"),
            _legend_handle("o", "0.6", "final centre", size=11),
        ]
        for name, marker in markers.items():
            handles.append(
                _legend_handle(marker, "0.6", shortened(f"class {name or 'unknown'}", 200), "none")
            )
        axes.legend(handles=handles)
        sampled = f" ({_MAX_ROWS:,} random rows)" * (len(self.rows) > _MAX_ROWS)
        axes.set_title(shortened(self.title, 400) + sampled)


def _legend_handle(marker: str, fill: str, label: str, edge: str = INK, size: float = 6) -> Line2D:
    return Line2D([], [], marker=marker, mfc=fill, mec=edge, ms=size, ls="", label=label)
