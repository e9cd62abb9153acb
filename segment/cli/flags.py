"""Command-line flags, made from the option classes that the library uses."""

from collections.abc import Callable, Container
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import click

from segment.cli.help import SectionedCommand
from segment.io.suffixes import is_image_name
from segment.options import ImageOptions, OutputOptions, RegionOptions

Command = TypeVar("Command", bound=Callable[..., Any])

CONTEXT = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def command(function: Callable[..., Any]) -> click.Command:
    """Each needs its own decorator, because click's keeps the first docstring that it meets."""
    decorate = click.command(cls=SectionedCommand, context_settings=CONTEXT, no_args_is_help=True)
    return decorate(function)


def _count_or_word(text: str) -> int | str:
    return int(text) if text.lstrip("-").isdecimal() else text


def _axis(text: str) -> int | str | None:
    return None if text.lower() == "none" else _count_or_word(text)


_KINDS: dict[object, dict[str, Any]] = {
    bool: {"is_flag": True},
    int: {"type": int, "metavar": "N", "show_default": True},
    float: {"type": float, "metavar": "X", "show_default": True},
    str: {},
    "count": {"type": _count_or_word, "metavar": "N|auto"},
    "axis": {"type": _axis, "metavar": "N|none"},
    "length": {"metavar": "S"},
    "list": {"metavar": "N,N-N"},
    "box": {"metavar": "L,T,R,B"},
    "points": {"multiple": True, "metavar": "X,Y"},
    "pair": {"metavar": "LOW,HIGH"},
    "file": {"type": click.Path(exists=True, resolve_path=True)},
    "items": {"multiple": True, "metavar": "ITEM"},
}


def flags_for(*classes: Any, without: Container[str] = ()) -> Callable[[Command], Command]:
    def decorate(function: Command) -> Command:
        wanted = [
            field for group in classes for field in fields(group) if field.name not in without
        ]
        for field in wanted:
            kind = field.metadata["kind"]
            settings = _KINDS[kind] if kind in _KINDS else _choice_of(kind)
            names = field.metadata["flag"], field.name
            flag = click.option(
                *names, default=field.default, help=field.metadata["meaning"], **settings
            )
            function = flag(function)
        return function

    return decorate


def _choice_of(words: tuple[str, ...]) -> dict[str, Any]:
    return {"type": click.Choice(words), "show_default": True}


def flag_of(keyword: str) -> str:
    groups = ImageOptions, RegionOptions, OutputOptions
    flags = {field.name: field.metadata["flag"] for group in groups for field in fields(group)}
    return str(flags.get(keyword, f"--{keyword}"))


def _output_folder(context: click.Context, flag: click.Parameter, text: str) -> Path:
    path = Path(text)
    is_file_name = is_image_name(path.name) or path.suffix.lower() in (".csv", ".json", ".xlsx")
    if is_file_name and not (text.endswith(("/", "\\")) or path.is_dir()):
        raise click.UsageError(
            "-o takes a folder, not a file: -o out writes several files into out/<name>/. "
            f"For a folder of this name, give -o {text}/."
        )
    click.Path(file_okay=False).convert(text, flag, context)
    return path


inputs_argument = click.argument(
    "inputs",
    metavar="INPUT...",
    nargs=-1,
    required=True,
    type=click.Path(path_type=Path, readable=False),
)
output_flag = click.option(
    "-o",
    "--output",
    callback=_output_folder,
    default="outputs",
    metavar="DIR",
    help="Where result folders go.  [default: outputs]",
)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON, one line an input.")
show_flag = click.option("--show", is_flag=True, help="Open a window on the result.")
jobs_flag = click.option(
    "--jobs", type=click.IntRange(1), metavar="N", help="Images at a time.  [default: all cores]"
)
stack_flag = click.option(
    "--stack", is_flag=True, help="A folder's images are one volume's slices."
)
dask_flag = click.option("--dask", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
resume_flag = click.option("--resume", is_flag=True, help="Skip what an equal run has finished.")
