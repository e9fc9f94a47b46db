"""`T.copy`, and its asynchronous, TMA and cluster forms."""

from dataclasses import dataclass, field
from typing import Literal

from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir.arith import cast, select
from tile_compiler.ir.buffers import Region, Scope
from tile_compiler.ir.expr import Expr, Load
from tile_compiler.ir.statements import Access, Block, Op, Stmt, Store
from tile_compiler.ops.operands import (
    NO_OPTIONS,
    Operand,
    Options,
    inside,
    is_point,
    is_private,
    loop_over,
    match_regions,
    only_if,
    region_of,
)
from tile_compiler.source import Origin

CopyKind = Literal["copy", "async_copy", "tma_copy", "copy_cluster"]

_NEARNESS = {Scope.FRAGMENT: 2, Scope.LOCAL: 2, Scope.SHARED: 1, Scope.TMEM: 1}
_LOOP_OPTIONS = ("coalesced_width", "loop_layout")


@dataclass(eq=False, repr=False)
class Copy(Op):
    """The regions are what really moves, and have one `shape`. Values are converted to the target's dtype.

    An `async_copy` commits its own group, and is complete after a wait for that group. A `tma_copy` to shared
    memory is complete once `barrier` flips, and one from it after a wait for its store group.
    """

    src: Region
    dst: Region
    kind: CopyKind = "copy"
    corner: Literal["src", "dst"] | None = None
    """The side that was written as a point, and took the other's extents."""
    barrier: Region | None = None
    options: Options = field(default_factory=dict)
    """The other keywords that were given, by TileLang's names."""

    @property
    def name(self) -> str:
        return f"T.{self.kind}"

    @property
    def is_remote(self) -> bool:
        """Whether it also, or instead, writes the shared memory of other blocks in the cluster."""
        return "dst_block" in self.options or "cluster_mask" in self.options

    def operands(self) -> tuple[Access, ...]:
        moved = Access(self.src, "read", part="src"), Access(self.dst, "write", not self.is_remote, "dst")
        return (*moved, Access(self.barrier, "atomic", False, "barrier")) if self.barrier else moved

    def expand(self) -> Block:
        """The data movement alone: whoever lowers an asynchronous form adds its signal."""
        if self.is_remote:
            raise Refusal(f"`{self.name}` between the blocks of a cluster is not supported", self.origin)
        return loop_over(
            self.origin,
            self.dst.shape,
            lambda at: move(self.origin, self.src, self.src.element(at), self.dst, self.dst.element(at)),
            per_thread=is_private(self.src, self.dst),
            options={key: self.options[key] for key in _LOOP_OPTIONS if key in self.options},
        )


def move(origin: Origin, src: Region, source: tuple[Expr, ...], dst: Region, target: tuple[Expr, ...]) -> Block:
    """One element of a transfer. What overhangs a buffer reads as zero, and is not written."""
    dtype = dst.buffer.dtype
    value = select(inside(src, source), cast(Load(src.buffer, source), dtype), cast(0, dtype))
    return only_if(inside(dst, target), Store(origin, dst.buffer, target, value))


def copy(
    origin: Origin,
    src: Operand,
    dst: Operand,
    kind: CopyKind = "copy",
    barrier: Region | None = None,
    options: Options = NO_OPTIONS,
) -> Stmt:
    if is_point(src) and is_point(dst):
        if kind == "tma_copy":
            raise Mistake("bad-argument", "Both sides of `T.tma_copy` are single elements. Make one of them a slice.")
        source, target = region_of(src), region_of(dst)
        return move(origin, source, source.starts, target, target.starts)[0]
    source, target = match_regions(f"T.{kind}", src, dst, ("src", "dst"))
    # Extents that only the launch knows can still disagree. The side nearer the registers then decides.
    if _NEARNESS.get(source.buffer.scope, 0) >= _NEARNESS.get(target.buffer.scope, 0):
        target = _stretched(target, source)
    else:
        source = _stretched(source, target)
    corner: Literal["src", "dst"] | None = "src" if is_point(src) else "dst" if is_point(dst) else None
    return Copy(origin, source, target, kind, corner, barrier, options)


def _stretched(region: Region, to: Region) -> Region:
    extents = dict(zip(region.axes, to.shape, strict=True))
    return region._replace(extents=tuple(extents.get(axis, unit) for axis, unit in enumerate(region.extents)))
