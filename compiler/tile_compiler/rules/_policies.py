"""Looks for the warp policy or thread count under which a kernel's GEMMs agree on their layouts."""

import ast
import itertools
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import replace

from tile_compiler.facts import Facts
from tile_compiler.findings import Edit, Fix
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import index
from tile_compiler.layout.inference import Inference
from tile_compiler.layout.tensor_cores import POLICIES, TILE_M
from tile_compiler.ops.gemm import Gemm, Policy
from tile_compiler.rules._text import call_at, dialect_prefix
from tile_compiler.source import Span
from tile_compiler.targets import WARP

_THROUGH_SHARED = "pass the values through shared memory"
_MOST_GEMMS = 6


def remedy(
    facts: Facts, inference: Inference, fragments: Set[Buffer], agrees: Callable[[Inference], bool]
) -> tuple[str, Fix | None]:
    """Advice for a conflict between the layouts of these fragments, and the edit if it is a change of policy."""
    gemms, launch = list(inference.result.gemms), inference.launch
    involved = [gemm for gemm in gemms if fragments & {side.buffer.storage for side in (gemm.a, gemm.b, gemm.c)}]
    if not involved or len(gemms) > _MOST_GEMMS:
        return f"{_THROUGH_SHARED.capitalize()}.", None

    def works(policies: Mapping[Gemm, Policy], threads: int) -> bool:
        trial = Inference(facts, replace(launch, threads=(index(threads), *launch.threads[1:])), policies)
        return len(trial.result.gemms) == len(gemms) and agrees(trial)

    count = len(inference.problem.block)
    for policies in _changes(involved, gemms):
        if works(policies, count):
            (policy,) = set(policies.values())
            lines = " and ".join(dict.fromkeys(str(gemm.origin.span.line) for gemm in policies))
            advice = f"Give the GEMM{'s on lines' if len(policies) > 1 else ' on line'} {lines} "
            return f"{advice}`policy=T.GemmWarpPolicy.{policy}`, or {_THROUGH_SHARED}.", _fix(facts, policies)
    by_rows: dict[Gemm, Policy] = dict.fromkeys(gemms, "FullRow")
    fewer = (count >> shift for shift in range(1, (count // WARP).bit_length()))
    if threads := next((threads for threads in fewer if works(by_rows, threads)), None):
        policy_too = "" if all(gemm.policy == "FullRow" for gemm in gemms) else " and `T.GemmWarpPolicy.FullRow`"
        rows = count // WARP * TILE_M
        return f"Use {threads} threads or tiles of {rows} rows{policy_too}, or {_THROUGH_SHARED}.", None
    return f"{_THROUGH_SHARED.capitalize()}.", None


def _changes(involved: list[Gemm], gemms: list[Gemm]) -> Iterator[dict[Gemm, Policy]]:
    """The smallest first: one GEMM, those in the conflict, then all."""
    groups = dict.fromkeys([*((gemm,) for gemm in involved), tuple(involved), tuple(gemms)])
    for group, policy in itertools.product(groups, sorted(POLICIES, key=lambda policy: policy != "FullRow")):
        # A statement in a macro or an unrolled loop is several GEMMs, and an edit changes them all.
        spans = {gemm.origin.span for gemm in group}
        if change := {gemm: policy for gemm in gemms if gemm.origin.span in spans and gemm.policy != policy}:
            yield change


def _fix(facts: Facts, policies: Mapping[Gemm, Policy]) -> Fix | None:
    edits = {}
    for gemm, policy in policies.items():
        found, prefix = call_at(facts, gemm.origin), dialect_prefix(facts, gemm.origin)
        if not found or not prefix:
            return None
        line, call = found
        value = f"{prefix}GemmWarpPolicy.{policy}"
        arguments: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
        if "policy" in gemm.origin.parts:
            given = next((each.value for each in call.keywords if each.arg == "policy"), None)
            edits[gemm.origin.span] = Edit(line.span(given) if given else gemm.origin.parts["policy"], value)
        else:
            path, _, _, end_line, end_column = max(map(line.span, arguments), key=lambda span: span[3:])
            edits[gemm.origin.span] = Edit(Span(path, end_line, end_column, end_line, end_column), f", policy={value}")
    # The kernel does not compile as it is, and a policy changes no result.
    return Fix(f"Use `{value}`", tuple(edits.values()), safe=True)
