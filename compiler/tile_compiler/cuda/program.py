"""A kernel in thread-level form: what the emitter prints, and what can be interpreted thread by thread."""

from collections.abc import Mapping, Set
from typing import Literal, NamedTuple

from tile_compiler.generated import Placement, TensorMap
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import Expr, Var
from tile_compiler.ir.kernel import Kernel
from tile_compiler.ir.statements import Launch
from tile_compiler.ops.annotation import ImportSource
from tile_compiler.source import Origin

ARENA_ALIGNMENT = 1024
"""Of the arena's first byte: the period of the widest swizzle."""

Mode = Literal["read", "write", "both"]


class Program(NamedTuple):
    kernel: Kernel
    """The parameters and launch shapes are the user's. Every buffer that a launch touches has one axis.

    A global one is a view, whose `storage` is the user's tensor. Bounds checks are written out, so any access
    out of range is a fault. A `Load` with `lanes`, or a `Store` of a vector, is aligned to its own size.
    """
    offsets: Mapping[Buffer, int]
    """Where each shared storage starts in its launch's arena, in bytes. Storages may overlap."""
    shared_bytes: tuple[Expr, ...]
    """The size of each launch's arena."""
    placements: Mapping[Buffer, Placement]
    """The same by the user's own buffers."""
    notes: Mapping[Origin, str]
    tensor_maps: Mapping[Var, TensorMap]
    """Further parameters, by the handle that instructions name them with."""
    inputs: Mapping[Launch, Mapping[Buffer | Var, Mode]]
    """Each launch's parameters in order: the tensors that it touches, and the scalars and sizes that it reads."""
    used: Set[Var]
    imported: tuple[ImportSource, ...]
    """The user's own C++."""
