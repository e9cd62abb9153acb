"""Writing polygons as GeoJSON, in an image's map coordinates or else in pixels."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from segment.arrays import Array
from segment.io.crs import crs_name
from segment.io.maps import world_numbers
from segment.io.numerals import spell_points
from segment.io.raster import GeoTags
from segment.notices import notify

_SEPARATORS = "],[", "]],[[", ""  # Before the next point, the next ring, and a polygon's first
_PIXEL_DIGITS = 8  # A corner is placed to so many decimals of a pixel,
_MOST_DIGITS = 15  # unless a float does not hold them.
_COMPACT = json.JSONEncoder(separators=(",", ":")).encode


class Feature(NamedTuple):
    coordinates: str
    properties: str
    plane: Mapping[str, int]  # Its z and t, if it is from a stack


def polygon_texts(
    points: Array, ring_starts: Array, polygon_starts: Array, tags: GeoTags
) -> list[str]:
    """The coordinates of each polygon, without the outer brackets. `points` are in pixels."""
    decimals, lengths = 0, np.diff(ring_starts)
    if world := _placement(tags):
        a, d, b, e, _, _ = world
        if a * e < b * d:  # The map is a mirror image, and an outer ring has to run anticlockwise.
            mirrors = np.repeat(ring_starts[:-1] + ring_starts[1:] - 1, lengths)
            points = points[mirrors - np.arange(len(points))]
        points, decimals = _on_map(points, world)
    separators = np.zeros(len(points), np.uint8)
    firsts = ring_starts[polygon_starts]
    separators[ring_starts[:-1]], separators[firsts[:-1]] = 1, 2
    return spell_points(points, decimals, _SEPARATORS, separators, firsts)


def properties_text(number: int, name: str, color: Sequence[int], kind: str) -> str:
    """Without the braces. QuPath reads `objectType` and `classification`."""
    classification = {"name": name, "color": color}
    properties = {"id": number, "name": name, "objectType": kind, "classification": classification}
    return _COMPACT(properties)[1:-1]


def geojson_text(features: Iterable[Feature], tags: GeoTags) -> str:
    head: dict[str, Any] = {"type": "FeatureCollection"}
    if _placement(tags) and (name := crs_name(tags)):
        head["crs"] = {"type": "name", "properties": {"name": name}}
    elif _placement(tags):
        notify("the outlines have map coordinates, but no named CRS; assign the image's to them")
    elif tags:
        notify("the image's tags do not place it on a plain grid, so the outlines are in pixels")
    lines = ",\n".join(_feature(number, feature) for number, feature in enumerate(features, 1))
    return f'{_COMPACT(head)[:-1]},"features":[\n{lines}\n]}}\n'


def _feature(number: int, feature: Feature) -> str:
    """With no number of its own, GDAL would take the property `id` for one, and find it twice."""
    plane = place = ""
    if feature.plane:
        plane = f',"plane":{_COMPACT({"c": -1, "z": 0, "t": 0, **feature.plane})}'  # For QuPath
        place = f",{_COMPACT(feature.plane)[1:-1]}"
    return (
        f'{{"type":"Feature","id":{number},"properties":{{{feature.properties}{place}}},'
        f'"geometry":{{"type":"Polygon","coordinates":[[[{feature.coordinates}]]]{plane}}}}}'
    )


def _placement(tags: GeoTags) -> tuple[float, ...] | None:
    """The world file's numbers, unless they are damaged."""
    if not (world := world_numbers(tags)):
        return None
    a, d, b, e, _, _ = world
    return world if all(abs(number) < 1e12 for number in world) and a * e != b * d else None


def _on_map(points: Array, world: Sequence[float]) -> tuple[Array, int]:
    """Map coordinates as whole numbers of their last decimal place, and which place that is."""
    a, d, b, e, x, y = world
    column, row = points.T - 0.5
    placed = np.stack([x + a * column + b * row, y + d * column + e * row], axis=1)
    wanted = _PIXEL_DIGITS - math.floor(math.log10(min(math.hypot(a, d), math.hypot(b, e))))
    room = _MOST_DIGITS - math.ceil(math.log10(np.abs(placed).max(initial=1)))
    decimals = max(0, min(wanted, room))
    return np.rint(placed * 10.0**decimals).astype(np.int64), decimals
