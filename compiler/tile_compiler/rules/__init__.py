"""One rule per module, named after it. The module's docstring is the rule's manual page.

A module sets `SEVERITY`, and may set:

- `check(facts)`, which yields findings. A rule without it is reported during evaluation, by a `Mistake`.
- `FAMILIES`, the kinds of target that it applies to. The default is all of them.
- `SUPERSEDES`, less specific rules whose findings at the same places it replaces.

Modules whose names start with an underscore hold what several rules share.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from tile_compiler.findings import Finding, Severity
from tile_compiler.targets import Family

if TYPE_CHECKING:
    from tile_compiler.facts import Facts


class Rule(NamedTuple):
    name: str
    severity: Severity
    page: str
    check: Callable[[Facts], Iterable[Finding]] | None
    families: tuple[Family, ...] | None
    supersedes: tuple[str, ...]

    @property
    def summary(self) -> str:
        return " ".join(self.page.partition("\n\n")[0].split())


@cache
def rule_names() -> tuple[str, ...]:
    return tuple(m.name.replace("_", "-") for m in pkgutil.iter_modules(__path__) if not m.name.startswith("_"))


@cache
def rule(name: str) -> Rule:
    module = vars(importlib.import_module(f"{__name__}.{name.replace('-', '_')}"))
    return Rule(
        name,
        module["SEVERITY"],
        module["__doc__"] or "",
        module.get("check"),
        module.get("FAMILIES"),
        module.get("SUPERSEDES", ()),
    )
