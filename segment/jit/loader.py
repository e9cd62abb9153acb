"""Turning a kernel's object file into a function that Python can call, without numba."""

import ctypes
import pickle
from collections.abc import Callable
from typing import NoReturn, TypeAlias

from segment.jit.kinds import Kind
from segment.jit.settings import settings
from segment.jit.symbols import needed_by

Entry: TypeAlias = Callable[[tuple[object, ...]], object]
"""Runs a kernel on a tuple of arguments, or gives NotImplemented if they have another signature."""

ENTRY_NAME = "segment_entry"
_METH_O = 8


class LinkError(RuntimeError):
    """Machine code calls a function that a process does not have."""


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.POINTER(_MethodDefinition), ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def raise_pickled(pickled: bytes) -> NoReturn:
    """Raise the exception that numba compiled into a kernel."""
    cls, arguments, _ = pickle.loads(pickled)
    raise cls(*arguments or ())


def known_objects(signature: Kind) -> tuple[object, ...]:
    """The objects that an entry refers to. It gets them as `self`, since their addresses vary."""
    return None, NotImplemented, raise_pickled, *signature.classes()


def load(code: bytes, signature: Kind) -> Entry:
    import llvmlite.binding as llvm

    empty = llvm.parse_assembly("")
    engine = llvm.create_mcjit_compiler(empty, settings().target_machine())
    engine.remove_module(empty)  # Or it would start the code generator, for nothing.
    for name in sorted(needed_by(code)):
        # numba's own runtime may be loaded now, but will not be in the next process.
        if name.startswith(("numba_", "NRT_")) or not llvm.address_of_symbol(name):
            raise LinkError(f"a kernel calls {name}, which kernels cannot use")
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    # A builtin costs a fraction of a ctypes call. Its `self` keeps its code and definition alive.
    definition = _MethodDefinition(b"kernel", engine.get_function_address(ENTRY_NAME), _METH_O)
    entry: Entry = _new_builtin(definition, (*known_objects(signature), engine, definition), None)
    return entry
