"""Giving a declared function the LLVM instructions that it stands for."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

Typed: TypeAlias = tuple[Any, Callable[..., Any]]  # A signature and its code generator
Definition: TypeAlias = Callable[..., Typed | None]  # Takes the operands' types; None refuses them


def implements(declared: Callable[..., Any]) -> Callable[[Definition], Definition]:
    def register(define: Definition) -> Definition:
        @wraps(define)
        def typer(*kinds: Any) -> Any:
            typed = define(*kinds)
            return typed and typed[0]

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            typed = define(*signature.args)
            return typed and typed[1](context, builder, signature, values)

        type_callable(declared)(lambda _: typer)
        lower_builtin(declared, types.VarArg(types.Any))(generate)
        return define

    return register


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Call a C function or one of LLVM's intrinsics."""
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def struct_of(context: Any, builder: Any, kind: Any, **fields: Any) -> Any:
    """A value of one of numba's struct types. The fields that are not given are zero."""
    model = context.data_model_manager[kind]
    struct = model.get_value_type()(None)
    for name, field in fields.items():
        struct = model.set(builder, struct, field, name)
    return struct
