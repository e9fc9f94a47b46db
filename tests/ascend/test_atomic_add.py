"""A 2-D tile of UB added into a slice of a 4-D tensor, whose start depends on the vector core."""

import numpy as np
import pytest

from tests.ascend.support import a2, modelled
from tests.support import ROOT, assert_marks, generated

BACKWARD = (ROOT / "examples/ascend_linear_attention.py").read_text()
SHAPES = [(1, 128, 8, 64), (2, 1024, 16, 128), (8, 1024, 32, 128)]


def adding(shape, rows, columns, left=0):
    batch, length, heads, _ = shape
    chunks = -(-length // (2 * rows))
    body = f"""
    with T.Kernel({batch * heads * chunks}, is_npu=True) as (cid, vid):
        b = cid // {heads * chunks}
        h = cid // {chunks} % {heads}
        top = cid % {chunks} * {2 * rows} + vid * {rows}
        tile = T.alloc_ub(({rows}, {columns}), "float32")
        with T.Scope("V"):
            T.copy(Part[vid, :, :], tile)
            T.tile.atomic_add(dQ[b, top : top + {rows}, h, {left} : {left + columns}], tile)
    """
    return a2(body, Part=f'(2, {rows}, {columns}), "float32"', dQ=f'{shape}, "float32"')


@pytest.mark.parametrize(
    ("shape", "rows", "columns", "left", "last_store"),
    [
        (SHAPES[0], 32, 64, 0, (49600, 32, 256, 0, 1792)),
        (SHAPES[1], 32, 128, 0, (4130688, 32, 512, 0, 7680)),
        (SHAPES[2], 32, 128, 0, (33427328, 32, 512, 0, 15872)),
        ((1, 100, 8, 64), 32, 64, 0, (49600, 4, 256, 0, 1792)),
        ((1, 128, 8, 69), 32, 64, 64, (53539, 32, 20, 7, 2188)),
        ((1, 128, 8, 64), 64, 32, 32, (33248, 64, 128, 0, 1920)),
    ],
    ids=["small", "medium", "large", "row-tail", "column-tail", "taller-than-wide"],
)
def test_offset_and_dma_fields(model, shape, rows, columns, left, last_store):
    """The offset, then blockCount, blockLen, srcStride in 32-byte blocks and dstStride in bytes."""
    part = np.random.default_rng(0).standard_normal((2, rows, columns), np.float32)
    tensors, stores = modelled(model, adding(shape, rows, columns, left), {"Part": part}, trace=True)
    assert max(stores)[3:] == last_store

    head = np.zeros((shape[1], shape[3]), np.float32)
    head[:, left : left + columns] = np.resize(part, (shape[1], columns))[:, : shape[3] - left]
    assert (tensors["dQ"] == head[None, :, None, :]).all()


def test_it_adds_to_what_is_there_and_then_stores_plainly(model):
    body = """
    tile = T.alloc_ub((32, 128), "float32")
    T.copy(X[vid * 32, 0], tile)
    T.tile.atomic_add(Y[0:32, :], tile)
    T.copy(tile, Z[vid * 32, 0])
    """
    x, y, z = np.random.default_rng(0).integers(0, 99, (3, 256, 128)).astype(np.float32)
    tensors, _ = modelled(model, a2(body, Z='(256, 128), "float32"'), {"X": x, "Y": y, "Z": z})
    np.testing.assert_array_equal(tensors["Y"][:32], y[:32] + x[:32] + x[32:64])
    np.testing.assert_array_equal(tensors["Z"][:64], x[:64])


@pytest.mark.parametrize(
    ("written", "rule"),
    [
        ("dQ[b, top : top + 64, h, 0 : 64]", "element-count-mismatch"),
        ("dQ[b, top : top + 16, h, 0 : 64]", "element-count-mismatch"),
        ("dQ[b, top : top + 32, h, 0 : 32]", "element-count-mismatch"),
        ("dQ[b, top : top + 32, 0 : 64]", "rank-mismatch"),
    ],
)
def test_a_slice_of_another_size_is_an_error(written, rule):
    text = adding(SHAPES[0], 32, 64)
    assert_marks(text.replace("dQ[b, top : top + 32, h, 0 : 64], tile)", f"{written}, tile)  # expect: {rule}"))


def test_the_hover_note_gives_rows_bytes_and_pitch():
    notes = generated(adding(SHAPES[0], 32, 64)).notes.values()
    assert "atomic DMA on MTE3: 32 rows of 256 bytes, 512 elements apart in the tensor" in notes


def backward(model, shape, heads, blocks=None):
    """Checks the given heads against NumPy. The inputs of the others are zeros."""
    generator, length = np.random.default_rng(1), shape[1]
    given = {name: np.zeros(shape, np.float16) for name in ("Q", "K", "V", "dO")}
    for tensor in given.values():
        for b, h in heads:
            tensor[b, :, h] = generator.standard_normal((length, shape[3])) / 4
    given["Causal"] = np.tri(64, dtype=np.float32)
    tensors, stores = modelled(
        model, BACKWARD, given, blocks=blocks, trace=True, **dict(zip("BSHD", shape, strict=True))
    )
    for b, h in heads:
        q, k, v, d_out = (given[name][b, :, h].astype(np.float32) for name in ("Q", "K", "V", "dO"))
        d_scores = np.tril(d_out @ v.T)
        for name, expected in (("dQ", d_scores @ k), ("dK", d_scores.T @ q), ("dV", np.tril(q @ k.T).T @ d_out)):
            np.testing.assert_allclose(tensors[name][b, :, h], expected, atol=1e-3 * np.abs(expected).max())
    assert np.count_nonzero(tensors["dQ"]) == sum(np.count_nonzero(tensors["dQ"][b, :, h]) for b, h in heads)
    return max(store for store in stores if store.tensor == list(tensors).index("dQ"))[3:]


def test_linear_attention_backward_matches_numpy(model):
    assert backward(model, SHAPES[0], [(0, h) for h in range(8)]) == (49600, 32, 256, 0, 1792)


@pytest.mark.parametrize(
    ("shape", "last_store"), [(SHAPES[1], (4130688, 32, 512, 0, 7680)), (SHAPES[2], (33427328, 32, 512, 0, 15872))]
)
def test_linear_attention_backward_at_full_size(model, shape, last_store):
    """The first and last heads, each of which has four blocks."""
    batch, _, heads, _ = shape
    blocks = [*range(4), *range(4 * batch * heads - 4, 4 * batch * heads)]
    assert backward(model, shape, [(0, 0), (batch - 1, heads - 1)], blocks) == last_store
