"""Copies by the TMA unit: one thread names a box of a tensor, and the hardware moves, swizzles and clips it."""

from math import prod
from typing import Literal, NamedTuple, cast

from tile_compiler.analysis.dependence import dependence
from tile_compiler.analysis.sites import survey
from tile_compiler.cuda.context import Lowering, form, repeat, when
from tile_compiler.cuda.hopper.instructions import TensorCopy
from tile_compiler.cuda.hopper.tiles import Misfit, swizzle_of
from tile_compiler.cuda.instructions import Unit
from tile_compiler.findings import Refusal
from tile_compiler.generated import TensorMap
from tile_compiler.ir.arith import binary, counter
from tile_compiler.ir.buffers import Buffer, Region, Scope, static
from tile_compiler.ir.dtypes import HANDLE
from tile_compiler.ir.expr import ONE, ZERO, Expr, Var, constant, index
from tile_compiler.ir.statements import Block, Stmt
from tile_compiler.layout.memory import CHUNK_BYTES, SWIZZLE_ROWS
from tile_compiler.ops.async_group import CommitGroup, WaitGroup
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.im2col import Im2Col
from tile_compiler.ops.mbarrier import MBarrier
from tile_compiler.source import Origin

_MAX_BOX = 256
_MAX_RANK = 5
_TILE_ALIGNMENT = 128


class Transfer(NamedTuple):
    """A tile of `rows` by `columns`, cut into boxes. Rows run along `row_axis` of the tensor."""

    stmt: Stmt
    far: Region
    near: Region
    tensor: TensorMap
    row_axis: int | None
    rows: int
    columns: int

    @property
    def bytes(self) -> int:
        return self.near.buffer.dtype.bytes_for(self.rows * self.columns)

    @property
    def summary(self) -> str:
        box = self.tensor.box
        boxes, shape = self.rows * self.columns // prod(box), "x".join(str(n) for n in box if n > 1)
        swizzle = f", {self.tensor.swizzle}-byte swizzle" * bool(self.tensor.swizzle)
        return f"{boxes} box{'es' * (boxes > 1)} of {shape}{swizzle}"


def _window(op: Im2Col) -> Region:
    """The tile as one box of the image, whose overhang is the padding."""
    rows, columns = op.dst.extents[-2:]
    down, across = counter("i", rows), counter("j", columns)
    corner = op.element(ZERO, ZERO)
    if op.element(down, across) != (*corner[:2], corner[2] + down, corner[3] + across):
        raise Misfit("the tile's pixels are not neighbours in one row of the image, at one position of the window")
    return Region(op.image, corner, (ONE, ONE, rows, columns))


def _regions(stmt: Stmt) -> tuple[Region, Region]:
    """The tensor's side and the shared one."""
    if isinstance(stmt, Im2Col):
        return _window(stmt), stmt.dst
    if not isinstance(stmt, Copy):
        raise Misfit(f"line {stmt.origin.span.line} is not a plain `T.copy`")
    if stmt.options.get("disable_tma") or stmt.options.get("prefer_instruction") in ("cp_async", "sync"):
        raise Misfit("the copy's own options rule it out")
    far, near = (stmt.src, stmt.dst) if stmt.src.buffer.scope is Scope.GLOBAL else (stmt.dst, stmt.src)
    if (far.buffer.scope, near.buffer.scope) != (Scope.GLOBAL, Scope.SHARED) or stmt.is_remote:
        raise Misfit("it moves data only between a tensor and the block's shared memory")
    return far, near


def _check_tensor(lowering: Lowering, far: Region, trusting: bool) -> None:
    tensor, found = far.buffer, lowering.facts.of(survey)
    name, size = f"`{tensor.name}`", tensor.dtype.storage_bits // 8
    if size not in (1, 2, 4, 8) or len(tensor.shape) > _MAX_RANK:
        raise Misfit(f"{name} must have whole-byte elements and at most {_MAX_RANK} axes")
    if tensor.storage.pointer or constant(tensor.offset) is None or tensor.offset.lo * size % CHUNK_BYTES:
        raise Misfit(f"{name} is not known before the launch to start on a {CHUNK_BYTES}-byte boundary")
    if tensor.storage in lowering.layouts.memory or tensor in lowering.memory.safe_values:
        raise Misfit(f"{name} has a layout or a safe value of its own")
    for extent in map(lowering.bound, tensor.shape + tensor.strides):
        if not extent.pure or any(var in found.lets or var in found.loops for var in extent.vars):
            raise Misfit(f"the shape of {name} is not known before the launch")
    if constant(tensor.strides[-1]) != 1 or len(tensor.shape) - 1 not in far.axes:
        raise Misfit(f"the tile's rows are not contiguous in {name}")
    # As in TileLang, a stride that only the launch knows is left for the launch to check.
    offsets = (*((stride, True) for stride in tensor.strides[:-1]), (found.resolve(far.starts[-1]), trusting))
    for offset, trusted in offsets:
        offset = lowering.bound(offset)
        if offset.factor * size % CHUNK_BYTES and not (trusted and offset.lo != offset.hi):
            raise Misfit(f"the tile's rows in {name} may not start on {CHUNK_BYTES}-byte boundaries")


def _largest_part(extent: int, multiple: int) -> int:
    part = next((n for n in range(min(extent, _MAX_BOX), 0, -1) if extent % n == n % multiple == 0), None)
    if part is None:
        raise Misfit(f"an extent of {extent} does not split into aligned boxes of at most {_MAX_BOX}")
    return part


def _box(lowering: Lowering, near: Region, rows: int, columns: int) -> tuple[int, int, int]:
    """Its rows, columns and swizzle."""
    buffer, size = near.buffer, near.buffer.dtype.storage_bits // 8
    if buffer.storage in lowering.layouts.memory:
        width = swizzle_of(lowering, buffer, near.starts, rows, columns).width
        if columns * size % width:
            raise Misfit(f"the tile does not fill the {width}-byte panels of `{buffer.name}`")
        return (rows if rows <= _MAX_BOX else _largest_part(rows, SWIZZLE_ROWS)), width // size, width
    start = lowering.bound(buffer.flatten(near.starts))
    dense = [constant(stride) for stride in buffer.strides[-1 - (rows > 1) :]] == [columns, 1][-1 - (rows > 1) :]
    if not dense or start.factor * size % _TILE_ALIGNMENT or columns * size % CHUNK_BYTES:
        raise Misfit(f"the tile is not whole, aligned rows of `{buffer.name}`")
    if columns <= _MAX_BOX:
        return (rows if rows <= _MAX_BOX else _largest_part(rows, SWIZZLE_ROWS)), columns, 0
    if rows > 1:
        raise Misfit(f"the rows of `{buffer.name}` have more than {_MAX_BOX} elements")
    return 1, _largest_part(columns, _TILE_ALIGNMENT // size), 0


def plan_transfer(lowering: Lowering, stmt: Stmt, trusting: bool = False) -> Transfer:
    """Raises `Misfit`. When `trusting`, alignment that depends on run-time values is the author's promise."""
    if lowering.facts.kernel.pass_configs.get("tl.disable_tma_lower") and not trusting:
        raise Misfit("`tl.disable_tma_lower` is set")
    far, near = _regions(stmt)
    if far.buffer.dtype != near.buffer.dtype:
        raise Misfit(f"the copy converts between {far.buffer.dtype} and {near.buffer.dtype}")
    _check_tensor(lowering, far, trusting)
    shape, rank = static(near.shape), len(near.extents)
    if not shape or near.axes not in ((rank - 1,), (rank - 2, rank - 1)):
        raise Misfit(f"the tile is not a row or a matrix of `{near.buffer.name}`, of a constant size")
    # Nothing masks a tile that overhangs shared memory.
    if any(
        (start + extent).hi > limit.lo or start.lo < 0
        for start, extent, limit in zip(*near[1:], near.buffer.shape, strict=True)
    ):
        raise Misfit(f"the tile may reach outside `{near.buffer.name}`")
    rows, columns = (1, *shape)[-2:]
    box_rows, box_columns, swizzle = _box(lowering, near, rows, columns)
    row_axis = far.axes[0] if rows > 1 else None
    box = (*(box_rows if axis == row_axis else 1 for axis in range(len(far.extents) - 1)), box_columns)
    extents, strides = (tuple(map(lowering.bound, each)) for each in (far.buffer.shape, far.buffer.strides))
    tensor = TensorMap(far.buffer, extents, strides, box, cast(Literal[0, 32, 64, 128], swizzle))
    return Transfer(stmt, far, near, tensor, row_axis, rows, columns)


def align(lowering: Lowering, storage: Buffer) -> None:
    """Must come before a pipelined buffer's first use, as it decides the size of a stage."""
    lowering.memory.alignments[storage] = max(_TILE_ALIGNMENT, lowering.memory.alignment(storage))


def tensor_copies(lowering: Lowering, transfer: Transfer, barrier: Region | None = None) -> Block:
    """For one thread to run. A load signals `barrier`, which is flat."""
    origin, far, near, tensor = transfer.stmt.origin, transfer.far, transfer.near, transfer.tensor
    maps = lowering.out.tensor_maps
    handle = next((var for var, known in maps.items() if known == tensor), None) or Var(
        f"{far.buffer.name}_map", HANDLE
    )
    maps[handle] = tensor
    align(lowering, near.buffer.storage)
    box_rows, box_columns = prod(tensor.box[:-1]), tensor.box[-1]

    def box(down: Expr, across: Expr) -> Block:
        offsets = (down * box_rows, across * box_columns)[-len(near.axes) :]
        place = lowering.locate(near.buffer, near.element(offsets))
        tile = Region(place.buffer, (place.position,), (index(box_rows * box_columns),))
        return (TensorCopy(origin, handle, tensor, tuple(map(lowering.value, far.element(offsets))), tile, barrier),)

    def panel(across: Expr) -> Block:
        return repeat(origin, "part", transfer.rows // box_rows, lambda down: box(down, across))

    return repeat(origin, "panel", transfer.columns // box_columns, panel)


def _leader(lowering: Lowering, copy: Copy) -> Expr:
    scope = copy.options.get("leader_scope_threads")
    if isinstance(scope, int):
        return binary("eq", lowering.thread % scope, 0)
    others = sum(lowering.launch.thread_vars[1:], start=ZERO)
    return binary("eq", lowering.thread - lowering.layouts.threads[copy].start + others, 0)


@form(Copy)
def _explicit(lowering: Lowering, copy: Copy) -> Block | None:
    if copy.kind != "tma_copy" or lowering.facts.kernel.target.sm < 90:
        return None
    origin = copy.origin
    try:
        transfer = plan_transfer(lowering, copy, trusting=True)
    except Misfit as misfit:
        raise Refusal(f"this `T.tma_copy` is not supported: {misfit}") from None
    lowering.memory.pinned.add(transfer.near.buffer.storage)
    if transfer.near is copy.src:
        lowering.note(origin, f"TMA store: {transfer.summary}")
        code = (*tensor_copies(lowering, transfer), CommitGroup(origin, "tma_store"))
        return (Unit(origin, when(origin, _leader(lowering, copy), code)),)
    if copy.barrier is None:
        raise Refusal("`T.tma_copy` to shared memory needs a barrier")
    lowering.note(origin, f"TMA load: {transfer.summary}")
    barrier = lowering.region(copy.barrier)
    expect = MBarrier(origin, "mbarrier_expect_tx", barrier, index(transfer.bytes))
    code = (expect, *tensor_copies(lowering, transfer, barrier))
    return (Unit(origin, when(origin, _leader(lowering, copy), code), "signalled"),)


def _plan_store(lowering: Lowering, copy: Copy) -> Transfer:
    """Only for a tensor that the launch touches just this once: the stores land at no known time."""
    found, name = lowering.facts.of(survey), f"`{copy.dst.buffer.name}`"
    context, uniform = found.contexts[copy], lowering.facts.of(dependence).uniform
    transfer = plan_transfer(lowering, copy)
    if sum(site.context.launch is lowering.launch for site in found.by_storage[copy.dst.buffer.storage]) > 1:
        raise Misfit(f"the kernel touches {name} elsewhere too")
    if context.variables("serial", "parallel"):
        raise Misfit("the store is inside a loop")
    if not all(map(uniform, (*(guard.condition for guard in context.guards), *copy.expressions()))):
        raise Misfit("the threads may disagree on whether or where to store")
    if any(lowering.bound(start).lo < 0 for start in copy.dst.starts):
        raise Misfit(f"the tile may start before {name}")  # That faults, where a load would be clipped.
    return transfer


@form(Copy)
def _plain(lowering: Lowering, copy: Copy) -> Block | None:
    if copy.kind != "copy" or lowering.facts.kernel.target.sm != 90 or copy not in lowering.layouts.threads:
        return None
    scopes, origin = (copy.src.buffer.scope, copy.dst.buffer.scope), copy.origin
    if scopes == (Scope.GLOBAL, Scope.SHARED):
        miss(lowering, origin, "only a load that `T.Pipelined` can fetch ahead gets a producer")
    if scopes != (Scope.SHARED, Scope.GLOBAL):
        return None
    try:
        transfer = _plan_store(lowering, copy)
    except Misfit as misfit:
        miss(lowering, origin, str(misfit))
        return None
    lowering.note(origin, f"TMA store: {transfer.summary}")
    code = (*tensor_copies(lowering, transfer), CommitGroup(origin, "tma_store"), WaitGroup(origin, ZERO, "tma_store"))
    return (Unit(origin, when(origin, _leader(lowering, copy), code)),)


def miss(lowering: Lowering, origin: Origin, why: str) -> None:
    """The first reason stands. It is added to the statement's note once another form has written that."""
    lowering.out.cache.setdefault(miss, {}).setdefault(origin, why)


def explain_misses(lowering: Lowering) -> None:
    notes = lowering.out.notes
    for origin, why in lowering.out.cache.get(miss, {}).items():
        notes[origin] = f"{notes.get(origin, 'element by element')}, not TMA: {why}"
