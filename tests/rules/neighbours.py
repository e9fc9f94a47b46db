"""A mistake and its valid neighbour from one text, in which `«wrong|right»` marks where they differ."""

import ast
import re
import textwrap

import pytest

from tests.support import assert_marks, problems, source
from tile_lsp.workspace.edits import apply_fixes

_CHOICE = re.compile(r"«(.*?)\|(.*?)»", re.S)
_KERNEL = """
@tilelang.jit{options}
def make():
    @T.prim_func
    def main(
        X: T.Tensor((256, 128), "float32"),
        H: T.Tensor((256, 128), "float16"),
        P: T.Tensor((3000 << 20,), "int8"),
        I: T.Tensor((256,), "int32"),
        Y: T.Tensor((256, 128), "float32"),
    ):
{body}
    return main
"""
_LAUNCH = "with T.Kernel(4, threads=128) as bx:\n    tx = T.get_thread_binding()\n"


def kernel(body, output=False):
    """A file around a kernel's body. One that has no launch or `def` of its own gets 4 blocks of 128 threads."""
    body = textwrap.dedent(body).strip("\n")
    if re.search(r"^def ", body, re.M):
        return body + "\n"
    if "T.Kernel" not in body:
        body = _LAUNCH + textwrap.indent(body, " " * 4)
    return _KERNEL.format(options="(out_idx=[-1])" * output, body=textwrap.indent(body, " " * 8))


def wrong(text, rule):
    return _CHOICE.sub(r"\1", text).replace("# !", f"# expect: {rule}")


def right(text):
    return _CHOICE.sub(r"\2", text)


def cases(**texts):
    return pytest.mark.parametrize("text", texts.values(), ids=texts.keys())


def assert_fix_works(text, found, **options):
    """The fixed text parses, has all its comments and no longer has the finding. Returns it."""
    fixed, _ = apply_fixes(text, [found.fix])
    ast.parse(fixed)
    assert found.rule == "unused-ignore" or re.findall("#.*", fixed) == re.findall("#.*", text)
    assert found.rule not in {each.rule for each in problems(fixed, **options)}
    return fixed


def assert_neighbours(rule, text, output=False, **options):
    """The wrong form has one finding, at the line marked `# !`, and the right form has none. Returns the finding."""
    assert_marks(kernel(right(text), output), **options)
    if _CHOICE.search(text):
        faulty = source(kernel(wrong(text, rule), output))
        (found,) = assert_marks(faulty, **options)
        if found.fix:
            assert_fix_works(faulty, found, **options)
        assert found.severity != "hint", found.message
        assert not found.message[0].islower() and found.message[-1] in ".?)", "a message is whole sentences"
        return found
    return None
