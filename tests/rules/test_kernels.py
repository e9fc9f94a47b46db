"""Mistakes in many styles of writing, with their valid neighbours.

`kernels/RULE.txt` has a section for each, headed `### name [out] [target]`. `out` declares the last tensor an output.
"""

import re
from pathlib import Path

import pytest

from tests.rules.neighbours import assert_neighbours

KERNELS = [
    pytest.param(
        path.stem, text, "out" in words, next((w for w in words if "sm_" in w), None), id=f"{path.stem}/{name}"
    )
    for path in sorted(Path(__file__).with_name("kernels").glob("*.txt"))
    for header, text in re.findall(r"^### (.*)\n((?:(?!### ).*\n)*)", path.read_text(encoding="utf-8"), re.M)
    for name, *words in [header.split()]
]


@pytest.mark.parametrize(("rule", "text", "output", "target"), KERNELS)
def test_kernel(rule, text, output, target):
    assert_neighbours(rule, text, output, target=target)
