"""Compiles a kernel with TileLang and runs it on the GPU, on tensors that are exchanged as files of raw bytes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import tilelang
import tilelang.language as T
import torch

from tile_lsp.timing import FLUSH_BYTES, time_launches
from tile_lsp.upstream.guest.building import build, describe, make_target


def _raw(param: Mapping[str, Any]) -> Any:
    if param["input"]:
        period = torch.from_numpy(np.fromfile(param["input"], np.uint8)).cuda()
        return period.repeat(-(-param["bytes"] // max(1, len(period))))[: param["bytes"]]
    return torch.zeros(param["bytes"], dtype=torch.uint8, device="cuda")


def _typed(raw: Any, param: Mapping[str, Any]) -> Any:
    shape, strides = list(param["shape"]), list(param["strides"])
    if param["storage_bits"] == 4:  # torch holds these in pairs
        shape[-1] = -(-shape[-1] // 2)
        strides[:-1] = [stride // 2 for stride in strides[:-1]]
    held = torch.float32 if param["dtype"] == "tfloat32" else T.dtype(param["dtype"]).as_torch()
    return raw.view(held).as_strided(shape, strides)


def _mark() -> Any:
    event = torch.cuda.Event(enable_timing=True)
    event.record()
    return event


def _elapsed(start: Any, end: Any) -> float:
    end.synchronize()
    return float(start.elapsed_time(end))


def compile_kernel(request: Mapping[str, Any]) -> Any:
    """Every tensor is passed in, outputs too, so that it starts with the same contents as on the interpreter."""
    built, _ = build(request)
    return tilelang.compile(
        built.function.without_attr("tilelang_out_idx"),
        target=make_target(request["target"]),
        pass_configs=built.pass_configs,
        compile_flags=built.compile_flags,
    )


class Bound:
    """A compiled kernel, with its arguments on the device."""

    def __init__(self, kernel: Any, params: list[Mapping[str, Any]]) -> None:
        self._kernel = kernel
        self._tensors = [(param, _raw(param)) for param in params if "value" not in param]
        typed = (_typed(raw, param) for param, raw in self._tensors)
        self._values = [param["value"] if "value" in param else next(typed) for param in params]
        self._originals = [(raw, raw.clone()) for param, raw in self._tensors if param["restore"]]

    def run(self) -> None:
        self._kernel(*self._values)
        torch.cuda.synchronize()

    def results(self) -> dict[str, Any]:
        """The bytes of each stored tensor, by the file that they belong in."""
        return {param["output"]: raw.cpu().numpy() for param, raw in self._tensors if param["output"]}

    def time(self) -> list[float]:
        flush = torch.empty(FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")

        def prepare() -> None:
            for raw, original in self._originals:
                raw.copy_(original)
            flush.zero_()

        return time_launches(prepare, lambda: self._kernel(*self._values), _mark, _elapsed)


_compiled: list[Any] = []


def prepare_kernel(request: Mapping[str, Any]) -> dict[str, Any]:
    """Compiles the kernel for the next `run_kernel`. They are two requests, as only the second has a time limit."""
    kernel = compile_kernel(request)
    _compiled[:] = [kernel]
    return {**(describe(kernel.artifact) if kernel.artifact else {}), "details": {"version": tilelang.__version__}}


def run_kernel(request: Mapping[str, Any]) -> dict[str, Any]:
    bound = Bound(_compiled.pop(), request["params"])
    bound.run()
    for path, data in bound.results().items():
        data.tofile(path)
    times = bound.time()
    del bound
    torch.cuda.empty_cache()
    return {"details": {"times": times}}
