"""Ascend's memories, the cores that own them, and the transfers between them."""

from collections.abc import Mapping
from typing import Literal

from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.kernel import Kernel
from tile_compiler.ir.statements import Section
from tile_compiler.ir.traverse import statements

Core = Literal["cube", "vector"]
Pipe = Literal["S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX", "ALL"]

BLOCK = 32
"""Bytes. On chip, every transfer and vector instruction starts on this grid."""
FRACTAL_ROWS = 16
"""The cube core keeps matrices in pieces of this many rows."""

AUTO_SYNC = "tl.ascend_auto_sync"
AUTO_CROSS_CORE_SYNC = "tl.ascend_auto_cross_core_sync"
AUTO_CORES = "tl.ascend_auto_cv_combine"
MEMORY_PLANNING = "tl.ascend_memory_planning"

OWNERS: Mapping[Scope, Core] = {
    Scope.UB: "vector",
    Scope.L1: "cube",
    Scope.L0A: "cube",
    Scope.L0B: "cube",
    Scope.L0C: "cube",
}
PIPE_OWNERS: Mapping[Pipe, Core] = {"V": "vector", "MTE3": "vector", "M": "cube", "MTE1": "cube", "FIX": "cube"}
"""Both kinds of core have the other pipes."""

PATHS: Mapping[tuple[Scope, Scope], Pipe] = {
    (Scope.GLOBAL, Scope.UB): "MTE2",
    (Scope.UB, Scope.GLOBAL): "MTE3",
    (Scope.UB, Scope.UB): "V",
    (Scope.GLOBAL, Scope.L1): "MTE2",
    (Scope.L1, Scope.L0A): "MTE1",
    (Scope.L1, Scope.L0B): "MTE1",
    (Scope.L0C, Scope.GLOBAL): "FIX",
    (Scope.L0C, Scope.UB): "FIX",
    (Scope.UB, Scope.L1): "MTE3",
}
"""The pipe that moves data from one memory to another. On A2 the last two pass through global memory."""

ALIGNMENTS = {Scope.UB: BLOCK, Scope.L1: 512, Scope.L0A: 512, Scope.L0B: 512, Scope.L0C: 1024}
"""Where we start a buffer."""

_A2 = {Scope.UB: 196608, Scope.L1: 524288, Scope.L0A: 65536, Scope.L0B: 65536, Scope.L0C: 131072}
_PLANNED = {**_A2, Scope.UB: 196352, Scope.L1: 524032}
"""tilelang-ascend's planner leaves the last 256 bytes alone. Without it, working kernels use them."""
_A5 = {**_A2, Scope.UB: 262144, Scope.L0C: 262144}
_950 = {**_A2, Scope.UB: 253952, Scope.L0C: 262144}
_SIMT_CACHE = 32768


def is_950(kernel: Kernel) -> bool:
    return kernel.target.family == "ascend-950"


def capacities(kernel: Kernel) -> Mapping[Scope, int]:
    """The bytes that a kernel may use. SIMT code takes its data cache out of UB."""
    if kernel.pass_configs.get("platform") == "A5":
        return _A5
    if not is_950(kernel):
        return _PLANNED if reuses_memory(kernel) else _A2
    simt = any(isinstance(stmt, Section) and stmt.kind == "simt" for stmt in statements(kernel.body))
    return {**_950, Scope.UB: _950[Scope.UB] - _SIMT_CACHE * simt}


def syncs_itself(kernel: Kernel) -> bool:
    """Whether the compiler orders the pipes of a core, rather than the user's flags. If unknown, it may."""
    if is_950(kernel):
        return bool(kernel.pass_configs.get("tl.enable_auto_schedule", True))
    return bool(kernel.pass_configs.get(AUTO_SYNC, kernel.pass_configs.get("unknown")))


def reuses_memory(kernel: Kernel) -> bool:
    return is_950(kernel) or bool(kernel.pass_configs.get(MEMORY_PLANNING))


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step
