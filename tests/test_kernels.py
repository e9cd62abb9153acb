"""What kernels take, give back and raise."""

import math
import sys
import threading
import time

import numpy as np
import pytest
from kernel_runs import (
    identity,
    last,
    script,
)

from segment.errors import CompilerError
from segment.jit.compiler import kernel


def test_numbers_go_in_and_come_out_unchanged():
    echo = kernel(identity)
    python = None, True, False, -1, 2**63 - 1, 0.1
    numpy = np.True_, np.int8(-3), np.uint16(65535), np.uint64(2**64 - 1), np.float32(0.1)
    for value in (*python, *numpy) * 2:
        expected = value.item() if isinstance(value, np.generic) else value
        assert (echo(value), type(echo(value))) == (expected, type(expected))
    with pytest.raises(OverflowError):
        echo(2**63)


@pytest.mark.parametrize(
    "wrong", [np.ones(2, np.dtype(float).newbyteorder()), np.ones(2, "f2"), [1.0]]
)
def test_unsuitable_arguments_never_reach_loaded_code(wrong):
    call = kernel(last)
    assert call(np.ones(2)) == 1
    with pytest.raises(TypeError, match="a kernel cannot"):
        call(wrong)


def test_a_read_only_array_is_not_written():
    @kernel
    def clear(values):
        values[0] = 0

    values = np.ones(2)
    clear(values[1:])
    values.flags.writeable = False
    with pytest.raises(CompilerError, match="clear") as raised:
        clear(values)
    assert "readonly" in str(raised.value.__cause__)
    assert list(values) == [1, 0]


def test_errors_become_exceptions_and_no_reference_leaks():
    @kernel
    def logarithm(values):
        if values[0] <= 0:
            raise ValueError("not positive")
        return math.log(values[0])

    good, bad = np.array([3.0]), np.array([0.0])
    assert logarithm(good) == pytest.approx(math.log(3))
    with pytest.raises(ValueError, match="not positive"):
        logarithm(bad)
    before = sys.getrefcount(good), sys.getrefcount(NotImplemented)
    logarithm((1.0,))
    for _ in range(1000):
        logarithm(good), logarithm((1.0,))
    assert (sys.getrefcount(good), sys.getrefcount(NotImplemented)) == pytest.approx(
        before, abs=100
    )


def test_a_kernel_runs_without_the_gil():
    @kernel
    def wait(flags, limit):
        """The stores could alias the flag, so that it is read in every round."""
        for turn in range(limit):
            flags[flags[2]] = turn
            if flags[1]:
                return True
        return False

    def answer():
        while not flags[0]:
            time.sleep(0.001)
        flags[1] = 1

    flags = np.zeros(3, np.int64)
    threading.Thread(target=answer, daemon=True).start()
    assert wait(flags, 10**10)


def test_other_numba_code_in_the_process_is_unaffected(tmp_path):
    code = """
import numba, numpy as np
theirs = lambda x: min(np.arange(x).sum(), max(x, 2))
ours = lambda x: min(x, max(x - 1, 2))
print(kernel(ours)(5), numba.njit(theirs)(5), kernel(lambda x: max(x, 2))(1), numba.njit(ours)(5))
"""
    assert script(code, cache=tmp_path) == "compiling compiling 4 5 2 4"
