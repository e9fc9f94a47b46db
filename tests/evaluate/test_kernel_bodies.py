"""What Python's statements mean inside a kernel."""

import textwrap

import pytest

from tests.support import assert_marks, check, compilation
from tile_compiler.ir.printer import show_block
from tile_compiler.ir.statements import For, Let, Store
from tile_compiler.ir.traverse import statements


def kernel(body, before=""):
    head = """
@T.prim_func
def kernel(x: T.Tensor((128, 8), "float32"), y: T.Tensor((128,), "float32"), n: T.int32):
    with T.Kernel(1, threads=128):
        t = T.get_thread_binding()
"""
    return textwrap.dedent(before) + head + textwrap.indent(textwrap.dedent(body).strip("\n"), " " * 8) + "\n"


def built(body, kind, before=""):
    specialisation = compilation(kernel(body, before)).specialisation
    assert specialisation.obstacle is None
    return [stmt for stmt in statements(specialisation.kernel.body) if type(stmt) is kind]


def test_range_is_a_device_loop_and_a_list_is_unrolled():
    body = "for i in range(8):\n    for k in [1.0, 2.0, 3.0]:\n        x[t, i] = k"
    assert len(built(body, For)) == 1
    assert [store.value.value for store in built(body, Store)] == [1.0, 2.0, 3.0]


def test_a_swap_reads_both_sides_first():
    body = "x[t, 0], x[t, 1] = x[t, 1], x[t, 0]"
    lets, stores = built(body, Let), built(body, Store)
    assert [let.value.indices[1].value for let in lets] == [1, 0]
    assert [store.value.name for store in stores] == [let.var.name for let in lets]


def test_a_provably_negative_index_counts_from_the_end():
    (store,) = built("x[t, -1] = x[t - 1, 0]", Store)
    assert store.indices[1].value == 7 and store.value.indices[0].lo == -1


def test_a_cell_is_stored_into_but_a_macro_takes_it_by_value():
    before = """
        @T.macro
        def by_value(v):
            v = 1.0
        @T.macro
        def by_reference(v: T.Ref):
            v = 2.0
    """
    body = "c = T.alloc_var('float32', init=0.0)\nby_value(c)\nby_reference(c)\nby_reference(y[t])\nc += 3.0\ny[t] = c"
    assert [store.buffer.name for store in built(body, Store, before)] == ["c", "c", "y", "c", "y"]


def test_a_named_corner_is_not_read():
    body = "tile = T.alloc_shared((128,), 'float32')\nT.clear(tile)\ncorner = y[0]\nT.copy(tile, corner)"
    assert built(body, Let) == []


def test_slices_assign_as_vectors():
    (store,) = built("x[t, 0:4] = x[t, 4:8]", Store)
    assert store.value.lanes == 4


def test_a_statement_in_a_macro_knows_its_call():
    (store,) = built("put(y, t)", Store, "@T.macro\ndef put(to, at):\n    to[at] = 1\n")
    assert (store.origin.span.line, [call.line for call in store.origin.calls]) == (5, [11])


@pytest.mark.parametrize(
    "body",
    [
        "y[t] = x[t, 0] if 0 < t < n and not t == 5 or t > 100 else 0",
        "v = x[t, 0]\nv = v + 1\nv *= 2\ny[t] = v",
        "if n > 0:\n    scale = 2\n    y[t] = scale\nelse:\n    scale = 3\n    y[t] = scale",
        "size = 1\nfor i in T.serial(8):\n    size = 4\n    x[t, i] = size\ny[t] = size",
        "if True:\n    v = x[t, 0]\ny[t] = v",
        "for i in T.serial(8):\n    x[t, i] = 0\nfor i in T.serial(4):\n    x[t, i] = 1",
        "k = T.alloc_var('int32', init=0)\nwhile k < 8:\n    if x[t, k] > 0:\n        break\n    k += 1\ny[t] = k",
        "y[t] = max(3, 4) + [1, 2][1]",
    ],
)
def test_valid(body):
    assert_marks(kernel(body))


@pytest.mark.parametrize(
    "body",
    [
        "if n > 0:\n    v = x[t, 0]\ny[t] = v  # expect: out-of-scope-variable",
        "v = x[t, 0]\nfor i in T.serial(8):\n    v += x[t, i]\ny[t] = v  # expect: out-of-scope-variable",
        "total = 0.0\nfor i in T.serial(8):\n    total += x[t, i]\ny[t] = total  # expect: out-of-scope-variable",
        "count = 0\nfor i in T.serial(8):\n    count += 1\ny[t] = count  # expect: out-of-scope-variable",
        "if n > 0:\n    sign = 1\nelse:\n    sign = -1\ny[t] = sign  # expect: out-of-scope-variable",
        "for i in T.serial(8):\n    x[t, i] = 0\ny[t] = i  # expect: out-of-scope-variable",
        "for i in range(2):\n    y[t] = [1.0, 2.0][i]  # expect: runtime-value-in-python",
        "y[t] = min(x[t, 0], 1.0)  # expect: runtime-value-in-python",
        "y[t] = int(x[t, 0])  # expect: runtime-value-in-python",
        "y[t] = x[t]  # expect: rank-mismatch",
        "x[t] += 1  # expect: rank-mismatch",
        "y[t] = t / 2  # expect: dtype-mismatch",
        "y[t] = scael  # expect: undefined-name",
        "y[t] = x[t, 0] ** 2  # expect: dtype-mismatch",
        "y[t] = x[t, 0] // 2  # expect: dtype-mismatch",
        "T.copy(x[0:128:2, 0], y[0:64])  # expect: bad-argument",
        "for i, j in T.Parallel(128):  # expect: bad-argument\n    y[i] = j",
        "for i in T.Parallel(128, 8):  # expect: bad-argument\n    x[i, 0] = 0",
        "for i in T.serial(8):\n    x[t, i] = 0\nelse:  # expect: syntax-error\n    y[t] = 0",
        "for v in y:  # expect: runtime-value-in-python\n    y[t] = v",
        "y[t] = sum(x[t, i] for i in T.serial(8))  # expect: runtime-value-in-python",
        "assert 1 > 2, 'no'  # expect: failed-assertion",
    ],
)
def test_one_mistake_gives_one_report(body):
    assert_marks(kernel(body))


def test_one_name_may_hold_all_the_variables_of_a_loop():
    assert_marks(kernel("for at in T.Parallel(128, 8):\n    x[at[0], at[1]] = 0"))


def test_a_missing_name_is_one_mistake_with_one_fix():
    body = "tiles = T.alloc_shared((128,), 'float32')\nT.clear(tiles)\nT.copy(y, tile)  # expect: undefined-name"
    (found,) = assert_marks(kernel(body + "\nT.copy(tile, y)", "import tilelang\nimport tilelang.language as T"))
    assert len(found.related) == 1 and [edit.text for edit in found.fix.edits] == ["tiles", "tiles"]


def test_a_misspelt_keyword_is_renamed():
    (found,) = assert_marks(kernel("T.copy(x[:, 0], y, coalesce_width=4)  # expect: bad-argument"))
    (edit,) = found.fix.edits
    assert (edit.text, edit.span.end_column - edit.span.column) == ("coalesced_width", len("coalesce_width"))


@pytest.mark.parametrize("written", ["'fp16'", "kind"])
def test_a_fix_does_not_put_a_literal_in_place_of_a_name(written):
    (found,) = assert_marks(kernel(f"y[t] = T.cast(1, {written})  # expect: unknown-dtype", "kind = 'fp16'"))
    (edit,) = found.fix.edits
    assert edit.span.end_column - edit.span.column == len("'fp16'")
    assert (edit.span == found.span) == (written != "kind")


def test_a_plain_helper_cannot_branch_on_a_device_value():
    helper = "def relu(v):\n    return v if v > 0 else 0  # expect: runtime-value-in-python\n"
    assert_marks(kernel("y[t] = relu(x[t, 0])", helper))


@pytest.mark.parametrize(
    "broken",
    [
        "T.copy(x[0, 0], tile  # expect: syntax-error",
        "v = tile[  # expect: syntax-error\ny[t] = v",
        "for i in T.Parallel(128  # expect: syntax-error\n    tile[i] = 0",
        "if n >:  # expect: syntax-error\n    T.clear(tile)\nelse:\n    T.fill(tile, 1)",
    ],
)
def test_the_rest_of_a_half_typed_kernel_is_checked(broken):
    rest = "T.copy(tile, y)\nx[t] = 0  # expect: rank-mismatch"
    assert_marks(kernel(f"tile = T.alloc_shared((128,), 'float32')\n{broken}\n{rest}"))


def test_a_half_typed_signature_keeps_the_kernel():
    assert_marks("""
        @T.prim_func
        def kernel(
            x: T.Tensor((128,), "float32"),
            y: T.Tensor((128,), "float32") +,  # expect: syntax-error
        ):
            with T.Kernel(1, threads=128):
                y[0] = x[0, 0]  # expect: rank-mismatch
    """)


def test_an_unknown_call_may_write_what_it_is_given():
    text = kernel("tile = T.alloc_shared((128,), 'float32')\nother.load(tile)\nT.copy(tile, y)", "import other\n")
    report = check(text)
    (only,) = report.kernels[0].compilations
    assert not report.findings and "`other` was not found" in str(only.specialisation.obstacle)
    assert "tile" in show_block(only.specialisation.kernel.body)
