"""The ways of indexing a fragment for which TileLang has no layout, whatever else the kernel does."""

from tile_compiler.analysis.solver import solve
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.arith import binary
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import constant
from tile_compiler.ir.printer import show_all, show_shape
from tile_compiler.ir.statements import For, Store
from tile_compiler.layout.inference import Inference
from tile_compiler.layout.obstacles import Obstacle
from tile_compiler.layout.problem import Spread, Use
from tile_compiler.ops.fill import Fill
from tile_compiler.ops.reduce import Reduce
from tile_compiler.rules._layouts import shown

_THROUGH_SHARED = "or allocate it with `T.alloc_shared`"


def indexing_mistakes(inference: Inference) -> dict[Buffer, Finding]:
    """The first for each fragment."""
    found: dict[Buffer, Finding] = {}
    problem = inference.problem
    for spread in problem.spreads:
        touched = (access.region.buffer.scope for _, accesses in spread.body for access in accesses)
        if spread.is_fill or Scope.TMEM in touched:
            continue
        uses = [use for use in spread.uses if use.storage not in problem.reducers and problem.is_live(use)]
        for number, use in enumerate(uses):
            if spread.result:
                report = _only_filled(inference, use)
            else:
                report = _two_ways(inference, spread, uses[:number], use) or _constant(inference, use)
            if report:
                found.setdefault(use.storage, report)
    for use, owner in problem.floating:
        if owner is use.stmt and _runs_as_a_loop(inference, use) and (report := _constant_report(use)):
            found.setdefault(use.storage, report)
    return found


def obstacle_message(spread: Spread, use: Use, obstacle: Obstacle) -> str:
    access, storage = shown(spread, use), use.storage
    advice = f"Copy `{storage.name}` to shared memory and index it there"
    if obstacle.kind == "strided":
        return (
            f"{access} skips elements from one step of the `T.Parallel` loop to the next, and TileLang cannot derive a "
            f"layout from that. Index the fragment by the loop's variables themselves, giving it another axis if need "
            f"be, {_THROUGH_SHARED}."
        )
    if obstacle.kind == "permuted":
        return f"{access} reorders the elements of a fragment, and TileLang cannot derive a layout from that. {advice}."
    if obstacle.kind == "gathered":
        return f"{access} picks its element at run time, and a thread can reach only its own registers. {advice}."
    if obstacle.kind == "diagonal":
        return (
            f"{access} walks a diagonal, whose threads TileLang cannot work out. Loop over both axes, and test that "
            "the two indices are equal."
        )
    (stray,) = obstacle.shown
    if obstacle.kind == "truncated":
        return (
            f"This covers only {'x'.join(map(str, spread.shape))} of the {show_shape(storage.shape)} `{storage.name}`. "
            f"TileLang then lays out just that part, and loses the rest, such as {stray.named(storage)}. Loop over the "
            "whole fragment with a condition in the body, or give the part a fragment of its own."
        )
    if obstacle.kind == "displaced":
        return (
            f"{access} reaches across threads, which TileLang cannot do in a fragment: {stray.describe(storage)}. "
            f"{advice}."
        )
    return (
        f"{access} is a part that only scattered threads hold ({stray.named(storage)} is in thread {stray.owner}), and "
        f"TileLang cannot run a loop on just those. {advice}, or give the part a fragment of its own."
    )


def _shown(use: Use) -> str:
    return f"`{use.region.buffer.name}[{show_all(use.region.starts)}]`"


def _only_filled(inference: Inference, use: Use) -> Finding | None:
    """A fill or a reduction takes its fragment's layout as it finds it."""
    storage, found = use.storage, inference.problem.survey
    unplaced = all(isinstance(site.stmt, Fill | Reduce) for site in found.by_storage[storage])
    users = inference.forced.users[storage]
    if not unplaced or any(user.result and user.result.storage is storage for user in users):
        return None
    if storage in inference.forced.fragments or not inference.is_known(users[0]):
        return None
    return finding(
        "layout-conflict",
        use.origin,
        f"`{storage.name}` is only filled and reduced, and neither gives it a layout, so TileLang stops. Set its "
        "values in a `T.Parallel` loop or with `T.copy`.",
        because=[branch.origin for branch in inference.kernel.inactive],
    )


def _two_ways(inference: Inference, spread: Spread, earlier: list[Use], use: Use) -> Finding | None:
    resolve = inference.problem.survey.resolve
    for other in earlier:
        if other.region.buffer is not use.region.buffer or other.region.starts == use.region.starts:
            continue
        pairs = [(resolve(a), resolve(b)) for a, b in zip(other.region.starts, use.region.starts, strict=True)]
        if any(solve([binary("ne", a, b)]).point is not None for a, b in pairs):
            return finding(
                "layout-conflict",
                use.origin,
                f"One `T.Parallel` loop indexes a fragment as both {_shown(other)} and {_shown(use)}, and TileLang can "
                f"lay it out for only one of them. Use a loop for each, {_THROUGH_SHARED}.",
                related=[(other.origin, "the other access"), (spread.stmt.origin, "in this loop")],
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
        f"TileLang takes no constant but 0 as an index of a fragment here, so it has no layout for {_shown(use)}. "
        f"Use a fragment for each such part, {_THROUGH_SHARED}.",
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
