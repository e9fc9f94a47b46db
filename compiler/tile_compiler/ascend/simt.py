"""`T.SimtVF` as a function that every thread of a vector core runs.

Iteration `n` of a `T.Parallel` goes to thread `n % threads`. A fragment stays in registers if that always gives
element `e` to thread `e % threads`, and otherwise lives in UB.
"""

from collections.abc import Callable
from math import prod
from typing import cast

from tile_compiler.ascend.instructions import (
    INDEPENDENT,
    Pointer,
    VectorCall,
    in_tensor,
    instruction,
    masked,
    vector_call,
)
from tile_compiler.ascend.lowering import Lowering, guarded, repeated
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import binary, ceildiv, product, transform, unflatten
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import Expr, Load, Var, constant, index, linear
from tile_compiler.ir.statements import Allocate, Assume, Block, For, If, Let, Op, Parallel, Section, Stmt, Store, While
from tile_compiler.ir.traverse import map_blocks, map_expressions, statements, substitute_block
from tile_compiler.ops.ascend.cores import PRIVATE
from tile_compiler.ops.atomic import Atomic
from tile_compiler.ops.barrier import Barrier
from tile_compiler.ops.combine import combine, identity
from tile_compiler.ops.fill import Fill
from tile_compiler.ops.reducer import DeclareReducer, FinalizeReducer, ReducerInit, ReducerUpdate

_MAX_PARTIALS = 64
_ATOMICS = {"sum": "add", "add": "add", "max": "max", "min": "min"}


class _Function:
    def __init__(self, section: Section) -> None:
        self.variables = cast("tuple[Var, ...]", section.options["thread_vars"])
        self.threads = tuple(var.hi + 1 for var in self.variables)
        self.count = prod(self.threads)
        self.thread = linear([(var, prod(self.threads[:axis])) for axis, var in enumerate(self.variables)])
        self._partials: dict[Buffer, Buffer] = {}

    def spread(self, block: Block, parallel: bool = False) -> Block:
        return tuple(each for stmt in block for each in self._statement(stmt, parallel))

    def _statement(self, stmt: Stmt, parallel: bool) -> Block:
        origin = stmt.origin
        match stmt:
            case Parallel() if not parallel:
                return self._loop(stmt)
            case DeclareReducer():
                return self._declare(stmt)
            case ReducerInit():
                own = self._partials[stmt.dst.buffer]
                fills = Fill(origin, stmt.dst, stmt.value), Fill(origin, own.whole(), identity(stmt.kind, own.dtype))
                return self.spread(fills)
            case ReducerUpdate() if parallel:
                own = self._partials[stmt.buffer]
                return (Store(origin, own, stmt.indices, combine(stmt.kind, Load(own, stmt.indices), stmt.value)),)
            case FinalizeReducer():
                return (*self._combine(stmt), *self.spread(stmt.expand()))
            case Barrier(group="block") | Atomic():
                return (stmt,)
            case Assume():
                return ()
            case Store() if stmt.buffer.scope is Scope.FRAGMENT and not parallel:
                raise Refusal("a store to a fragment outside `T.Parallel` is not supported", origin)
            case Parallel() | Section() | ReducerUpdate():
                raise Refusal("this statement is not supported at this place in `T.SimtVF`", origin)
            case Op():
                return self.spread(stmt.expand(), parallel)
        return (map_blocks(stmt, lambda inner: self.spread(inner, parallel)),)

    def _loop(self, loop: Parallel) -> Block:
        total = product(loop.extents)

        def body(slot: Expr) -> Block:
            flat = slot * self.count + self.thread
            values = dict(zip(loop.vars, unflatten(flat, loop.extents), strict=True))
            code = substitute_block(self.spread(loop.body, True), values)
            return guarded(loop.origin, binary("lt", flat, total), code)

        return repeated(loop.origin, "slot", ceildiv(total, self.count), body)

    def _declare(self, stmt: DeclareReducer) -> Block:
        shared, size = stmt.buffer, constant(product(stmt.buffer.shape))
        if stmt.replication or stmt.kind not in _ATOMICS or size is None or size > _MAX_PARTIALS:
            raise Refusal("this reducer is not supported", stmt.origin)
        own = Buffer(f"{shared.name}_partial", shared.shape, shared.dtype, Scope.LOCAL, stmt.origin)
        self._partials[shared] = own
        return (Allocate(stmt.origin, own),)

    def _combine(self, stmt: FinalizeReducer) -> Block:
        shared = stmt.src.buffer

        def body(position: Expr) -> Block:
            at = unflatten(position, shared.shape)
            kind = _ATOMICS[stmt.kind]
            return (Atomic(stmt.origin, shared, at, Load(self._partials[shared], at), kind),)  # type: ignore[arg-type]

        return repeated(stmt.origin, "i", product(shared.shape), body)

    def homes(self, code: Block, lowering: Lowering) -> dict[Buffer, Pointer]:
        """For each fragment, its thread's registers or its place in UB."""
        private: dict[Buffer, bool] = {}
        for stmt in statements(code):
            for access in stmt.accesses():
                buffer = access.region.buffer
                if buffer.scope is Scope.FRAGMENT:
                    if buffer.base or buffer.bytes is None:
                        raise Refusal(f"`{buffer.name}` is a view or has no constant size", stmt.origin)
                    own = buffer.flatten(access.region.starts) % self.count is self.thread and access.mode != "atomic"
                    private[buffer] = private.get(buffer, True) and own
        found = {}
        for buffer, own in private.items():
            size = product(buffer.shape)
            registers = Buffer(buffer.name, (ceildiv(size, self.count),), buffer.dtype, Scope.LOCAL, buffer.origin)
            in_ub = None if own else lowering.scratch(Scope.UB, buffer.dtype, size.lo, buffer.origin)
            found[buffer] = in_ub or Pointer(registers, index(0))
        return found

    def rehouse(self, block: Block, homes: dict[Buffer, Pointer]) -> Block:
        def place(buffer: Buffer, indices: tuple[Expr, ...]) -> tuple[Buffer, tuple[Expr, ...]]:
            if buffer not in homes:
                return buffer, indices
            home, flat = homes[buffer], buffer.flatten(indices)
            return home.buffer, (flat // self.count if home.buffer.scope is Scope.LOCAL else home.offset + flat,)

        def move(node: Expr) -> Expr:
            return Load(*place(node.buffer, node.indices), node.lanes) if type(node) is Load else node

        def statement(stmt: Stmt) -> Block:
            if isinstance(stmt, Allocate) and stmt.buffer.scope not in PRIVATE:
                home = homes.get(stmt.buffer)
                return (Allocate(stmt.origin, home.buffer),) if home and home.buffer.scope is Scope.LOCAL else ()
            if isinstance(stmt, Store | Atomic):
                stmt.buffer, stmt.indices = place(stmt.buffer, stmt.indices)
                return guarded(stmt.origin, in_tensor(stmt.buffer, stmt.indices), (stmt,))
            return (map_blocks(stmt, each),)

        def each(inner: Block) -> Block:
            return tuple(new for stmt in inner for new in statement(stmt))

        return each(tuple(map_expressions(stmt, lambda node: masked(transform(node, move))) for stmt in block))


def _shared_uses(stmts: Block) -> tuple[set[Buffer], set[Buffer]]:
    accesses = [a for stmt in statements(stmts) for a in stmt.accesses() if a.region.buffer.scope not in PRIVATE]
    return {a.region.buffer.storage for a in accesses}, {a.region.buffer.storage for a in accesses if a.mode != "read"}


def _with_barriers(block: Block, uniform: Callable[[Expr], bool], repeats: bool = False) -> Block:
    """A barrier between two statements that share memory, unless both only read it."""
    code: list[Stmt] = []
    touched, written = set[Buffer](), set[Buffer]()
    for stmt in block:
        uses, writes = _shared_uses((stmt,))
        if uses & written or writes & touched:
            code.append(Barrier(stmt.origin))
        if code and isinstance(code[-1], Barrier):
            touched, written = set(), set()
        touched, written = touched | uses, written | writes
        spreads = isinstance(stmt, For) and bool(stmt.options.get(INDEPENDENT))
        if not spreads and isinstance(stmt, For | While | If) and all(map(uniform, stmt.expressions())):
            loops = not isinstance(stmt, If)
            stmt = map_blocks(stmt, lambda inner, loops=loops: _with_barriers(inner, uniform, loops))  # type: ignore[misc]
        code.append(stmt)
    return (*code, Barrier(code[-1].origin)) if repeats and written else tuple(code)


def _as_instructions(block: Block) -> Block:
    def convert(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Barrier):
            return instruction(stmt.origin, "V", "asc_syncthreads();")
        if isinstance(stmt, Atomic):
            if stmt.kind not in _ATOMICS or str(stmt.value.dtype) not in ("float32", "int32", "uint32"):
                raise Refusal(f"an atomic {stmt.kind} of {stmt.value.dtype} is not supported", stmt.origin)
            target = Pointer(stmt.buffer, stmt.buffer.flatten(stmt.indices), True)
            return instruction(stmt.origin, "V", f"asc_atomic_{stmt.kind}({{}}, {{}});", target, stmt.value)
        return map_blocks(stmt, _as_instructions)

    return tuple(map(convert, block))


def simt_function(section: Section, lowering: Lowering) -> VectorCall:
    function = _Function(section)
    code = function.spread(section.body)
    code = function.rehouse(code, function.homes(code, lowering))
    varying = {*function.variables, *(stmt.var for stmt in statements(code) if isinstance(stmt, Let))}
    code = _as_instructions(_with_barriers(code, lambda node: node.pure and node.vars.isdisjoint(varying)))
    lowering.notes.setdefault(section.origin, f"SIMT function of {function.count} threads")
    return vector_call(section.origin, "simt", code, function.variables, function.threads)
