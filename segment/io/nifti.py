"""Reading and writing NIfTI, a plane at a time so that a volume is never held twice."""

import gzip
import math
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from nibabel import Nifti1Header, Nifti2Header

from segment.arrays import Array, Floats
from segment.errors import InputError
from segment.io.ground import LEAST_SINE
from segment.io.raster import TRUNCATED, DecodeOptions, Geometry, Raster, check_size
from segment.io.spool import Spool, plane_of
from segment.io.units import with_steps

_HEADERS: dict[int, Any] = {348: Nifti1Header, 540: Nifti2Header}  # By their length
_GEOMETRY_FIELDS = (
    "dim pixdim xyzt_units toffset qform_code sform_code srow_x srow_y srow_z "
    "quatern_b quatern_c quatern_d qoffset_x qoffset_y qoffset_z"
).split()
_LENGTHS, _TIMES = {1: "m", 2: "mm", 3: "µm"}, {8: "s", 16: "ms", 24: "µs"}


def read_nifti(path: Path, is_compressed: bool, options: DecodeOptions) -> Raster:
    """Return a .nii or .nii.gz file as a raster, with its slope and intercept applied."""
    with gzip.open(path) if is_compressed else path.open("rb") as file:
        header = _header(file.read(max(_HEADERS)))
        nx, ny, nz, nt, *more = sides = (*header.get_data_shape(), 1, 1, 1)
        sizes = {"t": nt, "z": nz, "y": ny, "x": nx}
        axes = "".join(axis for axis in sizes if sizes[axis] != 1 or axis in "yx")
        shape = tuple(sizes[axis] for axis in axes)
        stored = header.get_data_dtype()
        samples = len(stored.names or "1")  # Colours are records of three or four bytes.
        stored = np.dtype(np.uint8) if stored.names else stored
        check_size(shape if min(sides) > 0 else (0,), options.max_pixels, math.prod(more) * samples)

        slope, offset = header.get_slope_inter()
        is_scaled = samples == 1 and (slope, offset) not in ((None, None), (1, 0))
        dtype = np.result_type(stored, np.float32) if is_scaled else stored.newbyteorder("=")
        values = np.empty((nt * nz, ny, nx, math.prod(more), samples), dtype)
        file.seek(max(header.get_data_offset(), header.single_vox_offset))
        for channel in np.moveaxis(values, 3, 0):
            for plane in channel:
                data = file.read(plane.size * stored.itemsize)
                if len(data) < plane.size * stored.itemsize:
                    raise InputError(TRUNCATED)
                numbers = np.frombuffer(data, stored).reshape(plane.shape)
                with np.errstate(over="ignore", invalid="ignore"):
                    plane[...] = numbers * np.float64(slope) + offset if is_scaled else numbers
        file.read(1)  # At its end, gzip checks the checksum.
    geometry = Geometry(axes, nifti=_only_geometry(header).binaryblock, is_y_up=True)
    geometry = _calibrated(geometry, header)
    return Raster(values.reshape(*shape, -1), geometry=geometry)


def write_nifti(file: BinaryIO, values: Array | Spool, geometry: Geometry, is_labels: bool) -> None:
    """Write (..., C) `values` as .nii.gz with this geometry. Channels go in the fifth axis."""
    header = _header(geometry.nifti or b"")
    if values.shape[-1] > 1:
        pixdim = header["pixdim"].copy()
        header.set_data_shape((*(*header.get_data_shape(), 1, 1, 1)[:4], values.shape[-1]))
        header["pixdim"][:5] = pixdim[:5]
    header.set_intent("label" if is_labels else "vector" if values.shape[-1] > 1 else "none")
    header.set_data_dtype(values.dtype)
    header.set_slope_inter(1, 0)
    with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as stream:
        header.write_to(stream)
        for channel, *place in np.ndindex(values.shape[-1], *values.shape[:-3]):
            stream.write(plane_of(values, tuple(place), channel).tobytes())


def placed_geometry(
    axes: str, shape: tuple[int, ...], affine: Floats, is_placed: bool, known: str, interval: float
) -> Geometry:
    """Return the geometry of a (t, z, y, x) scan, with a header that holds nothing else.

    `affine` is in mm, and only scales the voxels unless `is_placed`. `known` are the axes whose
    spacing is known. `interval` is in seconds, or 0.
    """
    header: Any = (Nifti1Header if max(shape) < 2**15 else Nifti2Header)()
    header.set_data_shape(shape[::-1] if "t" in axes else shape[:0:-1])
    sides = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    is_square = np.allclose(sides.T @ sides, np.eye(3), atol=1e-3)
    header.set_qform(affine, int(is_placed and is_square))  # It cannot hold a shear.
    header.set_sform(affine, int(is_placed))
    header["pixdim"][4] = interval or 1
    header.set_xyzt_units("mm" if "x" in known else None, "sec" if interval else None)
    geometry = Geometry(axes, nifti=header.binaryblock)
    if "x" not in known:
        return with_steps(geometry, {"t": (interval, "s")})
    geometry = _calibrated(geometry, header)
    return geometry._replace(assumed="z") if "z" in axes and "z" not in known else geometry


def with_times(nifti: bytes, count: int) -> bytes:
    """Return a volume's header for `count` time points, whose interval is unknown."""
    header = _header(nifti)
    header["dim"][header["dim"][0] + 1 :] = 1
    header["dim"][[0, 4]] = 4, count
    header["xyzt_units"] &= 0o7
    return bytes(header.binaryblock)


def are_aligned(nifti: bytes, other: bytes) -> bool:
    """Return whether two headers place their voxels alike."""
    first, second = (_header(each).get_best_affine() for each in (nifti, other))
    return bool(np.allclose(first, second, atol=1e-3))


def _header(start: bytes) -> Any:
    """Return the header in a file's first bytes, without extensions or nibabel's noisy repairs."""
    for length, kind in _HEADERS.items():
        if start[:4] in (length.to_bytes(4, "little"), length.to_bytes(4, "big")):
            if len(start) < length:
                raise InputError(TRUNCATED)
            header = kind(start[:length], check=False)
            if header["magic"].item() == kind.single_magic:
                return header
    raise InputError("not a .nii or .nii.gz file; unpack it, or convert it to one")


def _only_geometry(header: Any) -> Any:
    """Return a copy of the header with only its geometry: other fields may identify the patient."""
    clean = type(header)()
    for field in _GEOMETRY_FIELDS:
        clean[field] = header[field]
    clean["dim"][0], clean["dim"][5:] = min(header["dim"][0], 4), 1
    return clean


def _calibrated(geometry: Geometry, header: Any) -> Geometry:
    """Return the geometry with the header's spacing, shear and interval."""
    code = int(header["xyzt_units"])
    # The spaces that an affine can name are all in millimetres.
    is_placed = header["qform_code"] > 0 or header["sform_code"] > 0
    length = _LENGTHS.get(code & 0o7, "mm" if is_placed else None)
    units = length, length, length, _TIMES.get(code & 0o70)
    sizes = [abs(float(str(size))) for size in header["pixdim"][1:5]]  # 0.7, not 0.699999988
    # The sform places the voxels. Unlike pixdim, it can shear them.
    sides = np.nan_to_num(header.get_sform()[:3, :3]).clip(-1e30, 1e30)
    lengths = np.linalg.norm(sides, axis=0)
    if header["sform_code"] > 0 and abs(np.linalg.det(sides)) > LEAST_SINE * lengths.prod():
        if not np.allclose(lengths, sizes[:3], rtol=1e-5, atol=0):
            sizes[:3] = (float(f"{length:.7g}") for length in lengths)
        products = (sides / lengths).T @ (sides / lengths)
        xy, xz, yz = products[np.triu_indices(3, 1)].round(6).tolist()
        geometry = geometry._replace(cosines=(xy, xz, yz))
    return with_steps(geometry, dict(zip("xyzt", zip(sizes, units, strict=True), strict=True)))
