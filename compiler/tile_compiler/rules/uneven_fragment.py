"""A fragment that is reduced does not split evenly over the threads.

TileLang deals the flattened tile to the threads in short runs. Unless every row then falls on the threads in the same
way, it cannot reduce: it stops on an internal check, or silently gives every thread the whole row. Pad the extent to
the size in the message, and fill the padding with a value that does not change the result.

Bad:

```python
import tilelang.language as T


@T.prim_func
def row_sums(x: T.Tensor((2, 2880), "float32"), sums: T.Tensor((2,), "float32")):
    with T.Kernel(1, threads=256):
        rows = T.alloc_fragment((2, 2880), "float32")
        total = T.alloc_fragment((2,), "float32")
        T.copy(x[0, 0], rows)
        T.reduce_sum(rows, total, dim=1)
        T.copy(total, sums)
```

Good:

```python
import tilelang.language as T


@T.prim_func
def row_sums(x: T.Tensor((2, 2880), "float32"), sums: T.Tensor((2,), "float32")):
    with T.Kernel(1, threads=256):
        rows = T.alloc_fragment((2, 3072), "float32")
        total = T.alloc_fragment((2,), "float32")
        T.copy(x[0, 0], rows)
        T.reduce_sum(rows, total, dim=1)
        T.copy(total, sums)
```
"""

from collections.abc import Iterator

from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.printer import show_shape
from tile_compiler.layout.problem import Spread
from tile_compiler.layout.reducibility import even_shape, outlook
from tile_compiler.ops.reduce import Reduce
from tile_compiler.rules._layouts import sizes_at, with_fragments

SEVERITY = "warning"
FAMILIES = ("cuda",)


def check(facts: Facts) -> Iterator[Finding]:
    for inference in with_fragments(facts):
        reported: set[Spread] = set()
        for spread in inference.problem.spreads:
            op = spread.stmt
            if not isinstance(op, Reduce) or spread in reported or outlook(inference, spread) != "uneven":
                continue
            reported.update(inference.connected(spread))
            source, shape = op.src.buffer, even_shape(inference, spread)
            advice = f"pad it to {'x'.join(map(str, shape))}" if shape else "use sizes that are powers of two"
            yield finding(
                "uneven-fragment",
                source.origin,
                f"`{source.name}` is {show_shape(source.shape)}, which does not split evenly over "
                f"{len(spread.threads)} threads for `{op.name}`, so TileLang stops or gives every thread whole rows; "
                f"{advice}",
                related=[(op.origin, "reduced here"), *sizes_at(inference, ())],
            )
