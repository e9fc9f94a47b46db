"""Attributes and methods of buffers, slices, device values and dtypes."""

from __future__ import annotations

from collections.abc import Callable

from tile_compiler.dialects.arguments import Parameter, Shape, Size, access_named, address, plain, to_expr
from tile_compiler.dialects.definition import method
from tile_compiler.dialects.language.tensors import name_of_scope
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.values import DTypeName, NativeModule
from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir.arith import binary, cast
from tile_compiler.ir.buffers import Buffer, Region
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import ZERO, Const, Expr, Load, Var, constant
from tile_compiler.ir.statements import Stmt, Store
from tile_compiler.ops.operands import quoted
from tile_compiler.ops.scalar_types import converted
from tile_compiler.ops.scalars import scalar_call

Attributes = dict[str, Callable[[], object]]

# Habits from torch and Triton.
_NOT_OF_VALUES = dict.fromkeys(("to", "float", "half", "int", "long"), "Use `.astype(dtype)` or `T.cast`.")
_NOT_OF_BUFFERS = {
    **dict.fromkeys(("size", "numel", "ndim", "dim"), "Use `.shape`."),
    **dict.fromkeys(("to", "float", "half"), "Copy it into a buffer of the other dtype."),
    **{name: f"Use `T.reduce_{name}`." for name in ("sum", "max", "min")},
    **dict.fromkeys(("T", "t", "transpose"), "Use `T.transpose`, or `transpose_B=True` in a product."),
    "stride": "Use `.strides`.",
    "reshape": "Use `T.reshape`.",
    "zero_": "Use `T.clear`.",
    "fill_": "Use `T.fill`.",
}


def attribute_of(context: Context, value: Buffer | Region | Expr | DTypeName, name: str) -> object:
    if isinstance(value, DTypeName):
        known = _of_dtype(value)
        return known[name]() if name in known else context.attribute(str(value), name)
    known = (
        _of_buffer(value)
        if isinstance(value, Buffer)
        else _of_region(value)
        if isinstance(value, Region)
        else _of_value(value)
    )
    if name not in known:
        subject = "a device value" if isinstance(value, Expr) else quoted(value)
        if advice := (_NOT_OF_VALUES if isinstance(value, Expr) else _NOT_OF_BUFFERS).get(name):
            raise Mistake("unknown-api", f"{subject[0].upper()}{subject[1:]} has no `.{name}`. {advice}", any_size=True)
        raise Refusal(f"`.{name}` of {subject} is not understood")
    return known[name]()


def _of_buffer(buffer: Buffer) -> Attributes:
    def access_ptr(
        access_mask: object,
        ptr_type: object = "handle",
        content_lanes: int = 1,
        offset: Size = ZERO,
        extent: object = None,
    ) -> Expr:
        return address(buffer, access_named(access_mask), offset * content_lanes)

    def vload(begin: Shape, dtype: DType | None = None) -> Expr:
        _check_rank(buffer, begin)
        return Load(buffer, begin, (dtype or buffer.dtype).lanes // buffer.dtype.lanes)

    def vstore(context: Context, begin: Shape, value: Expr) -> Stmt:
        _check_rank(buffer, begin)
        return Store(context.origin, buffer, begin, cast(value, buffer.dtype.with_lanes(value.dtype.lanes)))

    return {
        "shape": lambda: [plain(extent) for extent in buffer.shape],
        "strides": lambda: [plain(stride) for stride in buffer.strides],
        "dtype": lambda: DTypeName(buffer.dtype),
        "name": lambda: buffer.name,
        "data": lambda: address(buffer),
        "elem_offset": lambda: 0,
        "scope": lambda: method("scope", lambda: name_of_scope(buffer.scope)),
        "access_ptr": lambda: method("access_ptr", access_ptr),
        "vload": lambda: method("vload", vload),
        "vstore": lambda: method("vstore", vstore),
    }


def _check_rank(buffer: Buffer, indices: Shape) -> None:
    if len(indices) != len(buffer.shape):
        raise Refusal(f"a vector access to `{buffer.name}` with {len(indices)} indices is not understood")


def _of_region(region: Region) -> Attributes:
    def ranges() -> list[object]:
        pairs = zip(region.starts, region.extents, strict=True)
        return [NativeModule("Range", {"min": plain(start), "extent": plain(extent)}) for start, extent in pairs]

    return {"buffer": lambda: region.buffer, "region": ranges, "dtype": lambda: DTypeName(_region_dtype(region))}


def _region_dtype(region: Region) -> DType:
    lanes = constant(region.size)
    if lanes is None:
        raise Refusal(f"the dtype of {quoted(region)} is not known")
    return region.buffer.dtype.with_lanes(lanes)


def _of_value(value: Expr) -> Attributes:
    def astype(dtype: DType, span: object = None) -> Expr:
        return converted(value, dtype)

    def equal(other: Expr, span: object = None) -> Expr:
        return binary("eq", value, other)

    known: Attributes = {
        "dtype": lambda: DTypeName(value.dtype),
        "astype": lambda: method("astype", astype),
        "equal": lambda: method("equal", equal),
    }
    if isinstance(value, Const):
        known["value"] = lambda: value.value
    elif isinstance(value, Var):
        known["name"] = lambda: value.name
    elif isinstance(value, Load):
        known |= {"buffer": lambda: value.buffer, "indices": lambda: list(value.indices)}
    return known


def typed_value(context: Context, dtype: DType, *values: object) -> Expr:
    """`T.int32(x)` converts, `T.float32x2(a, b)` makes a vector, and `T.int32()` is a new variable."""
    if not values or values[0] is None:
        return Var("", dtype)
    if isinstance(values[0], str) and dtype.is_float and values[0].lower().lstrip("+-") in ("inf", "nan"):
        return Const(float(values[0]), dtype)
    if len(values) == 1 and isinstance(values[0], int | float) and dtype.lanes == 1 and dtype.bits == 64:
        return Const(values[0], dtype)
    parts = [to_expr(value, Parameter(context, f"T.{dtype}", "value")) for value in values]
    if len(parts) == 1:
        return converted(parts[0], dtype)
    return vector_of(parts)


def vector_of(parts: list[Expr]) -> Expr:
    element = parts[0].dtype
    lanes = sum(part.dtype.lanes for part in parts)
    return scalar_call(
        "make_vector", [cast(p, element.with_lanes(p.dtype.lanes)) for p in parts], element.with_lanes(lanes)
    )


def _of_dtype(name: DTypeName) -> Attributes:
    dtype = name.dtype

    def call(context: Context, *args: object, is_size_var: object = False) -> Expr:
        return typed_value(context, dtype, *args)

    def with_lanes(lanes: int) -> DTypeName:
        return DTypeName(dtype.with_lanes(lanes))

    def test(label: str, answer: bool) -> Callable[[], object]:
        return lambda: method(label, lambda: answer)

    return {
        "__call__": lambda: method(f"T.{dtype}", call),
        "bits": lambda: dtype.bits,
        "lanes": lambda: dtype.lanes,
        **dict.fromkeys(("bytes", "itemsize"), lambda: -(-dtype.bits * dtype.lanes // 8)),
        "with_lanes": lambda: method("with_lanes", with_lanes),
        "as_torch": lambda: method("as_torch", lambda: name),
        **{label: test(label, dtype.element.startswith(label[3:])) for label in FLOAT4_TESTS},
    }


FLOAT4_TESTS = ("is_float4", "is_float4_e2m1fn", "is_float4_e2m1_unpacked")
