"""Contact sheets: captioned pictures in rows, drawn by Pillow so that matplotlib need not load."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from PIL.PngImagePlugin import PngImageFile

from segment.arrays import Array, Floats
from segment.colors.notation import ACCENT, FAINT, INK, MUTED
from segment.plot.content import BAR_HEIGHT, Centers, Legend, legend_entries, legend_height
from segment.plot.numbers import write_badges

# In pixels
_LONGEST_SIDE, _MIN_COLUMN_WIDTH, _GAP = 360, 240, 20
_CAPTION_HEIGHT, _SWATCHES_HEIGHT, _CHART_HEIGHT, _SCORES_HEIGHT = 30, 50, 150, 220
_TICKS_LEFT, _TICKS_BELOW, _CHART_PADDING = 52, 38, 10
_FONT_SIZE, _SMALL_FONT_SIZE = 16, 12

_OVERSAMPLING = 3  # Pillow does not anti-alias lines, so they are drawn larger and reduced.
_MAX_SWATCHES = 64
_CHECK = 12  # The side of the squares that stand for transparency
_LONGEST_CAPTION = 36  # In characters


class Thumbnail(NamedTuple):
    """One picture of a contact sheet."""

    caption: str
    picture: Array  # (H, W, 3) uint8
    is_chosen: bool = False
    spacing: tuple[float, float] = (1, 1)  # The height and width of each of its pixels
    curve: Array | None = None  # The inertia at each iteration, to chart below the picture
    centers: Centers | None = None


class _Line(NamedTuple):
    """A line of a chart."""

    points: Floats  # (n, 2): x and y
    color: str
    dots: Floats = np.empty((0, 2))


def contact_sheet(thumbnails: Sequence[Thumbnail], n_columns: int = 4) -> Array:
    """Return an (H, W, 3) uint8 sheet with all the thumbnails at one scale, in rows."""
    extents = np.array([np.multiply(each.picture.shape[:2], each.spacing) for each in thumbnails])
    sizes = np.maximum((extents * (_LONGEST_SIDE / extents.max())).round().astype(int), 1)
    charts = _charts(thumbnails, max(sizes[:, 1].min(), _MIN_COLUMN_WIDTH))
    rows, columns = np.divmod(np.arange(len(thumbnails)), n_columns)
    swatches_height = _SWATCHES_HEIGHT * any(each.centers for each in thumbnails)
    padding = _CAPTION_HEIGHT + swatches_height + _CHART_HEIGHT * bool(charts) + _GAP
    heights = [sizes[rows == row, 0].max() + padding for row in range(rows.max() + 1)]
    font = ImageFont.load_default(_FONT_SIZE)
    needed = np.maximum(sizes[:, 1], [round(font.getlength(_caption(each))) for each in thumbnails])
    widths = [
        max(needed[columns == column].max(), _MIN_COLUMN_WIDTH) + _GAP
        for column in range(columns.max() + 1)
    ]
    tops, lefts = np.cumsum([_GAP // 2, *heights]).tolist(), np.cumsum([_GAP, *widths]).tolist()

    sheet = Image.new("RGB", (lefts[-1], tops[-1]), "white")
    for index, (height, width) in enumerate(sizes):
        left, top = lefts[columns[index]], tops[rows[index]] + _CAPTION_HEIGHT
        _paste(sheet, thumbnails[index], left, top, (width, height))
        if index in charts:
            sheet.paste(charts[index], (left, top + height + swatches_height + 6))
    return np.asarray(sheet)


def sheet_of_files(files: Sequence[tuple[str, Path]]) -> Array:
    """Return an (H, W, 3) uint8 sheet of (caption, picture file) pairs, each fitted to a square."""
    thumbnails = []
    for caption, path in files:
        with PngImageFile(path) as image:  # Unlike `Image.open`, it takes a picture of any size.
            scale = _LONGEST_SIDE / max(image.size)
            width, height = (max(1, round(scale * side)) for side in image.size)
            small = image.convert("RGBA").convert("RGBa").resize((width, height), reducing_gap=2)
        picture = ImageOps.expand(on_checks(small.convert("RGBA")), 1, FAINT)
        shown = caption if len(caption) <= _LONGEST_CAPTION else "..." + caption[-_LONGEST_CAPTION:]
        thumbnails.append(Thumbnail(shown, np.asarray(picture)))
    return contact_sheet(thumbnails, math.ceil(len(files) ** 0.5))


def on_checks(image: Image.Image) -> Image.Image:
    """Return an RGBA image as RGB, over grey checks on which both white and black show."""
    rows, columns = (np.arange(side) // _CHECK for side in image.size[::-1])
    checks = Image.fromarray((165 + 35 * ((rows[:, None] + columns) % 2)).astype(np.uint8))
    return Image.composite(image.convert("RGB"), checks.convert("RGB"), image)


def with_scores(sheet: Array, scores: dict[int, float], chosen: int) -> Array:
    """Return the sheet above a chart of each k's score, in which the `chosen` k is marked."""
    points, width = np.array(sorted(scores.items())), min(sheet.shape[1], 2 * _LONGEST_SIDE + _GAP)
    low, high = points[:, 1].min(), points[:, 1].max()
    marker = np.array([(chosen, low), (chosen, scores[chosen])])
    lines = [_Line(points, MUTED, points), _Line(marker, ACCENT, marker[1:])]
    strip = Image.new("RGB", (sheet.shape[1], _CAPTION_HEIGHT + _SCORES_HEIGHT), "white")
    strip.paste(_line_chart(lines, low, high, "k", (width, _SCORES_HEIGHT)), (0, _CAPTION_HEIGHT))
    verdict = "chosen" if scores[chosen] == high else "no clear peak, so the default"
    caption, font = f"score of each k    {verdict}: {chosen}", ImageFont.load_default(_FONT_SIZE)
    ImageDraw.Draw(strip).text((_GAP, _CAPTION_HEIGHT - 8), caption, INK, font, anchor="ld")
    return np.vstack([sheet, np.asarray(strip)])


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


def _charts(thumbnails: Sequence[Thumbnail], width: int) -> dict[int, Image.Image]:
    """Return a chart of each inertia curve over all the others, under its thumbnail's index.

    The charts share a scale that is zoomed in on the final values, so early ones may be off it.
    """
    curves = {
        index: np.column_stack([np.arange(len(each.curve)), each.curve])
        for index, each in enumerate(thumbnails)
        if each.curve is not None
    }
    if not curves:
        return {}
    finals = [curve[-1, 1] for curve in curves.values()]
    low, highest = min(finals), max(curve[:, 1].max() for curve in curves.values())
    high = min(highest, max(1.5 * low, low + 1.5 * (max(finals) - low)))
    high = high if high > low else highest
    others, charts = [_Line(curve, FAINT) for curve in curves.values()], {}
    for index, curve in curves.items():
        lines = [*others, _Line(curve, ACCENT if thumbnails[index].is_chosen else INK, curve[-1:])]
        charts[index] = _line_chart(
            lines, low, high, "inertia by iteration", (width, _CHART_HEIGHT)
        )
    return charts


def _line_chart(
    lines: Sequence[_Line], low: float, high: float, label: str, size: tuple[int, int]
) -> Image.Image:
    """Return a chart of lines over whole numbers, which shows the values from `low` to `high`."""
    xs = np.concatenate([line.points[:, 0] for line in lines])
    area = np.subtract(size, (_TICKS_LEFT, _TICKS_BELOW))
    spans = np.array([np.ptp(xs) or 1, (low - high) or -1])

    def in_area(points: Floats) -> Floats:
        shares = ((points - (xs.min(), high)) / spans).clip(-100, 100)
        return np.asarray(_CHART_PADDING + shares * (area - 2 * _CHART_PADDING))

    plot = Image.new("RGB", tuple(area * _OVERSAMPLING), "white")
    draw = ImageDraw.Draw(plot)
    for points, color, dots in lines:
        path = (in_area(points) * _OVERSAMPLING).ravel().tolist()
        draw.line(path, color, 2 * _OVERSAMPLING, "curve")
        for dot in (in_area(dots) * _OVERSAMPLING).tolist():
            draw.circle(dot, 4 * _OVERSAMPLING, color)

    chart = Image.new("RGB", size, "white")
    chart.paste(plot.reduce(_OVERSAMPLING), (_TICKS_LEFT, 0))
    draw, font = ImageDraw.Draw(chart), ImageFont.load_default(_SMALL_FONT_SIZE)
    draw.line((_TICKS_LEFT, 0, _TICKS_LEFT, area[1], size[0], area[1]), FAINT)
    for x in _ticks(xs.min(), xs.max(), min(area[0] // 40, np.ptp(xs))):
        left = _TICKS_LEFT + in_area(np.array([x, low]))[0]
        draw.text((left, area[1] + 5), f"{x:,.0f}", MUTED, font, anchor="mt")
    for y in _ticks(low, high, 4):
        text = f"{y:,.5g}" if abs(y) < 1e5 else f"{y:.3g}"
        draw.text((_TICKS_LEFT - 5, in_area(np.array([0, y]))[1]), text, MUTED, font, anchor="rm")
    draw.text((_TICKS_LEFT + area[0] / 2, size[1] - 4), label, MUTED, font, anchor="md")
    return chart


def _ticks(low: float, high: float, max_intervals: int) -> list[float]:
    """Return round values from `low` to `high`, at a step of 1, 2 or 5 times a power of ten."""
    if high <= low:
        return [low]
    least = (high - low) / max_intervals
    power = 10.0 ** math.floor(math.log10(least))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _caption(thumbnail: Thumbnail) -> str:
    return thumbnail.caption + "    chosen" * thumbnail.is_chosen


def _paste(
    sheet: Image.Image, thumbnail: Thumbnail, left: int, top: int, size: tuple[int, int]
) -> None:
    """Draw a thumbnail under its caption, and frame it if it is the chosen one."""
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(_FONT_SIZE)
    if thumbnail.is_chosen:
        draw.text((left, top - 8), _caption(thumbnail), ACCENT, font, anchor="ld")
        draw.rectangle((left - 4, top - 4, left + size[0] + 3, top + size[1] + 3), ACCENT)
    else:
        draw.text((left, top - 8), thumbnail.caption, INK, font, anchor="ld")
    sheet.paste(Image.fromarray(thumbnail.picture).resize(size, Image.Resampling.BOX), (left, top))
    if thumbnail.centers:
        _draw_centers(draw, thumbnail.centers, left, top, size)


def _draw_centers(
    draw: ImageDraw.ImageDraw, centers: Centers, left: int, top: int, size: tuple[int, int]
) -> None:
    """Draw the centres' first and last colours under a picture, and on it any places they have."""
    colors, font = centers.colors[:, :_MAX_SWATCHES], ImageFont.load_default(_SMALL_FONT_SIZE)
    pitch = min((max(size[0], _MIN_COLUMN_WIDTH) - _TICKS_LEFT) / colors.shape[1], 44)
    for row, name in enumerate(("start", "end")):
        y = top + size[1] + 10 + 19 * row
        draw.text((left + _TICKS_LEFT - 5, y + 8), name, MUTED, font, anchor="rm")
        for number, color in enumerate(colors[row].tolist()):
            x = left + _TICKS_LEFT + number * pitch
            draw.rectangle((x, y, x + 0.9 * pitch, y + 16), tuple(color), FAINT)
    if centers.places is not None:
        places = centers.places[:, :_MAX_SWATCHES].clip(0, 1) * size + (left, top)
        for start, end, color in zip(*places.tolist(), colors[1].tolist(), strict=True):
            draw.line((*start, *end), "white", 3)
            draw.line((*start, *end), INK)
            draw.circle(start, 4, "white", INK)
            draw.circle(end, 7, tuple(color), "white", 2)
