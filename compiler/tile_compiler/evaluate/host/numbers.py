"""`math`, and the scalar functions of NumPy and Triton that kernel factories borrow."""

import math
import sys

from tile_compiler.evaluate.host.builtins import fold
from tile_compiler.evaluate.host.functions import Builtin, module, pure
from tile_compiler.evaluate.host.torch import DTYPES, TYPE_INFORMATION
from tile_compiler.evaluate.operators import binary

_BOUNDED = """ceil floor trunc sqrt isqrt cbrt exp exp2 expm1 log log2 log10 log1p pow gcd fabs fmod sin cos tan atan
atan2 sinh cosh tanh erf erfc isinf isnan isfinite isclose ldexp frexp copysign"""
"""Those whose cost does not grow with the value of an argument."""
_ALSO_IN_NUMPY = "sqrt exp exp2 log log2 log10 log1p gcd"
_NOT_IN_T = ("isqrt", "cbrt", "expm1", "gcd", "erfc", "isclose", "frexp")
_LARGEST_FACTORIAL = 500
_CONSTANTS = {"pi": math.pi, "e": math.e, "inf": math.inf, "nan": math.nan}
_PRODUCT = Builtin("prod", lambda m, source, start=1: fold(m, "mul", source, start))


def _advice(name: str) -> str:
    return "Compute it with `T`'s functions." if name in _NOT_IN_T else f"Use `T.{name.replace('fabs', 'abs')}`."


def _small(number: int) -> int:
    if number > _LARGEST_FACTORIAL:
        raise OverflowError("the result is too large")
    return number


NUMBER_MODULES = (
    module(
        "math",
        *(pure(f"math.{name}", getattr(math, name), _advice(name)) for name in _BOUNDED.split()),
        pure("math.lcm", lambda a, b, c=1, d=1: math.lcm(a, b, c, d)),
        pure("math.factorial", lambda n: math.factorial(_small(n))),
        pure("math.comb", lambda n, k: math.comb(_small(n), k)),
        _PRODUCT,
        tau=math.tau, **_CONSTANTS,
    ),
    module(
        "numpy",
        *(pure(f"numpy.{name}", getattr(math, name), _advice(name)) for name in _ALSO_IN_NUMPY.split()),
        pure("numpy.ceil", lambda value: float(math.ceil(value))),
        pure("numpy.floor", lambda value: float(math.floor(value))),
        _PRODUCT,
        *TYPE_INFORMATION,
        **{name: DTYPES[name] for name in ("float16", "float32", "float64", "int8", "int32", "int64", "uint8")},
        **_CONSTANTS,
    ),
    module(
        "triton",
        Builtin("cdiv", lambda m, a, b: binary(m, "floordiv", binary(m, "sub", binary(m, "add", a, b), 1), b)),
        pure("next_power_of_2", lambda n: 1 << int.bit_length(n - 1)),
    ),
    module(
        "sys",
        maxsize=sys.maxsize,
        float_info=module("sys.float_info", max=sys.float_info.max, min=sys.float_info.min, epsilon=2.0**-52),
    ),
)  # fmt: skip
