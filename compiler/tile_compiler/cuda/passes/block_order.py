"""`T.use_swizzle`: blocks that start together take neighbouring tiles, and so share what they read through L2."""

from dataclasses import replace

from tile_compiler.ir.arith import binary, named, select
from tile_compiler.ir.expr import Expr, Var
from tile_compiler.ir.statements import Launch, Let
from tile_compiler.ops.annotation import BlockSwizzle


def reorder_blocks(launch: Launch, swizzle: BlockSwizzle) -> Launch:
    """Walks the grid in panels a few tiles thick, along each and back along the next."""
    if len(launch.block_vars) < 2 or swizzle.panel < 1 or any(var.hi == 0 for var in launch.block_vars[:2]):
        return launch
    lets: list[Let] = []

    def let(name: str, value: Expr) -> Expr:
        if value.lo == value.hi:
            return value
        # All of these are below the number of blocks, and not negative, however loosely the sizes are known.
        lets.append(Let(swizzle.origin, Var(name, bounds=(max(0, value.lo), min(value.hi, (1 << 31) - 1))), value))
        return lets[-1].var

    x, y = (named(name, var) for name, var in zip(("launch_x", "launch_y"), launch.block_vars, strict=False))
    first, second = (1, 0) if swizzle.order == "column" else (0, 1)
    length, breadth = launch.grid[first], launch.grid[second]
    number = let("block", y * launch.grid[0] + x)
    panel = let("panel", number // (length * swizzle.panel))
    within = let("within", number - panel * length * swizzle.panel)
    thickness = let("thickness", binary("min", breadth - panel * swizzle.panel, swizzle.panel))
    along = within // thickness
    lets += (
        Let(swizzle.origin, launch.block_vars[first], select(binary("eq", panel % 2, 0), along, length - 1 - along)),
        Let(swizzle.origin, launch.block_vars[second], panel * swizzle.panel + within % thickness),
    )
    return replace(launch, block_vars=(x, y, *launch.block_vars[2:]), body=(*lets, *launch.body))
