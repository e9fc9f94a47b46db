"""Claims about a place in a kernel: proved, refuted by a point that is really reached, or unknown.

A proof may forget conditions, but a witness must meet them all. Two kinds cannot simply be evaluated:

- One that reads memory. Code is taken to run sometimes, so the condition is set aside if it cannot depend on the
  variables that the claim is about. Otherwise there is no witness.
- One that names a size given at launch, whose intended range we do not know. It is treated in the same way,
  unless it is a block's check against the end of a tensor, which a large enough tensor passes.
"""

from collections.abc import Iterator
from typing import NamedTuple

from tile_compiler.analysis.cells import unfold
from tile_compiler.analysis.dependence import dependence
from tile_compiler.analysis.sites import Context, Guard, Loop, Site, jump_condition, survey
from tile_compiler.analysis.solver import Box, Budget, Point, computable, solve
from tile_compiler.facts import Facts
from tile_compiler.ir.arith import all_of, any_of, binary, conjuncts, negate, substitute
from tile_compiler.ir.expr import FALSE, TRUE, Binary, Expr, Load, Select, Unknown, Var, terms_of
from tile_compiler.ir.statements import Assume, For
from tile_compiler.source import Origin

SOME = 2
"""Nobody writes a loop or a grid of run-time size for it always to have one iteration."""
_BOUNDED = 1 << 16
"""A loop with a run-time extent that stays below this has been capped by its author, with `T.min` or the like."""


class Path(NamedTuple):
    """What it takes to reach a statement."""

    conditions: list[Expr]
    box: Box
    opaque: list[Expr]
    """The conditions and extents that cannot be evaluated."""


def known_conditions(facts: Facts, context: Context) -> list[Expr]:
    """What is certainly true here, as far as it can be evaluated."""
    conditions = [guard.condition for guard in context.guards]
    conditions += [binary("lt", loop.var, loop.extent) for loop in context.loops if loop.extent.lo <= loop.var.hi]
    return [known for condition in conditions if computable(known := unfold(facts, condition))]


def holds(facts: Facts, context: Context, claim: Expr, budget: Budget | None = None) -> bool:
    """True if the claim is proved wherever the context is reached."""
    doubt = negate(unfold(facts, claim))
    return doubt is FALSE or solve([doubt, *known_conditions(facts, context)], budget=budget).impossible


def find(
    facts: Facts, context: Context, goal: Expr, budget: Budget | None = None, free: frozenset[Var] = frozenset()
) -> Point | None:
    """A point that is reached, and at which the goal is true. The `free` variables may take any of their values."""
    goal = unfold(facts, goal)
    if goal is FALSE or not decidable(facts, goal, free):
        return None
    if any(isinstance(guard.condition, Unknown) for guard in context.guards):
        return None  # It may be off at compile time.
    path = path_to(facts, context)
    about = linked(goal.vars, path.conditions)
    if any(about & facts.of(dependence).of(node) for node in path.opaque):
        return None
    if about & context.variables("thread") and about & context.variables("parallel"):
        return None  # Which thread runs an iteration is the layout's choice.
    return solve([goal, *path.conditions], path.box, budget=budget).point


def decidable(facts: Facts, node: Expr, free: frozenset[Var] = frozenset()) -> bool:
    """It can be evaluated from loop, block and thread variables alone, and the `free` ones."""
    return node.vars - free <= facts.of(survey).loops.keys() and computable(node)


def linked(variables: frozenset[Var], conditions: list[Expr]) -> frozenset[Var]:
    """The variables, and those that conditions tie to them."""
    while more := [c.vars for c in conditions if c.vars & variables and not c.vars <= variables]:
        variables = variables.union(*more)
    return variables


def path_to(facts: Facts, context: Context, trips: int = 1) -> Path:
    """A loop whose extent is known only at run time is taken to make `trips` iterations, and such a grid two."""
    found = facts.of(survey)
    blocks = context.variables("block")
    path = Path([], {}, [])

    def checks_a_tile(node: Expr) -> bool:
        return bool(node.vars & blocks) and node.vars.isdisjoint(found.lets) and computable(node)

    for loop in context.loops:
        var = loop.var
        if loop.extent.lo <= var.hi:
            extent = unfold(facts, loop.extent)
            capped = decidable(facts, extent) or (var.hi < _BOUNDED and checks_a_tile(extent))
            if not capped:
                path.box[var] = var.lo, min(var.hi, max(SOME if loop.kind == "block" else trips, extent.lo) - 1)
            if capped or (loop.kind == "block" and extent.vars.isdisjoint(found.lets) and computable(extent)):
                path.conditions.append(binary("lt", var, extent))
            elif extent.lo < 1:
                path.opaque.append(extent)
        if found.jumps and loop.kind == "serial":
            _limit_to_unbroken(facts, loop, path)
    for guard in context.guards:
        condition = unfold(facts, guard.condition)
        assumed = isinstance(guard.stmt, Assume) and condition.vars.isdisjoint(found.lets) and computable(condition)
        usable = assumed or decidable(facts, condition) or checks_a_tile(condition)
        (path.conditions if usable else path.opaque).append(condition)
    return path


def _limit_to_unbroken(facts: Facts, loop: Loop, path: Path) -> None:
    """Keeps to iterations that no earlier one can have prevented by leaving the loop."""
    leaves = unfold(facts, jump_condition(loop.stmt.blocks()[0], ("break", "return")))
    if leaves is FALSE:
        return
    if isinstance(loop.stmt, For) and decidable(facts, leaves) and _stays_true(leaves, loop.var):
        earlier = substitute(leaves, {loop.var: loop.var - 1})
        path.conditions.append(any_of((binary("eq", loop.var, 0), negate(earlier))))
    else:
        path.box[loop.var] = 0, 0


def _stays_true(condition: Expr, var: Var) -> bool:
    """Once true, it is true for every greater value of the variable."""
    if not isinstance(condition, Binary) or condition.op not in ("lt", "le"):
        return var not in condition.vars
    terms = terms_of(condition.b - condition.a)[0]
    return all(var not in atom.vars or (atom is var and scale > 0) for atom, scale in terms)


def context_of(site: Site) -> Context:
    """The site's context, with the conditions within its own statement: `T.if_then_else`, `and`, `or`."""
    if not isinstance(site.part, Load):
        return site.context
    done: dict[Expr, Expr] = {site.part: TRUE}

    def when_evaluated(node: Expr) -> Expr:
        if node.pure:
            return FALSE
        if node not in done:
            uses = [(condition, when_evaluated(operand)) for condition, operand in _lazy_operands(node)]
            done[node] = any_of([all_of(use) for use in uses if use[1] is not FALSE])
        return done[node]

    condition = any_of(map(when_evaluated, site.stmt.expressions()))
    guards = () if condition is FALSE else tuple(Guard(part, site.stmt) for part in conjuncts(condition))
    return site.context._replace(guards=site.context.guards + guards)


def _lazy_operands(node: Expr) -> Iterator[tuple[Expr, Expr]]:
    """Each operand, after the condition under which it is evaluated."""
    if isinstance(node, Select):
        yield from ((TRUE, node.condition), (node.condition, node.then), (negate(node.condition), node.otherwise))
    elif isinstance(node, Binary) and node.op in ("and", "or"):
        yield from ((TRUE, node.a), (node.a if node.op == "and" else negate(node.a), node.b))
    else:
        yield from ((TRUE, operand) for operand in node.operands)


def evidence(site: Site) -> list[Origin]:
    """The places whose sampled values a witness for this site rests on."""
    context = site.context
    statements = (site.stmt, *context.parents, *(guard.stmt for guard in context.guards))
    return [site.buffer.origin, *(stmt.origin for stmt in statements)]
