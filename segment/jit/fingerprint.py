"""Naming machine code by everything that went into it.

The sources on disk need not be the ones that this process imported. So a key also holds the
kernel as it is in memory, which covers kernels outside the package too.
"""

import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from segment.jit.helpers import HELPERS
from segment.jit.kinds import Kind
from segment.jit.settings import settings

PACKAGE = Path(__file__).parents[1]


def key_of(function: Callable[..., Any], signature: Kind) -> str:
    """A relative path: a folder for these sources and versions, and a file for this code."""
    kinds = [(_class_name(kind.cls), *kind[1:-1], len(kind.items)) for kind in signature.walk()]
    digest = _digest(settings(), kinds, *_function_parts(function, []))
    return f"{_generation()}/{digest}"


def sources_are_unchanged() -> bool:
    """The backend is imported late, so after an edit it may not be the one that keys stand for."""
    return bool(_STAMPS) and _stamps() == _STAMPS


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@cache
def _generation() -> str:
    import llvmlite

    versions = sys.version, EXTENSION_SUFFIXES[0], np.__version__, llvmlite.__version__
    return _digest(_SOURCES, versions, _numba_version())


def _numba_version() -> bytes:
    """The file that states it. Importing numba or its metadata would slow every run."""
    spec = find_spec("numba")
    return _read(str(Path(spec.origin).with_name("_version.py"))) if spec and spec.origin else b""


def _stamps() -> dict[str, tuple[int, int, int]]:
    stamps = {}
    for folder, subfolders, names in os.walk(PACKAGE):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        for path in (folder + os.sep + name for name in names if name.endswith(".py")):
            try:
                status = os.stat(path)  # noqa: PTH116, as pathlib would double the time
            except OSError:  # An editor's lock can be a link to nothing.
                continue
            stamps[path] = status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return stamps


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return file.read()
    except OSError:
        return os.urandom(16)  # Nothing that is cached may match what is unknown.


def _class_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}{getattr(cls, '_fields', '')}"


def _function_parts(function: Any, seen: list[object]) -> Iterator[object]:
    """A function's bytecode, and the values that compiling it would take as constants."""
    seen.append(function)
    codes = list(_codes(function.__code__))
    names = [name for code in codes for name in code.co_names]
    for code in codes:
        constants = [value for value in code.co_consts if not isinstance(value, CodeType)]
        yield code.co_code, code.co_names, code.co_varnames, constants
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    for value in function.__defaults__, *cells, *_named(function.__globals__, names):
        yield from _value_parts(value, names, seen)


def _value_parts(value: object, names: list[str], seen: list[object]) -> Iterator[object]:
    if isinstance(value, FunctionType | ModuleType) and value in seen:
        yield seen.index(value)
    elif isinstance(value, FunctionType):
        yield from _function_parts(value, seen) if value in HELPERS else [value.__qualname__]
    elif isinstance(value, ModuleType):
        yield value.__name__
        seen.append(value)
        for member in _named(vars(value), names) if value is not np else ():
            yield from _value_parts(member, names, seen)
        seen.remove(value)  # Another function may use other members.
    elif isinstance(value, tuple):
        yield _class_name(type(value)), len(value)
        for item in value:
            yield from _value_parts(item, names, seen)
    elif isinstance(value, np.ndarray | np.generic):
        yield value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
    else:
        yield _class_name(value) if isinstance(value, type) else value


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for value in code.co_consts:
        if isinstance(value, CodeType):
            yield from _codes(value)


def _named(namespace: dict[str, Any], names: list[str]) -> list[Any]:
    return [namespace[name] for name in names if name in namespace]


# Taken on import, to be of the same moment as the code in memory
_STAMPS = _stamps()
_SOURCES = [
    (path.removeprefix(str(PACKAGE)), hashlib.sha256(_read(path)).digest())
    for path in sorted(_STAMPS)
]
