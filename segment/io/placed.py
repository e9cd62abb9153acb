"""Writing labels and stacks as TIFF or NIfTI with the input's geometry, so that they overlay it."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from segment.arrays import Array
from segment.io.geotags import NODATA_CODE
from segment.io.raster import Geometry
from segment.io.spool import Spool, plane_of
from segment.io.units import ome_unit, symbol_of
from segment.io.writing import Writer, text_writer

_MOST_CLASSIC_BYTES = 2**32 - 2**26  # Beyond this it takes BigTIFF, which ImageJ's format lacks.
_COLOR_MAP_CODE = 320
_TILE, _BUFFER_BYTES = 256, 1 << 24  # A map's bands share a page, which is streamed in tiles.
_IMAGEJ_SPACINGS = 1e-6, 1e6  # What TIFF's fractions hold with enough digits


def placed_labels(labels: Array, geometry: Geometry, palette: Array) -> dict[str, Writer]:
    """Return a writer for each label file with a geometry, by name. A plain photo has none."""
    is_placed = geometry.geotags or geometry.spacing or geometry.origin or geometry.nifti
    if geometry.axes == "yx" and not is_placed:
        return {}
    write = partial(write_stack, values=labels, geometry=geometry, palette=palette)
    files: dict[str, Writer] = {f"labels{stack_suffix(geometry)}": write}
    if geometry.has_world_file and geometry.transform:
        a, b, c, d, e, f = geometry.transform
        numbers = a, d, b, e, c + (a + b) / 2, f + (d + e) / 2  # It places a pixel's middle.
        # This suffix serves labels.png as well.
        files["labels.wld"] = text_writer("".join(f"{number!r}\n" for number in numbers))
    return files


def stack_suffix(geometry: Geometry) -> str:
    return ".nii.gz" if geometry.nifti else ".tif"


def write_stack(
    file: BinaryIO, values: Array, geometry: Geometry, palette: Array | None = None
) -> None:
    """Write `values`, which have the geometry's axes and optionally a last one of channels.

    A boolean mask is written as 0 and 255. With a `palette`, the values are ids and 0 is no data.
    """
    if values.dtype == bool:
        values = values.view(np.uint8) * np.uint8(255)
    if palette is not None:
        values = values.astype(np.min_scalar_type(len(palette) - 1), copy=False)
    values = values[..., None] if values.ndim == len(geometry.axes) else values
    _write(file, values, geometry, palette)


def write_blocks(
    file: BinaryIO,
    blocks: Iterable[tuple[tuple[slice, ...], Array]],
    shape: tuple[int, ...],
    geometry: Geometry,
) -> None:
    """Write (..., H, W, C) float32 values that come as views and their blocks, in little memory."""
    from tempfile import TemporaryFile

    # Beside the file, because the system's temporary folder may be in memory.
    with TemporaryFile(dir=Path(file.name).parent) as scratch:
        spool = Spool(scratch, shape)
        for view, block in blocks:
            spool.add(view, block)
        _write(file, spool, geometry, None)


def _write(
    file: BinaryIO, values: Array | Spool, geometry: Geometry, palette: Array | None
) -> None:
    if geometry.nifti:
        from segment.io.nifti import write_nifti

        write_nifti(file, values, geometry, palette is not None)
    else:
        _write_tiff(file, values, geometry, palette)


def _write_tiff(
    file: BinaryIO, values: Array | Spool, geometry: Geometry, palette: Array | None
) -> None:
    """Write (..., H, W, C) values as a GeoTIFF, an ImageJ TIFF or, failing that, an OME-TIFF."""
    import tifffile

    *outer, height, width, channels = values.shape
    axes = geometry.axes[:-2].upper() + "CYX"
    is_big = values.nbytes > _MOST_CLASSIC_BYTES
    low, high = _IMAGEJ_SPACINGS
    has_usual_spacing = all(low < size < high for size in geometry.spacing or ())
    tags = [(*tag, True) for tag in geometry.geotags]
    options: dict[str, Any] = {"shape": (*outer, channels, height, width)}
    if geometry.geotags and not outer:
        options["metadata"] = None
        if channels > 1:
            options |= {"shape": (channels, height, width), "planarconfig": "separate"}
            options |= {"tile": (_TILE, _TILE), "buffersize": _BUFFER_BYTES}
    elif values.dtype.char in "BHf" and has_usual_spacing and not is_big:
        # Without an axis of samples, tifffile would take a width of 1 for it.
        options |= {"shape": (*options["shape"], 1), **_imagej_options(f"{axes}S", geometry)}
    else:
        options |= _ome_options(axes, geometry)
    if palette is not None:
        tags += [(NODATA_CODE, 2, 0, "0", True)] if geometry.geotags else []
        if values.itemsize <= 2:
            # It is grey with a colour map, since ITK would read a palette image as RGB.
            is_spread = "imagej" in options and values.itemsize == 2
            table = _color_map(palette, 256**values.itemsize, is_spread)
            tags.append((_COLOR_MAP_CODE, 3, table.size, table.tobytes(), False))
            if is_spread:
                options["metadata"] |= {"min": 0, "max": len(palette) - 1}
    tifffile.imwrite(
        file,
        _tiles(values) if "tile" in options else _planes(values),
        dtype=values.dtype,
        bigtiff=is_big,
        compression="zlib",
        compressionargs={"level": 1},
        extratags=tags,
        **{"photometric": "minisblack", "ome": False, **options},
    )


def _planes(values: Array | Spool) -> Iterator[Array]:
    for *place, channel in np.ndindex(*values.shape[:-3], values.shape[-1]):
        yield plane_of(values, tuple(place), channel)


def _tiles(values: Array | Spool) -> Iterator[Array]:
    for plane in _planes(values):
        for top in range(0, plane.shape[0], _TILE):
            for left in range(0, plane.shape[1], _TILE):
                yield plane[top : top + _TILE, left : left + _TILE]


def _imagej_options(axes: str, geometry: Geometry) -> dict[str, Any]:
    """Return tifffile's keywords for an ImageJ file with this geometry."""
    metadata: dict[str, Any] = {"axes": axes, **dict(geometry.origin)}
    options = {"imagej": True, "metadata": metadata}
    if geometry.spacing:
        *depth, height, width = geometry.spacing
        options["resolution"] = 1 / width, 1 / height
        metadata |= {"spacing": depth[0]} if depth else {}
        unit = symbol_of(geometry.unit) or "pixel"
        unit = {"µm": "micron", "in": "inch"}.get(unit, unit)
        metadata["unit"] = re.sub(r"[^ -~]", lambda match: f"\\u{ord(match[0]):04X}", unit)
    if geometry.interval:
        metadata["finterval"] = geometry.interval
    return options


def _ome_options(axes: str, geometry: Geometry) -> dict[str, Any]:
    """Return tifffile's keywords for an OME-TIFF with this geometry."""
    metadata: dict[str, Any] = {"axes": axes}
    for axis, size in zip("XYZ", reversed(geometry.spacing or ()), strict=False):
        metadata[f"PhysicalSize{axis}"] = size
        metadata[f"PhysicalSize{axis}Unit"] = ome_unit(geometry.unit)
    if geometry.interval:
        metadata["TimeIncrement"] = geometry.interval
    return {"ome": True, "metadata": metadata}


def _color_map(palette: Array, n_levels: int, is_spread: bool) -> Array:
    """Return TIFF's (3, n_levels) colour map for an (n, 3) palette.

    ImageJ has 256 colours at any depth, which it spreads from its min to its max. `is_spread` gives
    those.
    """
    colors = palette[:, :3].astype(np.uint16) * 257
    if is_spread:
        return np.asarray(colors[np.linspace(0, len(colors) - 1, 256).round().astype(int)].T)
    return np.asarray(np.pad(colors, [(0, n_levels - len(colors)), (0, 0)]).T)
