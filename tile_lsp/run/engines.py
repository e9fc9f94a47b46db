"""What a run needs from compilers and from the user's interpreter: code, binaries and answers."""

from __future__ import annotations

import os
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from tile_compiler.driver import Compilation
from tile_compiler.facts import Facts
from tile_compiler.generated import Generated, TensorMap
from tile_compiler.interpreter.numbers import Array
from tile_compiler.interpreter.tensors import Arguments, Scalars, bytes_of, sizes_of, usage_of
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import Var
from tile_compiler.ir.kernel import Kernel
from tile_compiler.lowering import Lowered, lower
from tile_lsp.process import ChildLost
from tile_lsp.run.nvrtc import Binary, compile_cuda
from tile_lsp.run.report import Resources, RunFailed
from tile_lsp.upstream.client import Answer, KernelCall, Upstream


def _unfit_for_tma(generated: Generated | None, scalars: Scalars) -> str | None:
    for entry in generated.entries if generated else ():
        for described in (param for param in entry.params if isinstance(param, TensorMap)):
            tensor = described.buffer
            if min(sizes_of(described.shape, scalars)) < 1:
                return f"`{tensor.name}` is empty"
            if any(tensor.dtype.bytes_for(stride) % 16 for stride in sizes_of(described.strides[:-1], scalars)):
                return f"the rows of `{tensor.name}` are not multiples of 16 bytes"
    return None


def lower_for(compilation: Compilation, scalars: Scalars) -> tuple[Lowered, str | None]:
    """Code that suits these sizes, and a note if that is not the usual code. TMA takes only some tensors."""
    lowered, facts = lower(compilation), compilation.facts
    if not facts or not (problem := _unfit_for_tma(lowered.generated, scalars)):
        return lowered, None
    kernel = replace(facts.kernel, pass_configs={**facts.kernel.pass_configs, "tl.disable_tma_lower": True})
    lowered = lower(compilation._replace(facts=Facts(kernel, lambda path: "".join(facts.lines(path)))))
    if _unfit_for_tma(lowered.generated, scalars):
        return Lowered("checked", f"with these sizes {problem}, which TMA cannot copy"), None
    return lowered, f"With these sizes {problem}, so TMA was not used. Where TileLang uses it, its launch fails."


def start_compiling(generated: Generated, architecture: str) -> Future[Binary]:
    """NVRTC releases the interpreter lock, so it runs alongside NumPy."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(compile_cuda, generated.text, architecture)
    pool.shutdown(wait=False)
    return future


def resources_of(generated: Generated, binary: Binary | None, scalars: Scalars) -> tuple[Resources, ...]:
    return tuple(
        Resources(
            entry.name,
            sizes_of([entry.shared_bytes], scalars)[0],
            list(sizes_of(entry.grid, scalars)),
            prod(entry.threads),
            *(binary.usage(entry.name) if binary else ()),
        )
        for entry in generated.entries
    )


def ask(upstream: Upstream, action: str, call: KernelCall, who: str = "TileLang", **fields: object) -> Answer:
    try:
        answer = upstream.ask(action, call, **fields)
    except ChildLost as lost:
        raise RunFailed(f"{who} gave no answer (`--python` names the interpreter to use): {lost}") from None
    if answer.status == "error":
        raise RunFailed(f"{who}: {answer.message}", call.path if answer.line else None, answer.line)
    return answer


class Exchange:
    """A kernel's arguments as files in a folder, for the user's interpreter to read and write."""

    def __init__(self, kernel: Kernel, arguments: Arguments, folder: str) -> None:
        self._kernel = kernel
        self._arguments = arguments
        self._folder = folder
        self._usage = usage_of(kernel)
        self.params = [self._describe(param) for param in kernel.params]

    def file(self, tensor: Buffer, suffix: str) -> str:
        return os.path.join(self._folder, f"{self._kernel.params.index(tensor)}.{suffix}")

    def _describe(self, param: Buffer | Var) -> dict[str, Any]:
        scalars = self._arguments.scalars
        if isinstance(param, Var):
            return {"name": param.name, "value": scalars[param]}
        if (given := self._arguments.tensors.get(param)) is not None:
            given.tofile(self.file(param, "in"))
        return {
            "name": param.name,
            "dtype": str(param.dtype),
            "storage_bits": param.dtype.storage_bits,
            "shape": sizes_of(param.shape, scalars),
            "strides": sizes_of(param.strides, scalars),
            "bytes": bytes_of(param, scalars),
            "input": self.file(param, "in") if given is not None else None,
            "output": self.file(param, "out") if param in self._usage.stored else None,
            "restore": param in self._usage.stored and param in self._usage.read,
        }

    def read(self, tensor: Buffer, _: Array | None = None) -> Array | None:
        return np.fromfile(self.file(tensor, "out"), np.uint8) if tensor in self._kernel.params else None
