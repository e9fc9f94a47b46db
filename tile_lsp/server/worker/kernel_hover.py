"""The hover on a kernel's `def` or `T.Kernel`: what it was analysed for, and what it launches."""

import math
from collections.abc import Iterator, Sequence

from tile_compiler.driver import Compilation
from tile_compiler.evaluate.results import Argument, Specialisation
from tile_compiler.generated import Generated
from tile_compiler.ir.arith import product
from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.expr import constant
from tile_compiler.ir.kernel import Kernel
from tile_compiler.ir.printer import show, show_shape
from tile_compiler.ir.statements import Launch
from tile_compiler.lowering import lower
from tile_compiler.ops.ascend.hardware import capacities
from tile_compiler.targets import Target
from tile_lsp.server.markdown import code, paragraphs, prose
from tile_lsp.server.worker.analysed import PlacedKernel
from tile_lsp.server.worker.describe import counted, launch_size, size
from tile_lsp.server.worker.listing import why_no_code

_SOURCES = {
    "--arg": "Given",
    "typecheck": "From `# <typecheck>`",
    "settings": "From the settings",
    "call": "From a call",
    "autotune": "From an autotune config",
    "default": "By default",
    "sample": "Sampled (Pin arguments lets you set them)",
    "symbolic": "Known only at launch",
}


def kernel_hover(kernel: PlacedKernel) -> str:
    specialisation, generated = kernel.previewed.specialisation, lower(kernel.previewed).generated
    ir, target = specialisation.kernel, specialisation.target
    heading = f"**{code(kernel.label)}**: kernel for {code(target.name)}"
    if ir and not ir.target_declared:
        heading += " (the default; none is declared)"
    if generated and generated.language == "cuda":
        facts = list(_launches(generated, ir.launches if ir else (), target))
    else:
        facts = [launch_size(ir, launch) for launch in ir.launches] if ir else []
        facts += _on_chip(generated, ir) if generated and ir else []
    facts = [fact[0].upper() + fact[1:] for fact in facts] + list(_arguments(specialisation))
    problem = None if generated else prose(f"No preview: {why_no_code(kernel.previewed)}")
    return paragraphs(heading, "\n".join(f"- {prose(fact)}" for fact in facts), problem)


def argument_hover(compilation: Compilation, name: str | None) -> str | None:
    given = compilation.specialisation.arguments.get(name or "")
    if not (name and given):
        return None
    value, source = "" if given.source == "symbolic" else f" = {code(given.value)}", _source(given)
    return f"**{code(name)}**{value}: {prose(source[0].lower() + source[1:])}"


def _launches(generated: Generated, launches: Sequence[Launch], target: Target) -> Iterator[str]:
    for entry, launch in zip(generated.entries, launches, strict=False):
        threads, written = math.prod(entry.threads), constant(product(launch.threads))
        added = f" (your {written}, and {threads - written} that fetch tiles)" if written and threads > written else ""
        yield f"grid {show_shape(entry.grid)}, {counted(threads, 'thread')}{added}"
        used = constant(entry.shared_bytes)
        symbolic = f"`{show(entry.shared_bytes)}` bytes of {size(target.shared_limit)}"
        yield f"shared memory: {symbolic if used is None else _share(used, target.shared_limit)}"


def _on_chip(generated: Generated, kernel: Kernel) -> list[str]:
    ends: dict[Scope, int] = {}
    for buffer, placement in generated.placements.items():
        ends[buffer.scope] = max(ends.get(buffer.scope, 0), placement.offset + placement.bytes)
    limits = capacities(kernel)
    return [f"{scope.value}: {_share(end, limits[scope])}" for scope, end in ends.items() if scope in limits]


def _share(used: int, limit: int) -> str:
    return f"{size(used)} of {size(limit)} ({used / limit:.0%})"


def _source(given: Argument) -> str:
    placed = given.source in ("call", "typecheck")
    return _SOURCES[given.source] + (f" on line {given.span.line}" if placed and given.span else "")


def _arguments(specialisation: Specialisation) -> Iterator[str]:
    groups: dict[str, list[str]] = {}
    for name, given in specialisation.arguments.items():
        groups.setdefault(_source(given), []).append(name if given.source == "symbolic" else f"{name}={given.value}")
    return (f"{heading}: `{', '.join(values)}`" for heading, values in groups.items())
