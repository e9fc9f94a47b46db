"""Buffers that a kernel allocates."""

from __future__ import annotations

from tile_compiler.dialects.arguments import Parameter, Shape, choice, is_known, to_expr
from tile_compiler.dialects.definition import Table
from tile_compiler.dialects.features import CLUSTERS, SHARED_BARRIERS, TENSOR_MEMORY
from tile_compiler.dialects.language.tensors import scope_named
from tile_compiler.evaluate.context import Context
from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.dtypes import UINT32, UINT64, DType
from tile_compiler.ir.expr import ONE, ZERO, constant, index
from tile_compiler.ir.printer import show, show_shape
from tile_compiler.ir.statements import Allocate, Store
from tile_compiler.ops.mbarrier import InitBarriers
from tile_compiler.ops.scalar_types import converted

TABLE = Table()


def allocate(context: Context, shape: Shape, dtype: DType, scope: Scope) -> Buffer:
    for extent in shape:
        if extent.hi < 0:
            raise Mistake("bad-argument", f"The shape {show_shape(shape)} has a negative extent.", part="shape")
        if scope in (Scope.FRAGMENT, Scope.LOCAL, Scope.TMEM) and constant(extent) is None:
            if not is_known(extent):
                raise Refusal(f"the size of a {scope.value} buffer is not known")
            raise Mistake(
                "non-constant-shape",
                f"`{show(extent)}` is known only {'at launch' if extent.pure else 'on the device'}, but a "
                f"{scope.value} buffer's shape must be constant. "
                "Allocate a tile of a fixed size and loop over it, or declare the size with `T.const`.",
                part="shape",
            )
    buffer = Buffer("", shape, dtype, scope, context.origin)
    context.emit(Allocate(context.origin, buffer))
    return buffer


@TABLE.common
def alloc_shared(context: Context, shape: Shape, dtype: DType, scope: str = "shared.dyn") -> Buffer:
    """A buffer in shared memory, which all threads of the block can reach."""
    return allocate(context, shape, dtype, scope_named(scope))


@TABLE.common
def alloc_fragment(context: Context, shape: Shape, dtype: DType, scope: str = "local.fragment") -> Buffer:
    """A tile in registers, spread over the block's threads. Use it in `T.Parallel` and in tile operations."""
    return allocate(context, shape, dtype, scope_named(scope))


@TABLE.common
def alloc_local(context: Context, shape: Shape, dtype: DType, scope: str = "local") -> Buffer:
    """An array in registers, of which each thread has its own."""
    return allocate(context, shape, dtype, scope_named(scope))


@TABLE.common
def alloc_global(context: Context, shape: Shape, dtype: DType, scope: str = "global") -> Buffer:
    """Scratch space in global memory, which lasts from one launch of the function to the next."""
    return allocate(context, shape, dtype, scope_named(scope))


@TABLE.common
def alloc_var(context: Context, dtype: DType, *args: object, scope: str = "local.var", init: object = None) -> Buffer:
    """A variable of each thread that, unlike a plain name, can be assigned under a branch or in a loop."""
    if args and isinstance(last := args[-1], str):
        args, scope = args[:-1], last
    if len(args) + (init is not None) > 1:
        raise Mistake("bad-argument", "`T.alloc_var` is given more than one initial value.", any_size=True)
    init = args[0] if args else init
    value = None if init is None else to_expr(init, Parameter(context, "T.alloc_var", "init"))
    cell = allocate(context, (ONE,), dtype, scope_named(scope))
    if value:
        context.emit(Store(context.origin, cell, (ZERO,), converted(value, dtype)))
    return cell


def _barriers(context: Context, counts: Shape, cluster: bool) -> Buffer:
    if any(count.hi <= 0 for count in counts):
        raise Mistake("bad-argument", "A barrier must wait for at least one arrival.", part="arrive_count")
    buffer = allocate(context, (index(len(counts)),), UINT64, Scope.BARRIER)
    context.emit(InitBarriers(context.origin, buffer, counts, cluster))
    if not cluster:
        context.kernel.notes[InitBarriers, buffer] = "private to its block"
    return buffer


@TABLE.define(needs=SHARED_BARRIERS)
def alloc_barrier(context: Context, arrive_count: Shape) -> Buffer:
    """A barrier in shared memory that flips after this many arrivals; with a list, one for each entry."""
    return _barriers(context, arrive_count, False)


@TABLE.define("cuda", needs=CLUSTERS)
def alloc_cluster_barrier(context: Context, arrive_count: Shape) -> Buffer:
    """Like `T.alloc_barrier`, but other blocks of the cluster can arrive too."""
    return _barriers(context, arrive_count, True)


@TABLE.define("cuda", needs=TENSOR_MEMORY)
def alloc_tmem(context: Context, shape: Shape, dtype: DType) -> Buffer:
    """A matrix in Blackwell's tensor memory, where `tcgen05` products accumulate."""
    if len(shape) < 2:
        message = f"Tensor memory holds matrices, but the shape {show_shape(shape)} has one axis."
        raise Mistake("rank-mismatch", message, part="shape", any_size=True)
    return allocate(context, shape, dtype, Scope.TMEM)


@TABLE.cuda
def alloc_descriptor(context: Context, kind: object = "wgmma", dtype: DType = UINT64) -> Buffer:
    """A register that describes an operand or an instruction to the tensor cores."""
    choice(kind, ("wgmma", "tcgen05_smem", "tcgen05_instr"), "kind")
    return allocate(context, (ONE,), dtype, Scope.DESCRIPTOR)


@TABLE.define("cuda", also="alloc_tcgen05_smem_desc")
def alloc_wgmma_desc(context: Context, dtype: DType = UINT64) -> Buffer:
    """A register that describes a matrix in shared memory to the tensor cores."""
    return allocate(context, (ONE,), dtype, Scope.DESCRIPTOR)


@TABLE.define("cuda", also="alloc_tcgen05_instr_desc")
def alloc_tcgen05_instruction_desc(context: Context, dtype: DType = UINT32) -> Buffer:
    """A register that gives the shape and types of a `tcgen05` product."""
    return allocate(context, (ONE,), dtype, Scope.DESCRIPTOR)
