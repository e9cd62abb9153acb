"""Fitting again from a window: quickly as its controls change, and at full size to save."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import compress
from numbers import Integral

import numpy as np

from segment.arrays import Floats
from segment.errors import InputError
from segment.features.pixelwise import Color, Position
from segment.image.pixels import Pixels
from segment.notices import Listener, listener, listening
from segment.options import DEFAULT_POSITION_WEIGHT, ImageOptions, thread_count
from segment.plot.content import FeaturePlot, FigureContent
from segment.plot.refitting import GIVEN, FitSettings, Refitter
from segment.results.clustering import Clustering, content_over
from segment.results.segmentation import Saver

_MAX_PREVIEW_PIXELS = 400_000
_DIGITS = 4  # Significant digits of the centres in a command
_MIN_AGREEMENT = 0.9  # Of two fits' labels, for them to count as the same local minimum

Method = Callable[[Pixels, ImageOptions], Clustering]


def refitter_for(
    method: Method, options: ImageOptions, first: Clustering, title: str, saver: Saver | None
) -> Refitter | None:
    """Return what lets a window change `first`, which `method` made with these options."""
    if first.n_frames == 1 and options.marks is None:
        return None  # Its centres are fixed, which leaves nothing to try.
    fit = _LiveFit(method, options, first, title)
    n_channels = fit.pixels.n_channels
    controls = {"channels", "coordinates", "position_weight"}
    if n_channels == 3:
        controls.add("color_space")
    if options.marks is None:
        controls |= {"n_clusters", "start", "n_init", "seed"}
        if not (options.texture or options.semantic):  # Those belong to an area, not a pixel.
            controls.add("points")
    return Refitter(
        fit.initial,
        frozenset(controls),
        "grey" if n_channels == 1 else "bands",
        fit.preview,
        (lambda settings, view: fit.save(saver, settings, view)) if saver else None,
    )


class _LiveFit:
    """Turns the settings of a window into options, and those into results."""

    def __init__(
        self, method: Method, options: ImageOptions, first: Clustering, title: str
    ) -> None:
        self._method, self._options, self._first, self._title = method, options, first, title
        self.pixels = pixels = first.image.whole("a window")
        n_channels, coordinates = pixels.n_channels, pixels.grid.coordinates
        picked = Color.choose(options, n_channels, pixels.range, pixels.bands, coordinates).channels
        position = Position.choose(options, n_channels, coordinates)
        self._bands = [not picked or channel in picked for channel in range(n_channels)]
        is_strategy = isinstance(options.init, str) and options.colors is None
        self.initial = FitSettings(
            n_clusters=first.n_clusters,
            channels=tuple(n in picked for n in range(3)) if n_channels == 3 else (bool(picked),),
            coordinates=position.coordinates,
            position_weight=position.weight,
            color_space=options.color_space,
            start=_features(first.figure_content()).start if is_strategy else GIVEN,
            n_init=options.n_init,
            seed=int(options.rng) if isinstance(options.rng, Integral) else 0,
        )
        self._fitted = lru_cache(maxsize=1)(self._fit_reduced)

    def preview(self, settings: FitSettings) -> FigureContent:
        """Return the figure for these settings, from a reduced copy if the image is large."""
        result = self._first if settings == self.initial else self._fitted(settings)[0]
        return content_over(result, self.pixels, self._title)

    def save(self, saver: Saver, settings: FitSettings, view: str) -> FigureContent:
        """Save the full-size result for these settings, and return its figure."""
        result, options = self._first, self._options
        if settings != self.initial:
            result, options = self._fitted(settings)
            if self._reduced is not self.pixels:
                result, options = self._enlarged(result, options)
        saver(result, options, view)
        return content_over(result, self.pixels, self._title)

    @cached_property
    def _step(self) -> int:
        """The step at which rows and columns are taken for the reduced copy."""
        options = self._options
        is_spatial = options.smooth or options.texture or options.semantic or options.flatten
        if is_spatial or options.marks is not None:
            return 1  # These look at a pixel's neighbours, so a copy would show something else.
        return math.ceil(math.sqrt(self.pixels.count / _MAX_PREVIEW_PIXELS))

    @cached_property
    def _reduced(self) -> Pixels:
        pixels = self.pixels
        if self._step == 1:
            return pixels
        reduced = pixels.without_hot().sliced(pixels.grid.view(self._step))
        _, low, span = pixels.range
        return replace(reduced, stated_range=(low, low + span))

    def _fit_reduced(self, settings: FitSettings) -> tuple[Clustering, ImageOptions]:
        """Return the result for the reduced copy, and its options."""
        options = self._options_for(settings)
        if settings.points:
            options = _starting_from(self._centers_at(settings.points, options), options)
        scaled = replace(options, min_size=options.min_size // self._step**2)
        return self._quiet_fit(self._reduced, scaled), options

    def _enlarged(
        self, preview: Clustering, options: ImageOptions
    ) -> tuple[Clustering, ImageOptions]:
        """Return the full-size result that matches a preview, and its options.

        The same seed would draw other centres from the whole image, so it gets the preview's start.
        If that leads to another local minimum, it starts from where the preview ended.
        """
        plot, view = _features(preview.figure_content()), self.pixels.grid.view(self._step)
        for centers in plot.path[[0, -1]][:, np.argsort(plot.ids)[: preview.n_clusters]]:
            options = _starting_from(centers, options)
            result = self._quiet_fit(self.pixels, options)
            agrees = result.labels[view] == preview.labels
            if agrees[preview.labels > 0].mean() >= _MIN_AGREEMENT:
                break
        return result, options

    def _quiet_fit(self, pixels: Pixels, options: ImageOptions) -> Clustering:
        with listening(Listener(lambda _: None, compiling=listener().compiling)):
            return self._method(pixels, options)

    def _options_for(self, settings: FitSettings) -> ImageOptions:
        """Return the options for all but the points, with None wherever the default will do."""
        is_default = settings.position_weight == DEFAULT_POSITION_WEIGHT
        options = replace(
            self._options,
            features=self._features_for(settings),
            position_weight=settings.position_weight
            if settings.coordinates and not is_default
            else None,
            color_space=settings.color_space,
        )
        if options.marks is not None:
            return options
        return replace(
            options,
            n_clusters=settings.n_clusters,
            init=settings.start,
            colors=None,
            n_init=settings.n_init,
            rng=settings.seed,
        )

    def _features_for(self, settings: FitSettings) -> str | None:
        """Return the value of `features`: letters for a colour image, and otherwise a 0/1 mask."""
        channels, coordinates = list(settings.channels), settings.coordinates
        if not (any(channels) or coordinates):
            raise InputError("k-means needs at least one feature")
        if len(channels) == 1:
            channels = [is_picked and channels[0] for is_picked in self._bands]
        if all(channels) and not coordinates:
            return None
        if len(channels) == 3:
            return "".join(compress(settings.color_space, channels)) + coordinates
        flags = channels + [letter in coordinates for letter in self.pixels.grid.coordinates]
        return "".join(str(int(flag)) for flag in flags)

    def _centers_at(self, points: tuple[tuple[int, ...], ...], options: ImageOptions) -> Floats:
        """Return the (k, features) values of the pixels at these array indices."""
        # Standardizing and flattening are fitted too, so the feature space takes a trial fit.
        trial = replace(options, n_clusters=1, init="first", max_iter=0, smooth=0, min_size=0)
        space, grid = self._quiet_fit(self._reduced, trial).model.space, self.pixels.grid
        index = tuple(np.transpose(points))
        if self.pixels.included is not None and not self.pixels.included[index].all():
            raise InputError("that pixel is excluded, so no centre can start there")
        values = space.prepared(self.pixels, thread_count(options.threads)).values[index]
        positions = [index[grid.axes.index(letter)] for letter in space.position.coordinates]
        return space.features(values, positions, grid, None).T.astype(np.float64)


def _starting_from(centers: Floats, options: ImageOptions) -> ImageOptions:
    """Return the options with these starting centres, rounded so that a command can give them."""
    rows = tuple(tuple(float(f"{value:.{_DIGITS}g}") for value in row) for row in centers.tolist())
    return replace(options, init=rows, n_clusters=len(rows), n_init=ImageOptions.n_init)


def _features(content: FigureContent) -> FeaturePlot:
    assert content.features
    return content.features
