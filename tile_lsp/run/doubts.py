"""Reasons why right code can give another result than the interpreter, or than another compiler's code."""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from tile_compiler.interpreter.numbers import Array
from tile_compiler.interpreter.tensors import Arguments, to_array, usage_of
from tile_compiler.ir.arith import walk
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import Call
from tile_compiler.ir.kernel import Kernel
from tile_compiler.ir.traverse import statements
from tile_lsp.run.comparison import Difference
from tile_lsp.run.index_tensors import scatters_of

_NUDGED_EVERY = 7
_EXPLAINED_SHARE = 0.25
_EXPLAINED_SIZE = 0.1


def open_order(kernel: Kernel, arguments: Arguments, made_up: Collection[Buffer], differing: Buffer) -> str | None:
    """If the kernel leaves the tensor's values to the order in which threads run."""
    for stmt in statements(kernel.body):
        for node in (node for expression in stmt.expressions() for node in walk(expression, skip_pure=True)):
            if isinstance(node, Call) and node.name in ("atomic_add", "atomic_max", "atomic_min"):
                return (
                    f"the result depends on the order in which threads reach the atomic at line {stmt.origin.span.line}"
                )
    scatters = scatters_of(kernel, arguments.scalars)
    # What blocks overwrite, other blocks may go on to read.
    for tensor, indices in ((t, i) for t in (differing, *usage_of(kernel).loaded) for i in scatters.get(t, ())):
        if indices in made_up and _repeats(indices, arguments):
            return (
                f"`{indices.name}` says where `{tensor.name}` is stored, and its made-up values repeat, "
                "so blocks may overwrite each other; give real ones with `--inputs`"
            )
    return None


def _repeats(indices: Buffer, arguments: Arguments) -> bool:
    values = to_array(indices, arguments.tensors[indices], arguments.scalars)
    return bool(np.any(np.diff(np.sort(values[values >= 0])) == 0))


def _nudged(tensor: Buffer, data: Array) -> Array:
    if not tensor.dtype.is_float or tensor.dtype.bits < 16:
        return data
    nudged = data.copy()
    nudged[:: _NUDGED_EVERY * tensor.dtype.bits // 8] ^= 1
    return nudged


def _explains(own: Difference | None, seen: Difference) -> bool:
    """Both by how many values it moves, and by how far."""
    if own is None:
        return False
    often = own.wrong * seen.compared >= _EXPLAINED_SHARE * seen.wrong * own.compared
    return own.wrong > 0 and often and own.worst_error >= _EXPLAINED_SIZE * seen.worst_error


def ill_conditioned(
    failed: Sequence[Difference], arguments: Arguments, again: Callable[[Arguments], Mapping[Buffer, Difference]]
) -> str | None:
    """If the interpreter disagrees with itself about as much, once some inputs change in their last bit."""
    own = again(arguments._replace(tensors={t: _nudged(t, data) for t, data in arguments.tensors.items()}))
    if all(_explains(own.get(each.tensor), each) for each in failed):
        return (
            f"on these inputs, a rounding of one bit changes `{failed[0].tensor.name}` beyond the tolerance; "
            "give realistic ones with `--inputs`"
        )
    return None
