"""Layout inference, in TileLang's three steps.

1. *Fixed*: annotations and GEMMs dictate layouts, and a fragment that threads index for themselves is whole in each.
2. *Propagated*: a loop runs where its fragments are, and its other fragments are put where it runs.
3. *Free*: what is left is chosen by cost.

The first two leave TileLang no choice, so rules can rely on them. Where TileLang would give up, we go on, and list
the accesses that our layouts do not cover.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from math import gcd, prod
from typing import NamedTuple

from tile_compiler.facts import Facts
from tile_compiler.findings import Refusal
from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.expr import Expr, constant
from tile_compiler.ir.statements import Launch, Op, Parallel
from tile_compiler.layout.algebra import Layout, replicated
from tile_compiler.layout.annotated import memory_layout, thread_layout
from tile_compiler.layout.derive import serves
from tile_compiler.layout.memory import CHUNK_BYTES, Mapped, MemoryLayout
from tile_compiler.layout.problem import Problem, Spread
from tile_compiler.layout.propagation import Solution, reduction_plan
from tile_compiler.layout.results import Fragment, LaunchLayouts, Layouts, LoopPlan, Reason, Uncovered
from tile_compiler.layout.search import Search, group_of, uses_of
from tile_compiler.layout.swizzles import staging_swizzles, swizzle_operand
from tile_compiler.layout.tensor_cores import product_of
from tile_compiler.layout.vectors import widest_run
from tile_compiler.ops.gemm import Gemm, Policy
from tile_compiler.ops.layouts import FragmentLayout
from tile_compiler.source import Origin
from tile_compiler.targets import MAX_THREADS


class Clash(NamedTuple):
    """A GEMM needs a fragment in one layout, and something else has fixed another."""

    gemm: Gemm
    operand: Region
    needed: Layout


class Inference:
    """One launch's layouts, and the reasoning behind them that rules quote."""

    def __init__(self, facts: Facts, launch: Launch, policies: Mapping[Gemm, Policy] | None = None) -> None:
        """`policies` stand in for those that the GEMMs have, to see what a change would do."""
        self._policies = policies or {}
        self.kernel = facts.kernel
        self.launch = launch
        self.problem = problem = Problem(facts, launch)
        self.result = LaunchLayouts(
            {}, {}, problem.expansions, {}, {}, {}, problem.threads, problem.updates, [], problem.refusals
        )
        self.clashes: list[Clash] = []
        self._groups: dict[Spread, list[Spread]] = {}
        self.widest = cache(self._widest)
        self.search = Search(self.widest)
        users: dict[Buffer, list[Spread]] = {}
        for spread in problem.spreads:
            for storage in dict.fromkeys(use.storage for use in uses_of(spread)):
                users.setdefault(storage, []).append(spread)
        self._unsure = {*problem.foreign, *problem.beside_tensor_memory}
        self.given = Solution(users, self._unsure)
        """After the first step."""
        self._read_annotations()
        for gemm in problem.gemms:
            self._place_gemm(gemm)
        self._replicate()
        self._own_layouts = self._loop_layouts()
        self.solution = self._solve()
        if self._widen_reducers():
            self.solution = self._solve()
        self.result.memory.update(staging_swizzles(problem, self.solution.layouts, self.result.memory))
        self._publish()

    def connected(self, spread: Spread) -> list[Spread]:
        """The loops and reductions that fragments tie to this one."""
        if spread not in self._groups:
            group = group_of(Solution(self.given.users, self._unsure), spread, self.problem.spreads)
            self._groups.update(dict.fromkeys(group, group))
        return self._groups[spread]

    def is_free(self, spread: Spread) -> bool:
        """Nothing that is tied to this loop has a layout before the last step, apart from single elements."""
        uses = [use for member in self.connected(spread) for use in uses_of(member)]
        return self.is_known(spread) and all(prod(held.layout.shape) == 1 for _, held in self.forced.known(uses))

    def is_known(self, spread: Spread) -> bool:
        """We understand all that is tied to this loop well enough to follow TileLang through its last step."""
        group = self.connected(spread)
        uses = [use for member in group for use in uses_of(member)]
        if any(use.storage in self._unsure or use.storage in self.problem.reducers or not use.exact for use in uses):
            return False
        return all(held.fixed for _, held in self.forced.known(uses)) and not any(each.dynamic for each in group)

    def _fix(self, storage: Buffer, layout: Layout, origin: Origin, reason: Reason) -> None:
        fixed = reason in ("gemm", "annotation") or storage not in self._unsure
        self.given.fragments.setdefault(storage, Fragment(layout, origin, reason, fixed))

    def _refuse(self, construct: str, origin: Origin) -> None:
        self.result.refusals.append(Refusal(construct, origin))

    def _read_annotations(self) -> None:
        for note in self.problem.annotations:
            storage = note.buffer.storage
            if storage.scope is Scope.FRAGMENT:
                if layout := thread_layout(note.layout, self.problem.shape_of(storage), self.problem.block):
                    self._fix(storage, layout, note.origin, "annotation")
                else:
                    self._unsure.add(storage)
                    self._refuse(f"the layout given for `{storage.name}` is not supported", note.origin)
            elif not isinstance(note.layout, FragmentLayout) and (order := memory_layout(note.layout, note.buffer)):
                self.result.memory[storage] = order

    def _loop_layouts(self) -> dict[Spread, Layout]:
        found = {}
        for spread in self.problem.spreads:
            written = spread.stmt.options.get("loop_layout") if isinstance(spread.stmt, Parallel) else None
            if written is None:
                continue
            if not spread.dynamic and (layout := thread_layout(written, spread.shape, range(len(spread.threads)))):
                found[spread] = layout._replace(first=layout.first + spread.threads.start)
            else:
                self._unsure.update(use.storage for use in spread.uses)
                self._refuse("this `loop_layout` is not supported", spread.stmt.origin)
        return found

    def _place_gemm(self, gemm: Gemm) -> None:
        product = product_of(gemm, self.problem.threads[gemm], self.kernel)
        plan = product._replace(policy=self._policies.get(gemm, gemm.policy)).plan()
        operands = (gemm.a, gemm.b, gemm.c)
        bits = gemm.a.buffer.dtype.storage_bits
        scopes = {operand.buffer.scope for operand in operands}
        if gemm.c.buffer.scope is not Scope.FRAGMENT or not scopes <= {Scope.SHARED, Scope.FRAGMENT}:
            plan, why = None, "on this kind of memory is not supported"
        elif bits > 32 or bits != gemm.b.buffer.dtype.storage_bits:
            plan, why = None, f"of {gemm.a.buffer.dtype} and {gemm.b.buffer.dtype} is not supported"
        else:
            why = "does not split into matrix instructions"
        if plan is None:
            self._unsure.update(operand.buffer.storage for operand in operands)
            self._refuse(f"`{gemm.name}` {why}", gemm.origin)
            return
        self.result.gemms[gemm] = plan
        for operand, layout in zip(operands, (plan.a, plan.b, plan.c), strict=True):
            if layout:
                self._place_operand(gemm, operand, layout)
            else:
                swizzle_operand(self.result.memory, self.problem, gemm, plan, operand)

    def _place_operand(self, gemm: Gemm, operand: Region, layout: Layout) -> None:
        buffer, storage = operand.buffer, operand.buffer.storage
        shape = self.problem.shape_of(storage)
        needed = layout._replace(shape=shape, padded=shape)
        before = self.given.fragments.get(storage)
        if prod(shape) != prod(layout.shape) or buffer.dtype.storage_bits != storage.dtype.storage_bits:
            self._unsure.add(storage)
        elif before is None or (before.reason == "annotation" and before.layout.threads == needed.threads):
            reason: Reason = before.reason if before else "gemm"
            self.given.fragments[storage] = Fragment(needed, gemm.origin, reason, True)
            return
        elif before.layout == needed:
            return
        else:
            self.clashes.append(Clash(gemm, operand, needed))
        self.result.uncovered.append(Uncovered(gemm, storage, operand is gemm.c))

    def _replicate(self) -> None:
        block = self.problem.block
        for use, _ in self.problem.floating:
            self._fix(use.storage, replicated(use.shape, block), use.origin, "thread-level access")
        for spread in self.problem.spreads:
            for use in () if spread.is_fill or spread.result else spread.uses:
                if all(constant(coordinate) == 0 for coordinate in use.pattern):
                    self._fix(use.storage, replicated(use.shape, spread.threads), use.origin, "constant index")

    def _solve(self) -> Solution:
        self.forced = self.given.copy()
        """After the second step."""
        self.forced.propagate(self.problem.spreads, self._own_layouts, certain=True)
        return self.search.complete(self.forced, self.problem.spreads)

    def _widen_reducers(self) -> bool:
        """Partial results cannot be exchanged, so a reducer that two loops disagree on becomes whole in each thread."""
        stuck = {
            use.storage: Fragment(replicated(use.shape, spread.threads), use.origin, "chosen", False)
            for spread in self.problem.spreads
            for use in (self.solution.uncovered(spread, self.solution.layouts[spread]) if self.problem.updates else ())
            if use.stmt in self.problem.updates and not use.writes and use.storage in self.problem.reducers
        }
        self.given.fragments.update(stuck)
        return bool(stuck)

    def _publish(self) -> None:
        result, solution, problem = self.result, self.solution, self.problem
        result.fragments.update(solution.fragments)
        for storage, declaration in problem.survey.allocations.items():
            if storage.scope is Scope.FRAGMENT and problem.survey.contexts[declaration].launch is self.launch:
                if storage.static_shape is None:
                    self._refuse(f"the shape of `{storage.name}` is not known at compile time", storage.origin)
                whole = replicated(self.problem.shape_of(storage), problem.block)
                result.fragments.setdefault(storage, Fragment(whole, storage.origin, "chosen", False))
        for spread in problem.spreads:
            self._publish_plan(spread, solution.layouts[spread])
            missed = {use.storage for use in solution.uncovered(spread, solution.layouts[spread])}
            for storage in dict.fromkeys(use.storage for use in uses_of(spread) if use.storage in missed):
                writes = any(use.writes for use in uses_of(spread) if use.storage is storage)
                result.uncovered.append(Uncovered(spread.stmt, storage, writes))
        for use in problem.prints:
            if not result.fragments[use.storage].layout.is_replicated:
                result.uncovered.append(Uncovered(use.stmt, use.storage, False))
        for use, _ in problem.floating:
            if not serves(
                result.fragments[use.storage].layout, replicated((1,), problem.threads[use.stmt]), use.pattern
            ):
                self._refuse(f"a thread indexes `{use.storage.name}`, but may not hold that element", use.origin)
        for storage, stmt in problem.foreign.items():
            if storage in result.fragments and not result.fragments[storage].layout.is_replicated:
                callee = f"`{stmt.name}`" if isinstance(stmt, Op) else "a call"
                self._refuse(f"passing the registers of `{storage.name}` to {callee} is not supported", stmt.origin)

    def _publish_plan(self, spread: Spread, layout: Layout) -> None:
        stmt = spread.stmt
        if isinstance(stmt, Parallel):
            vector = gcd(layout.run, stmt.extents[-1].factor)
            self.result.loops[stmt] = LoopPlan(stmt, layout, vector, spread.dynamic)
            return
        assert spread.result
        plan = reduction_plan(spread, layout, self.result.fragments[spread.result.storage].layout)
        assert plan
        self.result.reductions[stmt] = plan[0]

    def _widest(self, spread: Spread) -> int:
        if not isinstance(spread.stmt, Parallel):
            return gcd(spread.shape[-1], max(1, 8 * CHUNK_BYTES // spread.stmt.src.buffer.dtype.storage_bits))
        return widest_run(spread.stmt, spread.body, self._unswizzled, self.problem.survey.resolve, self.kernel.target)

    def _unswizzled(self, buffer: Buffer, indices: Sequence[Expr]) -> Expr:
        """A swizzle keeps every vector whole, so it can be left out of the search for them."""
        order: MemoryLayout | None = self.result.memory.get(buffer.storage)
        return order.offset(buffer, indices) if isinstance(order, Mapped) else buffer.flatten(indices)


def inferences(facts: Facts) -> list[Inference]:
    """For the launches that CUDA can run."""
    launches = facts.kernel.launches
    return [
        Inference(facts, launch) for launch in launches if all(0 < n.lo == n.hi <= MAX_THREADS for n in launch.threads)
    ]


def infer_layouts(facts: Facts) -> Layouts:
    found = {inference.launch: inference.result for inference in facts.of(inferences)}
    for launch in facts.kernel.launches:
        if launch not in found:
            raise Refusal(f"the thread count is not a constant from 1 to {MAX_THREADS}", launch.origin)
    return found
