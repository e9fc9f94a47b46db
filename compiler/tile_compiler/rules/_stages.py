"""What goes wrong when TileLang runs a pipelined loop's copies ahead of the rest."""

import itertools
from collections.abc import Iterator, Sequence

from tile_compiler.analysis.collisions import may_overlap, must_overlap
from tile_compiler.analysis.proofs import evidence
from tile_compiler.analysis.sites import Site, exclusive, survey
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.arith import substitute
from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.expr import Cast, Load, constant
from tile_compiler.ir.statements import For, Let, Op, Opaque, Parallel, Stmt, Store
from tile_compiler.ir.traverse import statements
from tile_compiler.layout.producers import fits_tma, scheduled_steps
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.fill import Fill
from tile_compiler.ops.gemm import Gemm
from tile_compiler.ops.im2col import Im2Col

_MAX_STEPS = 100
"""Statements are compared in pairs, so a longer loop is left alone."""


class Body:
    """A loop's statements, each with all that is inside it: TileLang schedules them as wholes."""

    def __init__(self, facts: Facts, loop: For, steps: Sequence[Stmt]) -> None:
        found = facts.of(survey)
        self.facts, self.loop = facts, loop
        self.steps = [list(statements((stmt,))) for stmt in steps]
        self.sites = [[site for stmt in step for site in found.by_statement[stmt]] for step in self.steps]
        first, last = found.positions[loop], found.ends[loop]
        self._inner = {var for var, each in found.loops.items() if first < found.positions[each.stmt] <= last}

    def overlap(self, a: Site, b: Site) -> bool:
        same = a.buffer.storage is b.buffer.storage
        return same and a.exact and b.exact and must_overlap(self.facts, a.region, b.region, self._inner)

    def touching(self, site: Site, steps: slice, *modes: str) -> list[Site]:
        return [each for step in self.sites[steps] for each in step if each.mode in modes and self.overlap(site, each)]

    def loads(self, step: int) -> list[Site]:
        """Its writes to shared memory, if all that it does is to copy from global memory."""
        working = [stmt for stmt in self.steps[step] if isinstance(stmt, Op | Store | Opaque)]
        if not all(map(_only_loads, working)):
            return []
        return [site for site in self.sites[step] if site.mode == "write" and site.buffer.scope is Scope.SHARED]


def _only_loads(stmt: Stmt) -> bool:
    if isinstance(stmt, Copy):
        return stmt.kind in ("copy", "async_copy") and stmt.src.buffer.scope is Scope.GLOBAL
    if isinstance(stmt, Store):
        value = stmt.value.value if isinstance(stmt.value, Cast) else stmt.value
        return isinstance(value, Load) and value.buffer.scope is Scope.GLOBAL and stmt.buffer.scope is Scope.SHARED
    return isinstance(stmt, Im2Col)


def staging_hazards(facts: Facts, loop: For) -> Iterator[Finding]:
    if len(loop.body) > _MAX_STEPS:
        return
    if loop.options.get("order"):
        yield from _schedule_hazards(Body(facts, loop, loop.body))
        return
    if loop.stages < 1 or loop.extent.hi < 2:
        return
    body = Body(facts, loop, scheduled_steps(loop))
    reported = set()
    for step in range(len(body.steps)):
        for load in body.loads(step):
            if load.buffer.storage in reported:
                continue
            if hazard := _written_again(body, step, load) or _ahead(body, step, load):
                reported.add(load.buffer.storage)
                yield hazard


def _report(body: Body, site: Site, message: str, other: Site, note: str) -> Finding:
    related = [(other.origin, note), (body.loop.origin, "pipelined here")]
    found = finding("pipeline-hazard", site.origin, message, related=related, because=evidence(site) + evidence(other))
    literal = "num_stages" in body.loop.origin.parts and body.facts.text(body.loop.origin.parts["num_stages"]).isdigit()
    if literal and all(each.region == each.buffer.whole() for each in (site, other)):
        return finding("pipeline-hazard", site.origin, message, related=related, any_size=True)
    return found


def _specialises_warps(body: Body) -> bool:
    """TileLang may give the copies to a producer warp, which hands the buffer over to be changed in place.

    It does so for one loop of a launch: the first that has a load for the TMA unit.
    """
    kernel, found = body.facts.kernel, body.facts.of(survey)
    if kernel.target.sm < 90 or kernel.pass_configs.get("tl.disable_warp_specialized"):
        return False
    launch = found.contexts[body.loop].launch
    for site in found.sites:
        loops = [parent for parent in site.context.parents if isinstance(parent, For) and parent.stages]
        loads = site.mode == "write" and site.buffer.scope is Scope.SHARED and site.context.launch is launch
        if loops and loads and (fits_tma(site.stmt) or isinstance(site.stmt, Im2Col)):
            return body.loop in loops
    return False


def _same_source(facts: Facts, a: Site, b: Site) -> bool:
    found = facts.of(survey).by_statement
    return [site.region for site in found[a.stmt]] == [site.region for site in found[b.stmt]]


def _written_again(body: Body, step: int, load: Site) -> Finding | None:
    name = load.buffer.name
    for later in range(step + 1, len(body.steps)):
        for write in body.touching(load, slice(later, later + 1), "write"):
            reloads = write in body.loads(later) and write.context.guards == load.context.guards
            # A producer warp makes both copies, which does no harm if they bring the same data.
            if reloads and not (_specialises_warps(body) and _same_source(body.facts, load, write)):
                message = f"`{name}` is loaded twice in each iteration of a pipelined loop, where both copies run ahead"
                return _report(
                    body,
                    write,
                    f"{message} into the same version. Load into a second buffer.",
                    load,
                    "first loaded here",
                )
            if not _specialises_warps(body):
                message = f"`{name}` is written after its pipelined load, which TileLang cannot schedule here"
                return _report(body, write, f"{message}. Write the result to a second buffer.", load, "loaded here")
    return None


def _ahead(body: Body, step: int, load: Site) -> Finding | None:
    """The load overtakes something that it should follow."""
    loop, name = body.loop, load.buffer.name
    if loop.stages < 2:
        return None
    earlier = [site for sites in body.sites[:step] for site in sites if may_overlap(site.region, load.region)]
    if earlier and all(site.mode == "read" for site in earlier) and body.overlap(earlier[0], load):
        message = (
            f"`{name}` is refilled for the next iteration by hand, but the pipeline already runs this copy ahead, "
            "so its readers get the wrong tile. Load first and then read, or use `T.serial`."
        )
        return _report(body, load, message, earlier[0], "read here, before the copy")
    if not body.touching(load, slice(step + 1, None), "read"):
        return None
    for source in (site for site in body.sites[step] if site.mode == "read" and site.buffer.scope is Scope.GLOBAL):
        starts = (body.facts.of(survey).resolve(start) for start in source.region.starts)
        following = tuple(substitute(start, {loop.var: loop.var + 1}) for start in starts)
        for write in body.touching(
            source._replace(region=source.region._replace(starts=following)), slice(step + 1, None), "write"
        ):
            if write.context.guards == source.context.guards:
                message = (
                    f"This copy reads what the previous iteration stores in `{source.buffer.name}`, but the pipeline "
                    "runs it before that store. Use `T.serial`, or keep the value on chip."
                )
                return _report(body, source, message, write, "stored here")
    return _read_afterwards(body, load)


def _read_afterwards(body: Body, load: Site) -> Finding | None:
    found, loop = body.facts.of(survey), body.loop
    after = next((site for site in found.by_storage[load.buffer.storage] if site.position > found.ends[loop]), None)
    trips = constant(loop.extent)
    if (
        not after
        or after.mode != "read"
        or not trips
        or (trips - 1) % loop.stages == 0
        or not body.overlap(load, after)
    ):
        return None
    # The automatic scheduler, which settings that we have not seen may turn on, does find the last version.
    if body.facts.kernel.pass_configs.get("unknown"):
        return None
    if exclusive(found, loop, after.stmt) or load.context.guards != found.contexts[loop].guards:
        return None
    message = (
        f"The pipeline keeps {loop.stages} versions of `{load.buffer.name}`, so after the loop it is not the last "
        "tile. Copy the tile again, or use `T.serial`."
    )
    return finding(
        "pipeline-hazard", after.origin, message, related=[(load.origin, "loaded here")], because=evidence(load)
    )


def _schedule_hazards(body: Body) -> Iterator[Finding]:
    """For a loop that gives its own `order` and `stage`."""
    loop = body.loop
    order, stage = (_numbers(loop.options.get(name)) for name in ("order", "stage"))
    if not order or not stage or min(order + stage) < 0 or loop.options.get("group"):
        return
    # TileLang does not count names for computed values, but lets the lists have entries for them.
    steps = [step for step, stmt in enumerate(loop.body) if not isinstance(stmt, Let)]
    if not all(isinstance(loop.body[step], Copy | Gemm | Fill | Parallel | Store) for step in steps):
        return
    if len(order) != len(stage) or not len(steps) <= len(order) <= len(loop.body):
        message = f"`order` has {len(order)} entries and `stage` has {len(stage)}, but the loop has {len(steps)}"
        yield finding("pipeline-hazard", loop.origin, f"{message} statements to schedule. Give each one entry in both.")
        return
    if len(order) != len(steps):
        return
    if len(set(order)) < len(order):
        yield finding("pipeline-hazard", loop.origin, "`order` gives two statements one place. Number them all apart.")
        return
    when = dict(zip(steps, zip(stage, order, strict=True), strict=True))
    for first, second in itertools.combinations(steps, 2):
        for write in body.sites[first] if when[second] < when[first] else ():
            for read in body.touching(write, slice(second, second + 1), "read") if write.mode == "write" else ():
                message = (
                    f"This reads `{read.buffer.name}` in stage {when[second][0]} at place {when[second][1]}, before it "
                    f"is written in stage {when[first][0]} at place {when[first][1]}. Correct `order` or `stage`."
                )
                yield _report(body, read, message, write, "written here")
                return


def _numbers(option: object) -> list[int]:
    given = list(option) if isinstance(option, list | tuple) else []
    return given if all(isinstance(each, int) for each in given) else []
