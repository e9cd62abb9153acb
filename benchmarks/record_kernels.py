"""Rewrite segment/jit/plan.json: `python -m benchmarks.record_kernels`.

It runs the usual jobs, each in a process of its own, and lists the kernels that they call.
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from segment.jit.ahead import PLAN

SAMPLES = Path(__file__).parents[1] / "sample_images"
# Where jobs start with the same kernels, the first of them is taken until they part.
JOBS = (
    "coffee.png",
    "large.jpg",
    "coins.png",
    "coffee.png --features rgbxy",
    "coffee.png --smooth 1",
    "coffee.png --texture",
    "ihc.png --flatten -k 2",
    "ihc.png --find dark --objects --split --overlay",
    "ihc.png --find brown --find blue --objects --split --overlay",
    "coins.png --find bright --objects --split --overlay",
    "deep.tif --find bright --objects --split --overlay",
    "regions coffee.png",
    "cut coffee.png",
    "palette coffee.png --svg",
)
_SLOWEST = ":assign ", ":_merge "
_RECORDER = """
import sys
from segment.cli.main import main
from segment.jit import ahead, compiler

def specialise(function, signature, real=compiler.specialise):
    print("kernel", ahead.describe(function, signature))
    return real(function, signature)

compiler.specialise = specialise
sys.exit(main(sys.argv[1:]))
"""


def write_inputs(folder: Path) -> None:
    for name in "coffee.png", "coins.png", "ihc.png":
        (folder / name).write_bytes((SAMPLES / name).read_bytes())
    Image.open(SAMPLES / "coffee.png").resize((3000, 2000)).save(folder / "large.jpg")
    coins = np.asarray(Image.open(SAMPLES / "coins.png"))
    Image.fromarray(coins * np.uint16(16)).save(folder / "deep.tif")


def kernels_of(job: str, folder: Path) -> list[str]:
    """Return a job's kernels in the helper's order: the slowest to compile, then from the end."""
    command = [sys.executable, "-c", _RECORDER, *job.split(), "--threads", "1"]
    printed = subprocess.run(command, cwd=folder, capture_output=True, check=True, encoding="utf-8")
    lines = [line.split(" ", 1) for line in printed.stdout.splitlines()]
    kernels = [line[1] for line in reversed(lines) if line[0] == "kernel"]
    return sorted(kernels, key=lambda line: not any(name in line for name in _SLOWEST))


def main() -> None:
    with TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        jobs = {job: kernels_of(job, Path(folder)) for job in JOBS}
    kernels = sorted({line for lines in jobs.values() for line in lines})
    rows = [f'"{job}": {list(map(kernels.index, lines))}' for job, lines in jobs.items()]
    parts = '{"jobs": {', ",\n".join(rows), '}, "kernels":', json.dumps(kernels, indent=0), "}\n"
    PLAN.write_text("\n".join(parts))


if __name__ == "__main__":
    main()
