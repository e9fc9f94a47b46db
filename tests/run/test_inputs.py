"""Made-up inputs must keep a kernel in range, whatever their size."""

import numpy as np
import pytest

from tests.interpreting import arguments_for, facts_of
from tests.support import ROOT
from tile_compiler.findings import Refusal
from tile_compiler.interpreter.execution import interpret
from tile_compiler.interpreter.tensors import bytes_of, repeated, to_array
from tile_lsp.run.checking import rehearse
from tile_lsp.run.doubts import open_order
from tile_lsp.run.inputs import Style
from tile_lsp.run.sampling import QUICK

PAGED = """
    @T.prim_func
    def main(
        pages: T.Tensor((50, 16), "float32"),
        table: T.Tensor((4, 10), "int32"),
        lengths: T.Tensor((4,), "int32"),
        cu_rows: T.Tensor((5,), "int32"),
        kinds: T.Tensor((4,), "int64"),
        out: T.Tensor((200, 16), "float32"),
    ):
        with T.Kernel(4, threads=32) as bx:
            total = T.alloc_fragment((16,), "float32")
            T.clear(total)
            T.device_assert(0 <= kinds[bx] < 3)
            for page in T.serial(lengths[bx]):
                for i in T.Parallel(16):
                    total[i] += pages[table[bx, page], i]
            for row in T.serial(cu_rows[bx], cu_rows[bx + 1]):
                T.copy(total, out[row, :])
"""


@pytest.mark.parametrize("seed", range(3))
def test_indices_lengths_and_boundaries_stay_in_range(seed):
    rehearsal = rehearse(facts_of(PAGED), {}, {}, seed, None)
    assert rehearsal.style is Style.NORMAL and not rehearsal.outcome.guarded
    made = {tensor.name: to_array(tensor, data, {}) for tensor, data in rehearsal.arguments.tensors.items()}
    assert len(np.unique(made["table"])) == 40 and made["lengths"].min() >= 5
    assert made["cu_rows"].tolist() == [0, 50, 100, 150, 200]


def test_a_large_tensor_is_read_through_its_period():
    facts = facts_of((ROOT / "examples/matmul.py").read_text(), M=40_000, N=128, K=256)
    short = arguments_for(facts)
    whole = short._replace(tensors={t: repeated(data, bytes_of(t, {})) for t, data in short.tensors.items()})
    assert sum(map(len, short.tensors.values())) < 1 << 20
    blocks = {facts.kernel.launches[0]: np.array([0, 77, 312])}
    (first,), (second,) = (interpret(facts, each, blocks=blocks).tensors.values() for each in (short, whole))
    assert first.any() and np.array_equal(first, second)


def test_the_interpreter_gives_up_when_a_gpu_is_waiting():
    assert isinstance(rehearse(facts_of(PAGED), {}, {}, 0, QUICK, patience=0).outcome, Refusal)


SCATTER = """
    @T.prim_func
    def main(x: T.Tensor((64,), "float32"), where: T.Tensor((64,), "int32"), out: T.Tensor((16,), "float32")):
        with T.Kernel(64, threads=32) as bx:
            if CONDITION:
                out[where[bx]] = x[bx]
"""


@pytest.mark.parametrize(("condition", "collides"), [("where[bx] >= 0", False), ("x[bx] < 9", True)])
def test_a_scatter_gets_one_index_for_each_place_if_it_can_skip_the_rest(condition, collides):
    facts = facts_of(SCATTER.replace("CONDITION", condition))
    rehearsal = rehearse(facts, {}, {}, 0, None)
    out = facts.kernel.params[2]
    assert np.all(to_array(out, rehearsal.outcome.tensors[out], {}))
    assert bool(open_order(facts.kernel, rehearsal.arguments, rehearsal.made_up, out)) == collides


def test_a_table_of_tokens_covers_a_ragged_batch_once():
    facts = facts_of("""
        @T.prim_func
        def main(offsets: T.Tensor((4,), "int32"), tokens: T.Tensor((100, 2), "int32"), out: T.Tensor((100,), "int32")):
            with T.Kernel(100, threads=1) as bx:
                piece = tokens[bx, 0]
                out[offsets[piece] + tokens[bx, 1]] = offsets[piece + 1]
    """)
    (out,) = rehearse(facts, {}, {}, 0, None).outcome.tensors.values()
    assert out.view(np.int32).tolist() == [33] * 33 + [66] * 33 + [100] * 34
