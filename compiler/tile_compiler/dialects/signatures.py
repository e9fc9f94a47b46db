"""Signatures that are given as text."""

from tile_compiler.evaluate.signature import Signature

_LITERALS = {"True": True, "False": False, "None": None}


class Verbatim(str):
    """A default that is only ever shown."""

    __slots__ = ()


def _default(text: str) -> object:
    if text.startswith("'"):
        return text.strip("'")
    return int(text) if text.isdigit() else _LITERALS.get(text, Verbatim(text))


def parse_signature(text: str) -> Signature:
    """From the likes of `a, b=0, *rest, key=None`."""
    positional: list[str] = []
    keyword_only: list[str] = []
    defaults: dict[str, object] = {}
    star = double_star = None
    for parameter in text.replace(",", " ").split():
        name, has_default, default = parameter.partition("=")
        if name.startswith("**"):
            double_star = name[2:]
        elif name.startswith("*"):
            star = name[1:]
        else:
            (positional if star is None else keyword_only).append(name)
            if has_default:
                defaults[name] = _default(default)
    return Signature(tuple(positional), tuple(keyword_only), defaults, star or None, double_star)
