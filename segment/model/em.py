"""Fitting a model that has a Markov random field: a start, then EM, and then its ids and colours.

Only the start differs. `smooth` takes it from k-means on denoised pixels, `texture` from k-means on
whitened cells, and `marks` from the seeds.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, seed_of
from segment.cluster.fit import Choice, Run
from segment.colors.palettes import label_colors
from segment.errors import OptionError
from segment.features.space import FeatureSpace
from segment.image.grid import Grid
from segment.image.pixels import Pixels
from segment.image.sampling import Sample
from segment.model.classes import Classes
from segment.model.fitting import dark_to_light, fit_layout
from segment.model.layouts import WeightedPixels
from segment.model.model import Fitted, FittedModel, Trace, space_display
from segment.mrf.em import TextureStart, TextureStarts, TrainingSet, expectation_maximization
from segment.mrf.mixtures import GaussianMixture, TotalMoments, nearest_means
from segment.mrf.multiscale import TextureSmoothing
from segment.mrf.seeds import Seeds, seeded_mixture
from segment.mrf.smoothing import N_SUFFICIENT_DIRECTIONS, Smoothing, SpatialPrior
from segment.notices import counted, notify
from segment.options import (
    AUTO_CLUSTERS,
    DEFAULT_CLUSTERS,
    MAX_SMOOTHED_CLUSTERS,
    ImageOptions,
    thread_count,
)


class _Start(NamedTuple):
    """What EM starts from."""

    model: FittedModel  # Its `smoothing` holds the first mixture.
    features: Array  # (d, length), of the training set
    mean_values: Floats  # (used ids, C), in the values of the images
    k_means: Run | None  # The run that found the clusters, unless seeds did
    others: list[FittedModel]  # For each k that "auto" tried, or else for each strategy of "all"
    is_final: bool = False  # Whether the mixture is to stay as it is


def fit_mrf(
    windows: Sample,
    n_pixels: int,
    space: FeatureSpace,
    options: ImageOptions,
    seeds: Seeds | None = None,
    pixels: Pixels | None = None,
) -> Fitted:
    """Return the fit to `windows` that stand for `n_pixels` pixels.

    `pixels` are the prepared pixels that the windows are from, if they are of one whole image.
    """
    training = TrainingSet(windows, n_pixels)
    if seeds is not None:
        start = _start_from_seeds(training, space, options, seeds, pixels.grid if pixels else None)
    elif space.stride > 1:
        start = _start_from_cells(training, space, options)
    else:
        start = _start_from_pixels(training, space, options, pixels)
    model, smoothing, lattice = start.model, start.model.smoothing, training.lattice
    assert smoothing
    mixtures, clusters, converged = expectation_maximization(
        smoothing.mixture,
        start.features,
        lattice,
        smoothing.potts_weights(lattice.is_deep),
        max_iter=0 if start.is_final else options.max_iter,
        tol=options.tol,
        threads=thread_count(options.threads),
    )

    means, sizes = _means_and_sizes(training, clusters, model.classes, start.mean_values)
    order = np.arange(len(model.centers))
    if seeds is None and isinstance(options.init, str) and options.colors is None:
        order = dark_to_light(mixtures[-1].means, means)
        means, sizes = means[order], sizes[order]
    mixtures = [mixture.reordered(order) for mixture in mixtures]
    path = np.array([mixture.means for mixture in mixtures])
    if not model.has_fixed_colors:
        model = replace(model, colors=space_display(model.space, path[-1]).show(means))
    models = [
        replace(model, centers=mixture.means, smoothing=replace(smoothing, mixture=mixture))
        for mixture in mixtures
    ]

    ids = model.classes.ids
    run = _as_run(training, start, path, sizes[ids - 1], converged or start.is_final)
    trace = Trace(run, ids, model.label_colors, start.others, models)
    return Fitted(models[-1], trace, means, sizes)


def _means_and_sizes(
    training: TrainingSet, clusters: Array, classes: Classes, fallback: Floats
) -> tuple[Floats, Floats]:
    """Return the (ids, C) mean values and (ids,) sizes, from the training pixels' clusters.

    A used id that no pixel has takes its row of `fallback`. A gap in the ids has zeros.
    """
    used = classes.used
    ranks = np.append(0, np.searchsorted(used, classes.ids) + 1).astype(np.uint8).take(clusters)
    means, sizes = np.zeros((classes.highest, fallback.shape[1])), np.zeros(classes.highest)
    means[used - 1] = training.mean_values(ranks, fallback)
    sizes[used - 1] = training.weight * np.bincount(ranks.ravel(), minlength=len(used) + 1)[1:]
    return means, sizes


def _as_run(
    training: TrainingSet, start: _Start, path: Floats, sizes: Floats, converged: bool
) -> Run:
    """Return the (iterations + 1, k, d) means of EM as a run of k-means, for figures and frames."""
    inertias = np.array([training.inertia(start.features, centers) for centers in path])
    run = Run(path, inertias, sizes, path[-1], np.arange(len(sizes)), converged)
    if (first := start.k_means) is None:
        return replace(run, start="marks")
    return replace(
        run,
        start=first.start,
        n_starts=first.n_starts,
        candidates=first.candidates,
        rivals=first.rivals,
    )


def _start_from_pixels(
    training: TrainingSet, space: FeatureSpace, options: ImageOptions, pixels: Pixels | None
) -> _Start:
    """Return Gaussians about the centres that k-means finds in the denoised pixels."""
    _check_count(options.n_clusters, "smooth")
    windows, lattice, features = training.windows, training.lattice, training.features(space)
    moments = TotalMoments.of(features, lattice.mask)
    sites, weights = training.coreset(features, moments.mean)
    values = training.denoised_values(space, sites)
    positions = windows.positions[lattice.indices(sites)] if space.position else None
    layout = WeightedPixels(values, weights, space, thread_count(options.threads), positions)
    (model, trace, means, _), _ = fit_layout(layout, space, options, pixels, windows)
    _check_count(len(model.centers), "smooth")

    if model.space is not space:  # It was standardized.
        features = training.features(model.space)
        moments = TotalMoments.of(features, lattice.mask)
    # The variance is that of the noisy pixels, each in the cluster of its nearest centre.
    sizes, _ = nearest_means(features, model.centers, lattice.mask)
    mixture = GaussianMixture.from_means(model.centers, sizes, moments)
    model = replace(model, smoothing=Smoothing(options.smooth, mixture))
    return _Start(model, features, means, trace.run, [*trace.candidates])


def _start_from_cells(training: TrainingSet, space: FeatureSpace, options: ImageOptions) -> _Start:
    """Return the best start that k-means finds in the whitened cells, over each k for "auto"."""
    assert space.groups.strided
    option = space.groups.strided.option
    _check_count(options.n_clusters, option)
    if options.colors is not None or not isinstance(options.init, str):
        given = "init" if options.colors is None else "colors"
        raise OptionError(given, f"cannot give a pattern to start from; leave out that or {option}")
    seed = seed_of(options.rng)
    starts = TextureStarts(training, space, seed)

    if options.n_clusters == "auto":
        tried: dict[int, TextureStart] = {}
        for k in AUTO_CLUSTERS:
            found = starts.best(replace(options, n_clusters=k))
            tried.setdefault(len(found.mean_values), found)
        k, _, reason = Choice.best_of({k: each.score for k, each in tried.items()}, "likelihood")
        notify(f"chose k={k}, {reason}")
        best, others = tried[k], tuple(tried.values())
        run = replace(best.run, candidates={k: (each.score, each.run) for k, each in tried.items()})
    else:
        best, wanted = starts.best(options), int(options.n_clusters or DEFAULT_CLUSTERS)
        run, others = best.run, best.rivals
        if len(best.mean_values) < wanted:
            made = counted(len(best.mean_values), "cluster")
            notify(f"made {made}, not {wanted}: there are no more different patterns")

    def model_of(start: TextureStart) -> FittedModel:
        centers, k = start.mixture.means, len(start.mean_values)
        colors = space_display(space, centers).show(start.mean_values)
        smoothing = TextureSmoothing(_cell_smooth(space, options), start.mixture)
        return FittedModel(
            space, centers, np.arange(k), colors, label_colors(k, seed), False, smoothing
        )

    return _Start(model_of(best), starts.features, best.mean_values, run, [*map(model_of, others)])


def _start_from_seeds(
    training: TrainingSet,
    space: FeatureSpace,
    options: ImageOptions,
    seeds: Seeds,
    grid: Grid | None,
) -> _Start:
    """Return a cluster for each mode of each marked class. `grid` is the image's, if it is one."""
    seeds.check()
    seed, features = seed_of(options.rng), training.features(space)
    mixture = seeded_mixture(seeds, features, training.lattice, space, np.random.default_rng(seed))
    if space.stride > 1:
        # Each cluster is its own label. Pooled, a class's textures would fit any cell by chance.
        smoothing: Smoothing = TextureSmoothing(_cell_smooth(space, options), mixture)
    else:
        n_directions = len(mixture.projection) - len(space.position)
        prior = _spatial_prior(seeds, grid, n_directions) if grid and options.smooth else None
        smoothing = Smoothing(options.smooth, mixture, mixture.cluster_classes, prior)

    classes = Classes.of(seeds.classes[mixture.cluster_classes], {})
    centers, palette = mixture.means, _palette(seeds, seed)
    # The palette stands in for the mean colours, which are known only after EM.
    order = np.arange(len(centers))
    model = FittedModel(space, centers, order, palette, palette, False, smoothing, classes)
    values = seeds.values[:, : space.color.n_channels]
    means = np.array([values[seeds.ids == number].mean(axis=0) for number in seeds.classes])
    # A stroke shows little of a texture, but enough of a colour. Refitting colours to the unmarked
    # pixels would only draw each class towards what nobody marked.
    return _Start(model, features, means, None, [], is_final=space.stride == 1)


def _cell_smooth(space: FeatureSpace, options: ImageOptions) -> float:
    return options.smooth or space.groups.cell_settings.smooth


def _spatial_prior(seeds: Seeds, grid: Grid, n_directions: int) -> SpatialPrior | None:
    if n_directions <= N_SUFFICIENT_DIRECTIONS:
        return None
    points = np.column_stack(np.unravel_index(seeds.places, grid.shape))
    return SpatialPrior(points, np.searchsorted(seeds.classes, seeds.ids), n_directions)


def _palette(seeds: Seeds, seed: int) -> Array:
    """Return the (ids, 3) colours of the label image: the paints, or else random ones."""
    if seeds.paints is not None:
        return seeds.paints
    palette = np.zeros((seeds.classes[-1], 3), np.uint8)
    palette[seeds.classes - 1] = label_colors(len(seeds.classes), seed)
    return palette


def _check_count(n_clusters: object, option: str) -> None:
    if isinstance(n_clusters, int | np.integer) and n_clusters > MAX_SMOOTHED_CLUSTERS:
        raise OptionError(option, f"takes at most {MAX_SMOOTHED_CLUSTERS} clusters")
