"""How a name of the language is defined.

An implementation is a Python function with TileLang's signature, after an optional `context`. The first line of
its docstring is the user's help, and its annotations say what each argument is converted to (see `arguments`),
so its module needs `from __future__ import annotations`. It may return a value, a statement or a block:

    TABLE = Table()

    @TABLE.common
    def clear(context: Context, buffer: Operand, annotations: object = None) -> Stmt:
        '''Sets every element to zero.'''
        return fill(context.origin, buffer, 0, "clear")
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, TypeVar, cast

from tile_compiler.dialects.arguments import CONVERTERS, Converter, Parameter
from tile_compiler.dialects.features import Feature, require
from tile_compiler.dialects.history import call_as_released
from tile_compiler.dialects.signatures import parse_signature
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.signature import WrongCall, signature_of
from tile_compiler.evaluate.values import Native, Unknown
from tile_compiler.ir.statements import Stmt
from tile_compiler.releases import LATEST
from tile_compiler.source import Origin

Dialect = Literal["common", "cuda", "rocm", "metal", "cpu", "webgpu"]
Implementation = Callable[..., Any]
F = TypeVar("F", bound=Implementation)

SCHEDULE_ID = "tl.ws_op_id"
"""Any call's `annotations` can have this key."""


class Definition(NamedTuple):
    implementation: Implementation
    needs: Feature | None = None
    lenient: bool = False
    """Unknown sizes and values are passed on as unknown expressions, and other unknowns take their defaults."""
    only: Mapping[str, str] | None = None
    """The parameters that only some dialects have, each with those dialects."""
    from_tvm: bool = False
    """TVM's wrappers also take `span=`, and take `dtype=` whether or not there is such a parameter."""
    parameters: str | None = None
    """The signature as text, for an implementation that takes `**arguments`."""


class Entry(NamedTuple):
    value: object
    """A `Definition`, or the value itself."""
    help: str
    dialects: str = "common"


class Table(dict[str, Entry]):
    """The names that one module defines."""

    def __init__(self, *, from_tvm: bool = False) -> None:
        self.from_tvm = from_tvm

    def add(self, names: str, function: Implementation, help: str, dialects: str = "common", **how: Any) -> None:
        entry = Entry(Definition(function, from_tvm=self.from_tvm, **how), help, dialects)
        self.update(dict.fromkeys(names.split(), entry))

    def value(self, names: str, value: object, help: str, dialects: str = "common") -> None:
        self.update(dict.fromkeys(names.split(), Entry(value, help, dialects)))

    def define(self, dialects: str = "common", *, also: str = "", **how: Any) -> Callable[[F], F]:
        """Adds a function under its own name, less a trailing underscore, and under those in `also`."""

        def decorate(function: F) -> F:
            help = (function.__doc__ or "").partition("\n")[0]
            self.add(f"{function.__name__.removesuffix('_')} {also}", function, help, dialects, **how)
            return function

        return decorate

    def common(self, function: F) -> F:
        return self.define()(function)

    def cuda(self, function: F) -> F:
        return self.define("cuda")(function)


class Function(Native):
    """A definition as one dialect has it."""

    __slots__ = ("_converters", "_own", "definition")

    def __init__(self, name: str, definition: Definition, dialect: Dialect = "cuda") -> None:
        super().__init__(name, self._run, lenient=definition.lenient)
        self.definition = definition
        self._own = signature_of(definition.implementation)
        self._converters: dict[str, tuple[Converter, bool]] = {}
        for parameter, annotation in definition.implementation.__annotations__.items():
            if converter := CONVERTERS.get(annotation.removesuffix(" | None")):
                self._converters[parameter] = converter, annotation.endswith(" | None")
        signature = self._own if definition.parameters is None else parse_signature(definition.parameters)
        absent = [parameter for parameter, dialects in (definition.only or {}).items() if dialect not in dialects]
        self._signature = signature._replace(
            positional=tuple(parameter for parameter in signature.positional if parameter not in absent),
            keyword_only=tuple(parameter for parameter in signature.keyword_only if parameter not in absent),
            takes_context=True,
        )

    def call(self, context: Context, args: Sequence[object], keywords: Mapping[str, object]) -> object:
        if self.definition.from_tvm and keywords:
            names = self.signature.names
            if "dtype" in keywords and names[:1] == ("dtype",):
                args, names = (keywords["dtype"], *args), names[1:]
            keywords = {key: value for key, value in keywords.items() if key in names or key not in ("dtype", "span")}
        self._check_dialect(context, keywords)
        call = partial(context.call_native, self)
        return call_as_released(context.options, self.name.removeprefix("T."), self.signature, call, args, keywords)

    def _check_dialect(self, context: Context, keywords: Mapping[str, object]) -> None:
        """Dialects came with 0.1.15, so an earlier release may well have the keyword."""
        for keyword in keywords if self.definition.only and context.options.oldest_release == LATEST else ():
            owners = (self.definition.only or {}).get(keyword, "").split()
            if owners and keyword not in self.signature.names:
                message = f"`{self.name}` has no parameter `{keyword}` here. `tilelang.{owners[0]}.language` has it."
                raise WrongCall(message, keyword)

    def _run(self, context: Context, /, *args: object, **keywords: object) -> object:
        if self.definition.needs:
            require(context, self.definition.needs, self.name)
        signature, own = self.signature, self._own
        bound = signature.bind(self.name, args, keywords)
        rest = bound.pop(signature.double_star, {}) if signature.double_star else {}
        assert isinstance(rest, dict)
        annotations = bound.get("annotations")
        if isinstance(annotations, dict) and SCHEDULE_ID in annotations:
            labels(context).append((context.origin, annotations[SCHEDULE_ID]))
        converted: dict[str, object] = rest
        leading: list[object] = [context] if own.takes_context else []
        for name, value in bound.items():
            if name == signature.star:
                assert isinstance(value, tuple)
                converted[name] = [self._convert(context, name, item) for item in value]
            elif not (isinstance(value, Unknown) and name in own.defaults and self._is_optional(name)):
                converted[name] = self._convert(context, name, value)
        if own.star and self.definition.parameters is None:
            leading += [converted.pop(name, own.defaults.get(name)) for name in own.positional]
            starred = converted.pop(own.star, [])
            assert isinstance(starred, list)
            leading += starred
        result = self.definition.implementation(*leading, **converted)
        if type(result) is tuple and result and isinstance(result[0], Stmt):
            for stmt in result:
                context.emit(stmt)
            return None
        return result

    def _is_optional(self, name: str) -> bool:
        """Whether the default can stand in for an unknown argument without saying something false."""
        annotation = self.definition.implementation.__annotations__[name]
        return annotation.removesuffix(" | None") not in ("Size", "Shape", "Expr")

    def _convert(self, context: Context, name: str, value: object) -> object:
        if name not in self._converters:
            return value
        converter, optional = self._converters[name]
        return None if optional and value is None else converter(value, Parameter(context, self.name, name))


def labels(context: Context) -> list[tuple[Origin, object]]:
    """The ids that statements have been given for a warp-specialisation schedule."""
    return cast(list[tuple[Origin, object]], context.kernel.notes.setdefault(SCHEDULE_ID, []))


def method(name: str, implementation: Implementation) -> Function:
    """A method or closure whose arguments are converted like those of a function of the language."""
    return Function(name, Definition(implementation))
