"""An offset that is held in 32 bits reaches 2^31.

TileLang widens an index to 64 bits where it must, but not a variable that the index is kept in. The offset wraps
round, and the access is dropped or lands elsewhere. Make the variable `int64`.

Bad:

```python
import tilelang.language as T


@T.prim_func
def wipe(pool: T.Tensor((3000 << 20,), "int8")):
    with T.Kernel(3000, threads=256) as page:
        cursor = T.alloc_var("int32")
        cursor = page * (1 << 20) + T.get_thread_binding()
        for _ in T.serial(4096):
            pool[cursor] = 0
            cursor += 256
```

Good:

```python
import tilelang.language as T


@T.prim_func
def wipe(pool: T.Tensor((3000 << 20,), "int8")):
    with T.Kernel(3000, threads=256) as page:
        cursor = T.alloc_var("int64")
        cursor = page * (1 << 20) + T.get_thread_binding()
        for _ in T.serial(4096):
            pool[cursor] = 0
            cursor += 256
```
"""

from collections.abc import Iterator
from math import prod

from tile_compiler.analysis.proofs import decidable, evidence, find
from tile_compiler.analysis.sites import Context, Site, Survey, survey
from tile_compiler.analysis.solver import Point, fixed
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.arith import binary
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.dtypes import INT32, INT64, UINT32, DType
from tile_compiler.ir.expr import Binary, Cast, Expr, Load, Var, index, linear, terms_of
from tile_compiler.ir.statements import Let, Store
from tile_compiler.rules._text import show_point
from tile_compiler.source import Origin

SEVERITY = "error"

Holder = Buffer | Var


def check(facts: Facts) -> Iterator[Finding]:
    found = facts.of(survey)
    yield from _narrowed_indices(facts)
    reported: set[Holder] = set()
    for stmt, context in found.contexts.items():
        if not isinstance(stmt, Store | Let) or stmt.value.dtype not in (INT32, UINT32):
            continue
        # TileLang substitutes the value of a name, and then widens it, unless the value reads memory.
        holder = stmt.buffer.storage if isinstance(stmt, Store) else stmt.var
        if holder in reported or (isinstance(stmt, Let) and stmt.value.pure and not isinstance(stmt.value, Cast)):
            continue
        value = _growth(facts, stmt, context) or _known_part(facts, stmt.value)
        limit = stmt.value.dtype.limits[1]
        if value.hi <= limit or not (tensor := _indexed_by(found, holder)):
            continue
        if (point := find(facts, context, binary("lt", limit, value))) is not None:
            reported.add(holder)
            yield finding(
                "index-overflow",
                stmt.origin,
                f"`{holder.name}` {_reaches(value, point)}, but {_holds(stmt.value.dtype)}, so the "
                f"offset into `{tensor.buffer.name}` wraps round. Keep it in `int64`.",
                related=[(tensor.origin, "used as an offset here"), *_declaration(holder)],
                because=[*evidence(tensor), *(parent.origin for parent in context.parents)],
            )


def _narrowed_indices(facts: Facts) -> Iterator[Finding]:
    """As in `pool[T.cast(offset, "int32")]`."""
    for site in facts.of(survey).sites:
        for start in site.region.starts if site.buffer.scope is Scope.GLOBAL else ():
            for atom, _ in terms_of(start)[0]:
                if isinstance(atom, Cast) and atom.dtype == INT32 and atom.value.dtype == INT64:
                    value = _known_part(facts, atom.value)
                    if (point := find(facts, site.context, binary("lt", INT32.limits[1], value))) is not None:
                        message = f"This offset {_reaches(value, point)}, but it is cast, and {_holds(INT32)}"
                        message += ". Leave it in `int64`."
                        yield finding("index-overflow", site.origin, message, because=evidence(site))
                        return


def _reaches(value: Expr, point: Point) -> str:
    return f"reaches {fixed(value, point).lo:,}" + (f" when `{show_point(point, value.vars)}`" if value.vars else "")


def _holds(dtype: DType) -> str:
    return f"`{dtype}` holds at most {dtype.limits[1]:,}"


def _declaration(holder: Holder) -> list[tuple[Origin, str]]:
    return [(holder.origin, "declared with 32 bits here")] if isinstance(holder, Buffer) else []


def _terms(value: Expr) -> tuple[tuple[tuple[Expr, int], ...], int]:
    """As a sum, looking through conversions between integers."""
    parts: list[tuple[Expr, int]] = []
    terms, offset = terms_of(index(value))
    for atom, scale in terms:
        if isinstance(atom, Cast) and atom.value.dtype.is_integer:
            inner, shift = (
                _terms(atom.value)
                if atom.value.dtype.kind == "int" and atom.value.dtype.bits >= 32
                else (((atom.value, 1),), 0)
            )
            parts += [(part, scale * factor) for part, factor in inner]
            offset += shift * scale
        else:
            parts.append((atom, scale))
    return tuple(parts), offset


def _known_part(facts: Facts, value: Expr) -> Expr:
    """The sum without the offsets that are read from memory and added, which can only make it larger."""
    terms, offset = _terms(facts.of(survey).resolve(value))
    if any(scale < 0 and not decidable(facts, atom) for atom, scale in terms):
        return index(0)
    return linear([term for term in terms if decidable(facts, term[0])], offset)


def _growth(facts: Facts, stmt: Store | Let, context: Context) -> Expr | None:
    """For `cursor += step` after a single initial value: the cursor at the start of an iteration."""
    if not isinstance(stmt, Store) or stmt.buffer.scope is not Scope.VAR:
        return None
    writes = [site for site in facts.of(survey).by_storage[stmt.buffer.storage] if site.mode != "read"]
    if writes[-1].stmt is not stmt or (Load(stmt.buffer, stmt.indices), 1) not in _terms(stmt.value)[0]:
        return None
    start = writes[-2] if len(writes) > 1 else None
    if start and (not isinstance(start.stmt, Store) or start.context.guards != context.guards):
        return None
    outer = (
        start.context.loops
        if start
        else facts.of(survey).contexts[facts.of(survey).allocations[stmt.buffer.storage]].loops
    )
    loops, step = context.loops[len(outer) :], _known_part(facts, stmt.value)
    if (
        context.loops[: len(outer)] != outer
        or step.vars
        or any(each.kind != "serial" or each.extent.vars or not each.extent.pure for each in loops)
    ):
        return None
    done = linear([(each.var, prod(inner.extent.lo for inner in loops[at + 1 :])) for at, each in enumerate(loops)])
    first = _known_part(facts, start.stmt.value) if start and isinstance(start.stmt, Store) else index(0)
    return first + done * step


def _indexed_by(found: Survey, holder: Holder) -> Site | None:
    """An access to a tensor with the value, or its quotient, as a term of an index. A hash is free to overflow."""
    holders, pending = {holder}, [holder]

    def uses(value: Expr, each: Holder) -> bool:
        atoms = [atom for atom, _ in _terms(value)[0]] if value.dtype.is_integer else []
        atoms += [atom.a for atom in atoms if isinstance(atom, Binary) and atom.op == "floordiv"]
        return any(atom is each or (isinstance(atom, Load) and atom.buffer.storage is each) for atom in atoms)

    while pending:
        each = pending.pop()
        for site in found.sites:
            if site.buffer.scope is Scope.GLOBAL and any(uses(start, each) for start in site.region.starts):
                return site
        for stmt in found.contexts:
            if isinstance(stmt, Store | Let) and uses(stmt.value, each):
                target = stmt.buffer.storage if isinstance(stmt, Store) else stmt.var
                pending += [target] if target not in holders else []
                holders.add(target)
    return None
