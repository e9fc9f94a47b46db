"""Blends two 4-bit tensors. Their tiles, two elements to a byte, share one arena with a float32 tile."""

import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[-1])
def packed_blend(rows=100, width=256, tile=16):
    @T.prim_func
    def kernel(
        floats: T.Tensor((rows, width), T.float4_e2m1fn),
        integers: T.Tensor((rows, width), "int4"),
        scales: T.Tensor((width,), T.float32),
        out: T.Tensor((rows, width), T.float32),
    ):
        with T.Kernel(T.ceildiv(rows, tile), threads=128) as block:
            float_tile = T.alloc_shared((tile, width), T.float4_e2m1fn)
            scale_tile = T.alloc_shared((width,), T.float32)
            integer_tile = T.alloc_shared((tile, width), "int4")
            T.copy(floats[block * tile, 0], float_tile)
            T.copy(scales, scale_tile)
            T.copy(integers[block * tile, 0], integer_tile)
            for i, j in T.Parallel(tile, width):
                both = T.cast(float_tile[i, j], T.float32) + T.cast(integer_tile[i, j], T.float32)
                out[block * tile + i, j] = both * scale_tile[j]

    return kernel
