"""The closed forms against plain enumeration of every thread and slot."""

import itertools
import random
from collections import defaultdict
from math import prod

import pytest

from tile_compiler.analysis.solver import value_at
from tile_compiler.ir.arith import counter, unflatten
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.dtypes import FLOAT16, FLOAT32, INT8
from tile_compiler.ir.expr import index
from tile_compiler.layout.algebra import placed
from tile_compiler.layout.derive import AXES, reduced, serves, toward_fragment, toward_loop
from tile_compiler.layout.memory import swizzle_for
from tile_compiler.layout.partition import dealt, shared_out, tiled
from tile_compiler.layout.tensor_cores import Product

ROW, COLUMN = AXES[:2]


def table(layout):
    """Each element's `(thread, slot)` pairs, straight from the digits."""

    def total(number, digits):
        return sum(number // place % digit.extent * digit.stride for place, digit in placed(digits))

    found = defaultdict(list)
    for thread, slot in itertools.product(range(layout.thread_count), range(layout.slot_count)):
        rest, at = total(thread, layout.threads) + total(slot, layout.slots), []
        for extent in reversed(layout.padded[1:]):
            rest, coordinate = divmod(rest, extent)
            at.insert(0, coordinate)
        if all(coordinate < extent for coordinate, extent in zip((rest, *at), layout.shape, strict=True)):
            found[rest, *at].append((thread + layout.first, slot))
    return found


def holders(layout):
    """Also checks that every element is there, equally often."""
    found = {element: {thread for thread, _ in places} for element, places in table(layout).items()}
    assert len(found) == prod(layout.shape) and {len(threads) for threads in found.values()} == {layout.copies}
    return found


def random_layout(rng, shape):
    first = rng.choice([0, 0, 32, 128])
    threads, run = range(first, first + rng.choice([8, 24, 32, 64])), rng.choice([1, 2, 4])
    if rng.random() < 0.5 and shape[-1] % run == 0:
        return dealt(shape, threads, run, copied=rng.random() < 0.7)
    return tiled(shape, threads, run)


def random_access(rng):
    """A loop's shape, a fragment's, and the access."""
    rows, columns = rng.choice([2, 4, 6, 8]), rng.choice([4, 8, 12, 16, 20])
    step = counter("k", 2)
    accesses = [
        ((rows, columns), (ROW, COLUMN)),
        ((columns, rows), (COLUMN, ROW)),
        ((rows,), (ROW,)),
        ((columns,), (COLUMN,)),
        ((rows, columns // 2), (ROW, COLUMN // 2)),
        ((rows, columns * 2), (ROW, COLUMN * 2 + step)),
        ((rows, columns * 2), (ROW, COLUMN + columns * step)),
        ((rows * 2, columns * 2), (ROW, COLUMN)),
        ((rows * columns,), (ROW * columns + COLUMN,)),
        ((rows, columns // 4, 4), (ROW, COLUMN // 4, COLUMN % 4)),
        ((rows, columns), (ROW, columns - 1 - COLUMN)),
        ((rows, columns + 1), (ROW, COLUMN + 1)),
    ]
    return (rows, columns), *rng.choice(accesses), step


def pairs(loop, fragment, pattern, step):
    """The threads of each iteration, and those that hold its element."""
    held = holders(fragment)
    for (row, column), threads in holders(loop).items():
        for k in range(2):
            yield threads, held[tuple(value_at(at, {ROW: row, COLUMN: column, step: k}) for at in pattern)]


@pytest.mark.parametrize("seed", range(4))
def test_derived_layouts_serve_their_accesses(seed):
    rng, derived = random.Random(seed), 0
    for _ in range(60):
        extents, shape, pattern, step = random_access(rng)
        loop, fragment = random_layout(rng, extents), random_layout(rng, shape)
        if pushed := toward_fragment(loop, pattern, shape):
            assert all(running <= holding for running, holding in pairs(loop, pushed, pattern, step))
        if pulled := toward_loop(fragment, pattern, extents, range(256)):
            assert all(running == holding for running, holding in pairs(pulled, fragment, pattern, step))
            assert all(running <= holding for running, holding in pairs(shared_out(pulled, 2), fragment, pattern, step))
        if serves(fragment, loop, pattern):
            assert all(running <= holding for running, holding in pairs(loop, fragment, pattern, step))
        derived += bool(pushed) + bool(pulled)
    assert derived > 60


@pytest.mark.parametrize("seed", range(2))
def test_expressions_agree_with_the_digits(seed):
    rng = random.Random(seed)
    for _ in range(25):
        layout = random_layout(rng, random_access(rng)[1])
        thread, slot = counter("t", 256), counter("s", layout.slot_count)
        at = layout.coordinates(thread, slot)
        assert thread not in layout.slot(at).vars
        for element, places in table(layout).items():
            point = dict(zip((thread, slot), rng.choice(places), strict=True))
            assert tuple(value_at(coordinate, point) for coordinate in at) == element
            assert value_at(layout.slot(at), point) == point[slot]
            assert value_at(layout.is_first_copy(thread), point) == (point[thread] == places[0][0])
            assert layout.owner(element).lo == places[0][0]


def test_a_reduction_folds_every_element_once():
    rng = random.Random(0)
    for _ in range(60):
        shape = rng.choice([(2, 20), (8, 16), (6, 12), (3, 4, 8), (45,)])
        axis, source = rng.randrange(len(shape)), random_layout(rng, shape)
        assert reduced(tiled(shape, range(24), 2), axis)
        if not (plan := reduced(source, axis)):
            continue
        partial, across = plan
        elements = holders(source)
        for result, threads in holders(partial).items():
            local = rng.choice(sorted(threads)) - source.first
            group = {local}
            for place, extent in across:
                group = {t + (value - t // place % extent) * place for t in group for value in range(extent)}
            for position in range(shape[axis]):
                element = (*result[:axis], position, *result[axis + 1 :])
                assert len({t + source.first for t in group} & elements[element]) == 1


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT16, INT8])
def test_operands_are_where_ptx_wants_them(dtype):
    k, packed = 256 // dtype.bits, 32 // dtype.bits
    plan = Product(16, 8, k, dtype, dtype, FLOAT32, False, False, True, True, "Square", range(32), False).plan()
    for lane, register, part in itertools.product(range(32), range(4), range(packed)):
        group, quad = divmod(lane, 4)
        depth, slot = quad * packed + part, register * packed + part
        assert plan.c.slot((group + register // 2 * 8, quad * 2 + register % 2)).lo == register
        assert [at.lo for at in plan.a.coordinates(lane, slot)] == [
            group + register % 2 * 8,
            depth + register // 2 * k // 2,
        ]
        if register < 2:
            assert [at.lo for at in plan.b.coordinates(lane, slot)] == [depth + register * k // 2, group]


@pytest.mark.parametrize(("columns", "width"), [(16, 32), (32, 64), (96, 64), (128, 128)])
def test_swizzles_are_the_hardwares(columns, width):
    shape = (2, 16, columns)
    buffer = Buffer("tile", tuple(map(index, shape)), FLOAT16, Scope.SHARED, None)
    swizzle, element = swizzle_for(buffer), counter("e", prod(shape))
    offset = swizzle.offset(buffer, unflatten(element, shape))
    assert swizzle.width == width
    for flat, (matrix, row, column) in enumerate(itertools.product(*map(range, shape))):
        panel, byte = divmod(column * 2, width)
        address = matrix * 32 * columns + (panel * 16 + row) * width + byte
        assert value_at(offset, {element: flat}) * 2 == address ^ (address >> 7) % (width // 16) << 4
