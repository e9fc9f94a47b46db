"""Runs the AscendC of other people's kernels on the CPU model, and compares the results with the interpreter's.

    python -m benchmarks.ascend [PART...] [--match TEXT]

Each kernel has the arguments that its own file gives it. Of a large launch, a sample of the blocks is run.
`python -m benchmarks.corpus ascend-a2 ascend-950 --lower` counts the kernels that are checked and lowered.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.corpus import PARTS, Part, files_of
from benchmarks.corpus_files import CACHE, tilelang_ascend
from tests.ascend.cpu_model import Model, ModelError
from tile_compiler.driver import Compilation, check_file
from tile_compiler.findings import Refusal
from tile_compiler.interpreter.cost import cost_of
from tile_compiler.interpreter.execution import host_values, needs_whole_grid
from tile_compiler.interpreter.tensors import bytes_of, sizes_of
from tile_compiler.lowering import lower
from tile_compiler.options import Options, SourceFile
from tile_lsp.run.checking import rehearse
from tile_lsp.run.report import RunFailed
from tile_lsp.run.sizes import choose_scalars, tensors_of
from tile_lsp.workspace.files import may_hold_kernels, read
from tile_lsp.workspace.modules import ModuleLoader

ASCEND_PARTS = {
    "ascend-a2": PARTS["ascend-a2"],
    "ascend-a2-testing": Part(tilelang_ascend, ("testing",), None),
    "ascend-950": PARTS["ascend-950"],
}
SAMPLE_STEPS = 3_000_000
MOST_STEPS = 60_000_000
MOST_BYTES = 600 << 20


def kernels_of(part: Part, match: str = "") -> Iterator[tuple[str, Compilation]]:
    root = part.root()
    for path in files_of(part):
        if root and match in str(path) and may_hold_kernels(text := read(str(path)).text):
            report = check_file(SourceFile(str(path), text), ModuleLoader([str(root)], {}), Options())
            for kernel in report.kernels:
                yield f"{path.relative_to(root)}:{kernel.function.name_span.line}", kernel.compilations[0]


def outcome(model: Model, compilation: Compilation) -> tuple[str, str]:
    """A verdict, and its details."""
    lowered, facts = lower(compilation), compilation.facts
    if not (facts and lowered.generated):
        return "not lowered", lowered.reason or ""
    if compilation.errors:
        return "has errors", compilation.errors[0].rule
    kernel = facts.kernel
    scalars = host_values(facts, choose_scalars(kernel, {}))
    steps = sum(
        cost_of(launch, scalars).steps * (sizes_of(launch.grid, scalars)[0] if needs_whole_grid(launch) else 1)
        for launch in kernel.launches
    )
    if steps > MOST_STEPS or sum(bytes_of(tensor, scalars) for tensor in tensors_of(kernel)) > MOST_BYTES:
        return "too large", ""
    try:
        rehearsal = rehearse(facts, scalars, {}, 0, SAMPLE_STEPS)
        if isinstance(rehearsal.outcome, Refusal):
            return "not interpreted", str(rehearsal.outcome)
        check = model.check(facts, lowered.generated, rehearsal)
    except RunFailed as failure:
        return "not interpreted", str(failure)
    except ModelError as error:
        return "stopped by the model", str(error)
    return {"passed": "matches", "failed": "differs"}.get(check.status, "not compared"), check.detail


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(ASCEND_PARTS)}; the first by default")
    parser.add_argument("--match", default="", metavar="TEXT", help="only files whose path holds this text")
    args = parser.parse_args()
    if not tilelang_ascend() and args.parts != ["ascend-950"]:
        parser.error("set TILE_LINT_ASCEND to a checkout of tilelang-ascend")
    folder = Path(CACHE, "ascend-model")
    folder.mkdir(parents=True, exist_ok=True)
    model, wrong = Model(folder), 0
    for name in args.parts or ["ascend-a2"]:
        verdicts: Counter[str] = Counter()
        for place, compilation in kernels_of(ASCEND_PARTS[name], args.match):
            verdict, detail = outcome(model, compilation)
            verdicts[verdict] += 1
            print(f"{place}: {verdict}: {' '.join(detail.split())[:300]}", flush=True)
        print(f"{name}: " + ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
        wrong += verdicts["differs"]
    return int(wrong > 0)


if __name__ == "__main__":
    raise SystemExit(main())
