"""The operators that reductions, scans and reducers fold with."""

import math
from typing import Literal

from tile_compiler.ir.arith import binary, cast
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import Expr, Operator

Combiner = Literal["sum", "max", "min", "bitand", "bitor", "bitxor"]


def combine(how: Combiner, a: Expr, b: Expr) -> Expr:
    operator: Operator = "add" if how == "sum" else how
    return binary(operator, a, b)


def identity(how: Combiner, dtype: DType) -> Expr:
    least, greatest = (-math.inf, math.inf) if dtype.is_float else dtype.limits
    return cast({"max": least, "min": greatest, "bitand": -1}.get(how, 0), dtype)
