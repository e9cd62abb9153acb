"""Cache keys: a hash of everything that a kernel's machine code depends on.

That is the kernel as it is in memory, its signature, the code of this subpackage, the versions
and the processor. Comments, docstrings, line numbers and file names are left out.
"""

import ast
import hashlib
import inspect
import opcode
import re
import sys
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from segment.jit import cache as disk
from segment.jit.loader import settings
from segment.jit.signatures import ArgumentType

_FOLDER = Path(__file__).parent
_USES_CONSTANT = re.compile(b"[%s]" % re.escape(bytes(op for op in opcode.hasconst if op < 256)))
_CALLING_FLAGS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR


class Fingerprint:
    """A digest of a function in memory, with all the helpers and constants that it refers to.

    `inlined` holds the functions that are compiled into their callers. The attribute `helpers`
    lists those that this function reaches.
    """

    def __init__(self, function: Callable[..., Any], inlined: Container[object]) -> None:
        self.helpers: list[Callable[..., Any]] = []
        self._inlined = inlined
        self._open_modules: list[ModuleType] = []
        self.digest = _digest(*self._function_parts(function))

    def key(self, signature: ArgumentType) -> str:
        """Return the name under which the function's code for `signature` is cached."""
        classes = signature.classes()
        types = [
            (classes.index(cls), _class_name(cls), dtype, ndim, flags, len(items))
            for cls, dtype, ndim, flags, items in signature.walk()
        ]
        return _digest(_toolchain(), settings(), types, self.digest)

    def _function_parts(self, function: Any) -> Iterator[object]:
        """Yield a function's bytecode, and the values that numba would freeze as constants."""
        digest, names = _bytecode_digest(function.__code__)
        yield digest
        cells = tuple(cell.cell_contents for cell in function.__closure__ or ())
        defaults = function.__defaults__, tuple((function.__kwdefaults__ or {}).items())
        # This function may use other members of a module than its caller does.
        callers_modules, self._open_modules = self._open_modules, []
        yield from self._value_parts((defaults, cells), names)
        yield from self._member_parts(function.__globals__, names)
        self._open_modules = callers_modules

    def _member_parts(self, namespace: dict[str, Any], names: tuple[str, ...]) -> Iterator[object]:
        """Yield what stands for each of `names` that `namespace` has."""
        for name in names:
            if name in namespace:
                yield name
                yield from self._value_parts(namespace[name], names)

    def _value_parts(self, value: object, names: tuple[str, ...]) -> Iterator[object]:
        """Yield what stands for a value. Of a module, only the members in `names` count."""
        if isinstance(value, FunctionType):
            if value in self.helpers:
                yield "helper", self.helpers.index(value)
            elif value in self._inlined:
                self.helpers.append(value)
                yield from self._function_parts(value)
            else:
                yield value.__module__, value.__qualname__
        elif isinstance(value, ModuleType):
            yield "module", value.__name__
            if value is not np and value not in self._open_modules:
                self._open_modules.append(value)
                yield from self._member_parts(vars(value), names)
                self._open_modules.pop()
        elif isinstance(value, tuple):
            yield _class_name(type(value)), len(value)
            for item in value:
                yield from self._value_parts(item, names)
        elif isinstance(value, np.ndarray | np.generic):
            yield value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
        else:
            yield _class_name(value) if isinstance(value, type) else value


def sources_are_unchanged() -> bool:
    """Return whether the back end, which is imported late, is the one that keys stand for."""
    return bool(_STAMPS) and _stamps() == _STAMPS


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@cache
def _toolchain() -> str:
    """Return a digest of the compiler: this subpackage, and the versions of what it builds on."""
    import llvmlite

    versions = sys.version, EXTENSION_SUFFIXES[0], np.__version__, llvmlite.__version__
    return _digest(_syntax_digest(), versions, _numba_version())


def _numba_version() -> bytes:
    """Return the file that states it. Importing numba or its metadata would slow every run."""
    spec = find_spec("numba")
    return Path(spec.origin).with_name("_version.py").read_bytes() if spec and spec.origin else b""


def _syntax_digest() -> bytes:
    """Return a digest of this subpackage's syntax trees, without their docstrings.

    Parsing is slow, so the digest is itself cached, under a hash of the sources' bytes.
    """
    key = _digest(sys.version, [hashlib.sha256(source).digest() for source in _SOURCES])
    if not (digest := disk.read(key, ".digest")):
        digest = _digest(*map(_syntax, _SOURCES)).encode()
        disk.write(key, digest, ".digest")
    return digest


def _syntax(source: bytes) -> str:
    """Return the syntax tree of `source` as text, less the statements that are only a constant."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [
                statement
                for statement in node.body
                if not (isinstance(statement, ast.Expr) and type(statement.value) is ast.Constant)
            ]
    return ast.dump(tree)


def _stamps() -> dict[Path, tuple[int, int, int]]:
    """Return the size and times of each source file of this subpackage."""
    stamps = {}
    for path in *_FOLDER.glob("*.py"), *_FOLDER.glob("backend/*.py"):
        with suppress(OSError):  # An editor's lock can be a link to nothing.
            status = path.stat()
            stamps[path] = status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return stamps


@cache
def _bytecode_digest(code: CodeType) -> tuple[str, tuple[str, ...]]:
    """Return a digest of `code` and the code nested in it, and the names that they look up.

    A docstring is a constant that no instruction loads, and it shifts the indices of the others.
    So the constants are listed as they are loaded, and their indices are blanked.
    """
    bytecode, constants, names = bytearray(code.co_code), list(code.co_consts), code.co_names
    if len(constants) <= 256:  # Otherwise an index may span several instructions.
        places = [2 * match.start() + 1 for match in _USES_CONSTANT.finditer(code.co_code[::2])]
        constants = [code.co_consts[bytecode[place]] for place in places]
        for place in places:
            bytecode[place] = 0
    for index, constant in enumerate(constants):
        if isinstance(constant, CodeType):
            constants[index] = _bytecode_digest(constant)
            names += constants[index][1]
    parameters = code.co_argcount, code.co_kwonlyargcount, code.co_flags & _CALLING_FLAGS
    variables = code.co_names, code.co_varnames, code.co_cellvars, code.co_freevars
    digest = _digest(bytecode.hex(), code.co_exceptiontable, constants, parameters, variables)
    return digest, names


def _class_name(cls: type) -> str:
    """Return a named tuple's name and fields, which a move leaves alone, or else the full name."""
    if fields := getattr(cls, "_fields", None):
        return f"{cls.__name__}{fields}"
    return f"{cls.__module__}.{cls.__qualname__}"


# Taken on import, to be of the same moment as the code in memory
_STAMPS = _stamps()
_SOURCES = [path.read_bytes() for path in sorted(_STAMPS)]
