"""The model has to notice wrong code, or agreeing with it would mean nothing."""

import re

import numpy as np
import pytest

from tests.ascend.cpu_model import ModelError
from tests.ascend.support import a2, a950, modelled

X = np.random.default_rng(0).integers(-4, 5, (256, 128)).astype(np.float32)
GIVEN = {"X": X, "A": X.astype(np.float16), "B": X[::-1].astype(np.float16)}
PRODUCT = X[:64, :64] @ X[::-1][:64, :64].T

VECTOR = a2("""
    tile = T.alloc_ub((32, 64), "float32")
    T.copy(X[vid * 32 : vid * 32 + 32, 0:40], tile, pad_value=0.0)
    T.tile.mul(tile, tile, 2.0)
    T.tile.atomic_add(Y[vid * 32 : vid * 32 + 32, 0:64], tile)
""")
MIXED = a2(
    """
    a = T.alloc_L1((64, 64), "float16")
    b = T.alloc_L1((64, 64), "float16")
    sums = T.alloc_L0C((64, 64), "float32")
    tile = T.alloc_ub((32, 64), "float32")
    T.copy(A[0, 0], a)
    T.copy(B[0, 0], b)
    T.gemm_v0(a, b, sums, transpose_B=True, init=True)
    T.copy(sums, workspace)
    T.copy(workspace[vid * 32, 0], tile)
    T.copy(tile, Y[vid * 32, 0])
    """,
    "sync cores cross",
    workspace='(64, 64), "float32"',
)
NEWER = a950("""
    tile = T.alloc_shared((64, 64), "float32")
    T.copy(X[0, 0], tile)
    with T.SimtVF(threads=128):
        for i, j in T.Parallel(64, 64):
            tile[i, j] = tile[i, j] * 2
    T.copy(tile, Y[0, 0])
""")
RESULTS = {VECTOR: np.pad(2 * X[:64, :40], ((0, 0), (0, 24))), MIXED: PRODUCT, NEWER: 2 * X[:64, :64]}

WRONG_VALUES = None
FAULTS = {
    "pitch for gap": (VECTOR, r"\(32, 256, 0, 256, 0\)", "(32, 256, 0, 512, 0)", WRONG_VALUES),
    "bytes for blocks": (VECTOR, r"\(32, 160, 352, 3, 0\)", "(32, 160, 352, 96, 0)", "past the end"),
    "rows and columns swapped": (VECTOR, r"\(32, 256, 0, 256, 0\)", "(64, 128, 0, 384, 0)", WRONG_VALUES),
    "too many rows": (VECTOR, r"\(32, 160,", "(4096, 160,", "blockCount is out of range"),
    "past the tensor": (VECTOR, r"Y\[vid", "Y[30000 + vid", "outside every global tensor"),
    "padding left out": (VECTOR, r"AscendC::Duplicate.*", "", WRONG_VALUES),
    "load not awaited": (VECTOR, r".*MTE2_V.*", "", "pipe V reads UB that pipe MTE2 may still write"),
    "fill not awaited": (VECTOR, r".*V_MTE2.*", "", "pipe MTE2 writes UB that pipe V may still write"),
    "flag never set": (VECTOR, r"AscendC::SetFlag<\S*V_MTE3>\(0\);", "", "deadlock"),
    "atomic mode left on": (VECTOR, r"AscendC::SetAtomicNone\(\);", "", "atomic mode left on"),
    "misaligned operand": (VECTOR, r"Muls\(tile, tile, 2.0f, 2048", "Muls(tile[1], tile[1], 2.0f, 8", "not aligned"),
    "past the capacity": (VECTOR, r"VECCALC, 0,", "VECCALC, 190016,", "past the capacity"),
    "no such type": (VECTOR, r"Muls\(tile, tile, 2.0f", "Muls(tile, tile, half(2.0f)", "error"),
    "cross-core wait dropped": (MIXED, r"AscendC::CrossCoreWaitFlag.*", "", "of another core may still write"),
    "cross-core set dropped": (MIXED, r"AscendC::CrossCoreSetFlag.*", "", "deadlock"),
    "wrong core": (MIXED, r"ASCEND_IS_AIC", "ASCEND_IS_AIV", "does not have"),
    "accumulator not cleared": (MIXED, r"false, true\)\);", "false, false));", WRONG_VALUES),
    "fractals not transposed": (MIXED, r", 3, false, 0\)", ", 3, true, 0)", WRONG_VALUES),
    "950: gap for pitch": (NEWER, r"\(4\), 512, 256\)", "(4), 256, 256)", WRONG_VALUES),
    "950: function not awaited": (NEWER, r".*PIPE_V, PIPE_MTE3.*", "", "pipe MTE3 reads UB that pipe V"),
}


@pytest.mark.parametrize("kernel", RESULTS, ids=["vector", "mixed", "950"])
def test_the_unchanged_code_is_right(model, kernel):
    np.testing.assert_array_equal(modelled(model, kernel, GIVEN)[0]["Y"][:64, :64], RESULTS[kernel])


@pytest.mark.parametrize(("kernel", "pattern", "replacement", "message"), FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_is_noticed(model, kernel, pattern, replacement, message):
    def plant(text):
        changed, count = re.subn(pattern, replacement, text)
        assert count, text
        return changed

    if message is WRONG_VALUES:
        assert not np.array_equal(modelled(model, kernel, GIVEN, change=plant)[0]["Y"][:64, :64], RESULTS[kernel])
    else:
        with pytest.raises(ModelError, match=message):
            modelled(model, kernel, GIVEN, change=plant)
