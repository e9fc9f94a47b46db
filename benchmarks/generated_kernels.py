"""Seeded random kernels that mix the language's features, at sizes that tiles do not divide."""

import random
import textwrap

FLOATS = ("float16", "bfloat16", "float32")


def _kernel(tensors, grid, threads, lines):
    params = ", ".join(f'{name}: T.Tensor({shape}, "{dtype}")' for name, (shape, dtype) in tensors.items())
    names = ", ".join(("bx", "by")[: len(grid)])
    launch = f"T.Kernel({', '.join(map(str, grid))}, threads={threads})"
    head = f"@T.prim_func\ndef main({params}):\n    with {launch} as ({names},):\n"
    return head + textwrap.indent("\n".join(lines), " " * 8) + "\n"


def _extent(pick, tile, blocks):
    """That `blocks` tiles cover: exactly, or with a remainder that does or does not keep rows aligned."""
    return tile * blocks - pick.choice((0, 0, min(8, tile // 2), pick.randrange(tile)))


def _formula(pick, terms, depth=2):
    if not depth:
        return pick.choice(terms)
    a, b = _formula(pick, terms, depth - 1), _formula(pick, terms, pick.randrange(depth))
    forms = (
        "({a} + {b})",
        "({a} * {b})",
        "({a} - {b} * 0.5)",
        "T.max({a}, {b})",
        "T.if_then_else((i + j) % 3 == 0, {a}, {b})",
    )
    return pick.choice(forms).format(a=a, b=b)


def tiles(pick):
    """Copies through shared memory and fragments, elementwise maths, a reduction and its broadcast."""
    rows, columns = pick.choice((1, 4, 8, 16, 32)), pick.choice((16, 32, 64, 128, 256))
    grid = (pick.randint(1, 2), pick.randint(1, 2))
    shape = (_extent(pick, rows, grid[0]), _extent(pick, columns, grid[1]))
    dtypes = [pick.choice(FLOATS), pick.choice((*FLOATS, "int8", "float8_e4m3fn")), pick.choice(FLOATS)]
    tensors = {name: (shape, dtype) for name, dtype in zip("ABC", dtypes, strict=True)}
    corner, lines, terms = f"bx * {rows}, by * {columns}", [], []
    for name, dtype in zip("AB", dtypes, strict=False):
        scope = pick.choice(("shared", "fragment", "global"))
        if scope == "global":
            terms.append(f'T.cast({name}[bx * {rows} + i, by * {columns} + j], "float32")')
            continue
        lines += [
            f'{name}_tile = T.alloc_{scope}(({rows}, {columns}), "{dtype}")',
            f"T.copy({name}[{corner}], {name}_tile)",
        ]
        mirrored = scope == "shared" and pick.random() < 0.4
        terms.append(f'T.cast({name}_tile[i, {f"{columns - 1} - j" if mirrored else "j"}], "float32")')
    loop = f"for i, j in T.Parallel({rows}, {columns}):\n    "
    lines += [
        f'value = T.alloc_fragment(({rows}, {columns}), "float32")',
        f"{loop}value[i, j] = {_formula(pick, terms)}",
    ]
    step = pick.choice(("none", "reduce", "reduce", "scan"))
    if step == "reduce":
        axis, kind = pick.randrange(2), pick.choice(("sum", "max", "min", "absmax"))
        lines += [
            f'folded = T.alloc_fragment(({(columns, rows)[axis]},), "float32")',
            f"T.reduce_{kind}(value, folded, dim={axis})",
            f"{loop}value[i, j] -= folded[{'ji'[axis]}]",
        ]
    elif step == "scan":
        lines.append(f"T.cumsum(value, dim={pick.randrange(2)}, reverse={pick.random() < 0.5})")
    if pick.random() < 0.5:
        lines += [
            f'out = T.alloc_shared(({rows}, {columns}), "{dtypes[2]}")',
            "T.copy(value, out)",
            f"T.copy(out, C[{corner}])",
        ]
    else:
        lines.append(f"T.copy(value, C[{corner}])")
    return _kernel(tensors, grid, pick.choice((32, 64, 128, 256)), lines)


def product(pick):
    """A pipelined GEMM, with every transpose, policy and operand scope."""
    threads = pick.choice((32, 128, 128, 256))
    m, n = (pick.choice((16, 32) if threads == 32 else (64, 128) if threads == 256 else (32, 64)) for _ in "mn")
    dtype = pick.choice(("float16", "float16", "bfloat16", "float32", "int8", "float8_e4m3fn"))
    narrow, k = dtype in ("int8", "float8_e4m3fn"), pick.choice((32, 64))
    flip_a, flip_b = (False, True) if narrow else (pick.random() < 0.4, pick.random() < 0.5)
    grid, steps, total = (pick.randint(1, 2), 1), pick.randint(1, 4), "int32" if dtype == "int8" else "float32"
    M, N, K = _extent(pick, m, grid[0]), _extent(pick, n, 1), _extent(pick, k, steps)

    def flipped(pair, flip):
        return pair[::-1] if flip else pair

    tensors = {"A": (flipped((M, K), flip_a), dtype), "B": (flipped((K, N), flip_b), dtype), "C": ((M, N), total)}
    lines = [
        f'a = T.alloc_{pick.choice(("shared", "shared", "fragment"))}({flipped((m, k), flip_a)}, "{dtype}")',
        f'b = T.alloc_shared({flipped((k, n), flip_b)}, "{dtype}")',
        f'c = T.alloc_fragment(({m}, {n}), "{total}")',
        "T.clear(c)",
        f"for step in T.Pipelined({steps}, num_stages={pick.randrange(4)}):",
        f"    T.copy(A[{', '.join(flipped((f'bx * {m}', f'step * {k}'), flip_a))}], a)",
        f"    T.copy(B[{', '.join(flipped((f'step * {k}', '0'), flip_b))}], b)",
        f"    T.gemm(a, b, c, transpose_A={flip_a}, transpose_B={flip_b},"
        f" policy=T.GemmWarpPolicy.{pick.choice(('Square', 'FullRow', 'FullCol'))})",
    ]
    if pick.random() < 0.4:
        lines += [
            f'peak = T.alloc_fragment(({m},), "{total}")',
            "T.reduce_max(c, peak, dim=1)",
            f"for i, j in T.Parallel({m}, {n}):\n    c[i, j] -= peak[i]",
        ]
    staged = [f'out = T.alloc_shared(({m}, {n}), "{total}")', "T.copy(c, out)", f"T.copy(out, C[bx * {m}, 0])"]
    lines += pick.choice((staged, [f"T.copy(c, C[bx * {m}, 0])"], [f"T.atomic_add(C[bx * {m}, 0], c)"]))
    return _kernel(tensors, grid, threads, lines)


def threads(pick):
    """Thread-level code: vector loops, an exchange through shared memory, shuffles and atomics."""
    count, width, dtype, steps = (
        pick.choice((32, 64, 128)),
        pick.choice((1, 2, 4, 8)),
        pick.choice(FLOATS),
        pick.randint(1, 3),
    )
    length = _extent(pick, count * width, 2 * steps)
    lines = [
        "tx = T.get_thread_binding()",
        f'mine = T.alloc_local(({width},), "{dtype}")',
        f'board = T.alloc_shared(({count * width},), "{dtype}")',
        'total = T.alloc_var("float32", init=0)',
        f"for step in T.serial({steps}):",
        f"    first = ((bx * {steps} + step) * {count} + tx) * {width}",
        f"    for v in T.vectorized({width}):\n        mine[v] = A[first + v]",
        f"    for v in T.vectorized({width}):\n        board[tx * {width} + v] = mine[v]",
        f"    for v in T.{pick.choice(('serial', 'unroll'))}({width}):",
        f"        total += board[(tx + {pick.randrange(count)}) % {count} * {width} + v] * (v + 1)",
        f"    if {pick.choice(('tx % 3 != 1', 'tx < 32', 'step != 1'))}:",
        f"        for v in T.vectorized({width}):\n            B[first + v] = mine[v] * 2",
        f"other = {pick.choice(('T.shfl_xor(total, 3)', 'T.warp_reduce_max(total)', 'total'))}",
        "T.atomic_add(C[tx % 5], other)",
    ]
    return _kernel({"A": ((length,), dtype), "B": ((length,), dtype), "C": ((5,), "float32")}, (2,), count, lines)


def arena(pick):
    """Tiles of many widths, 4-bit ones among them, whose lifetimes overlap in different ways."""
    length = pick.choice((256, 512, 768))
    dtypes = pick.sample(("float4_e2m1fn", "int4", "int8", "float16", "float32"), 3)
    tensors = {f"x{n}": ((2 * length,), dtype) for n, dtype in enumerate(dtypes)} | {"out": ((2 * length,), "float32")}
    lines = [f'tile{n} = T.alloc_shared(({length},), "{dtype}")' for n, dtype in enumerate(dtypes)]
    lines += [f'total = T.alloc_fragment(({length},), "float32")', "T.clear(total)"]
    events, loaded = [0, 0, 1, 1, 2, 2], set()
    pick.shuffle(events)
    for n in events:
        element = f"tile{n}[(i + {pick.randrange(length)}) % {length}]"
        use = f'for i in T.Parallel({length}):\n    total[i] += T.cast({element}, "float32")'
        lines.append(use if n in loaded else f"T.copy(x{n}[bx * {length}], tile{n})")
        loaded.add(n)
    return _kernel(tensors, (2,), pick.choice((32, 64, 128)), [*lines, f"T.copy(total, out[bx * {length}])"])


FAMILIES = (tiles, product, threads, arena)


def generated_kernel(seed):
    """Its text, and a target."""
    pick = random.Random(seed)
    return FAMILIES[seed % len(FAMILIES)](pick), pick.choice(("sm_89", "sm_90a"))
