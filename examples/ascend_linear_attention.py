"""The backward pass of causal linear attention, `O = tril(Q K^T) V`, for Ascend A2/A3 (tilelang-ascend).

Each block takes one head and `width` of V's columns, and walks the sequence a chunk at a time with a running state.
The blocks of a head each hold a part of dQ and dK, so the vector cores add their rows in with `T.tile.atomic_add`.
dQ and dK must start as zeros. `Causal` is the lower triangle of ones.
"""

import tilelang
import tilelang.language as T

SCORES_READY, MASKED_READY, GRADIENT_READY = 0, 1, 2


@T.macro
def mask_scores(Scores, Masked, block, first_row, rows, causal, narrow):
    T.wait_cross_flag(SCORES_READY)
    T.copy(Scores[block, first_row, 0], rows)
    T.tile.mul(rows, rows, causal)
    T.copy(rows, narrow)
    T.copy(narrow, Masked[block, first_row, 0])
    T.set_cross_flag("MTE3", MASKED_READY)


# <typecheck> B=1, S=128, H=8, D=64
@tilelang.jit(workspace_idx=[8, 9, 10, 11], pass_configs={tilelang.PassConfigKey.TL_ASCEND_AUTO_SYNC: True})
def linear_attention_backward(B, S, H, D, chunk=64, width=32):
    shape, half = (B, S, H, D), chunk // 2
    chunks, parts = S // chunk, D // width
    blocks = B * H * parts

    @T.prim_func
    def backward(
        Q: T.Tensor(shape, "float16"),
        K: T.Tensor(shape, "float16"),
        V: T.Tensor(shape, "float16"),
        dO: T.Tensor(shape, "float16"),
        Causal: T.Tensor((chunk, chunk), "float32"),
        dQ: T.Tensor(shape, "float32"),
        dK: T.Tensor(shape, "float32"),
        dV: T.Tensor(shape, "float32"),
        Scores: T.Tensor((blocks, chunk, chunk), "float32"),
        Masked: T.Tensor((blocks, chunk, chunk), "float16"),
        Gradient: T.Tensor((blocks, chunk, D), "float32"),
        State: T.Tensor((blocks, D, width), "float16"),
    ):
        with T.Kernel(blocks, is_npu=True) as (cid, vid):
            b = cid // (H * parts)
            h = cid // parts % H
            left = cid % parts * width

            q = T.alloc_L1((chunk, D), "float16")
            k = T.alloc_L1((chunk, D), "float16")
            v = T.alloc_L1((chunk, width), "float16")
            d_out = T.alloc_L1((chunk, width), "float16")
            masked = T.alloc_L1((chunk, chunk), "float16")
            past = T.alloc_L1((D, width), "float16")
            scores = T.alloc_L0C((chunk, chunk), "float32")
            gradient = T.alloc_L0C((chunk, D), "float32")
            d_value = T.alloc_L0C((chunk, width), "float32")
            state = T.alloc_L0C((D, width), "float32")

            causal = T.alloc_ub((half, chunk), "float32")
            rows = T.alloc_ub((half, chunk), "float32")
            narrow = T.alloc_ub((half, chunk), "float16")
            tile = T.alloc_ub((half, D), "float32")

            with T.Scope("C"):
                # dQ looks back, at the sum of K^T V over the earlier chunks.
                for c in T.serial(chunks):
                    top = c * chunk
                    T.copy(K[b, top : top + chunk, h, :], k)
                    T.copy(V[b, top : top + chunk, h, left : left + width], v)
                    T.copy(dO[b, top : top + chunk, h, left : left + width], d_out)
                    T.gemm_v0(d_out, v, scores, transpose_B=True, init=True)
                    T.copy(scores, Scores[cid, :, :])
                    T.set_cross_flag("FIX", SCORES_READY)
                    T.wait_cross_flag(MASKED_READY)
                    T.copy(Masked[cid, :, :], masked)
                    T.gemm_v0(masked, k, gradient, init=True)
                    if c > 0:
                        T.copy(State[cid, :, :], past)
                        T.gemm_v0(d_out, past, gradient, transpose_B=True)
                    T.copy(gradient, Gradient[cid, :, :])
                    T.set_cross_flag("FIX", GRADIENT_READY)
                    T.gemm_v0(k, v, state, transpose_A=True, init=(c == 0))
                    T.copy(state, State[cid, :, :])

                # dK and dV look ahead, at the sum of Q^T dO over the later chunks.
                for c in T.serial(chunks):
                    top = (chunks - 1 - c) * chunk
                    T.copy(Q[b, top : top + chunk, h, :], q)
                    T.copy(K[b, top : top + chunk, h, :], k)
                    T.copy(V[b, top : top + chunk, h, left : left + width], v)
                    T.copy(dO[b, top : top + chunk, h, left : left + width], d_out)
                    T.gemm_v0(d_out, v, scores, transpose_B=True, init=True)
                    T.copy(scores, Scores[cid, :, :])
                    T.set_cross_flag("FIX", SCORES_READY)
                    T.wait_cross_flag(MASKED_READY)
                    T.copy(Masked[cid, :, :], masked)
                    T.gemm_v0(masked, q, gradient, transpose_A=True, init=True)
                    if c > 0:
                        T.copy(State[cid, :, :], past)
                        T.gemm_v0(v, past, gradient, transpose_B=True)
                    T.copy(gradient, Gradient[cid, :, :])
                    T.set_cross_flag("FIX", GRADIENT_READY)

                    T.gemm_v0(q, k, scores, transpose_B=True, init=True)
                    T.copy(scores, Scores[cid, :, :])
                    T.set_cross_flag("FIX", SCORES_READY)
                    T.wait_cross_flag(MASKED_READY)
                    T.copy(Masked[cid, :, :], masked)
                    T.gemm_v0(masked, d_out, d_value, transpose_A=True, init=True)
                    if c > 0:
                        T.gemm_v0(k, past, d_value)
                    T.copy(d_value, dV[b, top : top + chunk, h, left : left + width])
                    T.gemm_v0(q, d_out, state, transpose_A=True, init=(c == 0))
                    T.copy(state, State[cid, :, :])

            with T.Scope("V"):
                own = vid * half
                T.copy(Causal[own : own + half, :], causal)
                for c in T.serial(chunks):
                    row = c * chunk + own
                    mask_scores(Scores, Masked, cid, own, rows, causal, narrow)
                    T.wait_cross_flag(GRADIENT_READY)
                    T.copy(Gradient[cid, own : own + half, :], tile)
                    T.tile.atomic_add(dQ[b, row : row + half, h, 0:D], tile)
                for c in T.serial(chunks):
                    row = (chunks - 1 - c) * chunk + own
                    mask_scores(Scores, Masked, cid, own, rows, causal, narrow)
                    T.wait_cross_flag(GRADIENT_READY)
                    T.copy(Gradient[cid, own : own + half, :], tile)
                    T.tile.atomic_add(dK[b, row : row + half, h, 0:D], tile)
                    mask_scores(Scores, Masked, cid, own, rows, causal, narrow)

    return backward
