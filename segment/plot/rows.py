"""A table's rows in two dimensions with each centre's path, and how far the centres moved."""

from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from segment.arrays import Array, Floats
from segment.colors.notation import INK
from segment.plot.scatter import Scatter
from segment.plot.style import shortened

SIZE = 12.0, 5.4
_MOST_ROWS = 10_000
_MOST_CURVES, _MOST_IN_LEGEND = 100, 10
_MARKERS = "o^sDvP*X<>"


class RowPlot(NamedTuple):
    title: str
    names: list[str]
    rows: Floats  # In feature units, as is the path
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
        for cluster in range(min(n_clusters, _MOST_CURVES)):
            name = f"cluster {cluster + 1}"
            movement.plot(steps, moves[:, cluster], ".-", color=colors[cluster], label=name)
        movement.set(title="how far each centre moved", xlabel="iteration", ylabel="distance")
        movement.xaxis.set_major_locator(MaxNLocator(integer=True))
        if n_clusters <= _MOST_IN_LEGEND:
            movement.legend(frameon=False)

    def _draw_rows(self, axes: Axes, colors: Floats) -> None:
        shown = np.random.default_rng(0).permutation(len(self.rows))[:_MOST_ROWS]
        classes = np.zeros(len(shown)) if self.classes is None else self.classes[shown]
        names = sorted(set(classes))
        markers = (
            dict(zip(names, _MARKERS, strict=False)) if 1 < len(names) <= len(_MARKERS) else {}
        )
        shapes = np.array([markers.get(name, "o") for name in classes])
        ids = np.arange(1, len(colors) + 1)
        scatter = Scatter(axes, self.rows[shown], self.path, self.names, ids, shapes)
        scatter.show(len(self.path) - 1, self.labels[shown], colors)

        keys = [_key("o", "white", "start"), _key("o", "0.6", "final centre", size=11)]
        for name, marker in markers.items():
            keys.append(_key(marker, "0.6", shortened(f"class {name or 'unknown'}", 200), "none"))
        axes.legend(handles=keys)
        sampled = f" ({_MOST_ROWS:,} random rows)" * (len(self.rows) > _MOST_ROWS)
        axes.set_title(shortened(self.title, 400) + sampled)


def _key(marker: str, fill: str, label: str, edge: str = INK, size: float = 6) -> Line2D:
    return Line2D([], [], marker=marker, mfc=fill, mec=edge, ms=size, ls="", label=label)
