"""The devices that kernels are checked for."""

from typing import Literal, NamedTuple

Family = Literal["cuda", "ascend-a2", "ascend-950", "other"]

WARP = 32
MAX_THREADS = 1024
MAX_REGISTERS = 255
REGISTER_STEP = 8
_REGISTER_FILE = 64 * 1024


def register_share(threads: int) -> int:
    """What each thread gets if one block has the whole register file. It may be more than a thread can use."""
    return _REGISTER_FILE // threads // REGISTER_STEP * REGISTER_STEP


class Target(NamedTuple):
    name: str
    family: Family
    sm: int = 0
    """CUDA compute capability, as 90 for sm_90a."""
    shared_limit: int = 0
    """Bytes of shared memory that one block can opt in to."""


TARGETS = {
    target.name: target
    for target in (
        Target("sm_80", "cuda", 80, 163 * 1024),
        Target("sm_89", "cuda", 89, 99 * 1024),
        Target("sm_90a", "cuda", 90, 227 * 1024),
        Target("sm_100a", "cuda", 100, 227 * 1024),
        Target("sm_120a", "cuda", 120, 99 * 1024),
        Target("ascend-a2", "ascend-a2"),
        Target("ascend-950", "ascend-950"),
    )
}

OTHER = Target("other", "other")
"""ROCm, Metal and CPU kernels, which get the target-independent rules only."""
