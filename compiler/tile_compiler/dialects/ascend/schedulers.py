"""The tile schedulers of Ascend 950, which hand the tiles of a product to persistent blocks.

Block `b` of `n` gets the tile numbers `b`, `b + n` and so on. A batched or grouped product numbers one group's tiles
after another's. Within a group, the numbers run through panels of 32 tiles, so that blocks share operands in L2.
"""

from __future__ import annotations

from typing import Literal

from tile_compiler.dialects.arguments import Size
from tile_compiler.dialects.definition import Table, method
from tile_compiler.dialects.language.allocation import allocate
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.values import NativeObject
from tile_compiler.findings import Mistake
from tile_compiler.ir.arith import all_of, binary, cast, ceildiv, select
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.dtypes import INT32
from tile_compiler.ir.expr import ONE, ZERO, Expr, Load, Var, index
from tile_compiler.ir.statements import Block, If, Let, Store, While

TABLE = Table()

Kind = Literal["", "Batched", "MGrouped", "KGrouped"]

_PANEL = 32
_SCALE_STEP = 64
"""The elements along K that share a pair of scale factors."""
_PUBLIC = ("m_idx", "n_idx", "linear_idx", "current_iter")
_METHODS: dict[Kind, tuple[str, ...]] = {
    "": (),
    "Batched": ("batch", "get_batch_idx"),
    "MGrouped": ("group", "get_group_idx"),
    "KGrouped": ("group", "get_group_idx", "get_k_idx_base", "get_sf_idx_base", "get_shape_k"),
}


def _bound(context: Context, name: str, value: Expr, least: int, greatest: int, factor: int = 1) -> Var:
    """A snapshot, with the range that it has whenever the scheduler is valid."""
    var = Var(name, INT32, (least, max(least, min(greatest, INT32.limits[1]))), factor)
    context.emit(Let(context.origin, var, cast(value, INT32)))
    return var


class Scheduler(NativeObject):
    def __init__(
        self,
        context: Context,
        kind: Kind,
        *,
        block_m: Size,
        block_n: Size,
        num_cores: Size,
        shape_m: Size,
        shape_n: Size,
        shape_k: Size = ZERO,
        grouped_layout: Buffer | None = None,
        num_groups: Size = ONE,
        alignment: int = 256,
        group_m: int = 4,
        xor_n: bool = True,
        snake: bool = True,
        stateful: bool = True,
        name: str | None = None,
    ) -> None:
        if group_m not in (4, 8):
            raise Mistake("bad-argument", f"`group_m` must be 4 or 8, not {group_m}.", part="group_m")
        self.kind, self.cores, self.groups, self.ends = kind, num_cores, num_groups, grouped_layout
        self.block_m, self.block_n, self.m, self.n, self.k = block_m, block_n, shape_m, shape_n, shape_k
        self.alignment, self.height, self.xor, self.snake = alignment, group_m, xor_n, snake
        self.columns = ceildiv(shape_n, block_n)
        self.state: dict[str, Buffer] = {}
        fields = (*_PUBLIC, "core", "group", *(("before", "begin", "end") if grouped_layout else ()))
        for field in fields if stateful else ():
            self.state[field] = allocate(context, (ONE,), INT32, Scope.VAR)
            self.state[field].name = f"{name or 'tiles'}_{field}"

    def describe(self) -> str:
        return "a tile scheduler"

    def buffers(self) -> tuple[Buffer, ...]:
        return tuple(self.state.values())

    def attribute(self, context: Context, name: str) -> object:
        if name in _PUBLIC and self.state:
            return self._value(name)
        walking = ("init", "valid", "next_block", "tile", *_METHODS[self.kind]) if self.state else ()
        if name in ("coord", "get_actual_m", "get_actual_n", *walking):
            return method(name, getattr(self, name))
        return super().attribute(context, name)

    def _value(self, name: str) -> Load:
        return Load(self.state[name], (ZERO,))

    def _set(self, context: Context, **values: Expr) -> Block:
        return tuple(Store(context.origin, self.state[name], (ZERO,), cast(v, INT32)) for name, v in values.items())

    def _position(self, number: Expr, rows: Expr) -> tuple[Expr, Expr]:
        """Rows of tiles come in bands. Those below the last whole band are taken row by row."""
        height, width = self.height, _PANEL // self.height
        panels, banded = self.columns // width, rows // height * height
        band, place = number // (self.columns * height), number % (self.columns * height)
        panel, row, column = place // _PANEL, place % height, place % _PANEL // height
        if self.xor:
            column = binary("bitxor", column, row)
        if self.snake:
            panel = select(binary("eq", band % 2, 1), panels - 1 - panel, panel)
        column = select(binary("lt", place, panels * _PANEL), panel * width + column, place // height)
        in_band = binary("lt", number, banded * self.columns)
        return select(in_band, band * height + row, number // self.columns), select(
            in_band, column, number % self.columns
        )

    def coord(self, block_idx: Size) -> tuple[Expr, Expr]:
        return self._position(block_idx, ceildiv(self.m, self.block_m))

    def init(self, context: Context, core_id: Size) -> Block:
        code = self._set(context, current_iter=index(-1), core=core_id, group=ZERO)
        if self.ends:
            code += self._set(context, before=ZERO, begin=ZERO, end=Load(self.ends, (ZERO,)))
        return code + self.next_block(context)

    def next_block(self, context: Context) -> Block:
        turn, number, group = map(self._value, ("current_iter", "linear_idx", "group"))
        code = self._set(context, current_iter=turn + 1, linear_idx=turn * self.cores + self._value("core"))
        rows, top = ceildiv(self.m, self.block_m), index(0)
        tiles = rows * self.columns
        if self.ends is None:
            code += self._set(context, group=number // tiles)
            row, column = self._position(number % tiles, rows)
            return code + self._set(context, m_idx=row, n_idx=column)
        before, begin, end = map(self._value, ("before", "begin", "end"))
        if self.kind == "MGrouped":
            rows, top = ceildiv(end - begin, self.block_m), begin // self.block_m
            tiles = rows * self.columns
        else:
            tiles = select(binary("lt", begin, end), tiles, 0)
        start = ceildiv(end, self.alignment) * self.alignment
        skip = self._set(context, before=before + tiles, group=group + 1, begin=start)
        skip += (If(context.origin, self.valid(), self._set(context, end=Load(self.ends, (group,)))),)
        code += (While(context.origin, all_of((self.valid(), binary("le", before + tiles, number))), skip),)
        row, column = self._position(number - before, rows)
        return code + self._set(context, m_idx=top + row, n_idx=column)

    def valid(self) -> Expr:
        return binary("lt", self._value("group"), self.groups)

    def get_actual_m(self, m_block_idx: Size) -> Expr:
        whole = self.kind == "MGrouped"
        return self.block_m if whole else binary("min", self.m - m_block_idx * self.block_m, self.block_m)

    def get_actual_n(self, n_block_idx: Size) -> Expr:
        return binary("min", self.n - n_block_idx * self.block_n, self.block_n)

    def tile(self, context: Context) -> tuple[Expr, ...]:
        row, column = self._value("m_idx"), self._value("n_idx")
        rows = self.get_actual_m(row)
        return (
            _bound(context, "tile_top", row * self.block_m, 0, self.m.hi - 1, self.block_m.factor),
            _bound(context, "tile_left", column * self.block_n, 0, self.n.hi - 1, self.block_n.factor),
            rows if rows.pure else _bound(context, "tile_rows", rows, 1, self.block_m.hi),
            _bound(context, "tile_columns", self.get_actual_n(column), 1, self.block_n.hi),
        )

    def batch(self, context: Context) -> Expr:
        return _bound(context, "tile_group", self._value("group"), 0, self.groups.hi - 1)

    def group(self, context: Context) -> Expr | tuple[Expr, ...]:
        if self.kind == "MGrouped":
            return self.batch(context)
        begin = _bound(context, "group_begin", self.get_k_idx_base(), 0, self.k.hi - 1, self.alignment)
        length = _bound(context, "group_length", self.get_shape_k(), 1, self.k.hi)
        return self.batch(context), begin, length, begin // _SCALE_STEP

    def get_group_idx(self) -> Expr:
        return self._value("group")

    get_batch_idx = get_group_idx

    def get_k_idx_base(self) -> Expr:
        return self._value("begin")

    def get_sf_idx_base(self) -> Expr:
        return self._value("begin") // _SCALE_STEP

    def get_shape_k(self) -> Expr:
        return self._value("end") - self._value("begin")


def _define(kind: Kind, more: str, product: str) -> None:
    def make(context: Context, **arguments: object) -> Scheduler:
        return Scheduler(context, kind, **arguments)  # type: ignore[arg-type]

    make.__annotations__ = Scheduler.__init__.__annotations__
    make.__doc__ = f"Hands out the tiles of {product}: `init(block)`, `valid()`, `tile()`, `next_block()`."
    options = "group_m=4, xor_n=True, snake=True, stateful=True, name=None"
    parameters = f"*, block_m, block_n, num_cores, shape_m, shape_n, {more}{options}"
    TABLE.add(f"Ascend{kind}TileScheduler", make, make.__doc__, parameters=parameters)


_GROUPS = "grouped_layout, num_groups, alignment=256, "
_define("", "", "a product")
_define("Batched", "num_groups, ", "a batch of products")
_define("MGrouped", _GROUPS, "products whose rows end where `grouped_layout` says")
_define("KGrouped", f"shape_k, {_GROUPS}", "products whose K ends where `grouped_layout` says")
