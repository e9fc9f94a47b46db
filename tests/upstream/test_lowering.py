import pytest

from tests.support import source
from tile_lsp.process import ChildLost
from tile_lsp.upstream.client import KernelCall, Upstream

FILE = source("""
    import a_module_that_only_the_benchmark_needs

    import functools

    ROWS = 64

    @functools.cache
    @tilelang.jit
    def product(depth, dtype=T.float16):
        @T.prim_func
        def main(a: T.Tensor((ROWS, 32), dtype), b: T.Tensor((depth, ROWS), dtype)):
            with T.Kernel(1):
                left = T.alloc_shared((ROWS, 32), dtype)
                right = T.alloc_shared((depth, ROWS), dtype)
                total = T.alloc_fragment((ROWS, ROWS), T.float32)
                T.copy(a, left)
                T.copy(b, right)
                T.gemm(left, right, total, clear_accum=True)
        return main

    def tunes():
        tuner = tilelang.autotuner.AutoTuner.from_kernel(filler, [{"threads": 32}, {"threads": 64}])
        return tuner.run()

    def filler(threads=None):
        @T.prim_func
        def main(x: T.Tensor((LENGTH,), T.int32)):
            with T.Kernel(1, threads=threads):
                T.fill(x, 1)
        return main

    if __name__ == "__main__":
        LENGTH = 64
        dies()

    def dies():
        import os
        os.abort()

    raise SystemExit("the program itself must not run")
""")


@pytest.fixture(scope="module")
def tilelang():
    with Upstream() as upstream:
        yield upstream


def call(function, **arguments):
    return KernelCall("/project/unsaved.py", function, arguments, text=FILE)


@pytest.mark.oracle
def test_only_what_the_kernel_needs_is_executed(tilelang):
    answer = tilelang.lower(call("product", depth="ROWS // 2", dtype="bfloat16", a_dynamic_size="8"))
    assert answer.status == "silent", answer.message
    assert "bfloat16" in answer.source and answer.shared_bytes == (8192,)


@pytest.mark.oracle
def test_a_tuner_builds_one_config_instead_of_tuning(tilelang):
    assert "__launch_bounds__(64" in tilelang.lower(call("tunes", threads="64")).source


@pytest.mark.oracle
def test_an_error_is_placed_on_its_line(tilelang):
    answer = tilelang.lower(call("product", depth="16"))
    assert answer.status == "error" and "T.gemm(" in FILE.splitlines()[answer.line - 1]


@pytest.mark.oracle
def test_a_crash_costs_one_request(tilelang):
    assert "signal 6" in tilelang.lower(call("dies")).message
    assert "no `absent`" in tilelang.lower(call("absent")).message


def test_an_interpreter_without_tilelang_says_so():
    with Upstream(setup="import no_tilelang_here") as upstream, pytest.raises(ChildLost, match="no_tilelang_here"):
        upstream.lower(call("product"))
