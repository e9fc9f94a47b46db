"""Works out which integer tensors a kernel uses as indices, offsets or lengths, and how large their values may be.

Each index in the kernel is written out in terms of the tensors' elements, through names, on-chip copies and
loop bounds. The limit is the largest value for which interval arithmetic keeps all those indices in range.
"""

import bisect
import re
from typing import Literal, NamedTuple

from tile_compiler.interpreter.tensors import Scalars, sizes_of
from tile_compiler.ir.arith import COMPARISONS, cast, counter, loads, substitute, transform, walk
from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.expr import ZERO, Binary, Call, Expr, Load, Var, constant, index
from tile_compiler.ir.kernel import Kernel
from tile_compiler.ir.statements import Assume, For, Launch, Let, Parallel, Stmt, Store
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.ascend.vector import Gather
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.debug import Assert
from tile_lsp.run.sizes import RUNNING_TOTAL, tensors_of, with_sizes

_UNBOUNDED = 1 << 30
_LARGEST_EXPRESSION = 400
_START = re.compile(r"offset|start", re.I)
_LENGTH = re.compile(r"len|size|count", re.I)


class Role(NamedTuple):
    kind: Literal["index", "slot", "length", "starts", "boundaries", "pairs"]
    """A slot is an index that is stored through, and for which the kernel takes a negative value to mean none.

    Pairs are the rows of a table for a ragged batch: which piece, and which token or chunk within it.
    """
    limit: int
    """The largest index or length, or the extent that starts and boundaries divide up, or the number of pieces."""
    step: int = 1
    """What the values are multiplied by, for offsets that count bytes."""


class _Flow:
    def __init__(self, kernel: Kernel, scalars: Scalars) -> None:
        self.scalars = scalars
        self.element = {t: Var(t.name) for t in tensors_of(kernel) if t.dtype.is_integer and t.dtype.lanes == 1}
        """A variable for any element of each tensor."""
        self.tensor = {variable: tensor for tensor, variable in self.element.items()}
        self.held: dict[Buffer, Expr] = dict(self.element)
        self.names: dict[Var, Expr] = {}
        self.limits: dict[Buffer, int] = {}
        self.extents: dict[Buffer, int] = {}
        self.compared: dict[Buffer, int] = {}
        self.positions: dict[Buffer, set[Expr]] = {tensor: set() for tensor in self.element}
        self.lengths: set[Buffer] = set()
        self.optional: set[Buffer] = set()
        self.never_negative: set[Buffer] = set()
        self.scatters: dict[Buffer, list[Buffer]] = {}
        """For each tensor, those that say where it is stored."""
        self.steps: dict[Buffer, int] = {}

    def resolve(self, expression: Expr) -> Expr:
        def change(node: Expr) -> Expr:
            if isinstance(node, Load) and node.buffer.storage in self.held and node.dtype.is_integer:
                return cast(self.held[node.buffer.storage], node.dtype)
            return node.operands[0] if isinstance(node, Call) and node.name.startswith("shfl") else node

        resolved = with_sizes(substitute(transform(expression, change), self.names), self.scalars)
        return resolved if resolved.size < _LARGEST_EXPRESSION else ZERO

    def sources(self, resolved: Expr) -> list[Buffer]:
        return [self.tensor[variable] for variable in resolved.vars if variable in self.tensor]

    def count_up_to(self, variable: Var, extent: Expr) -> None:
        extent = index(self.resolve(extent))
        self.lengths.update(self.sources(extent))
        self.names[variable] = extent - 1 if self.sources(extent) else counter(variable.name, extent)

    def bound(self, region: Region) -> None:
        for start, count, extent in zip(region.starts, region.extents, region.buffer.shape, strict=True):
            if start.pure and start.vars.isdisjoint(self.names):
                continue
            self.keep_below(index(self.resolve(start)) + self.resolve(count) - 1, constant(self.resolve(extent)))

    def keep_below(self, last: Expr, size: int | None) -> None:
        for tensor in self.sources(last) if size else ():
            limit = self._largest(last, self.element[tensor], size or 0)
            if limit < _UNBOUNDED:
                self.limits[tensor] = min(limit, self.limits.get(tensor, limit))
                self.extents[tensor] = min(size or 0, self.extents.get(tensor, _UNBOUNDED))

    def require(self, condition: Expr) -> None:
        """What the author asserts or assumes."""
        if isinstance(condition, Binary) and condition.op == "and":
            self.require(condition.a)
            self.require(condition.b)
        elif isinstance(condition, Binary) and condition.op in ("lt", "le") and condition.a.dtype.is_integer:
            size = index(self.resolve(condition.b)) + int(condition.op == "le")
            self.keep_below(index(self.resolve(condition.a)), constant(size))
            if condition.a.lo + (condition.op == "lt") >= 0:
                self.never_negative.update(self.sources(size))

    def _largest(self, last: Expr, element: Var, size: int) -> int:
        """With every other unknown at zero."""
        others = {variable: ZERO for variable in last.vars if variable.hi > _UNBOUNDED and variable is not element}
        last = transform(substitute(last, others), lambda node: cast(0, node.dtype) if type(node) is Load else node)

        def overruns(value: int) -> bool:
            return substitute(last, {element: index(value)}).hi >= size

        return max(0, bisect.bisect_left(range(_UNBOUNDED + 1), True, key=overruns) - 1)

    def note_comparisons(self, expression: Expr) -> None:
        for node in walk(expression):
            if isinstance(node, Binary) and node.op in COMPARISONS and node.a.dtype.is_integer:
                a, b = self.resolve(node.a), self.resolve(node.b)
                for side, other in ((a, b), (b, a)):
                    if constant(other) in (0, -1):
                        self.optional.update(self.sources(side))
                    for tensor in self.sources(side) if 0 < other.hi < _UNBOUNDED else ():
                        self.compared[tensor] = max(other.hi, self.compared.get(tensor, 0))

    def visit(self, stmt: Stmt) -> None:
        for access in stmt.accesses():
            self.bound(region := access.region)
            if access.mode == "write" and region.buffer.scope is Scope.GLOBAL:
                places = (self.resolve(start) for start in region.starts)
                self.scatters.setdefault(region.buffer.storage, []).extend(t for at in places for t in self.sources(at))
        for expression in stmt.expressions():
            self.note_comparisons(expression)
            for load in loads(expression):
                if load.buffer in self.positions and load.indices:
                    self.positions[load.buffer].add(index(load.indices[-1]))
        if isinstance(stmt, Let) and stmt.var.dtype.is_integer:
            self.names[stmt.var] = self.resolve(stmt.value)
        elif isinstance(stmt, Assume | Assert):
            self.require(stmt.condition)
        elif isinstance(stmt, Gather) and (offsets := self.held.get(stmt.offsets.buffer.storage)):
            self.steps.update(dict.fromkeys(self.sources(offsets), stmt.src.buffer.dtype.bytes_for(1)))
            self.keep_below(index(offsets), constant(self.resolve(stmt.src.size)))
        elif isinstance(stmt, For):
            self.count_up_to(stmt.var, stmt.extent)
        elif isinstance(stmt, Parallel | Launch):
            variables, extents = (
                (stmt.vars, stmt.extents) if isinstance(stmt, Parallel) else (stmt.block_vars, stmt.grid)
            )
            for variable, extent in zip(variables, extents, strict=True):
                self.count_up_to(variable, extent)
        elif isinstance(stmt, Copy) and stmt.src.buffer.storage in self.held:
            self.hold(stmt.dst.buffer, self.held[stmt.src.buffer.storage])
        elif isinstance(stmt, Store) and stmt.value.dtype.is_integer and stmt.value.dtype.lanes == 1:
            self.hold(stmt.buffer, self.resolve(stmt.value))

    def hold(self, buffer: Buffer, value: Expr) -> None:
        if buffer.scope is not Scope.GLOBAL and buffer.dtype.is_integer and self.sources(value):
            self.held.setdefault(buffer.storage, value)

    def role(self, tensor: Buffer) -> Role | None:
        limit = self.limits.get(tensor, self.compared.get(tensor))
        if limit is None or (tensor not in self.limits and tensor.dtype.bits < 16):
            return None
        extent, positions = self.extents.get(tensor, limit + 1), self.positions[tensor]
        neighbours = any(position + 1 in positions and constant(position) is None for position in positions)
        if tensor.shape and (neighbours or RUNNING_TOTAL.search(tensor.name)):
            return Role("boundaries", extent)
        if len(tensor.shape) == 1 and _START.search(tensor.name):
            return Role("starts", extent)
        if tensor in self.lengths or _LENGTH.search(tensor.name):
            return Role("length", limit)
        slot = tensor in self.optional - self.never_negative and any(tensor in each for each in self.scatters.values())
        return Role("slot" if slot and tensor.dtype.kind == "int" else "index", limit, self.steps.get(tensor, 1))


def _traced(kernel: Kernel, scalars: Scalars) -> _Flow:
    flow = _Flow(kernel, scalars)
    for stmt in statements(kernel.body) if flow.element else ():
        flow.visit(stmt)
    return flow


def scatters_of(kernel: Kernel, scalars: Scalars) -> dict[Buffer, list[Buffer]]:
    """For each tensor, the tensors of indices that say where it is stored."""
    flow = _traced(kernel, scalars)
    plain = {tensor for tensor in flow.element if (flow.role(tensor) or Role("index", 0)).kind in ("index", "slot")}
    return {tensor: [each for each in sources if each in plain] for tensor, sources in flow.scatters.items()}


def roles_of(kernel: Kernel, scalars: Scalars) -> dict[Buffer, Role]:
    flow = _traced(kernel, scalars)
    roles = {tensor: role for tensor in flow.element if (role := flow.role(tensor))}
    # Starts and lengths that go together describe pieces of one axis, which must not overlap.
    for tensor, role in list(roles.items()):
        for other, partner in list(roles.items()):
            if role.kind == "starts" and other.shape == tensor.shape and partner.kind in ("length", "starts"):
                pieces = 1 if partner.kind == "starts" else max(1, *sizes_of(tensor.shape, scalars))
                whole = min(role.limit, partner.limit) if partner.kind == "starts" else role.limit
                roles[other] = Role(partner.kind, whole // pieces)
        if role.kind == "boundaries" and len(tensor.shape) == 1:
            for table in {table for at in flow.positions[tensor] for table in flow.sources(flow.resolve(at))}:
                if sizes_of(table.shape, scalars)[1:] == (2,):
                    roles[table] = Role("pairs", max(1, sizes_of(tensor.shape, scalars)[0] - 1))
    return roles
