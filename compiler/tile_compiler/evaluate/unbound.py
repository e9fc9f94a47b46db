"""Names that are read where they have no value: never defined, or out of their block."""

import ast
import re
from collections.abc import Iterable, Iterator

from tile_compiler.evaluate import taint as taints
from tile_compiler.evaluate.data import buffers_in
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.scopes import DeviceBlock, Lazy, Scope
from tile_compiler.evaluate.values import Failed, Unknown
from tile_compiler.findings import Edit, Fix, Mistake, Related, Repair
from tile_compiler.ir import arith
from tile_compiler.ir.buffers import Buffer, Region
from tile_compiler.ir.expr import Expr
from tile_compiler.spelling import did_you_mean, nearest
from tile_compiler.syntax.tree import Statement, walk

_MOST_SEARCHES = 200
"""Each reads the whole file, and a kernel with so many failures has been told enough."""


def _enclosing(scope: Scope | None) -> Iterator[Scope]:
    while scope:
        yield scope
        scope = scope.parent


def _binds(block: Iterable[Statement], name: str) -> bool:
    return any(name in line.words and name in arm.effects.bound for line in block for arm in line.arms)


def undefined(m: Machine, name: str) -> object:
    """The value of a name that has no binding now."""
    scopes = list(_enclosing(m.frame.scope))
    module = scopes[0].module.tree.body
    if m.reads is not None:
        m.reads.add("")  # The answer rests on the whole file.
    unknown = Unknown(f"`{name}` has no value here")
    if m.notes.failures > _MOST_SEARCHES:
        return unknown
    if m.run is None or m.frame.lost or any(scope.owner and scope.owner.problem for scope in scopes):
        return unknown
    if any(
        isinstance(held, Failed) and name.startswith(begun)
        for scope in scopes
        for begun, held in scope.values.items()
        if len(begun) > 2
    ):
        return unknown  # A broken line may be about to define it.
    if any(scope.owner and _binds(scope.owner.body, name) for scope in scopes):
        if m.frame.uncertain or not m.building or m.run.guessed:
            m.taint |= m.run.decided
            return unknown
        message = f"`{name}` is not assigned on the way here, with these arguments."
        raise Mistake("undefined-name", message, part=name)
    dynamic = re.compile(rf"^global\b.*\b{re.escape(name)}\b|\b(?:globals|locals|exec)\(")
    if _binds(module, name) or any(dynamic.search(line.text) for line in walk(module)):
        return m.run.stand_in(m, name, unknown)
    # An import is a poor guess at a name that is not used as a module or called.
    imported_too = re.search(rf"\b{re.escape(name)}[.(]", m.frame.line.text)
    known = [
        other for scope in scopes for other, held in scope.values.items() if imported_too or type(held) is not Lazy
    ]
    close = nearest(name, known)
    repair = Repair(f"Change to `{close}`", close) if close else None
    message = f"`{name}` is not defined.{did_you_mean(name, known)}"
    m.taint = taints.CLEAN
    raise Mistake("undefined-name", message, part=name, any_size=True, repair=repair)


def out_of_scope(m: Machine, scope: Scope, name: str) -> Unknown:
    block, bound = scope.blocks.pop(name)
    value, fix = scope.values[name], None
    failed = Failed(f"`{name}` is out of scope", buffers_in((value,)))
    scope.set(name, failed)
    if m.frame.lost:
        return failed
    # A statement that is indented too little misses all that its block made.
    made_there = isinstance(value, Buffer | Region) or bound == block.header
    if made_there and m.building and m.kernel.notes.setdefault(("left", block.header), name) != name:
        return failed
    place = f"the run-time {'branch' if block.branch else 'block'} on line {block.header.line}"
    if isinstance(value, Buffer | Region):
        message = f"`{name}` was made inside {place}, and ends with it. Allocate it before that line."
    elif bound == block.header:
        message = f"`{name}` is the variable of line {bound.line}, and ends with that block. Use it inside the block."
    else:
        effect = "ends with it" if isinstance(value, Expr) else f"is a Python constant, so it is {value} on every path"
        message = (
            f"`{name}` was assigned inside {place}, and {effect}. "
            f"Declare `{name} = T.alloc_var(...)` before that line, so that the assignment stores into it."
        )
        fix = _as_cell(m, scope, name, value, block)
    mistake = Mistake("out-of-scope-variable", message, part=name, any_size=isinstance(value, Expr | Buffer | Region))
    m.report(mistake, (Related(bound, f"`{name}` is bound here"),), fix)
    return failed


def _as_cell(m: Machine, scope: Scope, name: str, value: object, block: DeviceBlock) -> Fix | None:
    """Makes the name's earlier assignment a `T.alloc_var`, or adds one before the statement that holds the block."""
    prefix, reader = m.dialect_prefix(), m.frame.line
    if not scope.owner or not prefix or not isinstance(value, Expr | int | float):
        return None
    allocation = f'{prefix}alloc_var("{arith.literal(value).dtype}"'
    around = [line for line in walk((scope.owner,)) if line.body and line.line < block.header.line]
    body = next((line.body for line in reversed(around) if reader in walk(line.body)), [])
    before = [line for line in body if line.line <= block.header.line]
    title = f"Make `{name}` a `{prefix}alloc_var`"
    # The function's own body is outside the launch, where nothing can be allocated.
    outer = [line for each in around[1:] if reader in walk(each.body) for line in each.body] or body
    for line in sorted((line for line in outer if before and line.line < before[-1].line), key=lambda line: -line.line):
        match line.nodes:
            case [ast.Assign(targets=[ast.Name(id=target)], value=initial)] if target == name:
                return Fix(title, (Edit(line.span(initial), f"{allocation}, init={line.source(initial)})"),))
    # An earlier value, from whichever block, would be lost.
    earlier = (line for line in walk(scope.owner.body) if before and line.line < before[-1].line)
    if not before or (name in block.known and any(name in line.words for line in earlier)):
        return None
    holder = before[-1]
    return Fix(title, (Edit(holder.between(0, 0), f"{name} = {allocation})\n{holder.indent}"),))
