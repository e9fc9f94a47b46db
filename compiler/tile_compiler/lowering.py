"""Takes a checked kernel through its target's back end, and says how far it got."""

import importlib
import traceback
from typing import Literal, NamedTuple

from tile_compiler.driver import Compilation
from tile_compiler.facts import Facts
from tile_compiler.findings import Refusal
from tile_compiler.generated import Generated
from tile_compiler.ir.statements import Opaque
from tile_compiler.ir.traverse import statements

Status = Literal["lowered", "checked", "partial", "skipped"]

# Imported on first use: a CUDA user never pays for the Ascend back end.
_BACK_ENDS = {"cuda": "cuda", "ascend-a2": "ascend", "ascend-950": "ascend"}


class Lowered(NamedTuple):
    status: Status
    reason: str | None = None
    """The first obstacle, with its line."""
    generated: Generated | None = None
    crash: str | None = None


def lower(compilation: Compilation) -> Lowered:
    """Computed once per compilation."""
    obstacle = compilation.specialisation.obstacle
    if compilation.crash:
        return _crashed("partial" if compilation.facts else "skipped", compilation.crash)
    if compilation.facts is None:
        return Lowered("skipped", str(obstacle or "evaluation did not reach a `T.Kernel`"))
    return Lowered("partial", str(obstacle)) if obstacle else compilation.facts.of(_generate)


def _generate(facts: Facts) -> Lowered:
    for stmt in statements(facts.kernel.body):
        if isinstance(stmt, Opaque):
            return Lowered("partial", str(Refusal(stmt.reason, stmt.origin)))
    back_end = _BACK_ENDS.get(facts.kernel.target.family)
    if back_end is None:
        return Lowered("checked", "code is generated for CUDA and Ascend only")
    try:
        generated = importlib.import_module(f"tile_compiler.{back_end}.compile").generate(facts)
    except Refusal as refusal:
        return Lowered("checked", str(refusal))
    except Exception:
        return _crashed("checked", traceback.format_exc())
    return Lowered("lowered", generated=generated)


def _crashed(status: Status, trace: str) -> Lowered:
    return Lowered(status, f"internal error in tile-lint: {trace.strip().splitlines()[-1]}", crash=trace)
