"""Seeded reductions, scans, pipelines, products and copies in awkward shapes, against the tile code."""

import os
import random

import numpy as np
import pytest

from tests.interpreting import assert_lowering_agrees
from tests.support import compilation

SEEDS = int(os.environ.get("TILE_LINT_GENERATED_KERNELS", "60"))


def kernel(params, threads, lines):
    head = f"@T.prim_func\ndef main({params}):\n    with T.Kernel(2, threads={threads}) as bx:\n"
    return head + "".join(f"        {line}\n" for line in lines)


def collective(pick):
    shape = tuple(pick.choice((1, 2, 3, 4, 6, 8, 16, 24, 33, 64)) for _ in range(pick.choice((2, 2, 3))))
    shape = shape if np.prod(shape) <= 4096 else shape[:2]
    dim, dtype = pick.randrange(len(shape)), pick.choice(("int32", "int32", "int64", "int16", "float32", "uint32"))
    kept, at = shape[:dim] + shape[dim + 1 :], ["i", "j", "k"][: len(shape)]
    whole, rest = ", ".join(at), ", ".join(at[:dim] + at[dim + 1 :])
    loop = f"for {whole} in T.Parallel{shape}:"
    scope, step = pick.choice(("fragment", "fragment", "shared")), pick.choice(("reduce", "reduce", "reducer", "scan"))
    lines = [f'X = T.alloc_{scope}({shape}, "{dtype}")', f"T.copy(A[bx, {', '.join(':' * len(shape))}], X)"]
    if step == "scan" and len(shape) == 2:
        lines += [f"T.cumsum(X, dim={dim}, reverse={pick.random() < 0.5})"]
        value = f"X[{whole}]"
    elif step == "reducer":
        lines += [f'R = T.alloc_reducer({kept}, "{dtype}", op="sum", replication="all")', "T.fill(R, 3)"]
        lines += [loop, f"    R[{rest}] += X[{whole}]", "T.finalize_reducer(R)"]
        value = f"X[{whole}] + R[{rest}]"
    else:
        kind = pick.choice(("sum", "max", "min", *("bitor", "bitxor") * (dtype != "float32")))
        lines += [f'R = T.alloc_{pick.choice(("fragment", "shared"))}({kept}, "{dtype}")', "T.fill(R, 3)"]
        lines += ["for _ in T.serial(2):", f"    T.reduce_{kind}(X, R, dim={dim}, clear={pick.random() < 0.5})"]
        value = f"X[{whole}] + R[{rest}]"
    lines += [loop, f"    B[bx, {whole}] = {value}"]
    threads = pick.choice((8, 32, 48, 64, 96, 128, 160, 256, (32, 2), (16, 4)))
    if threads in (128, 256) and step != "reducer" and pick.random() < 0.4:
        lines = [f"if T.get_thread_binding() {pick.choice(('< 64', '>= 64', '>= 96'))}:", *(f"    {x}" for x in lines)]
    elif isinstance(threads, tuple) and step != "reducer":
        threads = threads[0]  # Each value of the second index would repeat the update in place.
    tensor = f'T.Tensor({(2, *shape)}, "{dtype}")'
    return kernel(f"A: {tensor}, B: {tensor}", threads, lines), None


def pipeline(pick):
    width = pick.choice((64, 128, 96))
    tile, each = f"(8, {width})", f"for i, j in T.Parallel(8, {width}):"

    def fetch(name, row):
        return pick.choice(
            ([f"T.copy(A[{row} * 8, 0], {name})"],) * 3 + ([each, f"    {name}[i, j] = A[{row} * 8 + i, j]"],)
        )

    def use(name):
        return [each, f"    total[i, j] = total[i, j] * 3 % 1009 + {name}[7 - i, {pick.choice(('j', 'j ^ 1'))}]"]

    def loop(var, first, second):
        trips = pick.choice((1, 2, 3, 5, "n", "n - bx * 4", "rows[bx] % 4"))
        row = pick.choice((var, f"({var} + bx)", f"rows[{var}]", f"{var}_row"))
        body = fetch(first, row) + pick.choice(
            (use(first), fetch(second, var) + use(first) + use(second), use(first) + fetch(second, var) + use(second))
        )
        if pick.random() < 0.3:
            body = [f"if {pick.choice((f'rows[{var}] % 2 == 0', f'{var} != 1'))}:", *(f"    {line}" for line in body)]
        if var == "k" and pick.random() < 0.25:
            body += loop("m", *pick.choice(("RS", "PS")))
        head = f"for {var} in T.Pipelined({trips}, num_stages={pick.randint(1, 4)}):"
        return [head, f"    {var}_row = rows[{var}] // 2", *(f"    {line}" for line in body)]

    body = loop("k", "P", "Q")
    if pick.random() < 0.3:
        body = ["for _ in T.serial(2):", *(f"    {line}" for line in body)]
    if pick.random() < 0.3:
        body += loop("k", *pick.choice(("PQ", "QP", "RS")))
    lines = [*(f'{name} = T.alloc_shared({tile}, "int32")' for name in "PQRS")]
    lines += [f'total = T.alloc_fragment({tile}, "int32")', "T.clear(total)"]
    if pick.random() < 0.3:
        body = ["T.fill(P, 2)", *body, *use("P")]
    params = f'A: T.Tensor((61, {width}), "int32"), rows: T.Tensor((8,), "int32"), B: T.Tensor((16, {width}), "int32")'
    given = {"n": pick.randrange(7), "rows": np.array(pick.choices(range(8), k=8), np.int32)}
    return kernel(f"{params}, n: T.int32", 128, [*lines, *body, "T.copy(total, B[bx * 8, 0])"]), given


def product(pick):
    """Of slices of larger tiles, by any number of warps, and then perhaps of that result."""
    warps, dtype = pick.choice((1, 2, 3, 4, 4, 8)), pick.choice(("float16", "bfloat16", "int8", "float32"))
    total, step = "int32" if dtype == "int8" else "float32", {"int8": 32, "float32": 8}.get(dtype, 16)
    m, n, k = 16 * warps * pick.randint(1, 2), pick.choice((8, 16, 24, 32, 64)), step * pick.choice((1, 2, 3, 4))
    m, n = (16, 8 * warps * pick.randint(1, 2)) if pick.random() < 0.3 else (m, n)
    lines, operands, flips = [], [], [pick.random() < 0.5 for _ in "AB"]
    for name, shape, flip in zip("AB", ((m, k), (k, n)), flips, strict=True):
        rows, columns = shape[::-1] if flip else shape
        down, right = pick.choice((0, 0, 8, 16, 3)), pick.choice((0, 0, 16, 64, columns, 4))
        lines += [f'{name}s = T.alloc_shared((2, {rows + down}, {columns + right}), "{dtype}")']
        lines += [f"T.copy({name}[0, 0, 0], {name}s)"]
        if pick.random() < 0.3:
            lines += [f'{name}f = T.alloc_fragment(({rows}, {columns}), "{dtype}")']
            lines += [f"T.copy({name}s[bx, {down}:, {right}:], {name}f)"]
        operands.append(f"{name}f" if "f)" in lines[-1] else f"{name}s[bx, {down}:, {right}:]")
    lines += [
        f'c, out = T.alloc_fragment(({m}, {n}), "{total}"), T.alloc_shared(({m}, {n}), "{pick.choice((total, dtype))}")'
    ]
    policy = f"T.GemmWarpPolicy.{pick.choice(('Square', 'FullRow', 'FullCol'))}"
    lines += ["T.fill(c, 1)", f"T.gemm({', '.join(operands)}, c, {flips[0]}, {flips[1]}, {policy})"]
    if pick.random() < 0.5:
        axis = pick.randrange(2)
        lines += [f'peak = T.alloc_fragment(({(n, m)[axis]},), "{total}")', f"T.reduce_max(c, peak, dim={axis})"]
        lines += [f"for i, j in T.Parallel({m}, {n}):", f"    c[i, j] -= peak[{'ji'[axis]}]"]
    lines += ["T.copy(c, out)", "T.copy(out, C[bx, 0, 0])"]
    factor = f'T.Tensor((2, 128, 256), "{dtype}")'
    return kernel(f'A: {factor}, B: {factor}, C: T.Tensor((2, 256, 128), "{total}")', 32 * warps, lines), None


def transfer(pick):
    """Through any memories and types, between strided tensors whose sizes may be known only at run time."""
    rows, columns = pick.choice((1, 3, 8, 16)), pick.choice((6, 16, 40, 64, 128))
    dtypes = ("int8", "int16", "int64", "float16", "float32", "float64", "float8_e4m3fn")
    width, stride = pick.choice(((200, 200), (130, 256), (129, 131), ("N", "N"), ("N", "S"), (128, "S")))
    corner, last = f"bx * {rows}, {pick.choice((0, 0, 2, 8, 96, 'n', 'n * 8', 'n - 4'))}", None
    lines = ["T.annotate_safe_value({A: 2})"] * (pick.random() < 0.2)
    for number in range(pick.randint(1, 3)):
        name, scope = f"tile{number}", pick.choice(("shared", "fragment"))
        lines += [f'{name} = T.alloc_{scope}(({rows}, {columns}), "{pick.choice(dtypes)}")']
        if last and pick.random() < 0.5:
            at = pick.choice(("i, j", f"i, {columns - 1} - j", "i, j // 2", "0, j", "i, 1"))
            lines += [f"for i, j in T.Parallel({rows}, {columns}):", f"    {name}[i, j] = {last}[{at}]"]
        else:
            lines += [f"T.copy({last or f'A[{corner}]'}, {name})"]
        last = name
    dynamic = (
        f"for i, j in T.Parallel({rows}, T.min(n * 3, {columns})):\n            B[bx * {rows} + i, j] = {last}[i, j]"
    )
    lines += [pick.choice((f"T.copy({last}, B[{corner}])", f"T.atomic_add(B[{corner}], {last})", dynamic))]
    tensors = [f'T.StridedTensor((29, {width}), ({stride}, 1), "{pick.choice(dtypes[3:6])}")' for _ in "AB"]
    text = kernel(f"A: {tensors[0]}, B: {tensors[1]}, n: T.int32", pick.choice((32, 96, 128)), lines)
    given = {"n": pick.randint(1, 9), "N": pick.choice((96, 101)), "S": pick.choice((128, 133))}
    return 'N, S = T.dynamic("N"), T.dynamic("S")\n' + text, given


@pytest.mark.parametrize("family", [collective, pipeline, product, transfer])
def test_generated_kernels_agree(family):
    for seed in range(SEEDS):
        text, given = family(random.Random(seed))
        try:
            # TileLang cannot compile some of these, and the rules say so. Our code must be right all the same.
            assert_lowering_agrees(compilation(text, target=("sm_80", "sm_90a")[seed % 2]).facts, given)
        except Exception as error:
            error.add_note(f"seed {seed}:\n{text}")
            raise
