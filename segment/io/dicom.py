"""Reading a DICOM file or series with pydicom. Only pixels and their geometry are taken from it."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut, apply_modality_lut
from pydicom.uid import UID

from segment.arrays import Array, Floats
from segment.errors import InputError, SegmentError
from segment.io.dicom_codecs import decoded_frames
from segment.io.nifti import placed_geometry
from segment.io.raster import TRUNCATED, DecodeOptions, Raster, check_size
from segment.io.stacking import natural_order, with_stack_axis
from segment.notices import counted

_GAP_TOLERANCE = 0.1  # As a share of the usual distance between slices
_SAME_PLACE = 1e-3  # In mm, and for directions
# DICOM's x and y run left and back, and NIfTI's the opposite.
_TO_NIFTI = np.diag([-1.0, -1, 1, 1])
_MOST_LISTED = 8


class _Plane(NamedTuple):
    """One frame of a file, without its pixels."""

    path: Path
    frame: int
    position: Floats  # Of its first pixel, in mm
    directions: Floats | None  # (2, 3): along a row and down a column; None if it has no position
    pixel_size: tuple[float, ...] | None  # Along x and y
    order: tuple[float, ...]  # In time, or among planes that have no position

    @property
    def name(self) -> str:
        return f"frame {self.frame + 1} of {self.path.name}" if self.frame else self.path.name


def read_dicom(paths: Sequence[Path], options: DecodeOptions) -> Raster:
    """Return the frames of one series' files, rescaled, and ordered and spaced by position."""
    planes, first = _planes_of_series(sorted(paths, key=natural_order), options.max_pixels)
    is_cine = len(paths) == 1 and ("FrameTime" in first or "FrameTimeVector" in first)
    volumes = _arranged(planes, is_cine or options.stack_axis == "time")
    shape = len(volumes), len(volumes[0]), first.Rows, first.Columns
    check_size(shape, options.max_pixels, first.SamplesPerPixel)
    values, missing = _pixels([plane for volume in volumes for plane in volume], len(paths) > 1)

    axes = "t" * (shape[0] > 1) + "z" * (shape[1] > 1) + "yx"
    affine, is_placed, known = _affine(volumes[0], first)
    interval = float(first.get("FrameTime") or 0) / 1000 if is_cine else 0
    geometry = placed_geometry(axes, shape, affine, is_placed, known, interval)
    kept = shape[:1] * ("t" in axes) + shape[1:2] * ("z" in axes) + shape[2:]
    missing = None if missing is None else missing.reshape(kept)
    raster = Raster(values.reshape(*kept, -1), missing=missing, geometry=geometry)
    return with_stack_axis(raster, options.stack_axis)


@contextmanager
def _reading(path: Path, is_one_of_several: bool) -> Iterator[None]:
    """Name the file in any error, and hide pydicom's warnings on tags that are not used."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except MemoryError:
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:200]
        is_ours = isinstance(error, SegmentError)
        problem = str(error) if is_ours else f"it is truncated or damaged ({detail})"
        raise InputError(f"{path.name}: {problem}" if is_one_of_several else problem) from error


def _planes_of_series(paths: Sequence[Path], max_pixels: int) -> tuple[list[_Plane], Any]:
    """Return the planes of all files that hold images, and the first such file's header."""
    planes: list[_Plane] = []
    series: Counter[tuple[str, str]] = Counter()
    first, other = None, None
    for path in paths:
        with _reading(path, len(paths) > 1):
            header = pydicom.dcmread(path, stop_before_pixels=True)
            if "Rows" not in header:  # A report, a plan or an index
                kind = UID(header.file_meta.get("MediaStorageSOPClassUID") or "").name
                if not kind or "Image Storage" in kind:
                    raise InputError(TRUNCATED)
                continue
            if "TotalPixelMatrixColumns" in header:
                raise InputError("it is a slide in DICOM's tiles; convert it to OME-Zarr")
            n_frames = int(header.get("NumberOfFrames") or 1)
            check_size((n_frames, header.Rows, header.Columns), max_pixels)
            label = f"{header.get('Modality', '')} {header.get('SeriesNumber', '')}".strip()
            series[str(header.get("SeriesInstanceUID")), label] += 1
            planes += (_plane(path, header, frame) for frame in range(n_frames))
            first = first or header
            other = other or (path if _layout(header) != _layout(first) else None)
    if first is None:
        raise InputError("it is DICOM, but holds no image")
    if len({uid for uid, _ in series}) > 1:
        counts = [f"{label} in {counted(n, 'file')}" for (_, label), n in series.items()]
        raise InputError(
            f"it holds {len(series)} DICOM series ({', '.join(counts[:_MOST_LISTED])}), which are "
            "not one volume; give each a folder, or name the files of one with --stack"
        )
    if other:
        raise InputError(f"{other.name} differs from {planes[0].name} in size or colour")
    return planes, first


def _layout(header: Any) -> tuple[object, ...]:
    return header.Rows, header.Columns, header.SamplesPerPixel, header.PhotometricInterpretation


def _frame_tags(header: Any, frame: int, group: str) -> Any:
    """Return the dataset with a frame's tags of one kind. Enhanced files keep them in groups."""
    per_frame = header.get("PerFrameFunctionalGroupsSequence") or []
    for groups in *per_frame[frame : frame + 1], *header.get("SharedFunctionalGroupsSequence", []):
        if groups.get(group):
            return groups.get(group)[0]
    return header


def _plane(path: Path, header: Any, frame: int) -> _Plane:
    def numbers(group: str, keyword: str) -> Floats | None:
        value = _frame_tags(header, frame, group).get(keyword)
        return np.asarray_chkfinite(value, float) if value else None

    position = numbers("PlanePositionSequence", "ImagePositionPatient")
    directions = numbers("PlaneOrientationSequence", "ImageOrientationPatient")
    if position is None or directions is None or not directions.any():
        position, directions = np.zeros(3), None
    else:
        directions = directions.reshape(2, 3)
        if offsets := np.atleast_1d(header.get("GridFrameOffsetVector") or []).tolist():
            position = position + (offsets[frame] - offsets[0]) * np.cross(*directions)
        elif int(header.get("NumberOfFrames") or 1) > 1 and "ImagePositionPatient" in header:
            directions = None  # The position is only that of the first frame.
    size = numbers("PixelMeasuresSequence", "PixelSpacing")
    pixel_size = tuple(size[::-1].tolist()) if size is not None and size.min() > 0 else None
    content = _frame_tags(header, frame, "FrameContentSequence")
    time = content.get("TemporalPositionIndex") or header.get("TemporalPositionIdentifier")
    order = time, header.get("TriggerTime"), header.get("InstanceNumber"), frame
    return _Plane(
        path, frame, position, directions, pixel_size, tuple(float(n or 0) for n in order)
    )


def _arranged(planes: list[_Plane], is_in_time: bool) -> list[list[_Plane]]:
    """Return the slices of each time point, in order."""
    planes = sorted(planes, key=lambda plane: plane.order)
    first = planes[0]
    for plane in planes:
        own, usual = plane.directions, first.directions
        is_parallel = own is usual or (
            own is not None and usual is not None and np.allclose(own, usual, atol=_SAME_PLACE)
        )
        if not is_parallel or not np.allclose(plane.pixel_size or 0, first.pixel_size or 0):
            raise InputError(
                f"{plane.name} and {first.name} differ in direction or in the size of a pixel, "
                "so they are not slices of one volume"
            )
    if first.directions is None:
        _check_numbering(planes)
        return [[plane] for plane in planes] if is_in_time else [planes]

    normal = np.cross(*first.directions)

    def depth(plane: _Plane) -> int:
        return round(float(np.dot(normal, plane.position)) / _SAME_PLACE)

    places = [list(group) for _, group in groupby(sorted(planes, key=depth), depth)]
    fullest = max(places, key=len)
    if len(fullest) > 1 and not is_in_time:
        raise InputError(
            f"{fullest[0].name} and {fullest[1].name} are at the same position; "
            "if they are time points, give --stack-axis time (stack_axis)"
        )
    if len(emptiest := min(places, key=len)) < len(fullest):
        raise InputError(f"a time point is missing at the position of {emptiest[0].name}")
    _check_gaps([place[0] for place in places])
    return list(map(list, zip(*places, strict=True)))


def _check_numbering(planes: list[_Plane]) -> None:
    """Raise `InputError` if the instance numbers of planes without a position skip any."""
    steps = np.diff([plane.order[2] for plane in planes])
    if (steps > 0).any() and steps.max() > steps[steps > 0].min():
        before, after = planes[steps.argmax() :][:2]
        raise InputError(f"a slice is missing between {before.name} and {after.name}")


def _check_gaps(slices: list[_Plane]) -> None:
    """Raise `InputError` unless the slices follow one another in equal steps."""
    if len(slices) < 3:
        return
    steps = np.diff(np.array([plane.position for plane in slices]), axis=0)
    gaps = np.linalg.norm(steps, axis=1)
    usual = np.argsort(gaps)[(len(gaps) - 1) // 2]
    errors = np.linalg.norm(steps - steps[usual], axis=1)
    if errors[worst := errors.argmax()] > _GAP_TOLERANCE * gaps[usual]:
        raise InputError(
            f"a slice is missing, or they are unevenly spaced: {slices[worst].name} and "
            f"{slices[worst + 1].name} are {gaps[worst]:.4g} mm apart, and others {gaps[usual]:.4g}"
        )


def _affine(slices: list[_Plane], header: Any) -> tuple[Floats, bool, str]:
    """Return NIfTI's affine, whether it places the voxels, and the axes whose spacing is known."""
    first, last = slices[0], slices[-1]
    measures = _frame_tags(header, 0, "PixelMeasuresSequence")
    gap = abs(float(measures.get("SpacingBetweenSlices") or 0))
    sizes = [*(first.pixel_size or (1, 1)), gap or float(measures.get("SliceThickness") or 1)]
    known = "xy" * bool(first.pixel_size) + "z" * bool(gap or first.directions is not None)
    affine = np.diag([*sizes, 1.0])
    if first.directions is None:
        return affine, False, known
    affine[:3, :3] = np.transpose([*first.directions, np.cross(*first.directions)]) * sizes
    affine[:3, 3] = first.position
    if len(slices) > 1:  # With a tilted gantry, this is not at right angles to the slices.
        affine[:3, 2] = (last.position - first.position) / (len(slices) - 1)
    return _TO_NIFTI @ affine, True, known


def _pixels(planes: list[_Plane], are_several: bool) -> tuple[Array, Array | None]:
    """Return the planes' (n, H, W, C) rescaled values, and the mask of any padding."""
    places = {(plane.path, plane.frame): number for number, plane in enumerate(planes)}
    values: Any = None
    missing = None
    for path in dict.fromkeys(plane.path for plane in planes):
        with _reading(path, are_several):
            dataset = pydicom.dcmread(path)
            for frame, stored in enumerate(decoded_frames(dataset)):
                plane = np.atleast_3d(_rescaled(stored, dataset, frame))
                if values is None:
                    values = np.empty((len(planes), *plane.shape), plane.dtype)
                values = values.astype(np.result_type(values, plane), copy=False)
                values[places[path, frame]] = plane
                if (padding := _padding(stored, dataset)) is not None:
                    missing = np.zeros(values.shape[:-1], bool) if missing is None else missing
                    missing[places[path, frame]] = padding
    return values, missing


def _rescaled(stored: Array, dataset: Any, frame: int) -> Array:
    """Return a frame's colours, or its values in the modality's unit, such as Hounsfield's."""
    stored = stored.astype(stored.dtype.newbyteorder("="), copy=False)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return np.asarray(apply_color_lut(stored, dataset))[..., :3]
    if stored.ndim == 3:
        return stored
    values = apply_modality_lut(
        stored, _frame_tags(dataset, frame, "PixelValueTransformationSequence")
    )
    if scale := dataset.get("DoseGridScaling"):
        values = values * float(scale)
    if values.dtype == stored.dtype or np.array_equal(values, stored):
        return np.asarray(values, stored.dtype)
    with np.errstate(invalid="ignore"):
        short = values.astype(np.int16)
    return np.asarray(short if np.array_equal(short, values) else values.astype(np.float32))


def _padding(stored: Array, dataset: Any) -> Array | None:
    """Return the mask of the pixels that only fill up the rectangle, if there are any."""
    value = dataset.get("PixelPaddingValue")
    if not isinstance(value, int) or stored.ndim > 2:
        return None
    limit = dataset.get("PixelPaddingRangeLimit")
    # Files often give a negative value as unsigned.
    ends = np.array([value, limit if isinstance(limit, int) else value]).astype(stored.dtype)
    padding = (ends.min() <= stored) & (stored <= ends.max())
    return np.asarray(padding) if padding.any() else None
