"""The subjects of device loops."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from tile_compiler.dialects.arguments import Constant, Count, Shape, Size, given
from tile_compiler.dialects.definition import Table
from tile_compiler.dialects.language.launch import current_launch
from tile_compiler.dialects.layout_values import loop_options
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.values import Loop
from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir import statements
from tile_compiler.ir.arith import binary, ceildiv, counter, product, unflatten
from tile_compiler.ir.expr import ONE, TRUE, ZERO, Expr, Var, constant, index
from tile_compiler.ir.printer import show
from tile_compiler.ir.statements import Block, For, If, Jump, Stmt
from tile_compiler.ops.operands import NO_OPTIONS, Options
from tile_compiler.source import Origin

TABLE = Table()

Kind = Literal["serial", "unroll", "vectorized", "pipelined"]

_GROUP_SIZE = index(8)


class Range(Loop):
    def __init__(
        self,
        kind: Kind,
        start: Expr,
        stop: Expr | None = None,
        step: Expr | None = None,
        stages: int = 0,
        options: Options = NO_OPTIONS,
    ) -> None:
        self.kind, self.stages, self.options = kind, stages, options
        self.start, stop = (ZERO, start) if stop is None else (start, stop)
        self.step = step or ONE
        if self.step is ZERO:
            raise Mistake("bad-argument", "The step of a loop must not be zero.", part="step")
        backwards = self.step.hi < 0
        self.extent = ceildiv(self.start - stop, -self.step) if backwards else ceildiv(stop - self.start, self.step)
        self.variables: list[Var] = []
        """One for each open use: the same subject can serve several loops, one inside another."""

    def describe(self) -> str:
        return f"a {self.kind} loop"

    def open(self, context: Context) -> object:
        self.variables.append(counter("", self.extent))
        return self.start + self.variables[-1] * self.step

    def close(self, context: Context, body: Block) -> Iterable[Stmt]:
        variable = self.variables.pop()
        variable.name = variable.name or "step"
        return (For(context.origin, variable, self.extent, body, self.kind, self.stages, self.options),)


class Grid(Loop):
    """Loops over several extents at once: parallel if there are `options`, else serial and nested."""

    def __init__(self, extents: Shape, options: Options | None, start: Expr = ZERO) -> None:
        if not extents:
            raise Mistake("bad-argument", "The loop needs at least one extent.", any_size=True)
        self.extents, self.options, self.start = extents, options, start
        self.variables: list[tuple[Var, ...]] = []

    def describe(self) -> str:
        return "`T.grid`" if self.options is None else "`T.Parallel`"

    def open(self, context: Context) -> object:
        variables = tuple(counter("", extent) for extent in self.extents)
        self.variables.append(variables)
        return variables if len(variables) > 1 else self.start + variables[0]

    def close(self, context: Context, body: Block) -> Iterable[Stmt]:
        variables, origin = self.variables.pop(), context.origin
        for axis, variable in enumerate(variables):
            variable.name = variable.name or f"i{axis}"
        if self.options is None:
            for variable, extent in zip(reversed(variables), reversed(self.extents), strict=True):
                body = (For(origin, variable, extent, body),)
            return body
        inner = body[0] if len(body) == 1 else None
        if not isinstance(inner, statements.Parallel):
            return (statements.Parallel(origin, variables, self.extents, body, self.options),)
        both = Origin(origin.span, origin.calls, origin.sampled | inner.origin.sampled, origin.assumed, origin.parts)
        options = {**inner.options, **self.options}
        return (statements.Parallel(both, variables + inner.vars, self.extents + inner.extents, inner.body, options),)


@TABLE.define(lenient=True, only={"prefer_async": "cuda"})
def Parallel(
    *extents: Size,
    coalesced_width: Count | None = None,
    loop_layout: object = None,
    prefer_async: object = None,
    annotations: Options | None = None,
) -> Grid:
    """Independent iterations, shared out over the block's threads."""
    keywords = given(coalesced_width=coalesced_width, loop_layout=loop_layout, prefer_async=prefer_async)
    return Grid(extents, loop_options(annotations, keywords))


@TABLE.define(lenient=True)
def parallel(start: Size, stop: Size | None = None, *, annotations: Options | None = None) -> Grid:
    """`T.Parallel` over one range."""
    start, stop = (ZERO, start) if stop is None else (start, stop)
    return Grid((stop - start,), loop_options(annotations, {}), start)


@TABLE.define(lenient=True)
def grid(*extents: Size) -> Grid:
    """Serial loops, one inside another."""
    return Grid(extents, None)


@TABLE.define(also="Serial", lenient=True)
def serial(
    start: Size, stop: Size | None = None, step: Size | None = None, *, annotations: Options | None = None
) -> Range:
    """A loop like `range`, of which every thread runs every iteration."""
    return Range("serial", start, stop, step, options=annotations or NO_OPTIONS)


@TABLE.define(also="Unroll", lenient=True, only={"unroll_factor": "cuda"})
def unroll(
    start: Size,
    stop: Size | None = None,
    step: Size | None = None,
    *,
    explicit: bool = False,
    unroll_factor: int | None = None,
    annotations: Options | None = None,
) -> Range:
    """A serial loop that the compiler writes out, wholly or `unroll_factor` iterations at a time."""
    if explicit and unroll_factor is not None:
        message = "`explicit=True` writes out the whole loop, so it cannot go with `unroll_factor`. Drop one of them."
        raise Mistake("bad-argument", message, part="unroll_factor", any_size=True)
    options = {**(annotations or {}), **given(explicit=explicit, unroll_factor=unroll_factor)}
    loop = Range("unroll", start, stop, step, options=options)
    if explicit and loop.extent.pure and constant(loop.extent) is None and not loop.start.vars:
        message = f"`explicit=True` writes out every iteration, but there are `{show(loop.extent)}`. Leave it out."
        raise Mistake("non-constant-shape", message, part="explicit")
    return loop


@TABLE.define(also="Vectorized", lenient=True)
def vectorized(start: Size, stop: Size | None = None, *, annotations: Options | None = None) -> Range:
    """A short loop within one thread, whose accesses become vector loads and stores."""
    return Range("vectorized", start, stop, options=annotations or NO_OPTIONS)


@TABLE.define(lenient=True)
def Pipelined(
    start: Size,
    stop: Size | None = None,
    num_stages: Constant = 0,
    order: object = None,
    stage: object = None,
    annotations: Options | None = None,
) -> Range:
    """A serial loop whose loads into shared memory run `num_stages` iterations ahead of their use."""
    if isinstance(order, list) and isinstance(stage, list) and order and stage and len(order) != len(stage):
        message = f"`order` has {len(order)} entries and `stage` has {len(stage)}, but each needs one per statement."
        raise Mistake("bad-argument", message, part="stage")
    places = [place for place in order if isinstance(place, int) and place >= 0] if isinstance(order, list) else []
    if len(set(places)) < len(places):
        raise Mistake("bad-argument", "`order` gives two statements the same place.", part="order")
    options = {**(annotations or {}), **given(order=order or None, stage=stage or None)}
    return Range("pipelined", start, stop, stages=num_stages, options=options)


class Waves(Range):
    """The tiles that one block of a persistent kernel takes, in groups of columns."""

    def __init__(self, domain: Shape, wave: Expr, worker: Expr, group: Expr, stages: int, options: Options) -> None:
        self.domain, self.wave, self.worker = domain, wave, worker
        group = binary("max", 1, binary("min", group, domain[-1]))
        self.grouped = (ceildiv(domain[-1], group), *domain[:-1], group)
        waves = ceildiv(product(self.grouped), wave)
        super().__init__("pipelined" if stages else "serial", waves, stages=stages, options=options)

    def _coordinates(self) -> tuple[Expr, ...]:
        panel, *rows, column = unflatten(self.variables[-1] * self.wave + self.worker, self.grouped)
        return (*rows, panel * self.grouped[-1] + column)

    def open(self, context: Context) -> object:
        self.variables.append(counter("wave", self.extent))
        coordinates = self._coordinates()
        return coordinates if len(coordinates) > 1 else coordinates[0]

    def close(self, context: Context, body: Block) -> Iterable[Stmt]:
        exists = binary("lt", self._coordinates()[-1], self.domain[-1])
        return super().close(context, body if exists is TRUE else (If(context.origin, exists, body),))


@TABLE.define(lenient=True)
def Persistent(
    domain: Shape,
    wave_size: Size,
    index: Size,
    group_size: Size = _GROUP_SIZE,
    num_stages: Constant = 0,
    *,
    annotations: Options | None = None,
) -> Waves:
    """The tiles of `domain` that fall to block `index`, when `wave_size` blocks take turns."""
    if not domain:
        raise Mistake("bad-argument", "`domain` needs at least one extent.", part="domain", any_size=True)
    return Waves(domain, wave_size, index, group_size, num_stages, annotations or NO_OPTIONS)


class ThreadIndex(Loop):
    """A loop that is bound to the threads of the launch, so that each of them runs one iteration."""

    scoped = False

    def __init__(self, position: Expr) -> None:
        self.position = position

    def open(self, context: Context) -> object:
        return self.position


@TABLE.common
def thread_binding(
    context: Context, start: Size, stop: object = None, thread: object = None, *, annotations: object = None
) -> ThreadIndex:
    """TVM's form of `T.get_thread_binding`: a loop that the threads along the axis `thread` share out."""
    if thread is None:
        start, stop, thread = ZERO, start, stop
    elif stop is None:
        start, stop = ZERO, start
    launch = current_launch(context)
    axes = {
        f"{kind}Idx.{axis}": pair
        for kind, variables, extents in (
            ("thread", launch.thread_vars, launch.threads),
            ("block", launch.block_vars, launch.grid),
        )
        for axis, pair in zip("xyz", [*zip(variables, extents, strict=True), (ZERO, ONE), (ZERO, ONE)], strict=False)
    }
    position, extent = axes.get(thread, (ZERO, None)) if isinstance(thread, str) else (ZERO, None)
    if start is not ZERO or not isinstance(stop, Expr | int) or index(stop) is not extent:
        raise Refusal("a `T.thread_binding` that differs from the launch is not supported")
    return ThreadIndex(position)


@TABLE.define(also="break_loop")
def loop_break(context: Context) -> Stmt:
    """Leaves the innermost loop, like `break`."""
    return Jump(context.origin, "break")


@TABLE.common
def continue_loop(context: Context) -> Stmt:
    """Goes on to the next iteration, like `continue`."""
    return Jump(context.origin, "continue")


@TABLE.common
def thread_return(context: Context) -> Stmt:
    """Ends the thread."""
    return Jump(context.origin, "return")
