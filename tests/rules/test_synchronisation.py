from tests.rules.neighbours import assert_neighbours, cases


@cases(
    even_threads="""
        if «tx|bx» % 2 == 0:
            T.sync_threads()  # !
    """,
    part_of_a_warp="""
        if tx < «16|64»:
            T.sync_threads()  # !
    """,
    ragged_last_block="""
        if bx * 128 + tx < «500|384»:
            T.sync_threads()  # !
    """,
    uneven_trip_count="""
        for k in T.serial(tx, «200|256», 128):
            T.sync_threads()  # !
    """,
    early_return="""
        if «tx|bx» >= 3:
            T.thread_return()
        T.sync_threads()  # !
    """,
    unpaired_arm="""
        if tx % 64 < 32:
            T.sync_threads()  # !
            «T.sync_threads()|pass»
        else:
            T.sync_threads()
    """,
    named_barrier_short_of_threads="""
        if tx < 64:
            T.sync_threads(barrier_id=1, arrive_count=«128|64»)  # !
    """,
    named_barrier_with_too_many="""
        T.sync_threads(barrier_id=1, arrive_count=«64|128»)  # !
    """,
    grid_barrier="""
        if bx < «2|4»:
            T.sync_grid()  # !
    """,
    arrive_and_wait="""
        if tx < 32:
            T.named_barrier_arrive(1, 128)
        else:
            T.sync_threads(1, 128)
    """,
    uniform_data="""
        for k in T.serial(I[bx]):
            if I[k] > 0:
                T.sync_threads()
    """,
)
def test_divergent_barrier(text):
    assert_neighbours("divergent-barrier", text)


STAGED = """
        s = T.alloc_shared((128,), "float32")
        f = T.alloc_fragment((128,), "float32")
        T.clear(f)"""
CONSUME = """
            for j in T.Parallel(128):
                f[j] += s[j]"""
STORE = """
        T.copy(f, Y[bx, :])
"""
IN_PLACE = f"""{STAGED}
        for k in T.Pipelined(8, num_stages=«2|0»):
            T.copy(X[k, :], s)
            for j in T.Parallel(128):
                s[j] *= 2  # !{CONSUME}{STORE}"""


@cases(
    loaded_twice_by_loops=f"""{STAGED}
        for k in T.Pipelined(8, num_stages=«2|0»):
            T.copy(X[k, :], s){CONSUME}
            for j in T.Parallel(128):
                s[j] = X[k + 8, j]  # !{CONSUME}{STORE}""",
    refilled_by_hand=f"""{STAGED}
        T.copy(X[0, :], s)
        for k in «T.Pipelined(8, num_stages=2)|T.serial(8)»:{CONSUME}
            T.copy(X[k + 1, :], s)  # !{STORE}""",
    carried_through_a_tensor="""
        s = T.alloc_shared((128,), "float32")
        for k in T.Pipelined(8, num_stages=2):
            T.copy(Y[bx * 16 + k, :], s)  # !
            for j in T.Parallel(128):
                Y[bx * 16 + k + «1|0», j] = s[j] * 2
    """,
    read_after_the_loop=f"""{STAGED}
        for k in T.Pipelined(8, num_stages=«2|0»):
            T.copy(X[k, :], s){CONSUME}
        T.copy(s, Y[bx + 4, :])  # !{STORE}""",
    written_in_place=IN_PLACE,
    reader_in_an_earlier_stage=f"""{STAGED}
        for k in T.Pipelined(8, order=[0, 1], stage=[«1, 0|0, 1»]):  # !
            T.copy(X[k, :], s){CONSUME}{STORE}""",
    schedule_too_short=f"""{STAGED}
        for k in T.Pipelined(8, order=[0«|, 1»], stage=[0«|, 1»]):  # !
            T.copy(X[k, :], s){CONSUME}{STORE}""",
    wait_leaves_it_pending="""
        s = T.alloc_shared((2, 128), "float32")
        T.async_copy(X[0, :], s[0, :])
        T.async_copy(X[1, :], s[1, :])
        T.ptx_wait_group(1)
        T.copy(s[«1|0», :], Y[bx, :])  # !
    """,
    wait_after_the_read=f"""{STAGED}
        for k in T.serial(8):
            T.async_copy(X[k, :], s)
            «pass|T.ptx_wait_group(0)»{CONSUME}  # !
            T.ptx_wait_group(0){STORE}""",
    waits_added_by_the_pipeline=f"""{STAGED}
        for k in T.Pipelined(8, num_stages=2):
            T.async_copy(X[k, :], s){CONSUME}{STORE}""",
    two_halves=f"""{STAGED}
        for k in T.Pipelined(8, num_stages=2):
            T.copy(X[k, 0:64], s[0:64])
            T.copy(X[k + 8, 0:64], s[64:128]){CONSUME}{STORE}""",
    double_buffered_by_hand="""
        s = T.alloc_shared((2, 128), "float32")
        T.async_copy(X[0, :], s[0, :])
        for k in T.serial(8):
            T.async_copy(X[k + 1, :], s[(k + 1) % 2, :])
            T.ptx_wait_group(1)
            T.copy(s[k % 2, :], Y[bx * 8 + k, :])
    """,
)
def test_pipeline_hazard(text):
    assert_neighbours("pipeline-hazard", text, target="sm_80")


@cases(
    producer_warp_hands_the_buffer_over=IN_PLACE.replace("«2|0»", "2"),
    tma_without_its_wait="""
        s = T.alloc_shared((64, 128), "float32")
        done = T.alloc_barrier(128)
        T.tma_copy(X[0, 0], s, barrier=done)
        T.barrier_arrive(done)
        «pass|T.barrier_wait(done, 0)»
        T.copy(s, Y[bx * 64, 0])  # !
    """,
    loaded_again_with_the_same_data=f"""{STAGED}
        for k in T.Pipelined(8, num_stages=2):
            T.copy(X[k, :], s)
            T.copy(X[k« + 8|», :], s)  # !{CONSUME}{STORE}""",
    waits_on_another_barrier="""
        s = T.alloc_shared((64, 128), "float32")
        done, other = T.alloc_barrier(128), T.alloc_barrier(128)
        T.tma_copy(X[0, 0], s, barrier=done)
        T.barrier_arrive(done)
        T.barrier_arrive(other)
        T.barrier_wait(«other|done», 0)
        T.copy(s, Y[bx * 64, 0])  # !
    """,
)
def test_pipeline_hazard_on_hopper(text):
    assert_neighbours("pipeline-hazard", text, target="sm_90a")
