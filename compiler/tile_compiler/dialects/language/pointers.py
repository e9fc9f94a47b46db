"""Addresses, wide accesses through them, and calls to code outside the language."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tile_compiler.dialects.arguments import (
    Element,
    Parameter,
    Shape,
    Size,
    access_named,
    address,
    choice,
    let_value,
    to_argument,
)
from tile_compiler.dialects.definition import Table
from tile_compiler.dialects.features import only_latest
from tile_compiler.dialects.namespaces import members
from tile_compiler.evaluate.context import Context
from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir.arith import cast, truth
from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.dtypes import UINT32, DType
from tile_compiler.ir.expr import TRUE, ZERO, Address, Expr, Load, Text
from tile_compiler.ir.printer import show
from tile_compiler.ir.statements import Stmt
from tile_compiler.ops.annotation import Hint
from tile_compiler.ops.intrinsic import Intrinsic
from tile_compiler.ops.operands import Operand, located, region_of
from tile_compiler.ops.scalars import SCALAR_FUNCTIONS, scalar_call

TABLE = Table(from_tvm=True)


@TABLE.common
def address_of(obj: Operand) -> Expr:
    """The address of an element, or of a buffer's first."""
    return address(obj)


@TABLE.common
def access_ptr(
    context: Context,
    base: Operand,
    access_type: object = "r",
    *extents: object,
    offset: Size = ZERO,
    extent: object = None,
    ignore_last_ndim: int = 0,
) -> Expr:
    """The address of an element, with a note of whether the callee reads ("r") or writes ("w") through it."""
    region = region_of(base)
    name, rank = region.buffer.name, len(region.starts)
    if offset is not ZERO and rank > 1 and only_latest(context):
        message = f"`offset` works only on a buffer of one axis, and `{name}` has {rank}. Index the element instead."
        raise Mistake("bad-argument", message, part="offset")
    if len(extents) > rank and extent is None:
        message = f"`T.access_ptr` is given {len(extents)} extents, but `{name}` has {rank}."
        raise Mistake("rank-mismatch", message, any_size=True)
    kept = max(0, len(region.starts) - ignore_last_ndim)
    starts = region.starts[:kept] + (ZERO,) * (len(region.starts) - kept)
    return address(Load(region.buffer, starts), access_named(access_type), offset)


@TABLE.common
def tvm_access_ptr(context: Context, ptype: object, data: object, offset: Size, extent: object, rw_mask: int) -> Expr:
    """TVM's form of `T.access_ptr`."""
    place = to_argument(data, Parameter(context, "T.tvm_access_ptr", "data"))
    if not isinstance(place, Address):
        raise Refusal("the buffer behind a pointer is not known")
    return address(Load(place.buffer, place.indices), access_named(rw_mask), offset)


def _arguments(context: Context, function: str, values: Sequence[object]) -> list[Expr]:
    return [to_argument(value, Parameter(context, function, "args")) for value in values]


@TABLE.common
def call_extern(context: Context, dtype: DType, func_name: str, *args: object) -> Expr:
    """Calls a C++ function, such as one from `T.import_source`, that returns this dtype."""
    return scalar_call("call_extern", (Text(func_name), *_arguments(context, "T.call_extern", args)), dtype)


@TABLE.common
def call_pure_extern(context: Context, dtype: DType, func_name: str, *args: object) -> Expr:
    """Like `T.call_extern`, for a function whose result follows from its arguments alone."""
    return scalar_call("call_pure_extern", (Text(func_name), *_arguments(context, "T.call_pure_extern", args)), dtype)


@TABLE.common
def call_intrin(context: Context, dtype: DType, func_name: str, *args: object, annotations: object = None) -> object:
    """Calls one of the compiler's own operators by name, such as "tirx.exp"."""
    name = func_name.rpartition(".")[2]
    if func_name.startswith("tl.tileop.") or name == "region":
        raise Refusal(f"calling `{func_name!r:.60}` by name is not understood")
    operands = _arguments(context, "T.call_intrin", args)
    known = SCALAR_FUNCTIONS.get(name)
    if known and known.kind == "functional" and known.result == "same" and len(operands) == len(known.operands):
        return scalar_call(name, operands, dtype)
    if name in _SAME_AS_FUNCTION:
        return context.call(members(None)[name], args)
    return scalar_call("call_intrin", (Text(func_name), *operands), dtype)


_SAME_AS_FUNCTION = ("tvm_storage_sync", "sync_warp", "sync_grid", "ptx_commit_group", "ptx_wait_group", "loop_break")
"""Operators that order threads or change the flow of control, which a plain call would hide from the rules."""


@TABLE.cuda
def __ldg(load_or_buf: Operand, index: Shape | None = None) -> Expr:
    """Reads an element of a tensor through the read-only cache."""
    if isinstance(load_or_buf, Load):
        return load_or_buf
    if not isinstance(load_or_buf, Buffer) or index is None or len(index) != 1 or len(load_or_buf.shape) != 1:
        message = "`T.__ldg` takes one element, such as `A[i, j]`, or a 1-D buffer and an index."
        raise Mistake("bad-argument", message, part="load_or_buf", any_size=True)
    return Load(load_or_buf, index)


def _wide_load(bits: int) -> Callable[..., Expr]:
    def load(src: Element, pred: Expr | None = None) -> Expr:
        return scalar_call("load_words", (address(src, "r"), truth(pred or TRUE)), UINT32.with_lanes(bits // 32))

    return load


def _wide_store(name: str, bits: int) -> Callable[..., Stmt]:
    def store(context: Context, dst: Element, value: Expr, pred: Expr | None = None) -> Stmt:
        words, given = UINT32.with_lanes(bits // 32), value.dtype
        if bits == 32 and given.lanes == 1:
            value = cast(value, words)  # As C converts an argument: by value.
        # In C++, vectors of narrower elements are also made of words, and the widest store takes any type.
        elif given.bits * given.lanes != bits or (given != words and given.bits >= 32 and bits < 256):
            advice = "Use `T.reinterpret`." if given.bits * given.lanes == bits else "Use the store of that width."
            message = f"`T.{name}` stores a {words}, but `{show(value)}` is {given}. {advice}"
            raise Mistake("dtype-mismatch", message, part="value")
        return Intrinsic(context.origin, name, (address(dst, "w"), value, truth(pred or TRUE)))

    return store


for _memory, _letter, _widths in (("global", "g", (32, 64, 128, 256)), ("shared", "s", (32, 64, 128))):
    _only = {} if _memory == "global" else {"pred": ""}
    for _bits in _widths:
        _help = f"{_bits} bits of {_memory} memory, as 32-bit words, with one instruction."
        TABLE.add(f"ld{_letter}{_bits}", _wide_load(_bits), f"Loads {_help}", "cuda", only=_only)
        _name = f"st{_letter}{_bits}"
        TABLE.add(_name, _wide_store(_name, _bits), f"Stores {_help}", "cuda", only=_only)


def _prefetch(name: str) -> Callable[..., Stmt]:
    def prefetch(context: Context, addr: Element, eviction_policy: object = None) -> Stmt:
        if eviction_policy is not None:
            choice(eviction_policy, ("evict_normal", "evict_last"), "eviction_policy")
        local_too = name != "prefetchu_l1" and eviction_policy is None
        if addr.buffer.scope is not Scope.GLOBAL and not (local_too and addr.buffer.scope is Scope.LOCAL):
            message = f"This `T.{name}` takes an element in global memory, but {located(addr.buffer)}."
            raise Mistake("bad-argument", message, part="addr", any_size=True)
        return Hint(context.origin, name, addr.indices, (addr.buffer,))

    return prefetch


for _name, _cache in (("prefetch_l1", "L1"), ("prefetchu_l1", "uniform L1"), ("prefetch_l2", "L2")):
    _only = {} if _cache == "L2" else {"eviction_policy": ""}
    TABLE.add(_name, _prefetch(_name), f"Asks for an element's line in the {_cache} cache.", "cuda", only=_only)


def _quantifier(name: str) -> Callable[..., Expr]:
    def test(buffer: Operand) -> Expr:
        region = region_of(buffer)
        if isinstance(buffer, Load) or (
            isinstance(buffer, Region) and region.axes not in ((), (len(region.starts) - 1,))
        ):
            message = f"`T.{name}` takes a whole buffer, or a slice along its last axis."
            raise Mistake("bad-argument", message, part="buffer")
        return scalar_call(name, (address(region, "r"), region.size))

    return test


TABLE.add("any_of", _quantifier("any_of"), "Whether any element of a buffer or a row is true.")
TABLE.add("all_of", _quantifier("all_of"), "Whether every element of a buffer or a row is true.")


@TABLE.common
def has_let_value(context: Context, var: object) -> bool:
    """Whether the name was bound to an expression in this kernel."""
    return let_value(context, var) is not var


@TABLE.common
def get_let_value(context: Context, var: object) -> object:
    """The expression that the name was bound to, or None."""
    return let_value(context, var) if has_let_value(context, var) else None
