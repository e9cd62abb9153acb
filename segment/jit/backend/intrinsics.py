"""The numba type of `Lanes`, and the LLVM instructions of its arithmetic, masks and reductions."""

import operator
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from segment.jit import lanes
from segment.jit.lanes import WIDTH
from segment.jit.loader import settings

INT32 = ir.IntType(32)

Implementation: TypeAlias = tuple[Any, Callable[..., Any]]  # A signature and its code generator
# Takes the operands' types, and returns None to refuse them
Definition: TypeAlias = Callable[..., Implementation | None]


def intrinsic(declared: Callable[..., Any]) -> Callable[[Definition], Definition]:
    """Return a decorator that registers the typing and lowering of the stub `declared`.

    The decorated function is as for `numba.extending.intrinsic`, without the typing context.
    """

    def register(define: Definition) -> Definition:
        @wraps(define)
        def typer(*arg_types: Any) -> Any:
            implementation = define(*arg_types)
            return implementation and implementation[0]

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            implementation = define(*signature.args)
            return implementation and implementation[1](context, builder, signature, values)

        type_callable(declared)(lambda _: typer)
        lower_builtin(declared, types.VarArg(types.Any))(generate)
        return define

    return register


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Emit a call of a C function or an LLVM intrinsic, and return its value of type `result`."""
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def struct_of(context: Any, builder: Any, typ: Any, **fields: Any) -> Any:
    """Return a value of one of numba's struct types. The fields that are not given are zero."""
    model = context.data_model_manager[typ]
    struct = model.get_value_type()(None)
    for name, field in fields.items():
        struct = model.set(builder, struct, field, name)
    return struct


class LanesType(types.Type):  # type: ignore[misc]
    """The numba type of 64 numbers of one dtype."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    """Represents lanes as an LLVM vector."""

    def __init__(self, manager: Any, typ: LanesType) -> None:
        element = manager.lookup(typ.dtype).get_value_type()
        super().__init__(manager, typ, ir.VectorType(element, WIDTH))


register_model(LanesType)(_LanesModel)
MASK = LanesType(types.boolean)


def is_float(typ: LanesType) -> bool:
    return isinstance(typ.dtype, types.Float)


def shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    """Return the vector of the elements of `vector` at the indices `order`."""
    return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, len(order))(order))


def convert(context: Any, builder: Any, value: Any, source: Any, target: LanesType) -> Any:
    """Return `value`, which is lanes or a scalar of type `source`, cast to `target`."""
    vector = context.get_value_type(target)
    if not isinstance(source, LanesType):
        scalar = context.cast(builder, value, source, target.dtype)
        single = builder.insert_element(vector(ir.Undefined), scalar, INT32(0))
        return shuffle(builder, single, [0] * WIDTH)
    if value.type == vector:
        return value
    widens = target.dtype.bitwidth > source.dtype.bitwidth
    if is_float(source):
        if is_float(target):
            return (builder.fpext if widens else builder.fptrunc)(value, vector)
        return (builder.fptosi if target.dtype.signed else builder.fptoui)(value, vector)
    if is_float(target):
        return (builder.sitofp if source.dtype.signed else builder.uitofp)(value, vector)
    extend = builder.sext if source.dtype.signed else builder.zext
    return (extend if widens else builder.trunc)(value, vector)


def _lanes_among(*arg_types: Any) -> Any:
    """Return the first of the types that is lanes, or None."""
    return next((typ for typ in arg_types if isinstance(typ, LanesType)), None)


def _elementwise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Return a code generator that casts all operands to the first lanes' type, for `emit`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        typ = _lanes_among(*signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, typ, *(convert(context, builder, *pair, typ) for pair in pairs))

    return generate


def _math(name: str) -> Callable[..., Any]:
    return lambda builder, typ, *values: call(
        builder, f"llvm.{name}.v{WIDTH}f{typ.dtype.bitwidth}", values[0].type, *values
    )


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, typ, a, b: getattr(builder, "f" * is_float(typ) + name)(a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, typ: LanesType, a: Any, b: Any) -> Any:
        if is_float(typ):
            return builder.fcmp_ordered(symbol, a, b)
        return (builder.icmp_signed if typ.dtype.signed else builder.icmp_unsigned)(symbol, a, b)

    return emit


def _pick(symbol: str) -> Callable[..., Any]:
    """Return an emitter of `a if a <symbol> b else b`."""
    return lambda builder, typ, a, b: builder.select(_comparison(symbol)(builder, typ, a, b), a, b)


def _define_operator(function: Any, emit: Callable[..., Any], result: Any = None) -> None:
    """Register a binary operator on lanes. `result` is its type, if not that of the operands."""

    def typer(a: Any, b: Any) -> Any:
        typ = _lanes_among(a, b)
        return typ and (result or typ)

    type_callable(function)(lambda _: typer)
    for pair in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(function, *pair)(_elementwise(emit))


for _name in "add", "sub", "mul":
    _define_operator(getattr(operator, _name), _arithmetic(_name))
    _define_operator(getattr(operator, f"i{_name}"), _arithmetic(_name))
_define_operator(operator.truediv, _arithmetic("div"))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "eq": "=="}.items():
    _define_operator(getattr(operator, _name), _comparison(_symbol), MASK)


@intrinsic(lanes.has_many_registers)
def _has_many_registers() -> Implementation:
    return types.boolean(), lambda *_: ir.IntType(1)("+avx512f" in settings().features)


@intrinsic(lanes.minimum)
def _minimum(a: Any, b: Any) -> Implementation:
    return _lanes_among(a, b)(a, b), _elementwise(_pick("<"))


@intrinsic(lanes.maximum)
def _maximum(a: Any, b: Any) -> Implementation:
    return _lanes_among(a, b)(a, b), _elementwise(_pick(">"))


@intrinsic(lanes.multiply_add)
def _multiply_add(a: Any, b: Any, c: Any) -> Implementation:
    return _lanes_among(a, b, c)(a, b, c), _elementwise(_math("fmuladd"))


@intrinsic(lanes.absolute)
def _absolute(typ: Any) -> Implementation:
    return typ(typ), _elementwise(_math("fabs"))


@intrinsic(lanes.square_root)
def _square_root(typ: Any) -> Implementation:
    return typ(typ), _elementwise(_math("sqrt"))


def _converter(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return convert(context, builder, values[0], signature.args[0], signature.return_type)


@intrinsic(lanes.as_lanes)
def _as_lanes(value: Any, dtype: Any) -> Implementation:
    return LanesType(dtype.instance_type)(value, dtype), _converter


@intrinsic(lanes.as_real)
def _as_real(typ: Any) -> Implementation:
    return (typ if is_float(typ) else LanesType(types.float32))(typ), _converter


@intrinsic(lanes.where)
def _where(mask: Any, chosen: Any, otherwise: Any) -> Implementation:
    typ = _lanes_among(chosen, otherwise)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.select(
            builder.bitcast(values[0], context.get_value_type(MASK)),
            convert(context, builder, values[1], chosen, typ),
            convert(context, builder, values[2], otherwise, typ),
        )

    return typ(mask, chosen, otherwise), generate


def _reduction(typ: LanesType, combine: Callable[..., Any]) -> Implementation:
    """Return a reduction that combines halves, in an order that is the same on every processor."""

    def generate(_: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = values[0]
        while half := vector.type.count // 2:
            low = shuffle(builder, vector, list(range(half)))
            high = shuffle(builder, vector, list(range(half, 2 * half)))
            vector = combine(builder, typ, low, high)
        return builder.extract_element(vector, INT32(0))

    return typ.dtype(typ), generate


@intrinsic(lanes.total)
def _total(typ: Any) -> Implementation:
    return _reduction(typ, _arithmetic("add"))


@intrinsic(lanes.smallest)
def _smallest(typ: Any) -> Implementation:
    return _reduction(typ, _pick("<"))


@intrinsic(lanes.largest)
def _largest(typ: Any) -> Implementation:
    return _reduction(typ, _pick(">"))


@intrinsic(lanes.bits)
def _bits(mask: Any) -> Implementation:
    def generate(_: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], ir.IntType(WIDTH))

    return types.int64(mask), generate


@intrinsic(lanes.first_lane)
def _first_lane(mask: Any) -> Implementation:
    def generate(_: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), generate


@intrinsic(lanes.count_lanes)
def _count_lanes(mask: Any) -> Implementation:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])
