"""Kernels built for other processors, and with bounds checks."""

import os

import numpy as np
from kernel_runs import (
    finish,
    script,
    start,
)
from pictures import read, save

import segment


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
from segment.jit.backend.target import object_code
from segment.jit.fingerprint import Fingerprint
from segment.jit.loader import Settings, undefined_symbols

used, specialise = [], compiler.specialise
compiler.specialise = lambda *job: used.append(job) or specialise(*job)
listen(Listener())
segment.segment_image(np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8)).labels
assert len(used) > 5

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
for function, signature in used:
    job = function, Fingerprint(function, compiler._HELPERS).helpers, signature
    linux = object_code(*job, Settings("aarch64-unknown-linux-gnu", "generic", "", False))
    assert linux[18] == 183, "ELF's number for the architecture"
    assert all(map(llvm.address_of_symbol, undefined_symbols(linux))), undefined_symbols(linux)
mac = object_code(*job, Settings("arm64-apple-darwin", "apple-m1", "", False))
assert "PyEval_SaveThread" in undefined_symbols(mac) & undefined_symbols(linux)
print("built")
"""
    assert script(code, cache=os.environ.get("NUMBA_CACHE_DIR", "")) == "built"
