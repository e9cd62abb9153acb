"""The helper process that compiles a first run's kernels ahead of it."""

import sys

import pytest
from kernel_runs import finish, start

from benchmarks import record_kernels
from segment.cores import core_count
from segment.jit import ahead


def test_every_line_of_the_plan_names_a_kernel_and_its_types():
    for line in {line for kernels in ahead.read_plan().values() for line in kernels}:
        assert ahead.describe(*ahead.parse(line)) == line


@pytest.mark.skipif(sys.platform != "linux", reason="The plan is recorded on Linux.")
@pytest.mark.parametrize(
    "job", ["coffee.png", "coins.png --find bright --objects --split --overlay"]
)
def test_the_plan_is_current(job, tmp_path):
    record_kernels.write_inputs(tmp_path)
    recorded = set(record_kernels.kernels_of(job, tmp_path))
    assert recorded == set(ahead.read_plan()[job]), "run python -m benchmarks.record_kernels"


def test_the_helper_follows_the_job_that_fits_best():
    jobs = [["c", "b", "a"], ["e", "d", "a"]]
    assert ahead.next_kernel(jobs, {"a"}, set()) == "c"
    assert ahead.next_kernel(jobs, {"a", "d"}, {"c"}) == "e"
    assert ahead.next_kernel(jobs, {"a", "d"}, {"e"}) is None
    assert ahead.next_kernel(jobs, {"z"}, set()) is None


@pytest.mark.skipif(core_count() < 2, reason="One core gets no helper.")
def test_what_the_helper_compiles_is_not_compiled_again(tmp_path):
    code = """
import time
from segment.jit import ahead, cache, compiler
from segment.jit.fingerprint import Fingerprint

kernels = ahead.read_plan()["coffee.png"]
ahead.start_helper()
compiler.specialise(*ahead.parse(kernels[-1]))
function, signature = ahead.parse(kernels[0])
while not cache.read(Fingerprint(function, compiler._HELPERS).key(signature)):
    time.sleep(0.1)
compiler.OBSERVERS.append(lambda *_: print("compiling"))
print(callable(compiler.specialise(function, signature)))
"""
    assert finish(start("-c", code, cache=tmp_path)) == "True"
