"""A buffer is allocated and never mentioned again.

It is a leftover, or another buffer is being used in its place. A mention in a branch that these arguments turn off
counts as a use. To keep it on purpose, start the name with `_`, or mark the line `# noqa: F841`.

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
import re
from collections.abc import Iterator

from tile_compiler.analysis.sites import inactive_uses, survey
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.buffers import Buffer
from tile_compiler.rules._text import misnamed, statements_around
from tile_compiler.syntax.tree import WORD, Statement, walk

SEVERITY = "warning"

_NOQA = re.compile(r"# *noqa\b(?!:)|# *noqa:.*\bF841\b")


def check(facts: Facts) -> Iterator[Finding]:
    found = facts.of(survey)
    for buffer, allocation in found.allocations.items():
        # An initial value is stored by the line that allocates.
        line = allocation.origin.span.line
        untouched = all(site.stmt.origin.span.line == line for site in found.by_storage.get(buffer, ()))
        unused = untouched and not inactive_uses(facts, buffer) and not misnamed(facts, found.positions[allocation])
        if unused and (name := _name_never_repeated(facts, buffer)):
            message = f"`{name}` is allocated but never used. Remove it, or name it `_{name}`."
            yield finding("unused-buffer", allocation.origin, message, any_size=True)


def _name_never_repeated(facts: Facts, buffer: Buffer) -> str | None:
    """The text has the last word, since `buffer.shape` or a call that ignores its argument leaves no statement."""
    *headers, line = statements_around(facts, buffer.origin.span)
    functions, name = [header for header in headers if header.keyword == "def"], buffer.name
    waived = _NOQA.search(facts.lines(line.path)[line.header_span.end_line - 1])
    if not functions or name.startswith("_") or waived or not _assigns(line, name) or _mentions(line, name) > 1:
        return None
    allocating = {each.origin.span.line for each in facts.of(survey).allocations}
    for later in walk(functions[-1].body):
        if later.line < line.line:
            if later.keyword == "def" and name in later.words:
                return None
        elif later is not line and name in WORD.findall(later.text):
            rebinds = later.line in allocating and _assigns(later, name)
            if not later.nodes or _mentions(later, name) > rebinds:
                return None
            around = statements_around(facts, later.header_span)[:-1]
            if rebinds and all(header in headers or header.keyword == "with" for header in around):
                break
    return name


def _mentions(line: Statement, name: str) -> int:
    return sum(isinstance(node, ast.Name) and node.id == name for root in line.nodes for node in ast.walk(root))


def _assigns(line: Statement, name: str) -> bool:
    """It binds the name to the result of a call of its own."""
    match line.nodes:
        case (ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)),):
            pairs = zip(targets, values, strict=False)
            return any(getattr(target, "id", None) == name and isinstance(value, ast.Call) for target, value in pairs)
        case (ast.Assign(targets=[target], value=ast.Call()) | ast.AnnAssign(target=target, value=ast.Call()),):
            return getattr(target, "id", None) == name
    return False
