"""A buffer is allocated and never mentioned again.

It is a leftover, or another buffer is being used in its place. A mention in a branch that these arguments turn off
counts as a use. Start the name with `_` to keep it on purpose.

Bad:

```python
import tilelang.language as T


@T.prim_func
def clear(x: T.Tensor((128,), "float32")):
    with T.Kernel(1, threads=128):
        staging = T.alloc_shared((128,), "float32")
        for i in T.Parallel(128):
            x[i] = 0
```

Good:

```python
import tilelang.language as T


@T.prim_func
def clear(x: T.Tensor((128,), "float32")):
    with T.Kernel(1, threads=128):
        for i in T.Parallel(128):
            x[i] = 0
```
"""

import ast
from collections.abc import Iterator

from tile_compiler.analysis.sites import inactive_uses, survey
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.buffers import Buffer
from tile_compiler.rules._text import statements_around
from tile_compiler.syntax.tree import WORD, walk

SEVERITY = "warning"


def check(facts: Facts) -> Iterator[Finding]:
    found = facts.of(survey)
    for buffer, allocation in found.allocations.items():
        # An initial value is stored by the line that allocates.
        line = allocation.origin.span.line
        untouched = all(site.stmt.origin.span.line == line for site in found.by_storage.get(buffer, ()))
        if untouched and not inactive_uses(facts, buffer) and (name := _name_never_repeated(facts, buffer)):
            message = f"`{name}` is allocated but never used; remove it, or name it `_{name}`"
            yield finding("unused-buffer", allocation.origin, message, any_size=True)


def _name_never_repeated(facts: Facts, buffer: Buffer) -> str | None:
    """The text has the last word, since `buffer.shape` or a call that ignores its argument leaves no statement."""
    *headers, line = statements_around(facts, buffer.origin.span)
    functions = [header for header in headers if header.keyword == "def"]
    match line.nodes:
        case (ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)),) if functions:
            others = (each for each in walk(functions[-1].body) if each is not line)
            if not name.startswith("_") and not any(name in WORD.findall(each.text) for each in others):
                return name
    return None
