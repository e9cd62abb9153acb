"""How kernels are called, compiled, cached and checked."""

import math
import os
import platform
import shutil
import subprocess
import sys
import threading
import time
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from pictures import read, save

import segment
from segment.jit.compiler import inline, kernel
from segment.jit.loader import LinkError
from segment.notices import Listener, listening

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


def identity(value):
    return value


def last(values):
    return values[-1]


def test_numbers_go_in_and_come_out_unchanged():
    echo = kernel(identity)
    python = None, True, False, -1, 2**63 - 1, 0.1
    numpy = np.True_, np.int8(-3), np.uint16(65535), np.uint64(2**64 - 1), np.float32(0.1)
    for value in (*python, *numpy) * 2:
        expected = value.item() if isinstance(value, np.generic) else value
        assert (echo(value), type(echo(value))) == (expected, type(expected))
    with pytest.raises(OverflowError):
        echo(2**63)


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
    with pytest.raises(Exception, match="readonly"):
        clear(values)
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


def test_a_missing_symbol_is_an_error(compiles, tmp_path):
    from numba import types

    missing = types.ExternalFunction("no_such_function", types.int64())
    with pytest.raises(LinkError, match="no_such_function"):
        kernel(lambda: missing())()
    with pytest.raises(LinkError, match="numba_gamma"):
        kernel(lambda number: math.gamma(number))(2.0)
    assert not stored(tmp_path)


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


def test_old_generations_are_removed(compiles, tmp_path):
    folders = [tmp_path / "segment-kernels" / f"{age:032x}" for age in range(6)]
    for age, folder in enumerate([*folders, tmp_path / "segment-kernels/notes"]):
        folder.mkdir(parents=True)
        os.utime(folder, (1000 - age, 1000 - age))
    kernel(identity)(1)
    assert [path.exists() for path in (*folders, folder)] == [True] * 3 + [False] * 3 + [True]
    assert stored(tmp_path)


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


def test_an_edit_to_any_source_compiles_again(copy, tmp_path):
    source = tmp_path / "segment/__main__.py"
    assert [script(**copy), script(**copy)] == [COLD, WARM]
    with source.open("a") as file:
        file.write("\n")
    # What is compiled after an edit in mid-run belongs to neither version.
    edit = f"open({str(source)!r}, 'w').close()\n"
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


def test_other_numba_code_in_the_process_is_unaffected(tmp_path):
    code = """
import numba, numpy as np
theirs = lambda x: min(np.arange(x).sum(), max(x, 2))
ours = lambda x: min(x, max(x - 1, 2))
print(kernel(ours)(5), numba.njit(theirs)(5), kernel(lambda x: max(x, 2))(1), numba.njit(ours)(5))
"""
    assert script(code, cache=tmp_path) == "compiling compiling 4 5 2 4"


def test_a_processor_with_narrow_vectors_gives_the_same_labels(coffee, tmp_path, monkeypatch):
    """The same runs show that the command announces a compile once, and then needs no numba."""
    monkeypatch.chdir(tmp_path)
    image = np.tile(coffee, (1, 2, 1))
    command = "-m", "segment", save("a.png", image), "--features", "rgbxy", "--init", "strided"
    variables = {"cache": tmp_path / "cache", "NUMBA_CPU_NAME": "generic"}
    assert finish(start(*command, **variables)).count("compiling") == 1
    warm = finish(start("-X", "importtime", *command, **variables))
    assert "llvmlite" in warm
    assert "numba" not in warm.split()
    expected = segment.segment_image(image, features="rgbxy", init="strided")
    assert np.array_equal(read("outputs/a/labels.png"), expected.labels)


def test_the_bounds_mode_stops_at_each_end_of_an_array(tmp_path):
    code = """
import numpy as np
from segment.jit.lanes import as_lanes, gather, load, load_third, prefetch, store, total

def allowed(function, values):
    call = kernel(function)
    for index in range(-300, 300):
        try:
            call(values, index)
            yield index
        except IndexError:
            pass

listen(Listener())
flat = np.zeros(1000)[400:600]
for function, values in [
    (lambda a, i: a[i], flat),
    (lambda a, i: total(load(a, i)), flat),
    (lambda a, i: total(load(a, (1, i))), flat.reshape(2, 100)),
    (lambda a, i: total(load(a, (1, i))), flat.reshape(2, 100)[::-1]),
    (lambda a, i: total(load_third(a, i, 1)), flat),
    (lambda a, i: store(a, i, 1), flat),
    (lambda a, i: total(gather(a, 10, as_lanes(i, np.int32))), flat),
    (lambda a, i: prefetch(a, i), flat),
    (lambda a, i: total(load(a, (i, 0))), np.zeros((0, 64))),
]:
    indices = list(allowed(function, values))
    print(f"{indices[0]}..{indices[-1]}" if indices else "none")
"""
    assert script(code, cache=tmp_path, NUMBA_BOUNDSCHECK=1) == (
        "-200..199 0..136 -100..36 0..136 0..8 0..136 -10..189 -300..299 none"
    )


def test_real_jobs_stay_in_bounds(tmp_path):
    code = """
import numpy as np, segment
rng = np.random.default_rng(0)
for shape in (1, 9, 3), (67, 131, 3):
    image = rng.integers(0, 256, shape, np.uint8)
    segment.segment_image(image, 3).labels
    segment.segment_image(image, 5, features="rgbxy").labels
segment.superpixels(image, 20)
segment.kmeans(rng.normal(size=(333, 7)), 6)
segment.kmeans(np.cumsum(rng.normal(size=(333, 101)), axis=0), 6)
"""
    assert "compiling" in script(code, cache=tmp_path, NUMBA_BOUNDSCHECK=1)


def test_the_kernels_of_a_default_job_build_for_arm64():
    code = """
import llvmlite.binding as llvm, numpy as np, segment
from segment.jit import compiler
from segment.jit.backend.build import object_code
from segment.jit.settings import Settings
from segment.jit.symbols import needed_by

used, specialise = [], compiler._specialise
compiler._specialise = lambda *job: used.append(job) or specialise(*job)
listen(Listener())
segment.segment_image(np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8)).labels
assert len(used) > 5

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
for job in used:
    linux = object_code(*job, Settings("aarch64-unknown-linux-gnu", "generic", "", False))
    assert linux[18] == 183, "ELF's number for the architecture"
    assert all(map(llvm.address_of_symbol, needed_by(linux))), needed_by(linux)
mac = object_code(*job, Settings("arm64-apple-darwin", "apple-m1", "", False))
assert "PyEval_SaveThread" in needed_by(mac) & needed_by(linux)
print("built")
"""
    assert script(code, cache=os.environ.get("NUMBA_CACHE_DIR", "")) == "built"
