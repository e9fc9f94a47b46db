"""Assignment to each kind of target."""

import ast

from tile_compiler.evaluate import operators
from tile_compiler.evaluate.classes import Class, Instance
from tile_compiler.evaluate.indexing import items, store_item, subscript
from tile_compiler.evaluate.machine import FAILURES, Machine
from tile_compiler.evaluate.names import bind, snapshot
from tile_compiler.evaluate.scopes import Module
from tile_compiler.evaluate.signals import PythonError
from tile_compiler.evaluate.values import NativeModule, Unknown
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import Expr, Load
from tile_compiler.syntax.effects import root_name


def assign(m: Machine, target: ast.expr, value: object, *, fresh: bool = False, plain: bool = False) -> None:
    """`fresh` is for the targets of `for` and `with`. `plain` binds as Python does, even in a kernel."""
    if isinstance(target, ast.Name):
        if plain:
            m.frame.scope.set(target.id, value, m.taint)
        else:
            bind(m, target.id, value, fresh=fresh)
    elif isinstance(target, ast.Tuple | ast.List):
        values = _unpack(m, target.elts, value)
        if m.building and m.frame.device and not plain and not fresh:
            values = _snapshots(m, target.elts, values)
        for inner, item in zip(target.elts, values, strict=True):
            assign(m, inner.value if isinstance(inner, ast.Starred) else inner, item, fresh=fresh, plain=plain)
    elif isinstance(target, ast.Subscript):
        _store(m, target, m.evaluate(target.value), m.evaluate(target.slice), value)
    elif isinstance(target, ast.Attribute):
        set_attribute(m, m.evaluate(target.value), target.attr, value)


def _snapshots(m: Machine, targets: list[ast.expr], values: list[object]) -> list[object]:
    """All are read before any is stored, as `a, b = b, a` needs."""
    names = [target.id if isinstance(target, ast.Name) else "value" for target in targets]
    pairs = zip(names, values, strict=True)
    return [snapshot(m, name, value) if isinstance(value, Expr) and not value.pure else value for name, value in pairs]


def _unpack(m: Machine, targets: list[ast.expr], value: object) -> list[object]:
    star = next((place for place, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    if not isinstance(value, Unknown):
        try:
            found: list[object] = [value] if isinstance(value, Expr) else items(m, value)
            if star is not None and len(found) >= len(targets) - 1:
                end = len(found) - (len(targets) - star - 1)
                return [*found[:star], found[star:end], *found[end:]]
            if len(found) == len(targets):
                return found
            raise PythonError("ValueError", f"{len(found)} values are unpacked into {len(targets)} names")
        except FAILURES as error:
            value = m.recover(error, value)
    return [value] * len(targets)


def _store(m: Machine, target: ast.Subscript, container: object, key: object, value: object) -> None:
    if isinstance(container, Buffer | Load):
        m.parts["target"] = m.parts[container] = m.frame.line.span(target)
    elif isinstance(container, list | dict):
        m.frame.scope.add_taint(root_name(target) or "", m.taint)
    try:
        store_item(m, container, key, value)
    except FAILURES as error:
        m.opaque(m.recover(error, container, key, value))


def set_attribute(m: Machine, owner: object, name: str, value: object) -> None:
    if isinstance(owner, Instance | Class):
        if m.run and not m.building and isinstance(value, Unknown):
            value = m.run.stand_in(m, name, value)
        owner.fields[name] = value
        owner.taints[name] = m.taint | m.frame.assumed
    elif isinstance(owner, Module):
        owner.scope.set(name, value, m.taint)
    elif isinstance(owner, NativeModule):
        m.patches[owner.name, name] = value


def augment(m: Machine, node: ast.AugAssign) -> None:
    target, name = node.target, operators.NAMES[type(node.op)]
    if isinstance(target, ast.Subscript):
        container, key = m.evaluate(target.value), m.evaluate(target.slice)
        m.parts[container if isinstance(container, Buffer) else "target"] = m.frame.line.span(target)
        try:
            old = subscript(m, container, key)
        except FAILURES as error:
            m.opaque(m.recover(error, container, key), m.evaluate(node.value))
            return
        if isinstance(old, Load):
            m.parts[old] = m.frame.line.span(target)
    else:
        old = m.evaluate(target)
    operand = m.evaluate(node.value)
    try:
        if name == "add" and isinstance(old, list) and not isinstance(operand, Unknown):
            old[:] = operators.binary(m, name, old, items(m, operand))  # type: ignore[call-overload]
            value: object = old
        else:
            value = operators.binary(m, name, old, operand)
    except FAILURES as error:
        value = m.recover(error, old, operand)
    if isinstance(target, ast.Subscript):
        _store(m, target, container, key, value)
    elif isinstance(target, ast.Name):
        bind(m, target.id, value, updated=True)
    else:
        assign(m, target, value)
