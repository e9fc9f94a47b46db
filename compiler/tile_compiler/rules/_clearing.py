"""Accumulators, and where to clear one."""

from tile_compiler.analysis.dependence import dependence
from tile_compiler.analysis.sites import Site, inactive_uses, survey
from tile_compiler.facts import Facts
from tile_compiler.findings import Edit, Fix
from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.expr import Binary, Cast, Expr, Sum
from tile_compiler.ir.statements import For, If, Launch, Parallel, Stmt, Store, While
from tile_compiler.ops.atomic import Atomic, AtomicTile
from tile_compiler.ops.gemm import Gemm
from tile_compiler.ops.reduce import Reduce
from tile_compiler.ops.reducer import DeclareReducer
from tile_compiler.rules._text import dialect_prefix, statements_around, switched_off
from tile_compiler.source import Span

_MAX_TERM = 50


def updates(facts: Facts, site: Site) -> bool:
    """Its statement both reads and writes the region."""
    modes = {other.mode for other in facts.of(survey).by_statement[site.stmt] if other.region == site.region}
    return modes != {"read"} and modes != {"write"}


def adds(facts: Facts, read: Site) -> bool:
    """It is the running total of a sum, for which zero is the right start."""
    if not updates(facts, read):
        return False
    match stmt := read.stmt:
        case Store():
            return _sums(stmt.value, read.part, top=True) or _rescales(facts, read)
        case Atomic() | AtomicTile():
            return stmt.kind == "add"
        case Reduce():
            return stmt.kind in ("sum", "abssum")
    return isinstance(stmt, Gemm)


def _sums(value: Expr, old: object, top: bool = False) -> bool:
    if isinstance(value, Cast):
        return _sums(value.value, old, top)
    if isinstance(value, Sum) or (isinstance(value, Binary) and value.op in ("add", "sub")):
        return any(_sums(operand, old) for operand in value.operands if operand.size < _MAX_TERM)
    scaled = isinstance(value, Binary) and value.op == "mul" and old in value.operands
    return not top and (value is old or scaled)


def _rescales(facts: Facts, read: Site) -> bool:
    """As attention does to its output, just before the next product is added."""
    sites = facts.of(survey).by_storage[read.buffer.storage]
    following = next((site for site in sites if site.position > read.position), None)
    return following is not None and isinstance(following.stmt, Gemm) and following.part == "C"


def clear_before(facts: Facts, read: Site) -> Fix | None:
    """Inserts `T.clear` in front of the loops and branches in which the buffer is only accumulated into."""
    found, buffer = facts.of(survey), read.buffer.storage
    if facts.kernel.target.family.startswith("ascend") or buffer.scope is Scope.TMEM or not adds(facts, read):
        return None
    if any(
        isinstance(stmt, DeclareReducer) and stmt.buffer is buffer and not stmt.replication for stmt in found.contexts
    ):
        return None
    # Other arguments may load a starting value there, which a clear would wipe out.
    if switched_off(inactive_uses(facts, buffer), before=read.stmt.origin):
        return None
    sites, declared = found.by_storage[buffer], found.contexts[found.allocations[buffer]].parents
    anchor: Stmt = read.stmt
    for parent in reversed(read.context.parents[len(declared) :]):
        used = any(parent in site.context.parents and not updates(facts, site) for site in sites)
        if used and buffer.scope is Scope.LOCAL and found.contexts[anchor].parallel:
            return None  # It starts afresh in each iteration of `T.Parallel`, where no tile operation can stand.
        if isinstance(parent, Launch) or (used and not found.contexts[anchor].parallel):
            break
        # A fragment belongs to the threads that a branch picks.
        picks = isinstance(parent, If) and not facts.of(dependence).uniform(parent.condition)
        if isinstance(parent, For | While | Parallel | If) and not (picks and buffer.scope is Scope.FRAGMENT):
            anchor = parent
    # The buffer's name means something only in the function that allocates it.
    depth = len(buffer.origin.calls)
    span = (*anchor.origin.calls, anchor.origin.span)[min(depth, len(anchor.origin.calls))]
    prefix = dialect_prefix(facts, buffer.origin)
    line = statements_around(facts, span)[-1]
    indent = facts.lines(span.path)[line.line - 1][: line.column - 1]
    if (
        line.keyword in ("elif", "else")
        or not prefix
        or anchor.origin.calls[:depth] != buffer.origin.calls
        or indent.strip()
    ):
        return None
    start = Span(span.path, line.line, line.column, line.line, line.column)
    # With a macro called in a loop, or a total that is used as it grows, the place is a guess.
    loops = [each.stmt for each in read.context.loops if each.kind == "serial" and each.stmt not in declared]
    certain = anchor.origin.calls == buffer.origin.calls and all(
        found.positions[loop] >= found.positions[anchor] for loop in loops
    )
    call = f"{prefix}clear({buffer.name})"
    return Fix(f"Insert `{call}`", (Edit(start, f"{call}\n{indent}"),), safe=certain)
