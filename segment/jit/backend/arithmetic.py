"""The instructions that compute with lanes and masks."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from segment.jit import lanes
from segment.jit.backend.operations import Typed, call, implements
from segment.jit.backend.vectors import INT32, MASK, LanesType, convert, is_float, shuffle
from segment.jit.lanes import WIDTH
from segment.jit.settings import settings


def _lanes_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, LanesType)), None)


def _elementwise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """A code generator that gives `emit` all operands in the type of the first lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = _lanes_among(*signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, kind, *(convert(context, builder, *pair, kind) for pair in pairs))

    return generate


def _math(name: str) -> Callable[..., Any]:
    return lambda builder, kind, *values: call(
        builder, f"llvm.{name}.v{WIDTH}f{kind.dtype.bitwidth}", values[0].type, *values
    )


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, kind, a, b: getattr(builder, "f" * is_float(kind) + name)(a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, kind: LanesType, a: Any, b: Any) -> Any:
        if is_float(kind):
            return builder.fcmp_ordered(symbol, a, b)
        return (builder.icmp_signed if kind.dtype.signed else builder.icmp_unsigned)(symbol, a, b)

    return emit


def _pick(symbol: str) -> Callable[..., Any]:
    return lambda builder, kind, a, b: builder.select(
        _comparison(symbol)(builder, kind, a, b), a, b
    )


def _define_operator(function: Any, emit: Callable[..., Any], result: Any = None) -> None:
    def typer(a: Any, b: Any) -> Any:
        kind = _lanes_among(a, b)
        return kind and (result or kind)

    type_callable(function)(lambda _: typer)
    for pair in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(function, *pair)(_elementwise(emit))


for _name in "add", "sub", "mul":
    _define_operator(getattr(operator, _name), _arithmetic(_name))
    _define_operator(getattr(operator, f"i{_name}"), _arithmetic(_name))
_define_operator(operator.truediv, _arithmetic("div"))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "eq": "=="}.items():
    _define_operator(getattr(operator, _name), _comparison(_symbol), MASK)


@implements(lanes.has_many_registers)
def _has_many_registers() -> Typed:
    return types.boolean(), lambda *_: ir.IntType(1)("+avx512f" in settings().features)


@implements(lanes.minimum)
def _minimum(a: Any, b: Any) -> Typed:
    return _lanes_among(a, b)(a, b), _elementwise(_pick("<"))


@implements(lanes.maximum)
def _maximum(a: Any, b: Any) -> Typed:
    return _lanes_among(a, b)(a, b), _elementwise(_pick(">"))


@implements(lanes.multiply_add)
def _multiply_add(a: Any, b: Any, c: Any) -> Typed:
    return _lanes_among(a, b, c)(a, b, c), _elementwise(_math("fmuladd"))


@implements(lanes.absolute)
def _absolute(kind: Any) -> Typed:
    return kind(kind), _elementwise(_math("fabs"))


@implements(lanes.square_root)
def _square_root(kind: Any) -> Typed:
    return kind(kind), _elementwise(_math("sqrt"))


def _converter(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return convert(context, builder, values[0], signature.args[0], signature.return_type)


@implements(lanes.as_lanes)
def _as_lanes(value: Any, dtype: Any) -> Typed:
    return LanesType(dtype.instance_type)(value, dtype), _converter


@implements(lanes.as_real)
def _as_real(kind: Any) -> Typed:
    return (kind if is_float(kind) else LanesType(types.float32))(kind), _converter


@implements(lanes.where)
def _where(mask: Any, chosen: Any, otherwise: Any) -> Typed:
    kind = _lanes_among(chosen, otherwise)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.select(
            builder.bitcast(values[0], context.get_value_type(MASK)),
            convert(context, builder, values[1], chosen, kind),
            convert(context, builder, values[2], otherwise, kind),
        )

    return kind(mask, chosen, otherwise), generate


def _reduction(kind: LanesType, combine: Callable[..., Any]) -> Typed:
    """Combine halves until one number is left: a fixed order, on every processor."""

    def generate(_: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = values[0]
        while half := vector.type.count // 2:
            low = shuffle(builder, vector, list(range(half)))
            high = shuffle(builder, vector, list(range(half, 2 * half)))
            vector = combine(builder, kind, low, high)
        return builder.extract_element(vector, INT32(0))

    return kind.dtype(kind), generate


@implements(lanes.total)
def _total(kind: Any) -> Typed:
    return _reduction(kind, _arithmetic("add"))


@implements(lanes.smallest)
def _smallest(kind: Any) -> Typed:
    return _reduction(kind, _pick("<"))


@implements(lanes.largest)
def _largest(kind: Any) -> Typed:
    return _reduction(kind, _pick(">"))


@implements(lanes.bits)
def _bits(mask: Any) -> Typed:
    def generate(_: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], ir.IntType(WIDTH))

    return types.int64(mask), generate


@implements(lanes.first_lane)
def _first_lane(mask: Any) -> Typed:
    def generate(_: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), generate


@implements(lanes.count_lanes)
def _count_lanes(mask: Any) -> Typed:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])
