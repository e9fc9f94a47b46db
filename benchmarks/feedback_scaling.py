"""How the time and memory of a check grow with its input, and what a tree, a cache and a long file cost."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import corpus_files
from benchmarks.feedback_kernels import Subject, analysed
from benchmarks.feedback_timing import Result, cold_seconds, edit_seconds, usage_of
from benchmarks.lsp_client import Client
from tile_lsp.upstream.client import KernelCall
from tile_lsp.workspace.batch import cores

_HEAD = "import tilelang\nimport tilelang.language as T\n"
_KERNEL = """

@tilelang.jit(out_idx=[-1])
def matmul_{n}(M={size}, N={size}, K={size}):
    @T.prim_func
    def kernel(A: T.Tensor((M, K), T.float16), B: T.Tensor((K, N), T.float16), C: T.Tensor((M, N), T.float16)):
        with T.Kernel(T.ceildiv(N, 64), T.ceildiv(M, 64), threads=128) as (bx, by):
            a{n} = T.alloc_shared((64, 32), T.float16)
            b{n} = T.alloc_shared((32, 64), T.float16)
            c{n} = T.alloc_fragment((64, 64), T.float32)
            T.clear(c{n})
            for k in T.Pipelined(T.ceildiv(K, 32), num_stages=2):
                T.copy(A[by * 64, k * 32], a{n})
                T.copy(B[k * 32, bx * 64], b{n})
                T.gemm(a{n}, b{n}, c{n})
{loops}            T.copy(c{n}, C[by * 64, bx * 64])

    return kernel
"""
_LOOP = """\
            for i, j in T.Parallel(64, 64):
                c{n}[i, j] = c{n}[i, j] * {factor} + A[by * 64 + i, j]
"""
# Ten times the input may cost this much more and still count as linear.
_LINEAR = 13


def kernel_file(kernels: int = 1, loops: int = 1, size: int = 1024, first: int = 0) -> str:
    """Twenty lines a kernel. Each has its own names, so that few lines repeat."""

    def kernel(n: int) -> str:
        body = "".join(_LOOP.format(n=n, factor=factor + 2) for factor in range(loops))
        return _KERNEL.format(n=n, size=size, loops=body)

    return _HEAD + "".join(map(kernel, range(first, first + kernels)))


def _written(folder: Path, *texts: str) -> Path:
    folder = Path(tempfile.mkdtemp(dir=folder))
    for number, text in enumerate(texts):
        (folder / f"kernels_{number}.py").write_text(text)
    return folder


def _growth(scratch: Path) -> Iterator[Result]:
    """CPU time and memory beyond those of checking one small kernel."""
    inputs: dict[str, Callable[[int], list[str]]] = {
        "kernels in a file, 400 against 40": lambda n: [kernel_file(kernels=n)],
        "loops in a kernel, 400 against 40": lambda n: [kernel_file(loops=n)],
        "files in a tree, 400 against 40": lambda n: [kernel_file(first=first) for first in range(n)],
    }

    def least(*texts: str, tries: int) -> tuple[float, float]:
        folder = _written(scratch, *texts)
        runs = [usage_of("--no-cache", "--hints", folder) for _ in range(tries)]
        return min(run.cpu_seconds for run in runs), min(run.megabytes for run in runs)

    base, _ = least(kernel_file(), tries=3)
    for name, texts in inputs.items():
        (few, few_memory), (many, memory) = least(*texts(41), tries=3), least(*texts(401), tries=1)
        yield Result(
            f"10x the {name}: added CPU time", (many - base) / (few - base), many - base, few - base, most=_LINEAR
        )
        yield Result("The same: peak memory", memory / few_memory, memory, few_memory, most=10, unit="MB")
    small, large = (least(kernel_file(kernels=20, size=size), tries=2)[0] for size in (256, 32768))
    yield Result("Tensors of 32,768 x 32,768 against 256 x 256", large / small, large, small, most=1.2)


def _long_file(scratch: Path, cpu: bool) -> Result:
    """The edit adds a line to the first kernel, which moves all the others."""

    def seconds(client: Client, kernels: int) -> float:
        path, text = scratch / f"long_{kernels}.py", kernel_file(kernels)
        (kernel,) = analysed(path, text, "matmul_0")
        return edit_seconds(client, Subject(path.name, path, text, kernel, KernelCall(str(path), "matmul_0")), cpu)

    with Client(scratch) as client:
        short, long = seconds(client, 10), seconds(client, 100)
    return Result("Edit in a 2,000-line file against a 200-line one", long / short, long, short, most=1.5)


def _without_kernels(scratch: Path, cpu: bool) -> Iterator[Result]:
    plain = Path(tempfile.__file__).read_text(encoding="utf-8")
    one, kernel = (cold_seconds(_written(scratch, text), cpu) for text in (plain, kernel_file()))
    yield Result(
        "Cold check of a file without kernels, against one with a kernel", one / kernel, one, kernel, most=0.25
    )
    many = cold_seconds(_written(scratch, *[plain] * 1000), cpu)
    yield Result("The same for 1,000 such files of 900 lines", many / kernel, many, kernel, most=2)


def _tree(scratch: Path) -> Iterator[Result]:
    tree, cache = corpus_files.tilelang_source() / "examples", {"TILE_LINT_CACHE_DIR": str(scratch / "cache")}
    first, second = (usage_of(tree, environment=cache) for _ in range(2))
    name = f"TileLang's examples on {cores()} cores: CPU time against wall time"
    yield Result(name, first.cpu_seconds / first.seconds, first.cpu_seconds, first.seconds, least=0.8 * min(cores(), 8))
    yield Result(
        "A second run over them, against the first",
        first.seconds / second.seconds,
        second.seconds,
        first.seconds,
        least=10,
    )


def results(cpu: bool) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        return [*_without_kernels(scratch, cpu), *_tree(scratch), *_growth(scratch), _long_file(scratch, cpu)]
