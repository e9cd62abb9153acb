"""Whole commands, from file to files: time and peak memory."""

import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
from PIL import Image

from benchmarks.harness import (
    SEGMENT,
    command_seconds,
    duration,
    load,
    peak_mib,
    photos_in,
    row,
    table,
    times,
)

PEER = sys.executable, Path(__file__).with_name("peer_script.py")
FLAGS = (
    "--features rgbxy",
    "--color-space lab",
    "-k 1024",
    "-k auto",
    "--min-size 50",
    "--overlay",
    "--gif",
    "--frames",
    "--figure",
    "--smooth 1",
    "--texture",
    "--flatten",
    "--min-size 50 --select 1 --objects",
    "--min-size 50 --svg",
    "regions",
    "cut",
)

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

        table("One photo through the command", "Arguments", "0.4 MP", "12 MP")
        files = [_resized(paths[0], size, work) for size in (0.4, 12)]
        for flags in "", *FLAGS:
            commands = ([*SEGMENT, *flags.split(), file, "-o", work] for file in files)
            row(
                f"`{flags}`" if flags else "none",
                *(duration(command_seconds(*command, runs=2)) for command in commands),
            )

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


def memory(folder: Path) -> None:
    table("Growth with size", "Features", "10 MP", "30 MP", "100 MP")
    with TemporaryDirectory() as name:
        files = [_resized(photos_in(folder)[0], size, Path(name)) for size in (10, 30, 100)]
        for features in "rgb", "rgbxy":
            commands = [[*SEGMENT, file, "--features", features, "-o", name] for file in files]
            row(
                features,
                *(
                    f"{duration(command_seconds(*command, runs=2))}, {peak_mib(*command):,.0f} MiB"
                    for command in commands
                ),
            )


def dask_array() -> None:
    table("A Dask array of 2.03 gigapixels, fitted and labelled", "Features", "Time", "Peak memory")
    for features in "rgb", "rgbxy":
        started = time.perf_counter()
        peak = peak_mib(sys.executable, "-c", DASK_JOB.format(features))
        row(features, duration(time.perf_counter() - started), f"{peak:,.0f} MiB")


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
                peak_mib(*SEGMENT, source, "-o", work / "out"),
                peak_mib(*SEGMENT, "fit", source, "-o", work / "m.json"),
            )
            row(f"{len(photos_in(source)):,}", *(f"{peak:.0f} MiB" for peak in peaks))
