"""Writing curves as SVG, with a group for each id."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.io.numerals import spell_points

_DECIMALS = 2
_COMMANDS = "zM", "c", " ", " ", "l"  # For a ring's start, a cubic's three points, and a line's end
_LINE = 4
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Group(NamedTuple):
    id: int
    name: str
    color: str
    path: str


def path_data(segments: Floats, is_line: Mask, ring_starts: Array, cuts: Array) -> list[str]:
    """A path for the rings from each of `cuts` to the next."""
    # Rounded before the differences are taken, so that neighbours land on the very same points.
    points = np.rint(segments * 10**_DECIMALS).astype(np.int64)
    points[:, 1:] -= points[:, :1]
    commands = np.tile(np.arange(4, dtype=np.uint8), (len(points), 1))
    commands[is_line, 3] = _LINE
    is_drawn = np.zeros(commands.shape, bool)
    is_drawn[ring_starts[:-1], 0], is_drawn[~is_line, 1:3], is_drawn[:, 3] = True, True, True
    firsts = np.append(0, np.cumsum(is_drawn.sum(axis=1)))[ring_starts[cuts]]
    paths = spell_points(points[is_drawn], _DECIMALS, _COMMANDS, commands[is_drawn], firsts)
    return [path and f"{path[1:]}z" for path in paths]


def svg_text(
    groups: Iterable[Group], shape: Sequence[int], size: Sequence[str], backing: str | None
) -> str:
    """`shape` is the height and width in pixels, and `size` is the same on the page.

    `backing` is the colour of a sheet under the groups. However exactly two shapes meet, some
    renderers round their edges apart, and the page would show between them.
    """
    head = (
        '<svg xmlns="http://www.w3.org/2000/svg" '
        'xmlns:inkscape="http://www.inkscape.org/namespaces/inkscape" '
        f'width="{size[1]}" height="{size[0]}" viewBox="0 0 {shape[1]} {shape[0]}" '
        # Where two shapes each blend half of a pixel, what is under them shows as a seam.
        'preserveAspectRatio="none" shape-rendering="crispEdges">'
    )
    if backing:
        head += f'\n<rect id="backing" width="{shape[1]}" height="{shape[0]}" fill="{backing}"/>'
    return "\n".join([head, *map(_group, groups), "</svg>\n"])


def _group(group: Group) -> str:
    """Editors take a layer's name from its id, its Inkscape label or its title."""
    name = escape(_NOT_XML.sub("\N{REPLACEMENT CHARACTER}", group.name))
    stem = re.sub("[^A-Za-z0-9]+", "-", group.name).strip("-")
    key = f"{stem if stem[:1].isalpha() else 'id'}-{group.id}"
    path = f'<path d="{group.path}"/>' if group.path else ""
    return (
        f'<g id="{key}" inkscape:label="{name}" fill="{group.color}">'
        f"<title>{name}</title>{path}</g>"
    )
