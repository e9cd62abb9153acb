"""A folder's images as the slices of one volume."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from segment.errors import InputError
from segment.io.raster import Raster, Reading, check_size, full_scale
from segment.io.units import with_steps
from segment.notices import counted


def read_slices(
    paths: list[Path], reading: Reading, read: Callable[[Path, Reading], Raster]
) -> Raster:
    """Stack the files in natural order. The first one says where they lie."""

    def read_slice(path: Path) -> Raster:
        try:
            raster = read(path, reading)
        except InputError as error:
            raise InputError(f"{path.name}: {error}") from error
        if raster.geometry.axes != "yx":
            raise InputError(f"{path.name} is a stack itself, and not one slice")
        return raster

    paths = sorted(paths, key=_natural_order)
    first = read_slice(paths[0])
    if len(paths) == 1:
        return first
    shape = len(paths), *first.values.shape[:2]
    check_size(shape, reading.max_pixels, first.values.shape[2])
    values = np.empty((*shape, first.values.shape[2]), first.values.dtype)
    alpha, missing, is_lossy = None, None, False
    for z, path in enumerate(paths):
        part = read_slice(path) if z else first
        if _described(part) != _described(first):
            raise InputError(
                f"slices must be alike, but {path.name} is {_described(part)} "
                f"and {paths[0].name} is {_described(first)}"
            )
        values[z], is_lossy = part.values, is_lossy or part.is_lossy
        if part.alpha is not None:
            if alpha is None:
                alpha = np.full(shape, full_scale(part.alpha.dtype), part.alpha.dtype)
            alpha[z] = part.alpha
        if part.missing is not None:
            missing = np.zeros(shape, bool) if missing is None else missing
            missing[z] = part.missing

    flat = first.geometry
    steps = {axis: (size, flat.unit) for axis, size in zip("yx", flat.spacing or (), strict=False)}
    geometry = flat._replace(axes="zyx", spacing=None, unit=None, nifti=None)
    geometry = with_steps(geometry, steps, reading)
    return Raster(values, alpha, missing, first.nodata, first.white, geometry, is_lossy)


def _natural_order(path: Path) -> tuple[list[int | str], str]:
    parts = re.split(r"(\d+)", path.name.casefold())
    return [int(part) if number % 2 else part for number, part in enumerate(parts)], path.name


def _described(raster: Raster) -> str:
    height, width, channels = raster.values.shape
    nodata = "" if raster.nodata is None else f" with nodata {raster.nodata}"
    return f"{width}×{height} in {counted(channels, 'channel')} of {raster.values.dtype}{nodata}"
