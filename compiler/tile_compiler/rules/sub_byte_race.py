"""Two threads store 4-bit values into the same byte.

A store to half a byte reads the byte, changes it and writes it back. When two threads do that together one value is
lost, and TileLang says nothing. Give each thread both values of a pair. In `T.Parallel` and `T.copy` that needs at
least two iterations for each thread, along an axis that is contiguous in every operand.

Bad:

```python
import tilelang.language as T


@T.prim_func
def quantise(x: T.Tensor((256,), "float32"), codes: T.Tensor((256,), "float4_e2m1fn")):
    with T.Kernel(1, threads=256):
        for i in T.Parallel(256):
            codes[i] = T.cast(x[i], "float4_e2m1fn")
```

Good:

```python
import tilelang.language as T


@T.prim_func
def quantise(x: T.Tensor((256,), "float32"), codes: T.Tensor((256,), "float4_e2m1fn")):
    with T.Kernel(1, threads=128):
        for i in T.Parallel(256):
            codes[i] = T.cast(x[i], "float4_e2m1fn")
```
"""

from collections.abc import Iterator
from math import prod

from tile_compiler.analysis.dependence import dependence
from tile_compiler.analysis.proofs import path_to
from tile_compiler.analysis.sites import Context, survey
from tile_compiler.analysis.solver import Budget, fixed, solve
from tile_compiler.analysis.strides import injective
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.arith import binary, counter, substitute
from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.expr import Expr, Var, constant
from tile_compiler.ir.statements import For, If, Parallel, Stmt, Store
from tile_compiler.ir.traverse import statements
from tile_compiler.layout.inference import Inference, inferences
from tile_compiler.layout.partition import run_length
from tile_compiler.layout.prediction import certain_layout
from tile_compiler.layout.problem import Spread
from tile_compiler.layout.producers import fits_tma
from tile_compiler.layout.resources import FIRST_PACKING_RELEASE
from tile_compiler.layout.vectors import in_memory
from tile_compiler.ops.barrier import Barrier
from tile_compiler.rules._layouts import sizes_at
from tile_compiler.rules._text import show_element

SEVERITY = "error"
FAMILIES = ("cuda",)

_WIDEST = 32
_SEARCH_STEPS = 120


def check(facts: Facts) -> Iterator[Finding]:
    found = facts.of(survey)
    if not any(site.mode == "write" and site.buffer.dtype.storage_bits < 8 for site in found.sites):
        return
    for inference in facts.of(inferences):
        for stmt, context in found.contexts.items():
            if context.launch is inference.launch and not context.parallel and _stores_half_a_byte(facts, stmt):
                assert isinstance(stmt, Store)
                yield from _race(facts, inference, stmt, context, None)
        for spread in inference.problem.spreads:
            stores = [stmt for stmt, _ in spread.body if isinstance(stmt, Store) and _stores_half_a_byte(facts, stmt)]
            for stmt in stores if stores and _is_certain(facts, inference, spread) else ():
                context = found.contexts.get(stmt) or found.contexts[spread.owner]
                yield from _race(facts, inference, stmt, context, spread)


def _stores_half_a_byte(facts: Facts, stmt: Stmt) -> bool:
    if not isinstance(stmt, Store) or stmt.value.dtype.storage_bits >= 8 or not in_memory(stmt.buffer):
        return False
    return stmt.buffer.scope is Scope.GLOBAL or facts.kernel.release >= FIRST_PACKING_RELEASE


def _is_certain(facts: Facts, inference: Inference, spread: Spread) -> bool:
    """Whether TileLang is known to give the loop's iterations to the same threads as we do."""
    if spread.dynamic or (facts.kernel.target.sm >= 90 and fits_tma(spread.owner)):
        return False
    if spread in inference.solution.fixed:
        return True
    if certain_layout(inference, spread) != inference.solution.layouts[spread]:
        return False
    group = inference.connected(spread)
    total = prod(spread.shape)
    scalar = run_length(total, len(spread.threads), _WIDEST, has_fragments=bool(spread.uses)) == 1
    if scalar and all(prod(member.shape) == total for member in group):
        return True
    # TileLang may see further than we do into conditions, inner loops and run-time strides.
    return all(
        not isinstance(stmt, For | If) and all(a.region.buffer.static_shape for a in accesses)
        for member in group
        for stmt, accesses in member.body
    )


def _race(
    facts: Facts, inference: Inference, store: Store, context: Context, spread: Spread | None
) -> Iterator[Finding]:
    found, buffer, launch = facts.of(survey), store.buffer, inference.launch
    path = path_to(facts, context)
    racing = [*launch.thread_vars, *(launch.block_vars if buffer.scope is Scope.GLOBAL else ())]
    values: dict[Var, Expr] = {}
    conditions = list(path.conditions)
    serial = [loop for loop in context.loops if loop.kind == "serial"]
    private = {loop.var for loop in serial if not any(isinstance(s, Barrier) for s in statements((loop.stmt,)))}
    if spread:
        assert isinstance(spread.stmt, Parallel)
        plan, thread = inference.result.loops[spread.stmt], inference.problem.thread
        slot = counter("slot", plan.slot_count)
        values, active = plan.at(thread, slot)
        conditions += [active, plan.layout.includes(thread), plan.layout.is_first_copy(thread)]
        private.add(slot)
        racing = [var for var in racing if var not in launch.thread_vars[1:]]
    indices = [substitute(found.resolve(at), values) for at in store.indices]
    offset = inference.result.offset(buffer, indices)
    racing = [var for var in racing if var in offset.vars]
    if not offset.pure or offset.vars & found.lets.keys() or injective([offset // 2], set(racing), private):
        return
    if any(facts.of(dependence).of(node) & {*racing, *values, *private} for node in path.opaque):
        return
    conditions = [substitute(condition, values) for condition in conditions]
    conditions += [binary("lt", at, size) for at, size in zip(indices, buffer.shape, strict=True) if size.lo == size.hi]
    twins = {var: Var(var.name, var.dtype, (var.lo, var.hi)) for var in (*racing, *private)}
    other = substitute(offset, twins)
    conditions += [substitute(condition, twins) for condition in conditions]
    conditions += [binary("eq", offset % 2, 0), binary("eq", other - offset, 1)]
    box = {twins.get(var, var): interval for var, interval in path.box.items()} | path.box
    searched = {*found.loops, *twins, *twins.values()}
    for var in racing:
        first = [each for racer in racing for each in (racer, twins[racer])]
        point = solve([binary("ne", var, twins[var]), *conditions], box, first, Budget(_SEARCH_STEPS)).point
        # The witness must hold whatever the sizes that are given at launch.
        own = {each: value for each, value in (point or {}).items() if each in searched}
        if point is None or constant(fixed(offset, own)) is None or constant(fixed(other, own)) is None:
            continue
        second = own | {each: own[twin] for each, twin in twins.items() if twin in own}
        who = "threads" if var in launch.thread_vars else "blocks"
        low, high = (show_element(buffer, indices, at) for at in (own, second))
        yield finding(
            "sub-byte-race",
            store.origin.at("target"),
            f"`{low}` and `{high}` share a byte, and {who} {own[var]} and {second[var]} each store one of them, so "
            f"one value can be lost. {_advice(spread, who)}.",
            related=sizes_at(inference, [buffer]),
            because=[parent.origin for parent in context.parents],
        )
        return


def _advice(spread: Spread | None, who: str) -> str:
    if who == "blocks":
        return "Start each block's tile at an even element"
    if spread and prod(spread.shape) % (2 * len(spread.threads)):
        return f"Make the {prod(spread.shape)} elements a multiple of twice the {len(spread.threads)} threads"
    return "Let one thread store both, as in `for i in T.Parallel(n // 2): for j in T.serial(2): ...`"
