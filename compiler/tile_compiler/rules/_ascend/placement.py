"""Whether a statement's buffers are in memories that its core, or its DMA, can reach."""

from collections.abc import Iterator

from tile_compiler.analysis.sites import Site, survey
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.expr import Load
from tile_compiler.ir.statements import Op, Opaque, Stmt
from tile_compiler.ops.ascend.cores import is_vector_function, moved, stated_core
from tile_compiler.ops.ascend.debug import DebugOutput
from tile_compiler.ops.ascend.hardware import OWNERS, PATHS, Core, is_950
from tile_compiler.ops.ascend.transfer import Delivery
from tile_compiler.ops.ascend.vector import VectorOp
from tile_compiler.ops.debug import Print
from tile_compiler.ops.fill import Fill
from tile_compiler.ops.gemm import Gemm
from tile_compiler.ops.intrinsic import Intrinsic
from tile_compiler.ops.reduce import Reduce

_SCOPES = {"cube": ('T.Scope("C")', "T.Cube()"), "vector": ('T.Scope("V")', "T.Vector()")}


def _memory(scope: Scope) -> str:
    return "global memory" if scope is Scope.GLOBAL else scope.value


def missing_paths(facts: Facts) -> Iterator[Finding]:
    for stmt in facts.of(survey).contexts:
        if not (sides := moved(stmt)):
            continue
        source, target = (side.buffer for side in sides)
        path = source.scope, target.scope
        # On 950 a copy within global memory is an ordinary loop.
        memories = [scope for scope in path if scope in OWNERS or (scope is Scope.GLOBAL and path[0] != path[1])]
        both_global = path == (Scope.GLOBAL, Scope.GLOBAL) and not is_950(facts.kernel)
        if path in PATHS or (len(memories) < 2 and not both_global):
            continue
        between = [via for start, via in PATHS if start is source.scope and (via, target.scope) in PATHS]
        exits = " and ".join(_memory(end) for start, end in PATHS if start is source.scope) or "nowhere"
        advice = (
            f"Copy it through {_memory(between[0])}" if between else f"From {_memory(path[0])} data moves to {exits}"
        )
        yield finding(
            "ascend-copy-path",
            stmt.origin,
            f"`{source.name}` is in {_memory(path[0])} and `{target.name}` is in {_memory(path[1])}, and no DMA "
            f"moves data that way. {advice}.",
            any_size=True,
        )


def _native_core(stmt: Stmt) -> Core | None:
    on_vector = isinstance(stmt, VectorOp | Reduce) or (isinstance(stmt, Fill) and stmt.name == "T.tile.fill")
    return "cube" if isinstance(stmt, Gemm) else "vector" if on_vector else None


def misplaced(facts: Facts) -> Iterator[Finding]:
    found, newer = facts.of(survey), is_950(facts.kernel)
    for stmt, sites in found.by_statement.items():
        if isinstance(stmt, Opaque | Intrinsic | Delivery | Print | DebugOutput):
            continue
        parents, native = found.contexts[stmt].parents, _native_core(stmt)
        stated = "vector" if any(map(is_vector_function, parents)) else stated_core(parents)
        sides = moved(stmt)
        # A transfer is its sender's, wherever it writes.
        own = [site for site in sites if not (sides and site.mode != "read" and sides[0].buffer.scope in OWNERS)]
        if newer and native == "vector":
            native = None  # Within a vector function, threads also reduce what is in global memory.
        if native and (foreign := _foreign(own, native)):
            advice = "L1" if native == "cube" else "UB"
            yield _unreachable(foreign, native, f"Bring the data into {advice} first")
        elif native and (problem := _out_of_reach(stmt, own)):
            yield finding("ascend-wrong-core", stmt.origin, problem, any_size=True)
        elif stated and (foreign := _foreign(own, stated)):
            advice = f"Move this statement into `with {_SCOPES[OWNERS[foreign.buffer.scope]][newer]}:`"
            yield _unreachable(foreign, stated, advice)


def _out_of_reach(stmt: Stmt, sites: list[Site]) -> str | None:
    """An operand in global memory, or in another of the cube core's memories than the instruction takes."""
    assert isinstance(stmt, Op)
    if isinstance(stmt, Gemm):
        wanted = [(stmt.a.buffer, [Scope.L1, Scope.L0A]), (stmt.b.buffer, [Scope.L1, Scope.L0B])]
        wanted += [(stmt.c.buffer, [Scope.L0C])]
    else:
        wanted = [(site.buffer, [Scope.UB]) for site in sites if not isinstance(site.part, Load)]
    for buffer, scopes in wanted:
        if buffer.scope not in scopes and (buffer.scope in OWNERS or buffer.scope is Scope.GLOBAL):
            names = " or ".join(scope.value for scope in scopes)
            return (
                f"`{buffer.name}` is in {_memory(buffer.scope)}, but `{stmt.name}` takes this operand in {names}. "
                "Use a tile there, and move the data with `T.copy`."
            )
    return None


def _foreign(sites: list[Site], core: Core) -> Site | None:
    return next((site for site in sites if OWNERS.get(site.buffer.scope, core) != core), None)


def _unreachable(site: Site, core: Core, advice: str) -> Finding:
    buffer = site.buffer
    subject = f"`{site.stmt.name}`" if isinstance(site.stmt, Op) else "This statement"
    return finding(
        "ascend-wrong-core",
        site.stmt.origin,
        f"{subject} runs on the {core} core here, but `{buffer.name}` is in {buffer.scope.value}, which only the "
        f"{OWNERS[buffer.scope]} core has. {advice}.",
        any_size=True,
    )
