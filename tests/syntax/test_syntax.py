import ast
import random
from pathlib import Path

import pytest

from tile_compiler.syntax.tree import Tree, walk

OWN_FILES = sorted((Path(__file__).parents[2] / "examples").glob("*.py"))
PLACED = (ast.Name, ast.Call, ast.BinOp, ast.Subscript, ast.Attribute, ast.UnaryOp, ast.Compare, ast.List, ast.Dict)
PLACED += (ast.Lambda, ast.IfExp, ast.Assign, ast.AugAssign, ast.Slice, ast.ListComp, ast.Tuple)

AWKWARD = """\
import a.b as c, d
x = ((i + 1) * -(j)) - -k if not f(i)(j)[k] else [i for i in (a, b,) if i]  # a comment with ( and '
y = z[(a):b, ::2, ...]; w = {**p, 'k': q}
def f(a, /, b: int = (1), *c, d=lambda e, f=2: e, **g) -> h: return a in b, a is not b
with (open(a) as f,
      g):  # between
    s = "# no comment" '''
def not_code():
''' + t
for i, (j, k) in z: pass
else: v = w
try: a
except (A, B) as e: raise C from e
finally: del a
total = first \\
    + second
class K(B, metaclass=M): n: int = 3
"""


def outside_strings(node):
    if not isinstance(node, ast.JoinedStr):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from outside_strings(child)


def ranges(tree):
    return {
        (type(node).__name__, *line.span(node)[1:])
        for line in walk(tree.body)
        for statement in line.nodes
        for node in outside_strings(statement)
        if isinstance(node, PLACED)
    }


@pytest.mark.parametrize("text", [AWKWARD, *(path.read_text(encoding="utf-8") for path in OWN_FILES[:8])], ids=len)
def test_ranges_agree_with_python(text):
    tree = Tree("a.py", text)
    expected = {
        (type(node).__name__, node.lineno, node.col_offset + 1, node.end_lineno, node.end_col_offset + 1)
        for node in outside_strings(ast.parse(text))
        if isinstance(node, PLACED)
    }
    assert not tree.problems()
    assert not text.isascii() or expected <= ranges(tree)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: text.rstrip("\n"),
        lambda text: text + "\f\n",
    ],
)
def test_ways_of_saving_change_nothing(save):
    tree = Tree("a.py", save(AWKWARD))
    assert not tree.problems()
    assert ranges(tree) == ranges(Tree("b.py", AWKWARD))


def test_columns_count_code_points_and_a_tab_is_one():
    tree = Tree("a.py", "\fif 真:\n\t块 = '😀' + 宽  # 注释\n")
    assert ("Name", 2, 12, 2, 13) in ranges(tree)
    assert [(span.column, text) for span, text in tree.comments] == [(15, "# 注释")]


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        ("b = f(x, ", "never closed"),
        ("b = x[1)", "does not match"),
        ("b = 'open", "Unterminated string"),
        ("b = = 1", "Invalid syntax"),
        ("b.", "Invalid syntax"),
        ("  b = 1", "Unexpected indent"),
        ("else: b = 1", "continues no statement"),
        ("if b:", "Expected an indented block"),
        ("@b", "must be followed by"),
    ],
)
def test_a_broken_line_costs_only_itself(broken, message):
    tree = Tree("a.py", f"def f():\n    a = 1\n    {broken}\n    c = 2\ndef g():\n    d = 3\n")
    (problem,) = tree.problems()
    assert problem.span.line == 3 and message in problem.message
    assert [line.text for function in tree.body for line in function.body if line.line != 3] == [
        "a = 1",
        "c = 2",
        "d = 3",
    ]


@pytest.mark.parametrize("header", ["for i in f(", "for i in f(a, b:", "for i in f(a)", "fo"])
def test_a_broken_header_keeps_its_block(header):
    tree = Tree("a.py", f"{header} +\n    x = i\n    y = i\nz = 1\n")
    assert [problem.span.line for problem in tree.problems()] == [1]
    assert [line.text for line in tree.body[0].body] == ["x = i", "y = i"]


def test_an_edit_keeps_the_other_definitions():
    text = "def f():\n    return 1\n\n@d\n\ndef g():\n    return 2\n"
    before, after = Tree("kept.py", text), Tree("kept.py", text.replace("1", "3"))
    assert before.body[1] is after.body[1] and after.body[1].decorators
    assert after.body[0].body[0].text == "return 3"


def mutated(text, rng):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text))
        text = (
            text[:at]
            + rng.choice([*"()[]{}'\"\\#:,=\n\t @.", '"""', "", "", "if ", "\n    "])
            + text[at + rng.choice([0, 1, 5]) :]
        )
    return text


def test_fuzzed_text_is_broken_exactly_when_python_says_so():
    rng = random.Random(1)
    for _ in range(1500):
        text = mutated(AWKWARD, rng)
        problems = Tree("a.py", text).problems()
        try:
            ast.parse(text)
        except TabError:
            continue
        except SyntaxError:
            assert problems, text
        else:
            assert not problems, text
        assert all(1 <= problem.span.line <= problem.span.end_line <= text.count("\n") + 1 for problem in problems)
