"""Charts on matplotlib axes: samples and centres in feature space, and convergence curves.

Each chart creates its artists once, so that a window can blit them. `load` gives them a fit, and
`show` moves them to one of its steps. Colours are rows of RGB from 0 to 1.
"""

from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, NullLocator

from segment.arrays import Array, Floats
from segment.colors.notation import ACCENT, FAINT, INK, LUMA
from segment.filters.pca import principal_components
from segment.plot.badges import CenterPaths
from segment.plot.canvas import shortened

ROW_PLOT_SIZE = 12.0, 5.4
TICKS_LEFT, TICKS_BELOW = 52, 38  # The room for a chart's ticks and labels, in pixels

_MARGIN = 0.07  # Around the points, as a share of their extent
_UNASSIGNED = "#b4b8bf"
_MAX_LUMA = 0.85  # Paler dots are darkened to this, so that they show on white.
_N_BINS = 60
_TICK_STEPS = 1, 2, 5, 10
_MAX_ROWS = 10_000
_MAX_CURVES, _MAX_IN_LEGEND = 100, 10
_MARKERS = "o^sDvP*X<>"


class FeatureScatter:
    """A scatter plot of samples in two dimensions, with the centres' paths over it.

    `markers` may give each sample its own matplotlib marker.
    """

    def __init__(self, axes: Axes, markers: Array | None = None) -> None:
        self._axes = axes
        parts: dict[str, Array | slice] = {"o": slice(None)}
        if markers is not None:
            parts = {marker: markers == marker for marker in np.unique(markers)}
        self._dots = [
            (part, axes.scatter([], [], marker=marker, lw=0, alpha=0.65))
            for marker, part in parts.items()
        ]
        self._centers = CenterPaths(axes)
        self.artists = [*(dots for _, dots in self._dots), *self._centers.artists]
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=_TICK_STEPS))

    def load(self, samples: Floats, path: Floats, names: list[str], ids: Array) -> None:
        """Plot (n, features) `samples`, and centres along a (steps, centres, features) `path`."""
        axes, projected = self._axes, _project(samples if len(samples) else path[-1], path, names)
        points = projected.samples[: len(samples)]
        size = np.clip(24_000 / max(len(points), 1), 8, 22)
        for part, dots in self._dots:
            dots.set(offsets=points[part], sizes=[size])
        self._centers.load(projected.path, ids)

        everything = np.vstack([points, projected.path.reshape(-1, 2)])
        low, high = everything.min(axis=0), everything.max(axis=0)
        margins = np.where(high > low, _MARGIN * (high - low), np.maximum(_MARGIN * abs(low), 0.05))
        axes.set_xlim(low[0] - margins[0], high[0] + margins[0])
        axes.set_ylim(low[1] - margins[1], high[1] + margins[1])
        axes.set_xlabel(shortened(projected.x_label, 300))
        axes.set_ylabel(shortened(projected.y_label, 240))
        is_histogram = len(names) == 1
        axes.yaxis.set_major_locator(
            NullLocator() if is_histogram else MaxNLocator(5, steps=_TICK_STEPS)
        )

    def show(self, step: int, labels: Array | None, colors: Floats) -> None:
        """Draw the centres at `step`, and each sample in the colour `colors[labels]`, or grey."""
        on_white = colors * np.minimum(1, _MAX_LUMA / np.maximum(colors @ LUMA, _MAX_LUMA))[:, None]
        for part, dots in self._dots:
            dots.set_facecolor(_UNASSIGNED if labels is None else on_white[labels[part]])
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


class CurveChart:
    """A curve in faint grey, and over it a highlighted trace that ends in a dot."""

    def __init__(self, axes: Axes, step_name: str) -> None:
        self._axes = axes
        axes.set_xlabel(step_name)
        axes.xaxis.set_major_locator(MaxNLocator(8, steps=_TICK_STEPS, integer=True, min_n_ticks=1))
        axes.yaxis.set_major_locator(MaxNLocator(3))
        (self.whole,) = axes.plot([], [], color=FAINT)
        (self.trace,) = axes.plot([], [], "o-", color=ACCENT, clip_on=False)

    def load(self, points: Floats) -> None:
        """Plot the curve through (n, 2) points."""
        self.whole.set_data(*points.T)
        self.show(points[:0])
        is_large = points[:, 1].max() >= 1e4
        self._axes.yaxis.set_major_formatter(EngFormatter(sep="") if is_large else "{x:,.6g}")
        self._axes.relim()
        self._axes.autoscale()

    def show(self, points: Floats) -> None:
        """Highlight these (n, 2) points."""
        self.trace.set_data(*points.T)
        self.trace.set_markevery([-1] if len(points) else None)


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
        scatter = FeatureScatter(axes, shapes)
        scatter.load(self.rows[shown], self.path, self.names, ids)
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
