from tests.rules.neighbours import assert_neighbours, cases


@cases(
    copy_inside="""
        s = T.alloc_shared((4, 128), "float32")
        for i in T.«Parallel|serial»(4):
            T.copy(X[i, :], s[i, :])  # !
        T.copy(s, Y[bx * 4, 0])
    """,
    pipeline_inside="""
        for j in T.Parallel(128):
            for k in T.Pipelined(4«, num_stages=2|»):  # !
                Y[bx * 4 + k, j] = X[k, j]
    """,
    serial_between="""
        for i in T.Parallel(4):
            for k in T.serial(2):
                for j in T.«Parallel|serial»(64):  # !
                    Y[bx * 4 + i, k * 64 + j] = 0
    """,
    name_between="""
        for i in T.Parallel(4):
            «row = bx * 4 + i|»
            for j in T.Parallel(128):  # !
                Y[bx * 4 + i, j] = 0
    """,
    condition_between="""
        for i in T.«Parallel|serial»(4):
            if i < 2:
                for j in T.Parallel(128):  # !
                    Y[bx * 4 + i, j] = 0
    """,
    single_elements="""
        for j in T.Parallel(128):
            T.copy(X[bx, j], Y[bx, j])
            T.atomic_add(I[j], 1)
    """,
)
def test_loop_nesting(text):
    assert_neighbours("loop-nesting", text)


@cases(
    read="""
        held = T.alloc_local((4,), "float32")
        T.fill(held, 1)
        for j in T.Parallel(128):
            Y[bx, j] = held[«j % 4|0»]  # !
    """,
    second_axis="""
        held = T.alloc_«local|fragment»((4, 128), "float32")
        for i, j in T.Parallel(4, 128):
            held[i, j] = X[i, j]  # !
        T.copy(held, Y[bx * 4, 0])
    """,
    under_a_serial_loop="""
        held = T.alloc_local((4,), "float32")
        for j in T.Parallel(128):
            for v in T.serial(4):
                held[«j + v|v»] = X[v, j]  # !
            Y[bx, j] = held[0]
    """,
    scratch_through_a_name="""
        held = T.alloc_local((4,), "float32")
        for j in T.Parallel(128):
            slot = j % 4
            held[slot] = X[bx, j]
            Y[bx, j] = held[slot]
    """,
)
def test_parallel_indexed_local(text):
    assert_neighbours("parallel-indexed-local", text)
