"""Timing, measuring memory, and printing results as Markdown tables."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from segment.cli.inputs import images_below

SEGMENT = sys.executable, "-m", "segment"
_BUDGET_SECONDS = 0.5
_SETTLE_SECONDS = 0.1  # OpenMP and BLAS threads keep spinning for a while after a peer returns.

# A child's peak memory starts from its parent's, so a small process in between does the measuring.
_MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    mib: float  # The peak resident memory of the largest process
    output: str

    def cells(self) -> tuple[str, str]:
        return duration(self.seconds), f"{self.mib:,.0f} MiB"


def seconds(call: Callable[[], object], least_runs: int = 1) -> float:
    """The best time of as many runs as fit in half a second."""
    time.sleep(_SETTLE_SECONDS)
    times = []
    while len(times) < least_runs or sum(times) < _BUDGET_SECONDS:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return min(times)


def warm_seconds(call: Callable[[], object]) -> float:
    """As `seconds`, after a first call that may compile."""
    call()
    return seconds(call)


def command_seconds(*command: object, runs: int = 3) -> float:
    arguments = list(map(str, command))
    return seconds(lambda: subprocess.run(arguments, check=True, capture_output=True), runs)


def cost_of(command: Iterable[object], folder: Path | None = None) -> Cost:
    """One run of a command, in `folder`."""
    words = [sys.executable, "-c", _MEASURE, *map(str, command)]
    found = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
    if found.returncode:
        raise RuntimeError(found.stderr)
    output, _, measured = found.stdout.rstrip().rpartition("\n")
    time, peak = map(float, measured.split())
    return Cost(time, peak / (2**20 if sys.platform == "darwin" else 2**10), output)


def photos_in(folder: Path) -> list[Path]:
    return list(images_below(folder, []))


def load(path: Path, megapixels: float | None = None) -> np.ndarray:
    image = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    if megapixels:
        zoom = (megapixels * 1e6 / (image.width * image.height)) ** 0.5
        image = image.resize((round(image.width * zoom), round(image.height * zoom)), Image.LANCZOS)
    return np.array(image)


def table(title: str, *header: str) -> None:
    print(f"\n### {title}\n")
    row(*header)
    print("|---" * len(header) + "|", flush=True)


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def times(ratios: float | Iterable[float]) -> str:
    ratio = geometric_mean(ratios) if isinstance(ratios, Iterable) else ratios
    return f"{ratio:.0f}×" if ratio >= 10 else f"{ratio:.1f}×" if ratio >= 1.1 else f"{ratio:.2f}×"


def duration(time: float) -> str:
    return f"{time:.2f} s" if time >= 0.9995 else f"{time * 1000:.3g} ms"


def describe_machine() -> None:
    from importlib.metadata import version

    from threadpoolctl import threadpool_info

    names = "numpy", "numba", "scikit-learn", "scikit-image", "opencv-python-headless", "faiss-cpu"
    print(", ".join(f"{name} {version(name)}" for name in names))
    kernels = {pool.get("architecture") for pool in threadpool_info()} - {None}
    print(f"{os.cpu_count()} cores; BLAS kernels: {', '.join(sorted(kernels))}")
