"""A pipelined matrix product. The sizes need not be multiples of the tiles: overhanging reads give zero."""

import tilelang
import tilelang.language as T


# <typecheck> M=4096, N=4096, K=4096
@tilelang.jit(out_idx=[-1])
def matmul(M, N, K, tile_m=128, tile_n=128, tile_k=32, stages=3, threads=128, dtype=T.float16):
    @T.prim_func
    def kernel(A: T.Tensor((M, K), dtype), B: T.Tensor((K, N), dtype), C: T.Tensor((M, N), dtype)):
        with T.Kernel(T.ceildiv(N, tile_n), T.ceildiv(M, tile_m), threads=threads) as (col, row):
            a = T.alloc_shared((tile_m, tile_k), dtype)
            b = T.alloc_shared((tile_k, tile_n), dtype)
            total = T.alloc_fragment((tile_m, tile_n), T.float32)
            T.clear(total)
            for step in T.Pipelined(T.ceildiv(K, tile_k), num_stages=stages):
                T.copy(A[row * tile_m, step * tile_k], a)
                T.copy(B[step * tile_k, col * tile_n], b)
                T.gemm(a, b, total)
            T.copy(total, C[row * tile_m, col * tile_n])

    return kernel
