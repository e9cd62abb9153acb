"""Which features a pixel has, and in what units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from segment.arrays import Array, Floats
from segment.errors import InputError, OptionError
from segment.image.lab import LAB_SPAN, lab_colors
from segment.image.pixels import Pixels, Scale
from segment.notices import counted, notify
from segment.options import DEFAULT_POSITION_WEIGHT, ImageOptions

_UNIT = Scale("float", 0.0, 1.0)


@dataclass(frozen=True)
class FeatureSpace:
    """All that it takes to turn pixels into the same features again."""

    n_channels: int  # Of the image
    color_space: str
    channels: tuple[int, ...]  # Those picked, of the image or of Lab
    axes: tuple[int, ...]  # 0 is x and 1 is y
    position_weight: float
    scale: Scale
    spreads: tuple[float, ...]  # What standardizing divides each feature by

    @classmethod
    def choose(cls, options: ImageOptions, n_channels: int, scale: Scale) -> "FeatureSpace":
        if options.color_space == "lab" and n_channels not in (1, 3):
            raise InputError(f"Lab needs a colour or grey image, and this has {n_channels} bands")
        channels, axes = _parse(options, n_channels)
        weight = options.position_weight
        weight = DEFAULT_POSITION_WEIGHT if weight is None else float(weight)
        spreads = (1.0,) * (len(channels) + len(axes))
        return cls(n_channels, options.color_space, channels, axes, weight, scale, spreads)

    @property
    def is_lab(self) -> bool:
        return self.color_space == "lab"

    @property
    def has_own_channels(self) -> bool:
        """Whether the colour features are all the image's channels, unconverted."""
        return not self.is_lab and len(self.channels) == self.n_channels

    def standardized(self, spreads: Floats, variances: Floats) -> "FeatureSpace":
        """Divide channels by their `spreads`, and positions by that of an average channel."""
        n_channels = len(self.channels)
        typical = float(np.sqrt(variances[:n_channels].mean())) if n_channels else 1.0
        typical = typical if (spreads[:n_channels] != 1).any() else 1.0
        return replace(self, spreads=(*spreads[:n_channels].tolist(), *[typical] * len(self.axes)))

    def adapted_to(self, pixels: Pixels) -> "FeatureSpace":
        """The same features for another image, which may store its colours at another depth."""
        if pixels.n_channels != self.n_channels:
            have, need = (counted(n, "channel") for n in (pixels.n_channels, self.n_channels))
            raise InputError(f"the image has {have}, but the model needs {need}; convert the image")
        if pixels.depth == self.scale.depth:
            # Floats from 0 to 255 are the one other storage that the type does not give away.
            is_bytes = self.scale == _UNIT and pixels.scale.span == 255 and pixels.extremes[1] > 32
            return replace(self, scale=pixels.scale) if is_bytes else self
        own = _UNIT if _overshoots_one(pixels) else pixels.scale
        return replace(self, scale=own) if own.is_nominal or self.scale.is_nominal else self

    def note_doubtful_scale(self, pixels: Pixels, fitted: Scale | None = None) -> None:
        """Say so when how bright the image counts as rests on a guess that may well be wrong."""
        lowest, highest = pixels.extremes
        if fitted is None:
            if (self.axes or self.is_lab) and _overshoots_one(pixels):
                notify(f"values run from {lowest:g} to {highest:g}, so they are not taken as 0..1")
        elif self.scale != fitted and self.scale[1:] not in ((0, 1), (0, 255), (0, 65535)):
            white = self.scale.low + self.scale.span
            notify(f"the model was fitted on other data, so {white:g} is taken as white here")
        elif pixels.scale.span == 1 and pixels.depth == "float" and self.scale.span >= 255:
            notify(f"the image lies within 0..1, but the model's values span {fitted.span:g}")

    def units(self, longer_side: float, origin: Sequence[float] = (0, 0)) -> tuple[Floats, Floats]:
        """The offset and the divisor of each feature, for pixels counted from `origin` (x, y)."""
        low, span = (0.0, LAB_SPAN) if self.is_lab else self.scale[1:]
        pixel = longer_side / self.position_weight if self.position_weight else np.inf
        offset = [low] * len(self.channels) + [-float(origin[axis]) for axis in self.axes]
        divisor = np.array([span] * len(self.channels) + [pixel] * len(self.axes))
        return np.array(offset), divisor * self.spreads

    def points(self, values: Array, positions: Array, longer_side: float) -> Floats:
        """The features of a few pixels, from their raw values and their x and y."""
        colors = lab_colors(values, *self.scale[1:]) if self.is_lab else values
        raw = np.hstack([colors[:, self.channels], positions[:, self.axes]], dtype=np.float64)
        offset, divisor = self.units(longer_side)
        return (raw - offset) / divisor

    def values_at(self, centers: Floats, elsewhere: Floats) -> Floats:
        """The raw values that `centers` stand for. Channels not picked are as in `elsewhere`."""
        offset, divisor = (unit[: len(self.channels)] for unit in self.units(1))
        rest = lab_colors(elsewhere[None], *self.scale[1:]) if self.is_lab else elsewhere[None]
        values = rest.repeat(len(centers), axis=0)
        values[:, self.channels] = centers[:, : len(self.channels)] * divisor + offset
        if not self.is_lab:
            return values
        from skimage.color import lab2rgb

        values[:, 2] = np.minimum(values[:, 2], (values[:, 0] + 16) / 116 * 199)  # Keeps Z above 0.
        rgb: Floats = lab2rgb(values)[:, : self.n_channels]
        return rgb * self.scale.span + self.scale.low


def _overshoots_one(pixels: Pixels) -> bool:
    """Whether these look like 0..1 floats that resizing or sharpening took a little outside."""
    lowest, highest = pixels.extremes
    return (
        pixels.depth == "float"
        and lowest > -0.5
        and 0.5 < highest < 1.5
        and not pixels.scale.is_nominal
    )


def _parse(options: ImageOptions, n_channels: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    features, letters = options.features, f"{options.color_space}xy"
    if features is None:
        return tuple(range(n_channels)), () if options.position_weight is None else (0, 1)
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
    if not any(flags):
        raise InputError("a grey image has no a or b; pick l")
    picked = np.flatnonzero(flags).tolist()
    axes = tuple(index - n_channels for index in picked if index >= n_channels)
    return tuple(picked[: len(picked) - len(axes)]), axes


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
