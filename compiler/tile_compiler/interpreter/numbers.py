"""Each dtype's values in NumPy, and arithmetic and conversions as the device does them.

Indices (int32 and int64) are computed as int64, or as Python ints where they are one number. Integers of
an odd width are held in the next NumPy type up. Everything else is held in its own type.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tile_compiler.findings import Refusal
from tile_compiler.ir.dtypes import DType

Array = NDArray[Any]
Value = Any
"""An array, a NumPy scalar or a Python int."""

_HELD_AS = {
    "tfloat32": "float32",
    "float8_e4m3": "float8_e4m3fn",  # as on NVIDIA hardware
    "float4_e2m1_unpacked": "float4_e2m1fn",
    "handle": "int64",
}
_INDEX_ELEMENTS = ("int32", "int64")


@cache
def stored_type(dtype: DType) -> np.dtype[Any]:
    """The NumPy type of one lane in memory. Packed 4-bit lanes take a byte each once they are unpacked."""
    if dtype.is_integer:
        if dtype.bits > 64:
            raise Refusal(f"`{dtype}` cannot be interpreted")
        return np.dtype(f"{dtype.kind}{max(8, 1 << (dtype.bits - 1).bit_length())}")
    name = _HELD_AS.get(dtype.element, dtype.element)
    return np.dtype(getattr(ml_dtypes, name, name))


@cache
def value_type(dtype: DType) -> np.dtype[Any]:
    return np.dtype(np.int64) if dtype.element in _INDEX_ELEMENTS else stored_type(dtype)


def lane_bits(dtype: DType) -> int:
    """From one lane to the next in memory."""
    return dtype.with_lanes(1).storage_bits


def wrap(value: Value, dtype: DType) -> Value:
    """An integer cut to the dtype's width."""
    if isinstance(value, int):
        least, greatest = dtype.limits
        value = (value - least) % (greatest - least + 1) + least
        return value if dtype.element in _INDEX_ELEMENTS else value_type(dtype).type(value)
    held = value.astype(stored_type(dtype), copy=False)
    if spare := held.itemsize * 8 - dtype.bits:
        held = held << spare >> spare
    return held.astype(value_type(dtype), copy=False)


def widen(value: Value) -> Value:
    """A narrow float as float32, which is what the device computes it in."""
    value = np.asarray(value)
    return value if value.dtype.kind in "iub" or value.itemsize >= 4 else value.astype(np.float32)


def float_limits(dtype: DType) -> Any:
    return ml_dtypes.finfo(stored_type(dtype))  # type: ignore[no-untyped-call]


def _to_float(value: Array, dtype: DType) -> Value:
    held = stored_type(dtype)
    if dtype.bits < 16:
        # These formats saturate, where NumPy would give an infinity or NaN.
        value, limits = value.astype(np.float32), float_limits(dtype)
        if dtype.element == "float8_e8m0fnu":
            value = np.exp2(np.ceil(np.log2(np.abs(value), dtype=np.float64)))
        value = np.clip(value, float(limits.min), float(limits.max))
        if dtype.bits < 8 or dtype.element == "float4_e2m1_unpacked":
            value = np.where(np.isnan(value), float(limits.max), value)
    return value.astype(held, copy=False)


def _to_integer(value: Array, dtype: DType) -> Value:
    """Rounds towards zero and saturates at 32 or 64 bits; NaN gives 0. A narrower type then takes the low bits."""
    wide = np.dtype(f"{dtype.kind}{max(dtype.bits, 32)}")
    limits, exact = np.iinfo(wide), np.nan_to_num(value.astype(np.float64))
    return wrap(np.where(exact >= limits.max, limits.max, np.clip(exact, limits.min, None).astype(wide)), dtype)


def convert(value: Value, dtype: DType) -> Value:
    if isinstance(value, int) and dtype.is_integer:
        return wrap(int(value), dtype)
    value = np.asarray(value)
    if dtype.kind == "bool":
        return widen(value) != 0
    if dtype.is_float:
        if value.dtype == stored_type(dtype):
            return value
        return _to_float(value if dtype.bits >= 32 else widen(value), dtype)
    return wrap(value, dtype) if value.dtype.kind in "iub" else _to_integer(value, dtype)


def pack(values: Value, dtype: DType) -> Array:
    """The bytes of the values, along the last axis. An odd number of 4-bit ones is padded."""
    raw = np.ascontiguousarray(np.asarray(values).astype(stored_type(dtype), copy=False)).view(np.uint8)
    if lane_bits(dtype) != 4:
        return raw
    packed = raw[..., ::2] & 15
    packed[..., : raw.shape[-1] // 2] |= raw[..., 1::2] << 4
    return packed


def from_nibbles(nibbles: Array, dtype: DType) -> Array:
    held = nibbles.view(stored_type(dtype))
    return held << 4 >> 4 if dtype.kind == "int" else held


def unpack(raw: Array, dtype: DType) -> Array:
    if lane_bits(dtype) != 4:
        return raw.view(stored_type(dtype))
    return from_nibbles(np.stack((raw & 15, raw >> 4), axis=-1).reshape(*raw.shape[:-1], -1), dtype)


def reinterpret(value: Value, source: DType, dtype: DType) -> Value:
    value = np.asarray(value)
    lanes = unpack(pack(np.broadcast_to(value, (*value.shape[:-1], source.lanes)), source), dtype)[..., : dtype.lanes]
    return lanes.astype(value_type(dtype), copy=False).reshape(lanes.shape if value.ndim or dtype.lanes > 1 else ())


def to_tf32(value: Array) -> Array:
    """Tensor cores ignore the low 13 bits of a float32."""
    return (np.ascontiguousarray(value).view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)


def _truncating_divide(a: Value, b: Value) -> Value:
    return (a - np.fmod(a, b)) // b


_Operators = dict[str, Callable[[Value, Value], Value]]

_EXACT: _Operators = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "ne": operator.ne,
    # Like `fminf`, these pass over a NaN.
    "min": np.fmin,
    "max": np.fmax,
}
_FLOAT: _Operators = {
    **_EXACT,
    "div": operator.truediv,
    "floordiv": lambda a, b: np.floor(a / b),
    "floormod": lambda a, b: a - np.floor(a / b) * b,
    "truncdiv": lambda a, b: np.trunc(a / b),
    "truncmod": np.fmod,
}
_INTEGER: _Operators = {
    **_EXACT,
    "div": _truncating_divide,
    "truncdiv": _truncating_divide,
    "truncmod": np.fmod,
    "floordiv": operator.floordiv,
    "floormod": operator.mod,
    "bitand": operator.and_,
    "bitor": operator.or_,
    "bitxor": operator.xor,
    "shl": np.left_shift,
    "shr": np.right_shift,
}


def combine(op: str, a: Value, b: Value, dtype: DType) -> Value:
    """`a op b`, for operands of this dtype."""
    if dtype.is_float:
        result = _FLOAT[op](widen(a), widen(b))
        return result if result.dtype == np.bool_ else convert(result, dtype)
    if isinstance(b, int):
        if not b:
            b = np.int64(0)  # the device does not trap on a division by zero, and nor does NumPy
        elif not b & (b - 1) and op in ("floordiv", "floormod"):
            return a >> b.bit_length() - 1 if op == "floordiv" else a & b - 1
    result = _INTEGER[op](a, b)
    if isinstance(result, int) or result.dtype == np.bool_:
        return result
    return result if dtype.element in _INDEX_ELEMENTS and op != "shl" else wrap(result, dtype)
