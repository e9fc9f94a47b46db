"""Shared ways to put a kernel's text through the product."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

from tile_compiler.driver import check_file
from tile_compiler.lowering import lower
from tile_compiler.options import Options, SourceFile
from tile_compiler.targets import TARGETS
from tile_lsp.workspace.modules import ModuleLoader

ROOT = Path(__file__).parent.parent
PROJECT = "/project"
IMPORTS = "import tilelang\nimport tilelang.language as T\n"
TILE_LINT = [sys.executable, "-P", "-m", "tile_lsp.cli"]


def source(text):
    """Dedents, and adds the usual imports to a text that does not import TileLang itself."""
    text = textwrap.dedent(text)
    return text if re.search(r"^(import|from) tilelang", text, re.M) else IMPORTS + text


def check(text, *, target=None, modules=None, kernel=None, **arguments):
    """The file's report, with every rule on. `modules` maps sibling file names to their texts."""
    siblings = {f"{PROJECT}/{name}": textwrap.dedent(body) for name, body in (modules or {}).items()}
    options = Options(
        kernel=kernel,
        arguments={name: repr(value) for name, value in arguments.items()},
        target=TARGETS[target] if target else None,
    )
    report = check_file(SourceFile(f"{PROJECT}/kernel.py", source(text)), ModuleLoader([PROJECT], siblings), options)
    assert not report.crashes, report.crashes[0].trace
    return report


def problems(text, **options):
    """Errors and warnings."""
    return [found for found in check(text, **options).findings if found.severity != "hint"]


def assert_marks(text, **options):
    """Each line marked `# expect: RULE` is a place of one finding of that rule, and there is no other problem.

    Without marks, the kernels must also be understood, so that the silence means something.
    """
    report = check(text, **options)
    lines = enumerate(source(text).splitlines(), 1)
    marks = [(number, mark[1]) for number, line in lines if (mark := re.search(r"# expect: ([\w-]+)", line))]
    found = [f for f in report.findings if f.severity != "hint" or any(f.rule == rule for _, rule in marks)]
    places = {(span.line, f.rule) for f in found for span in (f.span, *(place.span for place in f.related))}
    shown = [f"{f.rule}@{f.span.line}: {f.message}" for f in found]
    assert places >= set(marks) and len(found) <= len(marks), (marks, shown)
    if not marks:
        obstacles = [str(c.specialisation.obstacle) for kernel in report.kernels for c in kernel.compilations]
        assert report.kernels and all(kernel.understood for kernel in report.kernels), obstacles
    return found


def compilation(text, **options):
    """The first specialisation of the first kernel."""
    return check(text, **options).kernels[0].compilations[0]


def generated(text, **options):
    lowered = lower(compilation(text, **options))
    assert lowered.generated, lowered.crash or lowered.reason
    return lowered.generated


def tile_lint(*arguments, **options):
    """Runs the real command."""
    command = [*TILE_LINT, *map(str, arguments)]
    return subprocess.run(command, **{"capture_output": True, "encoding": "utf-8", "timeout": 120, **options})
