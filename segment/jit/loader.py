"""Loading a kernel's object file for this processor as a Python function, without numba."""

import ctypes
import os
import pickle
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, NoReturn, TypeAlias

from segment.jit.signatures import ArgumentType

Entry: TypeAlias = Callable[[tuple[object, ...]], object]
"""Runs a kernel on a tuple of arguments. Returns NotImplemented if they have another signature."""

ENTRY_NAME = "segment_entry"
_METH_O = 8  # CPython's flag for a builtin that takes one argument
_ELF, _MACH_O = b"\x7fELF\x02\x01", b"\xcf\xfa\xed\xfe"  # 64 bits, little-endian
_SYMBOL_TABLE = 2  # The type of ELF's section, and of Mach-O's command
_MACH_O_UNDEFINED = 1


class Settings(NamedTuple):
    """The processor to compile for, and whether to check bounds."""

    triple: str
    processor: str
    features: str
    checks_bounds: bool

    def target_machine(self) -> Any:
        """Return LLVM's code generator for this processor."""
        import llvmlite.binding as llvm

        return llvm.Target.from_triple(self.triple).create_target_machine(
            self.processor,
            self.features,
            opt=3,
            # The relocations that LLVM's in-memory linker handles on each architecture
            reloc={"x86": "static", "pow": "pic"}.get(self.triple[:3], "default"),
            jit=True,
        )


@cache
def settings() -> Settings:
    """Return the host's settings, as numba's environment variables modify them."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    chosen, features = os.environ.get("NUMBA_CPU_NAME", ""), ""
    # LLVM also calls a processor that is newer than itself generic, but still knows its features.
    if chosen.lower() != "generic":
        with suppress(RuntimeError):  # LLVM cannot list them on every system.
            features = llvm.get_host_cpu_features().flatten()
    return Settings(
        llvm.get_process_triple(),
        chosen or llvm.get_host_cpu_name(),
        os.environ.get("NUMBA_CPU_FEATURES", features),
        os.environ.get("NUMBA_BOUNDSCHECK", "") not in ("", "0"),
    )


class LinkError(RuntimeError):
    """An object file calls a function that a process without numba does not have."""


class _MethodDefinition(ctypes.Structure):
    """CPython's `PyMethodDef`."""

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


def known_objects(signature: ArgumentType) -> tuple[object, ...]:
    """Return the objects that an entry refers to. It gets them as `self`, as addresses vary."""
    return None, NotImplemented, raise_pickled, *signature.classes()


def load(code: bytes, signature: ArgumentType) -> Entry:
    """Link the object file `code` into this process, and return its entry function."""
    import llvmlite.binding as llvm

    empty = llvm.parse_assembly("")
    engine = llvm.create_mcjit_compiler(empty, settings().target_machine())
    engine.remove_module(empty)  # Or it would start the code generator, for nothing.
    for name in sorted(undefined_symbols(code)):
        # numba's own runtime may be loaded now, but will not be in the next process.
        if name.startswith(("numba_", "NRT_")) or not llvm.address_of_symbol(name):
            raise LinkError(f"a kernel calls {name}, which kernels cannot use")
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    # A builtin costs a fraction of a ctypes call. Its `self` keeps its code and definition alive.
    definition = _MethodDefinition(b"kernel", engine.get_function_address(ENTRY_NAME), _METH_O)
    entry: Entry = _new_builtin(definition, (*known_objects(signature), engine, definition), None)
    return entry


def undefined_symbols(code: bytes) -> set[str]:
    """Return the names that an object file needs from the process that loads it.

    LLVM's linker aborts on one that it cannot find, and has no way to list them first.
    """
    if code.startswith(_ELF):  # LLVM's JIT uses it on Windows too.
        return set(_elf_names(code)) - {"", "_GLOBAL_OFFSET_TABLE_"}
    if code.startswith(_MACH_O):
        return {name.removeprefix("_") for name in _mach_o_names(code)}
    raise NotImplementedError("kernels need a 64-bit, little-endian system")


def _elf_names(code: bytes) -> Iterator[str]:
    """Yield the undefined symbols of an ELF file."""
    first, stride, count = struct.unpack_from("<40xQ10xHH", code)
    sections = [struct.unpack_from("<4xI16xQQI", code, first + n * stride) for n in range(count)]
    for section_type, start, size, link in sections:
        if section_type == _SYMBOL_TABLE:
            for name, section in struct.iter_unpack("<I2xH16x", code[start : start + size]):
                if not section:
                    yield _c_string(code, sections[link][1] + name)


def _mach_o_names(code: bytes) -> Iterator[str]:
    """Yield the undefined symbols of a Mach-O file."""
    (n_commands,), place = struct.unpack_from("<16xI", code), 32
    for _ in range(n_commands):
        command, size = struct.unpack_from("<II", code, place)
        if command == _SYMBOL_TABLE:
            start, count, names = struct.unpack_from("<8xIII", code, place)
            for name, symbol_type in struct.iter_unpack("<IB11x", code[start : start + 16 * count]):
                if symbol_type == _MACH_O_UNDEFINED:
                    yield _c_string(code, names + name)
        place += size


def _c_string(code: bytes, start: int) -> str:
    return code[start : code.index(0, start)].decode()
