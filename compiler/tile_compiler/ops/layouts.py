"""Layouts as the user states them, for `T.annotate_layout` and the `loop_layout` of loops and copies."""

from collections.abc import Mapping
from typing import NamedTuple

from tile_compiler.findings import Mistake
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import Expr, Var, constant
from tile_compiler.ir.printer import show


class IndexLayout(NamedTuple):
    """`T.Layout`: the element at `vars` is stored at `position`, which is row-major over its own ranges."""

    shape: tuple[Expr, ...]
    vars: tuple[Var, ...]
    position: tuple[Expr, ...]


class FragmentLayout(NamedTuple):
    """`T.Fragment`: copy `replica` of the element at `vars` is held by `thread`, in its register `slot`."""

    shape: tuple[Expr, ...]
    vars: tuple[Var, ...]
    thread: Expr
    slot: Expr | None = None
    """None leaves the order of the registers open."""
    replica: Var | None = None
    """Runs from 0 to its `hi`."""


class NamedLayout(NamedTuple):
    """The result of a helper, such as `make_swizzled_layout`. One whose name is not recognised proves nothing."""

    name: str
    shape: tuple[Expr, ...]
    dtype: DType | None
    options: Mapping[str, object]
    """The helper's other parameters, by TileLang's names, defaults included."""


UserLayout = IndexLayout | FragmentLayout | NamedLayout


def check_can_be_laid_out(buffer: Buffer, user: str, part: str) -> None:
    for extent in buffer.shape if buffer.scope is Scope.SHARED else ():
        if extent.pure and constant(extent) is None:
            message = (
                f"`{buffer.name}` has the extent `{show(extent)}`, which is known only at launch, but {user} needs"
            )
            raise Mistake("non-constant-shape", f"{message} a constant one. Use a tile of a fixed size.", part=part)
