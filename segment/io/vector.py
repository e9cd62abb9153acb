"""Writing outlines as GeoJSON.

GeoJSON is in the image's map coordinates, or else in pixels. A kernel
formats the numbers, because Python is too slow for millions of points.
"""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

from segment.arrays import Array, frozen
from segment.io.ground import Transform
from segment.io.raster import Geometry
from segment.jit.compiler import inline, kernel
from segment.notices import notify

_SEPARATORS = "],[", "]],[[", ""  # Before the next point, the next ring, and a polygon's first
_PIXEL_DIGITS = 8  # A corner is placed to so many decimals of a pixel,
_MOST_DIGITS = 15  # unless a float does not hold them.
_COMPACT = json.JSONEncoder(separators=(",", ":")).encode

_ZERO, _MINUS, _POINT, _COMMA = b"0-.,"


class Feature(NamedTuple):
    polygons: Sequence[str]  # The coordinates of each
    properties: str
    area: float
    plane: Mapping[str, int]  # Its z and t, if it is from a stack


def polygon_texts(
    points: Array, ring_starts: Array, polygon_starts: Array, transform: Transform | None
) -> list[str]:
    """Return the GeoJSON coordinates of each polygon, without the outer brackets.

    The (n, 2) `points` are x and y in pixels. `ring_starts` indexes the points and `polygon_starts`
    the rings, and each ends with the total count.
    """
    decimals, lengths = 0, np.diff(ring_starts)
    if transform:
        a, b, _, d, e, _ = transform
        if a * e < b * d:  # The map is a mirror image, and an outer ring has to run anticlockwise.
            mirrors = np.repeat(ring_starts[:-1] + ring_starts[1:] - 1, lengths)
            points = points[mirrors - np.arange(len(points))]
        points, decimals = _on_map(points, transform)
    separators = np.zeros(len(points), np.uint8)
    firsts = ring_starts[polygon_starts]
    separators[ring_starts[:-1]], separators[firsts[:-1]] = 1, 2
    return format_points(points, decimals, _SEPARATORS, separators, firsts)


def properties_text(number: int, name: str, group: str, color: Sequence[int], kind: str) -> str:
    """Return a feature's properties without braces. `group` is its class in QuPath.

    QuPath ignores the property `id` but keeps measurements, and a class that it knows already keeps
    its own colour. So the id and the colour are each given twice.
    """
    rgb = "[{},{},{}]".format(*color)
    return (
        f'"id":{number},"name":{_COMPACT(name)},"objectType":"{kind}",'
        f'"classification":{{"name":{_COMPACT(group)},"color":{rgb}}},'
        f'"color":{rgb},"measurements":{{"id":{number}}}'
    )


def qupath_classes(names: Sequence[str], are_distinct: bool) -> list[str]:
    """Return a name that QuPath takes for the class of each id from 1.

    It has one class for each name. With `are_distinct`, ids that share a name get their number too.
    """
    # A colon would start a subclass, and a line break is refused.
    classes = [" ".join(name.replace(":", " ").split()) for name in names]
    while are_distinct:
        counts = Counter(filter(None, classes))
        if counts.total() == len(counts):
            break
        classes = [f"{name} {n}" if counts[name] > 1 else name for n, name in enumerate(classes, 1)]
    return classes


def geojson_text(features: Iterable[Feature], geometry: Geometry, unit: str) -> str:
    """Return the text of a GeoJSON FeatureCollection, with a map's CRS. `unit` is a length's."""
    head: dict[str, Any] = {"type": "FeatureCollection"}
    if geometry.crs:
        from segment.io.gdal import crs_name

        head["crs"] = {"type": "name", "properties": {"name": crs_name(geometry.crs)}}
    elif geometry.transform:
        notify("the outlines have map coordinates, but no named CRS; assign the image's to them")
    elif geometry.geotags:
        notify("the image's tags do not place it on a plain grid, so the outlines are in pixels")
    text_of = partial(_feature_text, _COMPACT(unit))
    lines = ",\n".join(starmap(text_of, enumerate(features, 1)))
    return f'{_COMPACT(head)[:-1]},"features":[\n{lines}\n]}}\n'


def _feature_text(unit: str, number: int, feature: Feature) -> str:
    """Return one GeoJSON feature.

    It gets an id of its own, or GDAL would use the property `id`, which is not unique.
    """
    plane = place = ""
    if feature.plane:
        plane = f',"plane":{_COMPACT({"c": -1, "z": 0, "t": 0, **feature.plane})}'  # For QuPath
        place = f",{_COMPACT(feature.plane)[1:-1]}"
    rings = "]]],[[[".join(feature.polygons)
    geometry = f'"type":"Polygon","coordinates":[[[{rings}]]]'
    if len(feature.polygons) > 1:
        geometry = f'"type":"MultiPolygon","coordinates":[[[[{rings}]]]]'
    return (
        f'{{"type":"Feature","id":{number},"properties":{{{feature.properties},'
        f'"area":{float(f"{feature.area:.10g}")},"unit":{unit}{place}}},'
        f'"geometry":{{{geometry}{plane}}}}}'
    )


def _on_map(points: Array, transform: Transform) -> tuple[Array, int]:
    """Return (n, 2) pixel positions as fixed-point map coordinates, and the decimal places."""
    a, b, _, d, e, _ = transform
    placed = np.stack(transform.apply(*points.T), axis=1)
    wanted = _PIXEL_DIGITS - math.floor(math.log10(min(math.hypot(a, d), math.hypot(b, e))))
    room = _MOST_DIGITS - math.ceil(math.log10(np.abs(placed).max(initial=1)))
    decimals = max(0, min(wanted, room))
    return np.rint(placed * 10.0**decimals).astype(np.int64), decimals


def format_points(
    points: Array, decimals: int, prefixes: Sequence[str], choices: Array, cuts: Array
) -> list[str]:
    """Return the text of the points from each of `cuts` to the next, each as a prefix and "x,y".

    The (n, 2) `points` are fixed-point integers with `decimals` places. The (n,) `choices` index
    the `prefixes`.
    """
    table = np.array([prefix.encode() for prefix in prefixes], bytes)
    letters = table.view(np.uint8).reshape(len(prefixes), -1)
    n_digits = max(len(str(np.abs(points).max(initial=0))), decimals + 1)
    text = np.empty(len(points) * (table.itemsize + 2 * n_digits + 5), np.uint8)
    ends = np.zeros(len(points) + 1, np.int64)
    _format_points(
        frozen(points.astype(np.int64, copy=False)), decimals, letters, choices, text, ends
    )
    whole, places = str(text[: ends[-1]].data, "ascii"), ends[cuts].tolist()
    return [whole[start:end] for start, end in pairwise(places)]


@inline
def _format_number(number: int, decimals: int, text: Array, start: int) -> int:
    """Write a fixed-point number into `text` without trailing zeros, and return where it ends."""
    if number < 0:
        text[start] = _MINUS
        start += 1
    rest = abs(number)
    while decimals > 0 and rest % 10 == 0:
        rest, decimals = rest // 10, decimals - 1
    n_digits, power = 1, 10
    while power <= rest or n_digits <= decimals:
        n_digits, power = n_digits + 1, power * 10
    end = start + n_digits + (decimals > 0)
    for place in range(end - 1, start - 1, -1):
        if decimals > 0 and place == end - 1 - decimals:
            text[place] = _POINT
        else:
            text[place] = _ZERO + rest % 10
            rest //= 10
    return end


@kernel
def _format_points(
    points: Array, decimals: int, letters: Array, choices: Array, text: Array, ends: Array
) -> None:
    end = 0
    for point in range(len(points)):
        for place in range(letters.shape[1]):
            letter = letters[choices[point], place]
            if letter:
                text[end] = letter
                end += 1
        end = _format_number(points[point, 0], decimals, text, end)
        text[end] = _COMMA
        end = _format_number(points[point, 1], decimals, text, end + 1)
        ends[point + 1] = end
