"""Small kernels, and running them in a process of their own."""

import os
import subprocess
import sys
from pathlib import Path

import segment

PACKAGE = Path(segment.__file__).parent
SOLE_KERNEL = """
import sys
from segment.jit.compiler import kernel
from segment.notices import Listener, listen

listen(Listener(compiling=lambda: print("compiling", flush=True)))

@kernel
def double(number):
    return 2 * number
"""
CALL = "print(double(21), 'numba' in sys.modules)"
COLD, WARM = "compiling 42 True", "42 False"


def start(*arguments, cache, **variables):
    inherited = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    defaults = {"NUMBA_CACHE_DIR": cache, "PYTHONPATH": PACKAGE.parent}
    return subprocess.Popen(
        [sys.executable, "-P", *arguments],
        env=inherited | {name: str(value) for name, value in (defaults | variables).items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process):
    try:
        printed, _ = process.communicate(timeout=100)
    finally:
        process.kill()
    assert process.returncode == 0, printed
    return " ".join(printed.split())


def script(code=CALL, **variables):
    return finish(start("-c", SOLE_KERNEL + code, **variables))


def identity(value):
    return value


def last(values):
    return values[-1]
