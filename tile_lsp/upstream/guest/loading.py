"""Gets one function out of the user's file without running the program around it."""

from __future__ import annotations

import ast
import importlib
import inspect
import linecache
import re
import sys
import types
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeGuard


def new_module(request: Mapping[str, Any], name: str | None = None) -> dict[str, Any]:
    """An empty namespace for the file, from which it can import whatever our own analysis would find."""
    path, text = request["path"], request["text"]
    # TileLang reads a kernel's source back through `inspect`, and the text may be unsaved.
    linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
    folder = Path(path).parent
    root, packages = folder, list[str]()
    while (root / "__init__.py").exists() and root != root.parent:
        packages.insert(0, root.name)
        root = root.parent
    sys.path.insert(0, str(root))
    named = (each for each in (folder, *folder.parents) if re.search(rf"(from|import) +{re.escape(each.name)}\b", text))
    sys.path += [*request["roots"], str(folder), *(str(each.parent) for each in named if each.name)]
    module = types.ModuleType(name or "__tile_lint_kernel__")
    module.__file__, module.__package__ = path, ".".join(packages)
    sys.modules[module.__name__] = module
    return vars(module)


def forget_modules(names: set[str]) -> None:
    """Those of them that are the user's own, rather than installed or ours."""
    kept, older = (sys.prefix, sys.base_prefix), sys.modules.keys() - names
    for name in names:
        path = inspect.getattr_static(sys.modules[name], "__file__", None)
        if isinstance(path, str) and not (name.split(".")[0] in older or path.startswith(kept) or "-packages" in path):
            del sys.modules[name]


def _names(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load)}


def _is_script(stmt: ast.stmt) -> TypeGuard[ast.If]:
    return isinstance(stmt, ast.If) and "__name__" in _names(stmt.test)


def _bound(stmt: ast.stmt) -> set[str]:
    if isinstance(stmt, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        return {stmt.name}
    if isinstance(stmt, (ast.Import, ast.ImportFrom)):
        return {(alias.asname or alias.name).split(".")[0] for alias in stmt.names}
    if isinstance(stmt, (ast.Assign, ast.AnnAssign, ast.AugAssign)):
        targets = stmt.targets if isinstance(stmt, ast.Assign) else [stmt.target]
        return {part.id for target in targets for part in ast.walk(target) if isinstance(part, ast.Name)}
    if _is_script(stmt):
        return set()
    return {name for inner in ast.iter_child_nodes(stmt) if isinstance(inner, ast.stmt) for name in _bound(inner)}


def _with_script_constants(body: list[ast.stmt]) -> list[ast.stmt]:
    """A kernel may use a global that only `if __name__ == "__main__":` assigns."""
    defined = set[str]().union(*map(_bound, body))
    script = (inner for stmt in body if _is_script(stmt) for inner in stmt.body if isinstance(inner, ast.Assign))
    return [*(stmt for stmt in body if not _is_script(stmt)), *(stmt for stmt in script if not _bound(stmt) & defined)]


def _free(stmt: ast.stmt) -> set[str]:
    if not isinstance(stmt, ast.FunctionDef):
        return _names(stmt)
    import symtable

    def globals_of(table: symtable.SymbolTable) -> set[str]:
        own = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_global()}
        return own.union(*map(globals_of, table.get_children()))

    return globals_of(symtable.symtable(ast.unparse(stmt), "", "exec"))


def _needed(body: list[ast.stmt], wanted: set[str]) -> list[ast.stmt]:
    """What defines the wanted names, and the calls that prepare for it, such as `sys.path.insert`."""
    first_function = next((stmt.lineno for stmt in body if isinstance(stmt, ast.FunctionDef)), 0)
    bound = {stmt: _bound(stmt) for stmt in body}
    chosen: set[ast.stmt] = set()
    while more := [
        stmt
        for stmt in body
        if stmt not in chosen and (bound[stmt] & (wanted | {"*"}) or (not bound[stmt] and stmt.lineno < first_function))
    ]:
        chosen.update(more)
        wanted = wanted.union(*map(_free, more))
    return [stmt for stmt in body if stmt in chosen]


def load(request: Mapping[str, Any], expressions: Iterable[str]) -> dict[str, Any]:
    """The file's namespace, with what the expressions need. Unrelated statements do not run."""
    import __future__

    namespace, path = new_module(request), request["path"]
    body = _with_script_constants(ast.parse(request["text"], path).body)
    wanted = set[str]().union(*(_names(ast.parse(source, mode="eval")) for source in expressions))
    lazy = any(isinstance(stmt, ast.ImportFrom) and stmt.module == "__future__" for stmt in body)
    flags = __future__.annotations.compiler_flag if lazy else 0
    for stmt in _needed(body, wanted):
        exec(compile(ast.Module([stmt], []), path, "exec", flags, dont_inherit=True), namespace)
    return namespace


class _ArgumentScope(dict[str, Any]):
    """As in a `# <typecheck>` comment, a name that the file does not define stands for its own spelling."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace

    def __missing__(self, name: str) -> Any:
        import builtins

        if name in self._namespace:
            return self._namespace[name]
        if name in ("T", "torch", "tilelang", "math"):
            return importlib.import_module("tilelang.language" if name == "T" else name)
        return getattr(builtins, name, name)


def evaluate_arguments(arguments: Mapping[str, str], namespace: dict[str, Any]) -> dict[str, Any]:
    return {name: eval(source, namespace, _ArgumentScope(namespace)) for name, source in arguments.items()}
