"""Registers Hopper's forms, and finishes a launch once its barriers are placed."""

from dataclasses import replace

from tile_compiler.cuda.context import Lowering
from tile_compiler.cuda.hopper import by_hand, spelling, wide_stores  # noqa: F401  (registers them)
from tile_compiler.cuda.hopper.fences import add_proxy_fences
from tile_compiler.cuda.hopper.gemm import warp_group_numbers
from tile_compiler.cuda.hopper.instructions import SetRegisters
from tile_compiler.cuda.hopper.pipeline import add_producer, fetched_tiles
from tile_compiler.cuda.hopper.tma import explain_misses
from tile_compiler.ir.statements import Launch
from tile_compiler.ir.traverse import statements


def finish(lowering: Lowering, launch: Launch) -> Launch:
    explain_misses(lowering)
    body = *warp_group_numbers(lowering), *add_proxy_fences(launch.body, fetched_tiles(lowering))
    launch = add_producer(lowering, replace(launch, body=body))
    if any(isinstance(stmt, SetRegisters) for stmt in statements(launch.body)):
        launch = replace(launch, body=by_hand.as_alternatives(launch.body))
    return launch
