"""The hover on a kernel's `def` or `T.Kernel`: what it was analysed for, and what it launches."""

from collections.abc import Iterator

from tile_compiler.evaluate.results import Specialisation
from tile_compiler.generated import Generated
from tile_compiler.ir.arith import product
from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.expr import constant
from tile_compiler.ir.printer import show, show_shape
from tile_compiler.lowering import lower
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
    "default": "Defaults",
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
        facts = list(_launches(generated, target))
    else:
        facts = [launch_size(ir, launch) for launch in ir.launches] if ir else []
        facts += _on_chip(generated) if generated else []
    facts = [fact[0].upper() + fact[1:] for fact in facts] + list(_arguments(specialisation))
    problem = None if generated else prose(f"No preview: {why_no_code(kernel.previewed)}")
    return paragraphs(heading, "\n".join(f"- {prose(fact)}" for fact in facts), problem)


def _launches(generated: Generated, target: Target) -> Iterator[str]:
    for entry in generated.entries:
        yield f"grid {show_shape(entry.grid)}, {counted(product(entry.threads), 'thread')}"
        used = constant(entry.shared_bytes)
        amount = f"`{show(entry.shared_bytes)}` bytes" if used is None else size(used)
        share = "" if used is None else f" ({used / target.shared_limit:.0%})"
        yield f"shared memory: {amount} of {size(target.shared_limit)}{share}"


def _on_chip(generated: Generated) -> list[str]:
    ends: dict[Scope, int] = {}
    for buffer, placement in generated.placements.items():
        ends[buffer.scope] = max(ends.get(buffer.scope, 0), placement.offset + placement.bytes)
    return [f"{scope.value}: {size(end)}" for scope, end in ends.items()]


def _arguments(specialisation: Specialisation) -> Iterator[str]:
    groups: dict[str, list[str]] = {}
    for name, given in specialisation.arguments.items():
        heading = _SOURCES[given.source]
        if given.source in ("call", "typecheck") and given.span:
            heading += f" on line {given.span.line}"
        groups.setdefault(heading, []).append(name if given.source == "symbolic" else f"{name}={given.value}")
    return (f"{heading}: `{', '.join(values)}`" for heading, values in groups.items())
