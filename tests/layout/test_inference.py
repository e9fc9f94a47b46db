"""The layouts that the back end gets: complete, wide, and free of needless copies and bank conflicts."""

import random
from collections import Counter

import pytest

from benchmarks import layout_programs
from tests.rules.neighbours import kernel
from tests.support import compilation, generated
from tile_compiler.layout.inference import infer_layouts, inferences
from tile_compiler.layout.memory import Swizzle
from tile_compiler.layout.witnesses import find_stray

EPILOGUE = """
s = T.alloc_shared((64, 64), "float16")
staged = T.alloc_shared((64, {columns}), "{kind}")
w = T.alloc_shared((64, {columns}), "float16")
acc = T.alloc_fragment((64, {columns}), "float32")
T.copy(H[0, 0], s)
T.copy(H[64, 0], w)
T.gemm(s, w, acc, clear_accum=True)
T.copy(acc, staged)
T.copy(staged, Y[0, 0])
"""


def layouts_of(body, **options):
    (layouts,) = compilation(kernel(body), **options).facts.of(infer_layouts).values()
    return layouts


def named(buffers, name):
    return next(buffer for buffer in buffers if buffer.name == name)


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("columns", [32, 64, 96, 128])
def test_an_accumulator_reaches_shared_memory_without_bank_conflicts(columns, target):
    layouts = layouts_of(EPILOGUE.format(columns=columns, kind="float16"), target=target)
    staged, held = named(layouts.memory, "staged"), layouts.fragments[named(layouts.fragments, "acc")].layout
    assert isinstance(layouts.memory[staged], Swizzle)
    for slot in range(0, held.slot_count, 2):
        words = [layouts.offset(staged, held.coordinates(lane, slot)).lo // 2 for lane in range(32)]
        assert max(Counter(word % 32 for word in words).values()) == 1


def test_tma_stores_the_swizzled_tile():
    text = kernel(
        "with T.Kernel(1, threads=128):" + EPILOGUE.format(columns=128, kind="float32").replace("\n", "\n    ")
    )
    assert "tma_store" in generated(text, target="sm_90a").text


def test_a_row_by_row_loop_needs_no_exchange_and_no_copies():
    layouts = layouts_of("""
        narrow = T.alloc_fragment((64, 128), "float16")
        wide = T.alloc_fragment((64, 128), "float32")
        top = T.alloc_fragment((64,), "float32")
        T.copy(H[bx * 64, 0], narrow)
        for i in T.serial(64):
            for j in T.Parallel(128):
                wide[i, j] = narrow[i, j]
        T.reduce_max(wide, top, dim=1)
        T.copy(top, Y[bx, 0:64])
    """)
    assert not layouts.uncovered
    assert layouts.fragments[named(layouts.fragments, "wide")].layout.slot_count == 64


def test_plain_copies_move_sixteen_bytes_for_each_thread():
    layouts = layouts_of('f = T.alloc_fragment((64, 128), "float16")\nT.copy(H[0, 0], f)\nT.copy(f, Y[bx * 64, 0])')
    assert [plan.vector for plan in layouts.loops.values()] == [8, 8]


@pytest.mark.parametrize("family", ["free", "ragged", "anchored", "indexed"])
def test_every_access_is_served_or_listed(family):
    """Whatever TileLang makes of a program, we lay it out, and no thread touches a register that it lacks."""
    rng = random.Random(family)
    for _ in range(15):
        text = getattr(layout_programs, family)(rng, "sm_80")
        (inference,) = compilation(text, target="sm_80").facts.of(inferences)
        layouts = inference.result
        if inference.clashes or len(layouts.gemms) < len(inference.problem.gemms):
            continue
        listed = {(each.statement, each.buffer) for each in layouts.uncovered}
        for spread in inference.problem.spreads:
            for use in spread.uses:
                held, loop = layouts.fragments[use.storage].layout, inference.solution.layouts[spread]
                assert (spread.stmt, use.storage) in listed or not find_stray(loop, held, use.pattern), text
