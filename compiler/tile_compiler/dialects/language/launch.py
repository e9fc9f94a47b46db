"""`T.Kernel`, and the positions of a block and a thread within it."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from tile_compiler.dialects.arguments import Count, Parameter, Shape, Size, given, plain
from tile_compiler.dialects.definition import Table, method
from tile_compiler.dialects.features import CLUSTERS, only_latest, require
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.values import Construct, NativeModule, Unknown
from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir.arith import any_of, binary, ceildiv, counter, product
from tile_compiler.ir.buffers import Provisional
from tile_compiler.ir.expr import ONE, TRUE, ZERO, Expr, constant, index
from tile_compiler.ir.printer import show
from tile_compiler.ir.statements import Block, If, Launch, Stmt
from tile_compiler.ops.annotation import ImportSource
from tile_compiler.ops.intrinsic import Intrinsic

TABLE = Table()

DEFAULT_THREADS = 128
WARP_GROUP = 128


class KernelLaunch(Construct):
    def __init__(self, grid: Shape, threads: Shape, cluster: Shape, prelude: str | None, name: str | None) -> None:
        self.grid, self.threads, self.cluster, self.prelude, self.name = grid, threads, cluster, prelude, name
        self.states_threads = True
        self.block_vars = tuple(counter("", extent) for extent in grid)
        self.thread_vars = tuple(counter(Provisional(f"t{axis}"), n) for axis, n in zip("xyz", threads, strict=False))

    def describe(self) -> str:
        return "`T.Kernel`"

    def open(self, context: Context) -> object:
        if any(isinstance(outer, KernelLaunch) and outer is not self for outer in context.kernel.constructs):
            raise Refusal("a `T.Kernel` inside another is not supported")
        if self.prelude is not None:
            context.emit(ImportSource(context.origin, self.prelude))
        return self.block_vars[0] if len(self.block_vars) == 1 else list(self.block_vars)

    def close(self, context: Context, body: Block) -> Iterable[Stmt]:
        for prefix, variables in (("b", self.block_vars), ("t", self.thread_vars)):
            for axis, variable in zip("xyz", variables, strict=False):
                variable.name = variable.name or prefix + axis
        options = given(cluster_dims=self.cluster or None, name=self.name)
        return (Launch(context.origin, self.block_vars, self.grid, self.thread_vars, self.threads, body, options),)

    def attribute(self, context: Context, name: str) -> object:
        properties = {"blocks": list(self.block_vars), "threads": _positions(self.thread_vars)}
        if name in properties:
            return properties[name]
        if name in ("num_threads", "get_num_threads"):
            count = plain(product(self.threads))
            return count if name == "num_threads" else method(name, lambda: count)
        return method(f"T.{name}", _QUERIES[name]) if name in _QUERIES else super().attribute(context, name)

    @property
    def thread(self) -> Expr:
        """The thread's number in its block."""
        number: Expr = ZERO
        for variable, extent in zip(reversed(self.thread_vars), reversed(self.threads), strict=True):
            number = number * extent + variable
        return number


def current_launch(context: Context) -> KernelLaunch:
    for construct in reversed(context.kernel.constructs):
        if isinstance(construct, KernelLaunch):
            return construct
    raise Refusal("the position of a thread or block is asked for outside `T.Kernel`")


def check_states_threads(context: Context, function: str) -> None:
    """The default number of threads is chosen only when the kernel is lowered."""
    if not current_launch(context).states_threads and only_latest(context):
        message = f"`T.{function}` needs the number of threads. Pass `threads={DEFAULT_THREADS}` to `T.Kernel`."
        raise Mistake("bad-argument", message, any_size=True)


def _trimmed(extents: Shape) -> Shape:
    while extents and extents[-1] is ONE:
        extents = extents[:-1]
    return extents


@TABLE.define(
    lenient=True,
    only={
        "threads": "cuda rocm metal webgpu",
        "prelude": "cuda rocm metal cpu",
        "cluster_dims": "cuda",
        "name": "cuda",
        "cpu_num_threads": "cpu",
    },
)
def Kernel(
    context: Context,
    *blocks: Size,
    threads: Shape | None = None,
    prelude: str | None = None,
    cluster_dims: Shape | None = None,
    name: object = None,
    cpu_num_threads: Count | None = None,
) -> KernelLaunch:
    """Launches a grid of blocks, each of `threads` threads (128 by default). `as` gives the block's position."""
    stated = threads is not None or "threads" in context.origin.parts  # A None holds the place of a tuned value.
    threads = threads or (index(DEFAULT_THREADS),)
    for part, extents in (("blocks", blocks), ("threads", threads)):
        if len(extents) > 3:
            message = f"`T.Kernel` takes at most three axes of {part}, not {len(extents)}. Fold some into one."
            raise Mistake("bad-argument", message, part=part, any_size=True)
    for extent in threads:
        if extent.hi <= 0:
            raise Mistake("bad-argument", f"`threads` must be positive, not {show(extent)}.", part="threads")
        if constant(extent) is None and extent.pure:
            raise Refusal("the number of threads is not a constant")
    if name is not None and not (isinstance(name, str) and name.isascii() and name.isidentifier()):
        at = Parameter(context, "T.Kernel", "name")
        raise at.mistake("an ASCII identifier", name) if isinstance(name, str | int) else at.refusal("a string")
    cluster = _trimmed(cluster_dims or ())
    for axis, extent, size in zip("xyz", blocks, map(constant, cluster), strict=False):
        if size and constant(extent) is not None and extent.lo % size:
            message = f"The grid has {extent.lo} blocks along {axis}, which do not make whole clusters of {size}."
            raise Mistake("bad-argument", f"{message} Round it up with `T.align_up`.", part="cluster_dims")
    if cluster:
        require(context, CLUSTERS, "cluster_dims")
    launch = KernelLaunch(blocks or (ONE,), _trimmed(threads) or (ONE,), cluster, prelude, name)
    launch.states_threads = stated
    return launch


@TABLE.define("cuda", lenient=True)
def ClusterKernel(
    context: Context,
    *blocks: Size,
    cluster_dims: Shape | None,
    threads: Shape | None = None,
    prelude: str | None = None,
    name: object = None,
) -> KernelLaunch:
    """Like `T.Kernel`, with the blocks grouped in clusters that can reach each other's shared memory."""
    return Kernel(context, *blocks, threads=threads, prelude=prelude, cluster_dims=cluster_dims, name=name)


@TABLE.cuda
def CUDASourceCodeKernel(
    context: Context,
    *blocks: Size,
    threads: Shape | None = None,
    source_code_or_path: object,
    entry_name: object = "main_kernel",
    cluster_dims: Shape | None = None,
    prelude: object = None,
) -> Iterable[Stmt]:
    """Launches a kernel written in CUDA C++ on the function's own parameters."""
    tensors = tuple(
        param.whole() for param in context.kernel.params + context.kernel.outputs if not isinstance(param, Expr)
    )
    call = Intrinsic(context.origin, "CUDASourceCodeKernel", reads=tensors, writes=tensors)
    return Kernel(context, *blocks, threads=threads, cluster_dims=cluster_dims).close(context, (call,))


def _positions(variables: Iterable[Expr]) -> list[Expr | int]:
    padded: list[Expr | int] = [*variables, ZERO, ZERO]
    return padded[:3]


def _extents(extents: Shape) -> list[Expr | int]:
    return [*map(plain, extents), 1, 1, 1][:3]


def _cluster_ids(launch: KernelLaunch) -> list[Expr | int]:
    return [block // size for block, size in zip(launch.block_vars, _extents(launch.cluster), strict=False)]


def _cluster_extents(launch: KernelLaunch) -> list[Expr | int]:
    return [plain(ceildiv(*pair)) for pair in zip(_extents(launch.grid), _extents(launch.cluster), strict=True)]


_QUERIES: dict[str, Callable[..., object]] = {}


def _define_query(name: str, values: Callable[[KernelLaunch], list[Expr | int]], subject: str) -> None:
    def one(context: Context, dim: int = 0) -> object:
        found = every(context)
        if not -len(found) <= dim < len(found):
            if name == "get_cluster_id" and dim > 0:
                return ZERO
            raise Mistake("bad-argument", f"The launch has no axis {dim}.", part="dim", any_size=True)
        return found[dim]

    def every(context: Context) -> list[Expr | int]:
        if name == "get_thread_extent":
            check_states_threads(context, name)
        return values(current_launch(context))

    _QUERIES.update({name: one, f"{name}s": every})
    TABLE.add(name, one, f"{subject} along one axis: 0, 1 or 2.")
    TABLE.add(f"{name}s", every, f"{subject} along each axis, as a list.")


_define_query("get_thread_binding", lambda launch: _positions(launch.thread_vars), "The thread's index in its block")
_define_query("get_thread_extent", lambda launch: _extents(launch.threads), "The number of threads in a block")
_define_query("get_block_binding", lambda launch: list(launch.block_vars), "The block's index in the grid")
_define_query("get_block_extent", lambda launch: _extents(launch.grid), "The number of blocks in the grid")
_define_query("get_cluster_id", _cluster_ids, "The index in the grid of the block's cluster")
_define_query("get_cluster_extent", _cluster_extents, "The number of clusters in the grid")


@TABLE.common
def get_cluster_dims(context: Context) -> object:
    """The number of blocks in a cluster along each axis, as a list."""
    return _extents(current_launch(context).cluster)


@TABLE.common
def get_cluster_size(context: Context) -> object:
    """The number of blocks in a cluster."""
    return plain(product(current_launch(context).cluster))


_QUERIES.update(get_cluster_dims=get_cluster_dims, get_cluster_size=get_cluster_size)

TABLE.value(
    "KernelLaunchFrame",
    NativeModule("T.KernelLaunchFrame", {"Current": method("T.KernelLaunchFrame.Current", current_launch)}),
    "The type of `T.Kernel(...)`. `Current()` gives the one that is open.",
)


TABLE.value(
    "WarpSpecializeFrame", Unknown("`T.WarpSpecializeFrame` is not understood"), "The type of `T.ws(...)`.", "cuda"
)


class Grouping(Construct):
    """A `with` body that runs as if it stood there by itself."""

    scoped = False


class Guarded(Construct):
    """A `with` body that runs where a condition holds."""

    def __init__(self, condition: Expr) -> None:
        self.condition = condition

    def close(self, context: Context, body: Block) -> Iterable[Stmt]:
        return body if self.condition is TRUE else (If(context.origin, self.condition, body),)


@TABLE.define("cuda", also="WarpSpecialize")
def ws(context: Context, *warp_group_idx: int) -> Guarded:
    """The body runs only in these groups of 128 threads."""
    if not warp_group_idx:
        raise Mistake("bad-argument", "`T.ws` needs the number of at least one warp group.", any_size=True)
    check_states_threads(context, "ws")
    if -1 in warp_group_idx:
        return Guarded(TRUE)
    runs: list[list[int]] = []
    for group in sorted(set(warp_group_idx)):
        if runs and runs[-1][1] == group:
            runs[-1][1] += 1
        else:
            runs.append([group, group + 1])
    thread = current_launch(context).thread
    return Guarded(
        any_of(
            binary("and", binary("le", first * WARP_GROUP, thread), binary("lt", thread, end * WARP_GROUP))
            for first, end in runs
        )
    )
