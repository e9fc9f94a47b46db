"""`tilelang.tools.cuda.iket`, whose marks show up in a profile and cannot change a result."""

from __future__ import annotations

from tile_compiler.dialects.definition import method
from tile_compiler.dialects.language.launch import Grouping
from tile_compiler.evaluate.context import Context
from tile_compiler.ir.expr import Expr
from tile_compiler.ir.statements import Stmt
from tile_compiler.ops.annotation import Hint


def _mark(context: Context, name: object = None, payload: Expr | None = None) -> Stmt:
    return Hint(context.origin, "iket.mark", (payload,) if payload else ())


def _range(name: object, payload: object = None) -> Grouping:
    return Grouping()


def _payload(expr: Expr, dtype: object = None) -> Expr:
    return expr


TRACING = {
    **{name: method(f"iket.{name}", _mark) for name in ("mark", "range_push", "range_pop", "range_start", "range_end")},
    "range": method("iket.range", _range),
    "payload": method("iket.payload", _payload),
}
