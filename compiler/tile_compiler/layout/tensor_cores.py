"""TileLang's choice of matrix instruction and warp split, and the fragment layouts that follow."""

from __future__ import annotations

from fractions import Fraction
from math import gcd
from typing import Literal, NamedTuple

from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.kernel import Kernel
from tile_compiler.layout.algebra import Layout, merged
from tile_compiler.layout.results import GemmPlan
from tile_compiler.ops.gemm import Gemm, Policy
from tile_compiler.targets import WARP

POLICIES: tuple[Policy, ...] = ("Square", "FullRow", "FullCol")

TILE_M, TILE_N = 16, 8
"""The accumulator of one `mma.sync`, and of one warp's share of a `wgmma`."""
WARP_GROUP = 4
_STEP_BITS = 256
_MAX_WGMMA_N = 256

Moves = list[tuple[int, int, int]]
"""Digits as `(extent, step along the rows, step along the columns)`."""


class Product(NamedTuple):
    """All that decides how one GEMM is spread."""

    m: int
    n: int
    k: int
    a: DType
    b: DType
    c: DType
    transpose_a: bool
    transpose_b: bool
    a_is_fragment: bool
    b_is_fragment: bool
    policy: Policy
    threads: range
    has_wgmma: bool
    """The target has it, and the kernel's settings allow it."""

    @property
    def warps(self) -> int:
        return len(self.threads) // WARP

    @property
    def k_step(self) -> int:
        return _STEP_BITS // self.a.bits

    @property
    def uses_wgmma(self) -> bool:
        if not self.has_wgmma or self.m < TILE_M * WARP_GROUP or self.warps % WARP_GROUP or self.b_is_fragment:
            return False
        a, b, c = self.a.element, self.b.element, self.c.element
        if self.k % self.k_step:
            return False
        if (a, b, c) in (("float16",) * 3, ("float16", "float16", "float32"), ("bfloat16", "bfloat16", "float32")):
            return True
        # Only 16-bit operands can be transposed on the way in.
        return (not self.transpose_a and self.transpose_b) and (
            (a.startswith("float8") and b.startswith("float8") and c in ("float16", "float32"))
            or (a, b, c) == ("tfloat32", "tfloat32", "float32")
            or ({a, b} <= {"int8", "uint8"} and c == "int32")
        )

    def split(self) -> tuple[int, int] | None:
        """The warps along M and along N."""
        warps, group = self.warps, WARP_GROUP if self.uses_wgmma else 1
        splits = [
            (rows, warps // rows)
            for rows in range(group, warps + 1, group)
            if warps % rows == self.m % (rows * TILE_M) == self.n % (warps // rows * TILE_N) == 0
        ]
        if not splits or self.policy != "Square":
            return splits[-1 if self.policy == "FullRow" else 0] if splits else None
        # A warp's count of instruction tiles should have the proportions of the whole tile.
        return min(splits, key=lambda split: abs(Fraction(split[1] * TILE_N, split[0] * TILE_M) - 1))

    def plan(self) -> GemmPlan | None:
        split = self.split()
        if split is None or self.k % self.k_step:
            return None
        warps_m, warps_n = split
        rows, columns, step = self.m // warps_m, self.n // warps_n, self.k_step
        # The four warps of a `wgmma` share 64 neighbouring rows; with `mma.sync` each has a band of its own.
        group = WARP_GROUP if self.uses_wgmma else 1
        warp_rows = [(group, TILE_M, 0), (warps_m // group, rows * group, 0)]
        tile_rows = (rows // TILE_M, TILE_M * group, 0)
        packed = step // 8  # elements in a 32-bit register
        lanes, depth = [(4, 0, packed), (8, 1, 0)], (self.k // step, 0, step)
        c = self._layout(
            (self.m, self.n),
            [(4, 0, 2), (8, 1, 0), *warp_rows, (warps_n, 0, columns)],
            [(2, 0, 1), (2, 8, 0), (columns // TILE_N, 0, TILE_N), tile_rows],
        )
        a = self._layout(
            (self.m, self.k),
            [*lanes, *warp_rows, (warps_n, 0, 0)],
            [(packed, 0, 1), (2, 8, 0), (2, 0, step // 2), depth, tile_rows],
            self.transpose_a,
        )
        b = self._layout(
            (self.n, self.k),
            [*lanes, (warps_m, 0, 0), (warps_n, columns, 0)],
            [(packed, 0, 1), (2, 0, step // 2), depth, (columns // TILE_N, TILE_N, 0)],
            not self.transpose_b,
        )
        instruction: Literal["wgmma", "mma.sync"] = "wgmma" if self.uses_wgmma else "mma.sync"
        operands = a if self.a_is_fragment else None, b if self.b_is_fragment else None
        return GemmPlan(instruction, self.m, self.n, self.k, step, warps_m, warps_n, c, *operands)

    def _layout(self, shape: tuple[int, int], threads: Moves, slots: Moves, transposed: bool = False) -> Layout:
        row, column = (1, shape[0]) if transposed else (shape[1], 1)
        digits = [merged((n, down * row + right * column) for n, down, right in moves) for moves in (threads, slots)]
        stored = shape[::-1] if transposed else shape
        return Layout(stored, stored, digits[0], digits[1], self.threads.start)


def product_of(gemm: Gemm, threads: range, kernel: Kernel) -> Product:
    a, b, c = gemm.a.buffer, gemm.b.buffer, gemm.c.buffer
    return Product(
        *(gemm.m, gemm.n, gemm.k, a.dtype, b.dtype, c.dtype, gemm.transpose_a, gemm.transpose_b),
        a_is_fragment=a.scope is Scope.FRAGMENT,
        b_is_fragment=b.scope is Scope.FRAGMENT,
        policy=gemm.policy,
        threads=threads,
        has_wgmma=kernel.target.sm == 90 and not kernel.pass_configs.get("tl.disable_wgmma"),
    )


def wgmma_columns(columns: int) -> int:
    """The N of the `wgmma` that TileLang covers a warp group's columns with."""
    widths = range(_MAX_WGMMA_N, 0, -16)
    return next((width for width in widths if columns % width == 0), gcd(columns, _MAX_WGMMA_N))
