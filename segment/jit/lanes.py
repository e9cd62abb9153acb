"""`Lanes`: 64 numbers that kernels treat as one value, held in vector registers.

They take arithmetic and comparisons like NumPy arrays do, except that a scalar operand adopts the
type of the lanes. LLVM splits them to fit whatever vector unit the processor has. A mask is lanes
of booleans, or the same 64 bits in an integer.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from segment.jit.compiler import inline

WIDTH = 64

Lanes: TypeAlias = Any
Typed: TypeAlias = tuple[Any, Callable[..., Any]]  # An intrinsic's signature and its code generator

_INT32 = ir.IntType(32)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


register_model(_LanesType)(_LanesModel)
_MASK = _LanesType(types.boolean)


def operation(typer: Callable[..., Typed]) -> Callable[..., Any]:
    """Define a function for kernels by the LLVM instructions that it stands for."""
    defined: Callable[..., Any] = intrinsic(prefer_literal=True)(typer)
    return defined


def _lanes_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _LanesType)), None)


def _is_float(kind: _LanesType) -> bool:
    return isinstance(kind.dtype, types.Float)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(order))(order))


def _convert(context: Any, builder: Any, value: Any, source: Any, target: _LanesType) -> Any:
    """Turn lanes or a scalar of type `source` into `target`."""
    vector = context.get_value_type(target)
    if not isinstance(source, _LanesType):
        scalar = context.cast(builder, value, source, target.dtype)
        single = builder.insert_element(vector(ir.Undefined), scalar, _INT32(0))
        return _shuffle(builder, single, [0] * WIDTH)
    if value.type == vector:
        return value
    widens = target.dtype.bitwidth > source.dtype.bitwidth
    if _is_float(source):
        if _is_float(target):
            return (builder.fpext if widens else builder.fptrunc)(value, vector)
        return (builder.fptosi if target.dtype.signed else builder.fptoui)(value, vector)
    if _is_float(target):
        return (builder.sitofp if source.dtype.signed else builder.uitofp)(value, vector)
    extend = builder.sext if source.dtype.signed else builder.zext
    return (extend if widens else builder.trunc)(value, vector)


def _elementwise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """A code generator that gives `emit` all operands in the type of the first lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = _lanes_among(*signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, kind, *(_convert(context, builder, *pair, kind) for pair in pairs))

    return generate


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _math(name: str) -> Callable[..., Any]:
    return lambda builder, kind, *values: _call(
        builder, f"llvm.{name}.v{WIDTH}f{kind.dtype.bitwidth}", values[0].type, *values
    )


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, kind, a, b: getattr(builder, "f" * _is_float(kind) + name)(a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, kind: _LanesType, a: Any, b: Any) -> Any:
        if _is_float(kind):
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
    for pair in (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType):
        lower_builtin(function, *pair)(_elementwise(emit))


for _name in "add", "sub", "mul":
    _define_operator(getattr(operator, _name), _arithmetic(_name))
    _define_operator(getattr(operator, f"i{_name}"), _arithmetic(_name))
_define_operator(operator.truediv, _arithmetic("div"))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "eq": "=="}.items():
    _define_operator(getattr(operator, _name), _comparison(_symbol), _MASK)


@operation
def minimum(_: Any, a: Any, b: Any) -> Typed:
    return _lanes_among(a, b)(a, b), _elementwise(_pick("<"))


@operation
def maximum(_: Any, a: Any, b: Any) -> Typed:
    return _lanes_among(a, b)(a, b), _elementwise(_pick(">"))


@operation
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Typed:
    """a × b + c, fused where the processor can."""
    return _lanes_among(a, b, c)(a, b, c), _elementwise(_math("fmuladd"))


@operation
def absolute(_: Any, lanes: Any) -> Typed:
    return lanes(lanes), _elementwise(_math("fabs"))


@operation
def square_root(_: Any, lanes: Any) -> Typed:
    return lanes(lanes), _elementwise(_math("sqrt"))


def _converter(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _convert(context, builder, values[0], signature.args[0], signature.return_type)


@operation
def as_lanes(_: Any, value: Any, dtype: Any) -> Typed:
    """Convert lanes to `dtype`, or repeat a scalar in every lane."""
    return _LanesType(dtype.instance_type)(value, dtype), _converter


@operation
def as_real(_: Any, lanes: Any) -> Typed:
    """Integers as float32, and floats as they are."""
    return (lanes if _is_float(lanes) else _LanesType(types.float32))(lanes), _converter


@operation
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Typed:
    kind = _lanes_among(chosen, otherwise)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.select(
            builder.bitcast(values[0], context.get_value_type(_MASK)),
            _convert(context, builder, values[1], chosen, kind),
            _convert(context, builder, values[2], otherwise, kind),
        )

    return kind(mask, chosen, otherwise), generate


def _reduction(lanes: _LanesType, combine: Callable[..., Any]) -> Typed:
    """Combine halves until one number is left: a fixed order, on every processor."""

    def generate(_: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = values[0]
        while half := vector.type.count // 2:
            low = _shuffle(builder, vector, list(range(half)))
            high = _shuffle(builder, vector, list(range(half, 2 * half)))
            vector = combine(builder, lanes, low, high)
        return builder.extract_element(vector, _INT32(0))

    return lanes.dtype(lanes), generate


@operation
def total(_: Any, lanes: Any) -> Typed:
    return _reduction(lanes, _arithmetic("add"))


@operation
def smallest(_: Any, lanes: Any) -> Typed:
    return _reduction(lanes, _pick("<"))


@operation
def largest(_: Any, lanes: Any) -> Typed:
    return _reduction(lanes, _pick(">"))


@operation
def bits(_: Any, mask: Any) -> Typed:
    """A mask as an integer, with lane 0 in the lowest bit."""
    return types.int64(mask), lambda _, builder, __, values: builder.bitcast(
        values[0], ir.IntType(WIDTH)
    )


@operation
def first_lane(_: Any, mask: Any) -> Typed:
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(
        values[0], cgutils.true_bit
    )


@inline
def first_lanes(count: int) -> int:
    """The mask of the first `count` lanes."""
    return -1 if count == WIDTH else (1 << count) - 1


@operation
def count_lanes(_: Any, mask: Any) -> Typed:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """The address of `array[index]`, from the first two operands. Missing indices are 0."""
    kind, index_kind = signature.args[:2]
    if isinstance(index_kind, types.BaseTuple):
        pairs = list(zip(cgutils.unpack_tuple(builder, values[1]), index_kind, strict=True))
    else:
        pairs = [(values[1], index_kind)]
    indices = [context.cast(builder, *pair, types.intp) for pair in pairs]
    indices += [context.get_constant(types.intp, 0)] * (kind.ndim - len(indices))
    array = context.make_array(kind)(context, builder, values[0])
    return cgutils.get_item_pointer(context, builder, kind, array, indices)


@operation
def load(_: Any, array: Any, index: Any) -> Typed:
    """The 64 numbers that start at `array[index]`."""
    kind = _LanesType(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        pointer = builder.bitcast(address, context.get_value_type(kind).as_pointer())
        return builder.load(pointer, align=1)

    return kind(array, index), generate


@operation
def load_third(_: Any, array: Any, index: Any, place: Any) -> Typed:
    """One number of each of the 64 triples from `array[index]` on. `place` is a constant."""
    kind = _LanesType(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        triples = ir.VectorType(context.get_value_type(array.dtype), 3 * WIDTH)
        pointer = builder.bitcast(
            _address(context, builder, signature, values), triples.as_pointer()
        )
        order = list(range(place.literal_value, 3 * WIDTH, 3))
        return _shuffle(builder, builder.load(pointer, align=1), order)

    return kind(array, index, place), generate


@operation
def store(_: Any, array: Any, index: Any, value: Any) -> Typed:
    """Write lanes, or a scalar 64 times, from `array[index]` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = _convert(context, builder, values[2], value, _LanesType(array.dtype))
        address = _address(context, builder, signature, values)
        builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=1)

    return types.void(array, index, value), generate


@operation
def prefetch(_: Any, array: Any, index: Any) -> Typed:
    """Start fetching the cache line of `array[index]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *map(_INT32, (0, 3, 1)))

    return types.void(array, index), generate


@operation
def gather(_: Any, array: Any, index: Any, offsets: Any) -> Typed:
    """For each lane, the number that lies `offsets` places after `array[index]`."""
    kind, wide = _LanesType(array.dtype), _LanesType(types.int64)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        places = _convert(context, builder, values[2], offsets, wide)
        result = context.get_value_type(kind)(ir.Undefined)
        for lane in map(_INT32, range(WIDTH)):
            item = builder.gep(address, [builder.extract_element(places, lane)])
            result = builder.insert_element(result, builder.load(item), lane)
        return result

    return kind(array, index, offsets), generate
