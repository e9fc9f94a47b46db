"""The emitted C++ must compute what the kernel says, whatever C++ would promote, truncate or round."""

import itertools
import os
import random

import numpy as np
import pytest

from tests.cuda.host import run_on_host

SEEDS = int(os.environ.get("TILE_LINT_GENERATED_FORMULAS", "3"))
INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
FORMS = (
    *(f"({{a}} {op} {{b}})" for op in "+-*&|^"),
    *(f"({{a}} {op} {{n}})" for op in ("*", "//", "%", "&", "-")),
    *(f"({{a}} {op} {{shift}})" for op in ("<<", ">>")),
    *(f"({{a}} {op} ({{b}} | 1))" for op in ("//", "%")),
    *(f"T.{name}({{a}}, {{b}} | 1)" for name in ("truncdiv", "truncmod")),
    *(f"T.{name}({{a}}, {{b}})" for name in ("min", "max")),
    *(f"T.if_then_else({{a}} {op} {{b}}, {{b}}, {{n}})" for op in ("<", ">=", "==")),
    'T.cast({a}, "{dtype}")',
    'T.cast({a} < {b}, "{dtype}")',
    *(f'(T.cast({{a}}, "int16") {op} -{{n}})' for op in ("*", "//", "%")),
    "(~{a})",
    "T.abs({a})",
)


def formula(pick, depth):
    if not depth:
        return pick.choice((*(f"{name}s[i]" for name in INTEGERS), "(i - 20)", "i"))
    return pick.choice(FORMS).format(
        a=formula(pick, depth - 1),
        b=formula(pick, pick.randrange(depth)),
        n=pick.choice((2, 3, 7, 16, 100, 127)),
        shift=pick.randrange(7),
        dtype=pick.choice(INTEGERS),
    )


def kernel(tensors, lines, threads=64):
    params = ", ".join(f'{name}: T.Tensor({shape}, "{dtype}")' for name, (shape, dtype) in tensors.items())
    head = f"@T.prim_func\ndef main({params}):\n    with T.Kernel(1, threads={threads}):\n"
    return head + "".join(f"        {line}\n" for line in lines)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_integer_formulas(seed, tmp_path):
    pick, numbers = random.Random(seed), np.random.default_rng(seed)
    formulas = [formula(pick, pick.randint(1, 3)) for _ in range(150)]
    # Signed values stay small enough that no formula overflows 64 bits, which would be undefined.
    ranges = {"int32": (-70_000, 70_000), "int64": (-70_000, 70_000)}
    given = {
        f"{name}s": numbers.integers(*ranges.get(name, (np.iinfo(name).min, np.iinfo(name).max)), 64, name)
        for name in INTEGERS
    }
    tensors = {**{f"{name}s": ((64,), name) for name in INTEGERS}, "out": ((len(formulas), 64), "int64")}
    lines = ["i = T.get_thread_binding()", *(f"out[{row}, i] = {text}" for row, text in enumerate(formulas))]
    actual, expected = run_on_host(kernel(tensors, lines), tmp_path, given)["out"]
    assert not [text for text, ours, right in zip(formulas, actual, expected, strict=True) if (ours != right).any()]


def test_division_rounds_down(tmp_path):
    divisors = (4, 3, -4, "D[0]", "-D[0]")
    lines = ["for i in T.Parallel(64):"]
    for row, divisor in enumerate(divisors):
        lines += [f"    Q[{row}, i] = (i - 30) // {divisor}", f"    R[{row}, i] = (i - 30) % {divisor}"]
    tensors = {"D": ((1,), "int32"), "Q": ((5, 64), "int32"), "R": ((5, 64), "int32")}
    results = run_on_host(kernel(tensors, lines), tmp_path, {"D": np.array([7], np.int32)})
    quotients, rests = np.divmod(np.arange(64) - 30, np.array([[4], [3], [-4], [7], [-7]]))
    assert (results["Q"][0] == quotients).all() and (results["R"][0] == rests).all()


NARROW = ("float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn")


@pytest.mark.parametrize("loop", ["Parallel", "serial"], ids=["in pairs", "one by one"])
def test_narrow_floats_round_to_even_and_saturate(loop, tmp_path):
    ties = np.array([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 17, 19, 464, 1e5, 2049, 2051, 257, 1e-3, 0], np.float32)
    near = np.concatenate([ties, np.nextafter(ties, np.float32(1e9)), np.nextafter(ties, np.float32(0))])
    values = np.concatenate([near, -near, np.random.default_rng(0).normal(0, 3, 160).astype(np.float32)])
    tensors = {"X": ((256,), "float32"), "back": ((len(NARROW), 256), "float32")}
    lines = []
    for row, name in enumerate(NARROW):
        tensors[f"{name}s"] = (256,), name
        lines += [f"for i in T.{loop}(256):", f"    {name}s[i] = X[i]"]
        lines += ["for i in T.Parallel(256):", f'    back[{row}, i] = T.cast(X[i], "{name}")']
    results = run_on_host(kernel(tensors, lines, 1), tmp_path, {"X": values})
    for name, (actual, expected) in results.items():
        np.testing.assert_array_equal(actual.astype(np.float32), expected.astype(np.float32), name)
    assert list(results["float4_e2m1fns"][0][:11]) == [0, 1, 1, 2, 2, 4, 4, 6, 6, 6, 6]
    assert list(results["float8_e4m3fns"][0][7:11]) == [16, 20, 448, 448]


@pytest.mark.parametrize("loop", ["Parallel", "serial"], ids=["whole bytes", "half bytes"])
def test_four_bit_integers_wrap_and_keep_their_sign(loop, tmp_path):
    tensors = {"X": ((64,), "int32"), "S": ((64,), "int4"), "U": ((64,), "uint4"), "back": ((64,), "int32")}
    lines = [f"for i in T.{loop}(64):", "    S[i] = X[i]", "    U[i] = X[i]", "    back[i] = S[i]"]
    values = np.arange(-32, 32, dtype=np.int32)
    results = run_on_host(kernel(tensors, lines, 1), tmp_path, {"X": values})
    assert (results["S"][0] == (values + 8) % 16 - 8).all() and (results["U"][0] == values % 16).all()
    assert (results["back"][0] == results["S"][0]).all()


def test_every_cast_keeps_a_value_that_both_types_hold(tmp_path):
    dtypes = (*INTEGERS, *NARROW, "int4", "uint4", "float32", "float64", "bool")
    pairs = list(itertools.product(dtypes, repeat=2))
    lines = ["i = T.get_thread_binding()"]
    for row, (first, second) in enumerate(pairs):
        value = "T.abs(X[i])" if "uint" in first + second else "X[i]"
        lines += [f'v{row} = T.cast({value}, "{first}")', f'out[{row}, i] = T.cast(v{row}, "{second}")']
    values = np.array([-6, -3, -1.5, -0.5, 0, 1, 1.5, 4], np.float32)
    text = kernel({"X": ((8,), "float32"), "out": ((len(pairs), 8), "float32")}, lines, 8)
    actual, expected = run_on_host(text, tmp_path, {"X": values})["out"]
    assert not [pair for pair, ours, right in zip(pairs, actual, expected, strict=True) if (ours != right).any()]
    assert list(actual[pairs.index(("float16", "int4"))]) == [-6, -3, -1, 0, 0, 1, 1, 4]


def test_half_precision_arithmetic_keeps_tilelangs_types(tmp_path):
    formulas = [
        form.format(a=a, b=b)
        for a, b in (("H[i]", "H[63 - i]"), ("B[i]", "B[63 - i]"), ("H[i]", "B[i]"), ("E[i]", "E[63 - i]"))
        for form in (
            *("{a} * {b} + {a}", "{a} * 0.1", "{a} * 3", "-{a} - {b}", "{a} / ({b} * {b} + 1)", "T.max({a}, {b})"),
            *("T.if_then_else({a} < {b}, {a}, 0)", "T.floor({a} * 3)", 'T.cast({a} * 9, "int32")', "{a} * i"),
        )
    ]
    tensors = {"H": ((64,), "float16"), "B": ((64,), "bfloat16"), "E": ((64,), "float8_e4m3fn")}
    lines = ["i = T.get_thread_binding()", *(f"out[{row}, i] = {text}" for row, text in enumerate(formulas))]
    text = kernel({**tensors, "out": ((len(formulas), 64), "float32")}, lines)
    actual, expected = run_on_host(text, tmp_path)["out"]
    assert not [text for text, ours, right in zip(formulas, actual, expected, strict=True) if (ours != right).any()]


VECTORS = {
    "slices": ("float32", "B[i * 4 : i * 4 + 4] = A[i * 4 : i * 4 + 4]"),
    "a misaligned ramp": ("float32", "B[T.Ramp(i * 4, 1, 4)] = A[T.Ramp(i * 3 + 1, 1, 4)] * T.Broadcast(A[i], 4)"),
    "a ramp of shorts": ("int16", "B[T.Ramp(i * 4, 1, 4)] = A[T.Ramp(i, 1, 4)] + T.Broadcast(T.int16(3), 4)"),
    "a vector dtype": ("float32x4", "B[i] = T.max(A[i] * A[i + 1], A[i + 2])"),
    "a vector of bytes": ("int8x4", "B[i] = A[i] - A[i + 1]"),
    "a vector of halves": ("float16x2", 'B[i] = T.cast(T.cast(A[i], "float32x2") + A[i + 1], "float16x2")'),
    "a wide vector": ("int32x8", "B[i] = A[i] + A[i + 1]"),
    "bits of a vector": ("uint32", 'B[i] = T.reinterpret("uint32", T.reinterpret("int8x4", A[i]) * T.int8(3))'),
    "bits of a float": ("float32", 'B[i] = T.reinterpret("float32", T.reinterpret("int32", A[i]) >> 23 << 23)'),
    "bits of a half": ("bfloat16", 'B[i] = T.reinterpret("bfloat16", T.reinterpret("int16", A[i]) & T.int16(-16))'),
    "a view of bytes": ("uint8", 'T.view(B, (64,), "uint32")[i] = T.view(A, (64,), "uint32")[63 - i] >> 3'),
    "a view of nibbles": ("uint8", 'B[i] = T.cast(T.view(A, (512,), "float4_e2m1fn")[i * 3], "float32") * 2 + 12'),
    "packed nibbles": ("int4", "B[T.Ramp(i * 4, 1, 4)] = A[T.Ramp(i * 4, 1, 4)] + A[T.Ramp(i, 1, 4)]"),
    "truths": ("bool", "B[i] = (A[i] ^ A[i + 1]) | (not A[i + 2]) & (A[i] != A[i + 3])"),
}


@pytest.mark.parametrize("name", VECTORS)
def test_vectors_and_bits(name, tmp_path):
    dtype, line = VECTORS[name]
    text = kernel({"A": ((256,), dtype), "B": ((256,), dtype)}, ["i = T.get_thread_binding()", line])
    actual, expected = run_on_host(text, tmp_path)["B"]
    assert expected.any() and (actual == expected).all()


@pytest.mark.parametrize(("rows", "columns"), [(5, 64), (7, 52), (3, 51)])
def test_wide_accesses_are_aligned_for_any_size(rows, columns, tmp_path):
    text = """
        M, N = T.dynamic("M"), T.dynamic("N")

        @T.prim_func
        def main(A: T.Tensor((M, N), "int16"), B: T.Tensor((M, N), "int16")):
            with T.Kernel(T.ceildiv(M, 4), threads=32) as bx:
                tx = T.get_thread_binding()
                for v in T.vectorized(8):
                    B[bx * 4 + tx // 8, tx % 8 * 8 + v] = A[bx * 4 + tx // 8, tx % 8 * 8 + v] + 1
    """
    values = np.arange(rows * columns, dtype=np.int16).reshape(rows, columns)
    assert (run_on_host(text, tmp_path, {"A": values})["B"][0] == values + 1).all()
