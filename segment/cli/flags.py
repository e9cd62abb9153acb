"""The command-line flags, made from the library's option classes, and their layout in --help."""

from collections.abc import Callable, Container
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import click

from segment.io.suffixes import is_image_name
from segment.keywords import as_numbers
from segment.options import ImageOptions, OutputOptions, PaletteOptions, RegionOptions

Command = TypeVar("Command", bound=Callable[..., Any])

CONTEXT = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
DEFAULT_OUTPUT = "outputs"
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

# The headings of --help, most used first, and the options under each
SECTIONS = {
    "What to keep": "box keep drop",
    "The picture": "crop background",
    "Common": (
        "n_clusters n_colors n_regions superpixels features find select marks overlay show "
        "output model"
    ),
    "Better labels": (
        "smooth texture semantic flatten min_size merge color_space position_weight colors"
    ),
    "Selections": "invert largest fill_holes fill_slices objects split diameter edge",
    "More files": "gif figure frames fps view masks ids probabilities svg geojson as_json",
    "What the table is": "columns ignore classes header decimal sheet",
    "What the data is": (
        "mask stack stack_axis channel_axis bands value_range nodata alpha spacing z_spacing unit "
        "max_pixels"
    ),
    "The fit": "init n_init max_iter tol empty standardize rng",
    "The run": "jobs threads resume dask version help",
}
_BRIEF_SECTIONS = "What to keep", "The picture", "Common", "What the table is"


class SectionedCommand(click.Command):
    """A command whose --help groups the flags under headings, and whose -h shows the first few."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["is_brief"] = "--help" not in args
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = {flag.name: flag.get_help_record(ctx) for flag in self.get_params(ctx)}
        is_brief = ctx.meta.get("is_brief")
        for title in _BRIEF_SECTIONS if is_brief else SECTIONS:
            if listed := [row for name in SECTIONS[title].split() if (row := rows.get(name))]:
                with formatter.section(title):
                    formatter.write_dl(listed)
        if is_brief:
            formatter.write(f"\n{ctx.command_path} --help lists every option.\n")


def command(function: Callable[..., Any]) -> click.Command:
    """Return `function` as a command with sectioned help.

    The decorator is made anew each time, because click's keeps the first docstring that it meets.
    """
    decorate = click.command(cls=SectionedCommand, context_settings=CONTEXT, no_args_is_help=True)
    return decorate(function)


def _count_or_word(text: str) -> int | str:
    return int(text) if text.lstrip("-").isdecimal() else text


def _axis(text: str) -> int | str | None:
    return None if text.lower() == "none" else _count_or_word(text)


def _start(text: str) -> str | tuple[tuple[float, ...], ...]:
    """Return the name of a strategy, or the centres in a text such as '0,0,0 1,1,1'."""
    rows = tuple(tuple(as_numbers(word)) for word in text.split())
    return rows if rows and all(rows) else text


# The arguments of `click.option` for each kind of option
_KINDS: dict[object, dict[str, Any]] = {
    bool: {"is_flag": True},
    int: {"type": int, "metavar": "N", "show_default": True},
    float: {"type": float, "metavar": "X", "show_default": True},
    str: {},
    "count": {"type": _count_or_word, "metavar": "N|auto"},
    "start": {"type": _start, "metavar": "START", "show_default": True},
    "axis": {"type": _axis, "metavar": "N|none"},
    "length": {"metavar": "S"},
    "list": {"metavar": "N,N-N"},
    "color": {"metavar": "COLOR"},
    "box": {"metavar": "L,T,R,B"},
    "points": {"multiple": True, "metavar": "X,Y"},
    "limits": {"metavar": "MIN,MAX"},
    "pair": {"metavar": "LOW,HIGH"},
    "file": {"type": click.Path(exists=True, resolve_path=True)},
    "items": {"multiple": True, "metavar": "ITEM"},
}


def flags_for(*classes: Any, without: Container[str] = ()) -> Callable[[Command], Command]:
    """Return a decorator that adds a flag for each field of the option `classes`."""

    def decorate(function: Command) -> Command:
        wanted = [
            field for group in classes for field in fields(group) if field.name not in without
        ]
        for field in wanted:
            kind = field.metadata["kind"]
            settings = _KINDS[kind] if kind in _KINDS else _choice_of(kind)
            names = field.metadata["flag"], field.name
            flag = click.option(
                *names, default=field.default, help=field.metadata["help"], **settings
            )
            function = flag(function)
        return function

    return decorate


def _choice_of(words: tuple[str, ...]) -> dict[str, Any]:
    return {"type": click.Choice(words), "show_default": True}


def flag_of(keyword: str) -> str:
    """Return the flag that stands for a library keyword, for use in error messages."""
    groups = ImageOptions, RegionOptions, PaletteOptions, OutputOptions
    flags = {field.name: field.metadata["flag"] for group in groups for field in fields(group)}
    return str(flags.get(keyword, f"--{keyword}"))


def words_for(*groups: Any) -> list[str]:
    """Return the arguments that give these option objects, without any that are the default."""
    words, order = [], " ".join(SECTIONS.values()).split()
    for group in groups:
        for field in sorted(fields(group), key=lambda field: order.index(field.name)):
            flag, value = field.metadata["flag"], getattr(group, field.name)
            if value == field.default:
                continue
            if field.metadata["kind"] is bool:
                words.append(flag.split("/")[0 if value else -1])
            elif field.metadata["kind"] == "items":
                words += [word for item in value for word in (flag, item)]
            elif isinstance(value, tuple):  # Starting centres
                words += [flag, " ".join(",".join(map(_as_word, row)) for row in value)]
            else:
                words += [flag, _as_word(value)]
    return words


def _as_word(value: object) -> str:
    text = "none" if value is None else str(value)
    return text.removesuffix(".0") if isinstance(value, float) else text


def _output_folder(context: click.Context, flag: click.Parameter, text: str) -> Path:
    """Return the value of -o as a path, refusing one that looks like the name of a file."""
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
    default=DEFAULT_OUTPUT,
    metavar="DIR",
    help="Where result folders go.  [default: outputs]",
)
json_flag = click.option(
    "--json", "as_json", is_flag=True, help="Print one line of JSON for each input."
)
show_flag = click.option("--show", is_flag=True, help="Open a window on the result.")
jobs_flag = click.option(
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="Images to process at a time.  [default: all cores]",
)
stack_flag = click.option(
    "--stack", is_flag=True, help="Join a folder's images, or the files named, into one image."
)
dask_flag = click.option("--dask", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
resume_flag = click.option(
    "--resume", is_flag=True, help="Skip inputs already done with the same options."
)
