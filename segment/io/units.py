"""Lengths and times, as files spell them."""

from collections.abc import Mapping

from segment.io.raster import DecodeOptions, Geometry
from segment.notices import notify

Measure = tuple[float, str | None]

_METRES = {
    **{"pm": 1e-12, "Å": 1e-10, "nm": 1e-9, "µm": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0},
    **{"km": 1e3, "in": 0.0254, "ft": 0.3048},
}
_SECONDS = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}
_SPELLINGS = {
    "Å": "å angstrom",
    "nm": "nanometer nanometre",
    "µm": "um \N{GREEK SMALL LETTER MU}m micron micrometer micrometre",
    "mm": "millimeter millimetre",
    "cm": "centimeter centimetre",
    "m": "meter metre",
    "in": "inch inches",
    "ft": "foot feet",
    "µs": "us usec",
    "ms": "msec millisecond",
    "s": "sec second",
    "min": "minute",
    "h": "hr hour",
    "d": "day",
    "": "pixel px unknown",
}
_PLAIN = {word: plain for plain, words in _SPELLINGS.items() for word in words.split()}


def with_steps(
    geometry: Geometry, steps: Mapping[str, Measure], options: DecodeOptions
) -> Geometry:
    """Add the spacing and interval from a file's step along each axis. A step of 0 is unknown."""
    known = {
        axis: (size, _plain(unit))
        for axis, (size, unit) in steps.items()
        if axis in geometry.axes and 1e-30 < size < 1e30
    }
    if "t" in known and (seconds := _SECONDS.get(known["t"][1] or "")):
        geometry = geometry._replace(interval=_tidy(known["t"][0] * seconds))
    if "x" not in known:
        return geometry
    is_wanted = not (options.as_stored or options.has_spacing)
    if is_wanted and "z" in geometry.axes and "z" not in known:
        notify(
            "nothing says how far apart the slices are; "
            "unless --z-spacing (spacing) does, it is a pixel's width"
        )
    unit = known["x"][1]
    measures = [known.get(axis, known["x"]) for axis in geometry.axes if axis != "t"]
    spacing = tuple(_tidy(size * (ratio(own, unit) or 1)) for size, own in measures)
    if unit is None and set(spacing) == {1}:
        return geometry
    return geometry._replace(spacing=spacing, unit=unit)


def _plain(unit: str | None) -> str | None:
    unit = (unit or "").strip()
    word = unit.lower()
    singular = word.removesuffix("s") if len(word) > 3 else word
    return _PLAIN.get(word, _PLAIN.get(singular, unit)) or None


def ratio(unit: str | None, other: str | None) -> float | None:
    """How many of the `other` make one `unit`, if that is known."""
    unit, other = _plain(unit), _plain(other)
    if unit in _METRES and other in _METRES:
        return _METRES[unit] / _METRES[other]
    return 1.0 if unit == other else None


def _tidy(number: float) -> float:
    """Without the last digits that arithmetic leaves."""
    return float(f"{number:.12g}")
