"""Flags and barriers. A core's pipes run side by side, and so do the cube core and the vector cores."""

from dataclasses import dataclass
from typing import Literal

from tile_compiler.ir.expr import Expr
from tile_compiler.ir.statements import Block, Op
from tile_compiler.ops.ascend.hardware import Pipe

Action = Literal["set", "wait"]


@dataclass(eq=False, repr=False)
class Flag(Op):
    """After the wait, `target` sees all that `source` was given before the set."""

    action: Action
    source: Pipe
    target: Pipe
    event: Expr

    @property
    def name(self) -> str:
        return f"T.{self.action}_flag"

    def expand(self) -> Block:
        return ()


@dataclass(eq=False, repr=False)
class PipeBarrier(Op):
    """The pipe finishes its earlier instructions before it starts the next."""

    pipe: Pipe

    @property
    def name(self) -> str:
        return "T.barrier_all" if self.pipe == "ALL" else "T.pipe_barrier"

    def expand(self) -> Block:
        return ()


@dataclass(eq=False, repr=False)
class CrossFlag(Op):
    """A counting semaphore between cores.

    Mode 0 joins all cores of one kind, mode 1 a block's vector cores, and mode 2 a block's cube core with its vector
    cores. Mode 4 joins the cube core with one vector core, the second of which it knows by the ids from 16. On A2 a
    wait has no mode, and takes whichever set arrives on its id.
    """

    action: Action
    flag: Expr
    mode: int | None = None
    pipe: Pipe | None = None

    @property
    def name(self) -> str:
        return f"T.{self.action}_cross_flag"


@dataclass(eq=False, repr=False)
class SyncAll(Op):
    """A barrier over every core of the grid."""

    @property
    def name(self) -> str:
        return "T.sync_all"


@dataclass(eq=False, repr=False)
class Rendezvous(Op):
    """The cores of a 950 block finish what they have been given, and wait for each other. Only lowering makes it."""

    @property
    def name(self) -> str:
        return "rendezvous"
