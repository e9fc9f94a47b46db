"""Flags and barriers as each generation spells them."""

from collections.abc import Mapping

from tile_compiler.ascend.expressions import Expressions
from tile_compiler.ascend.instructions import Order
from tile_compiler.findings import Refusal
from tile_compiler.ir.expr import Expr, index
from tile_compiler.ir.statements import Block, Stmt
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.ascend.cores import pipes_named
from tile_compiler.ops.ascend.hardware import PIPE_OWNERS, Core, Pipe
from tile_compiler.ops.ascend.sync import Action, CrossFlag, Flag, PipeBarrier, Rendezvous, SyncAll

_EVENTS = 8
_SECOND_VECTOR_CORE = 16
_RENDEZVOUS_FLAG = 15
_NO_EVENT = {("S", "M"), ("S", "MTE1"), ("MTE1", "S"), ("S", "FIX"), ("MTE3", "FIX"), ("M", "MTE3"), ("MTE3", "M")}
"""Pairs of one core's pipes that have no flag."""
_SCOPES = {0: "inter", 1: "subblock", 2: "block", 4: "intra"}


class SyncText:
    def __init__(self, printer: Expressions, core: Core, programs: Mapping[Core, Block], vectors: int) -> None:
        self._print, self._core, self._vectors = printer, core, vectors
        self._flags = [stmt for stmt in statements(programs[core]) if isinstance(stmt, Flag)]
        self._meeting = {
            each for each, block in programs.items() if any(isinstance(s, SyncAll) for s in statements(block))
        }

    def lines(self, stmt: Stmt) -> list[str]:
        if foreign := [pipe for pipe in pipes_named(stmt) if PIPE_OWNERS.get(pipe, self._core) != self._core]:
            if isinstance(stmt, CrossFlag):
                raise Refusal(f"a cross-core flag on pipe {foreign[0]} of the {self._core} core is not supported")
            return []  # This core gives that pipe nothing to wait for.
        match stmt:
            case Flag():
                return [self._flag(stmt.action, stmt.source, stmt.target, stmt.event)]
            case Order():
                return self._order(stmt.source, stmt.target)
            case PipeBarrier():
                # The scalar pipe runs in order by itself.
                return [] if stmt.pipe == "S" else [self._barrier(stmt.pipe)]
            case CrossFlag():
                return [self._cross_flag(stmt)]
            case Rendezvous():
                return self._rendezvous()
        if "vector" not in self._meeting:
            raise Refusal("`T.sync_all` on cube cores alone is not supported")
        return [f"AscendC::SyncAll<{'false' if 'cube' in self._meeting else 'true'}>();"]

    def _barrier(self, pipe: Pipe) -> str:
        return f"asc_sync_pipe(PIPE_{pipe});" if self._print.is_950 else f"AscendC::PipeBarrier<PIPE_{pipe}>();"

    def _flag(self, action: Action, source: Pipe, target: Pipe, event: Expr) -> str:
        if (source, target) in _NO_EVENT or "ALL" in (source, target):
            raise Refusal(f"there is no flag from {source} to {target}")
        number = self._print.text(event)
        if self._print.is_950:
            return (
                f"asc_sync_{'notify' if action == 'set' else 'wait'}(PIPE_{source}, PIPE_{target}, event_t({number}));"
            )
        return f"AscendC::{action.title()}Flag<AscendC::HardEvent::{source}_{target}>({number});"

    def _order(self, source: Pipe, target: Pipe) -> list[str]:
        """Setting a flag that the user has set would hang the core, so ours take an id that they leave free."""
        taken = [flag.event % _EVENTS for flag in self._flags if (flag.source, flag.target) == (source, target)]
        free = [n for n in range(_EVENTS) if not any(event.lo <= n <= event.hi for event in taken)]
        if source == target or not free or (source, target) in _NO_EVENT:
            return [self._barrier(source if source == target else "ALL")]
        return [" ".join(self._flag(action, source, target, index(free[0])) for action in ("set", "wait"))]

    def _cross_flag(self, stmt: CrossFlag) -> str:
        flag = self._print.text(stmt.flag)
        if self._print.is_950:
            scope = _SCOPES[stmt.mode or 0]
            return f"asc_sync_{scope}_{'arrive' if stmt.action == 'set' else 'wait'}(PIPE_{stmt.pipe}, {flag});"
        if stmt.action == "wait":
            return f"AscendC::CrossCoreWaitFlag({flag});"
        return f"AscendC::CrossCoreSetFlag<{stmt.mode}, PIPE_{stmt.pipe}>({flag});"

    def _rendezvous(self) -> list[str]:
        partners = self._vectors if self._core == "cube" else 1
        flags = [_RENDEZVOUS_FLAG + _SECOND_VECTOR_CORE * number for number in range(partners)]
        calls = (" ".join(f"asc_sync_intra_{step}(PIPE_S, {flag});" for flag in flags) for step in ("arrive", "wait"))
        return [self._barrier("ALL"), *calls]
