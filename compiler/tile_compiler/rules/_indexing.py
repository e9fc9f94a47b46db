"""The ways of indexing a fragment for which TileLang has no layout, whatever else the kernel does."""

from collections.abc import Iterator

from tile_compiler.analysis.solver import solve
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.arith import binary
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import Var, constant, terms_of
from tile_compiler.ir.printer import show_all
from tile_compiler.ir.statements import For, Parallel, Store
from tile_compiler.layout.inference import Inference
from tile_compiler.layout.problem import Spread, Use
from tile_compiler.rules._layouts import is_live

_THROUGH_SHARED = "or allocate it with `T.alloc_shared`"


def indexing_mistakes(inference: Inference) -> Iterator[tuple[Buffer, Finding]]:
    """The first for each fragment."""
    found: dict[Buffer, Finding] = {}
    for spread in inference.problem.spreads:
        touched = (access.region.buffer.scope for _, accesses in spread.body for access in accesses)
        if not isinstance(spread.stmt, Parallel) or spread.is_fill or Scope.TMEM in touched:
            continue
        uses = [use for use in spread.uses if use.storage not in inference.problem.reducers and is_live(inference, use)]
        for number, use in enumerate(uses):
            report = (
                _two_ways(inference, uses[:number], use)
                or _constant(inference, use)
                or _strided(inference, spread, use)
            )
            if report:
                found.setdefault(use.storage, report)
    for use, owner in inference.problem.floating:
        if owner is use.stmt and _runs_as_a_loop(inference, use) and (report := _constant_report(use)):
            found.setdefault(use.storage, report)
    return iter(found.items())


def _shown(use: Use) -> str:
    return f"`{use.region.buffer.name}[{show_all(use.region.starts)}]`"


def _two_ways(inference: Inference, earlier: list[Use], use: Use) -> Finding | None:
    resolve = inference.problem.survey.resolve
    for other in earlier:
        if other.region.buffer is not use.region.buffer or other.region.starts == use.region.starts:
            continue
        pairs = [(resolve(a), resolve(b)) for a, b in zip(other.region.starts, use.region.starts, strict=True)]
        if any(solve([binary("ne", a, b)]).point is not None for a, b in pairs):
            return finding(
                "layout-conflict",
                use.origin,
                f"one `T.Parallel` loop indexes a fragment as both {_shown(other)} and {_shown(use)}, and TileLang can "
                f"lay it out for only one of them; use a loop for each, {_THROUGH_SHARED}",
                related=[(other.origin, "the other access")],
            )
    return None


def _constant(inference: Inference, use: Use) -> Finding | None:
    """Once a fragment has a layout, TileLang looks no further than its first index that is not a constant."""
    indices = [constant(at) for at in use.region.starts]
    leading = indices[: indices.index(None)] if None in indices else indices
    unplaced = use.storage not in inference.given.fragments and use.storage not in inference.problem.foreign
    return _constant_report(use) if any(leading) or unplaced else None


def _constant_report(use: Use) -> Finding | None:
    if not any(at.lo == at.hi > 0 for at in use.region.starts) or any(n.hi > 1 for n in use.region.extents):
        return None
    return finding(
        "layout-conflict",
        use.origin,
        f"TileLang takes no constant but 0 as an index of a fragment here, so it has no layout for {_shown(use)}; "
        f"use a fragment for each such part, {_THROUGH_SHARED}",
    )


def _runs_as_a_loop(inference: Inference, use: Use) -> bool:
    """TileLang wraps a store that names no block or thread index in a `T.Parallel` loop of one iteration."""
    found, launch, stmt = inference.problem.survey, inference.launch, use.stmt
    if not isinstance(stmt, Store) or use.storage in inference.problem.reducers:
        return False
    if any(isinstance(parent, For) and parent.kind == "pipelined" for parent in found.contexts[stmt].parents):
        return False
    # An index of a grid of one is 0 to us, and so can hide in the store's own indices.
    named = {var for node in stmt.expressions() for var in node.vars}
    hidden = any(extent.hi == 1 for extent in launch.grid) and any(
        site.buffer.scope is Scope.GLOBAL for site in found.by_statement[stmt]
    )
    return not hidden and named.isdisjoint((*launch.block_vars, *launch.thread_vars))


def _strided(inference: Inference, spread: Spread, use: Use) -> Finding | None:
    """TileLang cannot turn such an index around to derive the fragment's layout from the loop's."""
    assert isinstance(spread.stmt, Parallel)
    for at in map(inference.problem.survey.resolve, use.region.starts):
        steps = [(atom, scale) for atom, scale in terms_of(at)[0] if not atom.vars.isdisjoint(spread.stmt.vars)]
        plain = len(steps) == 1 and isinstance(steps[0][0], Var) and steps[0][1] > 1
        if plain and not spread.dynamic and inference.is_free(spread):
            return finding(
                "layout-conflict",
                use.origin,
                f"{_shown(use)} moves {steps[0][1]} elements for each step of the `T.Parallel` loop, and TileLang "
                "cannot derive a layout from that; index the fragment by the loop's variables themselves, giving it "
                f"another axis if need be, {_THROUGH_SHARED}",
                because=[spread.stmt.origin],
            )
    return None
