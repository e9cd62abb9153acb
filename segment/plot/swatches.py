"""A palette's card: the picture above its swatches, drawn by Pillow."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from segment.arrays import Array
from segment.colors.notation import FAINT, INK, MUTED, to_hex
from segment.plot.content import Legend, format_percent

# In pixels
_WIDTH, _PHOTO_HEIGHT, _MARGIN = 960, 540, 20
_SWATCH_HEIGHT, _LINE_HEIGHT = 96, 19
_ROW_HEIGHT = _SWATCH_HEIGHT + 3 * _LINE_HEIGHT + _MARGIN
_MOST_COLUMNS = 8


def swatch_card(photo: Array, legend: Legend) -> Array:
    """Return an RGB card of an RGB or RGBA photo, and each swatch's code, name and share."""
    n_rows = -(-len(legend.ids) // _MOST_COLUMNS)
    n_columns = -(-len(legend.ids) // n_rows)
    scale = min(_WIDTH / photo.shape[1], _PHOTO_HEIGHT / photo.shape[0])
    size = max(round(photo.shape[1] * scale), 1), max(round(photo.shape[0] * scale), 1)
    first_top = size[1] + 2 * _MARGIN
    card = Image.new("RGB", (_WIDTH + 2 * _MARGIN, first_top + n_rows * _ROW_HEIGHT), "white")
    shown = Image.fromarray(photo).convert("RGBA").resize(size, Image.Resampling.LANCZOS)
    card.paste(shown, (_MARGIN + (_WIDTH - size[0]) // 2, _MARGIN), shown)

    pen, font, width = ImageDraw.Draw(card), ImageFont.load_default(14), _WIDTH // n_columns
    swatches = zip(to_hex(legend.colors), legend.shades.tolist(), legend.percents, strict=True)
    for index, (code, name, percent) in enumerate(swatches):
        row, column = divmod(index, n_columns)
        left, top = _MARGIN + column * width, first_top + row * _ROW_HEIGHT
        pen.rectangle((left, top, left + width - 5, top + _SWATCH_HEIGHT), code, FAINT)
        while font.getlength(name) > width - 8:
            name = name[:-2] + "…"
        for line, text in enumerate([code, name, format_percent(percent)]):
            place = left, top + _SWATCH_HEIGHT + 6 + line * _LINE_HEIGHT
            pen.text(place, text, MUTED if line else INK, font)
    return np.asarray(card)
