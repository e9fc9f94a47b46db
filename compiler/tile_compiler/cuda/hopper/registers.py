"""How a specialised launch moves registers from its producer warp group to its consumers."""

from typing import NamedTuple

from tile_compiler.cuda.hopper.instructions import WARP_GROUP_THREADS
from tile_compiler.ir.statements import Launch
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.annotation import Hint
from tile_compiler.targets import MAX_REGISTERS, REGISTER_STEP, register_share

_LEAST = 24


class Budget(NamedTuple):
    """Registers per thread."""

    producer: int
    consumer: int


def split_registers(launch: Launch) -> Budget | None:
    """None where they stay shared equally. What the kernel asks for is granted as far as the launch has it."""
    hints = {stmt.function: stmt.arguments for stmt in statements(launch.body) if isinstance(stmt, Hint)}

    def asked(function: str, default: int) -> int:
        return hints[function][0].lo if hints.get(function) else default

    consumers = launch.threads[0].lo
    total = consumers + WARP_GROUP_THREADS
    share = register_share(total)
    # Several blocks to a multiprocessor leave each less than the whole register file.
    crowded = asked("annotate_min_blocks_per_sm", 1) > 1
    if crowded or hints.keys() & {"no_set_max_nreg", "disable_warp_group_reg_alloc"}:
        return None
    if share >= MAX_REGISTERS or consumers % WARP_GROUP_THREADS:
        return None
    producer = min(share, max(_LEAST, asked("annotate_producer_reg_dealloc", _LEAST) // REGISTER_STEP * REGISTER_STEP))
    left = (share * total - producer * WARP_GROUP_THREADS) // consumers
    return Budget(
        producer, max(share, min(left, asked("annotate_consumer_reg_alloc", left)) // REGISTER_STEP * REGISTER_STEP)
    )
