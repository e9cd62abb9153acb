"""A second process that compiles the kernels which a first run is about to need.

numba uses one core. `plan.json` lists the kernels of the usual jobs, and the helper takes the job
that has most of those compiled so far. It only fills the cache, so a wrong guess changes no result.
`python -m benchmarks.record_kernels` writes the plan.
"""

import atexit
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from segment.cores import core_count
from segment.jit import compiler
from segment.jit.cache import is_writable
from segment.jit.signatures import ArgumentType

PLAN = Path(__file__).with_name("plan.json")


@cache
def start_helper() -> None:
    """Start the helper, once, if it can help. It ends with this process."""
    if core_count() < 2 or not is_writable():
        return
    variables = dict(os.environ)
    if folder := variables.get("NUMBA_CACHE_DIR"):
        variables["NUMBA_CACHE_DIR"] = str(Path(folder).absolute())
    with suppress(OSError):
        helper = subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=Path(__file__).parents[2],  # So that it imports this very package
            env=variables,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

        def tell(function: Callable[..., Any], signature: ArgumentType) -> None:
            assert helper.stdin
            with suppress(OSError):
                helper.stdin.write(f"{describe(function, signature)}\n".encode())

        def stop() -> None:
            helper.kill()
            helper.communicate()

        compiler.OBSERVERS.append(tell)
        atexit.register(stop)


def describe(function: Callable[..., Any], signature: ArgumentType) -> str:
    """Return a line of text from which `parse` makes the kernel and its signature again."""

    def listed(own: ArgumentType) -> list[Any]:
        name = "" if own.cls is type(None) else f"{own.cls.__module__}:{own.cls.__qualname__}"
        return [name, own.dtype, own.ndim, own.flags, *map(listed, own.items)]

    text = json.dumps(listed(signature), separators=(",", ":")).replace('"', "'")
    return f"{function.__module__}:{function.__name__} {text}"


def parse(line: str) -> tuple[Callable[..., Any], ArgumentType]:
    """Return the function and the signature that `describe` was given."""

    def typed(name: str, dtype: str, ndim: int, flags: int, *items: list[Any]) -> ArgumentType:
        cls = resolve_name(name) if name else type(None)
        return ArgumentType(cls, dtype, ndim, flags, tuple(typed(*item) for item in items))

    name, text = line.split()
    return resolve_name(name).__wrapped__, typed(*json.loads(text.replace("'", '"')))


def read_plan() -> dict[str, list[str]]:
    """Return the kernels of each job, in the order for the helper. Simpler jobs come first."""
    plan = json.loads(PLAN.read_bytes())
    return {job: [plan["kernels"][n] for n in numbers] for job, numbers in plan["jobs"].items()}


def next_kernel(jobs: list[list[str]], seen: set[str], done: set[str]) -> str | None:
    """Return a kernel that is left of the first job that has most of those `seen`, if any is."""
    job = max(jobs, key=lambda kernels: len(seen.intersection(kernels)))
    left = [line for line in job if line not in seen and line not in done]
    return left[0] if left and seen.intersection(job) else None


def _help() -> None:
    """Compile kernels while standard input names those that the run itself has come to."""
    jobs, seen, done, news = list(read_plan().values()), set[str](), set[str](), threading.Event()

    def follow() -> None:
        for line in sys.stdin:
            seen.add(line.strip())
            news.set()
        os._exit(0)

    threading.Thread(target=follow, daemon=True).start()
    while news.wait():
        news.clear()
        while line := next_kernel(jobs, seen.copy(), done):
            done.add(line)
            compiler.specialise(*parse(line))


if __name__ == "__main__":
    _help()
