"""Evaluates an entry for one request, trying other samples while the author's own checks refuse them."""

import math
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from tile_compiler.evaluate import taint as taints
from tile_compiler.evaluate.building import build, target_of
from tile_compiler.evaluate.data import leaves, source_text
from tile_compiler.evaluate.discovery import Entry
from tile_compiler.evaluate.kernels import Given, Jit, PrimFunc
from tile_compiler.evaluate.machine import FAILURES, Machine, Notes
from tile_compiler.evaluate.realism import Misfit, misfits, rescaled
from tile_compiler.evaluate.results import Argument, Specialisation
from tile_compiler.evaluate.run import Request, Run
from tile_compiler.evaluate.samples import literals
from tile_compiler.evaluate.scopes import Frame, Function
from tile_compiler.evaluate.signals import Exhausted, NeedsValue, Raised
from tile_compiler.evaluate.taint import CLEAN, Taint
from tile_compiler.findings import Refusal
from tile_compiler.ir.kernel import Kernel
from tile_compiler.limits import MAX_CALL_DEPTH, MAX_STEPS
from tile_compiler.syntax.tree import Statement

_MOST_RETRIES = 96
_STEPS_PER_RETRY = 20
"""A long attempt counts as several. A factory's assertions fail long before its kernel is built."""
_MOST_LATER_CALLS = 8
_UNRETURNED = "choice of this kernel"

Stop = Raised | Exhausted | Refusal | str
"""The string is the traceback of our own failure."""


class Outcome(NamedTuple):
    run: Run
    built: list[tuple[Statement, Specialisation]]
    failure: Specialisation | None
    """If the factory stopped before it defined any kernel."""
    stop: Stop | None
    suspects: Taint
    """The samples to blame for that, or for a statement that failed."""
    condition: str
    misfits: list[Misfit]
    score: tuple[float, ...]


def evaluate(
    m: Machine,
    entry: Entry,
    request: Request,
    wanted: Collection[Statement],
    *,
    unreturned: bool = False,
    tuned: bool = False,
) -> Outcome:
    """Builds the wanted kernels that the entry returns, or with `unreturned` those that it merely defines.

    `tuned` says that the samples have been through a search already, so that only a refusal is worth another.
    """
    best = _attempt(m, entry, request, wanted, unreturned)
    spare = _MOST_RETRIES
    while (best.suspects or best.misfits) and spare > 0 and (best.stop or not tuned):
        for choices in _neighbours(best):
            steps = m.spare_steps
            outcome = _attempt(m, entry, best.run.request._replace(choices=choices), wanted, unreturned)
            spare -= 1 + (steps - m.spare_steps) // _STEPS_PER_RETRY
            if outcome.score > best.score:
                best = outcome
                break
            if spare <= 0:
                break
        else:
            break
    return best


def _neighbours(outcome: Outcome) -> Iterator[Mapping[str, object]]:
    """The same samples with one changed: each suspect's best alternative first."""
    run = outcome.run
    if not outcome.suspects:
        sampled = {name: run.values[name] for name in run.candidates if name in run.values}
        for name, size in rescaled(outcome.misfits[0], sampled):
            yield {**run.request.choices, name: size}
        return
    names = [name for name in run.candidates if name in outcome.suspects and name in run.values]
    names.sort(key=lambda name: name.rpartition(".")[2] not in outcome.condition)
    spelt = [*literals(outcome.condition), *(run.values[name] for name in run.values if name in outcome.condition)]
    options = {}
    for name in names:
        value = run.values[name]
        kind = str if isinstance(value, str) else type(value)
        mentioned = [
            other for other in spelt if isinstance(other, kind) and (kind is str or (type(other) is kind and other))
        ]
        multiples = [value * factor for factor in (2, 4, 8, 3, 16, 32)] if type(value) is int else []
        if type(value) is int and "%" in outcome.condition:
            # What earlier checks asked for must go on holding.
            mentioned = [math.lcm(value, other) for other in mentioned if isinstance(other, int)] + mentioned
        fitting = {source_text(other): other for other in (*mentioned, *run.candidates[name], *multiples)}
        fitting.pop(source_text(value), None)
        options[name] = list(fitting.values())
    for rank in range(max(map(len, options.values()), default=0)):
        for name in names:
            if rank < len(options[name]):
                yield {**run.request.choices, name: options[name][rank]}


def _attempt(m: Machine, entry: Entry, request: Request, wanted: Collection[Statement], unreturned: bool) -> Outcome:
    while True:
        m.options.checkpoint()
        run = Run(entry, request)
        with m.aside(Frame(m.root.scope, entry.line)), m.budget(MAX_STEPS):
            m.run = run
            try:
                return _outcome(m, run, wanted, unreturned)
            except NeedsValue as needed:
                samples = {name: run.candidates[name][0] for name in needed.names}
                request = request._replace(choices={**request.choices, **samples})


def _outcome(m: Machine, run: Run, wanted: Collection[Statement], unreturned: bool) -> Outcome:
    shared = m.notes
    built: list[tuple[Statement, Specialisation]] = []
    _, stop = _guard(m, partial(_call_entry, m, run, unreturned))
    failure = _specialisation(m, run, None, shared, stop) if stop and not run.kernels else None
    suspects, failures, stops = shared.suspects, len(shared.findings), [stop] if failure else []
    for prim, arguments in run.kernels:
        line = prim.function.line
        if line not in wanted or sum(line is other for other, _ in built) >= m.options.specialisations:
            continue
        run.arguments = arguments
        kernel, stop = _guard(m, partial(build, m, run, prim))
        notes = m.notes
        notes.findings = shared.findings | notes.findings
        misspelt = any(found.rule == "unknown-api" for found in notes.findings.values())
        if kernel and not kernel.launches and line not in run.entry.certain and not misspelt:
            continue
        if stop is None or line in run.entry.certain or isinstance(stop, str):
            built.append((line, _specialisation(m, run, kernel, notes, stop)))
        suspects, failures = suspects | notes.suspects, failures + notes.failures
        stops += [stop] if stop else []
    raised = [stop for stop in stops if isinstance(stop, Raised)]
    if raised:
        suspects = raised[0].taint
    elif stops:
        suspects = CLEAN
    condition = raised[0].condition if raised else ""
    unfit = [misfit for _, each in built if each.kernel and run.candidates for misfit in misfits(each.kernel)]
    return Outcome(
        run,
        built,
        failure,
        stops[0] if stops else None,
        suspects,
        condition,
        [] if stops else unfit,
        (-len(stops), run.progress if stops else len(built), -failures, -sum(misfit.size for misfit in unfit)),
    )


def _guard(m: Machine, action: Callable[[], Kernel | None]) -> tuple[Kernel | None, Stop | None]:
    try:
        try:
            return action(), None
        except FAILURES as error:
            return None, Refusal(m.recover(error).reason, m.origin)
    except (Raised, Exhausted) as stop:
        return None, stop
    except RecursionError:
        return None, Exhausted(f"expressions nest too deeply within the limit of {MAX_CALL_DEPTH} calls", m.origin)
    except NeedsValue:
        raise
    except Exception:
        return None, traceback.format_exc()


def _specialisation(m: Machine, run: Run, kernel: Kernel | None, notes: Notes, stop: Stop | None) -> Specialisation:
    obstacle = stop if isinstance(stop, Refusal) else notes.obstacle
    if isinstance(stop, Raised | Exhausted):
        obstacle = m.refusal(str(stop), stop.origin)
    if isinstance(stop, Exhausted) and m.reads is not None:
        m.reads.add("")
    if kernel and not kernel.launches:
        obstacle = obstacle or Refusal("these arguments reach no `T.Kernel`", kernel.origin)
        kernel = None
    arguments = run.arguments if run.kernels else run.attempted
    return Specialisation(
        kernel,
        arguments | {name: argument for name, argument in run.extra.items() if name not in arguments},
        kernel.target if kernel else target_of(m, run, {})[0],
        tuple(notes.findings.values()),
        obstacle,
        {name: source_text(value) for name, value in run.config.items()} if run.configs_total > 1 else None,
        stop if isinstance(stop, str) else None,
        run.configs_total,
    )


def _call_entry(m: Machine, run: Run, unreturned: bool) -> None:
    line, invocation = run.entry.line, run.request.invocation
    wrapper = m.wrappers.get(line)
    if isinstance(wrapper, PrimFunc):
        run.define(wrapper)
        return
    function = invocation.function if invocation else m.defined.get(line)
    if function is None:
        raise Refusal(f"the definition of `{line.name}` does not parse")
    if line not in run.entry.factories:
        return
    jit = (invocation and invocation.jit) or (wrapper if isinstance(wrapper, Jit) else None)
    if jit is None and run.entry.factories[line].eager and line in run.entry.certain:
        jit = Jit.with_unknown_settings(function)  # The project's own `jit`, around TileLang's.
    if jit is None and run.entry.factories[line].eager:
        raise m.undecorated.get(line) or Refusal(f"the decorator of `{line.name}` is not understood")
    m.frame.uncertain = bool(invocation and invocation.uncertain)
    results = [run.call_factory(m, function, invocation.given if invocation else None, jit)]
    result_taint = taints.names(m.taint)
    returned = {value for value in leaves(results) if isinstance(value, PrimFunc)}
    if returned:
        for prim in returned:
            prim.chosen_by = taints.choosers(m.taint)
        others = [prim for prim, _ in run.kernels if prim not in returned and not prim.used]
        for prim in others:
            prim.assumed |= result_taint | {_UNRETURNED}
        run.kernels = [pair for pair in run.kernels if unreturned or pair[0] not in others]
    # The list grows as factories define factories.
    for inner, arguments in run.inner:
        if inner.line not in run.called:
            _call_inner(m, run, inner, arguments)


def _call_inner(m: Machine, run: Run, inner: Function, arguments: dict[str, Argument]) -> None:
    """A factory that the entry defines but leaves to others to call."""
    wrapper = m.wrappers.get(inner.line)
    jit = wrapper if isinstance(wrapper, Jit) and wrapper.function is inner else None
    if jit is None and run.entry.factories[inner.line].eager:
        return
    invocation = run.request.invocation
    calls: list[Mapping[str, Given]] = invocation.later.get(inner.line, []) if invocation else []
    for given in calls[:_MOST_LATER_CALLS] or (None,):
        m.begin(inner.line, None)
        run.arguments = arguments
        run.call_factory(m, inner, given, jit)
