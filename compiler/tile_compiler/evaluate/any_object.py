"""The sample for an argument that is an object, a tensor or a function."""

import ast
from collections.abc import Mapping, Sequence
from typing import cast

from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.host.functions import Builtin
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.results import Argument
from tile_compiler.evaluate.values import Placeholder, Unknown
from tile_compiler.ir.dtypes import INT32
from tile_compiler.ir.expr import Expr


class AnyObject(Placeholder):
    """An argument that is an object of some unknown class. Its attributes and items are sampled by their names."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.unknown = Unknown(f"`{name}` is not given")

    def attribute(self, context: Context, name: str) -> object:
        m = cast(Machine, context)
        if name == "get":
            return Builtin(name, self._get)
        if name in ("size", "numel") and m.run and f"{self.name}.{name}(" in m.frame.line.text:
            return Builtin(name, self._size)
        unknown = Unknown(f"`{self.name}.{name}` is not given")
        return m.run.stand_in(m, f"{self.name}.{name}", unknown) if m.run else unknown

    def _get(self, m: Machine, key: object, default: object = None) -> object:
        found = self.subscript(m, key)
        return m.guess(f"{self.name}.{key}", default) if isinstance(found, Unknown) else found

    def _size(self, m: Machine, axis: object = "") -> object:
        return m.run.constant(m, f"{self.name}.size{axis}", INT32) if m.run else self.unknown

    def subscript(self, context: Context, key: object) -> object:
        return self.attribute(context, key) if isinstance(key, str) else self.unknown

    def call(self, context: Context, args: Sequence[object], keywords: Mapping[str, object]) -> object:
        """An element-wise function, as in `y[i] = op(x[i])`, is sampled as the identity."""
        m = cast(Machine, context)
        is_statement = isinstance(m.frame.node, ast.Expr) and m.frame.node.value is m.site
        scalars = args and all(isinstance(value, Expr) for value in args) and not keywords
        if not (m.run and m.building and scalars) or is_statement:
            return m.call(self.unknown, args, keywords)
        m.run.extra[self.name] = m.run.arguments[self.name] = Argument("lambda x, *rest: x", "sample")
        m.taint |= {self.name}
        return args[0]
