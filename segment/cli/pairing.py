"""Which marks belong to which image, when a model is fitted to several."""

from collections import defaultdict
from pathlib import Path

from segment.cli.inputs import Input, images_below, is_folder
from segment.errors import InputError, OptionError
from segment.io.suffixes import stem_of


def pair_marks(inputs: list[Input], marks: Path) -> dict[Path, Path | None]:
    """Each image with its marks: one file for one image, or files named as their images are."""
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
    """Among images of the same name, the subfolders decide."""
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
