"""A buffer is used while a copy into it may still be running, or has already been replaced.

`T.Pipelined` runs each copy from global to shared memory some iterations ahead, into the next of several versions of
the buffer. So within the loop the buffer must be loaded once, before its readers, from memory that the loop does not
write just beforehand; and after the loop it does not hold the last tile. Use a second buffer, or `T.serial`.
A schedule given with `order` and `stage` must place every statement, and each reader after its writer.

`T.async_copy`, `T.ptx_cp_async`, `T.tma_copy` and `T.tcgen05_gemm` only start their work. Wait for it before reading
the result: `T.sync_threads()` does not.

Bad:

```python
import tilelang.language as T


@T.prim_func
def double(x: T.Tensor((256,), "float32"), y: T.Tensor((256,), "float32")):
    with T.Kernel(1, threads=128):
        line = T.alloc_shared((256,), "float32")
        T.async_copy(x, line)
        for i in T.Parallel(256):
            y[i] = line[i] * 2
```

Good:

```python
import tilelang.language as T


@T.prim_func
def double(x: T.Tensor((256,), "float32"), y: T.Tensor((256,), "float32")):
    with T.Kernel(1, threads=128):
        line = T.alloc_shared((256,), "float32")
        T.async_copy(x, line)
        T.ptx_wait_group(0)
        for i in T.Parallel(256):
            y[i] = line[i] * 2
```
"""

from collections.abc import Iterator

from tile_compiler.analysis.sites import survey
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding
from tile_compiler.ir.statements import For
from tile_compiler.ops.annotation import Annotation
from tile_compiler.rules._stages import staging_hazards
from tile_compiler.rules._waits import missing_waits

SEVERITY = "error"
FAMILIES = ("cuda",)


def check(facts: Facts) -> Iterator[Finding]:
    statements = facts.of(survey).contexts
    # With a schedule, written or automatic, it is that which says when each buffer is filled and awaited.
    if facts.kernel.pass_configs.get("tl.enable_auto_warp_specialization") or any(
        isinstance(stmt, Annotation) and stmt.name == "T.annotate_ws_schedule" for stmt in statements
    ):
        return
    for stmt in statements:
        if isinstance(stmt, For) and stmt.kind == "pipelined":
            yield from staging_hazards(facts, stmt)
    yield from missing_waits(facts)
