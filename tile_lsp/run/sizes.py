"""Chooses a kernel's dynamic sizes, strides and run-time scalars."""

import ast
import re
from collections.abc import Collection, Mapping
from math import prod

from tile_compiler.interpreter.numbers import Array
from tile_compiler.interpreter.tensors import Scalars, bytes_of, sizes_of, span_of
from tile_compiler.ir.arith import substitute
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import FALSE, Expr, Var, index, terms_of
from tile_compiler.ir.kernel import Kernel
from tile_compiler.ir.statements import Assume, For, Launch, Let, Parallel, Section
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.annotation import Annotation
from tile_lsp.workspace.files import InputError

DEFAULT_SIZES = (1024, 512, 256, 128, 64, 32, 16, 8, 4, 2, 1)
"""A dynamic size gets the first of these that keeps every tensor under `LARGEST_DEFAULT_TENSOR`."""
LARGEST_DEFAULT_TENSOR = 32 << 20
DEFAULT_COUNT = 4
DEFAULT_FLOAT = 0.5

RUNNING_TOTAL = re.compile(r"cu_|cum|indptr|prefix", re.I)
"""The names of tensors that hold the boundaries of a ragged batch."""
_COUNT = re.compile(
    r"(^|_)(b|bs|bsz|batch(es)?|heads?|groups?|experts?|splits?|ranks?|seqs|(n|num)_seq)(_?(size|num|count|plus_?(one|1)))?$",
    re.I,
)
_LENGTH = re.compile(r"len|tokens|rows|cols|size|total|_stride$|^[mnk]$", re.I)


def tensors_of(kernel: Kernel) -> list[Buffer]:
    return [param for param in kernel.params if isinstance(param, Buffer)]


def free_variables(kernel: Kernel) -> list[Var]:
    """Scalars in the signature, and every size that is still a symbol."""
    used = {param for param in kernel.params if isinstance(param, Var)}
    for tensor in tensors_of(kernel):
        used = used.union(*(size.vars for size in tensor.shape + tensor.strides))
    bound: set[Var] = set()
    for stmt in statements(kernel.body):
        if isinstance(stmt, Annotation):
            continue  # a layout has variables of its own
        used.update(*(expression.vars for expression in stmt.expressions()))
        if isinstance(stmt, Let | For):
            bound.add(stmt.var)
        elif isinstance(stmt, Parallel | Launch):
            bound.update(stmt.vars if isinstance(stmt, Parallel) else stmt.block_vars + stmt.thread_vars)
        elif isinstance(stmt, Section):
            bound.update(stmt.options.get("thread_vars", ()))  # type: ignore[arg-type]
    return sorted(used - bound, key=lambda variable: variable.order)


def with_sizes(expression: Expr, scalars: Scalars) -> Expr:
    sizes = (variable for variable in expression.vars & scalars.keys() if not variable.dtype.is_float)
    return substitute(expression, {variable: index(int(scalars[variable])) for variable in sizes})


def sizes_from(arrays: Mapping[Buffer, Array], known: Scalars) -> dict[Var, int | float]:
    """The sizes that these arrays' shapes settle. Whether the shapes then fit is for the caller to check."""
    found = dict(known)
    for tensor, array in arrays.items():
        for extent, actual in zip(tensor.shape, array.shape, strict=False):
            terms, offset = terms_of(with_sizes(extent, found))
            if len(terms) == 1 and isinstance(terms[0][0], Var):
                found[terms[0][0]] = (actual - offset) // terms[0][1]
    return found


def _fitted(variable: Var, wanted: int) -> int:
    value = -(-max(wanted, variable.lo) // variable.factor) * variable.factor
    return min(value, variable.hi // variable.factor * variable.factor)


def _complete(kernel: Kernel, given: Scalars, size: int, loose: Collection[Var]) -> dict[Var, int | float]:
    tensors = tensors_of(kernel)
    extents = {variable for tensor in tensors for extent in tensor.shape for variable in extent.vars}
    strides = {stride for tensor in tensors for stride in tensor.strides if isinstance(stride, Var)} - extents
    totals = [t for t in tensors if len(t.shape) == 1 and t.dtype.is_integer and RUNNING_TOTAL.search(t.name)]
    counts = extents - {
        name for tensor in tensors if tensor not in totals for size in tensor.shape for name in size.vars
    }
    values = dict(given)
    for variable in free_variables(kernel):
        if variable in values or variable in strides:
            continue
        if variable.dtype.is_float:
            values[variable] = 1e-6 if "eps" in variable.name else DEFAULT_FLOAT
        elif variable in loose and variable in extents and size < variable.lo:
            values[variable] = size
        elif variable in counts or _COUNT.search(variable.name):
            values[variable] = _fitted(variable, min(size, DEFAULT_COUNT))
        else:
            values[variable] = _fitted(variable, size if variable in extents or _LENGTH.search(variable.name) else 1)
    # An open stride packs the axes whose strides are settled, from the last outwards.
    for tensor in tensors:
        shape = sizes_of(tensor.shape, values)
        for axis in reversed(range(len(shape))):
            if isinstance(stride := tensor.strides[axis], Var) and stride not in values:
                settled = [other for other, step in enumerate(tensor.strides) if step.vars <= values.keys()]
                steps = sizes_of([tensor.strides[other] for other in settled], values)
                values[stride] = _fitted(stride, span_of([shape[other] for other in settled], steps))
    return values


def choose_scalars(kernel: Kernel, given: Scalars, loose: Collection[Var] = ()) -> dict[Var, int | float]:
    """A value for every free variable. Those that are not given respect the kernel's `T.assume`s if they can.

    `loose` sizes may fall below their bounds to keep tensors small, as the kernel will be evaluated again with them.
    """
    assumptions = [stmt.condition for stmt in statements(kernel.body) if isinstance(stmt, Assume)]

    def faults(values: Scalars) -> tuple[int, int, int]:
        tensors = tensors_of(kernel)
        empty = sum(prod(sizes_of(tensor.shape, values)) <= 0 for tensor in tensors)
        broken = sum(with_sizes(condition, values) is FALSE for condition in assumptions)
        sized = (tensor for tensor in tensors if any(extent.vars - given.keys() for extent in tensor.shape))
        return empty, broken, sum(bytes_of(tensor, values) > LARGEST_DEFAULT_TENSOR for tensor in sized)

    choices = []
    for size in DEFAULT_SIZES:
        choices.append(values := _complete(kernel, given, size, loose))
        if not any(faults(values)):
            return values
    return min(reversed(choices), key=faults) if faults(choices[0])[2] else min(choices, key=faults)


def number_for(variable: Var, text: str) -> int | float:
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        value = None
    if not isinstance(value, int | float):
        raise InputError(f"`{variable.name}` needs a number, not `{text}`")
    return value


def check_admitted(scalars: Scalars) -> None:
    """The generated code relies on what the kernel's asserts say of its sizes."""
    for variable, value in scalars.items():
        if not variable.dtype.is_float and (not variable.lo <= value <= variable.hi or value % variable.factor):
            multiple = f" and a multiple of {variable.factor}" if variable.factor > 1 else ""
            limits = f"in {variable.lo}..{variable.hi}{multiple}"
            raise InputError(f"`{variable.name}` is {value}, but the kernel needs it {limits}")
