"""Compiles a kernel with TileLang and runs it on its device, on tensors that are exchanged as files of bytes."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Mapping
from importlib import import_module
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tilelang
import tilelang.language as T
import torch

from tile_lsp.timing import FLUSH_BYTES, time_launches
from tile_lsp.upstream.guest.building import build, describe, make_target


def _raw(param: Mapping[str, Any], device: str) -> Any:
    if param["input"]:
        period = torch.from_numpy(np.fromfile(param["input"], np.uint8)).to(device)
        return period.repeat(-(-param["bytes"] // max(1, len(period))))[: param["bytes"]]
    return torch.zeros(param["bytes"], dtype=torch.uint8, device=device)


def _typed(raw: Any, param: Mapping[str, Any]) -> Any:
    shape, strides = list(param["shape"]), list(param["strides"])
    if param["storage_bits"] == 4:  # torch holds these in pairs
        shape[-1] = -(-shape[-1] // 2)
        strides[:-1] = [stride // 2 for stride in strides[:-1]]
    name = "float32" if param["dtype"] == "tfloat32" else param["dtype"]
    same_name = hasattr(torch, name) and param["storage_bits"] >= 8
    return raw.view(getattr(torch, name) if same_name else T.dtype(name).as_torch()).as_strided(shape, strides)


def _device_for(target: str) -> str:
    device = "npu" if target.startswith("ascend") else "cuda"
    if device == "npu":
        import_module("torch_npu")  # which adds `torch.npu`
    if not getattr(torch, device).is_available():
        raise LookupError(f"torch {torch.__version__} finds no {device.upper()} device")
    return device


def _elapsed(start: Any, end: Any) -> float:
    end.synchronize()
    return float(start.elapsed_time(end))


def compile_kernel(request: Mapping[str, Any]) -> Any:
    """Every tensor is passed in, outputs too, so that it starts with the same contents as on the interpreter."""
    built, _ = build(request)
    return tilelang.compile(
        built.function.without_attr("tilelang_out_idx"),
        target=make_target(request["target"]),
        **built.options,
    )


class Bound:
    """A compiled kernel, with its arguments on the device."""

    def __init__(self, kernel: Any, params: list[Mapping[str, Any]], device: str = "cuda") -> None:
        self._device = device
        self._runtime = getattr(torch, device)
        self._kernel = kernel
        self._tensors = [(param, _raw(param, device)) for param in params if "value" not in param]
        typed = (_typed(raw, param) for param, raw in self._tensors)
        self._values = [param["value"] if "value" in param else next(typed) for param in params]
        self._originals = [(raw, raw.clone()) for param, raw in self._tensors if param["restore"]]

    def run(self) -> None:
        self._kernel(*self._values)
        self._runtime.synchronize()

    def results(self) -> dict[str, Any]:
        """The bytes of each stored tensor, by the file that they belong in."""
        return {param["output"]: raw.cpu().numpy() for param, raw in self._tensors if param["output"]}

    def _restore(self) -> None:
        for raw, original in self._originals:
            raw.copy_(original)

    def launches(self) -> list[dict[str, Any]]:
        """As CUDA's profiler sees them, since TileLang keeps no record of registers. Empty where there is none."""
        if torch.profiler.ProfilerActivity.CUDA not in torch.profiler.supported_activities():
            return []
        self._restore()
        self._runtime.synchronize()
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
            self.run()
        with tempfile.TemporaryDirectory() as folder:
            profiler.export_chrome_trace(trace := os.path.join(folder, "trace.json"))
            events = json.loads(Path(trace).read_bytes())["traceEvents"]
        return [
            {
                "name": event["name"],
                "shared_bytes": event["args"]["shared memory"],
                "grid": event["args"]["grid"],
                "threads": prod(event["args"]["block"]),
                "registers": event["args"]["registers per thread"],
            }
            for event in events
            if event.get("cat") == "kernel"
        ]

    def time(self) -> list[float]:
        flush = torch.empty(FLUSH_BYTES // 4, dtype=torch.int32, device=self._device)

        def prepare() -> None:
            self._restore()
            flush.zero_()

        def mark() -> Any:
            event = self._runtime.Event(enable_timing=True)
            event.record()
            return event

        return time_launches(prepare, lambda: self._kernel(*self._values), mark, _elapsed)


_compiled: list[Any] = []


def prepare_kernel(request: Mapping[str, Any]) -> dict[str, Any]:
    """Compiles the kernel for the next `run_kernel`. They are two requests, as only the second has a time limit."""
    device = getattr(torch, _device_for(request["target"])).get_device_name()
    kernel = compile_kernel(request)
    _compiled[:] = [kernel]
    code = describe(kernel.artifact, request["target"]) if kernel.artifact else {}
    return {**code, "details": {"version": tilelang.__version__, "device": device}}


def run_kernel(request: Mapping[str, Any]) -> dict[str, Any]:
    device = _device_for(request["target"])
    bound = Bound(_compiled.pop(), request["params"], device)
    bound.run()
    for path, data in bound.results().items():
        data.tofile(path)
    details = {"times": bound.time(), "launches": bound.launches()}
    del bound
    getattr(torch, device).empty_cache()
    return {"details": details}
