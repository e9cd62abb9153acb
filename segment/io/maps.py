"""Where an image lies on the Earth: GeoTIFF's tags, and world files."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from segment.io.raster import Geometry, GeoTags
from segment.notices import notify

GEO_CODES = 33550, 33922, 34264, 34735, 34736, 34737, 50844
_SCALE, _TIE_POINTS, _MATRIX, _KEYS, _NUMBERS, _TEXTS, _POLYNOMIALS = GEO_CODES
NODATA_CODE = 42113

_ASCII, _SHORT, _DOUBLE = 2, 3, 12
_MODEL_KEY, _RASTER_KEY, _PROJECTION_KEY, _METHOD_KEY, _UNIT_KEY = 1024, 1025, 3072, 3075, 3076
_PROJECTED, _PIXEL_IS_POINT, _METRE = 1, 2, 9001
_UNITS = {_METRE: (1.0, "m"), 9002: (1.0, "ft"), 9003: (1.000002000004, "ft"), 9036: (1.0, "km")}
# A file may leave its unit to its EPSG code. These are the UTM zones, which are all in metres.
_UTM = range(32601, 32661), range(32701, 32761), range(25828, 25839), range(26901, 26924)
_WORLD_MERCATORS, _MERCATOR_METHOD = (3395, 3785, 3832, 3857), 7
_EARTH_RADIUS = 6_378_137
_MOST_AREA_ERROR = 0.05


def geotags_of(page: Any) -> GeoTags:
    """The tags of a tifffile page, as they can be written again."""
    tags: list[tuple[int, int, int, Any]] = []
    for tag in (page.tags[code] for code in GEO_CODES if code in page.tags):
        if tag.code == _TEXTS:  # Keys point at its bytes, in whatever encoding they are.
            page.parent.filehandle.seek(tag.valueoffset)
            text = page.parent.filehandle.read(tag.count).rstrip(b"\0") + b"\0"
            tags.append((tag.code, _ASCII, len(text), text))
        elif tag.count:
            values = [tag.value] if isinstance(tag.value, int | float) else tag.value
            if tag.code == _KEYS:
                keys = tuple(int(value) & 0xFFFF for value in values)
                tags.append((tag.code, _SHORT, len(keys), keys))
            else:
                tags.append(_doubles(tag.code, *values))
    return tuple(tags)


def map_geometry(tags: GeoTags, path: Path, shape: Sequence[int]) -> Geometry:
    """That of a flat image. A world file beside `path` places it, unless its own tags do."""
    world = _read_world_file(path)
    if world and not any(code in (_TIE_POINTS, _MATRIX) for code, *_ in tags):
        others = (tag for tag in tags if tag[0] != _SCALE)
        tags = tuple(sorted([*others, *_placing_tags(world, _keys(tags))]))
    own = world_numbers(tags)
    agrees = bool(world and own and all(map(math.isclose, world, own)))
    geometry = Geometry(geotags=tags, has_world_file=agrees)

    keys = _keys(tags)
    is_utm = any(keys.get(_PROJECTION_KEY) in zones for zones in _UTM)
    unit = _UNITS.get(keys.get(_UNIT_KEY, _METRE if is_utm else 0))
    if not own or not unit or keys.get(_MODEL_KEY, _PROJECTED) != _PROJECTED:
        return geometry
    scale = unit[0] * _ground_per_map_unit(keys, own, shape)
    spacing = math.hypot(*own[2:4]) * scale, math.hypot(*own[:2]) * scale
    is_usable = all(0 < size < math.inf for size in spacing)
    return geometry._replace(spacing=spacing, unit=unit[1]) if is_usable else geometry


def _ground_per_map_unit(
    keys: dict[int, int], world: Sequence[float], shape: Sequence[int]
) -> float:
    """Mercator stretches lengths by 1 / cos(latitude). This is 0 if no one number will do."""
    if keys.get(_PROJECTION_KEY) not in _WORLD_MERCATORS:
        return 0.0 if keys.get(_METHOD_KEY) == _MERCATOR_METHOD else 1.0
    across, down = world[1] * (shape[1] - 1) / 2, world[3] * (shape[0] - 1) / 2
    middle, reach = abs(world[5] + across + down), abs(across) + abs(down)
    if not middle + reach < 10 * _EARTH_RADIUS:
        return 0.0
    stretch, most = (math.cosh(y / _EARTH_RADIUS) for y in (middle, middle + reach))
    return 1 / stretch if (most / stretch) ** 2 <= 1 + _MOST_AREA_ERROR else 0.0


def world_numbers(tags: GeoTags) -> tuple[float, ...] | None:
    """Map x and y: of a step to the right, of a step down, and of the first pixel's middle."""
    values = {code: value for code, _, _, value in tags}
    scale, ties, matrix = (values.get(code, ()) for code in (_SCALE, _TIE_POINTS, _MATRIX))
    if len(scale) >= 2 and len(ties) >= 6:
        a, b, d, e = scale[0], 0.0, 0.0, -scale[1]
        x, y = ties[3] - a * ties[0], ties[4] - e * ties[1]
    elif len(matrix) == 16:
        a, b, _, x, d, e, _, y = matrix[:8]
    else:
        return None
    middle = _middle(_keys(tags))
    return a, d, b, e, x + middle * (a + b), y + middle * (d + e)


def _placing_tags(world: tuple[float, ...], keys: dict[int, int]) -> GeoTags:
    a, d, b, e, x, y = world
    x, y = x - _middle(keys) * (a + b), y - _middle(keys) * (d + e)
    if b == d == 0 and e < 0 < a:
        return _doubles(_SCALE, a, -e, 0), _doubles(_TIE_POINTS, 0, 0, 0, x, y, 0)
    return (_doubles(_MATRIX, a, b, 0, x, d, e, 0, y, *[0] * 7, 1),)


def _middle(keys: dict[int, int]) -> float:
    """How far a pixel's middle lies from the point that the tags place, in pixels."""
    return 0.0 if keys.get(_RASTER_KEY) == _PIXEL_IS_POINT else 0.5


def _doubles(code: int, *values: float) -> tuple[int, int, int, Any]:
    return code, _DOUBLE, len(values), tuple(map(float, values))


def geokeys(tags: GeoTags) -> dict[int, float]:
    """The GeoKeys whose value is a number, or starts with one."""
    numbers = next((value for code, _, _, value in tags if code == _NUMBERS), ())
    fractions = {
        key: numbers[index]
        for key, location, _, index in _key_rows(tags)
        if location == _NUMBERS and index < len(numbers) and math.isfinite(numbers[index])
    }
    return {**fractions, **_keys(tags)}


def _keys(tags: GeoTags) -> dict[int, int]:
    """The GeoKeys whose value is one whole number."""
    return {key: value for key, location, _, value in _key_rows(tags) if location == 0}


def _key_rows(tags: GeoTags) -> list[tuple[int, ...]]:
    table = next((value for code, _, _, value in tags if code == _KEYS), ())
    return [table[start : start + 4] for start in range(4, len(table) - 3, 4)]


def _read_world_file(image: Path) -> tuple[float, ...] | None:
    suffix = image.suffix.lower()
    endings = (f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w", ".wld") if suffix else (".wld",)
    names = (image.stem + case for ending in endings for case in (ending, ending.upper()))
    path = next(filter(os.path.isfile, map(image.with_name, names)), None)
    if path is None:
        return None
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        words = file.read(4096).replace(",", ".").split()[:6]
    with suppress(ValueError):
        a, d, b, e, _, _ = numbers = tuple(map(float, words))
        if all(map(math.isfinite, numbers)) and a * e != b * d:
            return numbers
    notify(f"{path.name} is not a world file's six numbers, so it is ignored")
    return None
