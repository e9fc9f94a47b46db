"""Loops that would need a vector instruction which A2 and A3 do not have for their type."""

from collections.abc import Iterator

from tile_compiler.analysis.sites import survey
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.dtypes import BFLOAT16
from tile_compiler.ir.expr import Binary, Call, Load
from tile_compiler.ir.statements import Store
from tile_compiler.ops.ascend.vector import FUNCTIONS


def narrow_arithmetic(facts: Facts) -> Iterator[Finding]:
    """`T.tile` calls report their own. Without `platform=`, the kernel may be meant for a later generation."""
    for stmt, context in facts.of(survey).contexts.items() if facts.kernel.target_declared else ():
        if not (isinstance(stmt, Store) and context.parallel and stmt.buffer.scope is Scope.UB):
            continue
        value = stmt.value
        name = value.op if isinstance(value, Binary) else value.name if isinstance(value, Call) else None
        if value.dtype == BFLOAT16 and name in FUNCTIONS and any(isinstance(part, Load) for part in value.operands):
            message = (
                f"This loop needs a vector `{name}` of bfloat16, which A2 and A3 do not have. "
                "Convert the tiles to float32 with `T.tile.cast` first."
            )
            yield finding("unsupported-on-target", stmt.origin, message)
