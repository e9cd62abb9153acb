"""The steps that a figure goes through, and what it shows and says at each.

k-means has two steps for each frame: the centres are put somewhere, and then the pixels are
assigned to them. Other methods have one.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from segment.arrays import Array
from segment.colors.names import color_names
from segment.notices import counted
from segment.plot.content import FigureContent, Legend, Plane, format_percent
from segment.plot.render import mean_colors, with_background

START, ASSIGN, MOVE = PHASES = "start", "assign the pixels", "move the centres"
_EM_REMARK = "Each pixel joins its likeliest cluster."  # With smoothing, texture or marks


class Snapshot(NamedTuple):
    """What a figure shows at one step."""

    phase: str  # One of PHASES. It is always ASSIGN if the steps do not alternate.
    iteration: int  # The index of the centres in their path
    frame: int  # The number of the last frame so far, which is -1 at the start
    labels: Array | None  # (H, W), or None at the start
    legend: Legend
    mean_palette: Array  # For k-means, the colours of the centres
    remark: str  # What happened in this step


class Timeline:
    """Makes the snapshots of a result on demand."""

    def __init__(self, content: FigureContent) -> None:
        self._content = content
        self.alternates = bool(content.curve and content.features)
        self._is_lloyd = bool(content.curve and content.curve.halfway is not None)
        self.last_frame = len(content.curve.values) - 1 if content.curve else 0
        self.last = 2 * self.last_frame + 1 if self.alternates else self.last_frame
        frames_in = lru_cache(maxsize=1)(content.frames)
        self._labels = lru_cache(maxsize=256)(lambda plane, frame: frames_in(plane)(frame))
        self.photo = lru_cache(maxsize=1)(content.photo)
        self._legend = lru_cache(maxsize=256)(self._legend_of)

    def snapshot(self, step: int, plane: Plane) -> Snapshot:
        """Return what is shown of one plane at a step from 0 to `last`."""
        phase, iteration, frame = ASSIGN, step, step
        if self.alternates:
            phase = ASSIGN if step % 2 else MOVE if step else START
            iteration, frame = step // 2, (step - 1) // 2
        legend = colored = self._legend(plane, frame)
        if self.alternates and step < self.last:  # A centre has the mean of the frame before it.
            colored = self._legend(plane, iteration - 1)
        palette = with_background(self._padded(colored.colors))
        labels = None if phase == START else self._labels(plane, frame)
        remark = self._remark(phase, plane, frame) if self.alternates else ""
        return Snapshot(phase, iteration, frame, labels, legend, palette, remark)

    def _legend_of(self, plane: Plane, frame: int) -> Legend:
        """Return the legend of a frame. Before the last, it describes the pixels that are shown."""
        content, final = self._content, self._content.legend
        if frame == self.last_frame:
            return final
        colors = self._padded(final.colors)
        if frame < 0 and content.features:
            counts, ids = np.zeros(len(colors), int), np.unique(content.features.ids).astype(int)
            colors[content.features.ids - 1] = content.features.start_colors
        else:
            labels = self._labels(plane, frame)
            counts = np.bincount(labels.ravel(), minlength=len(colors) + 1)[1:]
            colors = mean_colors(self.photo(plane), labels, colors)
            ids = np.union1d(final.ids, np.flatnonzero(counts) + 1)
        return Legend(content.classes.named(color_names(colors)), colors, counts, ids, final.given)

    def _padded(self, colors: Array) -> Array:
        """Return the (n, 3) colours, and then black for each id that ends before the last frame."""
        return np.pad(colors, ((0, len(self._content.palette) - 1 - len(colors)), (0, 0)))

    def _remark(self, phase: str, plane: Plane, frame: int) -> str:
        if phase == START:
            return "The centres are placed. No pixel has a cluster yet."
        if phase == MOVE:
            return "Each centre moves to the mean of its pixels."
        if frame == 0:
            return "Each pixel joins its nearest centre." if self._is_lloyd else _EM_REMARK
        remark = self._changes(plane, frame)
        if frame < self.last_frame:
            return remark
        has_converged = self._content.features and self._content.features.converged
        return f"{remark} {'The centres have settled.' if has_converged else 'Stopped early.'}"

    def _changes(self, plane: Plane, frame: int) -> str:
        """Return a sentence on how many pixels changed cluster, judged by those shown."""
        labels, step = self._labels(plane, frame), self._content.step
        count = int(np.count_nonzero(labels != self._labels(plane, frame - 1)))
        where = " in this plane" * bool(plane)
        if not count:
            return f"No pixel{' shown' * (step > 1)} changed cluster{where}."
        amount = counted(count, "pixel")
        if step > 1:
            amount = f"About {float(f'{count * step**2:.2g}'):,.0f} pixels"
        percent = 100 * count / np.count_nonzero(labels)
        share = format_percent(percent) if percent >= 0.01 else "under 0.01%"
        return f"{amount} ({share}) changed cluster{where}."
