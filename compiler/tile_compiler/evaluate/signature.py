"""Matching a call's arguments to parameters, for the user's functions and for ours alike."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tile_compiler.findings import Mistake, Repair
from tile_compiler.spelling import is_slip, nearest

_VARARGS, _VARKEYWORDS = 4, 8
_OTHER_WORDS = {"axis": "dim", "trans_a": "transpose_A", "trans_b": "transpose_B"}
"""What other libraries call TileLang's parameters."""
_FALSE_FRIENDS = {"T.where": " To choose between two values, use `T.if_then_else`."}


class WrongCall(Mistake):
    """The arguments do not fit the parameters, whatever their values."""

    def __init__(self, message: str, part: object = None, repair: Repair | None = None) -> None:
        super().__init__("bad-argument", message, part=part, any_size=True, repair=repair)


def name_of(keyword: str | None) -> object:
    """The key in `Origin.parts` of a keyword itself, without its value."""
    return "keyword", keyword


class Signature(NamedTuple):
    positional: tuple[str, ...]
    keyword_only: tuple[str, ...]
    defaults: Mapping[str, object]
    star: str | None = None
    double_star: str | None = None
    positional_only: int = 0
    takes_context: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return self.positional + self.keyword_only

    def bind(
        self, callee: str, args: Sequence[object], keywords: Mapping[str, object], *, partial: bool = False
    ) -> dict[str, object]:
        """The arguments that were given, by parameter. `partial` allows required ones to be missing."""
        bound = dict(zip(self.positional, args, strict=False))
        if self.star:
            bound[self.star] = tuple(args[len(self.positional) :])
        elif len(args) > len(self.positional):
            count = f"{len(self.positional)} positional argument{'s' * (len(self.positional) != 1)}"
            raise WrongCall(
                f"`{callee}` takes at most {count}, but is given {len(args)}.{_FALSE_FRIENDS.get(callee, '')}"
            )
        extra = {}
        for name, value in keywords.items():
            if name in self.keyword_only or name in self.positional[self.positional_only :]:
                if name in bound:
                    raise WrongCall(f"`{callee}` is given `{name}` twice, by position and by keyword.", name)
                bound[name] = value
            elif self.double_star:
                extra[name] = value
            else:
                raise self._no_parameter(callee, name, {*bound, *keywords})
        if self.double_star:
            bound[self.double_star] = extra
        if not partial and (missing := [n for n in self.names if n not in bound and n not in self.defaults]):
            raise WrongCall(f"`{callee}` needs {_listed(missing)}.")
        return bound

    def _no_parameter(self, callee: str, name: str, given: set[str]) -> WrongCall:
        known = self.names[self.positional_only :]
        free = [other for other in known if other not in given]
        message = f"`{callee}` has no parameter `{name}`."
        likely = [other for other in free if other == _OTHER_WORDS.get(name) or other.endswith(f"_{name}")]
        meant = likely[0] if len(likely) == 1 else nearest(name, free)
        if meant is None:
            return WrongCall(message + f" It takes {_listed(known)}." * bool(known), name)
        repair = Repair(f"Change to `{meant}`", meant, name_of(name), is_slip(name, meant))
        return WrongCall(f"{message} Did you mean `{meant}`?", name, repair)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def signature_of(function: Callable[..., Any]) -> Signature:
    """Read from the code object, which takes a tenth of the time that `inspect.signature` does."""
    code = function.__code__
    count = code.co_argcount
    names = code.co_varnames
    defaults = dict(zip(reversed(names[:count]), reversed(function.__defaults__ or ()), strict=False))
    first = int(hasattr(function, "__self__"))
    takes_context = names[first:count][:1] == ("context",)
    first += takes_context
    rest = iter(names[count + code.co_kwonlyargcount :])
    return Signature(
        names[first:count],
        names[count : count + code.co_kwonlyargcount],
        defaults | (function.__kwdefaults__ or {}),
        next(rest) if code.co_flags & _VARARGS else None,
        next(rest) if code.co_flags & _VARKEYWORDS else None,
        max(0, code.co_posonlyargcount - first),
        takes_context,
    )
