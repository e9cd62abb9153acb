"""From a Python function to an object file: type, lower, link, and optimise once."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from numba.core.compiler_lock import global_compiler_lock
from numba.core.target_extension import target_override
from numba.extending import overload

from segment.jit.backend import arithmetic, claims, memory, target  # noqa: F401, they register
from segment.jit.backend.entry import entry_module, numba_type
from segment.jit.helpers import HELPERS
from segment.jit.kinds import Kind
from segment.jit.loader import ENTRY_NAME
from segment.jit.settings import Settings


@contextmanager
def _without_collections() -> Iterator[None]:
    """The cycle collector would scan numba's many objects again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collections()
def object_code(function: Callable[..., Any], signature: Kind, settings: Settings) -> bytes:
    machine = settings.target_machine()
    module = llvm.parse_assembly("")
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for text in _lower(function, signature):
        part = llvm.parse_assembly(text)
        part.triple, part.data_layout = module.triple, module.data_layout
        module.link_in(part)
    # What nothing outside can see is dropped once it is inlined.
    for value in *module.functions, *module.global_variables:
        if not value.is_declaration and value.name != ENTRY_NAME:
            value.linkage = "internal"
    module.verify()
    _optimise(module, machine)
    return bytes(machine.emit_object(module))


def _lower(function: Callable[..., Any], signature: Kind) -> list[str]:
    for helper in HELPERS.copy():
        _register(helper)
    arguments = tuple(map(numba_type, signature.items))
    with global_compiler_lock, target_override(target.NAME):
        dispatcher = target.jit()(function)
        dispatcher.compile(arguments)
        compiled = dispatcher.overloads[arguments]
        entry = entry_module(compiled, signature)
    libraries = compiled.library.with_callees(set())
    return [str(entry), *(str(module) for library in libraries for module in library.modules)]


@cache
def _register(helper: Callable[..., Any]) -> None:
    overload(helper, target=target.NAME, strict=False)(lambda *_, **__: helper)


def _optimise(module: Any, machine: Any) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
