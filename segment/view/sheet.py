"""Sheets of pictures with captions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from segment.arrays import Array

_SIDE, _NARROWEST, _GAP, _CAPTION = 360, 240, 16, 30
_INK, _CHOSEN = "#333333", "#d1410c"


class Panel(NamedTuple):
    caption: str
    picture: Array  # RGB
    is_chosen: bool = False
    pixel: tuple[float, float] = (1, 1)  # The height and width of each of its pixels


def contact_sheet(panels: Sequence[Panel], n_columns: int = 4) -> Array:
    """All the panels at one scale, in rows."""
    extents = np.array([np.multiply(panel.picture.shape[:2], panel.pixel) for panel in panels])
    sizes = np.maximum((extents * (_SIDE / extents.max())).round().astype(int), 1)
    rows, columns = np.divmod(np.arange(len(panels)), n_columns)
    heights = [sizes[rows == row, 0].max() + _CAPTION + _GAP for row in range(rows.max() + 1)]
    widths = [
        max(sizes[columns == column, 1].max(), _NARROWEST) + _GAP
        for column in range(columns.max() + 1)
    ]
    tops, lefts = np.cumsum([_GAP, *heights]).tolist(), np.cumsum([_GAP, *widths]).tolist()

    sheet = Image.new("RGB", (lefts[-1], tops[-1]), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    for panel, (height, width), row, column in zip(panels, sizes, rows, columns, strict=True):
        left, top = lefts[column], tops[row] + _CAPTION
        if panel.is_chosen:
            draw.text((left, top - 8), f"{panel.caption}    chosen", _CHOSEN, font, anchor="ld")
            draw.rectangle((left - 4, top - 4, left + width + 3, top + height + 3), _CHOSEN)
        else:
            draw.text((left, top - 8), panel.caption, _INK, font, anchor="ld")
        picture = Image.fromarray(panel.picture).resize((width, height), Image.Resampling.NEAREST)
        sheet.paste(picture, (left, top))
    return np.asarray(sheet)
