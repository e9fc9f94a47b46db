"""Decides what the user is told: one report per mistake, no stronger than its proof."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from tile_compiler.evaluate.results import KernelFunction, Specialisation
from tile_compiler.findings import Finding, Related, Severity
from tile_compiler.rules import rule
from tile_compiler.rules._cascades import one_per_buffer
from tile_compiler.source import Span

_STRENGTH = {"error": 2, "warning": 1, "hint": 0}
_CONFIGS_NAMED = 3


def _lines(found: Finding) -> set[tuple[str, int]]:
    return {(span.path, span.line) for span in (found.span, *(place.span for place in found.related))}


def most_specific(findings: Sequence[Finding]) -> list[Finding]:
    """Drops each finding that a more specific rule explains at one of the same lines."""
    explained: dict[tuple[str, str, int], bool] = {}
    for found in findings:
        for general in rule(found.rule).supersedes:
            for path, line in _lines(found):
                explained[general, path, line] = explained.get((general, path, line), False) or not found.sampled

    def covered(found: Finding) -> bool:
        # What holds only for a sample must not hide what holds for all arguments.
        proofs = [explained.get((found.rule, *place)) for place in _lines(found)]
        return any(proof or (proof is not None and found.sampled) for proof in proofs)

    return one_per_buffer([found for found in findings if not covered(found)])


def grade(found: Finding, severity: Severity, specialisation: Specialisation | None) -> Finding:
    """The one place where a finding that rests on a sampled argument becomes a hint."""
    if not found.sampled:
        return found._replace(severity=severity)
    known = specialisation.arguments if specialisation else {}
    values = ", ".join(f"{name}={known[name].value}" if name in known else name for name in sorted(found.sampled))
    message = f"{found.message} (This rests on the sampled `{values}`; give real values with `# <typecheck>`.)"
    return found._replace(severity="hint", message=message, fix=None)


def place_in(path: str, found: Finding) -> Finding:
    """Adds the macro calls as related places. A mistake in another file is reported at this file's call."""
    calls = [Related(call, "reached from this call") for call in reversed(found.calls)]
    here = next((call for call in calls if call.span.path == path), None)
    if found.span.path == path or here is None:
        return found._replace(related=(*found.related, *calls))
    calls.remove(here)
    related = (Related(found.span, "the mistake shows here"), *found.related, *calls)
    fix = found.fix if found.fix and all(edit.span.path == path for edit in found.fix.edits) else None
    return found._replace(span=here.span, related=related, fix=fix)


def _assignments(values: Iterable[tuple[str, str]]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values)


def merge(function: KernelFunction, findings: Sequence[Sequence[Finding]], autotune: Severity | None) -> list[Finding]:
    """One finding per rule and place over all specialisations, saying which arguments trigger it."""
    specialisations = function.specialisations
    seen: dict[tuple[str, Span], dict[int, Finding]] = defaultdict(dict)
    for number, each in enumerate(findings):
        for found in each:
            seen[found.rule, found.span].setdefault(number, found)

    sweeps = _sweeps(specialisations)
    merged = []
    failing: dict[int, Finding] = {}
    for where in seen.values():
        certain = {}
        for number, found in where.items():
            if all(other in where for other in sweeps.get(number, ())):
                certain[number] = found
            elif not found.sampled and (found.severity == "error" or found.rule == "register-pressure"):
                failing.setdefault(number, found)
        if certain:
            number = max(certain, key=lambda n: _STRENGTH[certain[n].severity])
            always = len(where) == len(specialisations)
            merged.append(certain[number] if always else _with_trigger(certain[number], number, specialisations))
    if failing and autotune:
        first = min(failing)
        configs = {n: failing[n] for n in sweeps[first] if n in failing}
        merged.append(_autotune_hint(function, configs, len(sweeps[first]))._replace(severity=autotune))
    return merged


def _sweeps(specialisations: Sequence[Specialisation]) -> dict[int, list[int]]:
    """For each autotuned specialisation, all that differ from it only in the config."""
    groups: dict[object, list[int]] = defaultdict(list)
    for number, each in enumerate(specialisations):
        if each.config is not None:
            fixed = tuple((name, given.value) for name, given in each.arguments.items() if name not in each.config)
            groups[each.target, fixed].append(number)
    return {number: group for group in groups.values() for number in group}


def _with_trigger(found: Finding, number: int, specialisations: Sequence[Specialisation]) -> Finding:
    # The kernel may work with the other arguments, and a fix could change what it does there.
    found = found._replace(fix=found.fix and found.fix._replace(safe=False))
    own = specialisations[number]
    differing = {
        name: given
        for name, given in own.arguments.items()
        if any(name not in other.arguments or other.arguments[name].value != given.value for other in specialisations)
    }
    values = [(name, given.value) for name, given in differing.items()]
    if any(other.target != own.target for other in specialisations):
        values.append(("target", own.target.name))
    if found.sampled or not values:
        return found
    places = {(given.span.path, given.span.line): given.span for given in differing.values() if given.span}
    related = [Related(span, "the arguments come from here") for span in list(places.values())[:1]]
    return found._replace(
        message=f"{found.message} (With `{_assignments(values)}`.)", related=(*found.related, *related)
    )


def _autotune_hint(function: KernelFunction, failing: Mapping[int, Finding], total: int) -> Finding:
    def config(number: int) -> str:
        return _assignments((function.specialisations[number].config or {}).items())

    causes = ", ".join(dict.fromkeys(found.rule for found in failing.values()))
    message = (
        f"{len(failing)} of the {total} autotune configs checked cannot work or must spill ({causes}), such as "
        f"`{config(min(failing))}`. Drop them to save tuning time; `tile-lint kernels --configs` lists them all."
    )
    named = list(failing.items())[:_CONFIGS_NAMED]
    related = tuple(Related(found.span, f"`{config(number)}`: {found.message}") for number, found in named)
    return Finding("autotune-config", function.name_span, message, related)
