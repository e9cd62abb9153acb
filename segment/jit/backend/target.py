"""A numba target of our own, which stops at unoptimised LLVM modules.

numba's CPU target optimises, wraps and assembles every helper on its own, and loads SciPy. A
separate target avoids that, and leaves other users of numba in the process as they were.
"""

from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core import codegen, cpu, dispatcher, target_extension, typing
from numba.core.descriptors import TargetDescriptor

from segment.jit.backend.pipeline import Compiler, WholeArguments
from segment.jit.backend.ranges import loop_step
from segment.jit.settings import settings

NAME = "segment"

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


class Library(codegen.CodeLibrary):  # type: ignore[misc]
    """The modules of one function, and the libraries of those that it calls."""

    def __init__(self, owner: Any, name: str) -> None:
        super().__init__(owner, name)
        self.modules: list[Any] = []
        self._callees: list[Library] = []

    def add_ir_module(self, module: Any) -> None:
        self.modules.append(module)

    def add_linking_library(self, library: "Library") -> None:
        self._callees.append(library)

    def with_callees(self, seen: set["Library"]) -> Iterator["Library"]:
        if self not in seen:
            seen.add(self)
            yield self
            for callee in self._callees:
                yield from callee.with_callees(seen)

    def _unsupported(self, *_: object) -> None:
        raise NotImplementedError

    finalize = get_function = get_llvm_str = get_asm_str = _unsupported


class _Codegen(codegen.Codegen):  # type: ignore[misc]
    _library_class = Library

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
        own = loop_step(self, function, signature)
        return own or super().get_function(function, signature, *rest, **options)

    def get_arg_packer(self, kinds: Any) -> WholeArguments:
        return WholeArguments(self, kinds)

    def post_lowering(self, module: Any, library: Library) -> None:
        """Link no allocator in."""

    def get_executable(self, *_: object) -> object:
        """numba knows each compiled function by a builtin of its own. Nothing calls these."""
        return object().__sizeof__


class _Target(target_extension.CPU):  # type: ignore[misc]
    pass


class _Descriptor(TargetDescriptor):  # type: ignore[misc]
    options = cpu.CPUTargetOptions
    typing_context: Any = None
    target_context: Any = None

    def __init__(self) -> None:
        super().__init__(NAME)
        self.typing_context = typing.Context()
        self.target_context = _Context(self.typing_context, NAME)


target_extension.target_registry[NAME] = _Target


class _Dispatcher(dispatcher.Dispatcher):  # type: ignore[misc]
    targetdescr = _Descriptor()


def jit(**_: object) -> Callable[[Callable[..., Any]], Any]:
    """The decorator that numba also compiles its own overloads with, such as `min`."""
    return lambda function: _Dispatcher(
        function, targetoptions=dict(_OPTIONS), pipeline_class=Compiler
    )


target_extension.dispatcher_registry[_Target] = _Dispatcher
target_extension.jit_registry[_Target] = jit
