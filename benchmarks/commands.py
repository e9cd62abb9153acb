"""Whole commands, from file to files: time and peak memory."""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
from PIL import Image

from benchmarks.harness import (
    SEGMENT,
    command_seconds,
    cost_of,
    duration,
    load,
    photos_in,
    row,
    table,
    times,
)

PEER = sys.executable, Path(__file__).with_name("peer_script.py")

DASK_JOB = """
import dask.array as da, numpy as np, segment
def tile(block_id=None):
    rng = np.random.default_rng(block_id)
    return rng.integers(0, 40, (2048, 2048, 3), np.uint8) + rng.integers(0, 216, 3, np.uint8)
chunks = (2048,) * 22, (2048,) * 22, (3,)
image = da.map_blocks(tile, chunks=chunks, meta=np.empty((0, 0, 0), np.uint8))
assert segment.segment_image(image, 8, features="{}").labels.min().compute() == 1
"""


def _resized(path: Path, megapixels: float, folder: Path) -> Path:
    target = folder / f"{path.stem}-{megapixels}.jpg"
    Image.fromarray(load(path, megapixels)).save(target, quality=90)
    return target


def single(folder: Path) -> None:
    table(
        "The command with defaults",
        "Photos",
        "segment",
        "Lead over OpenCV",
        "Lead over scikit-learn",
    )
    with TemporaryDirectory() as name:
        work, paths = Path(name), photos_in(folder)
        sets = {
            "224×224 in area": [_resized(path, 0.05, work) for path in paths],
            "0.4 MP": [_resized(path, 0.4, work) for path in paths],
            "12 MP and more": [path for path in paths if np.prod(Image.open(path).size) >= 12e6],
        }
        for size, files in sets.items():
            if files:
                ours = np.array([command_seconds(*SEGMENT, file, "-o", work) for file in files])
                runs = 1 if "12" in size else 3
                peers = (
                    [command_seconds(*PEER, way, file, work, runs=runs) for file in files]
                    for way in ("opencv", "sklearn")
                )
                row(size, duration(np.median(ours)), *(times(peer / ours) for peer in peers))

        table("`segment table`", "Size", "segment", "Lead over pandas and scikit-learn")
        for n_rows in 1000, 1_000_000:
            rows = np.random.default_rng(0).normal(size=(n_rows, 8))
            np.savetxt(work / "t.csv", rows, "%.5f", ",", header="a,b,c,d,e,f,g,h", comments="")
            ours = command_seconds(*SEGMENT, "table", work / "t.csv", "-o", work, runs=2)
            row(
                f"{n_rows:,}×8",
                duration(ours),
                times(command_seconds(*PEER, "table", work / "t.csv", work, runs=2) / ours),
            )


def dask_array() -> None:
    table("A Dask array of 2.03 gigapixels, fitted and labelled", "Features", "Time", "Peak memory")
    for features in "rgb", "rgbxy":
        row(features, *cost_of([sys.executable, "-c", DASK_JOB.format(features)]).cells())


def batch(bsds: Path) -> None:
    with TemporaryDirectory() as name:
        work, photos = Path(name), bsds / "images"
        # Both sides write new files, because replacing one makes some file systems flush it.
        ours = min(
            command_seconds(*SEGMENT, photos, "-o", work / f"out{run}", runs=1) for run in range(3)
        )
        theirs = min(
            command_seconds(*PEER, "opencv", photos, mkdtemp(dir=work), runs=1) for _ in range(3)
        )
        table("A folder, on all cores", "Images", "segment", "Lead over OpenCV")
        row(
            len(photos_in(photos)),
            duration(ours),
            times(theirs / ours),
        )
        for copy in range(10):
            shutil.copytree(photos, work / "many" / str(copy), copy_function=shutil.copyfile)
        table("Peak memory of the largest process", "Images", "`segment`", "`segment fit`")
        for source in photos, work / "many":
            peaks = (
                cost_of([*SEGMENT, source, "-o", work / "out"]).mib,
                cost_of([*SEGMENT, "fit", source, "-o", work / "m.json"]).mib,
            )
            row(f"{len(photos_in(source)):,}", *(f"{peak:.0f} MiB" for peak in peaks))
