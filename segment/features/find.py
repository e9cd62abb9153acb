"""The feature group of `find`: for each word, how far a pixel is inside an object of that kind.

"dark" and "bright" are measured against the local background, by a top-hat. A colour is measured
by itself, since it may fill the whole image. Either way an object is outlined at a share of its own
peak, as in the local threshold of Bernsen (1986), and has to pass one overall threshold.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from segment.arrays import Array
from segment.errors import InputError, OptionError, require_valid
from segment.features.color_fit import COLOR_BLUR, fit_colors
from segment.features.groups import FeatureGroup
from segment.features.hues import bright_field_white, color_amounts, has_hue
from segment.features.pixelwise import Color, Position
from segment.features.survey import Survey, brightness, example_planes
from segment.features.tophat import WINDOW, Scale, peak_margin, top_hat
from segment.features.tophat_fit import Sensor, fit_top_hat
from segment.features.validation import remove_false_objects
from segment.filters.block_mean import Rescaling, block_mean, channel_block_means
from segment.filters.blur import box_blur, gaussian_blur, gaussian_halo
from segment.filters.resize import enlarge
from segment.image.chunks import Image
from segment.image.grid import Grid
from segment.image.pixels import Pixels
from segment.image.ranges import ValueRange
from segment.notices import counted
from segment.options import FIND_WORDS, ImageOptions, thread_count


class _Rule(NamedTuple):
    """Where the objects of some kind of word end."""

    share: float  # Of an object's peak, at which it is outlined
    least_peak: float  # As multiples of the word's threshold
    least_contrast: float
    least_area: float  # As a share of the typical disc
    grain: float = 1.0  # See `Scale`.


# Dark objects absorb light, so their contrast saturates and is much the same. Bright ones may
# differ a hundredfold.
_RULES = {"dark": _Rule(0.45, 1.25, 0.5, 1 / 16), "bright": _Rule(0.4, 1.2, 0.5, 1 / 16)}
_OF_COLORS = _Rule(0.42, 1.1, 0.8, 1 / 16)
_OF_STAINS = _Rule(0.4, 1.2, 0.6, 0.4, 2.0)

_OVER_NOISE = 5.0  # How many deviations of the noise a threshold is, however an image has faded
_LEAST_SLICE_BLUR = 0.7  # In slices. It is about the mean of three, as the fit took.
# A colour is fitted at half the size from the first of these on, and on no more than the second.
_FEW_PIXELS, _COLOR_PIXELS = 1 << 17, 1 << 20
_SOFTEST = 0.55  # The least sharpness of an outline, as a share of the typical one
# Larger objects are outlined as finely as those of this radius, or this share of the image's side.
_COARSEST_RADIUS, _COARSEST_SHARE = 24.0, 0.04
_LARGEST_RADIUS, _LARGEST_SPAN = 1e5, 1e4


class Standard(NamedTuple):
    """What counts as an object of one word. Contrasts are in shares of the range."""

    radius: float  # Of a typical object, in pixels, unless that is very large
    threshold: float
    baseline: float = 0.0  # The top-hat of the background
    noise: float = 0.0  # The standard deviation about that
    sharpness: float = 0.0  # The gradient of a typical outline over its contrast, for each pixel
    span: float = WINDOW  # The half width of the opening, in radii


@dataclass(frozen=True)
class Finder(FeatureGroup):
    """A channel for each word, which is over one half inside its objects."""

    option = "find"
    replaces_color = True
    n_examples = 9

    words: tuple[str, ...]
    standards: tuple[Standard | None, ...]  # None if the word had nothing to find
    channels: tuple[int, ...] | None = None  # Those searched, unless all are
    white: tuple[float, ...] | None = None  # The light of a slide or a page
    survey: Survey = field(default=Survey(), compare=False)  # Of the image at hand

    @classmethod
    def fit(cls, options: ImageOptions, pixels: Pixels, grid: Grid, color: Color) -> Self:
        words, threads = options.find_words, thread_count(options.threads)
        if not color or Position.choose(options, color.n_channels, grid.coordinates):
            raise OptionError("features", "picks the channels that find searches, so no x, y or z")
        channels = None if len(color) == color.n_channels else color.channels
        if pixels.grid != grid:  # A part is judged as if it were an image of its own.
            pixels = replace(pixels, grid=replace(pixels.grid, origin=(0,) * len(grid.axes)))
        finder = cls(words, (None,) * len(words), channels)
        finder = finder.adapted_to(pixels, color.range)
        examples = example_planes(pixels, color.range, channels)
        standards: dict[str, Standard | None] = {}
        for word in words:
            if word in _RULES:
                standards[word] = finder._fit_contrast(word, examples, color.range, threads)
        if colors := finder._colors:
            size = examples.grid.size
            factor = max(1 + (size > _FEW_PIXELS), math.ceil(math.sqrt(size / _COLOR_PIXELS)))
            rgb = finder._rgb(examples, factor, color.range, threads)
            finder = replace(finder, white=bright_field_white(rgb))
            fits = fit_colors(rgb, factor, colors, finder.white, threads)
            standards |= {word: Standard(*fit) for word, fit in zip(colors, fits, strict=True)}
        coarsest = max(_COARSEST_RADIUS, _COARSEST_SHARE * math.sqrt(math.prod(grid.planes[1:])))
        capped = [_capped(standards[word], coarsest / finder._rule(word).grain) for word in words]
        return replace(finder, standards=tuple(capped))

    @classmethod
    def pooled(cls, groups: Sequence[Self]) -> Self:
        """Return the group with the median standard of the images in which each word was found."""
        standards = []
        for each in zip(*(group.standards for group in groups), strict=True):
            found = list(filter(None, each))
            standards.append(Standard(*np.median(found, axis=0).tolist()) if found else None)
        whites = [group.white for group in groups if group.white]
        white = tuple(np.median(whites, axis=0).tolist()) if 2 * len(whites) > len(groups) else None
        return cls(groups[0].words, tuple(standards), groups[0].channels, white)

    @property
    def names(self) -> Sequence[str]:
        return self.words

    @property
    def classes(self) -> Sequence[str]:
        return *self.words, "background"

    @property
    def is_settled(self) -> bool:
        return all(self.standards)

    def adapted_to(self, image: Image, value_range: ValueRange) -> Self:
        hued = [word for word in self._colors if has_hue(word)]
        n_searched = len(self.channels or range(image.n_channels))
        if n_searched != 3 and (hued or (self._colors and n_searched != 1)):
            raise InputError(
                f"finding {(hued or self._colors)[0]} needs red, green and blue, not "
                f"{counted(n_searched, 'channel')}; find dark or bright, or pick three with --bands"
            )
        if len(self._colors) == len(self.words):
            return self
        return replace(self, survey=Survey.of(image, value_range, self.channels))

    def halo(self, grid: Grid) -> tuple[int, ...]:
        within = across = 0
        for word, standard in zip(self.words, self.standards, strict=True):
            if standard:
                scale = Scale.of(standard.radius, self._rule(word).grain, standard.span)
                own = gaussian_halo(max(COLOR_BLUR, scale.sigma))
                own = scale.background_halo if word in _RULES else own
                within = max(within, scale.factor * (own + scale.peak_halo + scale.widest + 4))
                sigma, depth = _across_slices(grid, scale)
                across = max(across, gaussian_halo(sigma) + 4 * (depth + grid.is_deep))
        return tuple({"t": 0, "z": across}.get(axis, within) for axis in grid.axes)

    def units(self, grid: Grid) -> tuple[list[float], list[float]]:
        return [0.0] * len(self.words), [255.0] * len(self.words)

    def compute(self, pixels: Pixels, value_range: ValueRange, threads: int) -> Array:
        channels = np.zeros((*pixels.grid.shape, len(self.words)), np.uint8)
        has_time = "t" in pixels.grid.axes
        for time in range(len(channels) if has_time else 1):
            view = (slice(time, time + 1),) * has_time
            part = pixels.sliced(view + (slice(None),) * (len(pixels.grid.axes) - has_time))
            for column, standard in enumerate(self.standards):
                if standard:
                    levels = self._levels(self.words[column], standard, part, value_range, threads)
                    channels[view][..., column] = levels.reshape(part.grid.shape)
        if 0 < len(self._colors) < len(self.words):  # Red ink is dark too, but red says more.
            is_colored = channels[..., list(map(self.words.index, self._colors))].max(axis=-1) > 127
            for word in _RULES.keys() & self.words:
                channels[is_colored, self.words.index(word)] = 0
        return channels

    def to_section(self) -> dict[str, Any]:
        standards = [standard and standard._asdict() for standard in self.standards]
        section = asdict(self) | {"standards": standards}
        del section["survey"]
        return section

    @classmethod
    def from_section(cls, section: Mapping[str, Any], n_channels: int) -> Self:
        words, channels, white = (section[name] for name in ("words", "channels", "white"))
        standards = [
            each and Standard(**{name: float(each[name]) for name in Standard._fields})
            for each in section["standards"]
        ]
        is_listed = 0 < len(words) == len(standards) == len(set(words) & set(FIND_WORDS))
        require_valid(is_listed, "bad words to find")
        for radius, threshold, *others, span in filter(None, standards):
            is_sized = 0 < radius < _LARGEST_RADIUS and 0 < span < _LARGEST_SPAN
            is_sized = is_sized and 1e-20 < threshold < 1e20
            require_valid(is_sized and bool((np.abs(others) < 1e20).all()), "bad standard")
        require_valid(all(n in range(n_channels) for n in channels or ()), "bad channels to find")
        is_light = not white or (len(white) == 3 and all(0.1 < level < 10 for level in white))
        require_valid(is_light, "bad white")
        return cls(
            tuple(words),
            tuple(standard or None for standard in standards),
            tuple(map(int, channels)) if channels else None,
            tuple(map(float, white)) if white else None,
        )

    @property
    def _colors(self) -> list[str]:
        return [word for word in self.words if word not in _RULES]

    def _rule(self, word: str) -> _Rule:
        return _RULES.get(word, _OF_STAINS if self.white else _OF_COLORS)

    def _fit_contrast(
        self, word: str, examples: Pixels, value_range: ValueRange, threads: int
    ) -> Standard | None:
        signal = self._signal(word, examples, 1, value_range, threads)
        sensor = Sensor.of(examples.storage, value_range, -1 if word == "dark" else 1)
        fit = fit_top_hat(signal, sensor, word == "bright", _RULES[word].share, threads)
        return fit and Standard(
            fit.radius, fit.level, fit.baseline, fit.noise, fit.sharpness, fit.span
        )

    def _signal(
        self, word: str, pixels: Pixels, factor: int, value_range: ValueRange, threads: int
    ) -> Array:
        """Return the reduced brightness, or for "dark" its negative; NaN outside any dish."""
        signal = brightness(pixels, value_range, self.channels, -1 if word == "dark" else 1)
        if factor > 1:
            signal = block_mean(signal, factor, None, _origin(pixels.grid), threads)
        self.survey.blank_outside(signal, factor, _origin(pixels.grid))
        return signal

    def _rgb(self, pixels: Pixels, factor: int, value_range: ValueRange, threads: int) -> Array:
        """Return the reduced image as (3, planes, h, w) on 0..1."""
        shape, origin = pixels.grid.planes, _origin(pixels.grid)
        rescaling = Rescaling(value_range.low, 1 / value_range.span, np.float32(2))
        planes = []
        for number, plane in enumerate(pixels.values.reshape(*shape, -1)):
            included = None if pixels.included is None else pixels.included.reshape(shape)[number]
            means = channel_block_means(plane, factor, included, origin, threads, rescaling)
            planes.append(means[list(self.channels)] if self.channels else means)
        rgb = np.stack(planes, axis=1) if len(planes) > 1 else planes[0][:, None]
        return rgb if len(rgb) == 3 else rgb.repeat(3, axis=0)

    def _contrast(
        self, word: str, scale: Scale, pixels: Pixels, value_range: ValueRange, threads: int
    ) -> Array:
        """Return the reduced and blurred (planes, h, w) top-hat, or amount of a colour."""
        factor, (top, left) = scale.factor, _origin(pixels.grid)
        sigma_across, _ = _across_slices(pixels.grid, scale)
        sigmas = [sigma_across] * bool(sigma_across) + [scale.sigma] * 2
        # Each step takes the last one's name, so that the last one's memory is freed.
        if word in _RULES:
            planes = self._signal(word, pixels, factor, value_range, threads)
            planes = gaussian_blur(planes, sigmas, threads)
            return top_hat(planes, *scale.window, (top // factor, left // factor), threads)
        planes = self._rgb(pixels, factor, value_range, threads)
        planes = gaussian_blur(planes, max(scale.sigma, COLOR_BLUR), threads)
        planes = color_amounts(planes, self._colors, self.white)
        return gaussian_blur(planes[self._colors.index(word)], sigmas, threads)

    def _levels(
        self, word: str, standard: Standard, pixels: Pixels, value_range: ValueRange, threads: int
    ) -> Array:
        """Return the (planes, h, w) channel of one word at one time, from 0 to 255."""
        rule, threshold = self._rule(word), standard.threshold
        scale = Scale.of(standard.radius, rule.grain, standard.span)
        factor, (top, left) = scale.factor, _origin(pixels.grid)
        contrast = self._contrast(word, scale, pixels, value_range, threads)
        if word in _RULES:
            contrast -= standard.baseline
            faded = threshold * self.survey.fading(word, pixels.grid)
            threshold = max(faded, min(threshold, _OVER_NOISE * standard.noise))

        _, depth = _across_slices(pixels.grid, scale)
        floor, lowest = rule.least_peak * threshold, rule.least_contrast * threshold
        margin = peak_margin(contrast, scale, rule.share, floor, lowest, depth, threads)
        margin *= 128 / threshold
        margin.clip(-128, 127, out=margin)
        least_area = rule.least_area * math.pi * scale.radius**2
        # The slices through the top and the bottom of an object in a volume are always soft.
        least_sharpness = 0 if depth else _SOFTEST * standard.sharpness * factor
        remove_false_objects(margin, contrast, least_area, least_sharpness, scale.widest)
        if (is_missing := np.isnan(margin)).any():
            # Next to what is excluded the neighbours stand in, so that objects reach the border.
            margin[is_missing] = (
                (box_blur(margin + 128, 1)[is_missing] - 128) if factor > 1 else -128
            )
        if factor > 1:
            shape, offset = pixels.grid.planes[1:], (top % factor, left % factor)
            margin = enlarge(margin, factor, shape, offset, threads)
        margin += 128
        return margin


def _capped(standard: Standard | None, radius: float) -> Standard | None:
    """Return the standard with no more than this radius, but with the same background."""
    if standard is None or standard.radius <= radius:
        return standard
    return standard._replace(radius=radius, span=standard.span * standard.radius / radius)


def _across_slices(grid: Grid, scale: Scale) -> tuple[float, int]:
    """Return the blur and the reach of a peak along z, in slices, or zeros if they lie apart."""
    if not grid.is_deep:
        return 0.0, 0
    slices = scale.factor * grid.spacing[-1] / grid.spacing[-3]  # To a working pixel
    return max(scale.sigma * slices, _LEAST_SLICE_BLUR), round(scale.peak_reach * slices)


def _origin(grid: Grid) -> tuple[int, int]:
    return int(grid.origin[-2]), int(grid.origin[-1])
