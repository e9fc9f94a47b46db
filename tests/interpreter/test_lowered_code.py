"""Generated kernels must mean the same after lowering, and the comparison must notice when they do not."""

import dataclasses
import os

import pytest

from benchmarks.generated_kernels import generated_kernel
from tests.interpreting import assert_lowering_agrees, facts_of
from tests.support import ROOT
from tile_compiler.cuda.compile import lower_to_threads
from tile_compiler.cuda.instructions import AsyncCopy, LoadMatrix
from tile_compiler.interpreter.frame import Fault
from tile_compiler.ir.expr import TRUE, index
from tile_compiler.ir.traverse import map_blocks
from tile_compiler.ops.async_group import WaitGroup
from tile_compiler.ops.barrier import Barrier

SEEDS = int(os.environ.get("TILE_LINT_GENERATED_KERNELS", "120"))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_generated_kernel_agrees_with_its_lowering(seed):
    text, target = generated_kernel(seed)
    print(target, text, sep="\n")
    assert_lowering_agrees(text, target=target, seed=seed)


def sabotaged(kind, change):
    """A ragged, pipelined GEMM, in whose lowered code every statement of one kind is changed."""
    text = (ROOT / "examples/matmul.py").read_text()
    facts = facts_of(text, target="sm_80", M=56, N=64, K=160, tile_m=64, tile_n=64)
    kernel = facts.of(lower_to_threads).kernel

    def rewrite(block):
        changed = (change(stmt) if isinstance(stmt, kind) else map_blocks(stmt, rewrite) for stmt in block)
        return tuple(filter(None, changed))

    kernel.body = rewrite(kernel.body)
    return facts


def shifted(region, by):
    return region._replace(starts=(region.starts[0] + by,))


@pytest.mark.parametrize(
    ("kind", "change", "complaint"),
    [
        (Barrier, lambda _: None, "race on"),
        (WaitGroup, lambda wait: dataclasses.replace(wait, pending=index(9)), "is nan"),
        (AsyncCopy, lambda copy: dataclasses.replace(copy, valid=TRUE), "out of range"),
        (AsyncCopy, lambda copy: dataclasses.replace(copy, source=shifted(copy.source, 1)), "misaligned|out of range"),
        (LoadMatrix, lambda load: dataclasses.replace(load, transposed=not load.transposed), "values of .* differ"),
    ],
)
def test_a_wrong_lowering_is_caught(kind, change, complaint):
    assert_lowering_agrees(sabotaged(kind, lambda stmt: stmt))
    with pytest.raises((Fault, AssertionError), match=complaint):
        assert_lowering_agrees(sabotaged(kind, change))
