"""Recognising image files and their sidecars by name. A format is decided from the content."""

import os
from contextlib import suppress
from pathlib import Path, PurePath

# Videos, OME-Zarr and slides
_STORED = tuple(".avi .m4v .mkv .mov .mp4 .webm .zarr .bif .ndpi .qptiff .scn .svs".split())
_SUFFIXES = _STORED + tuple(
    ".avif .bmp .btf .dcm .dicom .gif .heic .heif .hif .ima .j2k .jfif .jp2 .jpe .jpeg .jpg .mpo "
    ".lsm .nii .nii.gz .pbm .pgm .png .pnm .ppm .stk .tif .tiff .webp".split()
)
_COMPANION_SUFFIXES = tuple(
    ".aae .csv .db .geojson .html .ini .j2w .jgw .json .log .md .msk .ovr .pgw .prj .py .tab .tfw "
    ".tsv .txt .wld .xlsx .xml .xmp .yaml .yml".split()
)
_ZARR_SIGNS = "zarr.json", ".zgroup", ".zarray"


def is_image_name(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def may_be_image_name(name: str) -> bool:
    """Return whether a name is not that of a text, a table or a sidecar, as lie among images."""
    return PurePath(name).suffix.lower() not in _COMPANION_SUFFIXES


def is_image_file(path: Path) -> bool:
    """Return whether a file's name is an image's, or it has no such suffix and is DICOM."""
    if is_image_name(path.name):
        return True
    # Scanners name their files IM0001, or by a number with dots.
    is_bare = (not path.suffix or path.suffix[1:].isdecimal()) and path.name.upper() != "DICOMDIR"
    return is_bare and is_dicom(path)


def is_dicom(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(132)[128:] == b"DICM"
    return False


def is_zarr(path: Path) -> bool:
    return any(os.path.isfile(path / name) for name in _ZARR_SIGNS)  # noqa: PTH113


def is_stored_name(path: Path) -> bool:
    """Return whether a path is that of a video, a slide or a Zarr, which are read by chunks."""
    return path.name.lower().endswith(_STORED) or is_zarr(path)


def stem_of(name: str) -> str:
    """Return the name without its suffix, which has two parts in brain.nii.gz and a.ome.zarr."""
    has_two = name.lower().endswith((".nii.gz", ".ome.zarr"))
    return PurePath(PurePath(name).stem if has_two else name).stem


def sidecars_of(image: Path) -> dict[str, Path]:
    """Return the world file, MapInfo table, .aux.xml and mask beside an image, by their kind."""
    stem, suffix = image.stem, image.suffix.lower()
    worlds = [f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w"] if suffix else []
    names = {
        "wld": (stem, [*worlds, ".wld"]),
        "tab": (stem, [".tab"]),
        "aux.xml": (image.name, [".aux.xml"]),
        "msk": (image.name, [".msk"]),
    }
    found = {}
    for kind, (start, endings) in names.items():
        cases = (start + case for ending in endings for case in (ending, ending.upper()))
        if path := next(filter(os.path.isfile, map(image.with_name, cases)), None):
            found[kind] = path
    return found
