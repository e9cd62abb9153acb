"""The contact sheet of the results that one was chosen from."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from segment.arrays import Array
from segment.view.content import Candidate

_COLUMNS = 4
_SIDE, _GAP, _CAPTION = 360, 16, 30
_INK, _CHOSEN = "#333333", "#d1410c"


def contact_sheet(photo: Array, candidates: list[Candidate]) -> Array:
    cells = [("original", _INK, photo)] + [
        (f"{caption}    chosen", _CHOSEN, picture) if is_chosen else (caption, _INK, picture)
        for caption, picture, is_chosen in candidates
    ]
    zoom = _SIDE / max(photo.shape[:2])
    size = max(1, round(photo.shape[1] * zoom)), max(1, round(photo.shape[0] * zoom))
    across, down = max(size[0], 240) + _GAP, size[1] + _CAPTION + _GAP
    n_columns, n_rows = min(_COLUMNS, len(cells)), -(-len(cells) // _COLUMNS)
    sheet = Image.new("RGB", (n_columns * across + _GAP, n_rows * down + _GAP), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    for index, (caption, ink, picture) in enumerate(cells):
        left, top = _GAP + index % _COLUMNS * across, _GAP + index // _COLUMNS * down + _CAPTION
        draw.text((left, top - 8), caption, ink, font, anchor="ld")
        if ink == _CHOSEN:
            draw.rectangle((left - 4, top - 4, left + size[0] + 3, top + size[1] + 3), ink)
        sheet.paste(Image.fromarray(picture).resize(size, Image.Resampling.NEAREST), (left, top))
    return np.asarray(sheet)
