"""What statements may do to their scope, for when they are skipped, broken or not understood."""

import ast
import re
from collections.abc import Iterable
from typing import NamedTuple

_MUTATORS = frozenset({"append", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "sort", "reverse"})
_TARGETS = re.compile(
    r"(?:^for\b|\bas\b|\bimport\b|^def\b|^class\b)(.*?)(?:\bin\b|$)|^([\w\s,()]+)(?:[-+*/:]|=|$)", re.S
)


class Effects(NamedTuple):
    bound: frozenset[str]
    changed: frozenset[str] = frozenset()
    """Names whose items or attributes are assigned, or whose mutating methods are called."""
    leaves: bool = False
    """It holds a `return`, `break` or `continue`."""


def combine(all_effects: Iterable[Effects]) -> Effects:
    bound, changed, leaves = zip(Effects(frozenset()), *all_effects, strict=True)
    return Effects(frozenset().union(*bound), frozenset().union(*changed), any(leaves))


def guess_effects(text: str) -> Effects:
    """For a line that does not parse: every name that stands where a target could."""
    places = " ".join(part for match in _TARGETS.findall(text) for part in match)
    return Effects(frozenset(re.findall(r"\w+", places)))


def root_name(node: ast.expr) -> str | None:
    """`a` for `a.b[c].d`."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def effects_of(nodes: Iterable[ast.stmt]) -> Effects:
    bound: set[str] = set()
    targets: list[ast.expr] = []
    leaves = False
    for statement in nodes:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            bound.add(statement.name)
            continue
        for node in ast.walk(statement):
            match node:
                case ast.Assign():
                    targets += node.targets
                case ast.AugAssign() | ast.AnnAssign() | ast.For() | ast.NamedExpr():
                    targets.append(node.target)
                case ast.withitem(optional_vars=ast.expr() as target):
                    targets.append(target)
                case ast.alias():
                    bound.add(node.asname or node.name.partition(".")[0])
                case ast.Call(func=ast.Attribute() as method) if method.attr in _MUTATORS:
                    targets.append(method)
                case ast.Return() | ast.Break() | ast.Continue():
                    leaves = True
    changed: set[str] = set()
    while targets:
        target = targets.pop()
        if isinstance(target, ast.Tuple | ast.List):
            targets += target.elts
        elif isinstance(target, ast.Starred):
            targets.append(target.value)
        elif name := root_name(target):
            (bound if isinstance(target, ast.Name) else changed).add(name)
    return Effects(frozenset(bound), frozenset(changed), leaves)
