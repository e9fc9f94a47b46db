"""How much a run computes and moves, to turn its time into rates."""

from math import prod

import numpy as np

from tile_compiler.facts import Facts
from tile_compiler.findings import Refusal
from tile_compiler.interpreter.execution import block_frame
from tile_compiler.interpreter.frame import Fault, Frame
from tile_compiler.interpreter.numbers import Value
from tile_compiler.interpreter.tensors import Arguments, bytes_of, sizes_of, usage_of
from tile_compiler.interpreter.values import evaluate
from tile_compiler.ir.expr import Var
from tile_compiler.ir.kernel import Kernel
from tile_compiler.ir.statements import Block, For, If, Jump, Let, Stmt
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.gemm import Gemm

_MOST_BLOCKS = 1 << 22
_MOST_STEPS = 4096


def _gemms(block: Block) -> list[Gemm]:
    return [stmt for stmt in statements(block) if isinstance(stmt, Gemm)]


def _count_loop(loop: For, frame: Frame, threads: frozenset[Var]) -> Value:
    extent = np.maximum(0, evaluate(loop.extent, frame))
    deciding = [s for s in statements(loop.body) if isinstance(s, If | For) and _gemms((s,))]
    if all(value.pure and value.vars <= threads | frame.env.keys() for s in deciding for value in _control(s)):
        return extent * _count(loop.body, frame, threads)
    if np.max(extent) > _MOST_STEPS:
        raise Refusal("too long a loop")
    total: Value = 0
    for step in range(int(np.max(extent))):
        inner = frame.copy()
        inner.env = {**frame.env, loop.var: step}
        total = total + (step < extent) * _count(loop.body, inner, threads)
    return total


def _control(stmt: Stmt) -> list[Value]:
    return [stmt.extent] if isinstance(stmt, For) else list(stmt.expressions())


def _count(block: Block, frame: Frame, threads: frozenset[Var]) -> Value:
    """Each block's operations. It follows only the control flow around the products."""
    total: Value = 0
    for stmt in block:
        frame = frame.copy()
        if isinstance(stmt, Let):
            try:
                frame.env = {**frame.env, stmt.var: evaluate(stmt.value, frame)}
            except Refusal:
                continue  # it rests on a thread or on on-chip memory, and most likely decides nothing
        elif isinstance(stmt, Gemm):
            total = total + 2 * stmt.m * stmt.n * stmt.k
        elif not _gemms((stmt,)):
            continue
        elif isinstance(stmt, For):
            total = total + _count_loop(stmt, frame, threads)
        elif isinstance(stmt, If):
            then, otherwise = _count(stmt.then, frame, threads), _count(stmt.otherwise, frame, threads)
            by_thread = stmt.condition.vars & threads
            total = total + (
                then + otherwise if by_thread else np.where(evaluate(stmt.condition, frame), then, otherwise)
            )
        else:
            raise Refusal("a loop of unknown length")
    return total


def tensor_operations(facts: Facts, arguments: Arguments) -> tuple[int, int] | None:
    """Multiplications and additions in `T.gemm`s, and the widest operand's bits. None if unknown, or if none."""
    gemms, total = _gemms(facts.kernel.body), 0
    try:
        for launch in facts.kernel.launches:
            if _gemms(launch.body):
                jumps = any(isinstance(stmt, Jump) for stmt in statements(launch.body))
                if jumps or prod(sizes_of(launch.grid, arguments.scalars)) > _MOST_BLOCKS:
                    return None
                frame = block_frame(facts, arguments, launch)
                with np.errstate(all="ignore"):
                    total += int(frame.full(_count(launch.body, frame, frozenset(launch.thread_vars))).sum())
    except (Refusal, Fault):
        return None
    return (total, max(gemm.a.buffer.dtype.bits for gemm in gemms)) if total else None


def bytes_moved(kernel: Kernel, arguments: Arguments) -> int:
    """The least that a kernel moves if it reads and writes the whole of its tensors."""
    usage = usage_of(kernel)
    return sum(
        bytes_of(tensor, arguments.scalars) for tensor in (*usage.read, *usage.stored) if tensor in kernel.params
    )
