"""The size and shape that a map's pixels have on the ground, in any CRS.

PROJ takes points of the map back to the ellipsoid of its own datum, so no datum shift, and no file
or download for one, is ever needed. The derivatives of their Cartesian positions by column and by
row are a pixel's sides, also at the poles and across the 180th meridian.
"""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, strips

LEAST_SINE = 0.01  # Of the angle between a pixel's sides. A flatter pixel is a file's mistake.
_STEP = 10.0  # Metres between the points of a finite difference
_NODE_DISTANCE = 10_000.0  # Metres between the pixels whose areas are interpolated,
_MOST_NODES = 257  # unless that takes more than this many along a side.
_MOST_CURVATURE = 1e-3  # Interpolation is off by an eighth of the relative second difference.
_MOST_LATITUDE = math.radians(90.001)


class Transform(NamedTuple):
    """From pixels, counted from the image's corner, to a map: a col + b row + c, and so for y."""

    a: float
    b: float
    c: float
    d: float
    e: float
    f: float

    def apply(self, columns: Array, rows: Array) -> tuple[Floats, Floats]:
        """Return the map's x and y at these positions."""
        return self.a * columns + self.b * rows + self.c, self.d * columns + self.e * rows + self.f


class Ground(NamedTuple):
    """A map's pixels on its ellipsoid. Lengths are in metres."""

    crs: str  # As WKT
    transform: Transform
    shape: tuple[int, int]

    def bases(self, columns: Array, rows: Array) -> Floats:
        """Return the (n, 2, 2) sides of the pixels at these (n,) indices, or NaN off the Earth.

        A matrix's columns are a step to the right, which lies along x, and a step down.
        """
        surface, (a, b, _, d, e, _) = _surface(self.crs), self.transform
        x, y = self.transform.apply(columns + 0.5, rows + 0.5)
        step = _STEP / surface.metres / 2
        bases = np.zeros((len(x), 2, 2))
        with np.errstate(invalid="ignore", divide="ignore"):
            by_x = (surface.locate(x + step, y) - surface.locate(x - step, y)) / (2 * step)
            by_y = (surface.locate(x, y + step) - surface.locate(x, y - step)) / (2 * step)
            right, down = a * by_x + d * by_y, b * by_x + e * by_y
            bases[:, 0, 0] = widths = np.linalg.norm(right, axis=1)
            bases[:, 0, 1] = (right * down).sum(axis=1) / widths
            bases[:, 1, 1] = np.linalg.norm(np.cross(right, down), axis=1) / widths
        return bases

    def area_range(self) -> tuple[float, float]:
        """Return the least and the greatest area of a pixel, among some from all over the map."""
        areas = np.linalg.det(self._sampled_bases())
        return float(areas.min()), float(areas.max())

    def middle_basis(self) -> Floats | None:
        """Return the (2, 2) sides of the pixel nearest the middle that is on the Earth, if any."""
        return next(iter(self._sampled_bases()), None)

    def _sampled_bases(self) -> Floats:
        """Return the (n, 2, 2) sides of a few pixels on the Earth, from the middle outwards."""
        offsets = np.mgrid[-0.5:0.5:9j, -0.5:0.5:9j].reshape(2, -1)
        offsets = offsets[:, np.argsort(np.hypot(*offsets), kind="stable")]
        rows, columns = (offsets + 0.5) * np.subtract(self.shape, 1)[:, None]
        bases = self.bases(columns, rows)
        return bases[bases[:, 1, 1] > LEAST_SINE * np.abs(bases[:, 0, 1])]

    def areas(self, labels: Array, n_ids: int) -> Floats:
        """Return the (n_ids,) area of each id from 1 in (..., H, W) labels, over all planes."""
        totals = np.zeros(n_ids + 1)
        for rows, areas in self._pixel_areas():
            for plane in np.ndindex(labels.shape[:-2]):
                ids = labels[plane][rows].ravel()
                sums = np.bincount(ids, areas.ravel())
                totals[: len(sums)] += sums
        return totals[1:]

    def _pixel_areas(self) -> Iterator[tuple[slice, Floats]]:
        """Yield strips of rows with their pixels' areas.

        They are interpolated from a lattice, except where that is too coarse, as at the horizon.
        """
        (height, width), (a, b, _, d, e, _) = self.shape, self.transform
        metres = _surface(self.crs).metres
        rows = _nodes(height, math.hypot(b, e) * metres)
        columns = _nodes(width, math.hypot(a, d) * metres)
        lattice = self._exact_areas(*np.meshgrid(columns, rows))
        for axis, is_rough in enumerate(_rough_nodes(lattice)):
            if len((rows, columns)[axis]) < self.shape[axis]:
                lattice[is_rough] = np.nan
        across = np.array([np.interp(np.arange(width), columns, row) for row in lattice])
        places = np.interp(np.arange(height), rows, np.arange(len(rows)))
        for part in strips(height, width):
            above = across[places[part].astype(int)]
            below = across[np.ceil(places[part]).astype(int)]
            areas = above + (below - above) * (places[part] % 1)[:, None]
            if (is_unknown := np.isnan(areas)).any():
                y, x = np.nonzero(is_unknown)
                areas[y, x] = self._exact_areas(x, y + part.start)
            yield part, areas

    def _exact_areas(self, columns: Array, rows: Array) -> Floats:
        """Return the areas of the pixels at these indices, in their shape, and 0 off the Earth."""
        bases = self.bases(columns.ravel(), rows.ravel())
        return np.nan_to_num(bases[:, 0, 0] * bases[:, 1, 1], posinf=0).reshape(columns.shape)


def _nodes(length: int, pixel_metres: float) -> Floats:
    """Return evenly spaced indices from the first pixel of a side to its last."""
    wanted = 3 + int(length * pixel_metres / _NODE_DISTANCE)
    return np.linspace(0, length - 1, min(wanted, length, _MOST_NODES), dtype=float)


def _rough_nodes(lattice: Floats) -> list[Array]:
    """Return, for each axis, the mask of nodes around which the lattice is far from linear."""
    masks = []
    for axis in 0, 1:
        padding = [(1, 1) if own == axis else (0, 0) for own in (0, 1)]
        extended = np.pad(lattice, padding, "reflect", reflect_type="odd")
        masks.append(np.abs(np.diff(extended, 2, axis)) > _MOST_CURVATURE * lattice)
    return masks


class _Surface(NamedTuple):
    locate: Callable[[Floats, Floats], Floats]  # From a map's x and y to (n, 3) Cartesian metres
    metres: float  # Roughly, in a unit of the map


@lru_cache(maxsize=8)
def _surface(wkt: str) -> _Surface:
    """Return the surface that a CRS maps. If that is unknown, it locates every point at NaN."""
    from pyproj import CRS, Transformer
    from pyproj.exceptions import ProjError

    unknown = _Surface(lambda x, y: np.full((len(x), 3), np.nan), 1.0)
    try:
        crs = CRS.from_wkt(wkt)
        while crs.is_bound or crs.is_compound:
            crs = (crs.is_bound and crs.source_crs) or crs.sub_crs_list[0]
        unit, datum, ellipsoid = crs.axis_info[0], crs.geodetic_crs, crs.ellipsoid
        factor = unit.unit_conversion_factor
        if crs.is_engineering and unit.unit_name != "unknown":  # A site's own flat grid
            return _Surface(lambda x, y: np.column_stack([x, y, 0 * x]) * factor, factor)
        if not (datum and ellipsoid and datum.is_geographic):
            return unknown
        inverse = Transformer.from_crs(crs, datum, always_xy=True)
    except ProjError:
        return unknown
    radians = datum.axis_info[0].unit_conversion_factor
    major, minor = ellipsoid.semi_major_metre, ellipsoid.semi_minor_metre

    def locate(x: Floats, y: Floats) -> Floats:
        longitude, latitude = np.multiply(inverse.transform(x, y), radians)
        latitude[np.abs(latitude) > _MOST_LATITUDE] = np.nan
        from_axis, up = major**2 * np.cos(latitude), minor**2 * np.sin(latitude)
        points = np.column_stack([from_axis * np.cos(longitude), from_axis * np.sin(longitude), up])
        return np.asarray(points / np.hypot(from_axis / major, up / minor)[:, None])

    return _Surface(locate, factor * major if crs.is_geographic else factor)
