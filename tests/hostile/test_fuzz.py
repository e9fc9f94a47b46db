"""Mutated kernels never crash the front end. `TILE_LINT_FUZZ=5000` tries that many."""

import os
import random
import re

from tests.support import PROJECT, ROOT
from tile_compiler.dialects.library import LIBRARY
from tile_compiler.evaluate.module import evaluate_file
from tile_compiler.options import Options, SourceFile
from tile_lsp.workspace.modules import ModuleLoader

TOKEN = re.compile(r"T\.\w+|\w+|\"\w*\"|\s+|.")
ODD = [
    "None",
    "0",
    "-1",
    "1.5",
    "True",
    "'a'",
    "()",
    "[1, 2]",
    "{}",
    "T",
    "len",
    "missing.name",
    "2**70",
    "(lambda v: v)",
]


def mutated(text, rng):
    tokens = TOKEN.findall(text)
    words = [place for place, token in enumerate(tokens) if token[0].isalnum()]
    for _ in range(rng.randint(1, 3)):
        place = rng.choice(words)
        tokens[place] = rng.choice([tokens[rng.choice(words)], rng.choice(ODD), rng.choice(ODD), rng.choice(tokens)])
    lines = "".join(tokens).split("\n")
    place = rng.randrange(len(lines))
    lines[place] = rng.choice([lines[place], "", rng.choice(lines), lines[place][: rng.randint(0, 60)]])
    return "\n".join(lines)


def test_mutants_are_evaluated_without_a_crash():
    texts = [path.read_text(encoding="utf-8") for path in sorted((ROOT / "examples").glob("*.py"))]
    rng, built = random.Random(1), 0
    rounds = int(os.environ.get("TILE_LINT_FUZZ", 300))
    for _ in range(rounds):
        text = mutated(rng.choice(texts), rng)
        source = SourceFile(f"{PROJECT}/kernel.py", text)
        for kernel in evaluate_file(source, ModuleLoader([], {}), Options(specialisations=2), LIBRARY).kernels:
            for each in kernel.specialisations:
                assert not each.crash, text + each.crash
                built += each.kernel is not None
    assert built > rounds // 2
