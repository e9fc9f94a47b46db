from tests.rules.neighbours import assert_neighbours, cases


@cases(
    loop_longer_than_buffer="""
        s = T.alloc_shared((64,), "float32")
        for j in T.Parallel(«128|64»):
            s[j] = X[bx, j]  # !
        T.copy(s, Y[bx, 0:64])
    """,
    left_neighbour="""
        s = T.alloc_shared((128,), "float32")
        s[tx] = X[bx, tx]
        Y[bx, tx] = «s[tx - 1]|T.if_then_else(tx > 0, s[tx - 1], 0.0)»  # !
    """,
    guard_off_by_one="""
        s = T.alloc_shared((100,), "float32")
        if tx «<=|<» 100:
            s[tx] = X[bx, tx]  # !
        T.copy(s, Y[bx, 0:100])
    """,
    after_an_early_return="""
        s = T.alloc_shared((64,), "float32")
        if tx >= «96|64»:
            T.thread_return()
        s[tx] = X[bx, tx]  # !
        Y[bx, tx] = s[tx]
    """,
    global_index_on_chip="""
        s = T.alloc_shared((64, 128), "float32")
        T.copy(X[bx * 64, 0], s)
        for i, j in T.Parallel(64, 128):
            Y[bx * 64 + i, j] = s[«bx * 64 + i|i», j]  # !
    """,
    stage_not_wrapped="""
        s = T.alloc_shared((2, 128), "float32")
        for k in T.serial(4):
            T.copy(X[k, :], s[k % «3|2», :])  # !
            T.copy(s[k % 2, :], Y[bx * 4 + k, :])
    """,
    local_vector="""
        held = T.alloc_local((4,), "float32")
        for v in T.vectorized(«8|4»):
            held[v] = X[bx, v]  # !
        Y[bx, tx] = held[0]
    """,
    constant_global_index="""
        Y[bx, tx] = X[«256|-1», tx]  # !
    """,
    triangular_loop="""
        held = T.alloc_local((8,), "float32")
        T.clear(held)
        for i in T.serial(8):
            for j in T.serial(«9|8» - i):
                held[i + j] += X[i, j]  # !
        Y[bx, tx] = held[7]
    """,
    left_by_a_break="""
        held = T.alloc_local((8,), "float32")
        for i in T.serial(16):
            if i >= «9|8»:
                break
            held[i] = X[i, tx]  # !
        Y[bx, tx] = held[0]
    """,
    bounded_by_data="""
        held = T.alloc_local((8,), "float32")
        T.clear(held)
        for i in T.serial(16):
            if I[i] < 0:
                break
            held[i] = X[i, tx]
        for i in T.serial(I[0]):
            held[i] += 1
        Y[bx, tx] = held[I[1]]
    """,
    overhanging_a_tensor="""
        s = T.alloc_shared((96, 128), "float32")
        T.copy(X[bx * 96, 0], s)
        T.copy(s, Y[bx * 96, 0])
    """,
    fragment_shaped_by_its_loops="""
        f = T.alloc_fragment((8,), "float32")
        for j in T.Parallel(128):
            f[j] = X[bx, j]  # !
        for j in T.Parallel(128):
            Y[bx, j] = f[j]
        «T.copy(f, Y[bx + 4, 0:8])|pass»
    """,
    counted_from_the_end="""
        s = T.alloc_shared((128,), "float32")
        s[tx] = X[bx, tx]
        Y[bx, tx] = s[-1 - tx]
    """,
)
def test_out_of_bounds(text):
    assert_neighbours("out-of-bounds", text)


@cases(
    second_grid_axis="""
        with T.Kernel(4, «128 // 48|T.ceildiv(128, 48)», threads=128) as (bx, by):  # !
            s = T.alloc_shared((64, 48), "float32")
            T.copy(X[bx * 64, by * 48], s)
            T.copy(s, Y[bx * 64, by * 48])
    """,
    serial_loop="""
        for k in T.serial(«128 // 48|T.ceildiv(128, 48)»):  # !
            for i, j in T.Parallel(64, 48):
                Y[bx * 64 + i, k * 48 + j] = 0
    """,
    swapped_grid="""
        with T.Kernel(«2, 4|4, 2», threads=128) as (bx, by):  # !
            for i, j in T.Parallel(64, 64):
                Y[bx * 64 + i, by * 64 + j] = 0
    """,
    gaps_between_tiles="""
        for i, j in T.Parallel(«32|64», 128):
            Y[bx * 64 + i, j] = 0  # !
    """,
    diagonal_only="""
        with T.Kernel(4, 4, threads=128) as (bx, by):
            for i, j in T.Parallel(64, 32):
                Y[bx * 64 + i, «bx|by» * 32 + j] = 0  # !
    """,
    guard_off_by_one="""
        for i, j in T.Parallel(64, 128):
            if bx * 64 + i < «255|256»:
                Y[bx * 64 + i, j] = 0  # !
    """,
    flattened_grid="""
        with T.Kernel(«6|8», threads=128) as tile:  # !
            for i, j in T.Parallel(64, 64):
                Y[tile // 2 * 64 + i, tile % 2 * 64 + j] = 0
    """,
    interleaved_stores="""
        for i, j in T.Parallel(64, 64):
            Y[bx * 64 + i, 2 * j] = 0
            Y[bx * 64 + i, 2 * j + 1] = 1
    """,
    tail_in_a_second_launch="""
        with T.Kernel(256 // 96, threads=128) as bx:
            for i, j in T.Parallel(96, 128):
                Y[bx * 96 + i, j] = 0
        with T.Kernel(1, threads=128):
            for i, j in T.Parallel(64, 128):
                Y[192 + i, j] = 0
    """,
    scattered="""
        for i, j in T.Parallel(64, 128):
            Y[I[bx * 64 + i], j] = 0
    """,
)
def test_grid_coverage(text):
    assert_neighbours("grid-coverage", text, output=True)


@cases(
    initial_value="""
        with T.Kernel(3000, threads=128) as page:
            base = T.alloc_var(«"int32"|"int64"», init=page * (1 << 20))  # !
            P[base + T.get_thread_binding()] = 0
    """,
    growing_cursor="""
        cursor = T.alloc_var("int32")
        cursor = bx * 128 + tx
        for _ in T.serial(«3000|2048»):
            P[cursor] = 0
            cursor += 1 << 20  # !
    """,
    local_buffer="""
        with T.Kernel(3000, threads=128) as page:
            offset = T.alloc_local((1,), «"int32"|"uint32"»)
            offset[0] = page * (1 << 20)  # !
            P[offset[0] + T.get_thread_binding()] = 0
    """,
    named_with_a_load="""
        with T.Kernel(«3000|2000», threads=128) as page:
            start = page * (1 << 20) + I[0]  # !
            P[start + T.get_thread_binding()] = 0
    """,
    widened_by_tilelang="""
        with T.Kernel(3000, threads=128) as page:
            start = page * (1 << 20)
            P[start + T.get_thread_binding()] = 0
    """,
    hash="""
        with T.Kernel(3000, threads=128) as page:
            mixed = T.alloc_var("int32")
            mixed = page * 1103515245
            P[mixed % 1024] = 0
    """,
)
def test_index_overflow(text):
    assert_neighbours("index-overflow", text)


HEADS = """
    @T.prim_func
    def main(Q: T.Tensor((2, 512, 8, 64), "float32"), O: T.Tensor((2, 8, 512, 64), "float32")):
        with T.Kernel(16, 8, 2, threads=128) as (bx, h, b):
            tile = T.alloc_fragment((32, 64), "float32")
            row = bx * 32
"""


@cases(
    source=HEADS
    + """
            T.copy(Q[b, «row|row : row + 32», h, «0|:»], tile)  # !
            T.copy(tile, O[b, h, row, 0])
    """,
    destination=HEADS
    + """
            T.copy(O[b, h, row, 0], tile)
            T.copy(tile, Q[b, «row|row : row + 32», h, «0|:»])  # !
    """,
    atomic=HEADS
    + """
            T.copy(O[b, h, row, 0], tile)
            T.atomic_add(Q[b, «row|row : row + 32», h, «0|:»], tile)  # !
    """,
    padded_heads=HEADS
    + """
            T.copy(Q[b, bx, 0, 0], tile)
            T.copy(tile, O[b, h, row, 0])
    """,
)
def test_wrong_axis_copy(text):
    assert_neighbours("wrong-axis-copy", text)
