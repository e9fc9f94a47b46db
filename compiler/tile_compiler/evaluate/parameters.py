"""A kernel's run-time parameters, from their annotations."""

import ast
import re

from tile_compiler.evaluate.classes import Class
from tile_compiler.evaluate.data import describe
from tile_compiler.evaluate.machine import FAILURES, Machine
from tile_compiler.evaluate.scopes import Frame, Function
from tile_compiler.evaluate.values import DTypeName, NativeObject, TorchDType, Unknown
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.dtypes import HANDLE, parse_dtype
from tile_compiler.ir.expr import Var
from tile_compiler.syntax.tree import Statement, embedded

_POINTER = re.compile(r"[\w.]+\.(?:Tensor|StridedTensor|Buffer|ptr|handle)\b")


def _annotation(m: Machine, node: ast.expr) -> object:
    value = m.evaluate(node)
    if type(value) is not str or not isinstance(node, ast.Constant):
        return value
    if known := parse_dtype(value):
        return DTypeName(known)
    span = m.frame.line.span(node)
    quoted, line = embedded(span._replace(column=span.column + 1), value), m.frame.line
    if len(quoted.nodes) != 1 or not isinstance(statement := quoted.nodes[0], ast.Expr):
        return value
    place, m.frame.line, m.frame.node = m.frame.node, quoted, None
    try:
        return m.evaluate(statement.value)
    finally:
        m.frame.line, m.frame.node = line, place


def parameter(m: Machine, name: str, node: ast.expr) -> Buffer | Var | Unknown | float | None:
    """The tensor or scalar that an annotation declares. None or a number makes the name that constant instead."""
    value = _annotation(m, node)
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, NativeObject) and not isinstance(value, Class):
        try:
            value = m.call(value)
        except FAILURES as error:
            return m.recover(error)
    if isinstance(value, Buffer):
        return Buffer(name, value.shape, value.dtype, value.scope, m.origin, strides=value.strides, offset=value.offset)
    if isinstance(value, DTypeName):
        return Var(name, value.dtype)
    if isinstance(value, Var):
        return value if value.name and value.dtype != HANDLE else Var(name, value.dtype)
    return (
        value
        if isinstance(value, Unknown)
        else Unknown(f"the annotation {describe(value)} of `{name}` is not understood")
    )


def run_time_parameters(m: Machine, function: Function) -> dict[str, tuple[Statement, ast.expr | None]]:
    """Of an eager kernel, each with its annotation: None for a tensor that the body declares."""
    annotated = [(given.arg, function.line, given.annotation) for given in function.parameters if given.annotation]
    for line in function.line.body:
        for node in () if line.keyword else line.nodes:
            if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name) and not node.value:
                annotated.append((node.target.id, line, node.annotation))
    found: dict[str, tuple[Statement, ast.expr | None]] = {}
    for name, line, annotation in annotated:
        if name not in function.signature.names:
            continue
        source = line.source(annotation)
        if _POINTER.match(source) and not source.startswith("torch."):
            found[name] = line, annotation if line is function.line else None
        elif isinstance(annotation, ast.Attribute | ast.Name):
            with m.aside(Frame(function.scope, line)):
                value = m.evaluate(annotation)
            if isinstance(value, DTypeName | Buffer) and not isinstance(value, TorchDType):
                found[name] = line, annotation
        elif isinstance(annotation, ast.Call | ast.Subscript) and re.match(r"\w*Tensor\b", source):
            found[name] = line, annotation if line is function.line else None
    return found


def declare_parameter(m: Machine, name: str, annotation: ast.expr) -> None:
    """`A: T.Tensor(...)` in a kernel's body gives a pointer its shape."""
    params, scope = m.kernel.params, m.frame.scope
    pointer = scope.values.get(name)
    if not isinstance(pointer, Var) or pointer.dtype != HANDLE or pointer not in params:
        return
    declared = parameter(m, name, annotation)
    if isinstance(declared, Unknown):
        m.opaque(declared)
    elif isinstance(declared, Buffer | Var):
        params[params.index(pointer)] = declared
    scope.set(name, declared, m.taint)
