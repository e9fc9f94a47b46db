"""What the rules about fragment layouts share: proofs that two layouts disagree, and the places to show."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tile_compiler.analysis.sites import Site, survey
from tile_compiler.analysis.solver import Point, value_at
from tile_compiler.facts import Facts
from tile_compiler.ir.arith import all_of, counter, negate, substitute
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import Expr
from tile_compiler.ir.printer import show_shape
from tile_compiler.ir.statements import For, Let, Stmt
from tile_compiler.ir.traverse import statements
from tile_compiler.layout.algebra import Layout
from tile_compiler.layout.derive import AXES, THREAD, identity
from tile_compiler.layout.inference import Inference, inferences
from tile_compiler.layout.problem import Use
from tile_compiler.layout.propagation import Conflict, reduction_plan
from tile_compiler.source import Origin

_ODD_FACTORS = (1, 3, 5, 7)
_FIXED_BY = {
    "gemm": "this GEMM fixes the layout of `{}`",
    "annotation": "the layout of `{}` is given here",
    "thread-level access": "this access outside `T.Parallel` makes every thread hold all of `{}`",
    "constant index": "this constant index makes every thread hold all of `{}`",
    "propagated": "`{}` takes its layout here",
    "chosen": "`{}` takes the layout of this loop",
}


class Stray(NamedTuple):
    """A thread that needs an element which another one holds."""

    thread: int
    element: tuple[int, ...]
    owner: int

    def describe(self, storage: Buffer) -> str:
        element = ", ".join(map(str, self.element))
        return f"thread {self.thread} needs `{storage.name}[{element}]`, which thread {self.owner} holds"


def with_fragments(facts: Facts) -> list[Inference]:
    """Skips the inference for a kernel that has no fragment."""
    scopes = (storage.scope for storage in facts.of(survey).by_storage)
    return facts.of(inferences) if Scope.FRAGMENT in scopes else []


def lineage(inference: Inference, storage: Buffer | None) -> list[Buffer]:
    """A fragment, then the one it got its layout from, and so on."""
    chain = []
    while storage:
        chain.append(storage)
        storage = inference.result.fragments[storage].source
    return chain


def fixed_at(inference: Inference, storage: Buffer) -> list[tuple[Origin, str]]:
    """Where a fragment's layout was first fixed and, if it came from another fragment, where it arrived."""
    chain = lineage(inference, storage)
    found = [(each, inference.result.fragments[each]) for each in dict.fromkeys((chain[-1], storage))]
    return [(fragment.origin, _FIXED_BY[fragment.reason].format(each.name)) for each, fragment in found]


def sizes_at(inference: Inference, buffers: Iterable[Buffer]) -> list[tuple[Origin, str]]:
    """Where the shapes and the thread count come from."""
    places = [(b.origin, f"`{b.name}` is {show_shape(b.shape)}") for b in dict.fromkeys(buffers)]
    return [*places, (inference.launch.origin.at("threads"), f"the block has {len(inference.problem.block)} threads")]


def layout_evidence(inference: Inference, storage: Buffer) -> list[Origin]:
    chain = lineage(inference, storage)
    return [inference.launch.origin, *(o for b in chain for o in (b.origin, inference.result.fragments[b].origin))]


def stray_at(layout: Layout, coordinates: tuple[Expr, ...], thread: Expr, point: Point) -> Stray:
    element = tuple(value_at(coordinate, point) or 0 for coordinate in coordinates)
    return Stray(value_at(thread, point) or 0, element, layout.owner(element).lo)


def probe(goal: Expr) -> Point | None:
    """A point where a claim about digits is true. Two sums of digits that differ do so at one digit's first step."""
    points: list[Point] = [{}]
    for var in sorted(goal.vars, key=lambda var: var.order):
        steps = {odd << shift for odd in _ODD_FACTORS for shift in range(min(var.hi, 1 << 20).bit_length())}
        points += [{var: var.lo + step} for step in sorted(steps) if var.lo >= 0 and var.lo + step <= var.hi]
    return next((point for point in points if value_at(goal, point)), None)


def find_stray(loop: Layout, held: Layout, pattern: tuple[Expr, ...]) -> Stray | None:
    """A witness that `held` does not serve the loop."""
    if loop.first != held.first:
        return None
    thread = counter("thread", loop.thread_count, loop.first)
    iteration = loop.coordinates(thread, counter("slot", loop.slot_count))
    values = {**dict(zip(AXES, iteration, strict=False)), THREAD: thread}
    coordinates = tuple(substitute(coordinate, values) for coordinate in pattern)
    for claim in (held.holds(thread, coordinates), held.includes(thread)):
        if (point := probe(all_of((negate(claim), loop.inside(iteration))))) is not None:
            return stray_at(held, coordinates, thread, point)
    return None


def proved_conflicts(inference: Inference) -> Iterator[tuple[Conflict, Buffer, Stray]]:
    """Each with the fragment that its witness is an element of."""
    fragments = inference.result.fragments
    for conflict in inference.solution.conflicts:
        spread, layout, source, use = conflict
        if not use.exact or (source and not source.exact) or not is_live(inference, use):
            continue
        held = fragments[use.storage].layout
        if use is spread.result:
            plan = reduction_plan(spread, layout, None)
            assert plan
            stray = _unreduced(plan[0].partial, held)
        else:
            stray = find_stray(layout, held, use.pattern)
            if not stray and use.writes and use.pattern == identity(layout.shape) and held.shape == layout.shape:
                stray = find_stray(held, layout, use.pattern)
        if stray:
            yield conflict, use.storage, stray


def _unreduced(partial: Layout, output: Layout) -> Stray | None:
    """A thread that holds an element of a reduction's output, and has no part in computing it."""
    if partial.padded != partial.shape or output.padded != output.shape:
        return None
    return find_stray(output, partial._replace(shape=output.shape, padded=output.shape), identity(output.shape))


def is_live(inference: Inference, use: Use) -> bool:
    """TileLang drops a name that nothing reads before it looks at layouts."""
    stmt = use.stmt
    if not isinstance(stmt, Let):
        return True
    scope = inference.problem.survey.contexts[stmt].parents[-1]
    return any(
        stmt.var in node.vars for inner in statements((scope,)) if inner is not stmt for node in inner.expressions()
    )


def site_of(inference: Inference, use: Use) -> Site | None:
    """None for an access in an op's expansion."""
    return next((s for s in inference.problem.survey.by_statement.get(use.stmt, ()) if s.part is use.part), None)


def thread_level_sites(inference: Inference) -> dict[Buffer, list[Site]]:
    """The accesses outside `T.Parallel` that make every thread hold a whole fragment."""
    found: dict[Buffer, list[Site]] = {}
    for use, _ in inference.problem.floating:
        fragment = inference.result.fragments[use.storage]
        replicates = fragment.fixed and fragment.reason == "thread-level access"
        if replicates and use.storage not in inference.problem.reducers and (site := site_of(inference, use)):
            found.setdefault(use.storage, []).append(site)
    return found


def vector_loop(site: Site) -> Stmt | None:
    """The `T.vectorized` loop whose variable the access depends on."""
    moving = {var for start in site.region.starts for var in start.vars}
    loops = (loop for loop in site.context.loops if loop.var in moving)
    return next((loop.stmt for loop in loops if isinstance(loop.stmt, For) and loop.stmt.kind == "vectorized"), None)
