"""A sample of the blocks must settle what it stores, or it could not be compared with a whole launch."""

import numpy as np

from tests.interpreting import facts_of
from tile_lsp.run.checking import check_result, rehearse

SPLIT = """
    @T.prim_func
    def main(x: T.Tensor((40, 6, 128)), rows: T.Tensor((40, 128)), all: T.Tensor((128,))):
        with T.Kernel(40, 6) as (row, part):
            for i in T.Parallel(128):
                T.atomic_add(rows[row, i], x[row, part, i])
                T.atomic_add(all[i], x[row, part, i])
"""


def test_blocks_that_add_to_the_same_elements_are_sampled_together(monkeypatch):
    monkeypatch.setattr("tile_lsp.run.sampling._INDIVISIBLE", 100_000)
    facts = facts_of(SPLIT)
    whole, sample = (rehearse(facts, {}, {}, 0, budget) for budget in (None, 1))
    check = check_result(facts, sample, lambda tensor, _: whole.outcome.tensors[tensor])
    assert check.status == "passed" and check.detail.endswith("(6 of 240 blocks); `all` not checked")
    assert check_result(facts, sample, lambda t, _: np.zeros_like(whole.outcome.tensors[t])).status == "failed"


def test_a_sample_that_stores_nothing_is_followed_by_a_larger_one():
    facts = facts_of("""
        @T.prim_func
        def main(out: T.Tensor((100,), "int32")):
            with T.Kernel(100, threads=1) as bx:
                if bx > 0 and bx < 99:
                    out[bx] = bx
    """)
    (stored,) = rehearse(facts, {}, {}, 0, 1).outcome.stored.values()
    assert 0 < stored.size < 98
