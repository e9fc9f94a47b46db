"""pytest and argparse, which is where scripts and tests keep their arguments."""

import itertools
from collections.abc import Mapping, Sequence
from typing import cast

from tile_compiler.evaluate.classes import Class, Instance
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.host.functions import Builtin, constant, module
from tile_compiler.evaluate.host.system import imported
from tile_compiler.evaluate.indexing import items
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.scopes import Function
from tile_compiler.evaluate.values import NativeObject, Unknown

EXPECTED_FAILURE = NativeObject()
"""What `pytest.raises` gives."""
_MOST_CASES = 16


class _Parameters(NativeObject):
    """`pytest.param(...)`."""

    def __init__(self, values: Sequence[object]) -> None:
        self.values = values


def _parametrize(m: Machine, argnames: object, argvalues: object, **options: object) -> object:
    names = argnames.replace(",", " ").split() if isinstance(argnames, str) else items(m, argnames)
    cases = []
    for case in items(m, argvalues)[:_MOST_CASES]:
        values = case.values if isinstance(case, _Parameters) else [case] if len(names) == 1 else items(m, case)
        cases.append(dict(zip(map(str, names), values, strict=False)))

    def decorate(m: Machine, function: object) -> object:
        if isinstance(function, Function):
            pairs = itertools.product(cases, function.cases or [{}])
            function.cases = [new | old for new, old in itertools.islice(pairs, _MOST_CASES)]
        return function

    return Builtin("parametrize", decorate)


def _skip(m: Machine, /, *args: object, **keywords: object) -> None:
    raise m.raised("SystemExit", "the program stops here")


class _ArgumentParser(NativeObject):
    """Parses an empty command line."""

    def __init__(self) -> None:
        self.defaults: dict[str, object] = {}

    def attribute(self, context: Context, name: str) -> object:
        if name == "add_argument":
            return Builtin(name, lambda m, /, *flags, **options: self._add(m, flags, options), lenient=True)
        if name == "set_defaults":
            return Builtin(name, lambda m, /, **values: self.defaults.update(values), lenient=True)
        if name in ("parse_args", "parse_known_args"):
            parsed = namespace(cast(Machine, context), **self.defaults)
            return constant(name, parsed if name == "parse_args" else (parsed, []))
        return constant(name, self if name.startswith("add_") else Unknown(f"`{name}` of argparse is not understood"))

    def _add(self, m: Machine, flags: Sequence[object], options: Mapping[str, object]) -> None:
        names = sorted((flag for flag in flags if isinstance(flag, str)), key=lambda flag: not flag.startswith("--"))
        if not names:
            return
        name = str(options.get("dest") or names[0].lstrip("-").replace("-", "_"))
        action = options.get("action")
        value = options.get("default", False if action == "store_true" else True if action == "store_false" else None)
        if "default" not in options and (options.get("required") or not names[0].startswith("-")):
            value = Unknown(f"`{names[0]}` comes from the command line")
        elif type(value) is str and "type" in options:
            value = m.call(options["type"], (value,))
        self.defaults.setdefault(name, value)


def namespace(m: Machine, /, **fields: object) -> Instance:
    return Instance(Class("Namespace", (), {}), fields)


PYTEST = module(
    "pytest",
    constant("raises", EXPECTED_FAILURE),
    Builtin("param", lambda m, /, *values, **options: _Parameters(values), lenient=True),
    Builtin("importorskip", imported),
    Builtin("skip", _skip, lenient=True),
    mark=module("pytest.mark", Builtin("parametrize", _parametrize)),
)
ARGPARSE = module(
    "argparse",
    Builtin("ArgumentParser", lambda m, /, *args, **keywords: _ArgumentParser(), lenient=True),
    Builtin("Namespace", namespace, lenient=True),
)
