"""The size of a pixel: what the file says, unless the user says otherwise."""

from collections.abc import Sequence

from segment.data.grid import Grid
from segment.errors import InputError
from segment.io.raster import Geometry
from segment.io.units import ratio
from segment.options import PixelOptions


def calibrated(
    geometry: Geometry, shape: Sequence[int], options: PixelOptions
) -> tuple[Geometry, Grid]:
    """A file's geometry with the user's spacing and unit, and the grid that it gives."""
    if options.spacing is not None or options.z_spacing or options.unit:
        spacing = _spacing(geometry, options)
        geometry = geometry._replace(spacing=spacing, unit=options.unit or geometry.unit)
    return geometry, Grid.of(shape, geometry.axes, geometry.spacing, geometry.unit)


def _spacing(geometry: Geometry, options: PixelOptions) -> tuple[float, ...]:
    axes = geometry.axes.removeprefix("t")
    if stated := options.pixel_lengths:
        if len(stated) not in (1, len(axes), len(geometry.axes)):
            raise InputError(
                f"spacing has {len(stated)} numbers, but the axes are {', '.join(axes)}"
            )
        lengths = (stated * len(axes))[-len(axes) :]
    elif geometry.spacing:
        lengths = tuple(
            length * _factor(geometry.unit, options.unit) for length in geometry.spacing
        )
    elif options.unit:
        raise InputError("the image does not give the size of a pixel, so a unit needs a spacing")
    else:
        lengths = (1.0,) * len(axes)
    return (options.z_spacing, *lengths[1:]) if options.z_spacing and "z" in axes else lengths


def _factor(own: str | None, wanted: str | None) -> float:
    factor = ratio(own, wanted) if own and wanted else 1.0
    if factor is None:
        raise InputError(f"cannot convert {own} to {wanted}; give the spacing in {wanted} too")
    return factor
