"""How much of the corpus is lowered to CUDA, how quickly, and whether the code compiles and is right.

    python -m benchmarks.lowering [PART...] [--compile] [--interpret] [--target NAME] [--match TEXT]

Verdicts are cached by the generated source, so a second run repeats only what has changed.
"""

import argparse
import hashlib
import importlib.metadata
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from math import prod

from benchmarks.corpus import PARTS, Part, files_of
from benchmarks.corpus_files import CACHE
from tests.interpreting import arguments_for, assert_lowering_agrees
from tile_compiler.cuda.compile import generate
from tile_compiler.driver import Compilation
from tile_compiler.facts import Facts
from tile_compiler.findings import Refusal
from tile_compiler.interpreter.execution import interpret
from tile_compiler.interpreter.frame import Fault
from tile_compiler.interpreter.tensors import bytes_of, sizes_of
from tile_compiler.ir.arith import binary
from tile_compiler.ir.statements import Block, For, Op, Parallel, Stmt
from tile_compiler.ir.traverse import map_blocks, statements
from tile_compiler.lowering import lower
from tile_compiler.targets import TARGETS, Target
from tile_lsp.run.nvrtc import compile_cuda
from tile_lsp.run.report import RunFailed
from tile_lsp.run.sampling import spread
from tile_lsp.run.sizes import choose_scalars, tensors_of
from tile_lsp.workspace.analysis import Request, Workspace
from tile_lsp.workspace.files import may_hold_kernels, read

_CUDA_PARTS = ("examples", "tile-kernels", "testing")
_MAX_INTERPRETED_BYTES = 1 << 30
_BLOCKS = 2
_SHORT_LOOP = 10

Check = Callable[[Facts], str]
"""Gives an outcome, and after a colon any detail. An outcome in capitals is a failure."""


def compiles(facts: Facts) -> str:
    try:
        compile_cuda(generate(facts).text, facts.kernel.target.name)
    except RunFailed as error:
        return f"REJECTED: {error}"
    return "compile"


def shortened(facts: Facts) -> Facts:
    """Another kernel, but as good a test: long loops of tile operations make just enough trips to wrap a pipeline."""

    def clip(stmt: Stmt) -> Stmt:
        stmt = map_blocks(stmt, block)
        if not isinstance(stmt, For) or stmt.extent.hi <= _SHORT_LOOP:
            return stmt
        if any(isinstance(inner, Op | Parallel) for inner in statements(stmt.body)):
            return replace(stmt, extent=binary("min", stmt.extent, max(4, stmt.stages + 1)))
        return stmt

    def block(body: Block) -> Block:
        return tuple(map(clip, body))

    return Facts(replace(facts.kernel, body=block(facts.kernel.body)), lambda path: read(path).text)


def _tile_code_runs(facts: Facts) -> bool:
    """Made-up inputs may break a kernel's assertions, and the interpreter does not run external code."""
    arguments = arguments_for(facts)  # type: ignore[no-untyped-call]
    grids = {launch: prod(sizes_of(launch.grid, arguments.scalars)) for launch in facts.kernel.launches}
    try:
        interpret(facts, arguments, blocks={launch: spread(count, _BLOCKS) for launch, count in grids.items()})
    except (Fault, Refusal):
        return False
    return True


def agrees(facts: Facts) -> str:
    scalars = choose_scalars(facts.kernel, {})
    if sum(bytes_of(tensor, scalars) for tensor in tensors_of(facts.kernel)) > _MAX_INTERPRETED_BYTES:
        return "too large to interpret"
    facts = shortened(facts)
    try:
        assert_lowering_agrees(facts, blocks=_BLOCKS)  # type: ignore[no-untyped-call]
    except (AssertionError, Fault, Refusal) as error:
        vacuous = str(error).startswith(("nothing was stored", "every value is NaN"))
        return f"{'inconclusive' if vacuous or not _tile_code_runs(facts) else 'DIFFER'}: {error}"
    return "agree"


def _cached(check: Check, facts: Facts, source: str) -> str:
    key = f"{check.__name__} {importlib.metadata.version('nvidia-cuda-nvrtc')} {source}"
    path = CACHE / "lowering" / hashlib.sha256(key.encode()).hexdigest()
    if path.is_file():
        return path.read_text("utf-8")
    outcome = check(facts)
    if not outcome.partition(":")[0].isupper():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(outcome, "utf-8")
    return outcome


def _compilations(part: Part, match: str, target: Target | None) -> Iterator[tuple[str, Compilation]]:
    workspace, request = Workspace(), Request(target=target, specialisations=1, autotune_configs=0)
    for path in files_of(part):
        if match in str(path) and may_hold_kernels(text := read(str(path)).text):
            for function, compilations in workspace.analyse(str(path), request, text).report.kernels:
                yield f"{path.name}:{function.name_span.line}", compilations[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "parts",
        nargs="*",
        default=_CUDA_PARTS[:2],
        metavar="PART",
        help=f"of {', '.join(_CUDA_PARTS)}; not the last by default",
    )
    parser.add_argument("--compile", dest="checks", action="append_const", const=compiles, default=[], help="by NVRTC")
    parser.add_argument(
        "--interpret", dest="checks", action="append_const", const=agrees, help="thread by thread, against tile code"
    )
    parser.add_argument("--target", choices=[name for name in TARGETS if TARGETS[name].family == "cuda"])
    parser.add_argument("--match", default="", metavar="TEXT", help="only files whose path holds this text")
    args = parser.parse_args()
    failed = False
    for name in args.parts:
        outcomes: Counter[str] = Counter()
        found, seconds = 0, []
        for place, compilation in _compilations(PARTS[name], args.match, TARGETS.get(args.target)):
            start, found = time.process_time(), found + 1
            lowered, facts = lower(compilation), compilation.facts
            results = [f"CRASH: {lowered.crash}"] if lowered.crash else []
            if facts and lowered.generated and lowered.generated.language == "cuda":
                seconds.append(time.process_time() - start)
                # A kernel with errors is never run, and may well race.
                checks = [check for check in args.checks if check is compiles or not compilation.errors]
                results += [_cached(check, facts, lowered.generated.text) for check in checks]
            for result in results:
                outcomes[outcome := result.partition(":")[0]] += 1
                failed = failed or outcome.isupper()
                if outcome != result:
                    print(f"  {place}: {result[:400]}", flush=True)
        total = max(found, 1, 0 if args.match else PARTS[name].total or 0)
        times = f"median {statistics.median(seconds) * 1e3:.1f} ms, most {max(seconds) * 1e3:.0f} ms" if seconds else ""
        counts = "".join(f"; {count} {outcome}" for outcome, count in outcomes.most_common())
        print(f"{name}: {len(seconds)} of {total} lowered ({len(seconds) / total:.1%}), {times}{counts}", flush=True)
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
