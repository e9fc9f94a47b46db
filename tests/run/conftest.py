import pytest

from tests.support import source

SCALE = source("""
    import numpy as np

    @tilelang.jit(out_idx=[-1])
    def scale(factor=3.0, width=96):
        rows = T.dynamic("rows")

        @T.prim_func
        def main(x: T.Tensor((rows, width), T.bfloat16), y: T.Tensor((rows, width), T.float32)):
            with T.Kernel(T.ceildiv(rows, 8), threads=64) as bx:
                for i, j in T.Parallel(8, width):
                    y[bx * 8 + i, j] = x[bx * 8 + i, j] * factor

        return main

    def right(x, factor):
        return np.multiply(x, factor)

    def wrong(x):
        return np.multiply(x, 3.5)

    def broken(x):
        return np.ones(3) @ x
""")

SPIN = source("""
    @T.prim_func
    def spin(x: T.Tensor((64,), T.int32)):
        with T.Kernel(1, threads=64):
            for i, j in T.grid(1 << 30, 1 << 30):
                x[T.get_thread_binding()] += 1
""")


@pytest.fixture
def scale(tmp_path):
    (tmp_path / "scale.py").write_text(SCALE)
    return tmp_path / "scale.py"


@pytest.fixture
def spin(tmp_path):
    (tmp_path / "spin.py").write_text(SPIN)
    return tmp_path / "spin.py"
