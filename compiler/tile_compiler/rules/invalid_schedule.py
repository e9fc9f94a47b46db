"""The schedule given to `T.annotate_ws_schedule` does not fit the kernel, races or hangs.

Every statement needs an id and a place in some role's list. A pipeline has one producing and one consuming role, whose
steps come in pairs within one scope, equally often, around every use of its buffers. The roles are also played
against each other to find a deadlock. Only the first mistake in a schedule is reported.

Bad:

```python
import tilelang.language as T

fill = [T.WSSync.producer_acquire("rows"), "load", T.WSSync.producer_commit("rows")]
drain = [T.WSSync.consumer_wait("rows"), T.WSSync.consumer_release("rows"), "store"]


@T.prim_func
def relay(x: T.Tensor((64, 64), "float16"), y: T.Tensor((64, 64), "float32")):
    with T.Kernel(1, threads=128):
        tile = T.alloc_shared((64, 64), "float16")
        roles = [T.WSRole("loader", warps_lo=0, warps_hi=4), T.WSRole("storer", warps_lo=4, warps_hi=8)]
        root = T.WSScope(T.WSScope.ROOT, {"loader": fill, "storer": drain})
        T.annotate_ws_schedule(T.WSSchedule(8, roles, [T.WSPipeline("rows", [tile], 1)], [root]))
        T.copy(x, tile, annotations={T.WSID: "load"})
        T.copy(tile, y, annotations={T.WSID: "store"})
```

Good:

```python
import tilelang.language as T

fill = [T.WSSync.producer_acquire("rows"), "load", T.WSSync.producer_commit("rows")]
drain = [T.WSSync.consumer_wait("rows"), "store", T.WSSync.consumer_release("rows")]


@T.prim_func
def relay(x: T.Tensor((64, 64), "float16"), y: T.Tensor((64, 64), "float32")):
    with T.Kernel(1, threads=128):
        tile = T.alloc_shared((64, 64), "float16")
        roles = [T.WSRole("loader", warps_lo=0, warps_hi=4), T.WSRole("storer", warps_lo=4, warps_hi=8)]
        root = T.WSScope(T.WSScope.ROOT, {"loader": fill, "storer": drain})
        T.annotate_ws_schedule(T.WSSchedule(8, roles, [T.WSPipeline("rows", [tile], 1)], [root]))
        T.copy(x, tile, annotations={T.WSID: "load"})
        T.copy(tile, y, annotations={T.WSID: "store"})
```
"""

from collections.abc import Iterator

from tile_compiler.analysis.sites import survey
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ops.annotation import Annotation

SEVERITY = "error"
FAMILIES = ("cuda",)


def check(facts: Facts) -> Iterator[Finding]:
    for stmt, context in facts.of(survey).contexts.items():
        if isinstance(stmt, Annotation) and stmt.name == "T.annotate_ws_schedule" and context.launch:
            # Few kernels have a schedule, and a cold check should not wait for these modules.
            from tile_compiler.rules._schedules import first_fault

            if fault := first_fault(facts, stmt, context.launch):
                origin, message = fault
                related = [] if origin.span == stmt.origin.span else [(stmt.origin, "the schedule")]
                yield finding("invalid-schedule", origin, message, related=related)
