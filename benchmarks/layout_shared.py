"""Compares shared memory with real TileLang's, on the ladder.

    python -m benchmarks.layout_shared [--target T...] [NAME...]

`ours` is what our generated code uses, which `tile-lint kernels` shows. `bound` is what `shared-memory-limit` and
`kernels --configs` count, which must never exceed TileLang's. A kernel with several launches counts its largest.
"""

import argparse
from typing import NamedTuple

from benchmarks import corpus_files
from benchmarks.ladder import LADDER, Rung
from benchmarks.oracle import oracle, rung_call
from tile_compiler.driver import check_file
from tile_compiler.layout.resources import summarise
from tile_compiler.lowering import lower
from tile_compiler.options import Options, SourceFile
from tile_compiler.targets import TARGETS
from tile_lsp.workspace.modules import ModuleLoader

_CLOSE = 1024


class Figures(NamedTuple):
    ours: int | None
    """None if the kernel is not lowered."""
    bound: int


def figures(rung: Rung, target: str) -> Figures:
    source = SourceFile(str(rung.path), rung.path.read_text("utf-8"))
    options = Options(rung.function, rung.arguments, TARGETS[target], specialisations=1, autotune_configs=0)
    report = check_file(source, ModuleLoader([str(corpus_files.tile_kernels())], {}), options, {})
    compilation = report.kernels[0].compilations[0]
    assert compilation.facts, rung.name
    generated = lower(compilation).generated
    ours = max(entry.shared_bytes.hi for entry in generated.entries) if generated else None
    return Figures(ours, summarise(compilation.facts).shared_bytes)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="kernels of the ladder; all by default")
    parser.add_argument("--target", nargs="+", default=["sm_90a", "sm_80"], choices=TARGETS)
    arguments = parser.parse_args()
    rungs = [rung for rung in LADDER if not arguments.names or rung.name in arguments.names]
    exceeded = False
    with oracle() as tilelang:
        for target in arguments.target:
            print(f"{target:14}{'TileLang':>10}{'ours':>10}{'bound':>10}")
            compared = close = bounded = 0
            for rung in rungs:
                answer = tilelang.lower(rung_call(rung, target))
                if answer.status == "error":
                    print(f"{rung.name:14}TileLang cannot lower it")
                    continue
                theirs, (ours, bound) = max(size or 0 for size in answer.shared_bytes), figures(rung, target)
                print(f"{rung.name:14}{theirs:10}{ours if ours is not None else '-':>10}{bound:10}", flush=True)
                compared += 1
                close += ours is not None and abs(ours - theirs) <= _CLOSE
                bounded += abs(bound - theirs) <= _CLOSE
                exceeded |= bound > theirs
            print(f"Within 1 KiB, of {compared}: ours {close}, bound {bounded}\n")
    return int(exceeded)


if __name__ == "__main__":
    raise SystemExit(main())
