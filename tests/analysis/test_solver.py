import itertools
import operator
import random

import pytest

from tile_compiler.analysis.solver import Budget, bounds, solve, value_at
from tile_compiler.analysis.strides import first_gap, injective
from tile_compiler.ir.arith import binary, counter, negate, select, unflatten
from tile_compiler.ir.expr import Unknown, Var, index

ARITHMETIC = {"add": operator.add, "sub": operator.sub, "min": min, "max": max, "bitxor": operator.xor}
BY_CONSTANT = {"mul": operator.mul, "floordiv": operator.floordiv, "floormod": operator.mod, "shr": operator.rshift}
TESTS = {"lt": operator.lt, "le": operator.le, "eq": operator.eq, "ne": operator.ne}


def random_index(rng, variables, depth):
    """An expression, and the same in plain Python."""
    if depth == 0:
        var, number = rng.choice(variables), rng.randint(-3, 9)
        return (var, lambda at: at[var]) if rng.random() < 0.8 else (index(number), lambda at: number)
    (a, f), (b, g) = (random_index(rng, variables, rng.randrange(depth)) for _ in range(2))
    if rng.random() < 0.1:
        condition, test = random_condition(rng, variables, depth - 1)
        return select(condition, a, b), lambda at: f(at) if test(at) else g(at)
    if rng.random() < 0.5:
        (name, op), number = rng.choice(list(BY_CONSTANT.items())), rng.randint(1, 6)
        return binary(name, a, number), lambda at: op(f(at), number)
    name, op = rng.choice(list(ARITHMETIC.items()))
    return binary(name, a, b), lambda at: op(f(at), g(at))


def random_condition(rng, variables, depth):
    if depth and rng.random() < 0.3:
        (a, f), (b, g) = (random_condition(rng, variables, depth - 1) for _ in range(2))
        return rng.choice(
            [
                (binary("or", a, b), lambda at: f(at) or g(at)),
                (negate(binary("and", a, b)), lambda at: not (f(at) and g(at))),
            ]
        )
    (a, f), (b, g) = (random_index(rng, variables, depth) for _ in range(2))
    name, op = rng.choice(list(TESTS.items()))
    return binary(name, a, b), lambda at: op(f(at), g(at))


def points(variables):
    ranges = [range(var.lo, var.hi + 1) for var in variables]
    return [dict(zip(variables, values, strict=True)) for values in itertools.product(*ranges)]


def three_variables(rng):
    return [counter(name, rng.randint(2, 6), rng.choice([0, 0, -2])) for name in "ijk"]


@pytest.mark.parametrize("seed", range(4))
def test_the_search_agrees_with_enumeration(seed):
    rng, answers = random.Random(seed), set()
    for _ in range(120):
        variables = three_variables(rng)
        conditions, tests = zip(*(random_condition(rng, variables, 2) for _ in range(3)), strict=True)
        solution = solve(conditions, budget=Budget(1000))
        solvable = any(all(test(at) for test in tests) for at in points(variables))
        assert solution.impossible == (not solvable)
        assert not solvable or all(test({var: var.lo for var in variables} | solution.point) for test in tests)
        answers.add(solvable)
    assert answers == {True, False}


def test_values_are_exact_and_bounds_hold_them():
    rng = random.Random(0)
    for _ in range(150):
        variables = three_variables(rng)
        node, value = random_index(rng, variables, 3)
        lo, hi = bounds(node, {})
        for at in rng.sample(points(variables), 8):
            assert lo <= value_at(node, at) == value(at) <= hi


def test_what_cannot_be_computed_gives_neither_answer():
    assert solve([binary("lt", counter("i", 4), Unknown())]) == (None, False)


def test_a_size_is_chosen_as_a_multiple_of_its_factor():
    size = Var("n", bounds=(1, 1 << 30), factor=256)
    assert solve([binary("lt", 300, size)]).point == {size: 512}


def test_injective_is_never_wrong():
    rng, proved = random.Random(1), 0
    for _ in range(500):
        variables = three_variables(rng)
        indices, values = zip(*(random_index(rng, variables, 2) for _ in range(3)), strict=True)
        if injective(indices, set(variables[:2]), {variables[2]}):
            proved += 1
            owners = {}
            for at in points(variables):
                owner = at[variables[0]], at[variables[1]]
                assert owners.setdefault(tuple(value(at) for value in values), owner) == owner
    assert proved > 20


def test_injective_sees_through_split_indices():
    wave, block, i = counter("wave", 7), counter("block", 132), counter("i", 64)
    tile = wave * 132 + block
    row, column, head = unflatten(tile, (77, 4, 3))
    assert injective([row * 64 + i, column, head], {block}, {wave, i})
    assert not injective([row * 64 + i, column], {block}, {wave, i})
    assert not injective([block * 32 + i], {block}, {i})


def test_first_gap():
    block, i = counter("block", 4), counter("i", 64)
    assert first_gap(block * 128 + i) == 64
    assert first_gap(block * 128 + i, width=65) is None
    assert first_gap(i * 2 + 5) == 6
