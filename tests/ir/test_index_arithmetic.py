import itertools
import operator
import random

import pytest

from tile_compiler.ir.arith import binary, cast, counter, select, substitute, unflatten
from tile_compiler.ir.dtypes import INT32, INT64, UINT8, dtype, parse_dtype, promote
from tile_compiler.ir.expr import Var, constant, index
from tile_compiler.ir.printer import show

PYTHON = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": operator.floordiv,
    "floormod": operator.mod,
    "min": min,
    "max": max,
    "bitand": operator.and_,
    "bitxor": operator.xor,
    "bitor": operator.or_,
    "shr": operator.rshift,
    "truncdiv": lambda a, b: abs(a) // abs(b) * (1 if a * b > 0 else -1),
    "truncmod": lambda a, b: abs(a) % abs(b) * (1 if a > 0 else -1),
}
VARIABLES = (counter("i", 12), counter("j", 4), Var("k", INT32, (-5, 6)))


def random_index(rng, depth):
    """An expression, and a plain Python function that computes it without simplifying."""
    if depth == 0:
        which = rng.randrange(len(VARIABLES))
        return VARIABLES[which], lambda point: point[which]
    a, value_a = random_index(rng, depth - 1)
    shape = rng.random()
    if shape < 0.1:
        n, m = rng.choice([2, 3, 4]), rng.choice([2, 3, 4])
        return a // n % m * n + a % n, lambda point: value_a(point) % (n * m)
    if shape < 0.15:
        return cast(a, INT64), value_a
    if shape < 0.22:
        op, shift = rng.choice(["floordiv", "floormod", "truncdiv", "truncmod"]), rng.choice([1, 3, -4])
        return binary(op, a, VARIABLES[1] + shift), lambda point: PYTHON[op](value_a(point), point[1] + shift)
    if shape < 0.27:
        (b, value_b), n = random_index(rng, rng.randrange(depth)), rng.randint(-2, 9)
        return select(binary("lt", a, n), a, b), lambda point: value_a(point) if value_a(point) < n else value_b(point)
    if shape < 0.55:
        op = rng.choice(["add", "add", "add", "sub", "mul", "min", "max", "bitxor", "bitor"])
        b, value_b = random_index(rng, rng.randrange(depth))
        return binary(op, a, b), lambda point: PYTHON[op](value_a(point), value_b(point))
    op = rng.choice(["add", "sub", "mul", "mul", "floordiv", "floordiv", "floormod", "floormod", "bitand", "shr"])
    n = rng.choice([1, 2, 3] if op == "shr" else [1, 2, 3, 4, 6, 7, 8, 16, -4])
    return binary(op, a, n), lambda point: PYTHON[op](value_a(point), n)


@pytest.mark.parametrize("seed", range(8))
def test_simplifying_keeps_value_range_and_factor(seed):
    rng = random.Random(seed)
    points = list(itertools.product(*(range(v.lo, v.hi + 1) for v in VARIABLES)))
    for _ in range(150):
        node, value = random_index(rng, rng.randint(2, 6))
        for point in rng.sample(points, 8):
            wanted = value(point)
            bound = dict(zip(VARIABLES, map(index, point), strict=True))
            assert constant(substitute(node, bound)) == wanted, (show(node), point)
            assert node.lo <= wanted <= node.hi, (show(node), point)
            assert wanted % node.factor == 0 if node.factor else wanted == 0


def test_splitting_and_joining_cancel():
    i, j, x = counter("i", 8), counter("j", 4), Var("x")
    assert unflatten(i * 4 + j, (8, 4)) == (i, j)
    assert x // 8 * 8 + x % 8 is x
    assert x // 32 * 32 + x // 4 % 8 * 4 + x % 4 is x
    assert show((i * 4 + j) % 16) == "i % 4 * 4 + j"


def test_slice_with_symbolic_width_has_that_extent():
    i, n = Var("i"), Var("n")
    assert (i + 1) * n - i * n is n


def test_widening_keeps_the_terms():
    i = counter("i", 8)
    assert cast(cast(i * 4, INT64) // 4, INT32) is i


def test_narrow_integers_wrap():
    assert constant(binary("add", cast(200, UINT8), cast(100, UINT8))) == 44


@pytest.mark.parametrize(
    ("a", "b", "wanted"),
    [
        ("float16", "float32", "float32"),
        ("float16", "int32", "float16"),
        ("bfloat16", "float16", "float16"),
        ("float8_e4m3fn", "bfloat16", "bfloat16"),
        ("uint8", "int32", "int32"),
        ("int32", "uint32", "uint32"),
        ("bool", "int8", "int8"),
    ],
)
def test_promotion(a, b, wanted):
    assert promote(dtype(a), dtype(b)) == promote(dtype(b), dtype(a)) == dtype(wanted)


def test_only_three_types_are_packed():
    bits = {name: dtype(name).storage_bits for name in ("float4_e2m1fn", "int4", "uint4", "int2", "float6_e2m3fn")}
    assert bits == {"float4_e2m1fn": 4, "int4": 4, "uint4": 4, "int2": 8, "float6_e2m3fn": 8}
    assert dtype("float4_e2m1fnx2").storage_bits == 8
    assert dtype("int4").bytes_for(5) == 3
    assert parse_dtype("fp16") is None
