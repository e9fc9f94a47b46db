"""`tilelang.quantize` of older releases: functions that take one narrow integer out of a packed word."""

from __future__ import annotations

from collections.abc import Callable

from tile_compiler.dialects.arguments import Size
from tile_compiler.dialects.definition import Function, method
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import binary, cast
from tile_compiler.ir.dtypes import INT32, UINT32, DType
from tile_compiler.ir.expr import Expr


def _field(width: int, word: Expr, position: Expr, within: DType) -> Expr:
    if not 0 < width < 32 or not word.dtype.is_integer:
        raise Refusal(f"unpacking {width} bits of {word.dtype} is not understood")
    return binary("bitand", binary("shr", word, cast(position * width, within)), cast((1 << width) - 1, within))


def _unsigned(nbit: int, val: Expr, pos: Size, dtype: DType) -> Expr:
    return cast(_field(nbit, val, pos, val.dtype), dtype)


def _with_zero_point(nbit: int, val: Expr, pos: Size, zero: Expr, dtype: DType) -> Expr:
    return binary("sub", _unsigned(nbit, val, pos, dtype), cast(zero, dtype))


def _biased(nbit: int, val: Expr, pos: Size, dtype: DType) -> Expr:
    return binary("sub", cast(_field(nbit, val, pos, UINT32), dtype), cast(1 << nbit - 1, dtype))


def _twos_complement(nbit: int, val: Expr, pos: Size, dtype: DType) -> Expr:
    field = cast(_field(nbit, val, pos, INT32), INT32)
    return cast(field - (field // (1 << nbit - 1)) * (1 << nbit), dtype)


def _maker(name: str, unpack: Callable[..., Expr]) -> Function:
    def make(storage_type: object = "uint", storage_nbit: object = 8) -> Function:
        return method(name, unpack)

    return method(name, make)


UNPACKERS = {
    name: _maker(name, unpack)
    for name, unpack in (
        ("_tir_packed_to_unsigned_convert", _unsigned),
        ("_tir_packed_to_unsigned_convert_with_zeros", _with_zero_point),
        ("_tir_packed_to_signed_convert", _biased),
        ("_tir_packed_int_to_int_convert", _twos_complement),
    )
}
