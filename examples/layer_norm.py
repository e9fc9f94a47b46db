"""Layer normalisation over any number of rows: `rows` is known only at launch."""

import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[-1])
def layer_norm(width=1024, tile=4, epsilon=1e-5):
    rows = T.dynamic("rows")

    @T.prim_func
    def kernel(
        x: T.Tensor((rows, width), T.bfloat16),
        gain: T.Tensor((width,), T.float32),
        y: T.Tensor((rows, width), T.bfloat16),
    ):
        with T.Kernel(T.ceildiv(rows, tile), threads=128) as block:
            values = T.alloc_fragment((tile, width), T.float32)
            squares = T.alloc_fragment((tile, width), T.float32)
            total = T.alloc_fragment((tile,), T.float32)
            spread = T.alloc_fragment((tile,), T.float32)
            T.copy(x[block * tile, 0], values)
            T.reduce_sum(values, total, dim=1)
            for i, j in T.Parallel(tile, width):
                values[i, j] -= total[i] / width
                squares[i, j] = values[i, j] * values[i, j]
            T.reduce_sum(squares, spread, dim=1)
            for i, j in T.Parallel(tile, width):
                y[block * tile + i, j] = values[i, j] * T.rsqrt(spread[i] / width + epsilon) * gain[j]

    return kernel
