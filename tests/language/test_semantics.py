"""Meanings that are easy to get wrong, each pinned by a small kernel and its exact result.

The interpreter runs each one before and after lowering. With a GPU, real TileLang is held to the same results.
"""

import runpy
import shutil
import textwrap
from typing import NamedTuple

import numpy as np
import pytest

from tests.interpreting import assert_lowering_agrees, interpreted
from tests.support import IMPORTS, assert_marks

RAMP = np.arange(1, 65, dtype="float32")
SIGNED = np.array([-7, -4, -1, 0, 1, 4, 7, 9], "int32")
NAN, INF = np.nan, np.inf


class Meaning(NamedTuple):
    body: str
    x: np.ndarray
    y: np.ndarray
    """What the kernel makes of a `y` that starts as zeros."""
    before: str = ""

    @property
    def text(self):
        tensors = (
            f'{name}: T.Tensor({array.shape}, "{array.dtype}")' for name, array in zip("xy", self[1:3], strict=True)
        )
        body = textwrap.indent(textwrap.dedent(self.body).strip(), " " * 8)
        launch = "with T.Kernel(1, threads=32):\n        tx = T.get_thread_binding()"
        header = f"@T.prim_func\ndef kernel({', '.join(tensors)}):"
        return f"{IMPORTS}{self.before}\n{header}\n    {launch}\n{body}\n"


def each(formula, x, y, dtype=None):
    body = f"for i in T.Parallel({len(x)}):\n    y[i] = {formula}"
    return Meaning(body, x, np.asarray(y, dtype or x.dtype))


def alone(body, y, x=SIGNED, dtype=None, before=""):
    """Run by one thread."""
    guarded = "if tx == 0:\n" + textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return Meaning(guarded, x, np.asarray(y, dtype or x.dtype), before)


def reduced(call, x, y, dtype=None, start=0):
    y = np.asarray(y, dtype or x.dtype)
    body = f"""
        tile = T.alloc_fragment({x.shape}, "{x.dtype}")
        result = T.alloc_fragment({y.shape}, "{y.dtype}")
        T.copy(x, tile)
        T.fill(result, {start})
        {call}
        T.copy(result, y)"""
    return Meaning(body, x, y)


MEANINGS = {
    "a corner spans the last axes, even past their end": Meaning(
        'tile = T.alloc_shared((4, 8), "float32")\nT.copy(x[1, 0, 0], tile)\nT.copy(tile, y)',
        RAMP.reshape(4, 2, 8),
        np.pad(RAMP[16:32].reshape(2, 8), ((0, 2), (0, 0))),
    ),
    "regions pair up their axes longer than one": Meaning(
        'tile = T.alloc_shared((4, 8), "float32")\nT.copy(x[:, 1, :], tile)\nT.copy(tile, y[0, :, :])',
        RAMP.reshape(4, 2, 8),
        RAMP.reshape(4, 2, 8)[None, :, 1],
    ),
    "a copy ignores a slice's run-time end": Meaning(
        'tile = T.alloc_fragment((8,), "int32")\nT.copy(x[0 : x[5]], tile)\nT.copy(tile, y)', SIGNED, SIGNED
    ),
    "a copy converts, and truncates towards zero": Meaning(
        "T.copy(x, y)", np.array([-2.7, -0.5, 0.5, 2.7], "float32"), np.array([-2, 0, 0, 2], "int32")
    ),
    "points are single elements": alone("T.copy(x[1], y[2])", [0, 0, -4, 0]),
    "a fill of a point sets one element": Meaning("T.fill(y[1], 5)", SIGNED, np.array([0, 5, 0, 0], "int32")),
    "loads outside a tensor give zero": each("x[i + 6]", SIGNED, [7, 9, 0, 0, 0, 0, 0, 0]),
    "so do those at an index from memory": each("x[x[i]]", SIGNED, [0, 0, 0, -7, -4, 1, 9, 0]),
    "stores outside a tensor are dropped": Meaning(
        "for i in T.Parallel(4):\n    y[0, i + 2] = x[i]", SIGNED, np.array([[0, 0, -7, -4], [0, 0, 0, 0]], "int32")
    ),
    "a safe value replaces the zero": Meaning(
        'tile = T.alloc_shared((8,), "int32")\nT.annotate_safe_value({x: 5})\n'
        "T.copy(x[4], tile, disable_tma=True)\nT.copy(tile, y)",
        SIGNED,
        np.array([1, 4, 7, 9, 5, 5, 5, 5], "int32"),
    ),
    "a negative index counts from the end": alone("y[0] = x[-1]\ny[-1] = x[-3]", [9, 0, 4]),
    "one that only may be negative does not": each("x[i - 1]", SIGNED, [0, *SIGNED[:-1]]),
    "a slice can be named, and assigned as a vector": alone(
        "part = x[4:8]\nT.copy(part, y[0:4])\ny[4:8] = x[0:4]", np.roll(SIGNED, 4)
    ),
    "views share their bytes": Meaning(
        'tile = T.alloc_shared((8,), "int32")\nT.copy(x, tile)\nT.copy(T.view(tile, (4, 4), "int16"), y)',
        SIGNED,
        SIGNED.view("int16").reshape(4, 4),
    ),
    "a name is a snapshot": alone("y[0] = 1\nold = y[0]\ny[0] = 2\ny[1] = old", [2, 1]),
    "a variable is a cell": alone(
        'total = T.alloc_var("int32")\nfor i in T.serial(8):\n    if x[i] > 0:\n        total += x[i]\ny[0] = total',
        [21],
    ),
    "macros take scalars by value, unless by reference": alone(
        'a = T.alloc_var("int32", 1)\nb = T.alloc_var("int32", 1)\nbump(a, b)\ny[0] = a\ny[1] = b',
        [1, 2],
        before="@T.macro\ndef bump(value, reference: T.Ref):\n    value = value + 1\n    reference = value\n",
    ),
    "loops take a start, a stop and a step": alone(
        "for i in T.serial(7, 0, -3):\n    y[i] = 1\nfor i in T.Pipelined(2, 4):\n    y[i] = 2",
        [0, 1, 2, 2, 1, 0, 0, 1],
    ),
    "lists are unrolled": alone("for i, value in enumerate([5, 6]):\n    y[i] = value", [5, 6]),
    "conditions chain on the device": each(
        "1 if -4 <= x[i] < 7 and not (x[i] == 0 or x[i] == 1) else 2", SIGNED, [2, 1, 1, 2, 2, 1, 2, 2]
    ),
    "constants and dtypes are Python values": alone(
        'n = T.ceildiv(10, 4)\ny[0] = [4, 5, 6, 7][n]\ny[1] = 1 if T.float == "float32" else 2', [7, 1]
    ),
    "division rounds down": each("x[i] // 3 * 10 + x[i] % 3", SIGNED, SIGNED // 3 * 10 + SIGNED % 3),
    "also by a negative divisor": each("x[i] // -3 * 10 + x[i] % -3", SIGNED, SIGNED // -3 * 10 + SIGNED % -3),
    "truncdiv rounds to zero": each(
        "T.truncdiv(x[i], 3) * 10 + T.truncmod(x[i], 3)", SIGNED, [-21, -11, -1, 0, 1, 11, 21, 30]
    ),
    "ceildiv rounds up": each("T.ceildiv(x[i], 4)", SIGNED, -(-SIGNED // 4)),
    "a right shift keeps the sign": each("x[i] >> 1", SIGNED, SIGNED >> 1),
    "a float literal is float32": each("x[i] + 1.0", np.array([2048, 4096], "float16"), [2049, 4097], "float32"),
    "an int literal takes the float's dtype": each("x[i] + 1", np.array([2048, 8], "float16"), [2048, 9], "float32"),
    "a literal keeps its digits in float64": each("x[i] * 0.1", np.array([1, 3], "float64"), [0.1, 3 * 0.1]),
    "narrow integers widen to int32": each("x[i] + 200", np.array([100, 255], "uint8"), [300, 455], "int32"),
    "and wrap when stored": each("x[i] + 200", np.array([100, 255], "uint8"), [44, 199]),
    "but not before they are widened": each(
        'T.cast(x[i] - T.uint8(8), "float32")', np.array([3, 12, 0], "uint8"), [-5, 4, -8], "float32"
    ),
    "unsigned wins at equal width": each('T.cast(x[i], "uint32") > 8', SIGNED, [1, 1, 1, 0, 0, 0, 0, 1]),
    "a tie rounds to even": each("T.round(x[i])", np.array([0.5, 1.5, 2.5, -2.5], "float32"), [0, 2, 2, -2]),
    "so does a conversion": each("x[i]", np.array([2049, 2051, 7e4], "float32"), [2048, 2052, INF], "float16"),
    "fp8 saturates": each(
        'T.cast(x[i], "float8_e4m3fn")', np.array([1000, -1000, 17, 19], "float32"), [448, -448, 16, 20]
    ),
    "max and min pass over a NaN": each("T.max(x[i], 1.0) + T.min(2.0, x[i])", np.array([NAN, 3], "float32"), [3, 5]),
    "a statement runs in every thread, a parallel iteration in one": Meaning(
        "T.atomic_add(y[0], 1)\nfor i in T.Parallel(3):\n    T.atomic_add(y[1], 1)", SIGNED, np.array([32, 3], "int32")
    ),
    "a replicated fragment is added once": Meaning(
        'tile = T.alloc_fragment((2, 32), "float32")\nsums = T.alloc_fragment((2,), "float32")\n'
        "T.copy(x, tile)\nT.reduce_sum(tile, sums)\nfor i in T.Parallel(2):\n    T.atomic_add(y[i], sums[i])",
        RAMP.reshape(2, 32),
        RAMP.reshape(2, 32).sum(1),
    ),
    "a parallel loop may be ragged, and nested": Meaning(
        "for i in T.Parallel(5):\n    for j in T.Parallel(7):\n        y[i, j] = x[i * 7 + j]",
        RAMP,
        RAMP[:35].reshape(5, 7),
    ),
    "a reduction takes the last axis, and clears": reduced(
        "T.reduce_sum(tile, result)", RAMP.reshape(2, 32), [528, 1552], start=7
    ),
    "the old output counts once": reduced(
        "T.reduce_sum(tile, result, dim=1, clear=False)", RAMP.reshape(2, 32), [[535], [1559]], start=7
    ),
    "it accumulates in the output's dtype": reduced(
        "T.reduce_sum(tile, result)", np.full((2, 32), 4096, "float16"), [2**17, 2**17], "float32"
    ),
    "absmax keeps a larger old output": reduced(
        "T.reduce_absmax(tile, result, clear=False)", -RAMP.reshape(2, 32), [40, 64], start=40
    ),
    "a maximum passes over a NaN": reduced(
        "T.reduce_max(tile, result)", np.where(RAMP == 32, NAN, RAMP).astype("float16").reshape(2, 32), [31, 64]
    ),
    "unless it is to propagate": reduced(
        "T.reduce_max(tile, result, nan_propagate=True)",
        np.where(RAMP == 32, NAN, RAMP).astype("float16").reshape(2, 32),
        [NAN, 64],
    ),
    "a scan takes the first axis": Meaning(
        'tile = T.alloc_shared((8, 8), "float32")\nT.copy(x, tile)\nT.cumsum(tile, reverse=True)\nT.copy(tile, y)',
        RAMP.reshape(8, 8),
        RAMP.reshape(8, 8)[::-1].cumsum(0)[::-1],
    ),
    "a product adds to its output": Meaning(
        """
        a = T.alloc_shared((1, 16, 16), "float16")
        c = T.alloc_fragment((16, 16), "float32")
        T.copy(x, a[0, :, :])
        T.fill(c, 9)
        T.gemm(a, a, c, clear_accum=True)
        T.gemm(a, a, c, transpose_B=True)
        T.copy(c, y)""",
        (SQUARE := np.arange(256).reshape(16, 16) % 7).astype("float16"),
        (SQUARE @ SQUARE + SQUARE @ SQUARE.T).astype("float32"),
    ),
    "barriers for shared memory are inserted": Meaning(
        'tile = T.alloc_shared((32,), "float32")\ntile[tx] = x[tx]\ny[tx] = tile[31 - tx]', RAMP, RAMP[31::-1]
    ),
}


@pytest.mark.parametrize("name", MEANINGS)
def test_the_tile_code_gives_the_result(name):
    meaning = MEANINGS[name]
    result = interpreted(meaning.text, {"x": meaning.x, "y": np.zeros_like(meaning.y)})["y"]
    np.testing.assert_array_equal(result, meaning.y)


@pytest.mark.parametrize("name", MEANINGS)
def test_the_lowered_code_does_too(name):
    meaning = MEANINGS[name]
    assert_lowering_agrees(meaning.text, {"x": meaning.x, "y": np.zeros_like(meaning.y)}, target="sm_80")


@pytest.fixture(scope="module")
def torch():
    if not shutil.which("nvidia-smi"):
        pytest.skip("there is no GPU")
    return pytest.importorskip("torch")


@pytest.mark.oracle
@pytest.mark.parametrize("name", MEANINGS)
def test_and_so_does_tilelang(name, torch, tmp_path):
    import tilelang

    meaning = MEANINGS[name]
    (path := tmp_path / "kernel.py").write_text(meaning.text)
    x, y = (torch.from_numpy(array.copy()).cuda() for array in (meaning.x, np.zeros_like(meaning.y)))
    tilelang.compile(runpy.run_path(str(path))["kernel"])(x, y)
    np.testing.assert_array_equal(y.cpu().numpy(), meaning.y)


MISTAKES = {
    "a constant index gets no guard": "y[8] = 1  # expect: out-of-bounds",
    "nor does one into shared memory": (
        'tile = T.alloc_shared((4,), "int32")\nfor i in T.Parallel(8):\n    tile[i] = x[i]  # expect: out-of-bounds'
    ),
    "indices match the rank": "y[0, 0] = 1  # expect: rank-mismatch",
    "a name ends with its branch": "if tx == 0:\n    first = x[0]\ny[tx] = first  # expect: out-of-scope-variable",
    "a number rebound in a loop is no accumulator": (
        "total = 0\nfor i in T.serial(8):\n    total += x[i]\ny[tx] = total  # expect: out-of-scope-variable"
    ),
    "range is a device loop": "for i in range(2):\n    y[tx] = [1, 2][i]  # expect: runtime-value-in-python",
    "Python's min needs its values now": "y[tx] = min(x[tx], 1)  # expect: runtime-value-in-python",
    "integers have no true division": "y[tx] = x[tx] / 2  # expect: dtype-mismatch",
    "a parallel loop holds no tile operation": "for i in T.Parallel(8):\n    T.copy(x, y)  # expect: loop-nesting",
    "iterations do not take turns": "for i in T.Parallel(8):\n    y[0] = x[i]  # expect: parallel-race",
}


@pytest.mark.parametrize("name", MISTAKES)
def test_what_does_not_mean_what_it_seems_to_is_reported(name):
    assert_marks(Meaning(MISTAKES[name], SIGNED, SIGNED).text)
