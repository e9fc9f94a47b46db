"""A reducer is used outside its life cycle.

Each thread holds only a partial result, so TileLang allows exactly one `T.reducer_init`, then `T.reducer_update`
inside `T.Parallel`, then one `T.finalize_reducer` in the same loop iteration and branch as the initialisation. Nothing
else may touch the reducer. The older form, with `replication=`, is not held to this.

Bad:

```python
import tilelang.language as T


@T.prim_func
def sum_all(x: T.Tensor((512,), "float32"), out: T.Tensor((1,), "float32")):
    with T.Kernel(1, threads=128):
        partial = T.alloc_reducer((1,), "float32")
        total = T.alloc_fragment((1,), "float32")
        T.reducer_init(partial)
        for i in T.Parallel(512):
            partial[0] += x[i]
        T.finalize_reducer(partial, total)
        T.copy(total, out)
```

Good:

```python
import tilelang.language as T


@T.prim_func
def sum_all(x: T.Tensor((512,), "float32"), out: T.Tensor((1,), "float32")):
    with T.Kernel(1, threads=128):
        partial = T.alloc_reducer((1,), "float32")
        total = T.alloc_fragment((1,), "float32")
        T.reducer_init(partial)
        for i in T.Parallel(512):
            T.reducer_update(partial[0], x[i])
        T.finalize_reducer(partial, total)
        T.copy(total, out)
```
"""

from collections.abc import Iterator

from tile_compiler.analysis.sites import Site, Survey, exclusive, inactive_uses, survey
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.statements import If, Opaque, Stmt
from tile_compiler.ops.reducer import DeclareReducer, FinalizeReducer, ReducerInit, ReducerUpdate
from tile_compiler.rules._text import switched_off

SEVERITY = "error"
SUPERSEDES = ("layout-conflict", "parallel-race", "uninitialized-read")


def check(facts: Facts) -> Iterator[Finding]:
    found = facts.of(survey)
    for declaration in found.contexts:
        if not isinstance(declaration, DeclareReducer) or declaration.replication:
            continue
        reducer = declaration.buffer
        sites = found.by_storage.get(reducer, [])
        # Releases before these calls existed have only the older form, with or without `replication=`.
        if not any(map(_is_new_form, sites)) or any(isinstance(site.stmt, Opaque) for site in sites):
            continue
        if problem := _first_problem(found, declaration, sites):
            stmt, message = problem
            related = [(declaration.origin, "the reducer"), *((site.origin, "used here") for site in sites[:1])]
            because = switched_off(inactive_uses(facts, reducer))
            message = f"The reducer `{reducer.name}` {message}."
            yield finding("reducer-misuse", stmt.origin, message, related=related, because=because, any_size=True)


def _is_new_form(site: Site) -> bool:
    stmt = site.stmt
    return isinstance(stmt, ReducerInit | ReducerUpdate) or (isinstance(stmt, FinalizeReducer) and stmt.src != stmt.dst)


def _first_problem(found: Survey, declaration: DeclareReducer, sites: list[Site]) -> tuple[Stmt, str] | None:
    start: Site | None = None
    finished = False
    for site in sites:
        stmt = site.stmt
        if isinstance(stmt, ReducerInit):
            if start:
                return stmt, "is initialised a second time. Allocate another reducer for the second result"
            start = site
        elif not isinstance(stmt, ReducerUpdate | FinalizeReducer) or site.part not in ("target", "reducer"):
            return stmt, (
                "holds only each thread's partial result. Add to it with `T.reducer_update`, "
                "and read the fragment that `T.finalize_reducer` fills"
            )
        elif start is None:
            return stmt, "is used before `T.reducer_init`"
        elif finished:
            return stmt, "is used after `T.finalize_reducer`. Allocate another reducer for the second result"
        elif isinstance(stmt, ReducerUpdate):
            if not site.context.parallel:
                return stmt, "can be updated only inside `T.Parallel`. Put the update in such a loop"
        elif _closes(found, start, site):
            finished = True
        else:
            return stmt, "must be finalised in the loop iteration and branch in which it is initialised"
    return None if finished else (declaration, "is never finalised. Call `T.finalize_reducer` after its updates")


def _closes(found: Survey, start: Site, end: Site) -> bool:
    """The end runs at most once for each start, and never without one."""
    outer, inner = start.context.parents, end.context.parents
    nested = inner[: len(outer)] == outer and all(isinstance(parent, If) for parent in inner[len(outer) :])
    return nested and not exclusive(found, start.stmt, end.stmt)
