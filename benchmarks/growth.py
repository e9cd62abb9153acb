"""Time and peak memory of every feature, from a small photo to ten times a large one."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageDraw

from benchmarks.commands import PEER
from benchmarks.harness import SEGMENT, Cost, cost_of, load, photos_in, row, table

MEGAPIXELS = 0.4, 12, 120
# The command's arguments, and the library's call for the same job
JOBS = {
    "": "segment_image(image)",
    "--features rgbxy": "segment_image(image, features='rgbxy')",
    "--color-space lab": "segment_image(image, color_space='lab')",
    "-k 1024": "segment_image(image, 1024)",
    "-k auto": "segment_image(image, 'auto')",
    "--init all": "segment_image(image, init='all')",
    "--min-size 50": "segment_image(image, min_size=50)",
    "--overlay": "segment_image(image).render('overlay')",
    "--gif": "list(segment_image(image).frames(1280))",
    "--frames": "sum(1 for _ in segment_image(image).frames())",
    "--figure": "segment_image(image).save(folder, figure=True)",
    "--smooth 1": "segment_image(image, smooth=1)",
    "--texture": "segment_image(image, texture=True)",
    "--flatten": "segment_image(image, flatten=True)",
    "--semantic": "segment_image(image, semantic=True)",
    "--find dark": "segment_image(image, find='dark')",
    "--find blue --objects --split": (
        "segment_image(image, find='blue').objects('blue', split=True).stats()"
    ),
    "--marks strokes.png": "segment_image(image, marks='strokes.png')",
    "--probabilities": "segment_image(image).probabilities()",
    "--min-size 50 --select 1 --objects": "segment_image(image, min_size=50).objects(1).stats()",
    "--min-size 50 --select 1 --objects --split": (
        "segment_image(image, min_size=50).objects(1, split=True).stats()"
    ),
    "--min-size 50 --svg": "segment_image(image, min_size=50).to_svg()",
    "--min-size 50 --geojson": "segment_image(image, min_size=50).to_geojson()",
    "regions": "segment_regions(image)",
    "regions --superpixels 500": "superpixels(image, 500)",
    "regions --semantic": "segment_regions(image, semantic=True)",
    "cut": "cut_out(image).alpha",
    "cut --semantic": "cut_out(image, semantic=True).alpha",
    "palette": "palette(image)",
}

# The last call is timed. At the largest size it is the only one, so it also loads the kernels.
LIBRARY_JOB = """
import time, numpy as np
from segment import *
from segment.semantic.patches import _patches
image, folder = np.load("photo.npy"), "saved"
for _ in range({runs}):
    _patches.cache_clear()  # Or the network would run only the first time.
    started = time.perf_counter()
    {call}
print(time.perf_counter() - started)
"""


def photo_of(path: Path, megapixels: float) -> np.ndarray:
    """Past its own size, a photo is repeated in mirror images, which keeps its grain."""
    image = load(path)
    zoom = (megapixels * 1e6 / image[..., 0].size) ** 0.5
    if zoom <= 1:
        return load(path, megapixels)
    extra = [(0, round(side * (zoom - 1))) for side in image.shape[:2]]
    return np.pad(image, [*extra, (0, 0)], "symmetric")


def strokes(height: int, width: int) -> Image.Image:
    layer = Image.new("RGBA", (width, height))
    for share, paint in (0.1, "blue"), (0.5, "red"), (0.9, "green"):
        ends = 0.2 * width, share * height, 0.8 * width, share * height
        ImageDraw.Draw(layer).line(ends, paint, width // 200)
    return layer


def features(folder: Path) -> None:
    with TemporaryDirectory() as name:
        places = {size: Path(name, str(size)) for size in MEGAPIXELS}
        for size, place in places.items():
            place.mkdir()
            np.save(place / "photo.npy", image := photo_of(photos_in(folder)[0], size))
            Image.fromarray(image).save(place / "photo.jpg", quality=90)
            strokes(*image.shape[:2]).save(place / "strokes.png")
        sizes = [f"{size} MP" for size in MEGAPIXELS]
        columns = (f"{way}, {size}" for way in ("Command", "Library") for size in sizes)
        table("Growth with size", "Arguments", *columns)
        peer = *PEER, "opencv", "photo.jpg", "."
        row("The OpenCV script", *_cells(partial(_command, peer, most_runs=1), places), "", "", "")
        for flags, call in JOBS.items():
            words = *SEGMENT, *flags.split(), "photo.jpg", "-o", "out"
            row(
                f"`{flags}`" if flags else "none",
                *_cells(partial(_command, words), places),
                *_cells(partial(_library, call), places),
            )


def _command(words: Sequence[object], place: Path, runs: int, most_runs: int = 3) -> Cost:
    return min(cost_of(words, place) for _ in range(min(runs, most_runs)))


def _library(call: str, place: Path, runs: int) -> Cost:
    cost = cost_of([sys.executable, "-c", LIBRARY_JOB.format(runs=runs, call=call)], place)
    return cost._replace(seconds=float(cost.output))


def _cells(measure: Callable[[Path, int], Cost], places: dict[float, Path]) -> Iterator[str]:
    """The smallest photo has no figure for memory, which there is only that of Python."""
    for size, place in places.items():
        try:
            time, memory = measure(place, 1 if size == max(places) else 3).cells()
        except RuntimeError as error:
            if "the limit is" not in str(error):
                raise
            yield "refused"
        else:
            yield time if size == min(places) else f"{time}, {memory}"
