"""Typical mistakes, one to a kernel. `tile-lint examples` reports each of them."""

import tilelang
import tilelang.language as T


@tilelang.jit
def forgets_to_clear(n=1024):
    @T.prim_func
    def kernel(A: T.Tensor((64, n), T.float16), B: T.Tensor((n, 64), T.float16), C: T.Tensor((64, 64), T.float32)):
        with T.Kernel(1, threads=128):
            a = T.alloc_shared((64, 32), T.float16)
            b = T.alloc_shared((32, 64), T.float16)
            total = T.alloc_fragment((64, 64), T.float32)
            for step in T.Pipelined(n // 32, num_stages=2):
                T.copy(A[0, step * 32], a)
                T.copy(B[step * 32, 0], b)
                T.gemm(a, b, total)  # expect: uninitialized-read
            T.copy(total, C)

    return kernel


@tilelang.jit
def adds_into_too_many_rows(length=512, heads=8, width=64):
    @T.prim_func
    def kernel(part: T.Tensor((length, width), T.float32), grad: T.Tensor((1, length, heads, width), T.float32)):
        with T.Kernel(length // 64, heads, threads=128) as (chunk, head):
            tile = T.alloc_shared((32, width), T.float32)
            T.copy(part[chunk * 64, 0], tile)
            T.atomic_add(grad[0, chunk * 64 : chunk * 64 + 64, head, :], tile)  # expect: element-count-mismatch

    return kernel


@tilelang.jit
def vectorizes_a_fragment(width=1024):
    @T.prim_func
    def kernel(x: T.Tensor((width,), T.float32), y: T.Tensor((width,), T.float32)):
        with T.Kernel(1, threads=width // 4):
            row = T.alloc_fragment((width,), T.float32)
            T.copy(x, row)
            start = T.get_thread_binding() * 4
            for lane in T.vectorized(4):
                y[start + lane] = row[start + lane] * 2  # expect: vectorized-fragment-access

    return kernel


@tilelang.jit
def shares_a_byte(width=256):
    @T.prim_func
    def kernel(x: T.Tensor((width,), T.float32), packed: T.Tensor((width,), T.float4_e2m1fn)):
        with T.Kernel(1, threads=width):
            for i in T.Parallel(width):
                packed[i] = T.cast(x[i], T.float4_e2m1fn)  # expect: sub-byte-race

    return kernel


@tilelang.jit(out_idx=[1])
def drops_the_tail(count=1000, tile=128):
    @T.prim_func
    def kernel(x: T.Tensor((count,), T.float32), y: T.Tensor((count,), T.float32)):
        with T.Kernel(count // tile, threads=tile) as block:  # expect: grid-coverage
            for i in T.Parallel(tile):
                y[block * tile + i] = T.exp(x[block * tile + i])

    return kernel
