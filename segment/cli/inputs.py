"""Finding a command's input images, their marks, and a result folder for each."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from segment.errors import InputError, OptionError
from segment.io.folder import MANIFEST, ResultFolder
from segment.io.suffixes import (
    is_image_file,
    is_image_name,
    is_stored_name,
    is_zarr,
    may_be_image_name,
    stem_of,
)
from segment.notices import counted, notify

_MAX_EXAMPLES = 10


class Input(NamedTuple):
    """An image file, a folder of slices, or the first of several files that are one image."""

    path: Path
    place: Path  # Where its results belong below the output folder, before any suffix
    files: tuple[Path, ...] = ()  # All those files


def file_input(path: Path) -> Input:
    return Input(path, Path(stem_of(path.name).strip(".") or "input"))


def find_images(
    paths: Sequence[Path], as_stacks: bool = False
) -> tuple[list[Input], list[InputError]]:
    """Return the inputs that `paths` name, each once, and an error for each unsearchable folder.

    Folders are searched recursively. With `as_stacks`, each folder that holds images is one input,
    and so are all the files that are named.
    """
    found: dict[str, Input] = {}
    problems: list[InputError] = []
    planes = (path for path in paths if not (is_folder(path) or is_stored_name(path)))
    named = tuple(planes) if as_stacks else ()
    for path in paths:
        if is_folder(path) and not is_zarr(path):
            inputs = list(_inputs_below(path, as_stacks, problems))
            if not inputs:
                problems.append(
                    InputError(f"{path}: no images here, apart from any result folders")
                )
        elif len(named) > 1 and path in named:
            inputs = [Input(named[0], Path(f"{file_input(named[0]).place}-stack"), named)]
        else:
            inputs = [file_input(path)]
        for item in inputs:
            found.setdefault(os.path.normpath(item.path.absolute()), item)
    return list(found.values()), problems


def _inputs_below(folder: Path, as_stacks: bool, problems: list[InputError]) -> Iterator[Input]:
    """Yield the input that each image under `folder` is, or is a plane of."""
    place = Path(Path(os.path.normpath(folder.absolute())).name)
    for file in images_below(folder, problems):
        parent = place / file.parent.relative_to(folder)
        if as_stacks and not is_stored_name(file):
            yield Input(file.parent, parent)
        else:
            yield Input(file, parent / stem_of(file.name))


def images_below(folder: Path, problems: list[InputError]) -> Iterator[Path]:
    """Yield the images under `folder` in name order, skipping hidden files and earlier results.

    Errors are appended to `problems`.
    """

    def note(error: OSError) -> None:
        problems.append(InputError(f"{error.filename}: {error.strerror}"))

    visited, saved, skipped = set(), set[Path](), list[Path]()
    for parent, folders, names in os.walk(folder, onerror=note, followlinks=True):
        real = os.path.realpath(parent)
        results = ResultFolder(Path(parent))
        if real in visited or (MANIFEST in names and results.is_commands()):
            folders.clear()
            continue
        visited.add(real)
        if MANIFEST in names:
            saved.update(Path(parent, name) for name in results.files.listed())
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        zarrs = {name for name in folders if is_zarr(Path(parent, name))}
        folders[:] = [name for name in folders if name not in zarrs]
        for name in sorted([*names, *zarrs]):
            path = Path(parent, name)
            if name.startswith(".") or path in saved or (name not in zarrs and _is_special(path)):
                continue
            if name in zarrs or is_image_file(path):
                yield path
            elif may_be_image_name(name):
                skipped.append(path)
    if skipped:
        # One of each kind comes first, so that a thousand raw photos do not hide a video.
        kinds = {path.suffix.lower(): path for path in reversed(skipped)}
        examples = list(dict.fromkeys([*sorted(kinds.values()), *skipped]))[:_MAX_EXAMPLES]
        listed = ", ".join(map(str, sorted(examples)))
        files = counted(len(skipped), "file")
        notify(f"skipped {files} with no known image suffix, such as {listed}")


def result_folders(
    inputs: Sequence[Input], root: Path, suffix: str = "", others: Iterable[Path] = ()
) -> Iterator[Path]:
    """Yield a result folder under `root` for each input.

    Each is either unused or holds that input's earlier results. None contains an input, or one of
    the `others` that the run reads.
    """
    # Names are compared as a file system that ignores case would.
    taken = {str(parent).casefold() for item in inputs for parent in item.place.parents}
    read = chain((item.path for item in inputs), others)
    input_parents = {parent for path in read for parent in _real(path).parents}
    for item in inputs:
        stem = f"{item.place}{suffix}"
        kind = item.path.suffix.lower().replace(".", "-")
        for name in chain([stem, stem + kind], (f"{stem}-{number}" for number in count(2))):
            folder = ResultFolder(root / name, item.path)
            is_taken = name.casefold() in taken or _real(folder.path) in input_parents
            # In this order, because another run on this input may fill the folder meanwhile.
            if not is_taken and (_is_free(folder.path) or folder.is_own()):
                taken.add(name.casefold())
                yield folder.path
                break


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112, as `Path.is_dir` raises on what it may not look at


def _is_special(path: Path) -> bool:
    """Return whether `path` is a pipe, a device or the like, which could block a reader."""
    try:
        return not stat.S_ISREG(path.stat().st_mode)
    except OSError:  # Reading it will say what is wrong.
        return False


def _real(path: Path) -> Path:
    """Return `path` with links resolved. `Path.resolve` would raise on a link that loops."""
    return Path(os.path.realpath(path))


def _is_free(path: Path) -> bool:
    """Return whether `path` is absent, or is a folder with no manifest and no images.

    A manifest written among a user's images would hide them from later runs.
    """
    if not os.path.lexists(path):
        return True
    is_plain = is_folder(path) and not os.path.lexists(path / MANIFEST)
    return is_plain and not any(is_image_name(file.name) for file in path.rglob("*"))


def pair_marks(inputs: list[Input], marks: Path) -> dict[Path, Path | None]:
    """Return the marks file of each image, or None for an image without one.

    `marks` is one file for one image, or a folder of files with the same names as the images.
    """
    paths = [item.path for item in inputs if not item.path.resolve().is_relative_to(marks)]
    if not is_folder(marks):
        if len(paths) > 1:
            problem = "is one file for several images; give a folder of files named as they are"
            raise OptionError("marks", problem)
        return dict.fromkeys(paths, marks)
    problems: list[InputError] = []
    files = list(images_below(marks, problems))
    if problems or not files:
        raise problems[0] if problems else InputError(f"{marks}: no marks here")
    if len(paths) == 1 and is_folder(paths[0]) and len(files) > 1:
        return {paths[0]: marks}  # The slices of one stack's marks

    by_name = defaultdict(list)
    for path in paths:
        by_name[_name_of(path)].append(path)
    pairs: dict[Path, Path | None] = dict.fromkeys(paths)
    for file in files:
        image = _image_for(file, marks, by_name[_name_of(file)])
        if pairs[image]:
            raise InputError(f"{pairs[image]} and {file} are both marks for {image}; keep one")
        pairs[image] = file
    return pairs


def _image_for(file: Path, marks: Path, namesakes: list[Path]) -> Path:
    """Return the image that a marks file belongs to. Subfolders decide among equal names."""
    folders = file.parent.relative_to(marks).parts
    if len(namesakes) > 1 and folders:
        namesakes = [path for path in namesakes if path.parent.parts[-len(folders) :] == folders]
    if not namesakes:
        raise InputError(f"{file} is named after none of the images; name it as its image is")
    if len(namesakes) > 1:
        raise InputError(f"{file} could mark {namesakes[0]} or {namesakes[1]}; rename one of them")
    return namesakes[0]


def _name_of(path: Path) -> str:
    return path.name if is_folder(path) else stem_of(path.name)
