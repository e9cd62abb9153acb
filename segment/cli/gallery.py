"""Gathering one picture of each result under its photo's name, with contact sheets of them all."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, count
from pathlib import Path

from segment.cli.console import printable
from segment.cli.inputs import Input, result_folders
from segment.io.folder import ResultFolder
from segment.io.pictures import png_writer
from segment.io.suffixes import stem_of
from segment.io.writing import bytes_writer
from segment.plot.sheet import sheet_of_files

_PER_SHEET = 48


def gather_pictures(
    picture: str, done: Sequence[tuple[Path, Path]], inputs: Sequence[Input], root: Path
) -> Path | None:
    """Copy the file `picture` of each (source, result folder) into one folder, and return that.

    The cutout.png files of shop/ go to shop-cutouts/, and those of separate files to cutouts/.
    """
    files = {source: folder / picture for source, folder in done if (folder / picture).is_file()}
    if not files:
        return None
    places = {item.path: item.place for item in inputs}
    top = Path(os.path.commonpath([place.parent for place in places.values()])).parts[:1]
    name = "-".join([*top, f"{stem_of(picture).removeprefix('selection-')}s"])
    # What the folder is made from tells it from another run's, which is left alone.
    source = Path(os.path.commonpath([path.absolute().parent for path in places]))
    (folder,) = result_folders([Input(source, Path(name))], root, others=places)

    pages = range(0, len(files), _PER_SHEET)
    sheets = [f"contact-sheet{f'-{n}' * (n > 1)}.png" for n in range(1, len(pages) + 1)]
    names = _distinct([(places[path].relative_to(*top or "."), path) for path in files], sheets)
    named = list(zip(names, files.values(), strict=True))
    writers = {name: bytes_writer(file.read_bytes) for name, file in named}
    captioned = [(printable(name.removesuffix(".png")), file) for name, file in named]
    for sheet, first in zip(sheets, pages, strict=True):
        writers[sheet] = png_writer(partial(sheet_of_files, captioned[first : first + _PER_SHEET]))
    ResultFolder(folder, source).write(writers, {}, {}, inputs=list(places))
    return folder


def _distinct(wanted: Sequence[tuple[Path, Path]], reserved: Sequence[str]) -> Iterator[str]:
    """Yield a PNG's name for each (place, source). A second mug.* is mug-jpg.png or mug-2.png."""
    taken = set(reserved)
    for place, source in wanted:
        endings = chain(["", source.suffix.replace(".", "-")], (f"-{n}" for n in count(2)))
        names = (f"{place.as_posix()}{ending}.png" for ending in endings)
        name = next(name for name in names if name.casefold() not in taken)
        taken.add(name.casefold())
        yield name
