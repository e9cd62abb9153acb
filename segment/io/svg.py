"""Writing shapes as SVG, with a group for each id.

Where two anti-aliased shapes each cover half of a screen pixel, a quarter of what lies under them
shows through as a hairline. So as in a printer's trapping, every shared border has the colour of
its lower shape beneath it. All of that is in one element, the backing, and the shapes stay exact.
"""

import re
from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.io.vector import format_points

_DECIMALS = 2
_COMMANDS = "M", "c", " ", " ", "l", "zM"  # For a start, a cubic's three points, a line, a new ring
_LINE, _NEW_RING = 4, 5
_SEAM_WIDTH = 1.5  # In pixels
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Group(NamedTuple):
    """The paths of one id."""

    id: int
    name: str
    color: str
    path: str
    seams: str  # Its borders with higher ids, as open curves
    trap: str  # Coarse polygons under those borders, for when a seam is thinner than a screen pixel


def path_data(
    segments: Floats, is_line: Mask, starts: Array, cuts: Array, is_closed: bool = True
) -> list[str]:
    """Return the SVG path data of the rings, or open curves, from each of `cuts` to the next.

    `segments` is (n, 4, 2), the control points of cubic Bézier curves, of which those in `is_line`
    are straight. `starts` indexes the first segment of each ring, and ends with n.
    """
    # Rounded before the differences are taken, so that neighbours land on the very same points.
    points = np.rint(segments * 10**_DECIMALS).astype(np.int64)
    points[:, 1:] -= points[:, :1]
    commands = np.tile(np.arange(4, dtype=np.uint8), (len(points), 1))
    commands[:, 0], commands[is_line, 3] = _NEW_RING * is_closed, _LINE
    is_drawn = np.zeros(commands.shape, bool)
    is_drawn[starts[:-1], 0], is_drawn[~is_line, 1:3], is_drawn[:, 3] = True, True, True
    firsts = np.append(0, np.cumsum(is_drawn.sum(axis=1)))[starts[cuts]]
    paths = format_points(points[is_drawn], _DECIMALS, _COMMANDS, commands[is_drawn], firsts)
    return [path and f"{path[1:]}z" for path in paths] if is_closed else paths


def polygon_data(points: Array, ring_starts: Array, cuts: Array) -> list[str]:
    """Return the path data of rings of whole (n, 2) `points`, from each of `cuts` to the next."""
    is_first = np.zeros(len(points), np.uint8)
    is_first[ring_starts[:-1]] = 1
    return format_points(points, 0, (" ", "M"), is_first, ring_starts[cuts])


def svg_text(
    groups: Sequence[Group], shape: Sequence[int], size: Sequence[str], ground: str | None
) -> str:
    """Return the text of an SVG file.

    `shape` is the height and width in pixels, and `size` is the same on the page. `ground` is the
    colour of a rectangle under all else, for shapes that fill the page.
    """
    head = (
        '<svg xmlns="http://www.w3.org/2000/svg" '
        'xmlns:inkscape="http://www.inkscape.org/namespaces/inkscape" '
        f'width="{size[1]}" height="{size[0]}" viewBox="0 0 {shape[1]} {shape[0]}" '
        'preserveAspectRatio="none">'
    )
    extent = f'width="{shape[1]}" height="{shape[0]}"'
    backing = [f'<rect {extent} fill="{ground}"/>'] if ground else []
    backing += _backing_paths(groups)
    if backing:  # It is no <g>, so that those are the ids and nothing else.
        backing = [f'<svg id="backing" {extent} stroke-linejoin="round">', *backing, "</svg>"]
    return "\n".join([head, *backing, *map(_group_text, groups), "</svg>\n"])


def _backing_paths(groups: Sequence[Group]) -> Iterable[str]:
    """Yield the coarse traps, and then the seams that lie on them."""
    seamed = [group for group in groups if group.seams]
    for group in seamed:
        if group.trap:
            yield f'<path fill="{group.color}" d="{group.trap}"/>'
    for group in seamed:
        style = f"fill:none;stroke:{group.color};stroke-width:{_SEAM_WIDTH}"
        yield f'<path style="{style}" d="{group.seams}"/>'


def _group_text(group: Group) -> str:
    """Return one SVG group, with its name as id, Inkscape label and title, for any editor."""
    name = escape(_NOT_XML.sub("\N{REPLACEMENT CHARACTER}", group.name))
    stem = re.sub("[^A-Za-z0-9]+", "-", group.name).strip("-")
    key = f"{stem if stem[:1].isalpha() else 'id'}-{group.id}"
    path = f'<path d="{group.path}"/>' if group.path else ""
    return (
        f'<g id="{key}" inkscape:label="{name}" fill="{group.color}">'
        f"<title>{name}</title>{path}</g>"
    )
