"""The symbols that an object file needs from the process that loads it.

LLVM's linker aborts on one that it cannot find, and has no way to list them first.
"""

import struct
from collections.abc import Iterator

_ELF, _MACH_O = b"\x7fELF\x02\x01", b"\xcf\xfa\xed\xfe"  # 64 bits, little-endian
_SYMBOL_TABLE = 2  # The type of ELF's section, and of Mach-O's command
_MACH_O_UNDEFINED = 1


def needed_by(code: bytes) -> set[str]:
    if code.startswith(_ELF):  # LLVM's JIT uses it on Windows too.
        return set(_elf_names(code)) - {"", "_GLOBAL_OFFSET_TABLE_"}
    if code.startswith(_MACH_O):
        return {name.removeprefix("_") for name in _mach_o_names(code)}
    raise NotImplementedError("kernels need a 64-bit, little-endian system")


def _elf_names(code: bytes) -> Iterator[str]:
    first, stride, count = struct.unpack_from("<40xQ10xHH", code)
    sections = [struct.unpack_from("<4xI16xQQI", code, first + n * stride) for n in range(count)]
    for kind, start, size, link in sections:
        if kind == _SYMBOL_TABLE:
            for name, section in struct.iter_unpack("<I2xH16x", code[start : start + size]):
                if not section:
                    yield _text(code, sections[link][1] + name)


def _mach_o_names(code: bytes) -> Iterator[str]:
    (n_commands,), place = struct.unpack_from("<16xI", code), 32
    for _ in range(n_commands):
        command, size = struct.unpack_from("<II", code, place)
        if command == _SYMBOL_TABLE:
            start, count, names = struct.unpack_from("<8xIII", code, place)
            for name, kind in struct.iter_unpack("<IB11x", code[start : start + 16 * count]):
                if kind == _MACH_O_UNDEFINED:
                    yield _text(code, names + name)
        place += size


def _text(code: bytes, start: int) -> str:
    return code[start : code.index(0, start)].decode()
