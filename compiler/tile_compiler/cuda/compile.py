"""From a checked kernel to CUDA source.

For each launch: `forms/` turn its statements into thread-level code over flat buffers, `passes/` then order the
blocks, pack shared memory, place barriers and tidy up, and `emit/` writes the result.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from tile_compiler.analysis.sites import Survey, survey
from tile_compiler.cuda import forms  # noqa: F401  (registers them)
from tile_compiler.cuda.context import Lowering, Records
from tile_compiler.cuda.emit.source import emit
from tile_compiler.cuda.memory import IN_ARENA, IN_REGISTERS, Memory
from tile_compiler.cuda.passes.accesses import Accesses
from tile_compiler.cuda.passes.arena import pack
from tile_compiler.cuda.passes.barriers import synchronise
from tile_compiler.cuda.passes.block_order import reorder_blocks
from tile_compiler.cuda.passes.naming import restore_names
from tile_compiler.cuda.passes.tidy import Tidy
from tile_compiler.cuda.pipelines import stage_counts
from tile_compiler.cuda.program import Mode, Program
from tile_compiler.facts import Facts
from tile_compiler.findings import Refusal
from tile_compiler.generated import Generated, Placement
from tile_compiler.ir.arith import cast, counter, substitute
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import Expr, Var, constant
from tile_compiler.ir.kernel import Kernel
from tile_compiler.ir.statements import Assume, Block, For, If, Launch, Let, Stmt
from tile_compiler.ir.traverse import statements
from tile_compiler.layout.inference import infer_layouts
from tile_compiler.ops.annotation import Annotation, BlockSwizzle, Hint, ImportSource, SafeValue
from tile_compiler.ops.debug import Assert
from tile_compiler.ops.intrinsic import Intrinsic

_MAX_LAUNCHES = 64


def generate(facts: Facts) -> Generated:
    return emit(facts.of(lower_to_threads))


def lower_to_threads(facts: Facts) -> Program:
    return _Builder(facts).program()


def _hopper() -> Callable[[Lowering, Launch], Launch]:
    """Imported on first use, which also registers its forms: other targets never pay for it."""
    from tile_compiler.cuda.hopper.compile import finish

    return finish


def _says_aliased(stmt: Stmt) -> bool:
    return isinstance(stmt, Hint | Intrinsic) and stmt.function in ("annotate_restrict_buffers", "pdl_sync")


def _check_memories(kernel: Kernel, found: Survey) -> None:
    for param in kernel.params:
        if isinstance(param, Buffer) and param.scope is not Scope.GLOBAL:
            raise Refusal(f"the parameter `{param.name}` is not in global memory", param.origin)
    for buffer, stmt in found.allocations.items():
        if buffer.scope not in (Scope.GLOBAL, *IN_REGISTERS, *IN_ARENA):
            raise Refusal(f"`{buffer.name}` is in {buffer.scope.value}, which is not supported", stmt.origin)


class _Builder:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.found = facts.of(survey)
        self.records = Records({}, set(), {}, {})
        self.offsets: dict[Buffer, int] = {}
        self.shared_bytes: list[Expr] = []
        self.placements: dict[Buffer, Placement] = {}
        self.inputs: dict[Launch, dict[Buffer | Var, Mode]] = {}
        self.used: set[Var] = set()
        self.scratch = [stmt for buffer, stmt in self.found.allocations.items() if buffer.scope is Scope.GLOBAL]

    def program(self) -> Program:
        kernel = self.facts.kernel
        _check_memories(kernel, self.found)
        body = *self.scratch, *self._host(kernel.body, {}, [])
        imported = [stmt for stmt in self.found.contexts if isinstance(stmt, ImportSource)]
        return Program(
            replace(kernel, body=body),
            self.offsets,
            tuple(self.shared_bytes),
            self.placements,
            self.records.notes,
            self.records.tensor_maps,
            self.inputs,
            self.used,
            tuple(imported),
        )

    def _host(self, block: Block, values: dict[Var, Expr], assumed: list[Expr]) -> Iterator[Launch]:
        """The launches in order. A loop around them is written out, with a function for each trip."""
        for stmt in block:
            if isinstance(stmt, Launch):
                yield self._launch(stmt, values, assumed)
            elif isinstance(stmt, Let) and stmt.value.pure:
                values[stmt.var] = substitute(stmt.value, values)
            elif isinstance(stmt, Assume):
                assumed.append(stmt.condition)
            elif isinstance(stmt, For) and (trips := constant(substitute(stmt.extent, values))) is not None:
                if trips + len(self.inputs) > _MAX_LAUNCHES:
                    raise Refusal(f"a loop that makes more than {_MAX_LAUNCHES} launches is not supported", stmt.origin)
                for trip in range(trips):
                    yield from self._host(stmt.body, {**values, stmt.var: cast(trip, stmt.var.dtype)}, list(assumed))
            elif isinstance(stmt, If) and (taken := constant(substitute(stmt.condition, values))) is not None:
                yield from self._host(stmt.then if taken else stmt.otherwise, values, list(assumed))
            elif not isinstance(stmt, Annotation | Assert) and stmt not in self.scratch:
                raise Refusal("run-time code outside `T.Kernel` is not supported", stmt.origin)

    def _launch(self, launch: Launch, values: dict[Var, Expr], assumed: list[Expr]) -> Launch:
        facts = self.facts
        if launch.options.get("cluster_dims"):
            raise Refusal("a launch in clusters is not supported", launch.origin)
        layouts = facts.of(infer_layouts)[launch]
        if layouts.refusals:
            raise layouts.refusals[0]
        memory = Memory(layouts, facts.of(stage_counts))
        annotations = [stmt for stmt in statements(launch.body) if isinstance(stmt, Annotation)]
        memory.safe_values = {note.buffer: note.value for note in annotations if isinstance(note, SafeValue)}
        thread = launch.thread_vars[0] if launch.thread_vars else counter("tx", 1)
        lowering = Lowering(facts, launch, layouts, memory, self.records._replace(cache={}), thread, dict(values))
        for condition in assumed:
            lowering = lowering.under(condition)
        finish = _hopper() if facts.kernel.target.sm == 90 else None
        (lowered,) = lowering.statement(launch)
        facts.checkpoint()
        assert isinstance(lowered, Launch)
        accesses, divergent = Accesses(), self.records.divergent
        configs = facts.kernel.pass_configs
        if configs.get("tl.disable_shared_memory_reuse"):
            memory.pinned.update(self.found.allocations)
            memory.early.update(self.found.allocations)
        arena = pack(lowered.body, memory, accesses, divergent)
        trusted = bool(configs.get("tl.disable_thread_storage_sync"))
        lowered = replace(lowered, body=synchronise(lowered, arena.offsets, accesses, divergent, trusted))
        lowered = finish(lowering, lowered) if finish else lowered
        facts.checkpoint()
        for note in annotations:
            if isinstance(note, BlockSwizzle):
                lowered = reorder_blocks(lowered, note)
            elif isinstance(note, Hint) and note.function == "annotate_min_blocks_per_sm":
                lowered = replace(lowered, options={**lowered.options, "min_blocks": note.arguments[0].lo})
        # After waiting for an earlier kernel, a load must not be served from before the wait.
        if any(_says_aliased(stmt) for stmt in statements(launch.body)):
            lowered = replace(lowered, options={**lowered.options, "may_alias": True})
        tidy = Tidy(accesses)
        lowered = replace(lowered, body=tidy.block(restore_names(lowered.body) if self.found.lets else lowered.body))
        self.offsets.update(arena.offsets)
        self.shared_bytes.append(lowering.bound(arena.bytes))
        for flat, offset in arena.offsets.items():
            storage = memory.originals[flat]
            self.placements[storage] = Placement(offset, flat.bytes or 0, memory.stages.get(storage, 1))
        self.inputs[lowered] = self._inputs(lowered, tidy)
        return lowered

    def _inputs(self, launch: Launch, tidy: Tidy) -> dict[Buffer | Var, Mode]:
        self.used |= tidy.free
        free = tidy.free.difference(launch.block_vars, launch.thread_vars)
        listed = *self.facts.kernel.params, *(stmt.buffer for stmt in self.scratch)
        inputs: dict[Buffer | Var, Mode] = {}
        for item in (*listed, *sorted(free, key=lambda var: var.order)):
            if isinstance(item, Buffer):
                inputs.update({item: tidy.modes[item]} if item in tidy.modes else {})
            elif item in free:
                assert item not in self.found.lets and item not in self.found.loops, f"`{item.name}` is not bound"
                inputs[item] = "read"
        return inputs
