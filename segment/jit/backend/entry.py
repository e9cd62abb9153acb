"""The wrapper through which Python calls a kernel: check types, unbox, release the GIL, and box.

Its checks are `signatures.type_of` in machine code. It uses CPython's public functions, and the
structs that NumPy 2 keeps stable.
"""

import sys
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import callconv, cgutils

from segment.jit.backend.intrinsics import call, struct_of
from segment.jit.loader import ENTRY_NAME, known_objects, raise_pickled
from segment.jit.signatures import ALIGNED, ARRAY_FLAGS, CONTIGUOUS, WRITABLE, ArgumentType

_BYTE, _INT, _LONG, _VOID = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.VoidType()
_POINTER = _BYTE.as_pointer()

# The offset of each field from the end of Python's object header, and its type
_FIELDS = {
    "class": (-8, _POINTER),
    # PyArrayObject
    "data": (0, _POINTER),
    "ndim": (8, _INT),
    "shape": (16, _POINTER),
    "strides": (24, _POINTER),
    "descr": (40, _POINTER),
    "flags": (48, _INT),
    # PyArray_Descr
    "kind": (8, _BYTE),
    "byteorder": (10, _BYTE),
    "itemsize": (24, _LONG),
}
_TRAIT_BITS = 12
_SWAPPED = ">" if sys.byteorder == "little" else "<"


def numba_type(arg_type: ArgumentType) -> Any:
    """Return numba's type for one of ours."""
    if issubclass(arg_type.cls, tuple):
        return types.BaseTuple.from_types(
            [numba_type(item) for item in arg_type.items], arg_type.cls
        )
    if not arg_type.dtype:
        return types.none
    number = from_dtype(np.dtype(arg_type.dtype))
    if not issubclass(arg_type.cls, np.ndarray):
        return number
    return types.Array(
        number,
        arg_type.ndim,
        "C" if arg_type.flags & CONTIGUOUS else "A",
        readonly=not arg_type.flags & WRITABLE,
        aligned=bool(arg_type.flags & ALIGNED),
    )


def entry_module(compiled: Any, signature: ArgumentType) -> Any:
    """Return an LLVM module with the entry function of numba's compile result `compiled`."""
    entry = _EntryBuilder(compiled.target_context, signature)
    entry.run(compiled.fndesc, entry.unbox_items(entry.arguments, signature))
    return entry.builder.module


class _EntryBuilder:
    """Emits `PyObject *entry(PyObject *known_objects, PyObject *arguments)`."""

    def __init__(self, context: Any, signature: ArgumentType) -> None:
        prototype = ir.FunctionType(_POINTER, [_POINTER, _POINTER])
        function = ir.Function(context.create_module("entry"), prototype, ENTRY_NAME)
        self.context, self.builder = context, ir.IRBuilder(function.append_basic_block())
        known, self.arguments = function.args
        self._known = {
            value: self._item(known, place) for place, value in enumerate(known_objects(signature))
        }
        self._traits = _define_traits(function.module)
        self._mismatch = function.append_basic_block()
        with self.builder.goto_block(self._mismatch):
            self.builder.ret(self._reference(NotImplemented))

    def unbox_items(self, value: Any, arg_type: ArgumentType) -> list[Any]:
        """Return the native values of the items of the Python tuple `value`."""
        self._require(call(self.builder, "PyTuple_Size", _LONG, value), _LONG(len(arg_type.items)))
        return [self._unbox(self._item(value, n), item) for n, item in enumerate(arg_type.items)]

    def run(self, description: Any, values: list[Any]) -> None:
        """Emit the call of the kernel, and return its result to Python or raise its exception."""
        builder = self.builder
        state = call(builder, "PyEval_SaveThread", _POINTER)
        status, result = self.context.call_conv.call_function(
            builder,
            self.context.declare_function(builder.module, description),
            description.restype,
            description.argtypes,
            values,
        )
        call(builder, "PyEval_RestoreThread", _VOID, state)
        with builder.if_then(status.is_user_exc, likely=False):
            self._raise(builder.load(status.excinfoptr))
        with builder.if_then(status.is_error, likely=False):
            builder.ret(_POINTER(None))  # Python makes a SystemError of it.
        builder.ret(self._box(result, types.unliteral(description.restype)))

    def _unbox(self, value: Any, arg_type: ArgumentType) -> Any:
        builder, native = self.builder, numba_type(arg_type)
        self._require(_field(builder, value, "class"), self._known[arg_type.cls])
        if isinstance(native, types.BaseTuple):
            return self.context.make_tuple(builder, native, self.unbox_items(value, arg_type))
        if isinstance(native, types.Array):
            return self._unbox_array(value, arg_type, native)
        if native == types.none:
            return self.context.get_dummy_value()
        if arg_type.cls is float:
            return call(builder, "PyFloat_AsDouble", ir.DoubleType(), value)
        if arg_type.cls is int:
            return self._unbox_int(value)
        if arg_type.cls is bool:
            return cgutils.is_not_null(builder, call(builder, "PyObject_IsTrue", _INT, value))
        # A NumPy scalar's value follows its header.
        address = _address(builder, value, 0, self.context.get_data_type(native))
        return self.context.unpack_value(builder, native, address)

    def _unbox_int(self, value: Any) -> Any:
        builder = self.builder
        number = call(builder, "PyLong_AsLongLong", _LONG, value)
        with builder.if_then(builder.icmp_signed("==", number, _LONG(-1)), likely=False):
            overflow = call(builder, "PyErr_Occurred", _POINTER)
            with builder.if_then(cgutils.is_not_null(builder, overflow)):
                builder.ret(_POINTER(None))
        return number

    def _unbox_array(self, value: Any, arg_type: ArgumentType, native: Any) -> Any:
        builder, dtype = self.builder, np.dtype(arg_type.dtype)
        wanted = arg_type.ndim, arg_type.flags, ord(dtype.kind), 0, dtype.itemsize
        traits = sum(trait << _TRAIT_BITS * place for place, trait in enumerate(wanted))
        self._require(builder.call(self._traits, [value]), _LONG(traits))
        axes = ir.ArrayType(_LONG, arg_type.ndim).as_pointer()
        shape, strides = (
            builder.load(builder.bitcast(_field(builder, value, name), axes), align=8)
            for name in ("shape", "strides")
        )
        lengths = cgutils.unpack_tuple(builder, shape)
        data = self.context.get_data_type(native.dtype).as_pointer()
        return struct_of(
            self.context,
            builder,
            native,
            nitems=reduce(builder.mul, lengths, _LONG(1)),
            itemsize=_LONG(dtype.itemsize),
            data=builder.bitcast(_field(builder, value, "data"), data),
            shape=shape,
            strides=strides,
        )

    def _box(self, result: Any, native: Any) -> Any:
        if native == types.none:
            return self._reference(None)
        if isinstance(native, types.Boolean):
            name, wide = "PyBool_FromLong", types.int64
        elif isinstance(native, types.Float):
            name, wide = "PyFloat_FromDouble", types.float64
        elif native == types.uint64:
            name, wide = "PyLong_FromUnsignedLongLong", types.uint64
        elif isinstance(native, types.Integer):
            name, wide = "PyLong_FromLongLong", types.int64
        else:
            raise TypeError(f"a kernel cannot return {native}")
        widened = self.context.cast(self.builder, result, native, wide)
        return call(self.builder, name, _POINTER, widened)

    def _raise(self, exception: Any) -> None:
        builder = self.builder
        start = builder.extract_value(exception, callconv.PICKLE_BUF_IDX)
        size = builder.zext(builder.extract_value(exception, callconv.PICKLE_BUFSZ_IDX), _LONG)
        pickled = call(builder, "PyBytes_FromStringAndSize", _POINTER, start, size)
        with builder.if_then(cgutils.is_not_null(builder, pickled)):
            call(builder, "PyObject_CallOneArg", _POINTER, self._known[raise_pickled], pickled)
            call(builder, "Py_DecRef", _VOID, pickled)

    def _require(self, value: Any, expected: Any) -> None:
        """Emit a check that makes the entry return NotImplemented unless the two are equal."""
        builder = self.builder
        agrees = builder.icmp_unsigned("==", value, expected)
        onward = builder.append_basic_block()
        # Without weights, LLVM would take the kernel behind so many checks for cold code.
        builder.cbranch(agrees, onward, self._mismatch).set_weights([1 << 20, 1])
        builder.position_at_end(onward)

    def _reference(self, known: object) -> Any:
        """Return a new reference to one of the known objects."""
        call(self.builder, "Py_IncRef", _VOID, self._known[known])
        return self._known[known]

    def _item(self, items: Any, place: int) -> Any:
        return call(self.builder, "PyTuple_GetItem", _POINTER, items, _LONG(place))


def _define_traits(module: Any) -> Any:
    """Return a function that packs an array's ndim, flags, dtype kind, byte swap and itemsize."""
    function = ir.Function(module, ir.FunctionType(_LONG, [_POINTER]), "array_traits")
    function.attributes.add("noinline")  # A copy for each array would be slow to compile.
    builder, (array,) = ir.IRBuilder(function.append_basic_block()), function.args
    descr = _field(builder, array, "descr")
    traits = (
        _field(builder, array, "ndim"),
        builder.and_(_field(builder, array, "flags"), _INT(ARRAY_FLAGS)),
        _field(builder, descr, "kind"),
        builder.icmp_unsigned("==", _field(builder, descr, "byteorder"), _BYTE(ord(_SWAPPED))),
        _field(builder, descr, "itemsize"),
    )
    shifted = (
        builder.shl(builder.zext(trait, _LONG), _LONG(_TRAIT_BITS * place))
        for place, trait in enumerate(traits)
    )
    builder.ret(reduce(builder.or_, shifted))
    return function


def _field(builder: Any, value: Any, name: str) -> Any:
    """Return one of the `_FIELDS` of a Python object."""
    return builder.load(_address(builder, value, *_FIELDS[name]))


def _address(builder: Any, value: Any, offset: int, pointee: Any) -> Any:
    """Return a pointer to what lies `offset` bytes after a Python object's header."""
    address = builder.gep(value, [_LONG(object.__basicsize__ + offset)])
    return builder.bitcast(address, pointee.as_pointer())
