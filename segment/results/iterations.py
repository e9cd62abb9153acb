"""The history of a k-means fit, and the sample of feature space that its figure shows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.fit import Run
from segment.colors.notation import LUMA
from segment.features.space import FeatureSpace
from segment.image.grid import Grid, View
from segment.image.pixels import Pixels
from segment.model.labelling import label_view, step_labeller
from segment.model.model import FittedModel, Trace, space_display
from segment.notices import counted
from segment.plot import render
from segment.plot.content import Centers, Curve, FeaturePlot, nearest_points
from segment.results.labelled import Candidate, History
from segment.results.statistics import channel_names

_N_SAMPLES = 3000
_MAX_LISTED = 4


class _Sample(NamedTuple):
    """Some pixels of an image."""

    values: Array  # (n, channels)
    features: Floats  # (n, features)


@dataclass(frozen=True, eq=False)
class Iterations(History):
    """The steps of a fit. A frame is labelled from that step's centres when it is asked for."""

    space: FeatureSpace
    trace: Trace

    @property
    def curve(self) -> Curve:
        return Curve("iteration", "inertia", self.trace.run.inertias, self.trace.run.moved_inertias)

    def frame_maker(self, pixels: Pixels, view: View, threads: int) -> Callable[[int], Array]:
        return step_labeller(self.space, self.trace, pixels, view, threads)

    @property
    def candidates(self) -> list[Candidate]:
        run = self.trace.run
        pictures = [partial(_mean_color_picture, model) for model in self.trace.candidates]
        if run.scores:
            return [
                Candidate(
                    f"k = {k}    score {score:.3f}", picture, k == len(run.kept), score=(k, score)
                )
                for (k, score), picture in zip(run.scores.items(), pictures, strict=True)
            ]
        sample_of = lru_cache(maxsize=1)(partial(_sample, self.space, threads=1))
        ends_of = partial(_first_and_last, self.space, sample_of)
        return [
            Candidate(
                f"{start_name(rival)}    inertia {rival.inertia:,.6g}",
                picture,
                rival.start == run.start,
                rival.inertias,
                # The starts of a Markov random field may be in other features than its result.
                None if self.trace.iterates else partial(ends_of, rival),
            )
            for rival, picture in zip(run.rivals, pictures, strict=False)
        ]


def start_name(run: Run) -> str:
    """Return the name of a run's strategy, and how many of its starts were compared."""
    return run.start + f", best of {run.n_starts}" * (run.n_starts > 1)


def _first_and_last(
    space: FeatureSpace, sample_of: Callable[[Pixels], _Sample], run: Run, pixels: Pixels
) -> Centers:
    """Return the colours and places of a run's centres at its start and at its end."""
    ends, sample = run.path[[0, -1]], sample_of(pixels)
    display = space_display(space, run.centers)
    colors = np.array([display.show(_values_at(space, centers, sample)) for centers in ends])
    order = np.argsort(colors[1] @ LUMA, kind="stable")
    if (places := _image_positions(space, ends[:, order], pixels.grid)) is not None:
        places = (places + 0.5) / pixels.grid.shape[:-3:-1]
        if pixels.geometry.is_y_up:  # In an anatomical volume, y runs upwards.
            places[..., 1] = 1 - places[..., 1]
    return Centers(colors[:, order], places)


def _mean_color_picture(model: FittedModel, pixels: Pixels, view: View) -> Array:
    """Return part of an image as RGB, with each pixel in the mean colour of its cluster."""
    return render.fill(label_view(model, pixels, view, 1), render.with_background(model.colors))


def feature_plot(
    model: FittedModel, run: Run | None, ids: Array, pixels: Pixels, threads: int
) -> FeaturePlot:
    """Return a sample of the pixels in feature space, with the path of the run's centres.

    `ids` has the id of each of those centres. An applied model has no run, and so one frame.
    """
    space, path = model.space.adapted_to(pixels), run.path if run else model.centers[None]
    groups = _feature_names(space, pixels)
    listed = [
        ", ".join(names) if len(names) <= _MAX_LISTED else counted(len(names), kind)
        for kind, names in groups.items()
        if names
    ]
    origin = f"start: {start_name(run)}" if run else "a model's centres"
    sample = _sample(space, pixels, threads)
    offsets, divisors = space.units(pixels.grid)
    return FeaturePlot(
        caption=f"{origin}  ·  features: {', '.join(listed)}",
        start=run.start if run else "model",
        names=[name for names in groups.values() for name in names],
        units=(offsets, np.where(np.isfinite(divisors), divisors, 1)),  # A weight may be 0.
        samples=sample.features,
        path=path,
        ids=ids,
        places=_image_positions(space, path, pixels.grid),
        start_colors=space_display(space, model.centers).show(_values_at(space, path[0], sample)),
        converged=run.converged if run else True,
    )


def _feature_names(space: FeatureSpace, pixels: Pixels) -> dict[str, list[str]]:
    """Return the features' names in order, grouped under the noun for their kind."""
    channels = ["L*", "a*", "b*"] if space.color.is_lab else channel_names(pixels)
    return {
        "band": [channels[channel].replace("gray", "grey") for channel in space.color.channels],
        **{f"{group.option} measure": list(group.names) for group in space.groups},
        "coordinate": list(space.position.coordinates),
    }


def _sample(space: FeatureSpace, pixels: Pixels, threads: int) -> _Sample:
    """Return a fixed random sample of the pixels that a fit would count."""
    pixels = space.prepared(pixels.without_hot(), threads)
    count, n_channels = min(pixels.count, _N_SAMPLES), space.color.n_channels
    if not count:
        return _Sample(np.empty((0, n_channels)), np.empty((0, len(space.units(pixels.grid)[0]))))
    chosen = np.random.default_rng(0).choice(pixels.count, count, replace=False)
    if pixels.included is not None:
        chosen = np.flatnonzero(pixels.included)[chosen]
    rows, positions = pixels.rows[chosen], pixels.grid.locate(chosen, space.position.coordinates)
    features = space.features(rows, list(positions.T), pixels.grid, None)
    return _Sample(rows[:, :n_channels], features.T.astype(np.float64))


def _values_at(space: FeatureSpace, centers: Floats, sample: _Sample) -> Floats:
    """Return the (k, channels) values of centres: if they lack channels, their nearest pixels'."""
    n_channels = space.color.n_channels
    if len(space.color) == n_channels or not len(sample.values):
        return space.values_at(centers, np.zeros(n_channels))
    return sample.values[nearest_points(centers, sample.features)].astype(np.float64)


def _image_positions(space: FeatureSpace, path: Floats, grid: Grid) -> Floats | None:
    """Return the centres' (frames, centres, 2) x and y in pixels, if both are features."""
    position = space.position
    if not (position.coordinates.startswith("xy") and position.weight):
        return None
    offsets, divisors = space.units(grid)
    places: Floats = (path * divisors + offsets)[..., -len(position) :][..., :2]
    return places
