"""Wrappers for the functions that we model."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, cast

from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.data import check_size, first_unknown, spread
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.operators import attempt, host_number
from tile_compiler.evaluate.signature import Signature, signature_of
from tile_compiler.evaluate.values import NativeModule, NativeObject, Outside
from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir.buffers import Buffer, Region


class Builtin(NativeObject):
    """`function(machine, ...)`. Unless it is `lenient`, an unknown argument makes the result unknown."""

    def __init__(
        self, name: str, function: Callable[..., object], *, lenient: bool = False, members: Sequence["Builtin"] = ()
    ) -> None:
        self.name = name
        self.members = {member.name: member for member in members}
        self.function = function
        self.lenient = lenient

    @cached_property
    def signature(self) -> Signature:
        return signature_of(self.function)

    def describe(self) -> str:
        return f"`{self.name}`"

    def source_text(self) -> str:
        return self.name

    def attribute(self, context: Context, name: str) -> object:
        return self.members.get(name) or super().attribute(context, name)

    def operate(self, context: Context, operator: str, other: object, reflected: bool) -> object:
        """`int | float` is a tuple, as `isinstance` takes it."""
        return (self, other) if operator == "or" else super().operate(context, operator, other, reflected)

    def call(self, context: Context, args: Sequence[object], keywords: Mapping[str, object]) -> object:
        if not self.lenient and (unknown := first_unknown((*args, *keywords.values()))):
            return spread(unknown, args)
        try:
            self.signature.bind(self.name, (context, *args), keywords)
        except Mistake:
            # Our model may take less than the real function does.
            raise Refusal(f"this use of `{self.name}` is not understood") from None
        result = self.function(cast(Machine, context), *args, **keywords)
        check_size(result)
        return result


def pure(name: str, function: Callable[..., Any], advice: str = "Use one of `T`'s functions instead.") -> Builtin:
    """One of Python's own functions of numbers, whose cost is bounded by the size of its arguments."""

    def call(m: Machine, /, *args: object, **keywords: object) -> object:
        held = m.contents((args, keywords))
        if unknown := first_unknown(held):
            return unknown
        if any(isinstance(value, NativeObject | Buffer | Region) for value in held):
            raise Refusal(f"this use of `{name}` is not understood")
        m.require(held)
        return attempt(function, *[host_number(m, value, f"Python's `{name}`", advice) for value in args], **keywords)

    return Builtin(name, call)


def constant(name: str, value: object) -> Builtin:
    return Builtin(name, lambda m, /, *args, **keywords: value, lenient=True)


class _HostModule(NativeModule):
    def attribute(self, context: Context, name: str) -> object:
        return self.members[name] if name in self.members else Outside(f"`{self.name}.{name}` is not understood")


def module(name: str, *members: Builtin, **others: object) -> NativeModule:
    return _HostModule(name, {member.name.rpartition(".")[2]: member for member in members} | others)
