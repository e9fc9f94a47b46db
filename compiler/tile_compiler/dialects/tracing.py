"""`tilelang.tools.cuda.iket`, whose marks show up in a profile and cannot change a result."""

from __future__ import annotations

from tile_compiler.dialects.definition import method
from tile_compiler.dialects.language.launch import Grouping
from tile_compiler.evaluate.context import Context
from tile_compiler.findings import Mistake
from tile_compiler.ir.expr import Expr
from tile_compiler.ir.statements import Stmt
from tile_compiler.ops.annotation import Hint

_NAME_BYTES = 32


def _check_name(name: object) -> None:
    if isinstance(name, str) and (size := len(name.encode(errors="replace"))) > _NAME_BYTES:
        raise Mistake("bad-argument", f"An event's name has at most {_NAME_BYTES} bytes, not {size}.", part="name")


def _mark(context: Context, name: object = None, payload: Expr | None = None) -> Stmt:
    _check_name(name)
    return Hint(context.origin, "iket.mark", (payload,) if payload else ())


def _range(name: object, payload: object = None) -> Grouping:
    _check_name(name)
    return Grouping()


def _payload(expr: Expr, dtype: object = None) -> Expr:
    return expr


TRACING = {
    **{name: method(f"iket.{name}", _mark) for name in ("mark", "range_push", "range_pop", "range_start", "range_end")},
    "range": method("iket.range", _range),
    "payload": method("iket.payload", _payload),
}
