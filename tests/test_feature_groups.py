"""A feature group that is added as docs/design.md says works on every path."""

import json
from dataclasses import dataclass

import dask.array as da
import numpy as np
import pytest
from scipy.ndimage import maximum_filter, minimum_filter

import segment
from segment.features.cells import cell_means
from segment.features.groups import REGISTRY, FeatureGroup, halo_in_plane
from segment.image.pixels import Pixels
from segment.options import ImageOptions


@dataclass(frozen=True)
class LocalRange(FeatureGroup):
    """The difference between the highest and the lowest value within 3×3 pixels."""

    option = "local_range"
    names = ("local range",)

    side: int
    scale: float

    @classmethod
    def fit(cls, options, pixels, grid, color):
        return cls(options.local_range, float(np.ptp(pixels.values)) / color.range.span)

    @property
    def stride(self):
        return self.side

    def halo(self, grid):
        return halo_in_plane(grid, self.side)

    def units(self, grid):
        return [0.0], [255 * self.scale]

    def compute(self, pixels, value_range, threads):
        ranges = Pixels(local_range(pixels.values), pixels.grid, "uint8")
        return cell_means(ranges, self.side).values


def local_range(image):
    first = image[..., :1]
    return maximum_filter(first, (3, 3, 1)) - minimum_filter(first, (3, 3, 1))


@pytest.fixture(params=[False, True], ids=["beside colour", "in place of colour"])
def ask(request, monkeypatch):
    """Register the group, and return a function that sets its option for the calls that follow."""
    monkeypatch.setitem(REGISTRY, "local_range", f"{__name__}.LocalRange")
    monkeypatch.setattr(LocalRange, "replaces_color", request.param)
    return lambda stride: monkeypatch.setattr(ImageOptions, "local_range", stride, raising=False)


@pytest.fixture
def image():
    """Flat on the left and rough on the right, with one mean colour."""
    rng = np.random.default_rng(0)
    image = rng.integers(126, 131, (96, 128, 3), np.uint8)
    image[:, 64:] += rng.integers(-40, 41, (96, 64, 1)).astype(np.uint8)
    image[0, 100], image[95, 100] = 88, 170
    return image


def agreement(labels):
    share = np.mean((labels == labels[48, 0]) == (np.arange(128) < 64))
    return max(share, 1 - share)


@pytest.mark.parametrize("smooth", [0, 1])
@pytest.mark.parametrize("stride", [1, 4, 6])
def test_fitting_saving_applying_and_the_figure(ask, image, tmp_path, stride, smooth):
    ask(stride)
    result = segment.segment_image(image, 2, smooth=smooth)
    assert agreement(result.labels) > 0.93
    assert (result.model.smoothing is None) == (stride == 1 and not smooth)
    means = [image[result.labels == n, 0].mean() for n in (1, 2)]
    np.testing.assert_allclose(result.stats()["red"], means, atol=1e-3)
    assert result.figure_content().features.names[-1] == "local range"
    np.testing.assert_array_equal(list(result.frames())[-1], result.labels)

    result.model.save(tmp_path / "model.json")
    section = json.loads((tmp_path / "model.json").read_text())["local_range"]
    assert section == {"side": stride, "scale": np.ptp(image) / 255}
    model = segment.load_model(tmp_path / "model.json")
    np.testing.assert_array_equal(model.apply(image).labels, result.labels)
    chunked = model.apply(da.from_array(image, (37, 45, 3)))
    np.testing.assert_array_equal(chunked.labels.compute(), result.labels)
    assert agreement(segment.fit_images([image, image], 2).apply(image).labels) > 0.93


@pytest.mark.parametrize("standardize", [False, True])
def test_a_stride_of_one_is_plain_lloyd(ask, image, standardize):
    ask(1)
    result = segment.segment_image(image, 3, tol=0, standardize=standardize)
    features = local_range(image) / np.ptp(image)
    if not LocalRange.replaces_color:
        features = np.dstack([image / 255, features])
    features = features / features.std(axis=(0, 1)) if standardize else features
    distances = ((features[:, :, None] - result.centers) ** 2).sum(axis=-1)
    np.testing.assert_array_equal(result.labels, distances.argmin(axis=-1) + 1)
    means = [features[result.labels == n].mean(axis=0) for n in (1, 2, 3)]
    np.testing.assert_allclose(result.centers, means)


@pytest.mark.parametrize("stride", [1, 4])
@pytest.mark.filterwarnings("ignore:fitted on a random sample")
def test_a_fit_by_chunks_finds_what_one_in_memory_does(ask, image, stride):
    ask(stride)
    large = np.tile(image, (11, 8, 1))  # Too large to be fitted whole
    chunked = segment.segment_image(da.from_array(large, (550, 550, 3)), 2)
    share = np.mean(chunked.labels.compute() == segment.segment_image(large, 2).labels)
    assert max(share, 1 - share) > 0.98


@pytest.mark.parametrize("stride", [1, 4])
def test_marks_and_lab(ask, image, stride):
    ask(stride)
    marks = np.zeros(image.shape[:2], np.uint8)
    marks[20:70, 20:32], marks[20:70, 90:102] = 1, 2
    assert agreement(segment.segment_image(image, marks=marks).labels) > 0.9
    assert agreement(segment.segment_image(image, 2, color_space="lab").labels) > 0.9


def test_position_and_a_mask_that_empties_a_chunk(ask, image):
    ask(1)
    mask = np.ones(image.shape[:2], bool)
    mask[:60, :70] = False
    result = segment.segment_image(image, 3, position_weight=0.5, mask=mask)
    applied = result.model.apply(da.from_array(image, (48, 64, 3)), mask=mask)
    np.testing.assert_array_equal(applied.labels.compute(), result.labels)
    assert applied.inertia == pytest.approx(result.inertia)


def test_beside_texture(ask, image):
    ask(1)
    assert agreement(segment.segment_image(image, 2, texture=True).labels) > 0.9
    ask(4)
    with pytest.raises(segment.OptionError, match="cannot be used with texture"):
        segment.segment_image(image, 2, texture=True)


def test_an_unknown_section_is_refused(ask, image, tmp_path, monkeypatch):
    ask(1)
    segment.segment_image(image, 2).model.save(tmp_path / "model.json")
    monkeypatch.delitem(REGISTRY, "local_range")
    with pytest.raises(segment.SegmentError, match=r"^\S+ has a section 'local_range' that"):
        segment.load_model(tmp_path / "model.json")
