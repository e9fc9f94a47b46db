"""The GPU, through CUDA's driver API."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tile_compiler.targets import TARGETS, Target
from tile_lsp.run.nvrtc import Unavailable
from tile_lsp.run.report import RunFailed
from tile_lsp.timing import FLUSH_BYTES, time_launches

# Dense 16-bit tensor-core operations per multiprocessor and clock, by compute capability.
_TENSOR_RATES = {80: 2048, 86: 1024, 87: 2048, 89: 1024, 90: 4096, 100: 8192, 103: 8192, 120: 1024}

_EXPLANATIONS = {
    "CUDA_ERROR_ILLEGAL_ADDRESS": "the kernel accessed an illegal address; `--device cpu` may find the line",
    "CUDA_ERROR_MISALIGNED_ADDRESS": "the kernel accessed a misaligned address",
    "CUDA_ERROR_ASSERT": "an assertion in the kernel failed; `--device cpu` may find the line",
    "CUDA_ERROR_OUT_OF_MEMORY": "the GPU has too little free memory for these tensors; give smaller sizes with `--arg`",
    "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES": "a block needs more registers than a multiprocessor has; use fewer threads",
    "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE": "`T.sync_grid` needs all blocks on the GPU at once, and they do not fit",
}


class DeviceError(RunFailed):
    """The context may be beyond use afterwards."""


class Gpu:
    """The first device that CUDA shows. Raises `Unavailable` if there is none."""

    def __init__(self) -> None:
        try:
            from cuda.bindings import driver

            (status,) = driver.cuInit(0)
        except ImportError:
            raise Unavailable("cuda-python is not installed") from None
        except (RuntimeError, OSError):
            raise Unavailable("no NVIDIA driver was found") from None
        if status:
            raise Unavailable(f"the NVIDIA driver found no usable GPU ({status.name})")
        self.driver = driver
        self._device = self.call("cuDeviceGet", 0)
        self._context = self.call("cuDevicePrimaryCtxRetain", self._device)
        self._flush = 0
        self.name: str = self.call("cuDeviceGetName", 256, self._device).split(b"\0")[0].decode()
        self.sm = 10 * self.attribute("COMPUTE_CAPABILITY_MAJOR") + self.attribute("COMPUTE_CAPABILITY_MINOR")

    def call(self, function: str, *arguments: object) -> Any:
        status, *results = getattr(self.driver, function)(*arguments)
        if status:
            raise DeviceError(f"{_EXPLANATIONS.get(status.name, f'{function} failed')} ({status.name})")
        return results[0] if results else None

    def use_in_this_thread(self) -> None:
        self.call("cuCtxSetCurrent", self._context)

    def attribute(self, name: str) -> int:
        key = getattr(self.driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(self.call("cuDeviceGetAttribute", key, self._device))

    @property
    def architecture(self) -> str:
        return f"sm_{self.sm}{'a' if self.sm >= 90 else ''}"

    def can_run(self, target: Target) -> bool:
        """Code for sm_90a may use instructions that later devices lack."""
        return target.family == "cuda" and (self.sm == 90 if target.sm == 90 else self.sm >= target.sm)

    @property
    def target(self) -> Target | None:
        return max(filter(self.can_run, TARGETS.values()), key=lambda target: target.sm, default=None)

    @property
    def peak_gbps(self) -> float:
        return 2 * self.attribute("MEMORY_CLOCK_RATE") * self.attribute("GLOBAL_MEMORY_BUS_WIDTH") / 8e6

    def peak_tflops(self, bits: int) -> float | None:
        """For operands of this width, at the highest clock."""
        if self.sm not in _TENSOR_RATES or bits > 32:
            return None
        clocks = self.attribute("MULTIPROCESSOR_COUNT") * self.attribute("CLOCK_RATE")
        return _TENSOR_RATES[self.sm] * 16 / max(bits, 8) * clocks / 1e9

    def time(self, launch: Callable[[], None], restore: Callable[[], None]) -> list[float]:
        """`restore` puts back what a launch changes of its own inputs."""
        self._flush = self._flush or int(self.call("cuMemAlloc", FLUSH_BYTES))
        events = []

        def prepare() -> None:
            restore()
            self.call("cuMemsetD32Async", self._flush, 0, FLUSH_BYTES // 4, 0)

        def mark() -> object:
            events.append(self.call("cuEventCreate", 0))
            self.call("cuEventRecord", events[-1], 0)
            return events[-1]

        def elapsed(start: object, end: object) -> float:
            self.call("cuEventSynchronize", end)
            return float(self.call("cuEventElapsedTime", start, end))

        times = time_launches(prepare, launch, mark, elapsed)
        for event in events:
            self.call("cuEventDestroy", event)
        return times
