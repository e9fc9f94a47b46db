"""Causal attention with a running softmax, in the eager style. The length need not fill the last tile."""

import tilelang
import tilelang.language as T


@T.macro
def rescale(scores, peak, old_peak, decay, mass, step_mass, scale):
    """Folds one tile of scores into the running maximum and sum, and leaves weights in `scores`."""
    rows, columns = scores.shape
    T.copy(peak, old_peak)
    T.reduce_max(scores, peak, dim=1, clear=False)
    for i in T.Parallel(rows):
        decay[i] = T.exp2((old_peak[i] - peak[i]) * scale)
    for i, j in T.Parallel(rows, columns):
        scores[i, j] = T.exp2((scores[i, j] - peak[i]) * scale)
    T.reduce_sum(scores, step_mass, dim=1)
    for i in T.Parallel(rows):
        mass[i] = mass[i] * decay[i] + step_mass[i]


# <typecheck> heads=8, length=1000, width=64
@tilelang.jit
def attention(Q, K, V, queries: int = 128, keys: int = 64):
    heads, length, width = T.const("heads, length, width")
    Q: T.Tensor((heads, length, width), T.float16)
    K: T.Tensor((heads, length, width), T.float16)
    V: T.Tensor((heads, length, width), T.float16)
    Out = T.empty((heads, length, width), T.float16)
    scale = 1.4426950408889634 * T.rsqrt(T.float32(width))

    with T.Kernel(T.ceildiv(length, queries), heads, threads=256) as (tile, head):
        q = T.alloc_shared((queries, width), T.float16)
        k = T.alloc_shared((keys, width), T.float16)
        v = T.alloc_shared((keys, width), T.float16)
        scores = T.alloc_fragment((queries, keys), T.float32)
        weights = T.alloc_fragment((queries, keys), T.float16)
        result = T.alloc_fragment((queries, width), T.float32)
        peak = T.alloc_fragment((queries,), T.float32)
        old_peak = T.alloc_fragment((queries,), T.float32)
        decay = T.alloc_fragment((queries,), T.float32)
        mass = T.alloc_fragment((queries,), T.float32)
        step_mass = T.alloc_fragment((queries,), T.float32)

        first = tile * queries
        T.copy(Q[head, first : first + queries, :], q)
        T.fill(peak, -T.infinity(T.float32))
        T.clear(mass)
        T.clear(result)
        for step in T.Pipelined(T.ceildiv(T.min(first + queries, length), keys), num_stages=2):
            T.copy(K[head, step * keys : (step + 1) * keys, :], k)
            for i, j in T.Parallel(queries, keys):
                scores[i, j] = T.if_then_else(step * keys + j <= first + i, 0, -T.infinity(T.float32))
            T.gemm(q, k, scores, transpose_B=True, policy=T.GemmWarpPolicy.FullRow)
            rescale(scores, peak, old_peak, decay, mass, step_mass, scale)
            T.copy(scores, weights)
            for i, j in T.Parallel(queries, width):
                result[i, j] *= decay[i]
            T.copy(V[head, step * keys : (step + 1) * keys, :], v)
            T.gemm(weights, v, result, policy=T.GemmWarpPolicy.FullRow)
        for i, j in T.Parallel(queries, width):
            result[i, j] /= mass[i]
        T.copy(result, Out[head, first : first + queries, :])
    return Out
