"""Joining images as the slices, time points or bands of one, and saying which a stack's are."""

import re
from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path

import numpy as np

from segment.arrays import Mask, in_every_channel
from segment.errors import InputError
from segment.io.raster import DecodeOptions, Geometry, Raster, check_size, full_scale
from segment.io.units import with_steps
from segment.notices import counted

_PLACE_TOLERANCE = 0.01  # In pixels


def natural_order(path: Path) -> tuple[list[int | str], str]:
    """Return a sort key by which slice2 comes before slice10."""
    parts = re.split(r"(\d+)", path.name.casefold())
    return [int(part) if number % 2 else part for number, part in enumerate(parts)], path.name


def joined(names: Sequence[str], read: Callable[[int], Raster], options: DecodeOptions) -> Raster:
    """Return the images `read(0)`, `read(1)` and so on as one, along `options.stack_axis`.

    The result has the first one's geometry. `names` are for errors.
    """
    first = read(0)
    if len(names) == 1:
        return first

    def read_alike(number: int) -> Raster:
        part = read(number) if number else first
        _check_alike(part, names[number], first, names[0], options.stack_axis or "z")
        return part

    join = _as_bands if options.stack_axis == "bands" else _as_planes
    return join(len(names), read_alike, options)


def with_stack_axis(raster: Raster, stack_axis: str | None) -> Raster:
    """Return a stack whose planes are slices, time points or bands, whatever its file says.

    The values are a NumPy or Dask array.
    """
    geometry, wanted = raster.geometry, (stack_axis or "")[:1]
    if not wanted or geometry.axes in ("yx", f"{wanted}yx"):
        return raster
    if geometry.axes == "tzyx":
        if wanted == "t":
            return raster
        raise InputError("it has both time and depth, so leave out --stack-axis (stack_axis)")
    flat = _flat(geometry)
    if wanted != "b":
        return raster._replace(geometry=_with_axis(flat, wanted)._replace(nifti=geometry.nifti))
    planes = np.moveaxis(raster.values, 0, -2)
    return raster._replace(
        values=planes.reshape(*planes.shape[:2], -1),
        alpha=None if raster.alpha is None else raster.alpha.min(axis=0),
        missing=None if raster.missing is None else np.asarray(raster.missing.any(axis=0)),
        white=None,
        geometry=flat,
    )


def _flat(geometry: Geometry) -> Geometry:
    """Return the geometry of one plane of a stack."""
    spacing = None if "x" in geometry.assumed else geometry.spacing
    return geometry._replace(
        axes="yx",
        spacing=spacing and spacing[-2:],
        unit=geometry.unit if spacing else None,
        assumed="",
        cosines=(geometry.cosines[0], 0, 0),
        interval=None,
        nifti=None,
    )


def _with_axis(geometry: Geometry, axis: str) -> Geometry:
    """Return the geometry with z or t before its other axes."""
    geometry = geometry._replace(axes=axis + geometry.axes, nifti=None)
    return with_steps(geometry, {}) if axis == "z" else geometry


def _as_planes(count: int, read: Callable[[int], Raster], options: DecodeOptions) -> Raster:
    """Return the images along a new first axis. Each is held only while it is copied."""
    first = read(0)
    shape = count, *first.values.shape[:-1]
    check_size(shape, options.max_pixels, first.values.shape[-1])
    values = np.empty((count, *first.values.shape), first.values.dtype)
    alpha, missing, is_lossy = None, None, False
    for number, part in enumerate(map(read, range(count))):
        values[number], is_lossy = part.values, is_lossy or part.is_lossy
        if part.alpha is not None:
            if alpha is None:
                alpha = np.full(shape, full_scale(part.alpha.dtype), part.alpha.dtype)
            alpha[number] = part.alpha
        if part.missing is not None:
            missing = np.zeros(shape, bool) if missing is None else missing
            missing[number] = part.missing

    geometry = _with_axis(first.geometry, "t" if options.stack_axis == "time" else "z")
    if first.geometry.nifti and options.stack_axis == "time":
        from segment.io.nifti import with_times

        geometry = geometry._replace(nifti=with_times(first.geometry.nifti, count))
    return Raster(values, alpha, missing, first.nodata, first.white, geometry, is_lossy)


def _as_bands(count: int, read: Callable[[int], Raster], options: DecodeOptions) -> Raster:
    """Return the images' channels side by side, in a type that holds the values of all."""
    parts: list[Raster] = []
    for part in map(read, range(count)):
        parts.append(part)
        n_bands = sum(each.values.shape[-1] for each in parts)
        check_size(part.values.shape[:-1], options.max_pixels, n_bands)
    values = np.concatenate([part.values for part in parts], axis=-1)
    # A value that all the files share stays a tag, so that a band without any data is noticed.
    is_shared = len({(part.nodata, part.values.dtype) for part in parts}) == 1
    gaps = [gap for part in parts for gap in _gaps(part, with_nodata=not is_shared)]
    return Raster(
        values,
        missing=reduce(np.logical_or, gaps) if gaps else None,
        nodata=parts[0].nodata if is_shared else None,
        geometry=parts[0].geometry,
        is_lossy=any(part.is_lossy for part in parts),
    )


def _gaps(raster: Raster, with_nodata: bool) -> list[Mask]:
    """Return the masks of where a band file has no data, for each way in which it can say so."""
    gaps = [] if raster.missing is None else [raster.missing]
    if raster.alpha is not None:
        gaps.append(raster.alpha == 0)
    if with_nodata and raster.nodata is not None:
        with np.errstate(over="ignore"):
            gaps.append(in_every_channel(raster.values == raster.nodata))
    return gaps


def _check_alike(part: Raster, name: str, first: Raster, first_name: str, stack_axis: str) -> None:
    """Raise `InputError` unless an image can be joined to the first along `stack_axis`."""
    axes = part.geometry.axes
    if stack_axis == "z" and axes != "yx":
        raise InputError(f"{name} is a stack itself, and not one slice")
    if stack_axis == "time" and "t" in axes:
        raise InputError(f"{name} is a time series itself, and not one time point")
    kind = {"z": "slices", "time": "time points", "bands": "bands"}[stack_axis]
    describe = _size if stack_axis == "bands" else _description
    if describe(part) != describe(first):
        raise InputError(
            f"{kind} must be {'of one size' if describe is _size else 'alike'}, "
            f"but {name} is {describe(part)} and {first_name} is {describe(first)}"
        )
    if stack_axis != "z" and (difference := _place_difference(part, first.geometry)):
        raise InputError(
            f"{kind} must lie in one place, but {name} and {first_name} differ in {difference}; "
            "resample them onto one grid"
        )


def _size(raster: Raster) -> str:
    return "×".join(map(str, raster.values.shape[-2::-1]))


def _description(raster: Raster) -> str:
    """Return, in words, the properties that all planes must share."""
    values = raster.values
    nodata = "" if raster.nodata is None else f" with nodata {raster.nodata}"
    return f"{_size(raster)} in {counted(values.shape[-1], 'channel')} of {values.dtype}{nodata}"


def _place_difference(raster: Raster, other: Geometry) -> str | None:
    """Return, in words, what keeps an image from lying over another of its size, if anything."""
    own = raster.geometry
    if own.nifti and other.nifti:
        from segment.io.nifti import are_aligned

        return None if are_aligned(own.nifti, other.nifti) else "their affines"
    if not (own.transform and other.transform):
        return "that only one is placed on a map" if own.transform or other.transform else None
    if own.crs != other.crs and not _is_same_crs(own.crs, other.crs):
        return "the map's coordinate system (CRS)"
    height, width = raster.values.shape[-3:-1]
    corners = np.array([0, width, 0]), np.array([0, 0, height])
    shifts = np.subtract(own.transform.apply(*corners), other.transform.apply(*corners))
    pixel = np.hypot(own.transform.a, own.transform.d)
    return None if np.abs(shifts).max() <= _PLACE_TOLERANCE * pixel else "their position on the map"


def _is_same_crs(wkt: str | None, other: str | None) -> bool:
    from segment.io.gdal import crs_name

    return bool(wkt and other and crs_name(wkt) == crs_name(other))
