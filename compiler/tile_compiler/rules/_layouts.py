"""What the rules about fragment layouts share: TileLang's failures, and the places to show."""

from collections.abc import Iterable, Mapping

from tile_compiler.analysis.sites import Site, survey
from tile_compiler.facts import Facts
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.printer import show, show_all, show_shape
from tile_compiler.ir.statements import For, Stmt
from tile_compiler.layout.failures import failures
from tile_compiler.layout.inference import Inference, inferences
from tile_compiler.layout.prediction import Failure
from tile_compiler.layout.problem import Spread, Use
from tile_compiler.layout.results import Fragment
from tile_compiler.layout.search import uses_of
from tile_compiler.ops.copy import Copy
from tile_compiler.source import Origin

Fragments = Mapping[Buffer, Fragment]

_FIXED_BY = {
    "gemm": "this GEMM fixes the layout of `{}`",
    "annotation": "the layout of `{}` is given here",
    "thread-level access": "this access outside `T.Parallel` makes every thread hold all of `{}`",
    "constant index": "this constant index makes every thread hold all of `{}`",
    "propagated": "`{}` takes its layout here",
    "chosen": "`{}` takes its layout here",
}


def with_fragments(facts: Facts) -> list[Inference]:
    """Skips the inference for a kernel that has no fragment."""
    scopes = (storage.scope for storage in facts.of(survey).by_storage)
    return facts.of(inferences) if Scope.FRAGMENT in scopes else []


def layout_failures(facts: Facts) -> dict[Inference, list[Failure]]:
    return {inference: failures(inference) for inference in with_fragments(facts)}


def lineage(fragments: Fragments, storage: Buffer | None) -> list[Buffer]:
    """A fragment, then the one it got its layout from, and so on."""
    chain = []
    while storage:
        chain.append(storage)
        storage = fragments[storage].source if storage in fragments else None
    return chain


def fixed_at(fragments: Fragments, storage: Buffer) -> list[tuple[Origin, str]]:
    """Where a fragment's layout was first fixed and, if it came from another fragment, where it arrived."""
    ends = [each for each in dict.fromkeys((lineage(fragments, storage)[-1], storage)) if each in fragments]
    return [(fragments[each].origin, _FIXED_BY[fragments[each].reason].format(each.name)) for each in ends]


def sizes_at(inference: Inference, buffers: Iterable[Buffer]) -> list[tuple[Origin, str]]:
    """Where the shapes and the thread count come from."""
    places = [(b.origin, f"`{b.name}` is {show_shape(b.shape)}") for b in dict.fromkeys(buffers)]
    return [*places, (inference.launch.origin.at("threads"), f"the block has {len(inference.problem.block)} threads")]


def layout_evidence(inference: Inference, storage: Buffer) -> list[Origin]:
    fragments = inference.result.fragments
    chain = lineage(fragments, storage)
    return [inference.launch.origin, *(origin for each in chain for origin in (each.origin, fragments[each].origin))]


def failure_evidence(inference: Inference, failure: Failure) -> list[Origin]:
    """In the free step, each loop of the group has a say."""
    group = [failure.spread] if failure.forced else inference.connected(failure.spread)
    found = [origin for spread in group for origin in (spread.owner.origin, *(use.origin for use in uses_of(spread)))]
    storages = dict.fromkeys(use.storage for spread in group for use in uses_of(spread))
    return found + [origin for storage in storages for origin in layout_evidence(inference, storage)]


def shown(spread: Spread, use: Use) -> str:
    """The access as the user wrote it."""
    if not isinstance(spread.owner, Copy):
        return f"`{use.region.buffer.name}[{show_all(use.region.starts)}]`"
    buffer, starts, extents = spread.owner.dst if use.writes else spread.owner.src
    ranges = [show(at) if n.hi == 1 else f"{show(at)}:{show(at + n)}" for at, n in zip(starts, extents, strict=True)]
    return f"`{buffer.name}[{', '.join(ranges)}]`"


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


def serial_loops(site: Site) -> list[tuple[Origin, str]]:
    """The loops whose variables pick the element, as related places."""
    moving = {var for start in site.region.starts for var in start.vars}
    loops = [loop for loop in site.context.loops if loop.kind == "serial" and loop.var in moving]
    return [(loop.stmt.origin, "each thread runs all of this loop") for loop in loops]


def vector_loop(site: Site) -> Stmt | None:
    """The `T.vectorized` loop whose variable the access depends on."""
    moving = {var for start in site.region.starts for var in start.vars}
    loops = (loop for loop in site.context.loops if loop.var in moving)
    return next((loop.stmt for loop in loops if isinstance(loop.stmt, For) and loop.stmt.kind == "vectorized"), None)
