"""A leaner numba pipeline, from bytecode to LLVM IR. Every instruction costs compile time."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from numba import types
from numba.core import cgutils, compiler, ir, lowering, typed_passes
from numba.core.compiler_machinery import register_pass

from segment.jit.backend.intrinsics import struct_of
from segment.jit.backend.memory import ArrayValue, is_element

_RANGES = types.range_state32_type, types.range_state64_type
_ITERATORS = types.range_iter32_type, types.range_iter64_type
# These serve `with`, closures, array expressions and `literal_unroll`.
_SKIPPED_PASSES = (
    "WithLifting InlineClosureLikes MakeFunctionToJitFunction InlineInlinables "
    "FindLiterallyCalls LiteralUnroll NopythonRewrites"
).split()


class ArgumentPacker:
    """Passes an array or a NamedTuple as one value, which numba would take apart at every call.

    Plain tuples still go item by item, as caller and callee may lay `*args` out differently.
    """

    def __init__(self, context: Any, arg_types: Any) -> None:
        self._context, self._arg_types = context, arg_types
        self.argument_types = [
            context.get_value_type(item)
            for typ in arg_types
            for item in (typ if _is_plain_tuple(typ) else [typ])
        ]

    def as_arguments(self, builder: Any, values: Any) -> Iterator[Any]:
        for typ, value in zip(self._arg_types, values, strict=True):
            yield from (
                cgutils.unpack_tuple(builder, value, len(typ)) if _is_plain_tuple(typ) else [value]
            )

    def from_arguments(self, builder: Any, arguments: Any) -> list[Any]:
        rest = iter(arguments)
        return [
            self._context.make_tuple(builder, typ, [next(rest) for _ in typ])
            if _is_plain_tuple(typ)
            else next(rest)
            for typ in self._arg_types
        ]

    def assign_names(self, *_: object) -> None:
        """Leave the LLVM arguments unnamed."""


def _is_plain_tuple(typ: Any) -> bool:
    return isinstance(typ, types.BaseAnonymousTuple)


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
    """Return the target of each assignment in a block of numba's IR."""
    return [assignment.target.name for assignment in block.find_insts(ir.Assign)]


class _LoweringPass(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "segment_lowering"
    lowering_class = _Lower


register_pass(mutates_CFG=True, analysis_only=False)(_LoweringPass)


class Compiler(compiler.CompilerBase):  # type: ignore[misc]
    """numba's nopython pipeline, with our lowering and without the passes kernels never need."""

    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_LoweringPass if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
            if step.__name__ not in _SKIPPED_PASSES
        ]
        pipeline.finalize()
        return [pipeline]


def range_loop_generator(context: Any, function: Any, signature: Any) -> Callable[..., Any] | None:
    """Return the code generator for `function` if it starts or steps a signed range, or else None.

    The loop becomes C's `for`. numba's own counts the iterations in a second variable, and LLVM
    then needs several runs of its optimiser before it will unroll or vectorise it.
    """
    if function == "getiter" and signature.args[0] in _RANGES:
        return partial(_range_getiter, context, signature)
    if function == "iternext" and signature.args[0] in _ITERATORS:
        return partial(_range_iternext, context, signature)
    return None


def _range_getiter(context: Any, signature: Any, builder: Any, values: Any) -> Any:
    start, stop, step = _fields(context, builder, signature, values, "start", "stop", "step")
    with builder.if_then(cgutils.is_null(builder, step), likely=False):
        context.call_conv.return_user_exc(builder, ValueError, ("range() arg 3 must not be zero",))
    counter = cgutils.alloca_once_value(builder, start)
    return struct_of(context, builder, signature.return_type, iter=counter, stop=stop, step=step)


def _range_iternext(context: Any, signature: Any, builder: Any, values: Any) -> Any:
    counter, stop, step = _fields(context, builder, signature, values, "iter", "stop", "step")
    number = builder.load(counter)
    is_valid = builder.select(
        cgutils.is_neg_int(builder, step),
        builder.icmp_signed(">", number, stop),
        builder.icmp_signed("<", number, stop),
    )
    builder.store(builder.add(number, step, flags=["nsw"]), counter)
    return struct_of(context, builder, signature.return_type, first=number, second=is_valid)


def _fields(context: Any, builder: Any, signature: Any, values: Any, *names: str) -> list[Any]:
    """Return the named fields of the first operand, which is a struct."""
    model = context.data_model_manager[signature.args[0]]
    return [model.get(builder, values[0], name) for name in names]
