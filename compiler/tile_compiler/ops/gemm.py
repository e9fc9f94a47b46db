"""`T.gemm`, and the forms that name an instruction."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tile_compiler.findings import Mistake, Refusal, Repair
from tile_compiler.ir.arith import Scalar, binary, cast, counter, truth
from tile_compiler.ir.buffers import Region
from tile_compiler.ir.expr import FALSE, ONE, TRUE, Expr, Load, constant
from tile_compiler.ir.printer import show, show_shape
from tile_compiler.ir.statements import Access, Block, For, Op, Store
from tile_compiler.ops.operands import NO_OPTIONS, Operand, Options, differ, loop_over, only_if, quoted, region_of
from tile_compiler.source import Origin

Policy = Literal["Square", "FullRow", "FullCol"]
GemmKind = Literal["gemm", "wgmma_gemm", "tcgen05_gemm"]


@dataclass(eq=False, repr=False)
class Gemm(Op):
    """`c += a @ b` on the last two axes of each region; the others have extent 1.

    A `wgmma_gemm` is complete after a wait for its group, and a `tcgen05_gemm` once `barrier` flips.
    """

    a: Region
    b: Region
    c: Region
    m: int
    n: int
    k: int
    transpose_a: bool = False
    transpose_b: bool = False
    policy: Policy = "Square"
    clear: Expr = FALSE
    """Where it holds, `c` starts from zero."""
    kind: GemmKind = "gemm"
    barrier: Region | None = None
    options: Options = field(default_factory=dict)
    """The other keywords that were given. With `use_2cta`, each of two blocks holds half the columns of `b`."""

    @property
    def name(self) -> str:
        return f"T.{self.kind}"

    def operands(self) -> tuple[Access, ...]:
        found = [Access(self.a, "read", part="A"), Access(self.b, "read", part="B")]
        if self.clear is not TRUE:
            found.append(Access(self.c, "read", self.clear is FALSE, "C"))
        found.append(Access(self.c, "write", part="C"))
        if self.barrier:
            found.append(Access(self.barrier, "atomic", False, "mbar"))
        return tuple(found)

    def expand(self) -> Block:
        if self.options.get("use_2cta"):
            raise Refusal(f"`{self.name}` over two blocks is not supported", self.origin)
        dtype, depth = self.c.buffer.dtype, self.a.extents[-2 if self.transpose_a else -1]

        def body(at: tuple[Expr, ...]) -> Block:
            step = counter("k", depth)
            a = _entry(self.a, at[0], step, self.transpose_a)
            b = _entry(self.b, step, at[1], self.transpose_b)
            c = _entry(self.c, at[0], at[1])
            total = binary("add", c, binary("mul", cast(a, dtype), cast(b, dtype)))
            zero = Store(self.origin, c.buffer, c.indices, cast(0, dtype))
            loop = For(self.origin, step, depth, (Store(self.origin, c.buffer, c.indices, total),))
            return (loop,) if self.clear is FALSE else (*only_if(self.clear, zero), loop)

        return loop_over(self.origin, self.c.extents[-2:], body)


def _entry(matrix: Region, row: Expr, column: Expr, transposed: bool = False) -> Load:
    return Load(matrix.buffer, matrix.element((column, row) if transposed else (row, column), (-2, -1)))


class Factors(NamedTuple):
    """The operands of a product, and how the call reads them."""

    a: Region
    b: Region
    c: Region
    transpose_a: bool
    transpose_b: bool
    k_scale: int = 1
    """A sparse `a` stores half of its columns."""
    n_scale: int = 1
    """A pair of blocks holds half of `b` each."""

    def sizes(self) -> tuple[tuple[Expr, Expr], tuple[Expr, Expr]]:
        """M and K by `a`, and K and N by `b`."""
        m, k = self.a.extents[-2:][:: -1 if self.transpose_a else 1]
        depth, n = self.b.extents[-2:][:: -1 if self.transpose_b else 1]
        return (m, k * self.k_scale), (depth, n * self.n_scale)

    def disagreements(self) -> Iterator[tuple[str, Region, Expr, Region, Expr]]:
        (m, k), (depth, n) = self.sizes()
        for size in (
            ("K", self.a, k, self.b, depth),
            ("M", self.a, m, self.c, self.c.extents[-2]),
            ("N", self.b, n, self.c, self.c.extents[-1]),
        ):
            if differ(size[2], size[4]):
                yield size

    @property
    def agree(self) -> bool:
        return not any(self.disagreements())


def matrix(name: str, operand: Operand, part: str) -> Region:
    region = region_of(operand)
    if len(region.extents) < 2 or any(differ(extent, ONE) for extent in region.extents[:-2]):
        raise Mistake(
            "rank-mismatch",
            f"{quoted(operand)} is {show_shape(region.extents)}, but `{name}` needs a matrix: "
            "two last axes, and extent 1 on any before them.",
            part=part,
            any_size=len(region.extents) < 2,
        )
    return region


def product_sizes(name: str, factors: Factors) -> tuple[int, int, int]:
    """M, N and K, after checking that the three operands agree on them."""
    for size, first, one, second, other in factors.disagreements():
        raise _mismatch(factors, f"{size} is {show(one)} in {quoted(first)} but {show(other)} in {quoted(second)}")
    (_, depth), _ = factors.sizes()
    sizes = []
    for size, extent, part in zip("MNK", (*factors.c.extents[-2:], depth), "CCA", strict=True):
        known = constant(extent)
        if known is None and not extent.vars:
            raise Refusal(f"the size {size} of `{name}` is not known")
        if known is None:
            raise Mistake(
                "non-constant-shape",
                f"{size} of `{name}` is `{show(extent)}`, which is known only at launch. "
                "Multiply tiles of a constant size, and loop over them.",
                part=part,
            )
        sizes.append(known)
    return sizes[0], sizes[1], sizes[2]


def _mismatch(factors: Factors, problem: str) -> Mistake:
    a, b, c = (show_shape(region.extents[-2:]) for region in factors[:3])
    shapes = f"{a}{' transposed' * factors.transpose_a} times {b}{' transposed' * factors.transpose_b} into {c}"
    shapes += ", where A stores half of K" * (factors.k_scale > 1) + ", where B is half of N" * (factors.n_scale > 1)
    advice, repair = _remedy(factors)
    return Mistake("gemm-shape-mismatch", f"{problem} ({shapes}). {advice}", repair=repair)


def _remedy(factors: Factors) -> tuple[str, Repair | None]:
    """The least change that makes the shapes fit."""
    flip_a, flip_b = not factors.transpose_a, not factors.transpose_b
    for keyword, value, flipped in (
        ("transpose_B", flip_b, factors._replace(transpose_b=flip_b)),
        ("transpose_A", flip_a, factors._replace(transpose_a=flip_a)),
    ):
        if flipped.agree:
            repair = Repair(f"Pass `{keyword}={value}`", str(value), keyword, safe=True)
            return f"The shapes fit with `{keyword}={value}`.", repair
    if factors._replace(a=factors.b, b=factors.a).agree:
        return "The shapes fit with the first two operands the other way round.", None
    if factors._replace(transpose_a=flip_a, transpose_b=flip_b).agree:
        return f"The shapes fit with `transpose_A={flip_a}` and `transpose_B={flip_b}`.", None
    if corner := next((region for region in factors[:3] if not region.axes), None):
        return f"{quoted(corner)} is one element here, not the corner of a tile. Write a slice.", None
    if all(size[0] != "K" for size in factors.disagreements()):
        (m, _), (_, n) = factors.sizes()
        return f"Allocate `{factors.c.buffer.name}` as {show_shape((m, n))}.", None
    return "The product needs MxK times KxN into MxN.", None


def gemm(
    origin: Origin,
    A: Operand,
    B: Operand,
    C: Operand,
    transpose_A: bool = False,
    transpose_B: bool = False,
    policy: Policy = "Square",
    clear_accum: Scalar = False,
    kind: GemmKind = "gemm",
    barrier: Region | None = None,
    options: Options = NO_OPTIONS,
) -> Gemm:
    name = f"T.{kind}"
    a, b, c = matrix(name, A, "A"), matrix(name, B, "B"), matrix(name, C, "C")
    m, n, k = product_sizes(name, Factors(a, b, c, transpose_A, transpose_B, n_scale=1 + bool(options.get("use_2cta"))))
    return Gemm(origin, a, b, c, m, n, k, transpose_A, transpose_B, policy, truth(clear_accum), kind, barrier, options)
