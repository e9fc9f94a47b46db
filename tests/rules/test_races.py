from tests.rules.neighbours import assert_neighbours, cases


@cases(
    dropped_index="""
        for i, j in T.Parallel(64, 128):
            Y[bx * 64 + i, «0|j»] = X[bx * 64 + i, j]  # !
    """,
    halved_index="""
        for j in T.Parallel(128):
            Y[bx, j // 2] = X[bx, «j|j // 2»]  # !
    """,
    short_stride="""
        s = T.alloc_shared((1024,), "float32")
        for i, j in T.Parallel(8, 128):
            s[i * «64|128» + j] = X[i, j]  # !
        T.copy(s[0:128], Y[bx, :])
    """,
    shift_in_place="""
        s = T.alloc_shared((128,), "float32")
        t = T.alloc_shared((128,), "float32")
        T.copy(X[bx, :], s)
        T.copy(X[bx, :], t)
        for j in T.Parallel(127):
            s[j] = «s|t»[j + 1]  # !
        T.copy(s, Y[bx, :])
    """,
    fragment_sum="""
        f = T.alloc_fragment((8, 128), "float32")
        r = «T.alloc_fragment((8,), "float32")|T.alloc_reducer((8,), "float32", replication="all")»
        T.copy(X[0, 0], f)
        T.clear(r)
        for i, j in T.Parallel(8, 128):
            r[i] += f[i, j]  # !
        «pass|T.finalize_reducer(r)»
        T.copy(r, Y[bx, 0:8])
    """,
    through_a_view="""
        s = T.alloc_shared((256,), "float32")
        T.copy(X[0, :], s[0:128])
        T.copy(X[1, :], s[128:256])
        rows = T.reshape(s, (2, 128))
        for j in T.Parallel(127):
            rows[1, j] = s[j + «129|1»]  # !
        T.copy(rows[1, :], Y[bx, :])
    """,
    through_a_variable="""
        total = T.alloc_var("float32")
        for j in T.Parallel(128):
            total = X[bx, j] * 2
            Y[bx, «0|j»] = total  # !
    """,
    guarded_by_the_racing_index="""
        for i, j in T.Parallel(8, 128):
            if j < «2|1»:
                Y[bx, i] = X[i, j]  # !
    """,
    counting="""
        for j in T.Parallel(128):
            «I[bx] += 1|T.atomic_add(I[bx], 1)»  # !
    """,
    every_thread_adds="""
        «Y[bx, 0] += X[bx, tx]|T.atomic_add(Y[bx, 0], X[bx, tx])»  # !
    """,
    one_store_per_warp="""
        held = T.alloc_local((1,), "float32")
        held[0] = X[bx, tx]
        Y[bx, tx // 32] = «held[0]|T.warp_reduce_sum(held[0])»  # !
    """,
    same_value="""
        for i, j in T.Parallel(8, 128):
            Y[bx, i] = X[bx, i]
    """,
    broadcast_then_stored="""
        f = T.alloc_fragment((8, 128), "float32")
        for i, j in T.Parallel(8, 128):
            f[i, j] = X[bx, i]
        for i, j in T.Parallel(8, 128):
            Y[bx, i] = f[i, j]
    """,
    scatter="""
        for j in T.Parallel(128):
            Y[bx, I[j]] = X[bx, j]
    """,
    chosen_by_data="""
        for j in T.Parallel(128):
            if I[j] == 7:
                Y[bx, 0] = X[bx, j]
    """,
    ordered_by_tilelangs_barrier="""
        s = T.alloc_shared((128,), "float32")
        for j in T.Parallel(128):
            s[j] = X[bx, j]
            Y[bx, j] = s[127 - j]
    """,
    idempotent_update="""
        for i, j in T.Parallel(8, 128):
            Y[bx, i] = T.max(Y[bx, i], 0.0)
    """,
)
def test_parallel_race(text):
    assert_neighbours("parallel-race", text)


@cases(
    dropped_block_index="""
        s = T.alloc_shared((64, 128), "float32")
        T.copy(X[bx * 64, 0], s)
        T.copy(s, Y[«0|bx * 64», 0])  # !
    """,
    overlapping_tiles="""
        f = T.alloc_fragment((64, 128), "float32")
        T.copy(X[bx * «64|32», 0], f)
        T.copy(f, Y[bx * 32, 0])  # !
    """,
    split_k="""
        with T.Kernel(4, 2, threads=128) as (bx, part):
            a = T.alloc_shared((64, 64), "float16")
            acc = T.alloc_fragment((64, 64), "float32")
            T.copy(H[bx * 64, part * 64], a)
            T.gemm(a, a, acc, transpose_B=True, clear_accum=True)
            for i, j in T.Parallel(64, 64):
                «Y[bx * 64 + i, j] = acc[i, j]|T.atomic_add(Y[bx * 64 + i, j], acc[i, j])»  # !
    """,
    grouped_heads="""
        for j in T.Parallel(128):
            Y[bx // 2, j] = X[«bx|bx // 2», j]  # !
    """,
    cleared_in_the_same_launch="""
        for j in T.Parallel(128):
            Y[«0|bx», j] = 0  # !
        for j in T.Parallel(128):
            T.atomic_add(Y[«0|bx», j], X[bx, j])
    """,
    reads_the_neighbours_output="""
        for j in T.Parallel(128):
            Y[bx, j] = X[bx, j]  # !
        «pass|T.sync_grid()»
        for j in T.Parallel(128):
            H[bx, j] = Y[(bx + 1) % 4, j]
    """,
    in_place_with_an_idle_axis="""
        with T.Kernel(4, «2|1», threads=128) as (bx, by):
            f = T.alloc_fragment((128,), "float32")
            T.copy(Y[bx, :], f)
            for j in T.Parallel(128):
                f[j] *= 2
            T.copy(f, Y[bx, :])  # !
    """,
    dynamic_grid="""
        @tilelang.jit
        def make():
            n = T.dynamic("n")
            @T.prim_func
            def main(X: T.Tensor((n, 128), "float32"), Y: T.Tensor((n, 128), "float32")):
                with T.Kernel(T.ceildiv(n, 8), threads=128) as bx:
                    for i, j in T.Parallel(8, 128):
                        if bx * 8 + i < n:
                            Y[«i|bx * 8 + i», j] = X[bx * 8 + i, j]  # !
            return main
    """,
    persistent="""
        for wave in T.serial(3):
            tile = wave * «2|4» + bx
            for j in T.Parallel(128):
                Y[tile, j] += X[tile, j]  # !
    """,
    one_block_writes="""
        if bx == 0:
            T.copy(X[bx, :], Y[0, :])
    """,
    staging_reused="""
        s = T.alloc_shared((128,), "float32")
        T.copy(X[bx, :], s)
        T.copy(s, Y[bx + 1, :])
        T.copy(X[0, :], s)
        T.copy(s, Y[0, :])
    """,
    symmetric="""
        with T.Kernel(4, 4, threads=32) as (bx, by):
            Y[bx, by] = X[bx, 0] * X[by, 0]
            Y[by, bx] = X[bx, 0] * X[by, 0]
    """,
    rows_from_a_table="""
        T.copy(X[bx, :], Y[I[bx], :])
    """,
)
def test_block_race(text):
    assert_neighbours("block-race", text)


def test_a_race_names_both_iterations_and_the_element():
    found = assert_neighbours(
        "parallel-race",
        """
        for i, j in T.Parallel(2, 96):
            Y[bx, i * «32|96» + j] = X[i, j]  # !
        """,
    )
    assert "`i=0, j=32` and `i=1, j=0`" in found.message and "`Y[0, 32]`" in found.message
