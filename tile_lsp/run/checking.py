"""Runs the interpreter on as much of a kernel as a budget allows, and checks a device's result against it."""

from collections.abc import Callable, Mapping
from math import inf
from time import monotonic
from typing import NamedTuple

import numpy as np

from tile_compiler.facts import Facts
from tile_compiler.findings import Refusal
from tile_compiler.interpreter.execution import Outcome, interpret
from tile_compiler.interpreter.frame import Fault
from tile_compiler.interpreter.numbers import Array, widen
from tile_compiler.interpreter.tensors import Arguments, Scalars, usage_of
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.statements import Launch
from tile_lsp.run.comparison import Difference, compare, lanes_at, tolerance_of, verdict
from tile_lsp.run.doubts import ill_conditioned, open_order
from tile_lsp.run.inputs import Style, generate
from tile_lsp.run.report import Check, RunFailed
from tile_lsp.run.sampling import Sample, choose_blocks

PATIENCE = 10.0
"""A kernel that has a GPU to run on is left unchecked rather than wait longer for the interpreter."""
_LEAST_BLOCKS = (2, 12)
"""A sample that stores nothing is followed by a larger one: ragged batches leave many blocks idle."""
INTERPRETER = "the interpreter"

Fetch = Callable[[Buffer, Array | None], Array | None]
"""A tensor's bytes after the run, right at least at the given offsets. None if it cannot be had."""


class Rehearsal(NamedTuple):
    arguments: Arguments
    made_up: list[Buffer]
    style: Style
    samples: Mapping[Launch, Sample]
    """Empty if every block was run."""
    launches: list[Launch]
    """Those that were run: as far as the first that was only sampled, whose successors would lack their inputs."""
    outcome: Outcome | Refusal
    patience: float
    """The seconds that the interpreter gets for each attempt."""

    @property
    def scope(self) -> str:
        return scope_of(self.samples, self.launches)


def scope_of(samples: Mapping[Launch, Sample], launches: list[Launch]) -> str:
    if not samples:
        return ""
    run, total = sum(len(samples[launch].blocks) for launch in launches), sum(s.total for s in samples.values())
    return f"{run:,} of {total:,} blocks"


def _not_finite(outcome: Outcome) -> float:
    """The share of such values in the worst tensor. Kernels store minus infinity on purpose."""
    floats = ((tensor, data) for tensor, data in outcome.tensors.items() if tensor.dtype.is_float)
    values = (widen(lanes_at(tensor, data, outcome.stored.get(tensor))) for tensor, data in floats)
    return max((np.count_nonzero(~(each < np.inf)) / each.size for each in values if each.size), default=0.0)


def _plan(facts: Facts, scalars: Scalars, budget: int | None, least: int) -> tuple[dict[Launch, Sample], list[Launch]]:
    launches = facts.kernel.launches
    if budget is None or not set(launches) <= set(facts.kernel.body):
        return {}, launches
    samples = {launch: choose_blocks(launch, scalars, budget // len(launches), least) for launch in launches}
    sampled = [number for number, sample in enumerate(samples.values()) if len(sample.blocks) < sample.total]
    return (samples, launches[: sampled[0] + 1]) if sampled else ({}, launches)


def rehearse(
    facts: Facts, scalars: Scalars, given: Mapping[Buffer, Array], seed: int, budget: int | None, patience: float = inf
) -> Rehearsal:
    """Makes the inputs and runs the interpreter on them. Raises `RunFailed` if the kernel faults."""
    for least in _LEAST_BLOCKS:
        samples, launches = _plan(facts, scalars, budget, least)
        rehearsal = _in_best_style(facts, scalars, given, seed, samples, launches, patience)
        outcome = rehearsal.outcome
        if not samples or isinstance(outcome, Refusal) or any(offsets.size for offsets in outcome.stored.values()):
            break
    return rehearsal


def _in_best_style(
    facts: Facts,
    scalars: Scalars,
    given: Mapping[Buffer, Array],
    seed: int,
    samples: Mapping[Launch, Sample],
    launches: list[Launch],
    patience: float,
) -> Rehearsal:
    """The first that gives a finite result."""
    blocks = {launch: samples[launch].blocks for launch in launches} if samples else None
    finished: list[tuple[float, Rehearsal]] = []
    faults: list[Fault] = []
    for style in Style:
        arguments = generate(facts.kernel, scalars, given, seed, style)
        made = [tensor for tensor in arguments.tensors if tensor not in given]
        integers = ", ".join(f"`{tensor.name}`" for tensor in made if tensor.dtype.is_integer)
        try:
            outcome = interpret(facts, arguments, blocks=blocks, deadline=monotonic() + patience)
        except Refusal as refusal:
            return Rehearsal(arguments, made, style, samples, launches, refusal, patience)
        except Fault as fault:
            faults.append(fault)
            if not made or (not integers and style is Style.POSITIVE):
                break
            continue
        finished.append((_not_finite(outcome), Rehearsal(arguments, made, style, samples, launches, outcome, patience)))
        # Integers of 0 or 1 test so little that a result must be mostly lost before they are worth trying.
        if not finished[-1][0] or not made or (style is Style.POSITIVE and (not integers or finished[-1][0] < 0.5)):
            break
    # A fault that other floats avoid is still the kernel's own. One that other integers avoid may be ours.
    if finished and (integers or not faults):
        return min(finished, key=lambda attempt: attempt[0])[1]
    advice = f"\nThe values of {integers} were made up; give real ones with `--inputs`." if integers else ""
    raise RunFailed(faults[0].message + advice, faults[0].origin.span.path, faults[0].origin.span.line)


def _resume(facts: Facts, rehearsal: Rehearsal, launch: Launch, fetch: Fetch) -> Outcome | None:
    """Interprets a later launch on what the device made of the earlier ones, if that is still to be had."""
    launches = facts.kernel.launches
    position = launches.index(launch)
    earlier, onwards = usage_of(tuple(launches[:position])).stored, usage_of(tuple(launches[position:])).stored
    tensors = dict(rehearsal.arguments.tensors)
    for tensor in usage_of((launch,)).read.keys() & earlier.keys():
        data = None if tensor in onwards else fetch(tensor, None)
        if data is None:
            return None
        tensors[tensor] = data
    blocks = {launch: rehearsal.samples[launch].blocks}
    return interpret(
        facts, rehearsal.arguments._replace(tensors=tensors), blocks=blocks, deadline=monotonic() + rehearsal.patience
    )


def doubt_about(facts: Facts, rehearsal: Rehearsal, failed: list[Difference]) -> str | None:
    """Why these differences prove nothing, if there is a reason."""
    kernel, arguments, first = facts.kernel, rehearsal.arguments, rehearsal.outcome
    reasons = [open_order(kernel, arguments, rehearsal.made_up, difference.tensor) for difference in failed]
    if all(reasons):
        return reasons[0]
    if isinstance(first, Refusal):
        return None

    def again(nudged: Arguments) -> dict[Buffer, Difference]:
        blocks = {each: rehearsal.samples[each].blocks for each in rehearsal.launches} if rehearsal.samples else None
        try:
            second = interpret(facts, nudged, blocks=blocks, deadline=monotonic() + rehearsal.patience).tensors
        except (Fault, Refusal):
            return {}
        tolerance = tolerance_of(kernel)
        return {
            t: compare(t, second[t], data, arguments.scalars, tolerance, first.stored.get(t))
            for t, data in first.tensors.items()
        }

    return ill_conditioned(failed, arguments, again)


def check_result(facts: Facts, rehearsal: Rehearsal, fetch: Fetch) -> Check:
    if isinstance(rehearsal.outcome, Refusal):
        return Check(INTERPRETER, "not checked", str(rehearsal.outcome))
    kernel, tolerance, samples = facts.kernel, tolerance_of(facts.kernel), rehearsal.samples
    launches, covered = kernel.launches, list(rehearsal.launches)
    outcomes = [(covered[-1], rehearsal.outcome)]
    for launch in launches[len(covered) :]:
        try:
            if outcome := _resume(facts, rehearsal, launch, fetch):
                outcomes.append((launch, outcome))
                covered.append(launch)
        except (Fault, Refusal) as obstacle:
            return Check(INTERPRETER, "failed" if isinstance(obstacle, Fault) else "not checked", str(obstacle))
    differences = []
    for launch, outcome in outcomes:
        incomplete = usage_of(tuple(launches[launches.index(launch) + 1 :])).stored.keys()
        for tensor, expected in outcome.tensors.items():
            offsets = outcome.stored.get(tensor)
            if tensor in incomplete or (
                offsets is not None and (tensor in samples[launch].partial or not offsets.size)
            ):
                continue
            if (got := fetch(tensor, offsets)) is not None:
                differences.append(compare(tensor, got, expected, rehearsal.arguments.scalars, tolerance, offsets))
    check = verdict(INTERPRETER, differences, tolerance, scope_of(samples, covered))
    if failed := [difference for difference in differences if difference.failed]:
        doubt = doubt_about(facts, rehearsal, failed)
        return Check(INTERPRETER, "not checked", f"{check.detail}. But {doubt}") if doubt else check
    compared = {difference.tensor for difference in differences}
    if missed := [f"`{t.name}`" for t in usage_of(kernel).stored if t in kernel.params and t not in compared]:
        if not samples or check.status == "passed" or differences:
            return check._replace(detail=f"{check.detail}; {', '.join(missed)} not checked")
        return Check(INTERPRETER, "not checked", f"no sample of the blocks that is quick to run settles {missed[0]}")
    return check
