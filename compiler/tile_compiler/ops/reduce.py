"""`T.reduce_sum` and its kin."""

from dataclasses import dataclass
from typing import Literal

from tile_compiler.findings import Mistake, Repair
from tile_compiler.ir.arith import binary, cast, counter, select
from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import ONE, Call, Expr, Load
from tile_compiler.ir.printer import show_shape
from tile_compiler.ir.statements import Access, Allocate, Block, For, Op, Stmt, Store
from tile_compiler.ops.combine import Combiner, combine, identity
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.operands import Operand, as_tuple, differ, is_private, located, loop_over, quoted, region_of
from tile_compiler.source import Origin

ReduceKind = Combiner | Literal["abssum", "absmax"]


@dataclass(eq=False, repr=False)
class Reduce(Op):
    """Both sides are fragments, or both are thread-local. Elements are converted to `dst`'s dtype first."""

    src: Region
    dst: Region
    """`src` without axis `dim`, or with extent 1 there."""
    kind: ReduceKind
    dim: int
    """An axis of `src`'s buffer, never negative."""
    clear: bool = True
    """If not, the old `dst` is combined with the result, once."""
    nan_propagate: bool = False

    @property
    def name(self) -> str:
        return f"T.reduce_{self.kind}"

    @property
    def combiner(self) -> Combiner:
        return "sum" if self.kind == "abssum" else "max" if self.kind == "absmax" else self.kind

    @property
    def initial(self) -> Expr:
        dtype = self.dst.buffer.dtype
        return cast(0, dtype) if self.kind == "absmax" else identity(self.combiner, dtype)

    def term(self, element: Expr) -> Expr:
        """What one element of `src` contributes."""
        value = cast(element, self.dst.buffer.dtype)
        return Call("abs", (value,), value.dtype) if self.kind.startswith("abs") else value

    def fold(self, a: Expr, b: Expr) -> Expr:
        """Two partial results as one. A plain maximum or minimum passes over a NaN."""
        plain = combine(self.combiner, a, b)
        if not (self.nan_propagate and a.dtype.is_float):
            return plain
        return select(binary("ne", a, a), a, select(binary("ne", b, b), b, plain))

    def operands(self) -> tuple[Access, ...]:
        old = () if self.clear else (Access(self.dst, "read", part="out"),)
        return (Access(self.src, "read", part="buffer"), *old, Access(self.dst, "write", part="out"))

    def expand(self) -> Block:
        kept = [axis for axis in self.src.axes if axis != self.dim]
        length = self.src.extents[self.dim]

        def body(at: tuple[Expr, ...]) -> Block:
            step = counter("r", length)
            total = Load(self.dst.buffer, self.dst.element(at))
            element = Load(self.src.buffer, self.src.element((*at, step), (*kept, self.dim)))
            add = Store(self.origin, total.buffer, total.indices, self.fold(total, self.term(element)))
            loop = For(self.origin, step, length, (add,))
            return (Store(self.origin, total.buffer, total.indices, self.initial), loop) if self.clear else (loop,)

        return loop_over(self.origin, self.dst.shape, body, per_thread=is_private(self.src, self.dst))


def check_reduction(name: str, src: Region, dst: Region, dim: int) -> int:
    """The reduced axis, counted from the front, after checking that `dst` has the shape of the result."""
    rank = len(src.extents)
    if not -rank <= dim < rank:
        raise Mistake(
            "reduce-shape-mismatch",
            f"{quoted(src)} has no axis {dim}. `dim` of `{name}` must be in {-rank}..{rank - 1}.",
            part="dim",
            any_size=True,
        )
    axis = dim % rank
    if _is_result(src, dst, axis):
        return axis
    before, after = src.extents[:axis], src.extents[axis + 1 :]
    fitting = [other for other in range(rank) if _is_result(src, dst, other)]
    if fitting:
        advice = f"Reduce with `dim={fitting[-1]}`"
    elif len(dst.axes) > len(src.axes) and any(_is_result(dst, src, other) for other in range(len(dst.extents))):
        advice = "The input comes first, and then the output"
    else:
        advice = f"Give `{dst.buffer.name}` the shape {as_tuple(before + after)}"
    raise Mistake(
        "reduce-shape-mismatch",
        f"Reducing axis {axis} of {quoted(src)} ({show_shape(src.extents)}) leaves {show_shape(before + after)}, "
        f"but {quoted(dst)} is {show_shape(dst.extents)}. {advice}.",
        repair=Repair(advice, str(fitting[0]), "dim") if len(fitting) == 1 else None,
    )


def check_accumulator(name: str, dtype: DType, part: str) -> None:
    if dtype.bits < 8:
        message = f"`{name}` cannot accumulate in {dtype}, which is narrower than a byte. Use a wider dtype."
        raise Mistake("dtype-mismatch", message, part=part)


def _is_result(src: Region, dst: Region, axis: int) -> bool:
    shapes = ((*src.extents[:axis], *kept, *src.extents[axis + 1 :]) for kept in ((), (ONE,)))
    return any(len(shape) == len(dst.extents) and not any(map(differ, shape, dst.extents)) for shape in shapes)


def reduce(
    origin: Origin,
    buffer: Operand,
    out: Operand,
    kind: ReduceKind,
    dim: int = -1,
    clear: bool = True,
    nan_propagate: bool = False,
) -> Block:
    """As in TileLang, a side in shared memory goes through a fragment of its own."""
    name, src, dst = f"T.reduce_{kind}", region_of(buffer), region_of(out)
    for side, part in ((src, "buffer"), (dst, "out")):
        if kind.startswith("bit") and side.buffer.dtype.is_float:
            message = f"`{name}` works on integers, but `{side.buffer.name}` holds {side.buffer.dtype}."
            raise Mistake("dtype-mismatch", message, part=part)
    check_accumulator(name, dst.buffer.dtype, "out")
    axis = check_reduction(name, src, dst, dim)
    if src.buffer.scope is Scope.LOCAL and dst.buffer.scope in (Scope.LOCAL, Scope.VAR):
        return (Reduce(origin, src, dst.buffer.whole(), kind, axis, clear, nan_propagate),)
    for side, part in ((src, "buffer"), (dst, "out")):
        if side.buffer.scope not in (Scope.FRAGMENT, Scope.SHARED):
            raise Mistake(
                "bad-argument",
                f"`{name}` works between fragments and shared buffers, or between thread-local ones, but "
                f"{located(side.buffer)}. Copy it through a `T.alloc_fragment`.",
                part=part,
                any_size=True,
            )
    source, target = (side if side.buffer.scope is Scope.FRAGMENT else _fragment(origin, side) for side in (src, dst))
    block: list[Stmt] = [Reduce(origin, source, target, kind, axis, clear, nan_propagate)]
    if source is not src:
        block[:0] = Allocate(origin, source.buffer), Copy(origin, src, source)
    if target is not dst:
        old = () if clear else (Copy(origin, dst, target),)
        block = [Allocate(origin, target.buffer), *old, *block, Copy(origin, target, dst)]
    return tuple(block)


def _fragment(origin: Origin, like: Region) -> Region:
    return Buffer(f"{like.buffer.name}_frag", like.extents, like.buffer.dtype, Scope.FRAGMENT, origin).whole()
