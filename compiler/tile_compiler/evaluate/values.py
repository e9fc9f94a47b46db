"""The values that a library of intrinsics gives to the evaluator, and gets from it.

Python's own data stands for itself: numbers, strings, None, tuples, lists, dicts, sets, ranges and slices.
Device values are the IR's `Expr`, `Buffer` and `Region`. Everything else is a `NativeObject`, which the
analysed text can reach only through the methods below, never by `getattr`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeGuard

from tile_compiler.evaluate.signature import Signature, signature_of
from tile_compiler.findings import Refusal
from tile_compiler.ir.buffers import Buffer, Region
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import Expr
from tile_compiler.ir.statements import Block, Stmt
from tile_compiler.targets import Family, Target

if TYPE_CHECKING:
    from tile_compiler.evaluate.context import Context


class Unknown:
    """A value that we could not work out. It spreads silently, and makes the statements it reaches opaque."""

    __slots__ = ("buffers", "reason")

    def __init__(self, reason: str, buffers: tuple[Buffer, ...] = ()) -> None:
        self.reason = reason
        """Becomes the kernel's status, as in "`foo` comes from a module that was not found"."""
        self.buffers = buffers
        """Those it was made from, and so may stand for."""


class Failed(Unknown):
    """What a reported mistake or one of our limits left behind. No sample may stand in for it."""

    __slots__ = ()


class Outside(Unknown):
    """From a library such as torch, which can build no device code."""

    __slots__ = ()


def is_open(value: object) -> TypeGuard[Unknown]:
    """Whether it is an unknown that a sample may stand in for."""
    return isinstance(value, Unknown) and not isinstance(value, Failed)


class DTypeName(str):
    """`T.float16`: a string, as in TileLang, that also knows its type. A torch dtype is one too."""

    dtype: DType

    def __new__(cls, dtype: DType) -> DTypeName:
        name = super().__new__(cls, dtype)
        name.dtype = dtype
        return name


class TorchDType(DTypeName):
    """`torch.float16`. TileLang takes it wherever it takes a dtype."""

    torch_name: str

    def __new__(cls, dtype: DType, torch_name: str) -> TorchDType:
        made = super().__new__(cls, dtype)
        assert isinstance(made, TorchDType)
        made.torch_name = torch_name
        return made


class NativeObject:
    """A value that we implement. Any method may raise `Mistake` or `Refusal`, or return `Unknown`."""

    __slots__ = ()
    compares = False
    """Whether `==` goes to `operate`. If not, it is identity."""

    def describe(self) -> str:
        """For messages, such as "`T.copy`" or "a layout"."""
        return f"a {type(self).__name__}"

    def source_text(self) -> str:
        """For when it is a kernel's argument."""
        return "..."

    def attribute(self, context: Context, name: str) -> object:
        raise Refusal(f"`.{name}` of {self.describe()} is not understood")

    def call(self, context: Context, args: Sequence[object], keywords: Mapping[str, object]) -> object:
        raise Refusal(f"calling {self.describe()} is not understood")

    def subscript(self, context: Context, key: object) -> object:
        raise Refusal(f"indexing {self.describe()} is not understood")

    def store(self, context: Context, key: object, value: object) -> None:
        """`self[key] = value`."""
        raise Refusal(f"storing into {self.describe()} is not understood")

    def operate(self, context: Context, operator: str, other: object, reflected: bool) -> object:
        """`self + other` for "add", and so on with the names of Python's special methods."""
        raise Refusal(f"arithmetic on {self.describe()} is not understood")

    def truth(self, context: Context) -> bool | Unknown:
        return True

    def has_instance(self, context: Context, value: object) -> bool:
        """`isinstance(value, self)`."""
        raise Refusal(f"`isinstance` with {self.describe()} is not understood")

    def items(self, context: Context) -> Iterable[object]:
        """What iterating or unpacking it gives."""
        raise Refusal(f"iterating over {self.describe()} is not understood")

    def buffers(self) -> tuple[Buffer, ...]:
        """Those that an unknown function could reach through it."""
        return ()


class Placeholder(NativeObject):
    """An argument of which we know only the name. Unlike an `Unknown`, it can answer some uses with samples."""

    name: str
    unknown: Unknown

    def describe(self) -> str:
        return f"the argument `{self.name}`"

    def operate(self, context: Context, operator: str, other: object, reflected: bool) -> object:
        return self.unknown

    def truth(self, context: Context) -> Unknown:
        return self.unknown


class Native(NativeObject):
    """A function whose Python signature is the one that users call.

    A call that breaks the signature is a `bad-argument`. A first parameter named `context` is supplied by the
    evaluator. If an argument is or holds an `Unknown`, the function is not called unless it is `lenient`: the
    result is unknown, and the call may touch every buffer that it was given.

    A returned `Stmt` is emitted, so the builder of an op needs no wrapper.
    """

    __slots__ = ("_signature", "function", "lenient", "name")

    def __init__(self, name: str, function: Callable[..., Any], *, lenient: bool = False) -> None:
        self.name = name
        """As the user writes it, such as `T.copy`."""
        self.function = function
        """A function or a bound method."""
        self.lenient = lenient
        self._signature: Signature | None = None

    @property
    def signature(self) -> Signature:
        if self._signature is None:
            self._signature = signature_of(self.function)
        return self._signature

    def describe(self) -> str:
        return f"`{self.name}`"

    def call(self, context: Context, args: Sequence[object], keywords: Mapping[str, object]) -> object:
        return context.call_native(self, args, keywords)


class NativeModule(NativeObject):
    """A module or other namespace. Subclass it to load members lazily, or to report those that are missing."""

    def __init__(self, name: str, members: Mapping[str, object]) -> None:
        self.name = name
        self.members = members

    def describe(self) -> str:
        return f"`{self.name}`"

    def attribute(self, context: Context, name: str) -> object:
        return self.members[name] if name in self.members else Unknown(f"`{self.name}.{name}` is not understood")

    def exports(self, name: str) -> bool:
        """Whether `from module import *` binds the name."""
        return name in self.members


class Construct(NativeObject):
    """The subject of a `with` statement that encloses device code, such as `T.Kernel(...)`."""

    scoped = True
    """Names bound in the body end with it."""

    def open(self, context: Context) -> object:
        """The value for `as`. What it emits goes at the start of the body.

        A `Var` or `Buffer` with an empty name takes the name that it is first bound to, here and anywhere else.
        A lone `Expr` also unpacks as `(bx,)`.
        """
        return None

    def close(self, context: Context, body: Block) -> Iterable[Stmt]:
        """The statements that stand for the whole construct. `context.origin` is the header's again."""
        return body


class Loop(Construct):
    """The subject of a device `for`. `open` gives the loop's variable, or a tuple of them."""


class Marker(NativeObject):
    """A name of TileLang's whose meaning is the evaluator's business. A library only puts it in its tables."""

    def __init__(self, kind: Literal["prim_func", "macro", "jit", "autotune", "compile", "lower", "Ref"]) -> None:
        self.kind = kind

    def describe(self) -> str:
        return f"`{self.kind}`"


PRIM_FUNC, MACRO, REF = Marker("prim_func"), Marker("macro"), Marker("Ref")
JIT, AUTOTUNE, COMPILE, LOWER = Marker("jit"), Marker("autotune"), Marker("compile"), Marker("lower")


class Library(Protocol):
    """TileLang, as the evaluator sees it."""

    def default_target(self, text: str) -> Target:
        """The target of a file that declares none, judged by the dialect that its text uses."""

    def module(self, name: str, family: Family) -> NativeModule | None:
        """The module with this absolute dotted name, or None if it is not the library's."""

    def attribute(self, context: Context, value: Buffer | Region | Expr | DTypeName, name: str) -> object:
        """Such as `A.shape`, `x.astype` or `dtype.bits`. Calling a dtype calls its attribute `__call__`."""

    def device_range(self, context: Context, bounds: Sequence[object]) -> Loop:
        """`range(*bounds)` as the subject of a `for` in a kernel. A bound may be `Unknown`."""


LANES = object()
"""As the step of a slice, it marks a `T.Ramp`: the subscript gives a vector, which has arithmetic, not a region."""
