"""The calibration in a TIFF: pixel sizes from OME, ImageJ and instruments, and ImageJ's values."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

import numpy as np

from segment.arrays import Array
from segment.io.tiff_pages import ome_images
from segment.io.units import Measure
from segment.notices import notify

Steps = dict[str, Measure]

_UNITS_PER_INCH = {2: 1.0, 3: 2.54}  # By TIFF's ResolutionUnit
_MICRO_MANAGER_CODE = 51123
_ORIGIN_KEYS = "xorigin", "yorigin", "zorigin", "inverty"


def steps_of(file: Any, page: Any) -> Steps:
    """Return the step and its unit along each axis, from the first source with a pixel's width.

    A plain TIFF's resolution is meant for printing, and is no such source.
    """
    partial: Steps = {}
    for kind, read in _SOURCES.items():
        # A region exported from a slide keeps its maker's tags, in a file of another kind.
        if any(getattr(part, f"is_{kind}", False) for part in (file, page)):
            # Makers' formats have no specification, and any field may be missing or odd.
            with suppress(LookupError, TypeError, ValueError, ArithmeticError, SyntaxError):
                steps = {axis: step for axis, step in read(file, page).items() if step[0] > 0}
                if "x" in steps and (steps["x"][1] or steps["x"][0] != 1):
                    return partial | steps
                partial = steps | partial
    return partial


def dpi_of(page: Any) -> tuple[float, float] | None:
    """Return the dots per inch along x and y, or None if the page has no such resolution."""
    scale = _UNITS_PER_INCH.get(page.tags.valueof("ResolutionUnit", 2))
    width, height = (_pixel_size(page, axis, missing=0) for axis in "XY")
    if not (scale and width and height):
        return None
    return float(f"{scale / width:.6g}"), float(f"{scale / height:.6g}")


def imagej_origin(file: Any) -> tuple[tuple[str, float], ...]:
    """Return the entries of ImageJ's description that say where its coordinates start."""
    stated = file.imagej_metadata or {}
    return tuple((key, stated[key]) for key in _ORIGIN_KEYS if _number(stated.get(key)))


def _ome(file: Any, page: Any) -> Steps:
    ome = ome_images(file)[0]
    keys = {"t": "TimeIncrement", **{axis: f"PhysicalSize{axis.upper()}" for axis in "zyx"}}
    return {
        axis: (_number(ome.get(key)), ome.get(f"{key}Unit", "s" if axis == "t" else "µm"))
        for axis, key in keys.items()
    }


def _imagej(file: Any, page: Any) -> Steps:
    stated = file.imagej_metadata
    is_dpi = "unit" not in stated and page.tags.valueof("ResolutionUnit", 1) != 1
    sizes = {
        "z": abs(_number(stated.get("spacing", 0 if is_dpi else 1))),  # ImageJ leaves out a 1.
        "y": 0 if is_dpi else _pixel_size(page, "Y"),
        "x": 0 if is_dpi else _pixel_size(page, "X"),
    }
    steps: Steps = {
        axis: (size, _unescaped(stated.get(f"{axis}unit", stated.get("unit", ""))))
        for axis, size in sizes.items()
    }
    return steps | {"t": (_number(stated.get("finterval")), _unescaped(stated.get("tunit", "s")))}


def _zeiss_lsm(file: Any, page: Any) -> Steps:
    stated = file.lsm_metadata
    steps = _from_metres(*(stated[f"VoxelSize{axis}"] for axis in "XYZ"))
    return steps | {"t": (_number(stated.get("TimeIntervall")), "s")}


def _zeiss_sem(file: Any, page: Any) -> Steps:
    stated = file.sem_metadata
    # The plain "pixel size" is that of the screen, which is not always the image's.
    shares = {"ap_image_pixel_size": 1, "ap_width": page.imagewidth, "ap_pixel_size": 1}
    key = [key for key in shares if key in stated][0]  # noqa: RUF015
    _, size, unit = stated[key]
    return {"x": (float(size) / shares[key], unit)}


def _fei(file: Any, page: Any) -> Steps:
    scan = file.fei_metadata.get("Scan") or file.fei_metadata["EScan"]
    return _from_metres(scan["PixelWidth"], scan.get("PixelHeight"))


def _olympus_sis(file: Any, page: Any) -> Steps:
    return _from_metres(file.sis_metadata["pixelsizex"], file.sis_metadata["pixelsizey"])


def _olympus_fluoview(file: Any, page: Any) -> Steps:
    dimensions = file.fluoview_metadata["Dimensions"]
    return {name.lower(): (abs(float(size)), unit) for name, _, _, size, unit in dimensions}


def _tvips(file: Any, page: Any) -> Steps:
    return {axis.lower(): (_number(file.tvips_metadata[f"PixelSize{axis}"]), "nm") for axis in "XY"}


def _metamorph_stk(file: Any, page: Any) -> Steps:
    stated = file.stk_metadata
    if not stated["SpatialCalibration"]:
        return {}
    sizes = stated["XCalibration"], stated["YCalibration"], stated.get("ZDistance", [0])[0]
    unit = stated["CalibrationUnits"]
    return {axis: (abs(float(size)), unit) for axis, size in zip("xyz", sizes, strict=True)}


def _metamorph_series(file: Any, page: Any) -> Steps:
    plane = file.metaseries_metadata["PlaneInfo"]
    if not plane["spatial-calibration-state"]:
        return {}
    unit = plane["spatial-calibration-units"]
    return {axis: (float(plane[f"spatial-calibration-{axis}"]), unit) for axis in "xy"}


def _micro_manager(file: Any, page: Any) -> Steps:
    return {"x": (float(page.tags[_MICRO_MANAGER_CODE].value["PixelSizeUm"]), "µm")}


def _aperio(file: Any, page: Any) -> Steps:
    return {"x": (float(re.findall(r"\|\s*MPP\s*=([^|]*)", page.description)[0]), "µm")}


def _philips(file: Any, page: Any) -> Steps:
    query = ".//*[@ObjectType='PixelDataRepresentation']/*[@Name='DICOM_PIXEL_SPACING']"
    text = ElementTree.fromstring(file.philips_metadata).findtext(query, "")
    height, width = (float(size) / 1000 for size in text.replace('"', " ").split())
    return _from_metres(width, height)


def _ventana(file: Any, page: Any) -> Steps:
    xmp = file.pages.first.tags["XMP"].value
    return {"x": (float(re.findall(rb'ScanRes="([^"]*)"', xmp)[0]), "µm")}


def _true_resolution(file: Any, page: Any) -> Steps:
    """Return the steps of a scanner whose resolution tags are those of the specimen."""
    return _from_metres(*(float(f"{0.0254 / dots:.6g}") for dots in dpi_of(page) or (0, 0)))


# By tifffile's name for each kind of file
_SOURCES: dict[str, Callable[[Any, Any], Steps]] = {
    "ome": _ome,
    "imagej": _imagej,
    "lsm": _zeiss_lsm,
    "sem": _zeiss_sem,
    "fei": _fei,
    "sis": _olympus_sis,
    "fluoview": _olympus_fluoview,
    "tvips": _tvips,
    "stk": _metamorph_stk,
    "metaseries": _metamorph_series,
    "micromanager": _micro_manager,
    "svs": _aperio,
    "philips": _philips,
    "bif": _ventana,
    "ndpi": _true_resolution,
    "qpi": _true_resolution,
}


def _from_metres(*sizes: object) -> Steps:
    """Return the steps in µm, for sizes in metres along x, y and perhaps z."""
    return {axis: (_number(size) * 1e6, "µm") for axis, size in zip("xyz", sizes, strict=False)}


def _pixel_size(page: Any, axis: str, missing: int = 1) -> float:
    """Return the inverse of a TIFF's resolution, to the 7 digits that ImageJ keeps, or else 0."""
    try:
        pixels, length = page.tags.valueof(f"{axis}Resolution", (1, missing))
        return float(f"{length / pixels:.7g}")
    except (TypeError, ValueError, ZeroDivisionError):
        return 0.0


def _number(text: Any) -> float:
    try:
        return float(text)
    except (TypeError, ValueError):
        return 0.0


def _unescaped(unit: object) -> str:
    """Return a unit with ImageJ's Unicode escapes decoded, and unprintable characters removed."""
    text = re.sub(r"\\u([0-9A-Fa-f]{4})", lambda match: chr(int(match[1], 16)), str(unit))
    return "".join(filter(str.isprintable, text))


def _polynomial(x: Array, *coefficients: float) -> Array:
    return np.polyval(coefficients[::-1], x)


# The functions of ImageJ's Analyze > Calibrate, by their numbers in its files
_IMAGEJ_FUNCTIONS: dict[object, Callable[..., Array]] = {
    **dict.fromkeys(range(4), _polynomial),
    4: lambda x, a, b: a * np.exp(b * x),
    5: lambda x, a, b: a * x**b,
    6: lambda x, a, b: a * np.log(b * np.maximum(x, 0.5)),
    7: lambda x, a, b, c, d: d + (a - d) / (1 + (x / c) ** b),
    11: lambda x, a, b, c: a * np.exp(-b * x) + c,
    21: lambda x: np.log10(255 / (255 - np.minimum(x, 254.5))),  # Uncalibrated optical density
}


def imagej_calibrated(values: Array, file: Any) -> Array:
    """Return 8-bit or 16-bit values as ImageJ measures them, such as in Hounsfield units."""
    stated = file.imagej_metadata or {}
    if "cf" not in stated or values.dtype not in (np.uint8, np.uint16):
        return values
    coefficients = [_number(stated[f"c{n}"]) for n in range(5) if f"c{n}" in stated]
    levels = np.arange(256**values.itemsize, dtype=float)
    with np.errstate(all="ignore"):
        try:
            table = _IMAGEJ_FUNCTIONS[stated["cf"]](levels, *coefficients)
        except (KeyError, TypeError):
            notify("ImageJ's calibration function is not one that we know, so values are as stored")
            return values
        table = (table.clip(0) if stated.get("zeroclip") else table).astype(np.float32)
        if table.min() == table.max() or np.array_equal(table, levels):
            return values
        if np.array_equal(table, levels - 32768):  # This is how ImageJ stores signed integers.
            return np.bitwise_xor(values, 0x8000, out=values).view(np.int16)
    return np.asarray(table[values])
