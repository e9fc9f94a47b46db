"""Replays TileLang's own free step, for rules that must know what it will choose.

Our search is free to do better: it pads, and prefers a layout under which a careless update comes out right. TileLang
starts from each loop in turn, never pads, and keeps the attempt that spills least and then has the fewest registers.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

from tile_compiler.facts import Facts
from tile_compiler.ir.arith import walk
from tile_compiler.ir.expr import Call
from tile_compiler.ir.statements import Parallel
from tile_compiler.layout.algebra import Layout
from tile_compiler.layout.derive import has_static_slots, toward_loop
from tile_compiler.layout.inference import Inference, inferences
from tile_compiler.layout.partition import halvings
from tile_compiler.layout.problem import Spread
from tile_compiler.layout.propagation import Solution, covers, reduction_plan
from tile_compiler.layout.search import uses_of


def predictions(inference: Inference, spread: Spread) -> list[Solution | None]:
    """What TileLang may choose for the loops tied to this one. None stands for finding no layout.

    There are several only if the loops call functions, which can narrow their vectors in ways we do not follow.
    """
    group = [member for member in inference.connected(spread) if not member.is_fill or member is spread]
    calling = [member for member in group if _calls(member)]
    found = []
    for cap in halvings(max(map(inference.widest, calling), default=1)):
        widths = {member: min(inference.widest(member), cap) for member in calling}
        attempts = (_attempt(inference, root, group, widths) for root in group)
        found.append(min(filter(None, attempts), key=lambda solution: _cost(solution, group), default=None))
    return found


def predicted_layout(facts: Facts, loop: Parallel) -> Layout | None:
    """Which threads TileLang gives the loop's iterations to, if that is known."""
    for inference in facts.of(inferences):
        for spread in inference.problem.spreads:
            if spread.stmt is loop:
                return certain_layout(inference, spread)
    return None


def certain_layout(inference: Inference, spread: Spread) -> Layout | None:
    if spread in inference.solution.fixed:
        return inference.solution.layouts[spread]
    if spread.dynamic or not inference.is_known(spread):
        return None
    layouts = {solution and solution.layouts.get(spread) for solution in predictions(inference, spread)}
    return layouts.pop() if len(layouts) == 1 else None


def _calls(spread: Spread) -> bool:
    nodes = (node for stmt, _ in spread.body for each in stmt.expressions() for node in walk(each, skip_pure=True))
    return any(isinstance(node, Call) for node in nodes)


def _attempt(inference: Inference, root: Spread, group: Sequence[Spread], widths: dict[Spread, int]) -> Solution | None:
    solution = inference.forced.copy()
    for start in (root, *group):
        queue = deque([start])
        while queue:
            spread = queue.popleft()
            if spread in solution.layouts or spread not in group:
                continue
            source = solution.source(spread)
            if spread.result and not source:
                continue
            layout = solution.follow(spread, source) if source else _chosen(inference, solution, spread, widths)
            if not layout or not _fits(solution, spread, layout):
                return None
            for storage in solution.assign(spread, layout, source, certain=False):
                queue.extendleft(user for user in solution.users[storage] if user not in queue)
    complete = all(use.storage in solution.fragments for spread in group for use in uses_of(spread))
    return solution if complete and all(spread in solution.layouts for spread in group) else None


def _fits(solution: Solution, spread: Spread, layout: Layout) -> bool:
    """Only fragments that already have a layout are checked, which is how a careless update gets through."""
    if not all(covers(held.layout, layout, use, spread.threads) for use, held in solution.known(spread.uses)):
        return False
    for _, output in solution.known([spread.result] if spread.result else []):
        plan = reduction_plan(spread, layout, output.layout)
        return bool(plan and plan[1])
    return True


def _spills(solution: Solution, spread: Spread, layout: Layout) -> int:
    return sum(not has_static_slots(held.layout, layout, use.pattern) for use, held in solution.known(spread.uses))


def _chosen(inference: Inference, solution: Solution, spread: Spread, widths: dict[Spread, int]) -> Layout:
    """Its usual partition, unless following a copied fragment is the only way, or the only way without spilling."""
    options = [inference.search.usual(spread, widths.get(spread))]
    reads = [(use, held) for use, held in solution.known(spread.uses) if any(at.vars for at in use.pattern)]
    if reads:
        use, held = max(reads, key=lambda read: len(read[0].pattern))
        options += filter(None, [toward_loop(held.layout, use.pattern, spread.shape, spread.threads)])
    return min(options, key=lambda layout: (not _fits(solution, spread, layout), _spills(solution, spread, layout) > 0))


def _cost(solution: Solution, group: Sequence[Spread]) -> tuple[int, int]:
    spills = sum(_spills(solution, spread, solution.layouts[spread]) for spread in group)
    return spills, sum(fragment.layout.slot_count for fragment in solution.fragments.values())
