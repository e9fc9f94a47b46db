"""Compiles a kernel with TileLang and runs it on the GPU, on tensors that are exchanged as files of raw bytes."""

from __future__ import annotations

import signal
import time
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
        return torch.from_numpy(np.fromfile(param["input"], np.uint8)).cuda()
    return torch.zeros(param["bytes"], dtype=torch.uint8, device="cuda")


def _typed(raw: Any, param: Mapping[str, Any]) -> Any:
    shape, strides = list(param["shape"]), list(param["strides"])
    if param["storage_bits"] == 4:  # torch holds these in pairs
        shape[-1] = -(-shape[-1] // 2)
        strides[:-1] = [stride // 2 for stride in strides[:-1]]
    return raw.view(T.dtype(param["dtype"]).as_torch()).as_strided(shape, strides)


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


def run_kernel(request: Mapping[str, Any]) -> dict[str, Any]:
    start = time.perf_counter()
    kernel, params = compile_kernel(request), request["params"]
    raw = {number: _raw(param) for number, param in enumerate(params) if "value" not in param}
    values = [_typed(raw[number], param) if number in raw else param["value"] for number, param in enumerate(params)]
    originals = {number: data.clone() for number, data in raw.items() if params[number]["restore"]}
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_REAL, request["limit"])
    kernel(*values)
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    if hasattr(signal, "setitimer"):
        signal.alarm(request["timeout"])
    for number, data in raw.items():
        if params[number]["output"]:
            data.cpu().numpy().tofile(params[number]["output"])
    flush = torch.empty(FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")

    def prepare() -> None:
        for number, original in originals.items():
            raw[number].copy_(original)
        flush.zero_()

    times = time_launches(prepare, lambda: kernel(*values), _mark, _elapsed)
    details = {"version": tilelang.__version__, "times": times, "first_result_seconds": seconds}
    return {**(describe(kernel.artifact) if kernel.artifact else {}), "details": details}
