"""The interpreter against NumPy written out by hand."""

import textwrap

import ml_dtypes
import numpy as np
import pytest

from tests.interpreting import arguments_for, interpreted
from tests.support import ROOT, compilation
from tile_compiler.findings import Refusal
from tile_compiler.interpreter.execution import interpret
from tile_compiler.interpreter.frame import Fault

RANDOM = np.random.default_rng(0)


def kernel(params, body, grid="1", threads=64):
    head = f"@T.prim_func\ndef main({params}):\n    with T.Kernel({grid}, threads={threads}) as bx:\n"
    return head + textwrap.indent("tx = T.get_thread_binding()\n" + textwrap.dedent(body).strip("\n"), " " * 8)


def example(name):
    return (ROOT / "examples" / name).read_text()


def test_a_ragged_product():
    t = interpreted(example("matmul.py"), M=150, N=70, K=45)
    a, b, c = (t[name].astype(np.float32) for name in list(t))
    np.testing.assert_allclose(c, a @ b, rtol=1e-3, atol=1e-2)


def test_packed_tiles_keep_two_elements_to_a_byte():
    t = interpreted(example("packed_blend.py"))
    assert t["integers"].min() == -8 and t["floats"].astype(np.float32).max() > 2
    np.testing.assert_array_equal(t["out"], (t["floats"].astype(np.float32) + t["integers"]) * t["scales"])


def test_a_view_reads_the_low_nibble_first():
    body = """
        staged = T.alloc_shared((64,), "uint8")
        T.copy(raw, staged)
        values = T.view(staged, (128,), "float4_e2m1fn")
        for i in T.Parallel(128):
            out[i] = values[i]
    """
    text = kernel('raw: T.Tensor((64,), "uint8"), out: T.Tensor((128,), "float32")', body)
    assert interpreted(text, {"raw": np.full(64, 0xF1)})["out"][:2].tolist() == [0.5, -6]


@pytest.mark.parametrize(
    ("dtype", "values", "expected"),
    [
        ("float8_e4m3fn", [1000, -np.inf, 17, 19], [448, -448, 16, 20]),
        ("float8_e5m2", [1e9, 9, 11, -0.0], [57344, 8, 12, 0]),
        ("float4_e2m1fn", [100, 2.5, 3.5, -0.25], [6, 2, 4, 0]),
        ("int32", [np.nan, 3e9, -2.9, 2.9], [0, 2**31 - 1, -2, 2]),
        ("bfloat16", [257, 259, np.inf, 1], [256, 260, np.inf, 1]),
    ],
)
def test_casts_round_to_even_and_saturate(dtype, values, expected):
    body = "for i in T.serial(4):\n    if tx == 0:\n        y[i] = x[i]"
    text = kernel(f'x: T.Tensor((4,), "float32"), y: T.Tensor((4,), "{dtype}")', body)
    assert interpreted(text, {"x": np.array(values)})["y"].astype(np.float64).tolist() == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("T.shfl_xor(v, 5)", lambda x, t: x[t ^ 5]),
        ("T.shfl_down(v, 3)", lambda x, t: x[np.where(t % 32 < 29, t + 3, t)]),
        ("T.shfl_up(v, 2, width=8)", lambda x, t: x[np.where(t % 8 >= 2, t - 2, t)]),
        ("T.shfl_sync(v, 7)", lambda x, t: x[t // 32 * 32 + 7]),
        ("T.warp_reduce_sum(v)", lambda x, t: x.reshape(2, 32).sum(1)[t // 32]),
        ("T.popcount(T.ballot(v > 0))", lambda x, t: (x > 0).reshape(2, 32).sum(1)[t // 32]),
        ("T.any_sync(tx == 40)", lambda x, t: t // 32),
        ("T.syncthreads_count(v > 0)", lambda x, t: (x > 0).sum()),
        ("T.truncdiv(v, 7) * 100 + T.truncmod(v, 7)", lambda x, t: np.trunc(x / 7) * 100 + np.fmod(x, 7)),
        ("v // 7 * 100 + v % 7", lambda x, t: x // 7 * 100 + x % 7),
        ("T.clz(v)", lambda x, t: [32 - (int(v) % 2**32).bit_length() for v in x]),
        ("T.cast(T.cast(v, 'uint8') << 3, 'int8')", lambda x, t: (x.astype(np.uint8).astype(int) << 3).astype(np.int8)),
    ],
)
def test_thread_level_expressions(expression, expected):
    x = RANDOM.integers(-1000, 1000, 64)
    text = kernel('x: T.Tensor((64,), "int32"), y: T.Tensor((64,), "int32")', f"v = x[tx]\ny[tx] = {expression}")
    np.testing.assert_array_equal(interpreted(text, {"x": x})["y"], expected(x, np.arange(64)))


def test_each_thread_leaves_its_loops_in_its_own_time():
    body = """
        if tx == 5:
            T.thread_return()
        n = T.alloc_var("int32", init=bx * 64 + tx + 1)
        steps = T.alloc_var("int32", init=0)
        while n != 1:
            if steps == 50:
                break
            steps += 1
            if n % 2 == 0:
                n = n // 2
                continue
            n = 3 * n + 1
        out[bx, tx] = steps + 1
    """

    def collatz(n, steps=0):
        return steps if n == 1 or steps == 50 else collatz(3 * n + 1 if n % 2 else n // 2, steps + 1)

    out = interpreted(kernel('out: T.Tensor((3, 64), "int32")', body, grid="3"))["out"]
    assert out.ravel().tolist() == [0 if n % 64 == 5 else collatz(n + 1) + 1 for n in range(192)]


def test_a_parallel_loop_may_add_into_its_threads_own_variable():
    body = """
        partial = T.alloc_var("int32", init=0)
        for i in T.Parallel(1000):
            partial += x[i]
        T.atomic_add(total[0], partial)
    """
    t = interpreted(kernel('x: T.Tensor((1000,), "int32"), total: T.Tensor((1,), "int32")', body))
    assert t["total"][0] == t["x"].sum()


def test_reductions_reducers_and_scans():
    body = """
        tile = T.alloc_fragment((8, 32), "float32")
        peak = T.alloc_fragment((8,), "float32")
        total = T.alloc_reducer((32,), "float32", replication="all")
        T.copy(x, tile)
        T.fill(peak, 2)
        T.reduce_absmax(tile, peak, clear=False)
        T.clear(total)
        for i, j in T.Parallel(8, 32):
            total[j] += tile[i, j]
        T.finalize_reducer(total)
        T.cumsum(tile, dim=1, reverse=True)
        T.copy(peak, peaks)
        T.copy(total, totals)
        T.copy(tile, scanned)
    """
    shapes = {"x": (8, 32), "peaks": (8,), "totals": (32,), "scanned": (8, 32)}
    t = interpreted(kernel(", ".join(f'{name}: T.Tensor({shape}, "float32")' for name, shape in shapes.items()), body))
    np.testing.assert_array_equal(t["peaks"], np.maximum(2, abs(t["x"]).max(1)))
    np.testing.assert_allclose(t["totals"], t["x"].sum(0), atol=1e-5)
    np.testing.assert_allclose(t["scanned"], t["x"][:, ::-1].cumsum(1)[:, ::-1], atol=1e-5)


PIPELINE = """
    tile = T.alloc_shared((128,), "bfloat16")
    total = T.alloc_fragment((128,), "float32")
    full = T.alloc_barrier(128)
    empty = T.alloc_barrier(ARRIVALS)
    with T.ws(0):
        T.clear(total)
        for k in T.serial(5):
            T.barrier_wait(full, k % 2)
            for i in T.Parallel(128):
                total[i] += tile[i] * (k + 1)
            T.barrier_arrive(empty)
        T.copy(total, out[bx, :])
    with T.ws(1):
        for k in T.serial(5):
            T.barrier_wait(empty, (k + 1) % 2)
            T.copy(x[bx, k, :], tile)
            T.barrier_arrive(full)
"""


def pipeline(arrivals):
    params = 'x: T.Tensor((2, 5, 128), "bfloat16"), out: T.Tensor((2, 128), "float32")'
    return kernel(params, PIPELINE.replace("ARRIVALS", arrivals), grid="2", threads=256)


def test_a_consumer_may_come_before_its_producer():
    t = interpreted(pipeline("128"))
    terms = (t["x"].astype(np.float32) * np.arange(1, 6)[:, None]).astype(ml_dtypes.bfloat16)
    np.testing.assert_allclose(t["out"], terms.astype(np.float32).sum(1), atol=1e-4)


def fault_in(body, **given):
    text = kernel('x: T.Tensor((64,), "int32"), out: T.Tensor((64,), "int32")', body)
    with pytest.raises(Fault) as caught:
        interpreted(text, given)
    return caught.value.message, text.splitlines()[caught.value.origin.span.line - 3].strip()


def test_a_barrier_that_never_fills_is_a_deadlock():
    with pytest.raises(Fault, match="deadlock"):
        facts = compilation(pipeline("130")).facts  # a rule finds it too
        interpret(facts, arguments_for(facts))


def test_an_index_out_of_range_stops_with_its_line():
    body = 'table = T.alloc_shared((64,), "int32")\nT.copy(x, table)\nout[tx] = table[x[tx]]'
    message, line = fault_in(body, x=np.arange(64) + 1)
    assert "`table[64]` is out of range" in message and line == "out[tx] = table[x[tx]]"


def test_an_uninitialised_read_stops_only_if_it_matters():
    body = """
        table = T.alloc_shared((64,), "int32")
        if x[tx] > 0:
            table[tx] = x[tx]
        seen = table[tx]
        out[tx] = T.if_then_else(x[tx] > LEAST, seen, 7)
    """
    x = np.arange(64) - 3
    message, line = fault_in(body.replace("LEAST", "-2"), x=x)
    assert "`table` is read where nothing has been stored" in message and line == "seen = table[tx]"
    text = kernel('x: T.Tensor((64,), "int32"), out: T.Tensor((64,), "int32")', body.replace("LEAST", "0"))
    np.testing.assert_array_equal(interpreted(text, {"x": x})["out"], np.where(x > 0, x, 7))


def test_assumptions_and_assertions_are_checked():
    assert "does not hold" in fault_in("T.assume(x[tx] < 5)\nout[tx] = 1", x=np.arange(64))[0]
    assert "too big" in fault_in("T.device_assert(x[tx] < 5, 'too big')\nout[tx] = 1", x=np.arange(64))[0]


def test_external_code_is_refused_rather_than_guessed():
    with pytest.raises(Refusal, match="mystery"):
        interpreted(kernel('out: T.Tensor((64,), "int32")', 'out[tx] = T.call_extern("int32", "mystery", tx)'))


def test_iterations_of_one_thread_build_on_each_other():
    body = """
        partial = T.alloc_fragment((64,), "float32")
        T.annotate_layout({partial: T.Fragment((64,), forward_fn=lambda i: (i, 0))})
        T.clear(partial)
        for i in T.Parallel(256):
            partial[i // 4] += x[i]
        T.copy(partial, out)
    """
    t = interpreted(kernel('x: T.Tensor((256,), "float32"), out: T.Tensor((64,), "float32")', body))
    np.testing.assert_allclose(t["out"], t["x"].reshape(64, 4).sum(axis=1), atol=1e-6)


def test_a_warp_that_arrives_twice_counts_twice():
    body = """
        if tx < 32:
            T.named_barrier_arrive(1, 64)
            T.sync_threads(barrier_id=1, arrive_count=64)
            out[tx] = 1
        elif out[0] < 0:
            T.named_barrier_arrive(1, 64)
    """
    assert interpreted(kernel('out: T.Tensor((32,), "int32")', body), {"out": np.zeros(32)})["out"].all()


def test_random_numbers_are_philox():
    body = """
        T.rng_init(0, tx, 0)
        for i in T.serial(4):
            bits[tx, i] = T.rng_rand()
        for i in T.serial(64):
            normal[tx, i] = T.rng_rand_float(dist="normal")
    """
    t = interpreted(kernel('bits: T.Tensor((64, 4), "uint32"), normal: T.Tensor((64, 64), "float32")', body))
    assert t["bits"][0].tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]  # its authors' test vector
    assert len(np.unique(t["normal"])) > 4090 and abs(t["normal"].mean()) < 0.05 and abs(t["normal"].std() - 1) < 0.05


@pytest.mark.parametrize(
    ("dtype", "function", "expected"),
    [
        ("float16", "__float2half_rz", [2050, -2050, 1.5]),
        ("float16", "__float2half_rd", [2050, -2052, 1.5]),
        ("int32", "__float2int_ru", [2052, -2051, 2]),
        ("float32", "roundf", [2052, -2052, 2]),
    ],
)
def test_external_functions_round_as_named(dtype, function, expected):
    body = f'out[tx] = T.call_extern("{dtype}", "{function}", x[tx])'
    text = kernel(f'x: T.Tensor((3,), "float32"), out: T.Tensor((3,), "{dtype}")', body, threads=3)
    assert interpreted(text, {"x": np.array([2051.5, -2051.5, 1.5])})["out"].tolist() == expected


def test_a_division_by_zero_stops_only_if_it_matters():
    message, line = fault_in("out[tx] = 100 // x[tx]", x=np.arange(64))
    assert "which is 0" in message and line == "out[tx] = 100 // x[tx]"
    body = "share = 100 // x[tx]\nout[tx] = T.if_then_else(x[tx] > 0, share, 7)"
    text = kernel('x: T.Tensor((64,), "int32"), out: T.Tensor((64,), "int32")', body)
    assert interpreted(text, {"x": np.arange(64)})["out"][:3].tolist() == [7, 100, 50]


def test_the_nth_set_bit():
    text = kernel('out: T.Tensor((7,), "int32")', "out[tx] = T.__fns(0b10101010, 3, tx - 3)", threads=7)
    assert interpreted(text)["out"].tolist() == [-1, 1, 3, 3, 3, 5, 7]
