"""Real units: their spellings and ratios, and how a file's pixel size and the user's combine."""

import math
import unicodedata
from collections.abc import Mapping

from segment.errors import InputError
from segment.io.raster import Geometry
from segment.notices import notify
from segment.options import PixelOptions

Measure = tuple[float, str | None]

# Each length is under its symbol in OME-XML.
_METRES = {
    **{"pm": 1e-12, "Å": 1e-10, "nm": 1e-9, "µm": 1e-6, "mm": 1e-3, "cm": 1e-2, "dm": 0.1},
    **{"m": 1.0, "km": 1e3, "thou": 2.54e-5, "pt": 0.0254 / 72, "in": 0.0254, "ft": 0.3048},
    **{"yd": 0.9144, "mi": 1609.344},
}
_SECONDS = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}
_SPELLINGS = {
    "pm": "picometer picometre",
    "Å": "angstrom ångström angstroem",
    "nm": "nanometer nanometre",
    "µm": "um micron micrometer micrometre",
    "mm": "millimeter millimetre",
    "cm": "centimeter centimetre",
    "dm": "decimeter decimetre",
    "m": "meter metre",
    "km": "kilometer kilometre",
    "thou": "mil",
    "pt": "point",
    "in": "inch inches",
    "ft": "foot feet",
    "yd": "yard",
    "mi": "mile",
    "ns": "nsec nanosecond",
    "µs": "us usec microsecond",
    "ms": "msec millisecond",
    "s": "sec second",
    "min": "minute",
    "h": "hr hour",
    "d": "day",
    "": "pixel px unknown referenceframe",
}
_MOST_AREA_ERROR = 0.01  # Beyond this, a spacing that is given for a map gets a notice.


def _folded(text: str) -> str:
    """Return text without case or spaces, and with one code for each of µ and Å."""
    return "".join(unicodedata.normalize("NFKC", text).lower().split())


_SYMBOLS = {
    _folded(word): symbol
    for symbol, words in _SPELLINGS.items()
    for word in [symbol, *words.split()]
}


def symbol_of(unit: str | None) -> str | None:
    """Return the symbol of a unit in any known spelling, an unknown one as it is, or None."""
    unit = (unit or "").strip()
    if unit in ("Mm", "Pm"):  # Here case tells mega from milli, and peta from pico.
        return unit
    word = _folded(unit)
    singular = word.removesuffix("s") if len(word) > 3 else word
    return _SYMBOLS.get(word, _SYMBOLS.get(singular, unit)) or None


def ome_unit(unit: str | None) -> str:
    """Return a unit of length as OME-XML allows it. Its word for any other is "reference frame"."""
    symbol = symbol_of(unit)
    return "pixel" if symbol is None else symbol if symbol in _METRES else "reference frame"


def ratio(unit: str | None, other: str | None) -> float | None:
    """Return how many of the `other` make one `unit`, or None if that is unknown."""
    unit, other = symbol_of(unit), symbol_of(other)
    if unit in _METRES and other in _METRES:
        return _METRES[unit] / _METRES[other]
    return 1.0 if unit == other else None


def with_steps(geometry: Geometry, steps: Mapping[str, Measure]) -> Geometry:
    """Return the geometry with the spacing and interval from a file's step along each axis.

    A step of 0 is unknown. If the geometry has a spacing, as a map does, that stays for x and y.
    """
    plane = zip("xy", reversed(geometry.spacing or ()), strict=False)
    steps = {**steps, **{axis: (size, geometry.unit) for axis, size in plane}}
    known = {
        axis: (size, symbol_of(unit))
        for axis, (size, unit) in steps.items()
        if axis in geometry.axes and 1e-30 < size < 1e30
    }
    if "t" in known and (seconds := _SECONDS.get(known["t"][1] or "")):
        geometry = geometry._replace(interval=_tidy(known["t"][0] * seconds))
    if not (first := known.get("x") or known.get("z")):
        return geometry
    axes, unit = geometry.axes.removeprefix("t"), first[1]
    measures = [known.get(axis, first) for axis in axes]
    spacing = tuple(_tidy(size * (ratio(own, unit) or 1)) for size, own in measures)
    if unit is None and set(spacing) == {1}:
        return geometry
    assumed = "".join(axis for axis in axes if axis in "zx" and axis not in known)
    return geometry._replace(spacing=spacing, unit=unit, assumed=assumed)


def with_users_units(geometry: Geometry, options: PixelOptions) -> Geometry:
    """Return a file's geometry with the user's spacing and unit in place of its own.

    One number is the size of a pixel in its plane, and leaves a file's distance between
    slices alone.
    """
    axes, stated = geometry.axes.removeprefix("t"), options.pixel_lengths or ()
    if len(stated) not in (0, 1, len(axes), len(geometry.axes)):
        raise InputError(f"spacing has {len(stated)} numbers, but the axes are {', '.join(axes)}")
    given = dict(
        zip(reversed(axes), reversed(stated * 2 if len(stated) == 1 else stated), strict=False)
    )
    if options.z_spacing and "z" in axes:
        given["z"] = options.z_spacing
    own = dict(zip(axes, geometry.spacing or (), strict=False))
    unknown = geometry.assumed.replace("x", "yx")
    own = {axis: size for axis, size in own.items() if axis not in unknown and axis not in given}
    lengths = {axis: size * _factor(geometry.unit, options.unit) for axis, size in own.items()}
    lengths |= given

    if "x" not in lengths and options.unit:
        raise InputError("the image does not give the size of a pixel, so a unit needs a spacing")
    if "x" not in lengths and not options.z_spacing:
        return geometry._replace(spacing=None, unit=None, assumed="")
    if "z" in axes and "z" not in lengths and not stated:
        notify(
            "nothing says how far apart the slices are; "
            "unless --z-spacing (spacing) does, it is a pixel's width"
        )
    spacing = tuple(lengths.get(axis, lengths.get("x", 1.0)) for axis in axes)
    unit = options.unit or (geometry.unit if "x" in lengths else None)
    if stated and geometry.ground:
        _compare_with_ground(geometry, spacing, unit)
    ground = None if stated else geometry.ground
    return geometry._replace(spacing=spacing, unit=unit, assumed="", ground=ground)


def _compare_with_ground(geometry: Geometry, spacing: tuple[float, ...], unit: str | None) -> None:
    """Give a notice if the user's spacing makes a map's areas other than those on the ground."""
    assert geometry.ground
    stated = math.prod(spacing[-2:]) * math.sqrt(1 - geometry.cosines[0] ** 2)
    stated *= (ratio(unit, "m") or math.nan) ** 2
    least, most = geometry.ground.area_range()
    if max(most / stated, stated / least) > 1 + _MOST_AREA_ERROR:
        areas = " to ".join(dict.fromkeys(f"{area:.4g}" for area in (least, most)))
        notify(
            f"the spacing gives a pixel {stated:.4g} m², but on the ground it covers {areas} m²; "
            "leave out --spacing (spacing) for the true areas"
        )


def _factor(own: str | None, wanted: str | None) -> float:
    """Return the factor that converts lengths from the unit `own` to the unit `wanted`."""
    factor = ratio(own, wanted) if own and wanted else 1.0
    if factor is None:
        raise InputError(
            f"cannot convert {own} to {wanted}; give the spacing along every axis in {wanted} too"
        )
    return factor


def _tidy(number: float) -> float:
    """Return the number without the last digits that arithmetic leaves."""
    return float(f"{number:.12g}")
