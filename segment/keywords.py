"""Keywords: declaring them as options, checking their values, and documenting them."""

import inspect
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field
from functools import wraps
from numbers import Integral, Real
from typing import Any, ParamSpec, TypeVar, cast

from segment.errors import KeywordError, OptionError

Options = TypeVar("Options")
Parameters = ParamSpec("Parameters")
Value = TypeVar("Value")
Documented = TypeVar("Documented", bound=Callable[..., Any])

UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]"  # Control codes and undecodable bytes
_LONGEST_NAME = 200


def option(default: Any, flag: str, kind: object, help: str) -> Any:
    """Return a dataclass field for an option, from which its flag is also made.

    `kind` is a key of `_KINDS` in cli/flags.py, or a tuple of the allowed words.
    """
    return field(default=default, metadata={"flag": flag, "kind": kind, "help": help})


def gather(group: type[Options], values: Mapping[str, Any]) -> Options:
    """Return an instance of the option class `group`, from those `values` that are its fields."""
    names = group.__dataclass_fields__  # type: ignore[attr-defined]
    return group(**{name: value for name, value in values.items() if name in names})


def require_whole(name: str, value: object, least: int, most: float = math.inf) -> None:
    is_whole = isinstance(value, int | Integral) and not isinstance(value, bool)
    if not (is_whole and least <= int(cast(int, value)) <= most):
        span = f"of {least} or more" if most == math.inf else f"from {least} to {most:,}"
        raise OptionError(name, f"must be a whole number {span}, not {value!r}")


def require_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise OptionError(name, f"must be one of {', '.join(choices)}, not {value!r}")


def require_name(name: object) -> None:
    """Raise an error unless `name` can name an id. --select must not read it as an id or point."""
    if not (isinstance(name, str) and name.strip() and len(name) <= _LONGEST_NAME):
        problem = f"takes names of 1 to {_LONGEST_NAME} characters, not {name!r:.60}"
        raise OptionError("merge", problem)
    if re.search(UNPRINTABLE, name):
        raise OptionError("merge", f"takes names of printable characters, not {name!r}")
    if re.fullmatch(r"-?\d+|@.*", name.strip()):
        raise OptionError("merge", f"cannot use the name {name!r}, which reads as an id or a point")


def merge_groups(items: Sequence[str]) -> dict[str, list[int]]:
    """Return the ids of each name, from texts such as "crop=2,3"."""
    groups: dict[str, list[int]] = {}
    for item in items:
        name, sign, listed = item.rpartition("=")
        if not (sign and (ids := spanned_numbers(listed))):
            raise OptionError("merge", f"takes a name and ids, as in crop=2,3, not {item!r}")
        require_name(name)
        groups.setdefault(name.strip(), []).extend(ids)
    return groups


def require_amount(name: str, value: object) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) < 1e100):
        raise OptionError(name, f"must be a finite number of 0 or more, under 1e100, not {value!r}")


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) else [value]


def as_words(value: Any) -> list[Any]:
    """Return the words of a list or of text with commas, in lower case and with gray as grey."""
    words = []
    for item in [value] if isinstance(value, str) else as_list(value):
        if isinstance(item, str):
            words += [word.strip().replace("gray", "grey") for word in item.lower().split(",")]
        else:
            words.append(item)
    return words


def as_numbers(value: Any) -> list[float]:
    """Return the floats in a number, a sequence or comma-separated text, or [] if it is invalid."""
    try:
        return list(map(float, value.split(",") if isinstance(value, str) else as_list(value)))
    except (TypeError, ValueError, OverflowError):
        return []


def spanned_numbers(text: str) -> list[int]:
    """Return the integers in a list with ranges, such as "30,20,10-12", or [] if it is invalid."""
    numbers: list[int] = []
    for item in text.split(","):
        if not (span := re.fullmatch(r"\s*(\d{1,5})(?:-(\d{1,5}))?\s*", item)):
            return []
        first, last = int(span[1]), int(span[2] or span[1])
        numbers += range(first, last + 1) if first <= last else range(first, last - 1, -1)
    return numbers


# In numpydoc's format. A docstring describes only the parameters that are missing here, or that
# mean something else in its function.
_SHARED_DESCRIPTIONS = """\
image : array, Pillow image, path or Dask array
    An image, a volume (z, y, x) or a series of volumes (t, z, y, x), with or without channels.
    The path may be a folder of slices, or a list of their files.
    A video, an OME-Zarr or a slide is read as a Dask array. The input is never modified.
n_clusters : int or "auto", optional
    The number of clusters: by default 8, or as many as there are starting centres. "auto"
    chooses up to 12, and says so if there is no natural count.
features : str or sequence of bool, optional
    What to cluster on: letters from "rgbxyz", or a 0/1 mask over the channels and then x, y and
    any z. By default all channels, without position.
color_space : {"rgb", "lab"}
    "lab" clusters in CIELAB, and the letters of `features` are then "labxy".
position_weight : float, optional
    The weight of position against colour, 0.25 by default. If `features` is left out, giving a
    weight adds position to them.
smooth : float
    The strength of Markov random field (Potts) smoothing, which removes noise by favouring the
    same label for neighbouring pixels. 0 is off, 1 suits most images, and 2 is smoother.
texture : bool
    Cluster on local texture as well as colour. The labels are smoothed too.
semantic : bool
    Also use the features of a pretrained network, DINOv2-small, so that the objects in a photo
    stay whole. It needs the extra "semantic", and downloads 88 MB on first use.
flatten : bool
    Correct uneven illumination before clustering. Statistics still use the original values.
find : str or sequence of str, optional
    What to find, in place of `n_clusters`: "dark" or "bright" objects, or a colour such as "green".
    The words become the ids from 1 and their names, and the last id is "background".
marks : array, Pillow image or path, optional
    Strokes (scribbles) that show an example of each class, in place of `n_clusters`. In a label
    image the values become the ids, and 0 is unmarked. In a transparent layer each colour is a
    class.
standardize : bool
    Divide each channel or column by its standard deviation.
init : str or (k, d) array
    How to choose the starting centres: "k-means++", "random", "max-min", "mean-std", "first",
    "strided" or "stratified". "all" tries each of those and keeps the best. An array gives the
    centres themselves, in feature units.
colors : str or sequence of colours, optional
    The starting centres as colours, such as "#966e46,white". With `max_iter=0` they stay fixed.
n_init : int
    The number of starts to try. The one that ends with the lowest inertia is kept.
max_iter : int
    The maximum number of centre updates. With 0, samples are only assigned.
tol : float
    Stop when the centres' summed squared movement is at most this share of the mean variance.
empty : {"relocate", "keep"}, optional
    What happens to the centre of an empty cluster: by default it moves to the sample that is
    farthest from its own centre, and with "keep" it stays where it is.
min_size : int
    Merge each connected component of fewer pixels than this into its most similar neighbour.
mask : array, Pillow image or path, optional
    Use only the pixels where this is set. The others get label 0.
channel_axis : int or None, optional
    The axis of the channels, or None for grey. If it is left out, an array must be H×W, or
    H×W×C with up to 16 channels.
stack_axis : {"z", "time", "bands"}, optional
    What the planes are: an array's first axis, a TIFF's pages, an animation's frames, a folder's
    images or a list of files. By default they are z, and an animation gives its first frame.
bands : sequence of int or str, optional
    Read only these bands, counted from 1 and in this order: [4, 3, 2] or "30,20,10-12".
value_range : (low, high), optional
    The values that are scaled to 0 and 1. By default a photo uses the range of its type, such as
    0 to 255, measured data uses the range of its values, and a model uses its own.
nodata : float, optional
    Exclude the pixels with this value.
spacing : float or sequence of float, optional
    The size of a pixel in x and y, or its length along each axis in array order. By default the
    file's. One number leaves a file's distance between slices alone.
unit : str, optional
    The unit of the spacing, such as "mm". Given alone, it converts the file's spacing.
alpha : bool, optional
    Whether the last of 2 or 4 channels is transparency.
max_pixels : int
    Refuse a file of more pixels or voxels than this.
rng : int, numpy.random.Generator or None
    The seed of every random choice.
random_state : int, RandomState, Generator or None
    The seed of every random choice.
threads : int, optional
    The number of threads, by default one for each core. It never changes the result.
"""

_COUNTS = "n_clusters", "n_regions", "n", "K"
# What the command, scikit-learn and scikit-image call our keywords
_ALIASES = {
    **dict.fromkeys(("k", "n_segments", *_COUNTS), _COUNTS),
    **dict.fromkeys(("seed", "random_state"), ("rng",)),
    **dict.fromkeys(("n_jobs", "workers"), ("threads",)),
    "range": ("value_range",),
}


def _entries(section: str) -> dict[str, str]:
    """Return the entry of each name in a Parameters section. Several names may share one."""
    found = re.finditer(r"^(\w.*?) : .*\n(?: +.*\n)+", section, re.MULTILINE)
    return {name: entry[0] for entry in found for name in entry[1].split(", ")}


_SHARED_ENTRIES = _entries(_SHARED_DESCRIPTIONS)


def fill_docstring(target: Documented) -> Documented:
    """Complete the Parameters section of a function or class from the shared descriptions.

    The entries follow the order of the signature. If the docstring has no such section, one is
    added before its first section.
    """
    text = f"{inspect.cleandoc(target.__doc__ or '')}\n"  # Python's -OO drops docstrings.
    summary, *sections = re.split(r"\n(?=\w+\n-+\n)", text)
    own = sections.pop(0) if sections and sections[0].startswith("Parameters") else ""
    entries = _SHARED_ENTRIES | _entries(own)
    listed = (entries.get(name, "") for name in inspect.signature(target).parameters)
    parameters = "Parameters\n----------\n" + "".join(dict.fromkeys(listed))
    target.__doc__ = "\n".join([summary, parameters, *sections])
    return target


def public_api(function: Callable[Parameters, Value]) -> Callable[Parameters, Value]:
    """Return `function` with its docstring filled, and with a hint for any unknown keyword."""
    known = inspect.signature(function).parameters

    @wraps(fill_docstring(function))
    def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Value:
        for name in keywords:
            if name not in known:
                from difflib import get_close_matches

                meant = [other for other in _ALIASES.get(name, ()) if other in known]
                meant += get_close_matches(name, known, 1, 0.7)
                hint = f"did you mean {meant[0]}=?" if meant else f"see help({function.__name__})"
                raise KeywordError(f"{function.__name__}() has no keyword {name!r}; {hint}")
        return function(*arguments, **keywords)

    return checked
