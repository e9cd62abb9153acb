"""What a figure is told of k-means."""

import numpy as np
import pytest
from pictures import disc, noisy

from segment import segment_image
from segment.plot.viewer import figure_png


def test_samples_are_included_pixels_and_paths_end_at_the_centres(photo):
    mask = photo[..., 0] > 150
    result = segment_image(photo, 4, mask=mask, init="max-min")
    plot = result.figure_content().features
    assert plot.caption == "start: max-min, best of 3  ·  features: red, green, blue"
    assert set(map(tuple, np.rint(plot.samples * 255))) <= set(map(tuple, photo[mask]))
    assert np.array_equal(plot.path[-1], result.centers[plot.ids - 1])
    assert (len(plot.path), plot.places) == (result.n_frames, None)


@pytest.mark.parametrize("options", [{}, {"standardize": True, "spacing": (3, 1)}])
def test_centres_on_the_map_are_the_centroids(photo, options):
    result = segment_image(photo, 4, features="rgbxy", tol=0, max_iter=500, **options)
    plot, stats = result.figure_content().features, result.stats()
    centroids = np.column_stack([stats["x"], stats["y"]])
    assert plot.places[-1] == pytest.approx(centroids[plot.ids - 1], abs=1e-3)


def test_many_bands_are_counted():
    cube = np.random.default_rng(0).random((12, 12, 40), np.float32)
    result = segment_image(cube, 2, channel_axis=-1, position_weight=1, max_iter=1)
    plot = result.figure_content().features
    assert plot.caption.endswith("features: 40 bands, x, y")
    assert plot.names[-3:] == ["band40", "x", "y"]


def test_an_applied_model_has_centres_but_no_steps(photo):
    content = segment_image(photo, 3).model.apply(photo[::2]).figure_content()
    assert (content.curve, content.features.path.shape) == (None, (1, 3, 3))
    assert content.features.caption.startswith("a model's centres")
    assert figure_png(content).startswith(b"\x89PNG")


def test_smoothing_keeps_the_name_of_the_start():
    result = segment_image(noisy([80, 160], disc(40, 12), 20), 2, smooth=1, init="mean-std")
    assert result.figure_content().features.caption == "start: mean-std  ·  features: grey"
