"""What authors write to specialise warps themselves: mbarriers, fences and register budgets."""

from dataclasses import replace

from tile_compiler.analysis.solver import computable, narrowed
from tile_compiler.cuda.context import Lowering, form
from tile_compiler.cuda.hopper.instructions import Fence, SetRegisters
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import conjuncts
from tile_compiler.ir.expr import constant
from tile_compiler.ir.statements import Block, If, Stmt
from tile_compiler.ops.annotation import Hint
from tile_compiler.ops.barrier import Barrier
from tile_compiler.ops.intrinsic import Intrinsic
from tile_compiler.ops.mbarrier import InitBarriers

_BUDGETS = ("set_max_nreg", "inc_max_nreg", "dec_max_nreg")


@form(InitBarriers)
def _init(lowering: Lowering, op: InitBarriers) -> Block | None:
    if lowering.facts.kernel.target.sm < 90:
        return None
    if op.cluster or op not in lowering.launch.body:
        raise Refusal(f"`{op.name}` is not supported{' inside a loop or a branch' * (not op.cluster)}")
    counts = tuple(map(lowering.value, op.counts))
    return replace(op, buffer=lowering.memory.flat(op.buffer), counts=counts), Barrier(op.origin)


@form(Hint)
def _register_budget(lowering: Lowering, hint: Hint) -> Block | None:
    if hint.function not in _BUDGETS or lowering.facts.kernel.target.sm != 90:
        return None
    count, *rest = map(constant, hint.arguments)
    increase = rest[0] if rest else hint.function == "inc_max_nreg"
    if count is None or increase is None:
        raise Refusal(f"`{hint.name}` needs constants")
    return (SetRegisters(hint.origin, count, bool(increase)),)


@form(Intrinsic)
def _fence(lowering: Lowering, op: Intrinsic) -> Block | None:
    if lowering.facts.kernel.target.sm < 90:
        return None
    if op.function == "fence_proxy_async":
        return (Fence(op.origin, "proxy"),)
    # Each `wgmma` that we issue comes with its own.
    return () if op.function in ("warpgroup_arrive", "warpgroup_fence_operand") else None


def as_alternatives(block: Block) -> Block:
    """Chains neighbouring branches that no thread takes both of. Only then does ptxas give each its own registers."""
    code: list[Stmt] = []
    for stmt in reversed(block):
        if code and isinstance(stmt, If) and not stmt.otherwise and _excludes(stmt, code[-1]):
            stmt = replace(stmt, otherwise=(code.pop(),))
        code.append(stmt)
    return tuple(reversed(code))


def _excludes(branch: If, later: Stmt) -> bool:
    if not isinstance(later, If) or not all(_excludes(branch, stmt) for stmt in later.otherwise):
        return False
    both = [*conjuncts(branch.condition), *conjuncts(later.condition)]
    box = {var: (var.lo, var.hi) for condition in both for var in condition.vars}
    return all(map(computable, both)) and narrowed(both, box) is None
