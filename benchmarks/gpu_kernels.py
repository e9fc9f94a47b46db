"""The kernels that `gpu_check` runs: our own, families of products and casts, random ones, and folders of others'."""

import itertools
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

from benchmarks.generated_kernels import generated_kernel
from benchmarks.gpu_cases import Case, first_compilations, prepared_from
from tile_compiler.targets import TARGETS
from tile_lsp.workspace.analysis import Request
from tile_lsp.workspace.files import may_hold_kernels

EXAMPLES = Path(__file__).parent.parent / "examples"

_LARGEST_BYTES = 2 << 30
_RANDOM_KERNELS = 120
_IMPORTS = "import tilelang\nimport tilelang.language as T\n\n"

_PRODUCT = """
def product(dtype, flip_a, flip_b, policy, a_in_registers):
    total = "int32" if dtype == "int8" else "float32"

    @T.prim_func
    def main(
        A: T.Tensor((320, 256) if flip_a else (256, 320), dtype),
        B: T.Tensor((128, 320) if flip_b else (320, 128), dtype),
        C: T.Tensor((256, 128), total),
    ):
        with T.Kernel(2, threads=256) as bx:
            a = (T.alloc_fragment if a_in_registers else T.alloc_shared)((64, 128) if flip_a else (128, 64), dtype)
            b = T.alloc_shared((128, 64) if flip_b else (64, 128), dtype)
            c = T.alloc_fragment((128, 128), total)
            T.clear(c)
            for k in T.Pipelined(5, num_stages=1 if dtype == "float32" else 2):
                T.copy(A[k * 64, bx * 128] if flip_a else A[bx * 128, k * 64], a)
                T.copy(B[0, k * 64] if flip_b else B[k * 64, 0], b)
                T.gemm(a, b, c, transpose_A=flip_a, transpose_B=flip_b, policy=policy)
            T.copy(c, C[bx * 128, 0])

    return main
"""

_CAST = """
def round_trip(wide, narrow):
    # Every 16-bit pattern. As the top half of a float32, each is followed by one that is a little larger.
    @T.prim_func
    def main(out: T.Tensor((128, 1024), "float32")):
        with T.Kernel(128, threads=128) as bx:
            before = T.alloc_shared((1024,), wide)
            after = T.alloc_shared((1024,), narrow)
            for i in T.Parallel(1024):
                if wide == "float32":
                    before[i] = T.reinterpret(T.uint32(bx * 512 + i // 2) << 16 | T.uint32(i % 2), wide)
                else:
                    before[i] = T.reinterpret(T.uint16(bx * 512 + i // 2), wide)
                if narrow == "int4":
                    before[i] = T.if_then_else(T.abs(before[i]) < 8, before[i], 0)
            if narrow == "int4":
                for i in T.Parallel(512):
                    for j in T.serial(2):
                        after[2 * i + j] = before[2 * i + j]
            else:
                T.copy(before, after)
            for i in T.Parallel(1024):
                out[bx, i] = T.cast(after[i], "float32")

    return main
"""


def _written(folder: str, name: str, text: str) -> str:
    path = Path(folder, f"{name}.py")
    path.write_text(_IMPORTS + text, "utf-8")
    return str(path)


def own_cases() -> Iterator[Case]:
    """Sizes that no tile divides, and the arena that mixes two 4-bit types with float32."""
    matmul = Case("ragged_matmul", str(EXAMPLES / "matmul.py"), "matmul", {}).changed(M=1000, N=520, K=328)
    yield matmul
    yield matmul.changed(M=77, N=131, K=45)._replace(name="odd_matmul")
    yield Case("ragged_attention", str(EXAMPLES / "attention.py"), "attention", {})
    yield Case("ragged_layer_norm", str(EXAMPLES / "layer_norm.py"), "layer_norm", {})
    yield Case("packed_arena", str(EXAMPLES / "packed_blend.py"), "packed_blend", {})


def product_cases(folder: str) -> Iterator[Case]:
    """Every operand type, transpose and warp policy, from shared memory and from registers."""
    path, either = _written(folder, "products", _PRODUCT), (False, True)
    dtypes = ("float16", "bfloat16", "float32", "int8", "float8_e4m3fn", "float8_e5m2")
    for dtype, a, b, policy, held in itertools.product(
        dtypes, either, either, ("Square", "FullRow", "FullCol"), either
    ):
        name = f"{dtype}_{'NT'[a]}{'NT'[b]}_{policy}{'_registers' * held}"
        yield Case(name, path, "product", {}, trust_interpreter=True).changed(
            dtype=repr(dtype), flip_a=a, flip_b=b, policy=f"T.GemmWarpPolicy.{policy}", a_in_registers=held
        )


def cast_cases(folder: str) -> Iterator[Case]:
    path, narrow_types = _written(folder, "casts", _CAST), ("float8_e4m3fn", "float8_e5m2", "float4_e2m1fn", "int4")
    for wide, narrow in itertools.product(("float32", "float16", "bfloat16"), narrow_types):
        yield Case(f"{wide}_to_{narrow}", path, "round_trip", {"wide": repr(wide), "narrow": repr(narrow)}, exact=True)


def random_cases(folder: str) -> Iterator[Case]:
    for seed in range(_RANDOM_KERNELS):
        path = _written(folder, f"random_{seed}", generated_kernel(seed)[0])
        yield Case(f"random_{seed}", path, "main", {}, trust_interpreter=True)


def _cases_in(path: Path, root: Path) -> list[Case]:
    cases = []
    # What cannot be read or lowered is for `benchmarks.corpus` to report.
    with suppress(Exception):
        for call, line, compilation in first_compilations(str(path), Request(target=TARGETS["sm_90a"])):
            with suppress(Exception):
                if prepared_from(call, line, compilation).bytes <= _LARGEST_BYTES:
                    cases.append(Case(f"{path.relative_to(root)}:{line}", str(path), call.function, {}, line))
    return cases


def cases_below(root: Path, jobs: int) -> list[Case]:
    """Every kernel that we lower unaided, unless its tensors are huge."""
    paths = [path for path in sorted(root.rglob("*.py")) if not {"ascend", "amd"} & {*path.relative_to(root).parts}]
    wanted = [path for path in paths if path.is_file() and may_hold_kernels(path.read_text("utf-8", "replace"))]
    with ProcessPoolExecutor(jobs) as pool:
        return [case for cases in pool.map(_cases_in, wanted, [root] * len(wanted)) for case in cases]
