import pytest

from tests.support import ROOT, assert_marks, generated

EXAMPLES = sorted((ROOT / "examples").glob("*.py"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_examples_are_what_they_say(path):
    text = path.read_text()
    if not assert_marks(text):
        assert generated(text).entries
