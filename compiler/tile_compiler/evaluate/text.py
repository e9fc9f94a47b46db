"""Values as the strings that Python would make of them."""

import string
from collections.abc import Mapping, Sequence

from tile_compiler.evaluate.data import check_size, first_unknown, number, too_many_items
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.operators import WIDE_FORMAT, attempt
from tile_compiler.evaluate.values import TorchDType, Unknown


def formatted(m: Machine, value: object, spec: str = "", conversion: str = "s") -> str | Unknown:
    value = number(value)
    held = m.contents((value,))
    if unknown := first_unknown(held):
        return unknown
    m.require(held)
    if not all(item is None or isinstance(item, int | float | str | range) for item in held):
        # Such text goes into messages and names, where the details change nothing.
        return "<object>"
    if isinstance(value, TorchDType):
        value = f"torch.{value.torch_name}"
    if WIDE_FORMAT.search(spec):
        raise too_many_items()
    text: str = attempt(format, value if conversion == "s" else repr(value), spec)
    check_size(text)
    m.spend_on(len(text))
    return text


def format_template(m: Machine, template: str, args: Sequence[object], keywords: Mapping[str, object]) -> object:
    """`str.format`, whose own fields could walk the attributes of our objects."""
    fields = {str(position): value for position, value in enumerate(args)} | dict(keywords)
    text, position = "", 0
    for literal, field, spec, conversion in attempt(list, string.Formatter().parse(template)):
        text += literal
        if field is not None:
            name, position = (field, position) if field else (str(position), position + 1)
            if name not in fields or "{" in spec:
                return Unknown("this use of `str.format` is not understood")
            part = formatted(m, fields[name], spec, conversion or "s")
            if isinstance(part, Unknown):
                return part
            text += part
        check_size(text)
    return text
