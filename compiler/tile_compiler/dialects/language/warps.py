"""Values that the lanes of a warp, or the threads of a block, work out together; and random numbers."""

from __future__ import annotations

from collections.abc import Callable

from tile_compiler.dialects.arguments import Size, choice
from tile_compiler.dialects.definition import Table
from tile_compiler.dialects.features import CLUSTERS
from tile_compiler.dialects.language.launch import check_states_threads, current_launch
from tile_compiler.evaluate.context import Context
from tile_compiler.findings import Mistake
from tile_compiler.ir.arith import cast, product, truth
from tile_compiler.ir.dtypes import FLOAT32, FLOAT64, UINT32
from tile_compiler.ir.expr import ZERO, Const, Expr, Text, index
from tile_compiler.ir.printer import show
from tile_compiler.ir.statements import Stmt
from tile_compiler.ops.intrinsic import Intrinsic
from tile_compiler.ops.scalars import scalar_call
from tile_compiler.targets import WARP

TABLE = Table()

ALL_LANES = Const(0xFFFFFFFF, UINT32)
_WIDTH = index(WARP)


def shuffle(name: str) -> Callable[..., Expr]:
    def exchange(value: Expr, delta: Expr, width: Expr = _WIDTH, mask: Expr = ALL_LANES) -> Expr:
        return scalar_call(name, (value, delta, width, cast(mask, UINT32)))

    return exchange


TABLE.add("shfl_xor", shuffle("shfl_xor"), "The value of the lane whose number is this one's xor `delta`.")
TABLE.add("shfl_up", shuffle("shfl_up"), "The value of the lane `delta` below this one.")
TABLE.add("shfl_down", shuffle("shfl_down"), "The value of the lane `delta` above this one.")


@TABLE.common
def shfl_sync(value: Expr, srcLane: Expr, width: Expr = _WIDTH, mask: Expr = ALL_LANES) -> Expr:
    """The value of the lane `srcLane`."""
    return shuffle("shfl_sync")(value, srcLane, width, mask)


def _warp_reduction(name: str) -> Callable[..., Expr]:
    def reduce(value: Expr) -> Expr:
        if "bit" in name and value.dtype.is_float:
            raise Mistake("dtype-mismatch", f"`T.{name}` works on integers, but `{show(value)}` is {value.dtype}.")
        return scalar_call(name, (value,))

    return reduce


for _kind, _result in {"sum": "sum", "max": "maximum", "min": "minimum", "bitand": "and", "bitor": "or"}.items():
    _help = f"The {'bitwise ' * ('bit' in _kind)}{_result} of a value over the warp, in every lane."
    TABLE.add(f"warp_reduce_{_kind}", _warp_reduction(f"warp_reduce_{_kind}"), _help)


def _predicate(name: str, value: Expr) -> Expr:
    if value.dtype.is_float:
        message = f"`T.{name}` takes a condition, but `{show(value)}` is {value.dtype}. Compare it with something."
        raise Mistake("dtype-mismatch", message, part="predicate")
    return truth(value)


def _vote(name: str) -> Callable[..., Expr]:
    def vote(predicate: Expr, mask: Expr = ALL_LANES) -> Expr:
        return scalar_call(name, (_predicate(name, predicate), cast(mask, UINT32)))

    return vote


TABLE.add("any_sync", _vote("any_sync"), "Nonzero if the condition holds in any lane of `mask`.")
TABLE.add("all_sync", _vote("all_sync"), "Nonzero if the condition holds in every lane of `mask`.")
TABLE.add("ballot_sync", _vote("ballot_sync"), "A bit for each lane of `mask`, set where the condition holds.")
TABLE.add("ballot", _vote("ballot_sync"), "A bit for each lane, set where the condition holds.", only={"mask": ""})


def _block_vote(name: str) -> Callable[..., Expr]:
    def vote(predicate: Expr) -> Expr:
        return scalar_call(name, (_predicate(name, predicate),))

    return vote


for _kind, _result in {
    "count": "the number of threads in which the condition holds",
    "and": "nonzero if the condition holds in every thread",
    "or": "nonzero if the condition holds in any thread",
}.items():
    TABLE.add(f"syncthreads_{_kind}", _block_vote(f"syncthreads_{_kind}"), f"A block barrier that gives {_result}.")


@TABLE.cuda
def match_any_sync(value: Expr, mask: Expr = ALL_LANES) -> Expr:
    """A bit for each lane that has the same value as this one."""
    return scalar_call("match_any_sync", (value, cast(mask, UINT32)))


@TABLE.cuda
def match_all_sync(value: Expr, mask: Expr = ALL_LANES) -> Expr:
    """`mask` if all its lanes have the same value, and otherwise 0."""
    return scalar_call("match_all_sync", (value, cast(mask, UINT32)))


@TABLE.common
def activemask() -> Expr:
    """A bit for each lane that is running this code now."""
    return scalar_call("activemask", ())


@TABLE.cuda
def shuffle_elect(thread_extent: Size) -> Expr:
    """True in one thread out of each `thread_extent`, or in one of the whole block for 0."""
    return scalar_call("shuffle_elect", (thread_extent,))


@TABLE.cuda
def get_lane_idx(context: Context, warp_size: Size | None = None) -> Expr:
    """The thread's number within its warp."""
    return current_launch(context).thread % (warp_size or WARP)


@TABLE.define("cuda", also="get_warp_idx_sync")
def get_warp_idx(context: Context, warp_size: Size | None = None) -> Expr:
    """The number of the thread's warp within the block."""
    return current_launch(context).thread // (warp_size or WARP)


@TABLE.cuda
def get_warp_group_idx(context: Context, warp_size: Size | None = None, warps_per_group: Size | None = None) -> Expr:
    """The number of the thread's group of four warps within the block."""
    if warps_per_group and not warp_size:
        raise Mistake("bad-argument", "`warps_per_group` needs `warp_size` too, such as 32.", any_size=True)
    return get_warp_idx(context, warp_size) // (warps_per_group or 4)


@TABLE.define("cuda", needs=CLUSTERS)
def block_rank_in_cluster(context: Context) -> Expr:
    """The block's number within its cluster."""
    return scalar_call("block_rank_in_cluster", (), bounds=(0, product(current_launch(context).cluster).hi - 1))


@TABLE.cuda
def rng_init(
    context: Context,
    seed: Expr,
    seq: Expr | None = None,
    off: Expr = ZERO,
    generator: object = "curandStatePhilox4_32_10_t",
) -> Stmt:
    """Seeds the thread's random numbers. By default each thread gets a sequence of its own."""
    state = choice(
        generator, ("curandStatePhilox4_32_10_t", "curandStateMRG32k3a_t", "curandStateXORWOW_t"), "generator"
    )
    if seq is None:
        check_states_threads(context, "rng_init")
    launch = current_launch(context)
    sequence = seq or launch.thread_vars[0] + launch.block_vars[0] * launch.threads[0]
    return Intrinsic(context.origin, "rng_init", (seed, sequence, off, Text(state)))


@TABLE.cuda
def rng_rand() -> Expr:
    """The thread's next 32 random bits."""
    return scalar_call("rng_rand", ())


@TABLE.cuda
def rng_rand_float(bit: int = 32, dist: object = "uniform") -> Expr:
    """The thread's next random float, from a uniform or a normal distribution."""
    if bit not in (32, 64):
        raise Mistake("bad-argument", f"`bit` must be 32 or 64, not {bit}.", part="bit")
    distribution = Text(choice(dist, ("uniform", "normal"), "dist"))
    return scalar_call("rng_rand_float", (distribution,), FLOAT32 if bit == 32 else FLOAT64)
