"""The number of clusters that "auto" chooses."""

import dask.array as da
import numpy as np
import pytest
from pictures import noisy, stripes

from segment import SegmentWarning, segment_image
from segment.plot import sheet

pytestmark = pytest.mark.filterwarnings("ignore:chose k")


def plain_image(rng):
    """Bands or wedges of flat colours under noise of up to half their contrast, and their count."""
    count, n_channels = rng.integers(1, 9), rng.choice([1, 3])
    y, x = np.indices(rng.integers(200, 420, 2) * rng.choice([1, 1, 2]))
    along = x / x.max() if rng.random() < 0.5 else np.arctan2(y + 1, x + 1) / (np.pi / 2)
    truth = np.digitize(along, np.quantile(along, np.cumsum(rng.dirichlet([10] * count))[:-1]))
    contrast = rng.uniform(6, min(120, 200 / max(count - 1, 1)))
    levels = [rng.permutation(count) * contrast for _ in range(n_channels)]
    colors = np.transpose(levels) + rng.uniform(25, 230 - contrast * (count - 1), n_channels)
    sigma = contrast * rng.choice([0, 0.005, 0.02, 0.06, 0.15, 0.3, 0.5])
    return noisy(colors, truth, sigma, seed=rng).squeeze(), count


@pytest.mark.parametrize("seed", range(40))
def test_a_plain_image_gets_its_true_count(seed):
    image, count = plain_image(np.random.default_rng(seed))
    result = segment_image(image, "auto", smooth=seed % 2)
    assert result.n_clusters == count == max(result.scores, key=result.scores.get)


BANDS = np.digitize(np.indices((150, 240))[1], [70, 170])


@pytest.mark.parametrize("sigma", [0.3, 1, 4, 30])
@pytest.mark.parametrize(
    ("convert", "options"),
    [
        (lambda image: image / 255, {}),
        (lambda image: np.uint16(image) + 1000, {}),
        (lambda image: np.uint16(image) * 257, {"smooth": 1}),
        (lambda image: np.dstack([image] * 3), {"color_space": "lab"}),
        (lambda image: image, {"standardize": True}),
        (lambda image: np.stack([image, image[::-1]] * 6), {"channel_axis": None, "smooth": 1}),
        (lambda image: image, {"mask": np.indices(BANDS.shape).sum(axis=0) > 40}),
    ],
)
def test_the_count_holds_in_any_units(convert, options, sigma):
    image = convert(noisy([70, 130, 190], BANDS, sigma))
    assert segment_image(image, "auto", **options).n_clusters == 3


@pytest.mark.parametrize(
    "image",
    [
        np.random.default_rng(0).poisson(np.array([10, 60, 150])[BANDS]).astype(np.uint16),
        noisy([0, 128, 255], BANDS, 12),  # Clipped at both ends
        BANDS.astype(np.uint8),
        stripes(0, 6, 12, width=3, height=2),
        da.from_array(noisy([50, 120, 200], BANDS, 1), 80),
    ],
)
def test_the_count_holds_under_other_noise(image):
    assert segment_image(image, "auto").n_clusters == 3


def test_a_continuum_has_no_natural_count_and_its_sheet_has_the_curve(
    tmp_path, monkeypatch, coffee
):
    drawn, draw = [], sheet.with_scores
    monkeypatch.setattr(sheet, "with_scores", lambda *args: drawn.append(args[1:]) or draw(*args))
    for image in coffee, noisy(np.arange(240), np.indices((150, 240))[1], 2):
        with pytest.warns(
            SegmentWarning, match="chose k=8, the default: there is no natural count"
        ):
            result = segment_image(image, "auto")
        result.save(tmp_path)
        assert drawn.pop() == (result.scores, 8)
