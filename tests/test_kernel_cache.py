"""When a kernel is compiled again, and how its code is kept on disk."""

import math
import os
import platform
import shutil
import sys
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest
from kernel_runs import (
    CALL,
    COLD,
    PACKAGE,
    SOLE_KERNEL,
    WARM,
    finish,
    identity,
    last,
    script,
    start,
)

from segment.errors import CompilerError
from segment.jit import cache
from segment.jit.compiler import inline, kernel
from segment.notices import Listener, listening


def stored(folder):
    return sorted(folder.rglob("*.bin"))


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """Gets an item for each compile in this thread, with an empty cache."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    started = []
    with listening(Listener(compiling=lambda: started.append(True))):
        yield started


@pytest.fixture
def copy(tmp_path):
    """The variables that run a copy of the package, with the default places for its cache."""
    shutil.copytree(PACKAGE, tmp_path / "segment", ignore=shutil.ignore_patterns("__pycache__"))
    return {"PYTHONPATH": tmp_path, "XDG_CACHE_HOME": tmp_path / "user", "cache": ""}


def test_each_signature_gets_its_own_code(compiles):
    call, values = kernel(last), np.arange(-8, 0)
    unaligned = np.ndarray(3, np.int64, bytearray(range(25)), 1)
    others = values[::2], values.astype("u8"), values.astype("i4"), values.astype("f8"), unaligned
    for count, argument in enumerate([values, *others, (1, 2), (1, 2, 3), (1, 2.5)], 1):
        assert call(argument) == argument[-1]
        assert len(compiles) == count
    assert call(values.astype(np.longlong)[:3]) == -6
    assert len(compiles) == count
    dimensions = kernel(lambda array: array.ndim)
    assert [dimensions(np.ones(shape)) for shape in (2, (2, 2), ())] == [1, 2, 0]


def test_a_missing_symbol_is_an_error(compiles, tmp_path):
    from numba import types

    missing = types.ExternalFunction("no_such_function", types.int64())
    with pytest.raises(CompilerError, match="no_such_function"):
        kernel(lambda: missing())()
    with pytest.raises(CompilerError, match="numba_gamma"):
        kernel(lambda number: math.gamma(number))(2.0)
    assert not stored(tmp_path)


def test_a_reordered_named_tuple_is_another_signature(compiles):
    def gap(pair):
        return pair.a - pair.b

    call = kernel(gap)
    for fields in "a b", "b a", "a b":
        pair = namedtuple("Pair", fields)(a=5, b=3)
        assert call(pair) == kernel(gap)(pair) == 2
    assert len(compiles) == 2


def test_a_kernel_outside_the_package_follows_its_helpers_and_constants(compiles):
    def result(operator, table):
        names = {"TABLE": np.array(table), "inline": inline}
        exec(f"helper = inline(lambda x: x {operator} TABLE[1])\ncall = lambda x: helper(x)", names)
        return kernel(names["call"])(10)

    cases = ("+", [0, 1]), ("-", [0, 1]), ("+", [0, 2]), ("+", [0, 1])
    assert [result(*case) for case in cases] == [11, 9, 12, 11]
    assert len(compiles) == 3


SOURCE = """
OFFSETS = 2, 0

class Step(NamedTuple):
    size: int
    other: int

@inline
def shift(x, by):
    #helper
    if x is None:
        return None
    return x * 5 + by

def call(x):
    #kernel
    return shift(x, by=7) + shift(x, OFFSETS[0]) + Step(3, 9).size
"""


def run_source(source, module="first"):
    names = {"__name__": module, "inline": inline, "NamedTuple": NamedTuple}
    exec(compile(source, f"{module}.py", "exec"), names)
    return kernel(names["call"])(10)


def test_comments_docstrings_and_moves_compile_nothing(compiles):
    sources = [
        SOURCE,
        SOURCE.replace("#kernel", '"A docstring."'),
        SOURCE.replace("#helper", '"""A docstring\n\n    of three lines."""'),
        SOURCE.replace("#helper", "# A comment\n\n    # and another"),
        "def unrelated():\n    return 1\n" + SOURCE,
    ]
    assert [run_source(source) for source in sources] == [112] * 5
    assert run_source(SOURCE, module="second") == 112
    assert len(compiles) == 1


def test_any_change_of_meaning_compiles_again(compiles):
    edits = {
        ("", ""): 112,
        ("x * 5", "x * 6"): 132,
        ("x * 5", "x * 5.5"): 122,
        ("5 + by", "5 - by"): 94,
        ("= 2, 0", "= 4, 0"): 114,
        ("by=7", "by=8"): 113,
        ("size: int\n    other", "other: int\n    size"): 118,
    }
    assert {edit: run_source(SOURCE.replace(*edit)) for edit in edits} == edits


def test_code_with_a_helpers_outdated_global_is_not_cached(compiles):
    source = """
STEP = 1
helper = inline(lambda x: x + STEP)
first, second = lambda x: helper(x), lambda x: -helper(x)
"""
    reassigned, fresh = {"inline": inline}, {"inline": inline}
    exec(source, reassigned)
    assert kernel(reassigned["first"])(10) == 11
    reassigned["STEP"] = 2
    assert kernel(reassigned["second"])(10) == -11  # As everywhere in numba, globals are frozen.
    exec(source.replace("STEP = 1", "STEP = 2"), fresh)
    assert kernel(fresh["second"])(10) == -12


@pytest.mark.parametrize(
    "damage",
    [
        lambda own, other: b"",
        lambda own, other: own[:-1],
        lambda own, other: own[:200] + bytes([own[200] ^ 1]) + own[201:],
        lambda own, other: other,
    ],
    ids=["empty", "truncated", "flipped", "swapped"],
)
def test_a_damaged_file_is_replaced(compiles, tmp_path, damage):
    kernel(identity)(1)
    kernel(lambda value: -value)(1)
    contents = [path.read_bytes() for path in stored(tmp_path)]
    for path, own, other in zip(stored(tmp_path), contents, contents[::-1], strict=True):
        path.write_bytes(damage(own, other))
    assert kernel(identity)(7) == kernel(identity)(7) == 7
    assert len(compiles) == 3


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such permissions")
def test_a_file_that_anyone_could_have_written_is_not_run(compiles, tmp_path):
    kernel(identity)(1)
    stored(tmp_path)[0].chmod(0o666)
    kernel(identity)(1)
    assert len(compiles) == 2


def test_the_least_recently_used_files_are_removed(compiles, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_MAX_FILES", 8)
    kernel(identity)(1)
    (used,) = stored(tmp_path)
    for path in used.parent.iterdir():
        os.utime(path, (1, 1))
    others = [used.with_name(f"{age:032x}.bin") for age in range(9)]
    notes = used.with_name("notes.txt")
    for age, path in enumerate([*others, notes]):
        path.touch()
        os.utime(path, (1000 - age, 1000 - age))
    kernel(identity)(1)
    kernel(identity)(1.0)
    # Six stay: the two kernels, the lock that was held meanwhile, and three others.
    assert [path.exists() for path in others] == [True] * 3 + [False] * 6
    assert used.exists() and notes.exists()


def test_with_no_writable_cache_threads_still_compile_once(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file/cache"))
    call, started = kernel(identity), []

    def work(number):
        with listening(Listener(compiling=lambda: started.append(True))):
            return call(number)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [0, 1, 2, 3]
    assert len(started) == 1


def test_processes_compile_once_and_outlive_a_killed_one(tmp_path):
    hang = "import time\nlisten(Listener(compiling=lambda: (print(flush=True), time.sleep(99))))\n"
    with start("-c", SOLE_KERNEL + hang + CALL, cache=tmp_path) as holder:
        assert holder.stdout.readline() == "\n"
        workers = [start("-c", SOLE_KERNEL + CALL, cache=tmp_path) for _ in range(3)]
        holder.kill()
    assert sorted(map(finish, workers)) == [WARM, WARM, COLD]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_fork_during_a_compile_leaves_the_child_able_to_compile(tmp_path):
    code = """
import os, signal, threading
started = threading.Event()
threading.Thread(target=lambda: (listen(Listener(compiling=started.set)), double(1))).start()
started.wait()
if not os.fork():
    signal.alarm(30)
    os._exit(double(2) + int(double(1.5)))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert script(code, cache=tmp_path, PYTHONWARNINGS="ignore") == "compiling 7"


def test_the_processor_and_the_bounds_mode_have_their_own_code(tmp_path):
    choices = (
        {},
        {"NUMBA_CPU_NAME": "generic"},
        {"NUMBA_CPU_FEATURES": "-fma" if platform.machine() in ("x86_64", "AMD64") else "-sve"},
        {"NUMBA_BOUNDSCHECK": 1},
    )
    assert [script(cache=tmp_path, **choice) for choice in choices] == [COLD] * 4
    assert [script(cache=tmp_path, **choice) for choice in choices] == [WARM] * 4


def test_only_an_edit_to_the_code_of_the_back_end_compiles_again(copy, tmp_path):
    source = tmp_path / "segment/jit/backend/target.py"
    original = source.read_text("utf-8")
    assert script(**copy) == COLD
    (tmp_path / "segment/__main__.py").write_text("edited = True")
    source.write_text("# A comment\n" + original.replace('"""', '"""Edited. ', 1), "utf-8")
    assert script(**copy) == WARM
    assert script("import ast\ndel ast.parse\n" + CALL, **copy) == WARM
    source.write_text(original + "edited = True\n", "utf-8")
    # What is compiled after an edit in mid-run belongs to neither version.
    edit = f"open({str(source)!r}, 'a').write('edited = 2')\n"
    assert script(edit + CALL, **copy) == COLD
    assert len(stored(tmp_path / "segment")) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="it has no XDG_CACHE_HOME")
def test_an_unwritable_package_uses_the_users_cache_and_reads_its_own(copy, tmp_path):
    beside = tmp_path / "segment/__pycache__"
    beside.touch()  # Unlike permissions, a file in the way stops root too.
    assert [script(**copy), script(**copy)] == [COLD, WARM]
    beside.unlink()
    (tmp_path / "user").rename(beside)
    for lock in [code.with_suffix(".lock") for code in beside.rglob("*.bin")]:
        lock.symlink_to("no/such/folder")
        lock.parent.chmod(0o555)
    assert script(**copy) == WARM
