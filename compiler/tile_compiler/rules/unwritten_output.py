"""A declared output is never stored to.

`out_idx` and `T.empty` allocate the tensor without clearing it, so the caller gets whatever was in that memory.
A store in a branch that these arguments turn off counts as a store.

Bad:

```python
import tilelang
import tilelang.language as T


@tilelang.jit
def double(x):
    x: T.Tensor((128,), "float32")
    y = T.empty((128,), "float32")
    with T.Kernel(1, threads=128):
        for i in T.Parallel(128):
            x[i] = x[i] * 2
    return y
```

Good:

```python
import tilelang
import tilelang.language as T


@tilelang.jit
def double(x):
    x: T.Tensor((128,), "float32")
    y = T.empty((128,), "float32")
    with T.Kernel(1, threads=128):
        for i in T.Parallel(128):
            y[i] = x[i] * 2
    return y
```
"""

from collections.abc import Iterator

from tile_compiler.analysis.sites import inactive_uses, may_write, survey
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.rules._text import misnamed

SEVERITY = "warning"


def check(facts: Facts) -> Iterator[Finding]:
    found = facts.of(survey)
    for output in facts.kernel.outputs:
        sites = found.by_storage.get(output, [])
        if not inactive_uses(facts, output) and not any(map(may_write, sites)) and not misnamed(facts):
            use = "is only read" if sites else "is never stored to"
            message = (
                f"The output `{output.name}` {use}, so the caller gets uninitialised memory. Write the result to it."
            )
            related = [(site.origin, "read here") for site in sites[:1]]
            yield finding("unwritten-output", output.origin, message, related=related, any_size=True)
