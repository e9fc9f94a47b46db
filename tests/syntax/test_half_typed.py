"""A line that is cut short costs one syntax error, and causes nothing else to be reported."""

import ast
import random

import pytest

from tests.support import ROOT, check


def parses(text):
    try:
        return bool(ast.parse(text))
    except SyntaxError:
        return False


@pytest.mark.parametrize("name", ["attention.py", "layer_norm.py", "matmul.py"])
def test_cutting_a_line_anywhere(name):
    lines = (ROOT / "examples" / name).read_text(encoding="utf-8").split("\n")
    rng, tried = random.Random(name), 0
    start = next(place for place, line in enumerate(lines) if line.startswith("@"))
    for place, line in list(enumerate(lines))[start:]:
        if len(line.strip()) < 4 or '"""' in line:
            continue
        cut = rng.randrange(len(line) - len(line.lstrip()) + 1, len(line))
        text = "\n".join([*lines[:place], line[:cut], *lines[place + 1 :]])
        if not parses(text):
            tried += 1
            assert [f.rule for f in check(text).findings if f.severity != "hint"] == ["syntax-error"], line[:cut]
    assert tried > 5
