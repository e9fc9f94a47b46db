"""Generated AscendC, run on the CPU model, against the interpreter."""

import random
import textwrap

import numpy as np
import pytest

from tests.ascend.support import a2, a950, assert_matches_interpreter, modelled
from tests.support import compilation
from tile_compiler.lowering import lower

TILES = """a = T.alloc_ub((32, 128), "float32")
b = T.alloc_ub((32, 128), "float32")
c = T.alloc_ub((32, 128), "float32")
m = T.alloc_ub((32,), "float32")
T.copy(X[vid * 32, 0], a)
T.copy(X[128 + vid * 32, 0], b)
T.reduce_max(b, m, dim=-1)
"""
EACH = "for i, j in T.Parallel(32, 128):\n    "
VECTOR = {
    "Add Muls Max Exp Div": """
        T.tile.add(c, a, b)
        T.tile.mul(c, c, 0.5)
        T.tile.max(c, c, a)
        T.tile.exp(b, b)
        T.tile.div(c, c, b)
    """,
    "Axpy LeakyRelu Sin": "T.tile.axpy(a, b, 3.0)\nT.tile.leaky_relu(a, a, 0.1)\nT.tile.sin(c, a)",
    "Exp Div": "T.tile.sigmoid(c, a)\nT.tile.silu(c, c)",
    "Exp Ln SetValue": "T.tile.sigmoid(a[0, 0:1], b[0, 0:1])\n" + EACH + "c[i, j] = T.log(T.exp(a[i, j // 2]) + 1)",
    "Broadcast Sub": "T.tile.broadcast(c, m)\nT.tile.sub(c, b, c)\nT.tile.broadcast(b, a[3, :])\nT.tile.add(c, c, b)",
    "ReduceSum ReduceMin": """
        T.copy(a, c)
        T.reduce_sum(a, m, dim=-1, clear=False)
        T.reduce_min(b, c[0, :], dim=0)
        T.copy(m, c[1, 0:32])
    """,
    "Cast": """
        h = T.alloc_ub((32, 128), "int16")
        T.tile.cast(h, a, "CAST_FLOOR", 4096)
        T.tile.cast(c, h, "CAST_NONE", 4096)
    """,
    "Compare Select": """
        k = T.alloc_ub((512,), "uint8")
        T.tile.compare(k, a, b, "GT")
        T.tile.select(c, k, a, 0.0, "VSEL_TENSOR_SCALAR_MODE")
    """,
    "Sort GatherMask": """
        T.copy(a, c)
        T.tile.sort(b[0:2, :], a[0, :], 100)
        T.tile.gather_mask(c[0, :], b[0:2, :], "P1010")
        T.tile.topk(c[1, :], a[1, :], 8, 128)
    """,
    "Adds Exp Muls": EACH + "c[i, j] = T.exp(a[i, j] - m[i]) * 2 + b[0, j]",
    "SetValue": EACH + "c[i, j] = T.if_then_else(j < i, a[i, 127 - j], b[i, j])",
    "Exp DataCopyPad": "T.copy(a, c)\n" + EACH + "Z[vid * 32 + i, j] = T.exp(b[i, j])",
    "DataCopyPad": EACH + "c[i, j] = X[i + 7, j]",
    "GetValue": "T.copy(X[vid * 32, vid * 5 - 3], c)",
    "printf DumpTensor": 'T.copy(a, c)\nT.printf("%d", vid)\nT.dump_tensor(c, 1, 8)',
}


@pytest.mark.parametrize(("calls", "body"), VECTOR.items(), ids=VECTOR)
def test_vector_code(model, calls, body):
    text = a2(f"{TILES}{textwrap.dedent(body)}\nT.copy(c, Y[vid * 32, 0])", Z='(64, 128), "float32"')
    code = assert_matches_interpreter(model, text).text
    assert all(call in code for call in calls.split()), code
    assert ("SetValue" in code) == ("Value" in calls), code


def test_sorting_means_what_numpy_does(model):
    x = np.random.default_rng(0).permutation(256 * 128).reshape(256, 128).astype(np.float32)
    body = "T.tile.topk(c[0, :], a[0, :], 8, 100)\nT.copy(c[0, 0:16], Y[vid, 0:16])"
    pairs, order = modelled(model, a2(TILES + body), {"X": x})[0]["Y"][0, :16], np.argsort(-x[0, :100])[:8]
    np.testing.assert_array_equal(pairs.reshape(8, 2).T, [x[0, order], order])


@pytest.mark.parametrize("seed", range(6))
def test_any_slice_moves_as_numpy_slices_it(model, seed):
    """Up to three spanned axes anywhere in a 4-D tensor, overhanging it or not, on both generations."""
    draw, newer = random.Random(seed), seed % 2
    x = np.arange(5 * 9 * 7 * 44, dtype=np.float32).reshape(5, 9, 7, 44)
    expected, lines = np.zeros((8, *x.shape), np.float32), []
    for number in range(8):
        spanned = sorted([*draw.sample(range(3), draw.randint(0, 2)), 3])
        extents = [draw.choice([8, 16, 48]) if axis == 3 else draw.randint(2, 6) for axis in spanned]
        starts = [draw.randrange(size) for size in x.shape]
        ends = [start + dict(zip(spanned, extents, strict=True)).get(axis, 1) for axis, start in enumerate(starts)]
        place = ", ".join(f"{start} + zero : {end} + zero" for start, end in zip(starts, ends, strict=True))
        lines += [
            f'tile{number} = T.alloc_{"shared" if newer else "ub"}({tuple(extents)}, "float32")',
            f"T.copy(X[{place}], tile{number})",
            f"T.copy(tile{number}, Y[{number}, {place}])",
        ]
        expected[number][*map(slice, starts, ends)] = x[*map(slice, starts, ends)]
    tensors = {"X": f'{x.shape}, "float32"', "Y": f'{expected.shape}, "float32"', "Zero": '(1,), "int32"'}
    text = (a950 if newer else a2)("\n".join(["zero = Zero[0]", *lines]), **tensors)
    np.testing.assert_array_equal(modelled(model, text, {"X": x, "Zero": np.zeros(1, np.int32)})[0]["Y"], expected)


@pytest.mark.parametrize("seed", range(8))
def test_any_product_is_numpys(model, seed):
    """Ragged sizes, with every transpose."""
    draw, turn_a, turn_b = random.Random(seed), seed & 1, seed >> 1 & 1
    dtype, total = draw.choice([("float16", "float32"), ("bfloat16", "float32"), ("int8", "int32")])
    tile_m, tile_n, tile_k = (32 * draw.randint(1, 4) for _ in range(3))
    m, n, k = (draw.randint(1, 2 * tile) for tile in (tile_m, tile_n, tile_k))
    a, b = (np.random.default_rng(seed).integers(-3, 4, shape) for shape in ((m, k), (k, n)))
    first, second = 1 - 2 * turn_a, 1 - 2 * turn_b
    body = f"""
    with T.Kernel(4, is_npu=True) as (cid, _):
        a = T.alloc_L1({(tile_m, tile_k)[::first]}, "{dtype}")
        b = T.alloc_L1({(tile_k, tile_n)[::second]}, "{dtype}")
        sums = T.alloc_L0C(({tile_m}, {tile_n}), "{total}")
        top, left = cid // 2 * {tile_m}, cid % 2 * {tile_n}
        for step in T.serial(2):
            T.copy(A[{", ".join(["top", f"step * {tile_k}"][::first])}], a)
            T.copy(B[{", ".join([f"step * {tile_k}", "left"][::second])}], b)
            T.gemm_v0(a, b, sums, {bool(turn_a)}, {bool(turn_b)}, init=(step == 0))
        T.copy(sums, Y[top, left])
    """
    given = {"A": a.T if turn_a else a, "B": b.T if turn_b else b}
    tensors = {name: f'{array.shape}, "{dtype}"' for name, array in given.items()}
    text = a2(body, "sync" * (seed < 4), Y=f'({m}, {n}), "{total}"', **tensors)
    np.testing.assert_array_equal(modelled(model, text, given)[0]["Y"], a @ b)


@pytest.mark.parametrize("seed", range(6))
def test_automatic_sync_and_shared_bytes_keep_any_program_right(model, seed):
    """Eight tiles of 32 KiB have to share UB, in loops and branches that differ between the cores."""
    draw = random.Random(seed)

    def block(depth, ready, unused):
        lines, ready = [], list(ready)
        for _ in range(draw.randint(2, 3)):
            kind = draw.randrange(5 if depth else 3) if ready else 0
            if kind == 0 and unused:
                ready = [*ready[-1:], unused.pop()]
                lines.append(f"T.copy(X[{draw.randrange(128)} + vid, 0], {ready[-1]})")
            elif kind <= 1 and ready:
                lines.append(f"T.tile.{draw.choice(['add', 'max'])}({', '.join(draw.choices(ready, k=3))})")
            elif kind > 2:
                header = f"for i{depth} in T.serial(2):" if kind == 3 else f"if vid == {draw.randrange(2)}:"
                lines += [header, *(f"    {line}" for line in block(depth - 1, ready[-1:], unused))]
            lines += [f"T.tile.atomic_add(Y[{64 * draw.randrange(4)}, 0], {draw.choice(ready)})"] * bool(ready)
        return lines

    names, lines = [f"_t{n}" for n in range(8)], []
    unused = list(names)
    while unused:
        lines += block(2, [], unused)
    tiles = [f'{name} = T.alloc_ub((64, 128), "float32")' for name in names]
    code = assert_matches_interpreter(model, a2("\n".join(tiles + lines), "sync planning"))
    assert len({place.offset for place in code.placements.values()}) < 8


SOFTMAX_OF_PRODUCT = """
with T.Kernel(2, threads=2, is_npu=True) as cid:
    a = T.alloc_shared((128, 128), "float16")
    b = T.alloc_shared((256, 128), "float16")
    sums = T.alloc_fragment((128, 256), "float32")
    scores = T.alloc_shared((128, 256), "float32")
    narrow = T.alloc_shared((128, 256), "float16")
    weights = T.alloc_shared((128, 256), "float16")
    out = T.alloc_fragment((128, 128), "float32")
    top = T.alloc_shared((128,), "float32")
    bias = T.alloc_shared((256,), "float32")
    T.copy(A[cid * 128, 0], a)
    T.copy(B, b)
    T.gemm_v0(a, b, sums, transpose_B=True, init=True)
    T.copy(sums, scores)
    T.copy(Bias, bias)
    T.reduce_max(scores, top, dim=-1)
    for i, j in T.Parallel(128, 256):
        scores[i, j] = T.exp((scores[i, j] - top[i]) / 16) + bias[j]
    T.copy(scores, narrow)
    T.copy(narrow, weights)
    T.gemm_v0(weights, b, out, init=True)
    T.copy(out, Y[cid * 128, 0])
"""


def test_the_compiler_splits_cores_and_rows(model):
    """Whole, the tiles would not fit into one UB."""
    text = a2(SOFTMAX_OF_PRODUCT, "sync cores cross planning", Bias='(256,), "float32"')
    code = assert_matches_interpreter(model, text)
    sizes = {buffer.name: place.bytes for buffer, place in code.placements.items()}
    assert (sizes["scores"], sizes["top"], sizes["bias"]) == (65536, 256, 1024)


def test_rows_that_depend_on_each_other_stay_on_one_core(model):
    body = """
    with T.Kernel(1, threads=2, is_npu=True) as cid:
        a = T.alloc_shared((64, 128), "float32")
        T.copy(X[0, 0], a)
        for i in T.serial(1, 64):
            T.tile.add(a[i, :], a[i, :], a[i - 1, :])
        T.copy(a, Y[0, 0])
    """
    assert "vid" not in assert_matches_interpreter(model, a2(body)).text


def test_an_index_outside_its_table_reads_as_zero(model):
    body = """
    a = T.alloc_ub((128,), "float32")
    T.copy(X[Pages[Picks[vid]], :], a)
    T.copy(a, Y[vid, :])
    """
    x = np.arange(256 * 128, dtype=np.float32).reshape(256, 128)
    given = {"X": x, "Pages": np.array([9, 7], np.int32), "Picks": np.array([1, 5000], np.int32)}
    text = a2(body, Pages='(2,), "int32"', Picks='(2,), "int32"')
    np.testing.assert_array_equal(modelled(model, text, given)[0]["Y"][:2], x[[7, 0]])


def test_dynamic_sizes(model):
    body = """
    with T.Kernel(T.ceildiv(n, 128), is_npu=True) as (cid, vid):
        a = T.alloc_ub((64,), "float32")
        T.copy(X[cid * 128 + vid * 64], a)
        T.tile.mul(a, a, 2.0)
        T.copy(a, Y[cid * 128 + vid * 64])
    """
    text = a2(body, X='(n,), "float32"', Y='(n,), "float32"').replace(
        "def make():", 'def make():\n    n = T.symbolic("n")'
    )
    x = np.arange(300, dtype=np.float32)
    np.testing.assert_array_equal(modelled(model, text, {"X": x})[0]["Y"], 2 * x)


def test_what_cannot_be_lowered_is_named_and_still_checked():
    text = a2(TILES + "T.tile.block_reduce_max(c, a, 1, 64, 1, 1, 8)")
    line = text.splitlines().index(" " * 12 + "T.tile.block_reduce_max(c, a, 1, 64, 1, 1, 8)") + 1
    assert lower(compilation(text))[:2] == ("checked", f"line {line}: `T.tile.block_reduce_max` is not supported")
