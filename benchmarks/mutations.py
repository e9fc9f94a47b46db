"""Small mistakes that people make in kernels, as edits to a kernel's text."""

import ast
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tile_compiler.findings import Edit
from tile_compiler.syntax.tree import Statement, walk


class Mutation(NamedTuple):
    kind: str
    edit: Edit
    lines: range
    """Of the statement that is changed."""


Change = tuple[ast.expr | ast.stmt | ast.keyword, str]
Source = Callable[[ast.expr], str]


def _called(node: ast.AST, *prefixes: str) -> ast.Call | None:
    """The node, if it calls `T.name` and the name starts with one of the prefixes."""
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Name(id="T"), attr=name)) if name.startswith(prefixes):
            return node
    return None


def _indices(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Subscript(value=ast.Name(), slice=ast.Tuple(elts=indices)):
            return indices
    return []


def _shape(node: ast.AST) -> list[ast.expr]:
    call = _called(node, "alloc_shared", "alloc_fragment", "alloc_local")
    return call.args[0].elts if call and call.args and isinstance(call.args[0], ast.Tuple | ast.List) else []


def drop_clear(node: ast.AST, source: Source) -> Iterator[Change]:
    if isinstance(node, ast.Expr) and _called(node.value, "clear", "fill"):
        yield node, "pass"


def drop_copy(node: ast.AST, source: Source) -> Iterator[Change]:
    if isinstance(node, ast.Expr) and _called(node.value, "copy"):
        yield node, "pass"


def swap_indices(node: ast.AST, source: Source) -> Iterator[Change]:
    parts = list(map(source, _indices(node)))
    for at in range(len(parts) - 1):
        if isinstance(node, ast.Subscript) and parts[at] != parts[at + 1]:
            swapped = [*parts[:at], parts[at + 1], parts[at], *parts[at + 2 :]]
            yield node, f"{source(node.value)}[{', '.join(swapped)}]"


def drop_index(node: ast.AST, source: Source) -> Iterator[Change]:
    parts = list(map(source, _indices(node)))
    for at in range(len(parts)):
        if isinstance(node, ast.Subscript):
            yield node, f"{source(node.value)}[{', '.join(parts[:at] + parts[at + 1 :])}]"


def shift_index(node: ast.AST, source: Source) -> Iterator[Change]:
    yield from ((index, f"{index.id} + 1") for index in _indices(node) if isinstance(index, ast.Name))


def flip_transpose(node: ast.AST, source: Source) -> Iterator[Change]:
    if (call := _called(node, "gemm")) and len(call.args) == 3:
        given = {keyword.arg: keyword.value for keyword in call.keywords}
        for name in ("transpose_A", "transpose_B"):
            if name in given:
                yield given[name], f"not {source(given[name])}"
            else:
                yield call.args[2], f"{source(call.args[2])}, {name}=True"


def change_extent(node: ast.AST, source: Source) -> Iterator[Change]:
    loop = _called(node, "Parallel")
    for extent in loop.args if loop else _shape(node):
        yield from ((extent, f"({source(extent)}) {change}") for change in ("* 2", "// 2"))


def atomic_to_store(node: ast.AST, source: Source) -> Iterator[Change]:
    if isinstance(node, ast.Expr) and (call := _called(node.value, "atomic_add")) and len(call.args) >= 2:
        target, value = map(source, call.args[:2])
        yield node, f"T.copy({value}, {target})" if ":" in target or "[" not in value else f"{target} = {value}"


def swap_operands(node: ast.AST, source: Source) -> Iterator[Change]:
    if (call := _called(node, "copy", "gemm", "reduce_")) and len(call.args) >= 2:
        first, second, *rest = map(source, call.args)
        keywords = [f"{each.arg}={source(each.value)}" for each in call.keywords if each.arg]
        yield call, f"{source(call.func)}({', '.join([second, first, *rest, *keywords])})"


def change_reduced_axis(node: ast.AST, source: Source) -> Iterator[Change]:
    for keyword in call.keywords if (call := _called(node, "reduce_")) else ():
        if keyword.arg == "dim":
            yield keyword.value, "1" if source(keyword.value) == "0" else "0"


def change_dtype(node: ast.AST, source: Source) -> Iterator[Change]:
    if (call := _called(node, "alloc_shared", "alloc_fragment")) and len(call.args) == 2:
        yield from ((call.args[1], f'"{name}"') for name in ("float16", "float32", "int8"))


def change_scope(node: ast.AST, source: Source) -> Iterator[Change]:
    if call := _called(node, "alloc_fragment"):
        yield from ((call.func, f"T.alloc_{scope}") for scope in ("local", "shared"))
    elif call := _called(node, "alloc_shared", "alloc_local"):
        yield call.func, "T.alloc_fragment"


def change_loop(node: ast.AST, source: Source) -> Iterator[Change]:
    if (call := _called(node, "Parallel", "serial", "Pipelined")) and len(call.args) == 1:
        yield call, f"T.{'serial' if _called(call, 'Parallel') else 'Parallel'}({source(call.args[0])})"


def change_threads(node: ast.AST, source: Source) -> Iterator[Change]:
    for keyword in call.keywords if (call := _called(node, "Kernel")) else ():
        if keyword.arg == "threads" and not isinstance(keyword.value, ast.Tuple | ast.List):
            yield from ((keyword.value, f"({source(keyword.value)}) {change}") for change in ("* 4", "+ 32"))


def change_policy(node: ast.AST, source: Source) -> Iterator[Change]:
    if isinstance(node, ast.Attribute) and node.attr in ("FullRow", "FullCol"):
        yield node, f"{source(node.value)}.{'FullCol' if node.attr == 'FullRow' else 'FullRow'}"


def misspell(node: ast.AST, source: Source) -> Iterator[Change]:
    if call := _called(node, ""):
        yield call.func, source(call.func)[:-1]
        yield from ((each, each.id + "s") for each in call.args if isinstance(each, ast.Name))


OPERATORS = (
    drop_clear,
    drop_copy,
    swap_indices,
    drop_index,
    shift_index,
    flip_transpose,
    change_extent,
    atomic_to_store,
    swap_operands,
    change_reduced_axis,
    change_dtype,
    change_scope,
    change_loop,
    change_threads,
    change_policy,
    misspell,
)


def mutations(function: Statement) -> Iterator[Mutation]:
    """Every change that the operators can make in the function's launches. Line numbers stay as they are."""
    launches = [line for line in walk(function.body) if line.keyword == "with" and "T.Kernel" in line.text]
    for line in walk(launches):
        lines = range(line.line, line.header_span.end_line + 1)
        for node in (node for root in line.nodes for node in ast.walk(root)):
            for operator in OPERATORS:
                for old, text in operator(node, line.source):
                    span = line.span(old)
                    if span.end_line - span.line == text.count("\n"):
                        yield Mutation(operator.__name__.replace("_", "-"), Edit(span, text), lines)
