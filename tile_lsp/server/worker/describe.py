"""Short phrases about buffers and launches, shared by hovers, inlay hints and the outline."""

from collections.abc import Iterator

from tile_compiler.facts import Facts
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import product
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import Expr, constant
from tile_compiler.ir.kernel import Kernel
from tile_compiler.ir.printer import show, show_shape
from tile_compiler.ir.statements import Allocate, Launch
from tile_compiler.ir.traverse import statements
from tile_compiler.layout.inference import infer_layouts
from tile_compiler.layout.results import Fragment, LaunchLayouts


def size(count: int) -> str:
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if count >= 1 << power:
            return f"{round(count / (1 << power), 2):g} {unit}"
    return f"{count} B"


def counted(count: Expr | int, noun: str) -> str:
    return f"{count if isinstance(count, int) else show(count)} {noun}{'s' * (constant(count) != 1)}"


def shape_and_size(buffer: Buffer) -> str:
    shape = f"{show_shape(buffer.shape)} {buffer.dtype}"
    return shape if buffer.bytes is None else f"{shape}, {size(buffer.bytes)}"


def launch_size(kernel: Kernel, launch: Launch) -> str:
    grid = f"grid {show_shape(launch.grid)}"
    on_ascend = kernel.target.family.startswith("ascend")
    return grid if on_ascend or not launch.threads else f"{grid}, {counted(product(launch.threads), 'thread')}"


def declared_buffers(kernel: Kernel) -> Iterator[Buffer]:
    """The tensors and the tiles, without scalar variables and barriers."""
    yield from (param for param in kernel.params if isinstance(param, Buffer))
    for stmt in statements(kernel.body):
        if isinstance(stmt, Allocate) and stmt.buffer.scope not in (Scope.VAR, Scope.BARRIER, Scope.DESCRIPTOR):
            yield stmt.buffer


def layouts_of(facts: Facts) -> list[LaunchLayouts]:
    try:
        return list(facts.of(infer_layouts).values()) if facts.kernel.target.family == "cuda" else []
    except Refusal:
        return []


def fragment_of(facts: Facts, buffer: Buffer) -> Fragment | None:
    found = (layouts.fragments.get(buffer.storage) for layouts in layouts_of(facts))
    return next(filter(None, found), None)
