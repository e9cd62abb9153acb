"""Which channels and coordinates the `features` option picks."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from segment.errors import InputError, OptionError
from segment.notices import counted
from segment.options import ImageOptions


def picked_features(options: ImageOptions, n_channels: int) -> tuple[tuple[int, ...], str]:
    features, letters = options.features, f"{options.color_space}xy"
    if features is None:
        return tuple(range(n_channels)), "" if options.position_weight is None else "xy"
    if isinstance(features, str) and not set(features) <= set("01"):
        flags = _letter_flags(features.lower().replace(",", ""), letters, n_channels)
    else:
        flags = _mask_flags(features)
    if n_channels == 1 and len(flags) == 5:  # Grey stands for each of r, g and b, but only for L.
        flags = [flags[0] if options.color_space == "lab" else any(flags[:3]), *flags[3:]]
    if len(flags) != n_channels + 2:
        raise InputError(
            f"the feature mask has {len(flags)} flags, but an image of "
            f"{counted(n_channels, 'channel')} needs {n_channels + 2}: the channels, then x and y"
        )
    channels = tuple(compress(range(n_channels), flags))
    return channels, "".join(compress("xy", flags[n_channels:]))


def _letter_flags(features: str, letters: str, n_channels: int) -> list[bool]:
    if not features or not set(features) <= set(letters):
        hint = "; l and a need the lab colour space" if set(features) <= set("labxy") else ""
        raise OptionError(
            "features", f"takes letters from {letters} or 0/1, not {features!r}{hint}"
        )
    flags = [letter in features for letter in letters]
    if n_channels == 2 and flags[2]:
        raise InputError("an image of 2 bands has no b; pick features with a mask such as 1100")
    return flags if n_channels == 1 else (flags[:3] + [False] * n_channels)[:n_channels] + flags[3:]


def _mask_flags(features: str | Sequence[bool]) -> list[bool]:
    flags = np.array([int(digit) for digit in features] if isinstance(features, str) else features)
    if flags.ndim != 1 or not np.isin(flags, (0, 1)).all() or not flags.any():
        raise OptionError("features", f"must be 0/1 flags with at least one 1, not {features!r}")
    return [bool(flag) for flag in flags]
