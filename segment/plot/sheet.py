"""Contact sheets: captioned pictures in rows, drawn by Pillow so that matplotlib need not load."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from segment.arrays import Array
from segment.colors.notation import ACCENT, FAINT, INK, MUTED
from segment.plot.content import BAR_HEIGHT, Legend, legend_entries, legend_height
from segment.plot.numbers import write_badges

# In pixels
_LONGEST_SIDE, _MIN_COLUMN_WIDTH, _GAP = 360, 240, 20
_CAPTION_HEIGHT, _CHART_HEIGHT = 30, 150
_FONT_SIZE = 16


class Thumbnail(NamedTuple):
    """One picture of a contact sheet."""

    caption: str
    picture: Array  # (H, W, 3) uint8
    is_chosen: bool = False
    spacing: tuple[float, float] = (1, 1)  # The height and width of each of its pixels
    curve: Array | None = None  # The inertia at each iteration, to chart below the picture


def contact_sheet(thumbnails: Sequence[Thumbnail], n_columns: int = 4) -> Array:
    """Return an (H, W, 3) uint8 sheet with all the thumbnails at one scale, in rows."""
    extents = np.array([np.multiply(each.picture.shape[:2], each.spacing) for each in thumbnails])
    sizes = np.maximum((extents * (_LONGEST_SIDE / extents.max())).round().astype(int), 1)
    charts = _charts(thumbnails, max(sizes[:, 1].min(), _MIN_COLUMN_WIDTH))
    rows, columns = np.divmod(np.arange(len(thumbnails)), n_columns)
    padding = _CAPTION_HEIGHT + _CHART_HEIGHT * bool(charts) + _GAP
    heights = [sizes[rows == row, 0].max() + padding for row in range(rows.max() + 1)]
    widths = [
        max(sizes[columns == column, 1].max(), _MIN_COLUMN_WIDTH) + _GAP
        for column in range(columns.max() + 1)
    ]
    tops, lefts = np.cumsum([_GAP // 2, *heights]).tolist(), np.cumsum([_GAP, *widths]).tolist()

    sheet = Image.new("RGB", (lefts[-1], tops[-1]), "white")
    for index, (height, width) in enumerate(sizes):
        left, top = lefts[columns[index]], tops[rows[index]] + _CAPTION_HEIGHT
        _paste(sheet, thumbnails[index], left, top, (width, height))
        if index in charts:
            sheet.paste(Image.fromarray(charts[index]), (left, top + height + 6))
    return np.asarray(sheet)


def with_legend(sheet: Array, legend: Legend, palette: Array) -> Array:
    """Return the sheet above the figure's legend, less the names: Pillow's font has few scripts."""
    width = sheet.shape[1]
    height = legend_height(legend, width - 2 * _GAP)
    entries = list(legend_entries(legend, width - 2 * _GAP, height, lambda _: 0))
    strip = Image.new("RGB", (width, height + _GAP // 2), "white")
    draw, font = ImageDraw.Draw(strip), ImageFont.load_default(BAR_HEIGHT)
    for entry in entries:
        left, right, top = _GAP + entry.bar_left, _GAP + entry.bar_right, entry.y - BAR_HEIGHT / 2
        color = tuple(legend.colors[entry.id - 1].tolist())
        draw.rectangle((left, top, right, top + BAR_HEIGHT), color, FAINT)
        draw.text((right + 5, entry.y), entry.percent, MUTED, font, anchor="lm")
    picture, ids = np.array(strip), np.array([entry.id for entry in entries])
    positions = np.array([(entry.y, _GAP + entry.badge_x) for entry in entries], np.int64)
    write_badges(picture, ids, positions, BAR_HEIGHT - 2, palette)
    return np.vstack([sheet, picture])


def _charts(thumbnails: Sequence[Thumbnail], width: int) -> dict[int, Array]:
    """Return an RGB chart under the index of each thumbnail that has a curve."""
    curves = {index: each.curve for index, each in enumerate(thumbnails) if each.curve is not None}
    if not curves:
        return {}
    from segment.plot.charts import compared_curves

    colors = [ACCENT if thumbnails[index].is_chosen else INK for index in curves]
    charts = compared_curves(list(curves.values()), colors, width, _CHART_HEIGHT)
    return dict(zip(curves, charts, strict=True))


def _paste(
    sheet: Image.Image, thumbnail: Thumbnail, left: int, top: int, size: tuple[int, int]
) -> None:
    """Draw a thumbnail under its caption, and frame it if it is the chosen one."""
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(_FONT_SIZE)
    if thumbnail.is_chosen:
        draw.text((left, top - 8), f"{thumbnail.caption}    chosen", ACCENT, font, anchor="ld")
        draw.rectangle((left - 4, top - 4, left + size[0] + 3, top + size[1] + 3), ACCENT)
    else:
        draw.text((left, top - 8), thumbnail.caption, INK, font, anchor="ld")
    sheet.paste(Image.fromarray(thumbnail.picture).resize(size, Image.Resampling.BOX), (left, top))
