"""numba's passes, less what kernels do without. Each instruction written costs compile time."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from numba import types
from numba.core import cgutils, compiler, ir, lowering, typed_passes
from numba.core.compiler_machinery import register_pass

from segment.jit.backend.elements import ArrayValue, is_element

# These serve `with`, closures, array expressions and `literal_unroll`.
_SKIPPED_PASSES = (
    "WithLifting InlineClosureLikes MakeFunctionToJitFunction InlineInlinables "
    "FindLiterallyCalls LiteralUnroll NopythonRewrites"
).split()


class WholeArguments:
    """Passes an array or a NamedTuple as one value, which numba would take apart at every call.

    Plain tuples still go item by item, as caller and callee may lay `*args` out differently.
    """

    def __init__(self, context: Any, kinds: Any) -> None:
        self._context, self._kinds = context, kinds
        self.argument_types = [
            context.get_value_type(item)
            for kind in kinds
            for item in (kind if _is_plain_tuple(kind) else [kind])
        ]

    def as_arguments(self, builder: Any, values: Any) -> Iterator[Any]:
        for kind, value in zip(self._kinds, values, strict=True):
            yield from (
                cgutils.unpack_tuple(builder, value, len(kind))
                if _is_plain_tuple(kind)
                else [value]
            )

    def from_arguments(self, builder: Any, arguments: Any) -> list[Any]:
        rest = iter(arguments)
        return [
            self._context.make_tuple(builder, kind, [next(rest) for _ in kind])
            if _is_plain_tuple(kind)
            else next(rest)
            for kind in self._kinds
        ]

    def assign_names(self, *_: object) -> None:
        pass


def _is_plain_tuple(kind: Any) -> bool:
    return isinstance(kind, types.BaseAnonymousTuple)


class _Lower(lowering.Lower):  # type: ignore[misc]
    """Keeps arguments out of memory, from which numba would load all their fields at every use."""

    def init(self) -> None:
        super().init()
        counts = Counter(name for block in self.blocks.values() for name in _assigned_in(block))
        # The first block runs before all others, so what only it sets is known everywhere.
        first = _assigned_in(self.blocks[min(self.blocks)])
        self._fixed: dict[str, Any] = {name: None for name in first if counts[name] == 1}

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        if name in self._fixed:
            self._fixed[name] = value
        else:
            super().storevar(value, name, argidx)

    def loadvar(self, name: str) -> Any:
        return self._fixed[name] if name in self._fixed else super().loadvar(name)

    def delvar(self, name: str) -> None:
        """There is no reference to release."""

    def lower_getitem(
        self, result: Any, expression: Any, array: Any, index: Any, signature: Any
    ) -> Any:
        if not is_element(self.typeof(array.name), self.typeof(index.name)):
            return super().lower_getitem(result, expression, array, index, signature)
        dtype = self.typeof(array.name).dtype
        value = self.context.unpack_value(self.builder, dtype, self._address(array, index))
        return self.context.cast(self.builder, value, dtype, result)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> None:
        if not is_element(self.typeof(array.name), self.typeof(index.name)):
            super().lower_setitem(array, index, value, signature)
            return
        dtype = self.typeof(array.name).dtype
        number = self.context.cast(
            self.builder, self.loadvar(value.name), self.typeof(value.name), dtype
        )
        self.context.pack_value(self.builder, dtype, number, self._address(array, index))

    def _address(self, array: Any, index: Any) -> Any:
        fields = ArrayValue(
            self.context, self.builder, self.typeof(array.name), self.loadvar(array.name)
        )
        return fields.address(self.typeof(index.name), self.loadvar(index.name), is_raw=False)


def _assigned_in(block: Any) -> list[str]:
    return [assignment.target.name for assignment in block.find_insts(ir.Assign)]


class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "segment_lowering"
    lowering_class = _Lower


register_pass(mutates_CFG=True, analysis_only=False)(_Lowering)


class Compiler(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
            if step.__name__ not in _SKIPPED_PASSES
        ]
        pipeline.finalize()
        return [pipeline]
