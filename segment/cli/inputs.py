"""Finding the images that a command names, and a result folder for each."""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from segment.errors import InputError
from segment.io.folder import MANIFEST, ResultFolder
from segment.io.suffixes import is_image_name, stem_of


class Input(NamedTuple):
    path: Path
    place: Path  # Where its results belong below the output folder, before any suffix


def file_input(path: Path) -> Input:
    return Input(path, Path(stem_of(path.name).strip(".") or "input"))


def find_images(
    paths: Sequence[Path], as_stacks: bool = False
) -> tuple[list[Input], list[InputError]]:
    """Each file as it is named and each folder's images, once; and what could not be searched.

    With `as_stacks`, each folder that holds images is one input.
    """
    found: dict[str, Input] = {}
    problems: list[InputError] = []
    for path in paths:
        if is_folder(path):
            place = Path(Path(os.path.normpath(path.absolute())).name)
            images = list(images_below(path, problems))
            if as_stacks:
                folders = dict.fromkeys(file.parent for file in images)
                inputs = [Input(folder, place / folder.relative_to(path)) for folder in folders]
            else:
                inputs = [
                    Input(file, place / file.parent.relative_to(path) / stem_of(file.name))
                    for file in images
                ]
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
            is_image = not name.startswith(".") and is_image_name(name)
            if is_image and path not in saved and not _is_special(path):
                yield path


def result_folders(
    inputs: Sequence[Input], root: Path, ending: str = "", others: Iterable[Path] = ()
) -> Iterator[Path]:
    """A folder for each input that is its own or free, and holds none of the files being read."""
    # Names are compared as a file system that ignores case would.
    taken = {str(parent).casefold() for item in inputs for parent in item.place.parents}
    read = chain((item.path for item in inputs), others)
    holding_inputs = {parent for path in read for parent in _real(path).parents}
    for item in inputs:
        stem = f"{item.place}{ending}"
        kind = item.path.suffix.lower().replace(".", "-")
        for name in chain([stem, stem + kind], (f"{stem}-{number}" for number in count(2))):
            folder = ResultFolder(root / name, item.path)
            is_wanted = name.casefold() in taken or _real(folder.path) in holding_inputs
            # In this order, because another run on this input may fill the folder meanwhile.
            if not is_wanted and (_is_free(folder.path) or folder.is_own()):
                taken.add(name.casefold())
                yield folder.path
                break


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112, as `Path.is_dir` raises on what it may not look at


def _is_special(path: Path) -> bool:
    """Reading a pipe or a device could wait for ever."""
    try:
        return not stat.S_ISREG(path.stat().st_mode)
    except OSError:  # Reading it will say what is wrong.
        return False


def _real(path: Path) -> Path:
    """`Path.resolve` would raise on a link that loops."""
    return Path(os.path.realpath(path))


def _is_free(path: Path) -> bool:
    """A manifest would hide a folder's images from later runs, so those folders are left alone."""
    if not os.path.lexists(path):
        return True
    is_plain = is_folder(path) and not os.path.lexists(path / MANIFEST)
    return is_plain and not any(is_image_name(file.name) for file in path.rglob("*"))
