"""What an Ascend kernel may say about its memory."""

from dataclasses import dataclass

from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ops.annotation import Annotation


@dataclass(eq=False, repr=False)
class PinAddress(Annotation):
    buffer: Buffer
    address: int
    """In bytes, from the start of the buffer's memory."""

    @property
    def name(self) -> str:
        return "T.annotate_address"


@dataclass(eq=False, repr=False)
class Versions(Annotation):
    """The scheduler keeps this many copies of the buffer."""

    buffer: Buffer
    count: int

    @property
    def name(self) -> str:
        return "T.annotate_buffer_versions"


@dataclass(eq=False, repr=False)
class Unlimited(Annotation):
    """The user takes responsibility for fitting into this memory."""

    scope: Scope

    @property
    def name(self) -> str:
        return "T.annotate_unlimit_memory"
