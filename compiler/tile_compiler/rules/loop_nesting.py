"""A `T.Parallel` loop holds a tile operation, a pipeline, or another `T.Parallel` that is not directly nested.

The loop's body is the work of one thread, whereas those need the whole block, so TileLang refuses the kernel.
Two `T.Parallel` loops merge only if nothing stands between them, not even an assignment or an `if`.

Bad:

```python
import tilelang.language as T


@T.prim_func
def scale(x: T.Tensor((16, 128), "float32"), gain: T.Tensor((16,), "float32")):
    with T.Kernel(1, threads=128):
        for r in T.Parallel(16):
            g = gain[r]
            for c in T.Parallel(128):
                x[r, c] *= g
```

Good:

```python
import tilelang.language as T


@T.prim_func
def scale(x: T.Tensor((16, 128), "float32"), gain: T.Tensor((16,), "float32")):
    with T.Kernel(1, threads=128):
        for r, c in T.Parallel(16, 128):
            x[r, c] *= gain[r]
```
"""

from collections.abc import Iterator

from tile_compiler.analysis.sites import survey
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.statements import For, Opaque, Parallel, Stmt
from tile_compiler.ops.atomic import AtomicTile
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.fill import Fill
from tile_compiler.ops.gemm import Gemm
from tile_compiler.ops.im2col import Im2Col
from tile_compiler.ops.reduce import Reduce
from tile_compiler.ops.reducer import FinalizeReducer, ReducerInit
from tile_compiler.ops.scan import Scan
from tile_compiler.ops.transpose import Transpose

SEVERITY = "error"
FAMILIES = ("cuda", "ascend-950", "other")
SUPERSEDES = ("block-race", "layout-conflict", "parallel-race", "replicated-fragment", "thread-indexed-fragment")

_TILE_OPS = (AtomicTile, Copy, Fill, FinalizeReducer, Gemm, Im2Col, Reduce, ReducerInit, Scan, Transpose)


def check(facts: Facts) -> Iterator[Finding]:
    if facts.kernel.pass_configs.get("tl.disable_prelower_semantic_check"):
        return
    faults: dict[Parallel, list[tuple[Stmt, str]]] = {}
    for stmt, context in facts.of(survey).contexts.items():
        loop = context.parallel if isinstance(stmt, (For, Parallel, *_TILE_OPS)) else None
        if loop and (problem := _problem(stmt, context.parents[-1])):
            faults.setdefault(loop, []).append((stmt, problem))
    for loop, ((stmt, problem), *others) in faults.items():
        related = [(loop.origin, "the enclosing `T.Parallel` loop")]
        related += [
            (other.origin, "nor can this be inside it") for other, _ in others if other.origin is not stmt.origin
        ]
        yield finding("loop-nesting", stmt.origin, problem, related=related, any_size=True)


def _problem(stmt: Stmt, parent: Stmt) -> str | None:
    if isinstance(stmt, _TILE_OPS):
        return (
            f"`{stmt.name}` needs the whole block, so it cannot be inside `T.Parallel`. "
            "Move it out and give it the whole tile, or make the loop `T.serial`."
        )
    if isinstance(stmt, For):
        requested = stmt.kind == "pipelined" and (stmt.stages > 0 or stmt.options.get("order"))
        return "A pipeline cannot be inside `T.Parallel`. Swap the two loops, or use `T.serial`." if requested else None
    if isinstance(parent, Parallel) and all(each is stmt or isinstance(each, Opaque) for each in parent.body):
        return None
    return (
        "A `T.Parallel` loop inside another must be all of that loop's body. "
        "Move the statements between them into the inner loop or a loop of their own, or make this one `T.serial`."
    )
