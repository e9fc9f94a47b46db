"""What a check takes from the one before it must be what a check without any history finds."""

import random

from tests.editor.samples import GEMM, place
from tile_lsp.server.worker.hover import hover
from tile_lsp.server.worker.session import Session

FUNCTION = GEMM[GEMM.index("@tilelang.jit") :]
UNCLEARED = FUNCTION.replace("            T.clear(total)\n", "")
THREE = "\n\n".join(
    [GEMM.replace("matmul", "first"), FUNCTION.replace("matmul", "second"), UNCLEARED.replace("matmul", "third")]
)
TYPED = [
    "\n",
    "            T.claer(a)\n",
    "            T.copy(a[0,\n",
    "x = 1\n",
    '    """\n',
    "@T.macro\n",
    "# note\n",
]


class Editing:
    def __init__(self, path, text):
        self.path, self.session = str(path), Session(lambda: None)
        self.checked = self.type(text, complete=True)

    def type(self, text, complete=False):
        self.session.update({self.path: text})
        return self.session.check(self.path, None, complete)

    @property
    def file(self):
        return self.session.files[self.path]


def test_an_edit_checks_its_own_kernel_and_moves_the_others_findings(tmp_path):
    editing = Editing(tmp_path / "three.py", THREE)
    text = THREE.replace("T.clear(total)", "T.clear(total)\n\n", 1)
    checked = editing.type(text)
    assert [kernel.label for kernel in editing.file.kernels] == ["first"]
    assert [kernel.name for kernel in checked.kernels] == ["first", "second", "third"]
    (before,), (after,) = (
        [each for each in either.problems if each.severity == "error"] for either in (editing.checked, checked)
    )
    assert (after.span.line, after.fix.edits[0].span.line) == (before.span.line + 2, before.fix.edits[0].span.line + 2)
    line, column = place(text, "third")
    assert hover(editing.session, editing.path, None, line + 1, column + 1).startswith("**`third`**")


def test_a_kernel_that_did_not_change_is_not_checked_or_lowered_again(tmp_path):
    editing = Editing(tmp_path / "three.py", THREE)
    before = [kernel.previewed.facts for kernel in editing.file.kernels]
    editing.type(THREE.replace("* 3", "* 4", 1), complete=True)
    after = [kernel.previewed.facts for kernel in editing.file.kernels]
    assert [old is new for old, new in zip(before, after, strict=True)] == [False, True, True]


def test_quick_passes_agree_with_a_fresh_session_over_random_edits(tmp_path):
    choose, carried = random.Random(0), 0
    editing = Editing(tmp_path / "three.py", THREE)
    for _ in range(40):
        lines = THREE.splitlines(keepends=True)
        at = choose.randrange(len(lines))
        lines[at : at + choose.randrange(2)] = [choose.choice(TYPED)] * choose.randrange(3)
        for text in ("".join(lines), THREE):
            checked = editing.type(text)
            carried += editing.file.request.kernel is not None
            fresh = Session(lambda: None)
            fresh.update({editing.path: text})
            expected = fresh.check(editing.path, None, False)
            assert (checked.problems, checked.kernels) == (expected.problems, expected.kernels), text
    assert carried > 20


def test_a_branch_that_only_other_arguments_take_says_which(tmp_path):
    text = GEMM.replace("T.clear(total)", "T.clear(total)\n            if M > 256:\n                T.fill(total, 77)")
    text = text.replace("@tilelang", "# <typecheck> M=256\n# <typecheck> M=512\n@tilelang")
    editing = Editing(tmp_path / "kernel.py", text)
    shown = hover(editing.session, editing.path, None, place(text, "T.fill")[0] + 1, 1)
    assert shown.startswith("With `M=512`:") and "77" in shown
