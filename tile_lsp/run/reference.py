"""Compares a result with that of the user's own function."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from tile_compiler.interpreter.numbers import Array
from tile_compiler.interpreter.tensors import Arguments, usage_of
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import Var
from tile_compiler.ir.kernel import Kernel
from tile_lsp.run.checking import Rehearsal
from tile_lsp.run.comparison import compare, tolerance_of, verdict
from tile_lsp.run.engines import ask
from tile_lsp.run.inputs import portable, tensor_bytes
from tile_lsp.run.report import Check, RunFailed
from tile_lsp.upstream.client import KernelCall, Upstream
from tile_lsp.workspace.files import InputError

_SLACK = 4
"""The user's function rounds at other places than the kernel, and may be the less exact of the two."""


def _results(
    upstream: Upstream, call: KernelCall, who: str, kernel: Kernel, arguments: Arguments, folder: str
) -> Mapping[Buffer, Array]:
    """The function takes the tensors that the kernel loads from, and returns the last of those it stores to."""
    usage, scalars, path = usage_of(kernel), arguments.scalars, os.path.join(folder, "reference.npz")
    outputs = list(kernel.outputs) or [param for param in kernel.params if param in usage.stored]
    inputs = [p for p in kernel.params if isinstance(p, Var) or (p in arguments.tensors and p not in kernel.outputs)]
    np.savez(path, *(scalars[p] if isinstance(p, Var) else portable(p, arguments.tensors[p], scalars) for p in inputs))
    described = [{"name": param.name, "dtype": str(param.dtype), "scalar": isinstance(param, Var)} for param in inputs]
    sizes = {variable.name: value for variable, value in scalars.items()}
    answer = ask(upstream, "call_reference", call, who, file=path, params=described, sizes=sizes)
    with np.load(path) as saved:
        arrays = [saved[f"arr_{number}"] for number in range(len(saved.files))]
    names, by_name = answer.details["names"], {param.name: param for param in kernel.params if param in usage.stored}
    targets: list[Any] = outputs[-len(arrays) :] if names is None else [by_name.get(each) for each in names]
    if len(arrays) != len(targets) or not all(targets) or not targets:
        expected = ", ".join(output.name for output in outputs)
        got = f"{len(arrays)} values" if names is None else ", ".join(names)
        raise RunFailed(f"{who} returned {got}, but the kernel's results are {expected}")
    try:
        return {tensor: tensor_bytes(tensor, array, scalars) for tensor, array in zip(targets, arrays, strict=True)}
    except InputError as error:
        raise RunFailed(f"{who} returned the wrong kind of array: {error}") from None


def label_of(reference: str) -> str:
    return f"`{reference}`" if reference.isidentifier() else "the reference"


def check_reference(
    upstream: Upstream,
    call: KernelCall,
    kernel: Kernel,
    rehearsal: Rehearsal,
    results: Mapping[Buffer, Array],
    offsets: Mapping[Buffer, Array],
) -> Check:
    """`call.function` is the reference. `offsets` are where the results are known, if not everywhere."""
    who, arguments, tolerance = label_of(call.function), rehearsal.arguments, _SLACK * tolerance_of(kernel)
    with tempfile.TemporaryDirectory(prefix="tile-lint-") as folder:
        expected = _results(upstream, call, who, kernel, arguments, folder)
    partial = {tensor for sample in rehearsal.samples.values() for tensor in sample.partial if offsets}
    compared = [tensor for tensor in expected if tensor not in partial]
    differences = [compare(t, results[t], expected[t], arguments.scalars, tolerance, offsets.get(t)) for t in compared]
    check = verdict(who, differences, tolerance, rehearsal.scope if offsets else "")
    if missed := [f"`{tensor.name}`" for tensor in kernel.outputs or results if tensor not in compared]:
        return check._replace(detail=f"{check.detail}; {', '.join(missed)} not checked")
    return check
