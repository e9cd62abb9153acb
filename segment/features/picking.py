"""Which channels and coordinates the `features` option picks."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from segment.errors import InputError, OptionError
from segment.notices import counted
from segment.options import ImageOptions


def picked_features(
    options: ImageOptions, n_channels: int, coordinates: str
) -> tuple[tuple[int, ...], str]:
    """Of an image with these `coordinates`. Channels are those of the colour space."""
    features = options.features
    if features is None:
        return tuple(range(n_channels)), "" if options.position_weight is None else coordinates
    if isinstance(features, str) and not set(features) <= set("01"):
        colors, places = _letter_flags(features, options.color_space, n_channels)
    else:
        colors, places = _mask_flags(features, n_channels, coordinates)
    if n_channels == 1:  # Grey stands for each of r, g and b, but only for L.
        colors = [colors[0] if options.color_space == "lab" else any(colors)]
    picked = "".join(compress("xyz", places))
    if "z" in picked and "z" not in coordinates:
        raise InputError("a flat image has no z; leave it out of the features")
    return tuple(compress(range(n_channels), colors)), picked


def _letter_flags(features: str, colors: str, n_channels: int) -> tuple[list[bool], list[bool]]:
    letters = features.lower().replace(",", "")
    if not letters or not set(letters) <= set(f"{colors}xyz"):
        hint = "; l and a need the lab colour space" if set(letters) <= set("labxyz") else ""
        problem = f"takes letters from {colors}xyz or 0/1, not {features!r}{hint}"
        raise OptionError("features", problem)
    if n_channels == 2 and "b" in letters:
        raise InputError("an image of 2 bands has no b; pick features with a mask such as 1100")
    return [letter in letters for letter in colors], [letter in letters for letter in "xyz"]


def _mask_flags(
    features: str | Sequence[bool], n_channels: int, coordinates: str
) -> tuple[list[bool], list[bool]]:
    given = np.array([int(digit) for digit in features] if isinstance(features, str) else features)
    if given.ndim != 1 or not np.isin(given, (0, 1)).all() or not given.any():
        raise OptionError("features", f"must be 0/1 flags with at least one 1, not {features!r}")
    flags = [bool(flag) for flag in given]
    n_colors = 3 if n_channels == 1 and len(flags) >= 5 else n_channels
    if not 2 <= len(flags) - n_colors <= len(coordinates):
        raise InputError(
            f"the feature mask has {len(flags)} flags, but an image of "
            f"{counted(n_channels, 'channel')} needs {n_channels + len(coordinates)}: "
            f"the channels, then {', '.join(coordinates)}"
        )
    return flags[:n_colors], flags[n_colors:]
