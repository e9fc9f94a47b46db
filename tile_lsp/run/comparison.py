"""Compares two results within what their dtypes allow.

A value passes if it is within `tolerance * (|expected| + the tensor's root mean square)`, plus one step of the
tensor's own dtype. The second term allows for sums that cancel.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tile_compiler.interpreter.memory import Scattered
from tile_compiler.interpreter.numbers import Array, float_limits, unpack, widen
from tile_compiler.interpreter.tensors import Scalars, sizes_of
from tile_compiler.ir.arith import walk
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.dtypes import FLOAT16, DType
from tile_compiler.ir.kernel import Kernel
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.gemm import Gemm
from tile_compiler.ops.reduce import Reduce
from tile_lsp.run.report import Check

_TOLERANCES = {"float64": 1e-9, "float32": 2e-4, "float16": 5e-3, "tfloat32": 5e-3}
_NARROW_TOLERANCE = 2e-2
_NARROW_SUM_FACTOR = 4
_FLIPS_PER_VALUE = 1e-3
"""Integers made from floats, such as ranks and quantised values, may be tipped over by a rounding."""
_NEAR_MISSES_PER_VALUE = 1e-4
_NEAR_MISS = 4
"""Among millions of values, a few roundings add up to this many times the tolerance."""
_CHUNK = 1 << 18


class Difference(NamedTuple):
    tensor: Buffer
    compared: int
    finite: int
    wrong: int
    allowed: int
    worst_error: float
    example: str
    """The worst of the wrong values."""

    @property
    def failed(self) -> bool:
        return self.wrong > self.allowed


def tolerance_of(kernel: Kernel) -> float:
    """Set by the least precise float that the kernel computes in. Zero if it has none."""
    found: set[DType] = set()
    sums: set[DType] = set()
    for stmt in statements(kernel.body):
        found.update(access.region.buffer.dtype for access in stmt.accesses())
        found.update(node.dtype for expression in stmt.expressions() for node in walk(expression))
        sums.update(access.region.buffer.dtype for access in stmt.operands() if access.mode == "atomic")
        if isinstance(stmt, Gemm) and stmt.a.buffer.dtype.element == "float32":
            found.add(FLOAT16)  # tensor cores keep as many bits of it
        if isinstance(stmt, Gemm) and stmt.a.buffer.dtype.bits == 8:
            sums.add(stmt.a.buffer.dtype)  # and they keep few bits of a sum of fp8 products
        if isinstance(stmt, Gemm) or (isinstance(stmt, Reduce) and stmt.combiner == "sum"):
            sums.add(stmt.operands()[-1 if isinstance(stmt, Reduce) else 2].region.buffer.dtype)
    return max(
        (
            _TOLERANCES.get(dtype.element, _NARROW_TOLERANCE)
            * (_NARROW_SUM_FACTOR if dtype.bits < 32 and dtype in sums else 1)
            for dtype in found
            if dtype.is_float
        ),
        default=0.0,
    )


def lanes_at(tensor: Buffer, data: Array, offsets: Array | None) -> Array:
    if offsets is None:
        return unpack(data, tensor.dtype)
    return np.asarray(Scattered(tensor.dtype, offsets, None).read(data, tensor.dtype))


def describe(tensor: Buffer, data: Array, offsets: Array | None) -> str:
    """For a result that there is nothing to compare with."""
    values = widen(lanes_at(tensor, data, offsets))
    finite = values[np.isfinite(values)]
    style = ".4g" if tensor.dtype.is_float else ""
    parts = [f"{tensor.name}: {values.size:,} values"]
    if finite.size:
        parts.append(f"from {finite.min():{style}} to {finite.max():{style}}, mean {finite.mean(dtype=np.float64):.3g}")
    for name, test in (("NaN", np.isnan), ("infinite", np.isinf)) if finite.size < values.size else ():
        parts += [f"{count:,} {name}"] if (count := np.count_nonzero(test(values))) else []
    return ", ".join(parts)


def _position(tensor: Buffer, offset: int, scalars: Scalars) -> str:
    rest, strides = offset // tensor.dtype.lanes, sizes_of(tensor.strides, scalars)
    indices = [0] * len(strides)
    for axis in sorted(range(len(strides)), key=lambda axis: -strides[axis]):
        indices[axis], rest = divmod(rest, strides[axis]) if strides[axis] else (0, rest)
    return f"{tensor.name}[{', '.join(map(str, indices))}]"


def compare(
    tensor: Buffer, got: Array, expected: Array, scalars: Scalars, tolerance: float, offsets: Array | None = None
) -> Difference:
    """Of two tensors' bytes: everywhere, or at the `offsets`."""
    got, expected = lanes_at(tensor, got, offsets), lanes_at(tensor, expected, offsets)
    relative = absolute = 0.0
    real = "float32" if tensor.dtype.is_float and tensor.dtype.bits <= 32 else "float64"
    with np.errstate(all="ignore"):
        if tensor.dtype.is_float:
            limits, some = float_limits(tensor.dtype), expected[:: expected.size // _CHUNK | 1]
            sizes = np.abs(some.astype(np.float64))
            sizes = sizes[(sizes > 0) & (sizes < min(1e30, float(limits.max)))]  # not padding, nor a sentinel
            relative = tolerance + float(limits.eps)
            absolute = float(limits.smallest_subnormal) + (tolerance * np.sqrt(np.mean(sizes**2)) if sizes.size else 0)
        finite = wrong = near = 0
        worst, example, worst_wrong = 0.0, "", -1.0
        for first in range(0, expected.size, _CHUNK):
            a, b = got[first : first + _CHUNK], expected[first : first + _CHUNK]
            x, y = a.astype(real), b.astype(real)
            error = np.abs(x - y)
            known = np.isfinite(error)
            bound = absolute + relative * np.abs(y)
            close = (known & (error <= bound)) | (np.isnan(x) & np.isnan(y))
            bad = np.flatnonzero(~close & (x != y) if tensor.dtype.is_float else a != b)
            finite += int(np.count_nonzero(y < np.inf))  # kernels store minus infinity on purpose
            wrong += bad.size
            near += int(np.count_nonzero(known[bad] & (error[bad] <= _NEAR_MISS * bound[bad])))
            worst = max(worst, float(error.max(initial=0, where=known)))
            if bad.size and (size := (errors := np.nan_to_num(error[bad], nan=np.inf)).max()) > worst_wrong:
                at, worst_wrong = int(bad[errors.argmax()]), size
                offset = first + at if offsets is None else int(offsets[first + at])
                example = f"`{_position(tensor, offset, scalars)}` is {x[at]:.7g} instead of {y[at]:.7g}"
    allowed = (
        min(near, int(expected.size * _NEAR_MISSES_PER_VALUE))
        if tensor.dtype.is_float
        else int(expected.size * _FLIPS_PER_VALUE)
    )
    allowed = allowed if tolerance else 0
    return Difference(tensor, expected.size, finite, wrong, allowed, worst, example)


def verdict(against: str, differences: Sequence[Difference], tolerance: float, scope: str = "") -> Check:
    """`scope` says what part of the result was compared, if not all."""
    compared = sum(difference.compared for difference in differences)
    worst = max((difference.worst_error for difference in differences), default=0.0)
    extent = f" ({scope})" if scope else ""
    if failed := [difference for difference in differences if difference.failed]:
        details = (f"{d.wrong:,} of {d.compared:,} values of `{d.tensor.name}` differ: {d.example}" for d in failed)
        return Check(against, "failed", "; ".join(details) + extent, worst)
    if not any(difference.finite for difference in differences):
        reason = "every value is NaN or infinite; give real data with `--inputs`" if compared else "nothing was stored"
        return Check(against, "not checked", reason + extent)
    detail = f"{compared:,} values, worst error {worst:.3g}" + (
        f", relative tolerance {tolerance:g}" if tolerance else ""
    )
    if flips := sum(difference.wrong for difference in differences):
        detail += f"; {flips} lie outside it, few enough to be ties or roundings"
    if others := compared - sum(difference.finite for difference in differences):
        detail += f"; {others:,} are NaN or infinite on both sides"
    return Check(against, "passed", detail + extent, worst)
