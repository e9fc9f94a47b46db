"""Whole kernels from public bug reports: `x.py` has one mistake, at its `# expect:` mark, and `x_ok.py` is valid."""

import pytest

from tests.support import ROOT, assert_marks

CASES = sorted((ROOT / "tests/cases/cuda").glob("*.py"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case(path):
    found = assert_marks(path.read_text(encoding="utf-8"))
    assert bool(found) != path.stem.endswith("_ok")
    assert all(each.severity != "hint" for each in found)
