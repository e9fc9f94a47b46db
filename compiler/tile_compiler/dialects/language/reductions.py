"""Reductions, scans and reducers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, get_args

from tile_compiler.dialects.arguments import Constant, Count, Parameter, Shape, choice
from tile_compiler.dialects.definition import Table
from tile_compiler.dialects.features import on_cuda, only_latest
from tile_compiler.dialects.language.allocation import allocate
from tile_compiler.evaluate.context import Context
from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir.arith import cast
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import Const, Expr, Load, constant
from tile_compiler.ir.printer import show, show_shape
from tile_compiler.ir.statements import Block, Stmt
from tile_compiler.ops import reduce as reduces
from tile_compiler.ops.combine import Combiner, identity
from tile_compiler.ops.operands import Operand, differ, quoted, region_of, same_dtype
from tile_compiler.ops.reduce import ReduceKind
from tile_compiler.ops.reducer import DeclareReducer, FinalizeReducer, ReducerInit, ReducerUpdate
from tile_compiler.ops.scalar_types import converted
from tile_compiler.ops.scan import Scan, check_scannable, scan

TABLE = Table()

_RESULTS: dict[ReduceKind, str] = {
    "sum": "sum",
    "max": "largest value",
    "min": "smallest value",
    "abssum": "sum of magnitudes",
    "absmax": "largest magnitude",
    "bitand": "bitwise and",
    "bitor": "bitwise or",
    "bitxor": "bitwise xor",
}


@TABLE.common
def reduce(
    context: Context,
    buffer: Operand,
    out: Operand,
    reduce_type: object,
    dim: Constant,
    clear: bool,
    batch: Count = 1,
    annotations: object = None,
) -> Block:
    """Reduces one axis in the way that `reduce_type` names, such as "sum" or "absmax"."""
    return _reduction(choice(reduce_type, _RESULTS, "reduce_type"))(context, buffer, out, dim, clear, batch)


def _reduction(kind: ReduceKind) -> Callable[..., Block]:
    def reduce_axis(
        context: Context,
        buffer: Operand,
        out: Operand,
        dim: Constant = -1,
        clear: bool = True,
        batch: Count = 1,
        nan_propagate: bool = False,
        annotations: object = None,
    ) -> Block:
        name, result = f"T.reduce_{kind}", region_of(out).buffer
        if batch > 1 and region_of(buffer).buffer.scope is Scope.LOCAL:
            raise Parameter(context, name, "batch").mistake("1 for thread-local buffers", batch)
        if nan_propagate and result.dtype.bits != 16 and only_latest(context):
            message = f"`nan_propagate` needs a float16 or bfloat16 result, but `{result.name}` holds {result.dtype}."
            raise Mistake("dtype-mismatch", message, part="nan_propagate")
        return reduces.reduce(context.origin, buffer, out, kind, dim, clear, nan_propagate)

    return reduce_axis


for _kind, _result in _RESULTS.items():
    _only = {"nan_propagate": "cuda" if _kind in ("max", "min", "absmax") else ""}
    _help = f"Stores in `out` the {_result} along the axis `dim`."
    if _kind == "abssum":
        _only["clear"] = ""
    else:
        _help += " With `clear=False`, the old `out` counts too."
    TABLE.add(f"reduce_{_kind}", _reduction(_kind), _help, only=_only)


def _scan(kind: Literal["sum", "max"]) -> Callable[..., Block]:
    def scan_axis(
        context: Context,
        src: Operand,
        dst: Operand | None = None,
        dim: Constant = 0,
        reverse: bool = False,
        annotations: object = None,
    ) -> Block:
        block = scan(context.origin, src, dst, kind, dim, reverse)
        if on_cuda(context):
            check_scannable(next(step for step in block if isinstance(step, Scan)))
        return block

    return scan_axis


TABLE.add("cumsum", _scan("sum"), "Running sums along the axis `dim`, in place unless `dst` is given.")
TABLE.add("cummax", _scan("max"), "Running maxima along the axis `dim`, in place unless `dst` is given.")


@TABLE.common
def alloc_reducer(
    context: Context, shape: Shape, dtype: DType, op: object = "sum", replication: object = None
) -> Buffer:
    """A fragment that iterations of `T.Parallel` may all update; `T.finalize_reducer` gives the result."""
    kind: Combiner = choice(op, get_args(Combiner), "op")
    if kind.startswith("bit") and dtype.is_float:
        raise Mistake("dtype-mismatch", f"A `{kind}` reducer needs an integer dtype, not {dtype}.", part="dtype")
    forms: tuple[Literal["all", "none"], ...] = ("all", "none")
    older = None if replication is None else choice(replication, forms, "replication")
    if older and kind.startswith("bit"):
        message = f"A reducer with `replication` cannot do `{kind}`. Leave that out, and use `T.reducer_update`."
        raise Mistake("bad-argument", message, part="replication")
    reduces.check_accumulator("T.alloc_reducer", dtype, "dtype")
    buffer = allocate(context, shape, dtype, Scope.FRAGMENT)
    declaration = context.kernel.notes[DeclareReducer, buffer] = DeclareReducer(context.origin, buffer, kind, older)
    context.emit(declaration)
    return buffer


def _declaration(context: Context, function: str, part: str, operand: Operand) -> DeclareReducer:
    buffer = region_of(operand).buffer
    found = context.kernel.notes.get((DeclareReducer, buffer.storage))
    if not isinstance(found, DeclareReducer):
        raise Parameter(context, function, part).mistake("made by `T.alloc_reducer`", buffer)
    return found


@TABLE.common
def reducer_init(context: Context, reducer: Operand, init: Expr | None = None) -> Stmt:
    """Starts a reduction, from `init` or else from the operator's neutral value."""
    kind, region = _declaration(context, "T.reducer_init", "reducer", reducer).kind, region_of(reducer)
    dtype = region.buffer.dtype
    if init and init.dtype != dtype and not isinstance(init, Const):
        message = f"`{region.buffer.name}` holds {dtype}, but its initial value is {init.dtype}. Use `T.cast`."
        raise Mistake("dtype-mismatch", message, part="init")
    return ReducerInit(context.origin, region, converted(init, dtype, "init") if init else identity(kind, dtype), kind)


@TABLE.common
def reducer_update(context: Context, target: Operand, value: Expr) -> Stmt:
    """Folds a value into one element of a reducer, as in `T.reducer_update(total[i], x)`."""
    if not isinstance(target, Load):
        raise Parameter(context, "T.reducer_update", "target").mistake("one element of a reducer", target)
    kind = _declaration(context, "T.reducer_update", "target", target).kind
    return ReducerUpdate(context.origin, target.buffer, target.indices, cast(value, target.dtype), kind)


@TABLE.common
def finalize_reducer(
    context: Context, reducer: Operand, dst: Operand | None = None, batch: Count = 1, annotations: object = None
) -> Stmt:
    """Combines the threads' partial results into `dst`, or in place for a reducer with `replication`."""
    kind = _declaration(context, "T.finalize_reducer", "reducer", reducer).kind
    src = region_of(reducer)
    out = src if dst is None else region_of(dst)
    same_dtype("`T.finalize_reducer`", src.buffer, out.buffer, "Give the result the reducer's dtype.")
    if differ(src.size, out.size) or len(src.extents) != len(out.extents):
        raise Mistake(
            "reduce-shape-mismatch",
            f"{quoted(src)} is {show_shape(src.extents)} but {quoted(out)} is {show_shape(out.extents)}. "
            "The result needs the reducer's shape.",
            part="dst",
        )
    if constant(src.size % batch):
        message = f"`batch` is {batch}, but must divide the {show(src.size)} elements of `{src.buffer.name}`."
        raise Mistake("bad-argument", message, part="batch")
    if src.shape != out.shape:
        raise Refusal("finalising a reducer into another shape is not supported")
    return FinalizeReducer(context.origin, src, out, kind)
