"""A grid has no blocks, or more along its second or third axis than CUDA can launch.

The first axis can have 2^31 - 1 blocks, and the others 65,535. TileLang compiles such a kernel; only a launch fails.

Bad:

```python
import tilelang.language as T


@T.prim_func
def clear(x: T.Tensor((100_000, 256), "float32")):
    with T.Kernel(2, 100_000, threads=128) as (half, row):
        for i in T.Parallel(128):
            x[row, half * 128 + i] = 0
```

Good:

```python
import tilelang.language as T


@T.prim_func
def clear(x: T.Tensor((100_000, 256), "float32")):
    with T.Kernel(100_000, 2, threads=128) as (row, half):
        for i in T.Parallel(128):
            x[row, half * 128 + i] = 0
```
"""

from collections.abc import Iterator

from tile_compiler.analysis.sites import survey
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.statements import Launch

SEVERITY = "warning"
FAMILIES = ("cuda",)

_MOST_BLOCKS = ((1 << 31) - 1, 65_535, 65_535)


def check(facts: Facts) -> Iterator[Finding]:
    for stmt, context in facts.of(survey).contexts.items():
        if isinstance(stmt, Launch) and not context.guards:
            for axis, (extent, most) in enumerate(zip(stmt.grid, _MOST_BLOCKS, strict=False)):
                if extent.hi < 1:
                    message = f"Axis {axis} of this grid has {extent.hi} blocks, so the launch fails."
                    yield finding("grid-size", stmt.origin, f"{message} If it is a quotient, use `T.ceildiv`.")
                elif extent.lo > most:
                    message = f"Axis {axis} of this grid has {extent.lo:,} blocks, and CUDA allows {most:,} there."
                    advice = "Make it the first axis, or use larger tiles." if axis else "Use larger tiles."
                    yield finding("grid-size", stmt.origin, f"{message} {advice}")
