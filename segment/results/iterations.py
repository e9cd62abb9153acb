"""The history of a k-means fit, and the sample of feature space that its figure shows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from segment.arrays import Array, Floats
from segment.features.space import FeatureSpace
from segment.image.grid import Grid, View
from segment.image.pixels import Pixels
from segment.model.labelling import label_view, step_labeller
from segment.model.model import FittedModel, Trace
from segment.notices import counted
from segment.plot import render
from segment.plot.content import Curve, FeaturePlot
from segment.results.labelled import Candidate, History
from segment.results.statistics import channel_names

_N_SAMPLES = 3000
_MAX_LISTED = 4


@dataclass(frozen=True, eq=False)
class Iterations(History):
    """The steps of a fit. A frame is labelled from that step's centres when it is asked for."""

    space: FeatureSpace
    trace: Trace

    @property
    def curve(self) -> Curve:
        return Curve("iteration", "inertia", self.trace.run.inertias)

    def frame_maker(self, pixels: Pixels, view: View, threads: int) -> Callable[[int], Array]:
        return step_labeller(self.space, self.trace, pixels, view, threads)

    @property
    def candidates(self) -> list[Candidate]:
        run = self.trace.run
        pictures = [partial(_mean_color_picture, model) for model in self.trace.candidates]
        if run.scores:
            return [
                Candidate(f"k = {k}    score {score:.3f}", picture, k == len(run.kept))
                for (k, score), picture in zip(run.scores.items(), pictures, strict=True)
            ]
        return [
            Candidate(
                f"{rival.start}    inertia {rival.inertia:,.6g}",
                picture,
                rival.start == run.start,
                rival.inertias,
            )
            for rival, picture in zip(run.rivals, pictures, strict=False)
        ]


def _mean_color_picture(model: FittedModel, pixels: Pixels, view: View) -> Array:
    """Return part of an image as RGB, with each pixel in the mean colour of its cluster."""
    return render.fill(label_view(model, pixels, view, 1), render.with_background(model.colors))


def feature_plot(
    space: FeatureSpace, path: Floats, ids: Array, start: str | None, pixels: Pixels, threads: int
) -> FeaturePlot:
    """Return a sample of the pixels in feature space, with the centres' path among them.

    `path` is (frames, centres, features). An applied model has one frame, and no `start`.
    """
    space = space.adapted_to(pixels)
    groups = _feature_names(space, pixels)
    listed = [
        ", ".join(names) if len(names) <= _MAX_LISTED else counted(len(names), kind)
        for kind, names in groups.items()
        if names
    ]
    origin = f"start: {start}" if start else "a model's centres"
    return FeaturePlot(
        f"{origin}  ·  features: {', '.join(listed)}",
        [name for names in groups.values() for name in names],
        _samples(space, space.prepared(pixels.without_hot(), threads)),
        path,
        ids,
        _image_positions(space, path, pixels.grid),
    )


def _feature_names(space: FeatureSpace, pixels: Pixels) -> dict[str, list[str]]:
    """Return the features' names in order, grouped under the noun for their kind."""
    channels = ["L*", "a*", "b*"] if space.color.is_lab else channel_names(pixels)
    return {
        "band": [channels[channel].replace("gray", "grey") for channel in space.color.channels],
        **{f"{group.option} measure": list(group.names) for group in space.groups},
        "coordinate": list(space.position.coordinates),
    }


def _samples(space: FeatureSpace, pixels: Pixels) -> Floats:
    """Return the (n, features) rows of a fixed random sample of the included pixels."""
    count = min(pixels.count, _N_SAMPLES)
    if not count:
        return np.empty((0, len(space.units(pixels.grid)[0])))
    chosen = np.random.default_rng(0).choice(pixels.count, count, replace=False)
    if pixels.included is not None:
        chosen = np.flatnonzero(pixels.included)[chosen]
    positions = pixels.grid.locate(chosen, space.position.coordinates)
    features = space.features(pixels.rows[chosen], list(positions.T), pixels.grid, None)
    return features.T.astype(np.float64)


def _image_positions(space: FeatureSpace, path: Floats, grid: Grid) -> Floats | None:
    """Return the centres' (frames, centres, 2) x and y in pixels, if both are features."""
    position = space.position
    if not (position.coordinates.startswith("xy") and position.weight):
        return None
    offsets, divisors = space.units(grid)
    places: Floats = (path * divisors + offsets)[..., -len(position) :][..., :2]
    return places
