"""Naming the coordinate reference system of a GeoTIFF in a way that GDAL, and so QGIS, reads."""

from segment.io.maps import geokeys
from segment.io.raster import GeoTags

_MODEL, _GEOGRAPHIC, _DATUM, _MERIDIAN, _ANGLE_UNIT = 1024, 2048, 2050, 2051, 2054
_MAJOR_AXIS, _MINOR_AXIS, _INVERSE_FLATTENING = 2057, 2058, 2059
_MERIDIAN_LONGITUDE, _DATUM_SHIFT = 2061, 2062
_PROJECTED, _METHOD, _LENGTH_UNIT = 3072, 3075, 3076
_IN_DEGREES, _USER_DEFINED, _WGS84, _GREENWICH, _DEGREE, _METRE = 2, 32767, 4326, 8901, 9102, 9001

# PROJ's words, for a projection that a file spells out because it has no EPSG code
_METHODS = {1: "tmerc", 8: "lcc", 10: "laea", 11: "aea", 12: "aeqd", 24: "sinu"}
_PARAMETERS = {
    "lat_1": [3078],
    "lat_2": [3079],
    "lon_0": [3080, 3084, 3088],
    "lat_0": [3081, 3085, 3089],
    "x_0": [3082, 3086, 3090],
    "y_0": [3083, 3087, 3091],
    "k": [3092, 3093],
}
_DATUMS = {4326: "WGS84", 6326: "WGS84", 4269: "NAD83", 6269: "NAD83"}


def crs_name(tags: GeoTags) -> str | None:
    keys = geokeys(tags)
    is_projected = keys.get(_MODEL, None if _PROJECTED in keys else _IN_DEGREES) != _IN_DEGREES
    code = int(keys.get(_PROJECTED if is_projected else _GEOGRAPHIC, 0))
    if code == _WGS84:
        return "urn:ogc:def:crs:OGC:1.3:CRS84"  # The same, with longitude first as it is here
    if 0 < code < _USER_DEFINED:
        return f"urn:ogc:def:crs:EPSG::{code}"
    return _spelled_out(keys) if is_projected else None


def _spelled_out(keys: dict[int, float]) -> str | None:
    usual = {_MERIDIAN: _GREENWICH, _ANGLE_UNIT: _DEGREE, _LENGTH_UNIT: _METRE}
    method, earth = _METHODS.get(int(keys.get(_METHOD, 0))), _earth(keys)
    if not method or not earth or any(keys.get(key, code) != code for key, code in usual.items()):
        return None
    parameters = {
        name: keys[key] for name, choices in _PARAMETERS.items() for key in choices if key in keys
    }
    words = (f"+{name}={value}" for name, value in parameters.items())
    return " ".join([f"+proj={method}", *words, earth, "+units=m"])


def _earth(keys: dict[int, float]) -> str | None:
    """None for another named datum, which may lie hundreds of metres from its bare ellipsoid."""
    for code in int(keys.get(_GEOGRAPHIC, _USER_DEFINED)), int(keys.get(_DATUM, _USER_DEFINED)):
        if code != _USER_DEFINED:
            return f"+datum={_DATUMS[code]}" if code in _DATUMS else None
    if _MAJOR_AXIS not in keys or _DATUM_SHIFT in keys or keys.get(_MERIDIAN_LONGITUDE):
        return None
    if keys.get(_INVERSE_FLATTENING):
        return f"+a={keys[_MAJOR_AXIS]} +rf={keys[_INVERSE_FLATTENING]}"
    return f"+a={keys[_MAJOR_AXIS]} +b={keys.get(_MINOR_AXIS, keys[_MAJOR_AXIS])}"
