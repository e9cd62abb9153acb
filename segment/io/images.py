"""Reading an image file of any format, or a folder of slices, as a `Raster`."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import UnidentifiedImageError

from segment.errors import InputError, SegmentError, require_extra
from segment.io.maps import read_map
from segment.io.photos import HEIF_BRANDS, read_photo
from segment.io.raster import RAW_PHOTO, TRUNCATED, DecodeOptions, Raster, is_too_large, mask_limit
from segment.io.stacking import joined, natural_order, with_stack_axis
from segment.io.stored import SLIDE, VIDEO, ZARR, StoredImage
from segment.io.suffixes import is_dicom, is_image_file, is_stored_name, is_zarr, sidecars_of
from segment.notices import quietly

logging.getLogger("imagecodecs").addHandler(logging.NullHandler())

_HEAD_BYTES = 4096
_GZIP_MAGIC = b"\x1f\x8b"
_TIFF_MAGIC = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_JPEG2000_MAGIC = b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51"
_MOVIE_BOXES = b"ftyp", b"moov", b"mdat", b"wide", b"free"
_RAW_MAGIC = b"II*\0\x10\0\0\0CR", b"\0\0\0\x18ftypcrx", b"IIRO", b"IIRS", b"IIU\0", b"FUJIFILM"


def read_image(path: Path, options: DecodeOptions) -> Raster:
    """Return the image in a file or in a folder of planes, in memory."""
    with _explaining_damage():
        if path.is_dir() and not is_zarr(path):
            return _read_folder(path, options)
        return with_stack_axis(_read_file(path, options), options.stack_axis)


def stored_kind(path: Path, max_pixels: int) -> str | None:
    """Return "a video", "an OME-Zarr" or "a slide" for what is read by chunks, or else None."""
    with _explaining_damage():
        if path.is_dir():
            return ZARR if is_zarr(path) else None
        if not path.is_file():  # A pipe's first bytes could not be read again.
            return None
        head = _head(path)
        if _is_dicom(head) or head.startswith(_RAW_MAGIC):
            return None
        if head.startswith(_TIFF_MAGIC):
            from segment.io.tiff import is_slide

            return SLIDE if is_slide(path, max_pixels) else None
        return VIDEO if _demuxer_of(head) else None


def open_stored(path: Path, kind: str, options: DecodeOptions) -> StoredImage:
    """Return the image of a kind that `stored_kind` gave, without reading its pixels."""
    require_extra(f"reading {kind}", "video" if kind == VIDEO else "zarr")
    with _explaining_damage():
        if kind == VIDEO:
            from segment.io.video import Video

            return Video(path.absolute(), _demuxer_of(_head(path)) or "", options)
        from segment.io.ngff import OmeZarr
        from segment.io.slides import Slide

        return (OmeZarr if kind == ZARR else Slide)(path.absolute(), options)


@contextmanager
def _explaining_damage() -> Iterator[None]:
    try:
        yield
    except (SegmentError, MemoryError, Warning):
        raise
    except UnidentifiedImageError:
        raise InputError(
            "not a JPEG, PNG, WebP, AVIF, HEIC, GIF, BMP, PNM, JPEG 2000, TIFF or NIfTI image, "
            "nor DICOM or a video in MP4, MOV, AVI, WebM or MKV"
        ) from None
    except EOFError:
        raise InputError(TRUNCATED) from None
    except Exception as error:  # Decoders report a damaged file with every kind of exception.
        cause, detail = getattr(error, "strerror", None), " ".join(str(error).split())[:200]
        raise InputError(cause or f"the image is damaged ({detail}); export it again") from error


def read_files(paths: Sequence[Path], options: DecodeOptions) -> Raster:
    """Return the files as the planes or bands of one image: in the order given, unless DICOM."""
    if options.stack_axis != "bands" and (scans := list(filter(is_dicom, paths))):
        if others := set(paths) - set(scans):
            raise InputError(
                f"{min(others).name} is among DICOM files, but is none; move or mend it"
            )
        return _read_dicom(paths, options)

    def read(number: int) -> Raster:
        try:
            return read_image(paths[number], options._replace(stack_axis=None))
        except InputError as error:
            raise InputError(f"{paths[number].name}: {error}") from error

    return joined([path.name for path in paths], read, options)


def _read_file(path: Path, options: DecodeOptions) -> Raster:
    """Return the image in a file, whose format is told from its first bytes."""
    head = b"" if path.is_dir() else _head(path)
    if _is_dicom(head):  # Its first bytes are free, and some files make them a TIFF's.
        return _read_dicom([path], options)
    if head.startswith(_RAW_MAGIC):
        raise InputError(RAW_PHOTO)
    if kind := ZARR if path.is_dir() else _demuxer_of(head) and VIDEO:
        return open_stored(path, kind, options).raster(options.max_pixels)
    return _with_mask_file(_read_picture(path, head, options), path, options)


def _read_picture(path: Path, head: bytes, options: DecodeOptions) -> Raster:
    if not head:
        raise InputError("the file is empty")
    if head.startswith(_TIFF_MAGIC):
        from segment.io.tiff import read_tiff

        return read_tiff(path, options)
    if head.startswith(_JPEG2000_MAGIC):
        from segment.io.jpeg2000 import read_jpeg2000

        return read_jpeg2000(path, options)
    if head.startswith(_GZIP_MAGIC) or b"n+1\0" in head[344:348] or b"n+2\0" in head[4:8]:
        from segment.io.nifti import read_nifti

        return read_nifti(path, head.startswith(_GZIP_MAGIC), options)
    if options.stack_axis:
        from segment.io.animations import read_frames

        if animation := read_frames(path, options):
            return animation
    return _read_placed_photo(path, head, options)


def _read_placed_photo(path: Path, head: bytes, options: DecodeOptions) -> Raster:
    """Return a photo, with the position and nodata from any sidecar files."""
    raster, orientation = read_photo(path, head, options)
    geometry, nodata = read_map(path, raster.values, orientation=orientation)
    raster = raster._replace(geometry=geometry._replace(dpi=raster.geometry.dpi))
    if nodata is None:
        return raster
    with quietly():  # Nodata is a stored number, from before any palette or colour profile.
        stored = read_photo(path, head, options._replace(as_stored=True))[0].values
    return raster._replace(
        missing=(stored[..., : len(nodata)] == nodata[: stored.shape[2]]).all(-1)
    )


def _read_folder(folder: Path, options: DecodeOptions) -> Raster:
    files = [path for path in folder.iterdir() if path.name[0] != "." and not path.is_dir()]
    images = [path for path in files if is_image_file(path) and not is_stored_name(path)]
    if not images:
        raise InputError("the folder has no images")
    return read_files(sorted(images, key=natural_order), options)


def _read_dicom(paths: Sequence[Path], options: DecodeOptions) -> Raster:
    require_extra("reading DICOM", "dicom")
    from segment.io.dicom import read_dicom

    with _explaining_damage():
        return read_dicom(paths, options)


def _demuxer_of(head: bytes) -> str | None:
    """Return FFmpeg's name for the video container that starts so, if it is one."""
    if head.startswith(b"\x1a\x45\xdf\xa3"):
        return "matroska"
    if head.startswith(b"RIFF") and head[8:12] == b"AVI ":
        return "avi"
    is_picture = head[8:12] in (*HEIF_BRANDS, b"avif", b"avis") or b"avif" in head[:64]
    return "mov" if head[4:8] in _MOVIE_BOXES and not is_picture else None


def _is_dicom(head: bytes) -> bool:
    return head[128:132] == b"DICM"


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _with_mask_file(raster: Raster, path: Path, options: DecodeOptions) -> Raster:
    """Return the raster with the mask from any GDAL sidecar file, such as a.tif.msk for a.tif."""
    if not (mask_path := sidecars_of(path).get("msk")):
        return raster
    try:
        limit = min(options.max_pixels, mask_limit(raster.values[..., 0].size))
        mask = read_image(mask_path, DecodeOptions(limit, as_stored=True)).values
        if mask.shape[:-1] != raster.values.shape[:-1]:
            raise InputError("it is not of the image's size")
    except InputError as error:
        cause = "it is far larger than the image" if is_too_large(error) else error
        raise InputError(f"its mask {mask_path.name} cannot be used: {cause}") from None
    missing = np.asarray(~mask.any(axis=-1))
    return raster._replace(missing=missing if raster.missing is None else missing | raster.missing)
