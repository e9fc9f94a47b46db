"""Gathers from one launch what inference has to lay out: loops, reductions, GEMMs and thread-level accesses."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from tile_compiler.analysis.sites import Context, survey
from tile_compiler.analysis.solver import computable, narrowed
from tile_compiler.facts import Facts
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import counter, loads, substitute
from tile_compiler.ir.buffers import Buffer, Region, Scope, point, static
from tile_compiler.ir.expr import ZERO, Expr, Var, constant, index
from tile_compiler.ir.statements import Access, Block, Launch, Let, Op, Opaque, Parallel, Stmt
from tile_compiler.ir.traverse import statements
from tile_compiler.layout.algebra import Shape
from tile_compiler.layout.derive import AXES, GATHERED, THREAD, Pattern
from tile_compiler.layout.results import storage_coordinates
from tile_compiler.ops.annotation import AnnotateLayout
from tile_compiler.ops.debug import Print
from tile_compiler.ops.fill import Fill
from tile_compiler.ops.gemm import Gemm
from tile_compiler.ops.intrinsic import Intrinsic
from tile_compiler.ops.reduce import Reduce
from tile_compiler.ops.reducer import DeclareReducer, FinalizeReducer, ReducerInit, ReducerUpdate
from tile_compiler.source import Origin

_CHUNK_MOVES = ("ptx_cp_async", "ptx_ldmatrix")
_MAX_GUARDED_ITERATIONS = 1 << 20
"""A loop over a fragment whose run-time extents stay below this is laid out at its largest, and guarded."""


class Use(NamedTuple):
    """One access to a fragment."""

    region: Region
    pattern: Pattern
    """Of the storage."""
    shape: Shape
    """Of the storage."""
    writes: bool
    """All the threads that hold the element must run it. An update of a reducer is not a write."""
    stmt: Stmt
    part: object
    exact: bool
    """The pattern is the user's own index, which is known to stay in range or is gathered."""

    @property
    def storage(self) -> Buffer:
        return self.region.buffer.storage

    @property
    def is_plain(self) -> bool:
        """Each index is one of the loop's variables."""
        return all(at in AXES or extent == 1 for at, extent in zip(self.pattern, self.shape, strict=True))

    @property
    def origin(self) -> Origin:
        return self.stmt.origin.at(self.part)


class Spread:
    """Iterations to spread over threads: those of a `Parallel`, or the elements that a reduction reads."""

    __slots__ = ("body", "dynamic", "owner", "result", "shape", "stmt", "threads", "uses")

    def __init__(self, stmt: Parallel | Reduce, owner: Stmt, shape: Shape, threads: range) -> None:
        self.stmt = stmt
        self.owner = owner
        """The user's statement: the op, if `stmt` is its expansion."""
        self.shape = shape
        self.threads = threads
        self.dynamic = False
        """The extents are too open to lay out, and `shape` is one round of the flattened loop."""
        self.body: list[tuple[Stmt, Sequence[Access]]] = []
        self.uses: list[Use] = []
        self.result: Use | None = None
        """A reduction's output, in terms of the source's axes."""

    @property
    def is_fill(self) -> bool:
        return isinstance(self.owner, Fill | ReducerInit)


class Problem:
    def __init__(self, facts: Facts, launch: Launch) -> None:
        self.survey = facts.of(survey)
        self.thread = launch.thread_vars[0] if launch.thread_vars else counter("thread", 1)
        self.block = range(launch.threads[0].hi if launch.threads else 1)
        self.spreads: list[Spread] = []
        self.gemms: list[Gemm] = []
        self.annotations: list[AnnotateLayout] = []
        self.floating: list[tuple[Use, Stmt]] = []
        """The accesses that each thread makes for itself, outside any `Parallel`, and the user's statement."""
        self.prints: list[Use] = []
        self.foreign: dict[Buffer, Stmt] = {}
        """Storage that something reaches other than by indexing, and which may need a layout that we cannot see."""
        self.escaping: set[Buffer] = set()
        """Those of them whose address goes to code that may move more than one aligned 16-byte chunk."""
        self.beside_tensor_memory: set[Buffer] = set()
        """Fragments that are copied to or from tensor memory, which dictates their layouts."""
        self.expansions: dict[Op, Block] = {}
        self.threads: dict[Stmt, range] = {}
        self.updates: set[Stmt] = set()
        self.refusals: list[Refusal] = []
        self.reducers: dict[Buffer, bool] = {}
        """Whether each holds partial results at the statement being visited."""
        self._shapes: dict[Buffer, Shape] = {}
        self._ranges: dict[object, tuple[range, bool]] = {}
        self._visit(launch.body, None)

    def shape_of(self, buffer: Buffer) -> Shape:
        """In TileLang, a fragment that is only ever indexed by whole loops grows to their extents."""
        if buffer not in self._shapes:
            shapes = [buffer.shape]
            for site in self.survey.by_storage.get(buffer, ()):
                loop = site.context.parallel
                if not loop or site.buffer is not buffer or site.region.starts != loop.vars or not static(loop.extents):
                    del shapes[1:]
                    break
                shapes.append(loop.extents)
            self._shapes[buffer] = tuple(max(1, *[n.hi for n in extents]) for extents in zip(*shapes, strict=True))
        return self._shapes[buffer]

    def is_live(self, use: Use) -> bool:
        """TileLang drops a name that nothing reads before it looks at layouts."""
        stmt = use.stmt
        if not isinstance(stmt, Let) or stmt not in self.survey.contexts:
            return True
        others = (inner for inner in statements(self.survey.contexts[stmt].parents[-1:]) if inner is not stmt)
        return any(stmt.var in node.vars for inner in others for node in inner.expressions())

    def _visit(self, block: Block, op: Op | None) -> None:
        """`op` is the statement that the block is an expansion of."""
        for stmt in block:
            owner = op or stmt
            if isinstance(stmt, Parallel):
                self._add_loop(stmt, owner)
            elif not (isinstance(stmt, Op) and self._add_op(stmt, owner)):
                for access in self._fragment_accesses(stmt, self._accesses(stmt)):
                    self.threads[stmt] = self._range(self.survey.contexts[owner])[0]
                    self.floating.append((self._use(stmt, access, {}), owner))
                for inner in stmt.blocks():
                    self._visit(inner, op)

    def _add_op(self, op: Op, owner: Stmt) -> bool:
        """False if each thread runs it for itself."""
        self.threads[op] = self._range(self.survey.contexts[owner])[0]
        match op:
            case AnnotateLayout():
                self.annotations.append(op)
            case DeclareReducer():
                self.reducers[op.buffer] = True
            case Gemm():
                self._reach(op, owner)
                self.gemms.append(op)
            case Reduce() if op.src.buffer.scope is Scope.FRAGMENT:
                self._add_reduction(op, owner)
            case Print() if isinstance(op.value, Region) and op.value.buffer.scope is Scope.FRAGMENT:
                self.prints.append(self._use(op, op.operands()[0], {}))
            case ReducerUpdate():
                return False
            case _:
                try:
                    self.expansions[op] = op.expand()
                except Refusal:
                    return False
                self._visit(self.expansions[op], op if op is owner else None)
                if isinstance(op, Fill | ReducerInit) and op.dst.buffer.storage in self.reducers:
                    self.reducers[op.dst.buffer.storage] = True
                elif isinstance(op, FinalizeReducer):
                    self.reducers[op.src.buffer.storage] = False
        return True

    def _add_loop(self, loop: Parallel, owner: Stmt) -> None:
        shape = tuple(max(1, extent.hi) for extent in loop.extents)
        spread = Spread(loop, owner, shape, self._reach(loop, owner))
        spread.body = [(stmt, self._accesses(stmt)) for stmt in statements(loop.body)]
        touched = [(stmt, a) for stmt, accesses in spread.body for a in self._fragment_accesses(stmt, accesses)]
        if len(shape) > len(AXES) or any(isinstance(stmt, Parallel | Gemm | Reduce) for stmt, _ in spread.body):
            self.refusals.append(Refusal("this nesting of `T.Parallel` is not supported", loop.origin))
        if any(constant(extent) is None for extent in loop.extents):
            spread.dynamic = not touched or prod(shape) > _MAX_GUARDED_ITERATIONS
        axes: dict[Var, Expr] = {}
        if spread.dynamic:
            spread.shape = (len(spread.threads),)
        else:
            axes = {var: axis if n > 1 else ZERO for var, axis, n in zip(loop.vars, AXES, shape, strict=False)}
        for stmt, access in touched:
            use = self._use(stmt, access, axes)
            if access.mode != "read" and owner is loop and self.reducers.get(use.storage):
                self.updates.add(stmt)
                use = use._replace(writes=False)
            spread.uses.append(use)
        if any(access.region.buffer.scope is Scope.TMEM for _, accesses in spread.body for access in accesses):
            self.beside_tensor_memory.update(use.storage for use in spread.uses)
        self.spreads.append(spread)

    def _add_reduction(self, op: Reduce, owner: Stmt) -> None:
        shape = tuple(max(1, extent.hi) for extent in op.src.extents)
        if any(constant(extent) is None for extent in op.src.extents):
            self.refusals.append(Refusal(f"`{op.name}` over a run-time extent is not supported", op.origin))
            return
        spread = Spread(op, owner, shape, self._reach(op, owner))
        at = tuple(counter("r", extent) for extent in shape)
        axes: dict[Var, Expr] = {var: axis if n > 1 else ZERO for var, axis, n in zip(at, AXES, shape, strict=False)}
        kept = [at[axis] for axis in op.src.axes if axis != op.dim]
        source = point(op.src.buffer, op.src.element(at, range(len(at))))
        spread.uses.append(self._use(op, Access(source, "read", part="buffer"), axes))
        spread.result = self._use(op, Access(point(op.dst.buffer, op.dst.element(kept)), "write", part="out"), axes)
        self.spreads.append(spread)

    def _accesses(self, stmt: Stmt) -> Sequence[Access]:
        sites = self.survey.by_statement.get(stmt)
        return stmt.accesses() if sites is None else [Access(*site[:4]) for site in sites]

    def _fragment_accesses(self, stmt: Stmt, accesses: Sequence[Access]) -> list[Access]:
        found = []
        is_fence = isinstance(stmt, Intrinsic) and stmt.function == "warpgroup_fence_operand"
        for access in () if is_fence else accesses:
            buffer = access.region.buffer
            if not access.exact or isinstance(stmt, Intrinsic | Opaque):
                self.foreign.setdefault(buffer.storage, stmt)
                if not (isinstance(stmt, Intrinsic) and stmt.function in _CHUNK_MOVES):
                    self.escaping.add(buffer.storage)
            elif buffer.scope is Scope.FRAGMENT:
                found.append(access)
        return found

    def _use(self, stmt: Stmt, access: Access, axes: dict[Var, Expr]) -> Use:
        buffer, starts, extents = access.region
        indices, exact = [], True
        for axis, (start, extent, size) in enumerate(zip(starts, extents, self.shape_of(buffer), strict=True)):
            at = index(self.survey.resolve(start))
            if axis < len(GATHERED) and not axes.keys().isdisjoint(self._loaded_by(at)):
                at = GATHERED[axis] % size
            if extent.hi > 1:
                at += counter("lane", extent.hi)
            # The kernel's own guards keep an index in range, or the kernel is wrong.
            if at.lo < 0 or at.hi >= size or not at.pure:
                at = at % size if at.pure else counter("loaded", size)
                exact = False
            indices.append(at)
        if (ratio := buffer.dtype.storage_bits // buffer.storage.dtype.storage_bits) > 1:
            *leading, last = storage_coordinates(buffer, indices)
            coordinates = (*leading, last + counter("part", ratio))
        else:
            coordinates = storage_coordinates(buffer, indices)
        names = {**axes, self.thread: THREAD}
        pattern = tuple([substitute(coordinate, names) for coordinate in coordinates])
        return Use(
            access.region, pattern, self.shape_of(buffer.storage), access.mode != "read", stmt, access.part, exact
        )

    def _loaded_by(self, value: Expr) -> set[Var]:
        """The variables that pick what the value loads, directly or under one name."""
        named = [self.survey.lets[var].value for var in value.vars if var in self.survey.lets]
        found = [at for each in (value, *named) for load in loads(each) for at in load.indices]
        return {var for at in found for var in self.survey.resolve(at).vars}

    def _reach(self, stmt: Stmt, owner: Stmt) -> range:
        """The threads that share a block-level statement."""
        threads, exact = self._range(self.survey.contexts[owner])
        if not exact:
            self.refusals.append(Refusal("the threads that reach this statement are not one range", stmt.origin))
        self.threads[stmt] = threads
        return threads

    def _range(self, context: Context) -> tuple[range, bool]:
        """A range that holds the threads that get here, and whether they are exactly those."""
        if context.guards not in self._ranges:
            conditions = [self.survey.resolve(guard.condition) for guard in context.guards]
            conditions = [condition for condition in conditions if self.thread in condition.vars]
            own = [condition for condition in conditions if len(condition.vars) == 1 and computable(condition)]
            box = {self.thread: (0, len(self.block) - 1)}
            undecided = narrowed(own, box)
            first, last = box[self.thread]
            threads = self.block if undecided is None else range(first, last + 1)
            self._ranges[context.guards] = threads, not undecided and len(own) == len(conditions)
        return self._ranges[context.guards]
