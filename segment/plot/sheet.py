"""Sheets of pictures with captions, and with curves on one scale if they have any."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from segment.arrays import Array
from segment.colors.notation import ACCENT, FAINT, INK, MUTED
from segment.plot.content import largest_ids

_SIDE, _NARROWEST, _GAP, _CAPTION, _CHART = 360, 240, 20, 30, 130
_KEY_WIDTH, _MOST_IN_KEY = 130, 24
_OVERSAMPLING = 3  # Pillow draws no smooth lines.


class Panel(NamedTuple):
    caption: str
    picture: Array  # RGB
    is_chosen: bool = False
    pixel: tuple[float, float] = (1, 1)  # The height and width of each of its pixels
    curve: Array | None = None  # The inertia at each iteration


def contact_sheet(panels: Sequence[Panel], n_columns: int = 4) -> Array:
    """All the panels at one scale, in rows."""
    extents = np.array([np.multiply(panel.picture.shape[:2], panel.pixel) for panel in panels])
    sizes = np.maximum((extents * (_SIDE / extents.max())).round().astype(int), 1)
    curves = [panel.curve for panel in panels if panel.curve is not None]
    rows, columns = np.divmod(np.arange(len(panels)), n_columns)
    around = _CAPTION + _CHART * bool(curves) + _GAP
    heights = [sizes[rows == row, 0].max() + around for row in range(rows.max() + 1)]
    widths = [
        max(sizes[columns == column, 1].max(), _NARROWEST) + _GAP
        for column in range(columns.max() + 1)
    ]
    tops, lefts = np.cumsum([_GAP // 2, *heights]).tolist(), np.cumsum([_GAP, *widths]).tolist()

    sheet = Image.new("RGB", (lefts[-1], tops[-1]), "white")
    for panel, (height, width), row, column in zip(panels, sizes, rows, columns, strict=True):
        left, top = lefts[column], tops[row] + _CAPTION
        _paste(sheet, panel, left, top, (width, height))
        if panel.curve is not None:
            color = ACCENT if panel.is_chosen else INK
            chart = _chart(panel.curve, curves, color, widths[column] - _GAP)
            sheet.paste(chart, (left, top + height + 6))
    return np.asarray(sheet)


def with_key(sheet: Array, palette: Array, counts: Array, ids: Array) -> Array:
    """The sheet above the colour and share of these `ids`; of the largest, if they are many."""
    shown = largest_ids(ids, counts, _MOST_IN_KEY) - 1
    rows, columns = np.divmod(np.arange(len(shown)), (sheet.shape[1] - _GAP) // _KEY_WIDTH)
    key = Image.new("RGB", (sheet.shape[1], (rows[-1] + 1) * _CAPTION + _GAP // 2), "white")
    draw, font = ImageDraw.Draw(key), ImageFont.load_default(16)
    for index, left, top in zip(shown, _GAP + columns * _KEY_WIDTH, rows * _CAPTION, strict=True):
        draw.rectangle((left, top, left + 19, top + 19), tuple(palette[index + 1].tolist()))
        text = f"{index + 1}:  {counts[index] / max(counts.sum(), 1):.1%}"
        draw.text((left + 27, top + 10), text, INK, font, anchor="lm")
    return np.vstack([sheet, np.asarray(key)])


def _paste(sheet: Image.Image, panel: Panel, left: int, top: int, size: tuple[int, int]) -> None:
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    if panel.is_chosen:
        draw.text((left, top - 8), f"{panel.caption}    chosen", ACCENT, font, anchor="ld")
        draw.rectangle((left - 4, top - 4, left + size[0] + 3, top + size[1] + 3), ACCENT)
    else:
        draw.text((left, top - 8), panel.caption, INK, font, anchor="ld")
    sheet.paste(Image.fromarray(panel.picture).resize(size, Image.Resampling.BOX), (left, top))


def _chart(curve: Array, curves: list[Array], color: str, width: int) -> Image.Image:
    """One curve over the faint others. The scale shows where they end, so a start may be off it."""
    ends = [float(other[-1]) for other in curves]
    low, highest = min(ends), max(float(other.max()) for other in curves)
    high = min(highest, max(1.5 * low, low + 1.5 * (max(ends) - low)))
    high = high if high > low else max(highest, low + 1e-9)
    last = max(*map(len, curves), 2) - 1

    scale = _OVERSAMPLING
    chart = Image.new("RGB", (width * scale, (_CHART - 6) * scale), "white")
    draw, font = ImageDraw.Draw(chart), ImageFont.load_default(12 * scale)
    labels = [f"{value:,.0f}" if 1e3 <= value < 1e9 else f"{value:.4g}" for value in (high, low)]
    left = max(draw.textlength(label, font) for label in labels) + 8 * scale
    right, top, bottom = chart.width - 5 * scale, 12 * scale, chart.height - 22 * scale

    for other, ink in *((other, FAINT) for other in curves), (curve, color):
        xs = left + (right - left) * np.arange(len(other)) / last
        ys = bottom - (bottom - top) * np.minimum((other - low) / (high - low), 100)
        draw.line(np.column_stack([xs, ys]).ravel().tolist(), ink, 2 * scale, "curve")
    draw.rectangle((0, 0, chart.width, top), "white")
    draw.circle((xs[-1], ys[-1]), 4 * scale, color)
    for label, y in zip(labels, (top, bottom), strict=True):
        draw.text((left - 8 * scale, y), label, MUTED, font, anchor="rm")
    below = bottom + 7 * scale
    draw.text((left, below), "0", MUTED, font, anchor="mt")
    draw.text(((left + right) / 2, below), "inertia by iteration", MUTED, font, anchor="mt")
    draw.text((chart.width, below), str(last), MUTED, font, anchor="rt")
    return chart.reduce(scale)
