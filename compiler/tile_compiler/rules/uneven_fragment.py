"""A fragment does not split evenly over the threads.

TileLang deals the flattened tile to the threads in short runs. A tile with more elements than threads must come out
even, and one that is reduced must have every row fall on the threads in the same way. Otherwise TileLang stops on an
internal check, or silently gives every thread the whole row. Pad the extent to the size in the message, and fill the
padding with a value that does not change the result.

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
from math import prod

from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.printer import show_shape
from tile_compiler.layout.inference import Inference
from tile_compiler.layout.problem import Spread
from tile_compiler.layout.reducibility import even_shape, outlook
from tile_compiler.ops.reduce import Reduce
from tile_compiler.rules._layouts import layout_failures, sizes_at

SEVERITY = "warning"
FAMILIES = ("cuda",)


def check(facts: Facts) -> Iterator[Finding]:
    for inference, failed in facts.of(layout_failures).items():
        reported: set[Spread] = set()
        for spread in inference.problem.spreads:
            op = spread.stmt
            if not isinstance(op, Reduce) or spread in reported or (seen := outlook(inference, spread)) == "fine":
                continue
            reported.update(inference.connected(spread))
            if seen == "uneven":
                outcome = f"for `{op.name}`, so TileLang stops or gives every thread whole rows"
                yield _report(inference, spread, op.src.buffer, outcome, "reduced here")
        for spread, use, cause, *_ in failed:
            if cause is None and spread not in reported:
                outcome = "in any loop over it, so TileLang finds no layout and stops"
                yield _report(inference, spread, use.region.buffer, outcome, "spread over the threads here")


def _is_uneven_part(spread: Spread) -> bool:
    count, threads = prod(spread.shape), len(spread.threads)
    use = spread.uses[0]
    return not spread.is_fill and use.is_plain and threads < count < prod(use.shape) and count % threads != 0


def _report(inference: Inference, spread: Spread, fragment: Buffer, outcome: str, label: str) -> Finding:
    if part := next(filter(_is_uneven_part, inference.connected(spread)), None):
        use = part.uses[0]
        return finding(
            "uneven-fragment",
            use.origin,
            f"This covers {prod(part.shape)} of the {prod(use.shape)} elements of `{use.storage.name}`, which do not "
            f"split evenly over {len(part.threads)} threads, so TileLang stops. Cover the whole fragment, with a "
            "condition for its padding; a copy needs none where it overhangs the tensor.",
            related=sizes_at(inference, [use.storage]),
        )
    shape = even_shape(inference, spread)
    advice = f"Pad it to {'x'.join(map(str, shape))}" if shape else "Use sizes that are powers of two"
    return finding(
        "uneven-fragment",
        fragment.origin,
        f"`{fragment.name}` is {show_shape(fragment.shape)}, which does not split evenly over {len(spread.threads)} "
        f"threads {outcome}. {advice}.",
        related=[(spread.owner.origin, label), *sizes_at(inference, ())],
        because=[member.owner.origin for member in inference.connected(spread)],
    )
