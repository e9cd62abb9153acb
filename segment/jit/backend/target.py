"""A numba target of our own, which compiles a kernel and its helpers into one object file.

numba's CPU target optimises, wraps and assembles every helper on its own, and loads SciPy. This one
stops at unoptimised LLVM modules, links them and optimises once. Being separate, it leaves other
users of numba in the process as they were.
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core import codegen, cpu, dispatcher, target_extension, typing
from numba.core.compiler_lock import global_compiler_lock
from numba.core.descriptors import TargetDescriptor
from numba.extending import overload

from segment.jit.backend.entry import entry_module, numba_type
from segment.jit.backend.lowering import ArgumentPacker, Compiler, range_loop_generator
from segment.jit.lanes import first_lanes
from segment.jit.loader import ENTRY_NAME, Settings, settings
from segment.jit.signatures import ArgumentType

_NAME = "segment"

# The parts of numba that implement what kernels use: numbers, tuples, ranges, indexing and math
_IMPLEMENTATIONS = (
    "core.optional cpython.builtins cpython.iterators cpython.numbers cpython.rangeobj "
    "cpython.slicing cpython.tupleobj np.arrayobj cpython.mathimpl np.npyimpl"
).split()
# numba compiles a function again for each set of options, so all get the same.
_OPTIONS = {
    "nopython": True,
    "_nrt": False,
    "debug": False,
    "error_model": "numpy",
    "forceinline": True,
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
}


class _Library(codegen.CodeLibrary):  # type: ignore[misc]
    """The modules of one function, and the libraries of those that it calls."""

    def __init__(self, owner: Any, name: str) -> None:
        super().__init__(owner, name)
        self.modules: list[Any] = []
        self._callees: list[_Library] = []

    def add_ir_module(self, module: Any) -> None:
        self.modules.append(module)

    def add_linking_library(self, library: "_Library") -> None:
        self._callees.append(library)

    def with_callees(self, seen: set["_Library"]) -> Iterator["_Library"]:
        """Yield this library and those that it calls, directly or not, but for those `seen`."""
        if self not in seen:
            seen.add(self)
            yield self
            for callee in self._callees:
                yield from callee.with_callees(seen)

    def _unsupported(self, *_: object) -> None:
        raise NotImplementedError

    finalize = get_function = get_llvm_str = get_asm_str = _unsupported


class _Codegen(codegen.Codegen):  # type: ignore[misc]
    _library_class = _Library

    def __init__(self) -> None:
        self._target_data = llvm.create_target_data(str(settings().target_machine().target_data))

    def _create_empty_module(self, name: str) -> Any:
        return ir.Module(name)

    def _add_module(self, module: Any) -> None:
        raise NotImplementedError


class _Context(cpu.CPUContext):  # type: ignore[misc]
    allow_dynamic_globals = False  # An address would mean nothing to the next process.

    def init(self) -> None:
        self.is32bit = False
        self._internal_codegen = _Codegen()
        self._modules = [import_module(f"numba.{name}") for name in _IMPLEMENTATIONS]

    @property
    def enable_boundscheck(self) -> bool:
        return settings().checks_bounds

    @enable_boundscheck.setter
    def enable_boundscheck(self, _: bool) -> None:
        """Only the setting that is part of the cache's key may decide."""

    def load_additional_registries(self) -> None:
        for module in self._modules:
            if hasattr(module, "registry"):
                self.install_registry(module.registry)

    def get_function(self, function: Any, signature: Any, *rest: Any, **options: Any) -> Any:
        own = range_loop_generator(self, function, signature)
        return own or super().get_function(function, signature, *rest, **options)

    def get_arg_packer(self, arg_types: Any) -> ArgumentPacker:
        return ArgumentPacker(self, arg_types)

    def post_lowering(self, module: Any, library: _Library) -> None:
        """Link no allocator in."""

    def get_executable(self, *_: object) -> object:
        """Return a unique builtin, by which numba knows a compiled function. Nothing calls it."""
        return object().__sizeof__


class _Target(target_extension.CPU):  # type: ignore[misc]
    pass


class _Descriptor(TargetDescriptor):  # type: ignore[misc]
    options = cpu.CPUTargetOptions
    typing_context: Any = None
    target_context: Any = None

    def __init__(self) -> None:
        super().__init__(_NAME)
        self.typing_context = typing.Context()
        self.target_context = _Context(self.typing_context, _NAME)


target_extension.target_registry[_NAME] = _Target


class _Dispatcher(dispatcher.Dispatcher):  # type: ignore[misc]
    targetdescr = _Descriptor()


def _jit(**_: object) -> Callable[[Callable[..., Any]], Any]:
    """Return the target's decorator, with which numba also compiles overloads such as `min`."""
    return lambda function: _Dispatcher(
        function, targetoptions=dict(_OPTIONS), pipeline_class=Compiler
    )


target_extension.dispatcher_registry[_Target] = _Dispatcher
target_extension.jit_registry[_Target] = _jit


@contextmanager
def _gc_paused() -> Iterator[None]:
    """Pause the cycle collector, which would scan numba's many objects again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_gc_paused()
def object_code(
    function: Callable[..., Any],
    helpers: Sequence[Callable[..., Any]],
    signature: ArgumentType,
    processor: Settings,
) -> bytes:
    """Return the object file of `function` for `signature`, with the `helpers` that it calls."""
    for helper in *helpers, first_lanes:
        _register(helper)
    machine = processor.target_machine()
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


def _lower(function: Callable[..., Any], signature: ArgumentType) -> list[str]:
    """Return the unoptimised LLVM IR of the entry, of `function` and of all that it calls."""
    arguments = tuple(map(numba_type, signature.items))
    with global_compiler_lock, target_extension.target_override(_NAME):
        jitted = _jit()(function)
        jitted.compile(arguments)
        compiled = jitted.overloads[arguments]
        entry = entry_module(compiled, signature)
    libraries = compiled.library.with_callees(set())
    return [str(entry), *(str(module) for library in libraries for module in library.modules)]


@cache
def _register(helper: Callable[..., Any]) -> None:
    """Let code that is compiled for this target call `helper`."""
    overload(helper, target=_NAME, strict=False)(lambda *_, **__: helper)


def _optimise(module: Any, machine: Any) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
