"""Names and where they live: scopes, modules, the user's functions and their frames."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING

from tile_compiler.evaluate.signature import Signature
from tile_compiler.evaluate.taint import CLEAN, Taint
from tile_compiler.evaluate.values import NativeObject, Unknown
from tile_compiler.source import Span
from tile_compiler.syntax.tree import Statement, Tree

if TYPE_CHECKING:
    from tile_compiler.evaluate.kernels import Invocation


class Lazy:
    """A binding that is worked out when it is first read: an import, or a definition in an imported module."""

    __slots__ = ("compute", "of_tilelang", "value")

    def __init__(self, compute: Callable[[], object], *, of_tilelang: bool = False) -> None:
        self.of_tilelang = of_tilelang
        self.compute: Callable[[], object] | None = compute
        self.value: object = Unknown("a name is imported in a cycle")


class DeviceBlock:
    """A run-time branch or loop. The device values that are bound in it end with it."""

    __slots__ = ("branch", "header", "known", "open", "repeats", "shadowed")

    def __init__(self, header: Span, known: frozenset[str], *, branch: bool, repeats: bool) -> None:
        self.header = header
        self.known = known
        """The names that were bound before it."""
        self.branch = branch
        self.repeats = repeats
        self.open = True
        self.shadowed: list[Callable[[], None]] = []
        """Restores the outer bindings, in the dialect where an inner one only shadows them."""


class Scope:
    __slots__ = ("blocks", "module", "owner", "parent", "taints", "values")

    def __init__(self, module: Module, parent: Scope | None = None, owner: Statement | None = None) -> None:
        self.module = module
        self.parent = parent
        self.owner = owner
        """The `def` or `class` whose body it belongs to."""
        self.values: dict[str, object] = {}
        self.taints: dict[str, Taint] = {}
        self.blocks: dict[str, tuple[DeviceBlock, Span]] = {}
        """For a name that cannot outlive a device block, that block and the statement that bound it."""

    def set(self, name: str, value: object, taint: Taint = CLEAN) -> None:
        self.values[name] = value
        if taint:
            self.taints[name] = taint
        elif self.taints:
            self.taints.pop(name, None)

    def holder(self, name: str) -> Scope | None:
        scope: Scope | None = self
        while scope and name not in scope.values:
            scope = scope.parent
        return scope

    def add_taint(self, name: str, taint: Taint) -> None:
        if taint and (scope := self.holder(name)):
            scope.taints[name] = scope.taints.get(name, CLEAN) | taint

    def frozen(self, wanted: frozenset[str]) -> Scope:
        """A copy of the wanted bindings as they are now, for a kernel that is built later."""
        copy = Scope(self.module, self)
        for name in wanted:
            if (
                (scope := self.holder(name))
                and type(scope.values[name]) is not Lazy
                and (scope.parent or not self.parent)
            ):
                copy.set(name, scope.values[name], scope.taints.get(name, CLEAN))
        return copy


class Module(NativeObject):
    """One of the project's own."""

    def __init__(self, name: str, tree: Tree) -> None:
        self.name = name
        self.tree = tree
        self.scope = Scope(self)
        self.scope.values.update(__name__=name, __file__=tree.path)
        self.imports: list[Lazy] = []
        self.stars: list[Lazy] = []
        """The modules of its star imports."""

    def describe(self) -> str:
        return f"the module `{self.name}`"


class Function(NativeObject):
    def __init__(self, line: Statement, node: ast.FunctionDef | ast.Lambda, scope: Scope, signature: Signature) -> None:
        self.line = line
        self.node = node
        self.scope = scope
        self.signature = signature
        self.default_taint = CLEAN
        self.device = False
        """TileLang rewrites its body: it is a kernel or a macro, or is written inside one."""
        self.macro = False
        self.wrapped = False
        """A decorator that we do not know may have changed its signature."""
        self.cases: list[dict[str, object]] = []
        """From `pytest.mark.parametrize`."""
        self.made_in: Invocation | None = None
        """The call of a factory, in host code, that defined it."""

    @property
    def name(self) -> str:
        return self.node.name if isinstance(self.node, ast.FunctionDef) else "lambda"

    @property
    def parameters(self) -> list[ast.arg]:
        given = self.node.args
        return [*given.posonlyargs, *given.args, *given.kwonlyargs]

    def describe(self) -> str:
        return f"the function `{self.name}`"

    def source_text(self) -> str:
        return self.line.source(self.node) if isinstance(self.node, ast.Lambda) else self.name

    def copy(self, scope: Scope, *, macro: bool) -> Function:
        """The same code as a kernel or a macro."""
        made = Function(self.line, self.node, scope, self.signature)
        made.default_taint, made.device, made.macro = self.default_taint, True, macro
        return made


class Frame:
    __slots__ = (
        "assumed", "calls", "declared", "depth", "device", "early", "line", "lost", "node", "result", "result_taint",
        "scope", "uncertain", "yielded",
    )  # fmt: skip

    def __init__(self, scope: Scope, line: Statement, caller: Frame | None = None) -> None:
        self.scope = scope
        self.line = line
        """The statement being evaluated, and with `node` which part of it if it has several."""
        self.node: ast.stmt | ast.arg | None = None
        self.device = False
        self.calls: tuple[Span, ...] = caller.calls if caller else ()
        self.assumed: Taint = caller.assumed if caller else CLEAN
        self.uncertain: bool = caller.uncertain if caller else False
        """An unknown condition may keep the real program from getting here."""
        self.lost = False
        """It is under a header that does not parse, and that may bind any name."""
        self.depth = 0
        """How many device blocks were open when it began."""
        self.declared: dict[str, Scope] = {}
        """The scopes of its `global` and `nonlocal` names."""
        self.result: object = None
        self.result_taint = CLEAN
        self.early: list[object] = []
        """What it may already have returned, under unknown conditions."""
        self.yielded: list[object] | None = None
