"""Calls to C: its mathematical functions and CUDA's commonest intrinsics are known, and imported source is not."""

import re

import numpy as np

from tile_compiler.interpreter.frame import Frame
from tile_compiler.interpreter.intrinsics import MATH, apply_math, models, text_of
from tile_compiler.interpreter.numbers import Value, convert, widen
from tile_compiler.interpreter.values import evaluate
from tile_compiler.ir.expr import Call

# With the name that TileLang has for the same thing.
_SAME_OPERANDS = {
    **dict.fromkeys(("__popc", "__popcll"), "popcount"),
    **dict.fromkeys(("__clz", "__clzll"), "clz"),
    **dict.fromkeys(("__ffs", "__ffsll"), "__ffs"),
    **dict.fromkeys(("__float_as_int", "__float_as_uint", "__int_as_float", "__uint_as_float"), "reinterpret"),
    **{f"__f{name}_rn": f"ieee_{name}" for name in ("add", "sub", "mul")},
    **{f"__f{name}_rn": f"ieee_f{name}" for name in ("div", "maf", "rcp", "sqrt", "rsqrt")},
    "__fdividef": "ieee_fdiv",
    "__activemask": "activemask",
}
_VOTES = ("__any_sync", "__all_sync", "__ballot_sync", "__match_any_sync")
_C_MATH = {"fmax": "max2", "fmin": "min2", "fabs": "abs", "rint": "nearbyint", "round": "round_ties_away_from_zero"}
_CONVERSION = re.compile(r"__(?:float|half|bfloat16)2(?:float|half|bfloat16|u?int)(?:_(r[nzud]))?")
_TO_WHOLE = {"rn": np.rint, "rz": np.trunc, "ru": np.ceil, "rd": np.floor}


def _rounded(call: Call, exact: Value, mode: str) -> Value:
    if not call.dtype.is_float:
        return convert(_TO_WHOLE[mode](exact), call.dtype)
    nearest = np.asarray(convert(exact, call.dtype))
    # A float's bits count up with its magnitude.
    outwards = {"rn": None, "rz": False, "ru": exact > 0, "rd": exact < 0}[mode]
    if outwards is None:
        return nearest
    bits, got, wanted = nearest.view(f"u{nearest.itemsize}"), np.abs(widen(nearest)), np.abs(exact)
    return np.asarray(np.where(outwards, bits + (got < wanted), bits - (got > wanted))).view(nearest.dtype)


@models("call_extern", "call_pure_extern", "call_intrin")
def _external(call: Call, frame: Frame) -> Value:
    name, operands = text_of(call.operands[0]), call.operands[1:]
    if name in _VOTES:
        return evaluate(Call(name.removeprefix("__"), operands[::-1], call.dtype, functional=False), frame)
    if name in _SAME_OPERANDS:
        return evaluate(Call(_SAME_OPERANDS[name], operands, call.dtype, functional=False), frame)
    if conversion := _CONVERSION.fullmatch(name):
        return _rounded(call, widen(evaluate(operands[0], frame)), conversion[1] or "rn")
    if name == "__nanosleep":
        return 0
    for spelling in (name, name.removesuffix("f")):
        if (known := _C_MATH.get(spelling, spelling)) in MATH and call.dtype.is_float:
            return apply_math(known, operands, call, frame)
    raise frame.refusal(f"the external function `{name}`")
