"""Recognising image files and their sidecars by name. A format is decided from the content."""

import os
from pathlib import Path, PurePath

_SUFFIXES = tuple(
    ".avif .bmp .btf .gif .heic .heif .hif .j2k .jfif .jp2 .jpe .jpeg .jpg .mpo "
    ".lsm .nii .nii.gz .pbm .pgm .png .pnm .ppm .stk .svs .tif .tiff .webp".split()
)
_COMPANION_SUFFIXES = tuple(
    ".aae .csv .db .geojson .html .ini .j2w .jgw .json .log .md .msk .ovr .pgw .prj .py .tab .tfw "
    ".tsv .txt .wld .xlsx .xml .xmp .yaml .yml".split()
)


def is_image_name(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def may_be_image_name(name: str) -> bool:
    """Return whether a name is not that of a text, a table or a sidecar, as lie among images."""
    return PurePath(name).suffix.lower() not in _COMPANION_SUFFIXES


def stem_of(name: str) -> str:
    """Return the name without its suffix, which has two parts in brain.nii.gz."""
    return PurePath(name[:-3] if name.lower().endswith(".nii.gz") else name).stem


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
