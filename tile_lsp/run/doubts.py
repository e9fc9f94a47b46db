"""Reasons why right code can give another result than the interpreter, or than another compiler's code."""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from tile_compiler.interpreter.numbers import Array
from tile_compiler.interpreter.tensors import Arguments, to_array
from tile_compiler.ir.arith import walk
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import Call
from tile_compiler.ir.kernel import Kernel
from tile_compiler.ir.traverse import statements
from tile_lsp.run.comparison import Difference
from tile_lsp.run.index_tensors import scatters_of

_NUDGED_EVERY = 7
_EXPLAINED_SHARE = 0.25


def open_order(kernel: Kernel, arguments: Arguments, made_up: Collection[Buffer], differing: Buffer) -> str | None:
    """If the kernel leaves the tensor's values to the order in which threads run."""
    for stmt in statements(kernel.body):
        for node in (node for expression in stmt.expressions() for node in walk(expression, skip_pure=True)):
            if isinstance(node, Call) and node.name in ("atomic_add", "atomic_max", "atomic_min"):
                return (
                    f"the result depends on the order in which threads reach the atomic at line {stmt.origin.span.line}"
                )
    for indices in scatters_of(kernel, arguments.scalars).get(differing, ()):
        if indices in made_up and _repeats(indices, arguments):
            return (
                f"`{indices.name}` says where `{differing.name}` is stored, and its made-up values repeat, "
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


def _share(difference: Difference) -> float:
    return difference.wrong / max(1, difference.compared)


def ill_conditioned(
    failed: Sequence[Difference], arguments: Arguments, again: Callable[[Arguments], Mapping[Buffer, Difference]]
) -> str | None:
    """If the interpreter disagrees with itself about as much, once some inputs change in their last bit."""
    own = again(arguments._replace(tensors={t: _nudged(t, data) for t, data in arguments.tensors.items()}))
    if all(each.tensor in own and _share(own[each.tensor]) >= _EXPLAINED_SHARE * _share(each) for each in failed):
        return (
            f"on these inputs, a rounding of one bit changes `{failed[0].tensor.name}` beyond the tolerance; "
            "give realistic ones with `--inputs`"
        )
    return None
