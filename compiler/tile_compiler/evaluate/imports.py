"""Imports. A module is looked for, and evaluated, only when one of its names is read."""

import ast
import re
from collections.abc import Callable

from tile_compiler.evaluate.decisions import forget
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.names import MISSING, force, global_value
from tile_compiler.evaluate.scopes import Frame, Lazy, Module
from tile_compiler.evaluate.signals import Exhausted, Raised, Settled
from tile_compiler.evaluate.values import Failed, NativeModule, Unknown
from tile_compiler.findings import Mistake, Refusal
from tile_compiler.limits import MAX_CALL_DEPTH, MAX_HOST_STEPS
from tile_compiler.syntax.effects import combine
from tile_compiler.syntax.tree import Tree


def execute_module(m: Machine, module: Module) -> None:
    """A top-level statement that raises or runs too long costs only the names that it binds."""
    for line in module.tree.body:
        m.frame = Frame(module.scope, line)
        try:
            with m.budget(MAX_HOST_STEPS):
                m.execute((line,))
        except (Raised, Settled):
            pass
        except Exhausted as error:
            forget(module.scope, combine(arm.effects for arm in line.arms), Failed(str(error)))


def find_module(m: Machine, name: str, level: int, importer: Module) -> object:
    if not level:
        found = m.library.module(name, m.target.family) or m.standard_module(name)
        if found is not None:
            return found
    source = m.lookups[name, level, importer.tree.path] = m.loader.find(name, level, importer.tree.path)
    if source is None:
        return Unknown(f"the module `{'.' * level}{name}` was not found")
    if source.path not in m.modules:
        if m.depth > MAX_CALL_DEPTH:
            return Failed(f"imports nest deeper than the limit of {MAX_CALL_DEPTH}")
        module = m.modules[source.path] = Module(name or "package", Tree(*source))
        m.depth += 1
        try:
            with m.aside(m.frame):
                execute_module(m, module)
        finally:
            m.depth -= 1
    return m.modules[source.path]


def module_attribute(m: Machine, module: Module, name: str) -> object:
    """A package's submodules count as its attributes."""
    value = global_value(m, module, name)
    if (value is MISSING or isinstance(value, Unknown)) and module.tree.path.endswith("__init__.py"):
        submodule = find_module(m, name, 1, module)
        value = submodule if isinstance(submodule, Module) else value
    if value is MISSING and "__getattr__" in module.scope.values:
        return m.call(global_value(m, module, "__getattr__"), (name,))
    return Unknown(f"{module.describe()} has no known `{name}`") if value is MISSING else value


def native_attribute(m: Machine, module: NativeModule, name: str) -> object:
    """What the project assigns onto one of our modules comes first."""
    if m.patches and (module.name, name) in m.patches:
        return m.patches[module.name, name]
    try:
        return module.attribute(m, name)
    except Mistake as mistake:
        if mistake.rule != "unknown-api":
            raise
        _import_everything(m)
        if m.reads is not None:
            m.reads.add("")
        if (module.name, name) in m.patches:
            return m.patches[module.name, name]
        word = re.escape(name)
        assigns = re.compile(rf"^\w[\w.]*\.{word}\s*=[^=]|\bsetattr\(\s*(?:T|tl|tilelang[\w.]*)\s*,", re.M)
        if any(assigns.search(line.whole_text) for other in m.modules.values() for line in other.tree.body):
            return Unknown(f"`{name}` is assigned onto {module.describe()} by the project")
        raise


def _import_everything(m: Machine) -> None:
    """Runs the file's imports and its packages' `__init__`, for their side effects."""
    for level in range(1, m.root.tree.path.count("/") + 1):
        package = find_module(m, "", level, m.root)
        if not isinstance(package, Module) or not package.tree.body:
            break
    for module in list(m.modules.values()):
        for lazy in module.imports:
            force(m, lazy, module.scope)


def _member(m: Machine, node: ast.ImportFrom, name: str, importer: Module) -> object:
    parent = node.module or ""
    source = find_module(m, parent, node.level, importer)
    if isinstance(source, Unknown):
        return source if node.level else m.library.module(f"{parent}.{name}", m.target.family) or source
    try:
        return m.attribute(source, name)
    except (Mistake, Refusal):
        return m.library.module(f"{parent}.{name}", m.target.family) or Unknown(f"`{parent}.{name}` was not found")


def execute_import(m: Machine, node: ast.Import | ast.ImportFrom) -> None:
    scope = m.frame.scope
    importer = scope.module

    def lazily(compute: Callable[..., object], *args: object) -> Lazy:
        origin = (node.module if not node.level else None) if isinstance(node, ast.ImportFrom) else args[0]
        lazy = Lazy(lambda: compute(m, *args, importer), of_tilelang=str(origin).partition(".")[0] == "tilelang")
        importer.imports.append(lazy)
        return lazy

    for alias in node.names:
        if isinstance(node, ast.Import):
            whole, top = lazily(find_module, alias.name, 0), alias.name.partition(".")[0]
            scope.set(alias.asname or top, whole if alias.asname or top == alias.name else lazily(find_module, top, 0))
        elif alias.name == "*":
            importer.stars.append(lazily(find_module, node.module or "", node.level))
        else:
            scope.set(alias.asname or alias.name, lazily(_member, node, alias.name))
