"""The legend of a figure: each id's colour in the map, its mean colour, its name and its share."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from segment.colors.notation import FAINT, MUTED
from segment.plot.content import FigureContent, largest_ids
from segment.plot.layout import ROW_HEIGHT, Box
from segment.plot.scatter import Badges
from segment.plot.style import shortened, text_width

_NARROWEST, _GAP = 170, 18  # Of a column, and between two
_NAME, _PERCENT = 30, 50  # Where a name starts, and the room for a share
_SHORTEST_BAR = 36
_MOST_SHOWN = 24


def draw_legend(axes: Axes, box: Box, content: FigureContent) -> None:
    """Of many ids it lists the largest. A bar is as long as the share, and in the mean colour."""
    percents, most_rows = content.percents, max(1, int(box.height // ROW_HEIGHT))
    most = min(most_rows * int((box.width + _GAP) // (_NARROWEST + _GAP)), _MOST_SHOWN)
    shown, n_ids = largest_ids(content.ids, percents, most) - 1, len(content.ids)
    n_columns = -(-len(shown) // most_rows)
    n_rows, width = -(-len(shown) // n_columns), (box.width + _GAP) / n_columns - _GAP
    columns, rows = np.divmod(np.arange(len(shown)), n_rows)
    pitch = min(box.height / n_rows, 1.4 * ROW_HEIGHT)
    lefts, middles = columns * (width + _GAP), (rows + 0.5) * pitch

    axes.set(xlim=(0, box.width), ylim=(box.height, 0), autoscale_on=False, navigate=False)
    axes.set_axis_off()
    some = f": the largest {len(shown)} of {n_ids:,}" if len(shown) < n_ids else ""
    axes.set_title(("final shares" if content.curve else "shares") + (some or ", in mean colours"))
    places = np.column_stack([lefts + 11, middles])
    Badges(axes, shown + 1).show(places, content.palette[shown + 1] / 255)

    room = min(width - _NAME - _PERCENT - _SHORTEST_BAR, width / 2)
    names = [shortened(str(name), room) for name in content.names[shown]]
    start = _NAME + max(map(text_width, names)) + 8
    lengths = 8 + (width - start - _PERCENT - 8) * percents[shown] / percents.max()
    bars = []
    for name, index, left, y, length in zip(names, shown, lefts, middles, lengths, strict=True):
        first, last = left + start, left + start + length
        bars.append([(first, y - 7), (last, y - 7), (last, y + 7), (first, y + 7)])
        axes.text(left + _NAME, y, name, va="center_baseline")
        axes.text(last + 5, y, share(percents[index]), va="center_baseline", color=MUTED)
    fills = content.mean_palette[shown + 1] / 255
    axes.add_collection(PolyCollection(bars, facecolors=fills, edgecolors=FAINT, lw=0.5))


def share(percent: float) -> str:
    return f"{percent:.1f}%" if percent >= 0.1 or not percent else f"{percent:.1g}%"
