"""Smoothing, marks and probabilities work in blocks, so memory does not grow as the image × k."""

import tracemalloc

import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
from pictures import noisy

from segment import segment_image
from segment.mrf import smoothing

MARKS = np.zeros((210, 330), np.uint8)
MARKS[20:90, 40:44], MARKS[120:190, 250:254] = 1, 2


def blobs(shape):
    waves = sum(np.sin(along / (5 + 4 * axis)) for axis, along in enumerate(np.indices(shape)))
    return noisy([60, 120, 180], np.digitize(waves, [-0.5, 0.5]), 15)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((210, 330), {"n_clusters": 3}),
        ((210, 330), {"n_clusters": 3, "smooth": 1}),
        ((700, 700), {"n_clusters": 3, "smooth": 1}),  # Fitted on windows
        ((2, 17, 50, 60), {"n_clusters": 3, "smooth": 1}),
        ((300, 900), {"n_clusters": 3, "texture": True}),
        ((210, 330), {"marks": MARKS, "smooth": 1}),
        ((210, 330), {"marks": MARKS, "texture": True}),
    ],
)
def test_blocks_change_no_result(tmp_path, monkeypatch, shape, options):
    image = blobs(shape)
    options = options | {"channel_axis": None, "mask": np.indices(shape[-2:]).sum(axis=0) > 20}
    whole = segment_image(image, **options)
    expected = whole.probabilities()
    monkeypatch.setattr(smoothing, "_BLOCK_VALUES", 1 << 12)
    assert np.array_equal(
        whole.model.apply(image, channel_axis=None, mask=options["mask"]).labels, whole.labels
    )
    assert np.array_equal(whole.probabilities(), expected)
    written = tifffile.imread(whole.save(tmp_path, probabilities=True) / "probabilities.tif")
    assert np.array_equal(np.moveaxis(written, -3, -1), expected)
    np.testing.assert_allclose(segment_image(image, **options).centers, whole.centers, atol=1e-5)


def test_streamed_probabilities_open_in_gdal_and_nibabel(tmp_path, monkeypatch):
    monkeypatch.setattr(smoothing, "_BLOCK_VALUES", 1 << 12)
    place = "EPSG:32633", rasterio.Affine(10, 0, 5e5, 0, -10, 4e6)
    with rasterio.open(tmp_path / "map.tif", "w", "GTiff", 530, 270, 1, *place, "uint8") as file:
        file.write(blobs((270, 530)), 1)
    result = segment_image(tmp_path / "map.tif", 3)
    with rasterio.open(
        result.save(tmp_path / "a", probabilities=True) / "probabilities.tif"
    ) as file:
        assert file.transform == place[1]
        assert np.array_equal(np.moveaxis(file.read(), 0, -1), result.probabilities())

    nibabel.save(nibabel.Nifti1Image(blobs((50, 40, 9)), np.eye(4)), tmp_path / "head.nii")
    result = segment_image(tmp_path / "head.nii", 3)
    path = result.save(tmp_path / "b", probabilities=True) / "probabilities.nii.gz"
    written = np.asarray(nibabel.load(path).dataobj).squeeze()
    assert np.array_equal(written.transpose(2, 1, 0, 3), result.probabilities())


@pytest.mark.filterwarnings("ignore:made")
@pytest.mark.parametrize("job", ["probabilities", "smooth", "marks"])
def test_memory_stays_far_below_a_number_for_each_pixel_and_cluster(
    tmp_path, monkeypatch, coffee, job
):
    def work(image):
        marks = np.arange(image[..., 0].size).reshape(image.shape[:2]) % 37 == 0
        options = {
            "probabilities": {"n_clusters": 255, "n_init": 1},
            "smooth": {"n_clusters": 255, "n_init": 1, "smooth": 1},
            "marks": {"marks": marks * (image[..., 1] // 2 + 1), "smooth": 1},
        }[job]
        result = segment_image(image, **options, max_iter=1, threads=1)
        return result.save(tmp_path, probabilities=job == "probabilities")

    monkeypatch.setattr(smoothing, "_BLOCK_VALUES", 1 << 20)
    work(coffee[::9, ::9])  # Compiling takes memory too.
    tracemalloc.start()
    try:
        work(coffee)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < coffee[..., 0].size * 255 * 4 / 2
