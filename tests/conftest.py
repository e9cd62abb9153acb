import os
import signal
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from PIL import Image

from segment.cli.main import main

ROOT = Path(__file__).parent.parent

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

# A background job ignores Ctrl-C, and so would the commands that the tests start and interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Finished(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def error(self):
        """The one line that explains a failure."""
        (line,) = [line for line in self.err.splitlines() if "error:" in line]
        assert "Traceback" not in self.err
        return line


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        return Finished(main([str(argument) for argument in arguments]), *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def coffee():
    return np.asarray(Image.open(ROOT / "sample_images/coffee.png"))


@pytest.fixture(scope="session")
def photo(coffee):
    """A small photo whose sides are no multiples of the tile size."""
    return coffee[::4, ::4][:99, :141]


@pytest.fixture(scope="session")
def data():
    """The folder of real files that cannot be part of the project; see docs/design.md."""
    if not os.environ.get("SEGMENT_TEST_DATA"):
        pytest.skip("SEGMENT_TEST_DATA is not set")
    return (ROOT / os.environ["SEGMENT_TEST_DATA"]).resolve()
