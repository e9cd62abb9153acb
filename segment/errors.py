"""The exceptions and the warning that the package raises."""

from importlib import import_module

_EXTRAS = {
    "dicom": ["pydicom"],
    "semantic": ["huggingface_hub", "safetensors", "threadpoolctl"],
    "video": ["av", "dask[array]"],
    "zarr": ["zarr", "dask[array]"],
}


class SegmentError(Exception):
    """An expected failure. Its message names the cause and, where there is one, the fix."""


class InputError(SegmentError, ValueError):
    """An image, table or model that cannot be used."""


class OptionError(SegmentError, ValueError):
    """A bad option. The command line prints its flag in place of the keyword `option`."""

    def __init__(self, option: str, problem: str) -> None:
        super().__init__(option, problem)
        self.option = option
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.option} {self.problem}"


class KeywordError(SegmentError, TypeError):
    """A keyword that the function does not take."""


class SetupError(SegmentError):
    """Something that every input needs is missing, so a run over many stops at once."""


class CompilerError(SetupError):
    """The kernels cannot be compiled."""


class SegmentWarning(UserWarning):
    """The result is valid, but not quite what was asked for."""


def require_valid(condition: object, problem: str) -> None:
    """Raise a ValueError unless `condition` holds. A file's reader reports it as damage."""
    if not condition:
        raise ValueError(problem)


def require_extra(job: str, extra: str, kind: type[SegmentError] = InputError) -> None:
    """Raise an error that gives the install command, unless an extra's packages can be imported."""
    packages = _EXTRAS[extra]
    try:
        for package in packages:
            import_module(package.replace("[", ".").rstrip("]"))
    except ImportError as error:
        names = " ".join(f'"{name}"' if "[" in name else name for name in packages)
        raise kind(f"{job} needs the {extra} extra: pip install {names}") from error
