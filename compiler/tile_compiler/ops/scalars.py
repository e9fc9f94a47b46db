"""The names that a `Call` expression can have, for the interpreter and the back ends to key on.

Operands come in the order of TileLang's signature, with the defaults filled in. Much of the language needs no
entry: `T.min`, the bit operators and the divisions are `Binary`, `T.if_then_else` is `Select`, `T.infinity` is
`Const`, `T.__ldg` is `Load`, and lane and warp numbers are arithmetic on the thread index.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from tile_compiler.ir.dtypes import DType, dtype
from tile_compiler.ir.expr import Call, Expr

Kind = Literal["functional", "warp", "block", "stateful"]


class ScalarFunction(NamedTuple):
    operands: tuple[str, ...]
    """Their names. A last one that starts with `*` stands for any number."""
    result: str
    """A dtype, `same` for that of the first operand, or `given` if the call states it."""
    kind: Kind
    """Whether the result follows from the operands, is agreed by a warp or a block, or rests on other state."""


_GROUPS: tuple[tuple[str, str, str, Kind], ...] = (
    ("not neg bitnot abs popcount", "x", "same", "functional"),
    ("floor ceil trunc round nearbyint round_ties_away_from_zero", "x", "same", "functional"),
    ("exp exp2 exp10 log log2 log10 log1p sqrt rsqrt erf sigmoid", "x", "same", "functional"),
    ("sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh", "x", "same", "functional"),
    ("__exp __exp10 __log __log2 __log10 __sin __cos __tan fast_rcp ieee_frsqrt abs2", "x", "same", "functional"),
    ("pow fmod atan2 hypot copysign nextafter fmul clamp_symmetric", "x y", "same", "functional"),
    ("pow_of_int ldexp", "x integer", "same", "functional"),
    ("add2 sub2 mul2 max2 min2", "x y", "same", "functional"),
    ("fma fma2", "x y z", "same", "functional"),
    # A rounding is the `Text` rn, rz, ru or rd.
    ("ieee_frcp ieee_fsqrt", "x rounding", "same", "functional"),
    ("ieee_add ieee_sub ieee_mul ieee_fdiv", "x y rounding", "same", "functional"),
    ("ieee_fmaf", "x y z rounding", "same", "functional"),
    ("isnan isinf isfinite", "x", "bool", "functional"),
    ("clz __ffs", "x", "int32", "functional"),
    ("__fns", "mask base offset", "uint32", "functional"),
    ("reinterpret", "x", "given", "functional"),
    # `T.cast` with a rounding mode or without saturation; random bits follow for the mode `rs`.
    ("cast", "x rounding saturate *bits", "given", "functional"),
    # The lanes of the operands, one after another.
    ("make_vector", "*parts", "given", "functional"),
    ("extract_lane", "vector lane", "given", "functional"),
    ("call_pure_extern", "name *arguments", "given", "functional"),
    ("shfl_sync shfl_xor shfl_up shfl_down", "value lane width mask", "same", "warp"),
    ("warp_reduce_sum warp_reduce_max warp_reduce_min warp_reduce_bitand warp_reduce_bitor", "value", "same", "warp"),
    ("any_sync all_sync", "predicate mask", "int32", "warp"),
    ("ballot_sync", "predicate mask", "uint64", "warp"),
    ("match_any_sync match_all_sync", "value mask", "uint32", "warp"),
    ("activemask", "", "uint64", "warp"),
    ("shuffle_elect", "thread_extent", "bool", "warp"),
    ("syncthreads_count syncthreads_and syncthreads_or", "predicate", "int32", "block"),
    # These give the value that was there before. An order is a `Text` such as relaxed.
    ("atomic_add atomic_max atomic_min", "address value order", "given", "stateful"),
    ("atomic_load", "address order", "given", "stateful"),
    ("any_of all_of", "address count", "bool", "stateful"),
    # `T.ldg128`, `T.lds64` and so on: the bits at an address as 32-bit words, or zero if the predicate is false.
    ("load_words", "address predicate", "given", "stateful"),
    ("block_rank_in_cluster", "", "int32", "stateful"),
    ("rng_rand", "", "uint32", "stateful"),
    ("rng_rand_float", "distribution", "given", "stateful"),
    ("call_extern", "name *arguments", "given", "stateful"),
    # Any other call with a result, under the name that TileLang has for it.
    ("call_intrin", "name *arguments", "given", "stateful"),
)

SCALAR_FUNCTIONS = {
    name: ScalarFunction(tuple(operands.split()), result, kind)
    for names, operands, result, kind in _GROUPS
    for name in names.split()
}


def scalar_call(
    name: str, operands: Sequence[Expr], given: DType | None = None, bounds: tuple[int, int] | None = None
) -> Call:
    function = SCALAR_FUNCTIONS[name]
    result = given or (operands[0].dtype if function.result == "same" else dtype(function.result))
    return Call(name, tuple(operands), result, function.kind == "functional", bounds)
