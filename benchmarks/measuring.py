"""Objects and outlines, against scikit-image, rasterio and vtracer."""

from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.feature import peak_local_max
from skimage.filters import gaussian, threshold_otsu
from skimage.measure import regionprops_table
from skimage.segmentation import watershed

import segment
from benchmarks.harness import duration, load, photos_in, row, seconds, table, times, warm_seconds

_BASIC = "label", "area", "centroid", "bbox", "equivalent_diameter_area", "intensity_mean"
_SHAPE = (
    "axis_major_length",
    "axis_minor_length",
    "eccentricity",
    "orientation",
    "perimeter_crofton",
)


def dotted() -> segment.Clustering:
    """12 MP with 10,000 ellipses, which are id 2."""
    rng = np.random.default_rng(0)
    y, x = np.ogrid[-14.5:15, -19.5:20]
    height, width = rng.uniform(6, 14, (2, 100, 1, 100, 1))
    is_inside = np.hypot(y[:, None] / height, x / (1.3 * width)) < 1
    levels = is_inside.reshape(3000, 4000, 1) * np.uint8(150)
    return segment.segment_image(
        levels + rng.integers(0, 50, (3000, 4000, 3), np.uint8), 2, threads=1
    )


def _race(job: str, peer: str, ours, theirs) -> None:
    time = warm_seconds(ours)
    row(job, duration(time), peer, times(seconds(theirs) / time))


def objects() -> None:
    """Ours starts from the clusters, and the peer's table is given the objects ready made."""
    result = dotted()
    image, labels, mask = result.photo(), result.objects(2).labels, result.select(2)
    table("10,000 objects in 12 MP, on one thread", "Job", "Time", "Peer", "Lead")
    for columns, properties in ("with shape", _BASIC + _SHAPE), ("no shape", _BASIC):
        peer = partial(regionprops_table, labels, image, properties)
        _race("Table", f"`regionprops_table`, {columns}", lambda: result.objects(2).stats(), peer)
    _race(
        "Splitting",
        "`watershed`",
        lambda: result.objects(2, split=True),
        lambda: plain_watershed(mask),
    )


def outlines(data: Path) -> None:
    import vtracer
    from rasterio.features import shapes

    photo = load(photos_in(data / "photos")[0], 12)
    poster = segment.segment_image(photo, 6, min_size=200, threads=1)
    table("Outlines of 12 MP, on one thread", "Job", "Time", "Peer", "Lead")
    for name, result in ("10,000 objects", dotted()), ("a poster", poster):
        polygons = partial(lambda labels: list(shapes(labels)), result.labels)
        _race(
            f"GeoJSON of {name}", "rasterio's `shapes`, with no text", result.to_geojson, polygons
        )
        with TemporaryDirectory() as folder:
            # A file that needs no decoding, so that only the tracing is timed
            Image.fromarray(result.render()).save(source := f"{folder}/labels.bmp")
            tracing = partial(vtracer.convert_image_to_svg_py, source, f"{folder}/labels.svg")
            _race(f"SVG of {name}", "vtracer", result.to_svg, tracing)


def splitting(data: Path) -> None:
    import tifffile

    table("Parting nuclei: F1 at IoU 0.5", "Masks", "Unsplit", "`watershed`", "`split=True`")
    for name in "nuclei-2d", "nuclei-3d":
        truth = tifffile.imread(data / f"volumes/{name}-truth.tif")
        result = segment.segment_image(truth > 0, 2, channel_axis=None)
        found = (
            result.objects(2).labels,
            plain_watershed(truth > 0),
            result.objects(2, split=True).labels,
        )
        row(name, *(f"{f1_score(truth, labels):.3f}" for labels in found))

    peer = "Gaussian, Otsu, `watershed`"
    table("From the image: objects, F1", "Image", "Nuclei", peer, "Its best setting", "Ours")
    for name in "nuclei-2d", "nuclei-3d":
        image = tifffile.imread(data / f"volumes/{name}.tif")
        truth = tifffile.imread(data / f"volumes/{name}-truth.tif")
        settings = product((1, 1.5, 2, 3), (2, 3, 4, 5, 7, 10))
        tuned = (usual_pipeline(image, *setting) for setting in settings)
        result = segment.segment_image(image, 2, smooth=1, channel_axis=None)
        found = (
            usual_pipeline(image, 1, 5),
            max(tuned, key=partial(f1_score, truth)),
            result.objects(2, split=True).labels,
        )
        cells = (f"{_count(labels)}, {f1_score(truth, labels):.3f}" for labels in found)
        row(name, str(_count(truth)), *cells)


def _count(labels: np.ndarray) -> int:
    return np.count_nonzero(np.unique(labels))


def usual_pipeline(image: np.ndarray, sigma: float, min_distance: int) -> np.ndarray:
    blurred = gaussian(image, sigma)
    return plain_watershed(blurred > threshold_otsu(blurred), min_distance)


def plain_watershed(mask: np.ndarray, min_distance: int = 5) -> np.ndarray:
    distances = ndimage.distance_transform_edt(mask)
    peaks = peak_local_max(distances, min_distance=min_distance, exclude_border=False)
    markers = np.zeros(mask.shape, np.int32)
    markers[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return watershed(-distances, markers, mask=mask)


def f1_score(truth: np.ndarray, found: np.ndarray) -> float:
    """An object is found if it overlaps a true one by more than half of their union."""
    shared = np.zeros((int(truth.max()) + 1, int(found.max()) + 1))
    np.add.at(shared, (truth, found), 1)
    true_sizes, found_sizes = shared.sum(axis=1)[1:], shared.sum(axis=0)[1:]
    n_matches = np.count_nonzero(3 * shared[1:, 1:] > true_sizes[:, None] + found_sizes)
    return 2 * n_matches / (np.count_nonzero(true_sizes) + np.count_nonzero(found_sizes))
