"""Names and calls under the TileLang releases that a project admits."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import cast

from tile_compiler.dialects.history_tables import (
    FIRST_IN,
    INSTEAD,
    KEYWORDS_FIRST_IN,
    LAST_IN,
    OLD_SIGNATURES,
    RENAMED,
    OldSignature,
)
from tile_compiler.dialects.signatures import parse_signature
from tile_compiler.evaluate.signature import Signature, WrongCall
from tile_compiler.findings import Mistake, Refusal, Repair
from tile_compiler.options import Options
from tile_compiler.releases import LATEST, Release

Caller = Callable[[Sequence[object], Mapping[str, object]], object]

_RENAME = re.compile(r"(\w+)>(\w+)")


def _release(patch: int) -> Release:
    return (*LATEST[:-1], patch)


def _spelt(release: Release) -> str:
    return ".".join(map(str, release))


def _listed(table: Mapping[int, str], name: str) -> int | None:
    return next((patch for patch, names in table.items() if name in names and name in names.split()), None)


def _too_new(options: Options, subject: str, first: int | None) -> str | None:
    if first is None or _release(first) <= options.release:
        return None
    return f"{subject} came with TileLang {_spelt(_release(first))}, but this project has {_spelt(options.release)}."


def check_is_released(options: Options, namespace: str, name: str) -> None:
    """For a name of the latest release."""
    if options.release < LATEST:
        first = _listed(FIRST_IN.get(namespace, {}), name)
        if message := _too_new(options, f"`{namespace}.{name}`", first):
            raise Mistake("unknown-api", message, any_size=True)


def is_former(options: Options, namespace: str, name: str) -> bool:
    """For a name that the latest release lacks: whether an admitted one has it. Raises if only earlier ones do."""
    last = _listed(LAST_IN.get(namespace, {}), name)
    if last is None or options.oldest_release <= _release(last):
        return last is not None
    successor = RENAMED.get(name)
    advice = f"Use `{namespace}.{successor}`." if successor else INSTEAD.get(name, "")
    raise Mistake(
        "unknown-api",
        f"`{namespace}.{name}` was dropped in TileLang {_spelt(_release(last + 1))}. {advice}".rstrip(),
        any_size=True,
        repair=Repair(f"Change to `{successor}`", successor, safe=True) if successor else None,
    )


def call_as_released(
    options: Options,
    name: str,
    current: Signature,
    call: Caller,
    args: Sequence[object],
    keywords: Mapping[str, object],
) -> object:
    """Makes a call of `T.name` that any admitted release takes. `call` takes today's arguments."""
    if options.release < LATEST:
        for keyword in keywords:
            first = _listed(KEYWORDS_FIRST_IN, f"{name}.{keyword}")
            if message := _too_new(options, f"`{keyword}` of `T.{name}`", first):
                raise Mistake("bad-argument", message, part=keyword, any_size=True)
    history = OLD_SIGNATURES.get(name, ())
    admitted = [old for old in history if options.oldest_release <= _release(old.last)]
    # A project on one old release gets that release's reading of an ambiguous call.
    for old in reversed(admitted):
        if old.understood and options.release <= _release(old.last):
            return call(*_updated(name, old, current, args, keywords))
    try:
        return call(args, keywords)
    except Mistake as mistake:
        if mistake.rule != "bad-argument":
            raise
        for old in admitted:
            try:
                updated = _updated(name, old, current, args, keywords)
            except Mistake:
                continue
            return call(*updated)
        raise _explained(mistake, name, history, current) from None


def _signature(old: OldSignature) -> Signature:
    return parse_signature(_RENAME.sub(r"\1", old.parameters))


def _updated(
    name: str, old: OldSignature, current: Signature, args: Sequence[object], keywords: Mapping[str, object]
) -> tuple[Sequence[object], Mapping[str, object]]:
    if not old.understood:
        raise Refusal(f"`T.{name}` as TileLang {_spelt(_release(old.last))} has it is not supported")
    signature, renames = _signature(old), dict(_RENAME.findall(old.parameters))
    bound = {renames.get(key, key): value for key, value in signature.bind(f"T.{name}", args, keywords).items()}
    rest = args[len(signature.positional) :]
    return rest, {key: value for key, value in bound.items() if key in current.names}


def _explained(mistake: Mistake, name: str, history: Sequence[OldSignature], current: Signature) -> Mistake:
    keyword = mistake.part
    for old in history:
        if isinstance(mistake, WrongCall) and not old.understood:
            note = f" Its parameters changed in TileLang {_spelt(_release(old.last + 1))}."
            return WrongCall(mistake.message + note, cast(str | None, keyword))
        if keyword not in current.names and keyword in _signature(old).names:
            successor = dict(_RENAME.findall(old.parameters)).get(str(keyword))
            advice = f"It is now `{successor}`." if successor else INSTEAD.get(f"{name}.{keyword}", "")
            message = (
                f"`T.{name}` lost its parameter `{keyword}` in TileLang {_spelt(_release(old.last + 1))}. {advice}"
            )
            return Mistake("bad-argument", message.rstrip(), part=keyword, any_size=True)
    return mistake
