"""Where the parts of a figure go, for an image of any shape."""

from typing import NamedTuple

import numpy as np

from segment.plot.content import LEGEND_ROW_HEIGHT, FigureContent

# In pixels
WIDTH, _MIN_WIDTH = 1200, 860
MARGIN, _GAP, _CHART_GAP = 24, 16, 28
HEADER_HEIGHT, _PHASES_HEIGHT = 62, 38
_TITLE_HEIGHT, _SCATTER_HEIGHT, _CURVE_HEIGHT = 26, 236, 140
_MAX_UPRIGHT_HEIGHT, _MAX_WIDE_HEIGHT, _MAX_PANORAMA_HEIGHT = 460, 370, 180  # Of the pictures
_MIN_PICTURE_WIDTH = 150

_SIDE_SHARE = 380 / WIDTH  # Of the figure's width, for the charts beside upright pictures
_WIDE_ASPECT, _PANORAMA_ASPECT = 1.25, 4.0  # Width over height


class Rect(NamedTuple):
    """A rectangle, in pixels from the figure's top left."""

    left: float
    top: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height


class FigureLayout(NamedTuple):
    """The size of a figure in pixels, and where its parts go.

    A chart's box includes its ticks and labels. Every box has room for a title above it.
    """

    width: int
    height: int
    boxes: dict[str, Rect]  # "photo", "map", "legend", and "scatter" and "curve" if there are any


def arrange(
    aspect: float, has_scatter: bool, has_curve: bool, n_ids: int, width: int = WIDTH
) -> FigureLayout:
    """Return a layout of at most `width` for an image whose width over its height is `aspect`.

    Charts go beside an upright image, and under a wide one.
    """
    is_upright = aspect < _WIDE_ASPECT
    top = HEADER_HEIGHT + _PHASES_HEIGHT * (has_scatter and has_curve) + _TITLE_HEIGHT
    boxes = (_upright_pictures if is_upright else _wide_pictures)(aspect, top, width)
    picture, right = boxes["map"], boxes["map"].right
    shares = {"scatter": 1.2 * has_scatter, "curve": 0.9 * has_curve, "legend": 1.3}
    if is_upright:
        left = picture.right + _CHART_GAP
        right = max(left + _SIDE_SHARE * width, _MIN_WIDTH - MARGIN)
        side = Rect(left, picture.top, right - left, picture.height)
        if not has_scatter:
            return _enclosing(boxes | _column(side, has_curve))
        boxes["scatter"], shares["scatter"] = side, 0
        shares["legend"] = 1.8
    legend_height = LEGEND_ROW_HEIGHT * min(-(-n_ids // 6), 4)
    height = _SCATTER_HEIGHT if shares["scatter"] else max(_CURVE_HEIGHT * has_curve, legend_height)
    row = Rect(
        MARGIN, picture.bottom + _GAP + _TITLE_HEIGHT, max(right, _MIN_WIDTH) - MARGIN, height
    )
    return _enclosing(boxes | _row(row, {name: share for name, share in shares.items() if share}))


def _upright_pictures(aspect: float, top: int, width: int) -> dict[str, Rect]:
    """Return the boxes of the image and the label map, leaving room for charts beside them."""
    room = ((1 - _SIDE_SHARE) * width - 2 * MARGIN - _GAP - _CHART_GAP) / 2
    height = min(room / aspect, _MAX_UPRIGHT_HEIGHT)
    photo = Rect(MARGIN, top, max(height * aspect, _MIN_PICTURE_WIDTH), height)
    return {"photo": photo, "map": photo._replace(left=photo.right + _GAP)}


def _wide_pictures(aspect: float, top: int, width: int) -> dict[str, Rect]:
    """Return the boxes of the image and the label map: side by side, or stacked if panoramic."""
    room = width - 2 * MARGIN
    if aspect >= _PANORAMA_ASPECT:
        height = min(room / aspect, _MAX_PANORAMA_HEIGHT)
        photo = Rect(MARGIN, top, height * aspect, max(height, _TITLE_HEIGHT))
        return {"photo": photo, "map": photo._replace(top=photo.bottom + _TITLE_HEIGHT + _GAP / 2)}
    height = min((room - _GAP) / 2 / aspect, _MAX_WIDE_HEIGHT)
    photo = Rect(MARGIN, top, height * aspect, height)
    return {"photo": photo, "map": photo._replace(left=photo.right + _GAP)}


def _column(box: Rect, has_curve: bool) -> dict[str, Rect]:
    """Return the boxes of the legend and any curve below it, within `box`."""
    if not has_curve:
        return {"legend": box}
    curve = box._replace(top=box.bottom - _CURVE_HEIGHT, height=_CURVE_HEIGHT)
    return {
        "legend": box._replace(height=box.height - _CURVE_HEIGHT - _GAP - _TITLE_HEIGHT),
        "curve": curve,
    }


def _row(box: Rect, shares: dict[str, float]) -> dict[str, Rect]:
    """Return boxes that fill `box` from left to right, with widths in proportion to `shares`."""
    unit = (box.width - _CHART_GAP * (len(shares) - 1)) / sum(shares.values())
    boxes, left = {}, box.left
    for name, share in shares.items():
        boxes[name] = box._replace(left=left, width=share * unit)
        left = boxes[name].right + _CHART_GAP
    return boxes


def _enclosing(boxes: dict[str, Rect]) -> FigureLayout:
    """Return the layout of the smallest figure that holds the boxes and a margin."""
    right = max(box.right for box in boxes.values())
    bottom = max(box.bottom for box in boxes.values())
    return FigureLayout(round(right + MARGIN), round(bottom + _GAP), boxes)


def layout_of(content: FigureContent, max_width: int = WIDTH) -> FigureLayout:
    height, width = np.multiply(content.grid.shape[-2:], content.grid.spacing[-2:])
    has_scatter, has_curve = content.features is not None, content.curve is not None
    return arrange(width / height, has_scatter, has_curve, len(content.legend.ids), max_width)
