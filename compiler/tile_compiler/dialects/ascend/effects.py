"""Calls that we know only by their signatures and the tiles that they touch. They are checked, and not lowered."""

from __future__ import annotations

from tile_compiler.dialects.ascend.shared import documented
from tile_compiler.dialects.definition import Table
from tile_compiler.evaluate.context import Context
from tile_compiler.ir.buffers import Buffer, Region
from tile_compiler.ir.expr import Address, Expr, Load
from tile_compiler.ir.statements import Stmt
from tile_compiler.ops.intrinsic import Intrinsic
from tile_compiler.ops.operands import region_of

TILE = Table()

_POINTERS = ("dst", "src", "src0", "src1", "ub")


def add_intrinsic(table: Table, prefix: str, name: str, parameters: str, help: str, target: int = 0) -> None:
    """A call that may write the buffer at position `target`, and read the others."""
    names = [parameter.partition("=")[0] for parameter in parameters.split(", ")]

    def call(context: Context, **arguments: object) -> Stmt:
        # An element given for `dst` or `src` stands for its address.
        places = {key: context.place(value) for key, value in arguments.items()}
        tiles = {
            key: region_of(value) if isinstance(value, Buffer | Region) else value.buffer.whole()
            for key, value in places.items()
            if isinstance(value, Buffer | Region | Address) or (isinstance(value, Load) and key in _POINTERS)
        }
        numbers = (value for key, value in arguments.items() if isinstance(value, Expr) and key not in tiles)
        written = tiles.pop(names[target], None)
        return Intrinsic(
            context.origin, prefix + name, tuple(numbers), (*tiles.values(),), (written,) if written else ()
        )

    table.add(name, documented(call, help), help, parameters=parameters)


_STRIDES = "mask, repeattimes, dstrepstride, srcblkstride, srcrepstride"
_BLOCKS = "dst, src, repeat, mask, dstPepStride, srcBlkStride, srcRepStride"
for _name, _parameters, _help in (
    ("sort32", "dst, src0, src1", "Sorts each 32 values downwards, into pairs of value and index."),
    ("merge_sort", "dst, src0, src1, src2=None, src3=None", "Merges sorted lists of pairs of value and index."),
    ("init_sort_buf", "buffer, num, rsv", "Fills a list of pairs with the lowest value."),
    ("gatherb", "dst, src0, offset, repeat_time, dst_blk_stride, dst_rep_stride", "Gathers 32-byte blocks."),
    ("wholereducemax", f"dst, src, {_STRIDES}, ReduceOrder='ORDER_VALUE_INDEX'", "The largest of each 256 bytes."),
    ("wholereducemin", f"dst, src, {_STRIDES}, ReduceOrder='ORDER_VALUE_INDEX'", "The smallest of each 256 bytes."),
    ("wholereducesum", f"dst, src, {_STRIDES}", "The sum of each 256 bytes."),
    ("block_reduce_max", _BLOCKS, "The largest of each 32-byte block."),
    ("block_reduce_min", _BLOCKS, "The smallest of each 32-byte block."),
    ("block_reduce_sum", _BLOCKS, "The sum of each 32-byte block."),
    ("reduce_sum_experiment", "dst, src, count", "The sum of the first `count` elements."),
    ("reduce_sum_mask_experiment", "dst, src, mask, repeatTime, srcRepStride", "The sum of the elements in `mask`."),
    ("sum_experiment", "dst, src, sumParams", "The sum of each row."),
    ("fill_experiment", "dst, value, mask, repeatTimes, dstBlockStride, dstRepeatStride", "Sets those in `mask`."),
    (
        "gathermask_experiment",
        "dst, src0, src1Pattern, reduceMode, mask, GatherMaskParams, rsvdCnt",
        "Keeps the elements that a mask picks.",
    ),
    (
        "bilinear_interpolation",
        "dst, src0, src0_offset, src1, mask, h_repeat, repeat_mode, dst_blk_stride, v_r_offset, v_repeat",
        "Sums gathered blocks of `src0`, weighted by `src1`.",
    ),
):
    add_intrinsic(TILE, "tile.", _name, _parameters, _help)
