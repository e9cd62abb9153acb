"""Where the parts of a figure go, for an image of any shape. All is in pixels from the top left."""

from typing import NamedTuple

ROW_HEIGHT = 24  # In a legend

_WIDTH, _NARROWEST = 1200, 860
_MARGIN, _GAP, _HEADER, _TITLE = 24, 16, 62, 26
_TALLEST, _TALLEST_ABOVE_CHARTS, _TALLEST_STRIP, _SLIMMEST = 460, 370, 200, 150
_SIDE = 380  # The width of charts beside the pictures
_SCATTER, _CURVE = 236, 140  # Heights
_CHART_GAP = 28
_UPRIGHT, _PANORAMA = 1.25, 4.0  # Widths for a height of 1


class Box(NamedTuple):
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


class Layout(NamedTuple):
    """A chart's box holds its ticks and labels, and any box has room for a title above it."""

    width: int
    height: int
    boxes: dict[str, Box]  # "photo", "map", "legend", and "scatter" and "curve" if there are any


def arrange(aspect: float, has_scatter: bool, has_curve: bool, n_ids: int) -> Layout:
    """Charts go beside an upright image, and under a wide one."""
    is_upright = aspect < _UPRIGHT
    boxes = _upright_pictures(aspect) if is_upright else _wide_pictures(aspect)
    picture, right = boxes["map"], boxes["map"].right
    shares = {"scatter": 1.2 * has_scatter, "curve": 0.9 * has_curve, "legend": 1.3}
    if is_upright:
        left = picture.right + _CHART_GAP
        right = max(left + _SIDE, _NARROWEST - _MARGIN)
        side = Box(left, picture.top, right - left, picture.height)
        if not has_scatter:
            return _around(boxes | _column(side, has_curve))
        boxes["scatter"], shares["scatter"] = side, 0
        shares["legend"] = 1.8
    legend_height = ROW_HEIGHT * min(-(-n_ids // 6), 4)
    height = _SCATTER if shares["scatter"] else max(_CURVE * has_curve, legend_height)
    row = Box(_MARGIN, picture.bottom + _GAP + _TITLE, max(right, _NARROWEST) - _MARGIN, height)
    return _around(boxes | _row(row, {name: share for name, share in shares.items() if share}))


def _upright_pictures(aspect: float) -> dict[str, Box]:
    room = (_WIDTH - 2 * _MARGIN - _GAP - _CHART_GAP - _SIDE) / 2
    height = min(room / aspect, _TALLEST)
    photo = Box(_MARGIN, _HEADER + _TITLE, max(height * aspect, _SLIMMEST), height)
    return {"photo": photo, "map": photo._replace(left=photo.right + _GAP)}


def _wide_pictures(aspect: float) -> dict[str, Box]:
    room, top = _WIDTH - 2 * _MARGIN, _HEADER + _TITLE
    if aspect >= _PANORAMA:
        height = min(room / aspect, _TALLEST_STRIP)
        photo = Box(_MARGIN, top, height * aspect, max(height, _TITLE))
        return {"photo": photo, "map": photo._replace(top=photo.bottom + _TITLE + _GAP / 2)}
    height = min((room - _GAP) / 2 / aspect, _TALLEST_ABOVE_CHARTS)
    photo = Box(_MARGIN, top, height * aspect, height)
    return {"photo": photo, "map": photo._replace(left=photo.right + _GAP)}


def _column(box: Box, has_curve: bool) -> dict[str, Box]:
    if not has_curve:
        return {"legend": box}
    curve = box._replace(top=box.bottom - _CURVE, height=_CURVE)
    return {"legend": box._replace(height=box.height - _CURVE - _GAP - _TITLE), "curve": curve}


def _row(box: Box, shares: dict[str, float]) -> dict[str, Box]:
    unit = (box.width - _CHART_GAP * (len(shares) - 1)) / sum(shares.values())
    boxes, left = {}, box.left
    for name, share in shares.items():
        boxes[name] = box._replace(left=left, width=share * unit)
        left = boxes[name].right + _CHART_GAP
    return boxes


def _around(boxes: dict[str, Box]) -> Layout:
    right = max(box.right for box in boxes.values())
    bottom = max(box.bottom for box in boxes.values())
    return Layout(round(right + _MARGIN), round(bottom + _GAP), boxes)
