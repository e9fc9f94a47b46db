"""A kernel's generated code with its line map, or why there is none."""

from tile_compiler.driver import Compilation
from tile_compiler.generated import Generated
from tile_compiler.lowering import lower
from tile_lsp.server.answers import Listing, nearest_kernel
from tile_lsp.server.worker.analysed import AnalysedFile, places_of


def language_of(generated: Generated) -> str:
    """The names that VS Code highlights: it does not know `cuda`."""
    return "cuda-cpp" if generated.language == "cuda" else "cpp"


def why_no_code(compilation: Compilation) -> str:
    """The cause and what to do about it."""
    lowered = lower(compilation)
    if lowered.crash:
        return f"{lowered.reason}. Your code is not at fault, and Run with TileLang still works."
    if compilation.specialisation.target.family == "other":
        return f"{lowered.reason}."
    if compilation.errors:
        error = f"line {compilation.errors[0].span.line} has an error ({compilation.errors[0].rule})"
        # Where the back end refused, the error may or may not be the cause.
        return f"{lowered.reason}, and {error}." if lowered.status == "checked" else f"{error}. Fix that first."
    instead = "`tile-lint emit --engine tilelang` shows TileLang's own code."
    if lowered.status == "checked":
        return f"{lowered.reason}. The kernel is still checked, and {instead}"
    return f"{lowered.reason}. If that depends on an argument, give it in a `# <typecheck>` comment. {instead}"


def listing(file: AnalysedFile, line: int) -> Listing | None:
    kernel = nearest_kernel(file.kernels, line)
    if kernel is None:
        return None
    generated = lower(kernel.previewed).generated
    if generated is None:
        return Listing(problem=f"No code: {why_no_code(kernel.previewed)}")
    sources = tuple(
        tuple(
            number
            for span in (places_of(each.origin) if each.origin else ())
            if span.path == file.path
            for number in range(span.line, span.end_line + 1)
        )
        for each in generated.lines
        for _ in each.text.split("\n")
    )
    return Listing(language_of(generated), tuple(generated.text.split("\n")[:-1]), sources)
