"""Finding the images that a command names, and a result folder for each."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from segment.errors import InputError
from segment.io.folder import MANIFEST, ResultFolder

IMAGE_SUFFIXES = frozenset(
    ".avif .bmp .btf .gif .heic .heif .hif .jfif .jpe .jpeg .jpg .mpo "
    ".pbm .pgm .png .ppm .tif .tiff .webp".split()
)


class Input(NamedTuple):
    path: Path
    place: Path  # Where its results belong below the output folder, before any suffix


def file_input(path: Path) -> Input:
    return Input(path, Path(path.stem.strip(".") or "input"))


def find_images(paths: Sequence[Path]) -> tuple[list[Input], list[InputError]]:
    """Each file as it is named and each folder's images, once; and what could not be searched."""
    found: dict[str, Input] = {}
    problems: list[InputError] = []
    for path in paths:
        if path.is_dir():
            name = Path(os.path.normpath(path.absolute())).name
            images = list(images_below(path, problems))
            inputs = [Input(file, name / file.relative_to(path).with_suffix("")) for file in images]
            if not inputs:
                problems.append(
                    InputError(f"{path}: no images here, apart from any result folders")
                )
        else:
            inputs = [file_input(path)]
        for item in inputs:
            found.setdefault(os.path.normpath(item.path.absolute()), item)
    return list(found.values()), problems


def images_below(folder: Path, problems: list[InputError]) -> Iterator[Path]:
    """In name order, passing over hidden names and our own results."""

    def note(error: OSError) -> None:
        problems.append(InputError(f"{error.filename}: {error.strerror}"))

    visited, saved = set(), set[Path]()
    for parent, folders, names in os.walk(folder, onerror=note, followlinks=True):
        real = os.path.realpath(parent)
        results = ResultFolder(Path(parent))
        if real in visited or (MANIFEST in names and results.is_commands()):
            folders.clear()
            continue
        visited.add(real)
        if MANIFEST in names:
            saved.update(Path(parent, name) for name in results.listed())
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            path = Path(parent, name)
            is_image = not name.startswith(".") and path.suffix.lower() in IMAGE_SUFFIXES
            if is_image and path not in saved:
                yield path


def result_folders(
    inputs: Sequence[Input], root: Path, ending: str = "", others: Iterable[Path] = ()
) -> Iterator[Path]:
    """A folder for each input that is its own or free, and holds none of the files being read."""
    # Names are compared as a file system that ignores case would.
    taken = {str(parent).casefold() for item in inputs for parent in item.place.parents}
    read = chain((item.path for item in inputs), others)
    holding_inputs = {parent for path in read for parent in path.resolve().parents}
    for item in inputs:
        stem = f"{item.place}{ending}"
        kind = item.path.suffix.lower().replace(".", "-")
        for name in chain([stem, stem + kind], (f"{stem}-{number}" for number in count(2))):
            folder = ResultFolder(root / name, item.path)
            is_wanted = name.casefold() in taken or folder.path.resolve() in holding_inputs
            if not is_wanted and (folder.is_own() or _is_free(folder.path)):
                taken.add(name.casefold())
                yield folder.path
                break


def _is_free(path: Path) -> bool:
    """A manifest would hide a folder's images from later runs, so those folders are left alone."""
    if not os.path.lexists(path):
        return True
    is_plain = path.is_dir() and not (path / MANIFEST).exists()
    return is_plain and not any(file.suffix.lower() in IMAGE_SUFFIXES for file in path.rglob("*"))
