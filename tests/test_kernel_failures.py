"""What users are told when numba's internals are not what the back end expects."""

import os
import tomllib
from importlib.metadata import version

import pytest
from kernel_runs import PACKAGE, script, start
from packaging.requirements import Requirement
from pictures import save, stripes

from segment.errors import CompilerError
from segment.jit.compiler import TESTED_NUMBA, kernel

VERDICT = f"numba {version('numba')} is unsupported"
ADVICE = f'pip install "numba=={TESTED_NUMBA}.*"'
BREAKAGES = {
    "iternext_impl": "import numba.core.imputils as m; del m.iternext_impl",  # Met on import
    "PICKLE_BUF_IDX": "import numba.core.callconv as m; del m.PICKLE_BUF_IDX",  # Met in lowering
    "create_pass_builder": "import llvmlite.binding as m; del m.create_pass_builder",
    "get_process_triple": "import llvmlite.binding as m; del m.get_process_triple",
}


def broken(folder, name):
    """The variables under which every process, workers too, lacks the internal `name`."""
    (folder / "sitecustomize.py").write_text(BREAKAGES[name])
    return {"cache": folder / "cache", "PYTHONPATH": f"{PACKAGE.parent}{os.pathsep}{folder}"}


@pytest.mark.parametrize("name", BREAKAGES)
def test_the_library_says_what_to_install(tmp_path, name):
    code = """
import numpy as np, segment
try:
    segment.segment_image(np.arange(300, dtype=np.uint8).reshape(10, 10, 3), 2)
except segment.SegmentError as error:
    print(type(error).__name__, error)
"""
    printed = script(code, **broken(tmp_path, name))
    assert f"CompilerError {VERDICT}" in printed
    assert name in printed
    assert printed.endswith(ADVICE)


@pytest.mark.parametrize(
    "arguments", ["photos/photo0.png", "photos --jobs 2", "fit photos -o model.json --jobs 2"]
)
def test_the_command_stops_at_once_and_blames_no_image(tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    for number in range(5):
        save(f"photos/photo{number}.png", stripes(7))
    process = start("-m", "segment", *arguments.split(), **broken(tmp_path, "PICKLE_BUF_IDX"))
    printed, _ = process.communicate(timeout=100)
    (line,) = [line for line in printed.splitlines() if "compiling what" not in line]
    assert process.returncode == 1
    assert line.startswith(f"segment: error: {VERDICT}")
    assert line.endswith(ADVICE)
    assert "photo" not in line


def test_a_type_error_is_the_kernels_fault_on_the_tested_numba_only(monkeypatch):
    wrong = kernel(lambda number: number.no_such_field)
    installed = ".".join(version("numba").split(".")[:2])
    for tested, verdict in (installed, "has a bug"), ("0.1", VERDICT):
        monkeypatch.setattr("segment.jit.compiler.TESTED_NUMBA", tested)
        with pytest.raises(CompilerError, match=f"(?s){verdict}.*no_such_field"):
            wrong(1)


def test_the_advised_numba_is_the_newest_that_may_be_installed():
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text("utf-8"))["project"]
    allowed = {each.name: each.specifier for each in map(Requirement, project["dependencies"])}
    major, minor = map(int, TESTED_NUMBA.split("."))
    assert f"{major}.{minor}.0" in allowed["numba"]
    assert f"{major}.{minor + 1}.0" not in allowed["numba"]
