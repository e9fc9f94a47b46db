from tests.rules.neighbours import assert_neighbours, cases, kernel
from tests.support import check, problems

PRODUCT = """
        a = T.alloc_shared((64, 64), "float16")
        acc = T.alloc_fragment((64, 64), "float32")
        T.copy(H[0, 0], a)"""


@cases(
    running_maximum="""
        f = T.alloc_fragment((8, 128), "float32")
        best = T.alloc_fragment((8,), "float32")
        T.copy(X[0, 0], f)
        T.reduce_max(f, best, dim=1, clear=«False|True»)  # !
        T.copy(best, Y[bx, 0:8])
    """,
    local_sum="""
        total = T.alloc_local((1,), "float32")
        «pass|total[0] = 0»
        for k in T.serial(8):
            total[0] += X[k, tx]  # !
        Y[bx, tx] = total[0]
    """,
    copy_in_the_wrong_direction="""
        s = T.alloc_shared((128,), "float32")
        T.copy(«s, X[bx, :]|X[bx, :], s»)  # !
        T.copy(s, Y[bx, :])
    """,
    cleared_too_late=PRODUCT
    + """
        for k in T.serial(4):
            if k == «1|0»:
                T.clear(acc)
            T.gemm(a, a, acc)  # !
        T.copy(acc, Y[bx * 64, 0])
    """,
    clear_accum_inverted=PRODUCT
    + """
        for k in T.serial(4):
            T.gemm(a, a, acc, clear_accum=k «!=|==» 0)  # !
        T.copy(acc, Y[bx * 64, 0])
    """,
    half_cleared="""
        s = T.alloc_shared((128,), "float32")
        for j in T.Parallel(«64|128»):
            s[j] = 0
        for j in T.Parallel(128):
            s[j] += X[bx, j]  # !
        T.copy(s, Y[bx, :])
    """,
    other_half="""
        s = T.alloc_shared((2, 128), "float32")
        T.copy(X[bx, :], s[0, :])
        T.copy(s[«1|0», :], Y[bx, :])  # !
    """,
    previous_iteration="""
        last = T.alloc_local((1,), "float32")
        for k in T.serial(8):
            Y[bx * 8 + k, tx] = «last[0]|T.if_then_else(k > 0, last[0], 0.0)»  # !
            last[0] = X[k, tx]
    """,
    atomic_into_shared="""
        s = T.alloc_shared((8,), "float32")
        «pass|T.clear(s)»
        T.atomic_add(s[tx % 8], X[bx, tx])  # !
        T.copy(s, Y[bx, 0:8])
    """,
    written_through_a_view="""
        s = T.alloc_shared((128,), "float32")
        rows = T.reshape(s, (2, 64))
        «pass|T.copy(X[0, 0], rows)»
        T.copy(s, Y[bx, :])  # !
    """,
    producer_later_in_the_text="""
        s = T.alloc_shared((64,), "float32")
        if tx < 64:
            T.sync_threads(1, 128)
            Y[bx, tx] = s[tx]
        else:
            s[tx - 64] = X[bx, tx]
            T.sync_threads(1, 128)
    """,
    first_by_a_flag="""
        seen = T.alloc_var("int32")
        last = T.alloc_local((1,), "float32")
        for k in T.serial(8):
            if seen > 0:
                Y[bx * 8 + k, tx] = last[0]
            last[0] = X[k, tx]
            seen = 1
    """,
    filled_by_external_code="""
        held = T.alloc_local((1,), "float32")
        T.call_extern("handle", "fill", held[0])
        Y[bx, tx] = held[0]
    """,
)
def test_uninitialized_read(text):
    assert_neighbours("uninitialized-read", text)


LIBRARY = """
    @tilelang.jit
    def make(n, side, depth, fresh):
        @T.prim_func
        def main(X: T.Tensor((n, 256), "float16"), Y: T.Tensor((n, n), "float32")):
            with T.Kernel(T.ceildiv(n, side), threads=128) as bx:
                a = T.alloc_shared((side, depth), "float16")
                acc = T.alloc_fragment((side, side), "float32")
                T.copy(X[bx * side, 0], a)
                %s
                T.gemm(a, a, acc, transpose_B=True)
                T.copy(acc, Y[bx * side, 0])
        return main
"""


def test_a_missing_clear_is_an_error_whatever_the_sampled_sizes():
    assert [found.rule for found in problems(LIBRARY % "pass")] == ["uninitialized-read"]


def test_a_clear_under_a_sampled_flag_is_no_error():
    assert not problems(LIBRARY % "if fresh: T.clear(acc)")
    assert not problems(LIBRARY % "if not fresh: T.clear(acc)")
    assert [found.rule for found in problems(LIBRARY % "if fresh: T.clear(acc)", fresh=False)] == ["uninitialized-read"]


@cases(
    stored_to_the_input="""
        for i, j in T.Parallel(64, 128):
            «X|Y»[bx * 64 + i, j] = Y[bx * 64 + i, j] * 2  # !
    """,
    copy_in_the_wrong_direction="""
        s = T.alloc_shared((64, 128), "float32")
        T.clear(s)
        T.copy(«Y[bx * 64, 0], s|s, Y[bx * 64, 0]»)  # !
    """,
    wrong_out_idx="""
        @tilelang.jit(out_idx=[«0|1»])
        def make():
            @T.prim_func
            def main(X: T.Tensor((128,), "float32"), Y: T.Tensor((128,), "float32")):  # !
                with T.Kernel(1, threads=128):
                    T.copy(X, Y)
            return main
    """,
    stored_in_a_branch_that_is_off="""
        if False:
            T.copy(X, Y)
    """,
    stored_atomically="""
        T.atomic_store(Y[I[bx], tx], X[bx, tx], memory_order="relaxed")
    """,
)
def test_unwritten_output(text):
    assert_neighbours("unwritten-output", text, output=True)


@cases(
    fragment="""
        «spare|_spare» = T.alloc_fragment((128,), "float32")  # !
    """,
    variable_with_an_initial_value="""
        count = T.alloc_var("int32", init=3)  # !
        Y[bx, tx] = «3|count»
    """,
    named_only_in_a_comment="""
        s = T.alloc_shared((128,), "float32")  # !
        «# |»T.copy(X[bx, :], s)
    """,
    only_its_shape_is_used="""
        s = T.alloc_shared((128,), "float32")
        Y[bx, tx] = s.shape[0]
    """,
)
def test_unused_buffer(text):
    assert_neighbours("unused-buffer", text)


def test_a_broken_line_excuses_the_buffers_that_it_names():
    text = kernel(
        """
        s = T.alloc_shared((64, 128), "float32")
        T.copy(X[bx * 64, 0] s)
        T.copy(s Y[bx * 64, 0])
        T.copy(s, X[bx * 64, 0])
        """,
        output=True,
    )
    assert {found.rule for found in check(text).findings} == {"syntax-error"}


REDUCER = """
        partial = T.alloc_reducer((1,), "float32")
        total = T.alloc_fragment((1,), "float32")"""
RESULT = """
        T.copy(total, Y[bx, 0:1])
"""


@cases(
    not_initialised=f"""{REDUCER}
        «pass|T.reducer_init(partial)»
        for j in T.Parallel(128):
            T.reducer_update(partial[0], X[bx, j])  # !
        T.finalize_reducer(partial, total){RESULT}""",
    updated_by_every_thread=f"""{REDUCER}
        T.reducer_init(partial)
        for j in T.«serial|Parallel»(128):
            T.reducer_update(partial[0], X[bx, j])  # !
        T.finalize_reducer(partial, total){RESULT}""",
    finalised_in_a_loop=f"""{REDUCER}
        T.reducer_init(partial)
        for k in T.serial(4):
            for j in T.Parallel(128):
                T.reducer_update(partial[0], X[k, j])
        «    |»T.finalize_reducer(partial, total)  # !{RESULT}""",
    read_directly=f"""{REDUCER}
        T.reducer_init(partial)
        for j in T.Parallel(128):
            T.reducer_update(partial[0], X[bx, j])
        T.finalize_reducer(partial, total)
        T.copy(«partial|total», Y[bx, 0:1])  # !
    """,
)
def test_reducer_misuse(text):
    assert_neighbours("reducer-misuse", text)
