"""Which loop, block and thread variables a value may depend on, through names and through memory."""

from tile_compiler.analysis.sites import Context, Survey, survey
from tile_compiler.facts import Facts
from tile_compiler.ir.arith import walk
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import Call, Expr, Load, Unknown, Var
from tile_compiler.ir.statements import Store

_PRIVATE = (Scope.LOCAL, Scope.VAR)


class Dependence:
    """Over-approximates: a variable that is left out has no effect on the value."""

    def __init__(self, found: Survey) -> None:
        self._survey = found
        self._all = frozenset(found.loops)
        self._per_thread = frozenset(var for var, loop in found.loops.items() if loop.kind in ("thread", "parallel"))
        self._known: dict[Expr, frozenset[Var]] = {}

    def of(self, node: Expr) -> frozenset[Var]:
        if node not in self._known:
            self._known[node] = self._trace(node)
        return self._known[node]

    def uniform(self, node: Expr) -> bool:
        """All threads of a block that evaluate it together get the same value."""
        return self._per_thread.isdisjoint(self.of(node))

    def is_plain(self, node: Expr) -> bool:
        """Nothing in it, such as a shuffle or an external call, can bring in the values of other threads."""
        return not any(_is_opaque(part) for part in walk(node, skip_pure=True))

    def converged(self, context: Context) -> bool:
        """All threads of a block get here together or not at all, so a barrier is safe."""
        return all(self.uniform(guard.condition) for guard in context.guards) and all(
            loop.kind != "parallel" and (isinstance(loop.extent, Unknown) or self.uniform(loop.extent))
            for loop in context.loops
        )

    def _trace(self, start: Expr) -> frozenset[Var]:
        found: set[Var] = set()
        seen: set[Var | Buffer] = set()
        pending = [start]
        while pending:
            node = pending.pop()
            for var in node.vars - seen:
                seen.add(var)
                if var in self._survey.lets:
                    pending.append(self._survey.lets[var].value)
                elif var in self._all:
                    found.add(var)
            for part in walk(node, skip_pure=True):
                if _is_opaque(part):
                    return self._all
                if isinstance(part, Load) and part.buffer.storage not in seen:
                    seen.add(part.buffer.storage)
                    pending += self._contents(part.buffer.storage)
        return frozenset(found)

    def _contents(self, storage: Buffer) -> list[Expr]:
        """What decides the buffer's contents. Threads agree on those of a buffer that they share."""
        inputs: list[Expr] = []
        for site in self._survey.by_storage.get(storage, ()):
            if site.mode == "read":
                continue
            context = site.context
            inputs += context.variables("serial")
            # Outside `T.Parallel`, each thread stores into its own copy of a fragment.
            by_each = isinstance(site.stmt, Store) and not context.parallel
            if storage.scope not in _PRIVATE and not (by_each and storage.scope is Scope.FRAGMENT):
                inputs += context.variables("block")
            elif by_each:
                inputs += site.stmt.expressions()
                inputs += [guard.condition for guard in context.guards]
                inputs += [loop.extent for loop in context.loops if not isinstance(loop.extent, Unknown)]
            else:
                inputs += [loop.var for loop in context.loops]
        return inputs


def _is_opaque(node: Expr) -> bool:
    return isinstance(node, Unknown) or (isinstance(node, Call) and not node.functional)


def dependence(facts: Facts) -> Dependence:
    return Dependence(facts.of(survey))
