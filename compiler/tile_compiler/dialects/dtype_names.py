"""The ways to write a dtype."""

import re

from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.repairs import BadString
from tile_compiler.evaluate.values import DTypeName, Native
from tile_compiler.findings import Refusal, Repair
from tile_compiler.ir.dtypes import BOOL, FLOAT32, INT32, INT64, VOID, DType, dtype, parse_dtype
from tile_compiler.spelling import is_slip, nearest

SCALARS = (
    *("bool", "int4", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "tfloat32", "float64"),
    *("float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz", "float8_e4m3fn", "float8_e4m3fnuz"),
    *("float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"),
    *("float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn", "float4_e2m1_unpacked"),
)
_C_NAMES = {
    "short": "int16",
    "int": "int32",
    "uint": "uint32",
    "long": "int64",
    "half": "float16",
    "float": "float32",
    "double": "float64",
}
_SCALAR_ONLY = ("bool", "int4", "float4_e2m1_unpacked")
_VECTOR = re.compile(r"(.+)x(?:2|4|8|16|32|64)")
_CUSTOM = re.compile(r"custom\[(\w+)\]\d*(x\d+)?")
# What TVM's parser lets through although no back end has it, such as a 128-bit float.
_UNSUPPORTED = re.compile(r"(b?float|bool|u?int|handle)\d*(x\d+|xvscalex\d+)?")
_SHORT = re.compile(r"(fp|f|bf|bfp|i|s|u)(\d+)")
_PREFIXES = {"fp": "float", "f": "float", "bf": "bfloat", "bfp": "bfloat", "i": "int", "s": "int", "u": "uint"}
_OTHER_SPELLINGS = {
    "half": "float16",
    "tf32": "tfloat32",
    "fp8": "float8_e4m3fn",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e4m3_float8": "float8_e4m3",
    "e5m2_float8": "float8_e5m2",
    "fp4": "float4_e2m1fn",
}
_OLD_FP8 = ("e4m3_float8", "e5m2_float8")
_PYTHON_TYPES = {"int": INT32, "float": FLOAT32, "bool": BOOL, "T.ptr": INT64}


def exported_dtypes() -> list[str]:
    """The names that `T` has for dtypes."""
    vectors = (f"{name}x{lanes}" for name in SCALARS if name not in _SCALAR_ONLY for lanes in (2, 4, 8, 16, 32, 64))
    return [*SCALARS, *_C_NAMES, *vectors]


def exported_dtype(name: str) -> DTypeName | None:
    vector = _VECTOR.fullmatch(name)
    if name in SCALARS or (vector and vector[1] in SCALARS and vector[1] not in _SCALAR_ONLY):
        return DTypeName(dtype(name))
    return DTypeName(dtype(_C_NAMES[name])) if name in _C_NAMES else None


def spelt_out(text: str) -> str | None:
    """The dtype that a spelling from elsewhere means, such as `bf16` or `torch.half`."""
    name = text.strip().lower().rpartition(".")[2]
    if short := _SHORT.fullmatch(name):
        name = _OTHER_SPELLINGS.get(name, _PREFIXES[short[1]] + short[2])
    return name if name in SCALARS else _OTHER_SPELLINGS.get(name)


def quoted_text(text: str) -> str:
    """The user's string in a message, with its control characters escaped."""
    return f'`"{repr(str(text[:60]))[1:-1]}"`'


def _has_old_names(context: Context) -> bool:
    """tilelang-ascend is built on an older TVM. Outside a kernel, the target is not known yet."""
    return not context.in_kernel or context.kernel.target.family == "ascend-a2"


def to_dtype(context: Context, value: object, part: str = "dtype") -> DType:
    if isinstance(value, DTypeName):
        return value.dtype
    if isinstance(value, Native) and value.name in _PYTHON_TYPES:
        return _PYTHON_TYPES[value.name]
    if not isinstance(value, str):
        raise Refusal(f"`{part}` is not known to be a dtype")
    if value in ("", "void"):
        return VOID
    if value in _OLD_FP8 and _has_old_names(context):
        return dtype(_OTHER_SPELLINGS[value])
    custom = _CUSTOM.fullmatch(value)
    if parsed := parse_dtype(custom[1] + (custom[2] or "") if custom else value):
        return parsed
    if custom or _UNSUPPORTED.fullmatch(value):
        raise Refusal(f"the dtype `{value}` is not supported")
    # One misspelt variable often gives the type of several buffers.
    if (
        context.in_kernel
        and context.kernel.notes.setdefault(("dtype", value), context.origin.span) != context.origin.span
    ):
        raise Refusal(f"{quoted_text(value)} is not a dtype")
    known = spelt_out(value)
    meant = known or nearest(value, SCALARS)
    repair = (
        Repair(f'Change to `"{meant}"`', f'"{meant}"', safe=bool(known) or is_slip(value, meant)) if meant else None
    )
    advice = f'Did you mean `"{meant}"`?' if meant else 'Write one such as `"float16"` or `T.float32`.'
    raise BadString("unknown-dtype", f"{quoted_text(value)} is not a dtype. {advice}", value, part, repair)
