"""Tile schedulers for persistent kernels."""

from __future__ import annotations

from tile_compiler.dialects.arguments import Parameter, Size, plain, to_size
from tile_compiler.dialects.definition import Table, method
from tile_compiler.dialects.devices import multiprocessors
from tile_compiler.dialects.language.allocation import allocate
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.values import NativeObject, Unknown
from tile_compiler.ir.arith import binary, cast, ceildiv
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.dtypes import INT32
from tile_compiler.ir.expr import ONE, ZERO, Expr, Load
from tile_compiler.ir.statements import Block, Store

TABLE = Table()

_STATE = ("m_idx", "n_idx", "linear_idx", "current_iter")


class TileScheduler(NativeObject):
    """Walks a grid of tiles in panels that are `swizzle` tiles wide. Its position is kept in variables."""

    def __init__(self, rows: Expr, columns: Expr, workers: Expr, swizzle: Expr, column_major: bool) -> None:
        self.rows, self.columns, self.workers, self.swizzle = rows, columns, workers, swizzle
        self.column_major = column_major
        self.state: dict[str, Buffer] = {}

    def describe(self) -> str:
        return "a tile scheduler"

    def buffers(self) -> tuple[Buffer, ...]:
        return tuple(self.state.values())

    def attribute(self, context: Context, name: str) -> object:
        if name in self.state:
            return self._value(name)
        if name == "coord" or (self.state and name in ("init", "next_tile", "valid", "update_current_idx")):
            return method(name, getattr(self, name))
        sizes = {"num_workers": self.workers, "swizzle_size": self.swizzle}
        return plain(sizes[name]) if name in sizes else super().attribute(context, name)

    def _value(self, name: str) -> Load:
        return Load(self.state[name], (ZERO,))

    def _set(self, context: Context, **values: Expr) -> Block:
        return tuple(Store(context.origin, self.state[name], (ZERO,), cast(v, INT32)) for name, v in values.items())

    def coord(self, tile_id: Size) -> tuple[Expr, Expr]:
        along, across = (self.rows, self.columns) if self.column_major else (self.columns, self.rows)
        first = tile_id // (along * self.swizzle) * self.swizzle
        width = binary("max", 1, binary("min", self.swizzle, across - first))
        within = tile_id % (along * self.swizzle)
        position = within // width, first + within % width
        return position if self.column_major else (position[1], position[0])

    def update_current_idx(self, context: Context, linear_idx: Size) -> Block:
        row, column = self.coord(linear_idx)
        return self._set(context, m_idx=row, n_idx=column)

    def _move(self, context: Context, iteration: Expr, tile: Expr) -> Block:
        moved = self._set(context, current_iter=iteration, linear_idx=tile)
        return moved + self.update_current_idx(context, self._value("linear_idx"))

    def init(self, context: Context, worker_id: Size) -> Block:
        return self._move(context, ZERO, worker_id)

    def next_tile(self, context: Context) -> Block:
        return self._move(context, self._value("current_iter") + 1, self._value("linear_idx") + self.workers)

    def valid(self) -> Expr:
        return binary("lt", self._value("linear_idx"), self.rows * self.columns)


@TABLE.common
def PersistentTileScheduler(
    context: Context,
    num_m_tiles: Size,
    num_n_tiles: Size,
    num_workers: Size | None = None,
    swizzle_size: Size = ONE,
    column_major: bool = True,
    cluster_size: Size = ONE,
    stateful: bool = True,
    name: str | None = None,
) -> TileScheduler:
    """Hands the tiles of a grid to persistent blocks: `init(block)`, `valid()`, `m_idx`, `n_idx`, `next_tile()`."""
    at = Parameter(context, "T.PersistentTileScheduler", "num_workers")
    workers = num_workers or to_size(multiprocessors(context), at) // cluster_size
    scheduler = TileScheduler(ceildiv(num_m_tiles, cluster_size), num_n_tiles, workers, swizzle_size, column_major)
    for field in _STATE if stateful else ():
        scheduler.state[field] = allocate(context, (ONE,), INT32, Scope.VAR)
        scheduler.state[field].name = f"{name or 'tiles'}_{field}"
    return scheduler


TABLE.value(
    "BaseTileScheduler",
    Unknown("a class derived from `T.BaseTileScheduler` is not understood"),
    "The base class of tile schedulers.",
)


@TABLE.common
def meta_class(cls: object) -> object:
    """Decorator: the methods of this class that store into buffers are macros."""
    return cls
