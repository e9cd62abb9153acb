"""A table's rows in two dimensions with each centre's path, and how far the centres moved."""

from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from segment.arrays import Array, Floats

SIZE = 12.0, 5.4
_MOST_ROWS = 10_000
_MOST_IN_LEGEND = 10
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
        colors = colormaps["tab10"](np.arange(n_clusters) % 10)
        self._draw_rows(scatter, colors)
        moves = np.linalg.norm(np.diff(self.path, axis=0), axis=2)
        for cluster in range(min(n_clusters, 100)):
            steps = np.arange(1, len(moves) + 1)
            movement.plot(
                steps,
                moves[:, cluster],
                ".-",
                color=colors[cluster],
                label=f"cluster {cluster + 1}",
            )
        movement.set(title="how far each centre moved", xlabel="iteration", ylabel="distance")
        movement.xaxis.set_major_locator(MaxNLocator(integer=True))
        if n_clusters <= _MOST_IN_LEGEND:
            movement.legend(frameon=False)
        for axes in scatter, movement:
            axes.spines[["top", "right"]].set_visible(False)

    def _draw_rows(self, axes: Axes, colors: Floats) -> None:
        shown = np.random.default_rng(0).permutation(len(self.rows))[:_MOST_ROWS]
        points, path, (across, up) = self._projected(self.rows[shown])
        classes = np.zeros(len(shown)) if self.classes is None else self.classes[shown]
        names = sorted(set(classes))
        handles = []
        for name, marker in (
            zip(names, _MARKERS, strict=False) if len(names) <= len(_MARKERS) else [(None, "o")]
        ):
            part = np.full(len(shown), True) if name is None else classes == name
            axes.scatter(
                points[part, 0],
                points[part, 1],
                c=colors[self.labels[shown][part]],
                marker=marker,
                s=18,
                alpha=0.5,
                lw=0,
            )
            handles.append(
                Line2D(
                    [], [], color="0.5", marker=marker, ls="", label=f"class {name or 'unknown'}"
                )
            )
        for cluster in range(min(path.shape[1], 100)):
            axes.plot(*path[:, cluster].T, ".-", color="black", lw=1, ms=4)
        axes.scatter(path[0, :, 0], path[0, :, 1], c="white", edgecolors="black", s=45, zorder=3)
        axes.scatter(
            path[-1, :, 0],
            path[-1, :, 1],
            c=colors,
            edgecolors="black",
            marker="X",
            s=150,
            zorder=4,
        )
        ends = [
            Line2D([], [], color="black", marker=marker, mfc=fill, ms=8, ls="", label=label)
            for marker, fill, label in (("o", "white", "start"), ("X", "0.5", "final centre"))
        ]
        for text in axes.legend(handles=ends + handles * (len(handles) > 1)).get_texts():
            text.set_parse_math(False)
        sampled = f" ({_MOST_ROWS:,} random rows)" * (len(self.rows) > _MOST_ROWS)
        axes.set_title(self.title + sampled, parse_math=False)
        axes.set_xlabel(across, parse_math=False)
        axes.set_ylabel(up, parse_math=False)

    def _projected(self, rows: Floats) -> tuple[Floats, Floats, list[str]]:
        """The rows and the path in the plane, and the names of its axes."""
        if rows.shape[1] == 2:
            return rows, self.path, self.names
        if rows.shape[1] == 1:
            jitter = np.random.default_rng(0).uniform(-1, 1, rows.shape)
            return np.hstack([rows, jitter]), self.path * [1, 0], [self.names[0], "random spread"]
        mean = rows.mean(axis=0)
        # A row of zeros changes nothing, but gives a single row its second direction.
        _, spreads, directions = np.linalg.svd(
            np.vstack([rows - mean, 0 * mean]), full_matrices=False
        )
        shares = spreads**2 / max((spreads**2).sum(), 1e-300)
        names = [f"principal component {n + 1} ({shares[n]:.0%} of the variance)" for n in (0, 1)]
        return (rows - mean) @ directions[:2].T, (self.path - mean) @ directions[:2].T, names
