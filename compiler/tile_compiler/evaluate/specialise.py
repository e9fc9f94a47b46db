"""Chooses the sets of arguments to check an entry's kernels with."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence

from tile_compiler.evaluate.attempts import Outcome, evaluate
from tile_compiler.evaluate.data import source_text
from tile_compiler.evaluate.discovery import Entry
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.results import KernelFunction, Specialisation
from tile_compiler.evaluate.run import Decision, Request, Run
from tile_compiler.evaluate.samples import alternatives
from tile_compiler.evaluate.signals import Raised
from tile_compiler.findings import Refusal
from tile_compiler.syntax.tree import WORD, Statement, walk

_MOST_TRIES_TO_REACH = 48


class _Collection:
    def __init__(self, m: Machine, entry: Entry) -> None:
        self.m = m
        self.entry = entry
        self.found: dict[Statement, dict[object, Specialisation]] = {line: {} for line in entry.kernels}
        self.failures: list[Specialisation] = []
        self.decided: set[Decision] = set()

    def with_fewer_than(self, count: int) -> list[Statement]:
        built = {line: sum(each.kernel is not None for each in found.values()) for line, found in self.found.items()}
        return [line for line in self.found if built[line] < count]

    @property
    def unreached(self) -> list[Statement]:
        missing = self.with_fewer_than(1)
        return [line for line in missing if line in self.entry.certain or len(missing) == len(self.found)]

    def add(self, outcome: Outcome, *, returned: bool = True) -> None:
        self.decided.update(outcome.run.decisions)
        self.failures += [outcome.failure] if outcome.failure else []
        for line, each in outcome.built:
            key = each.target, tuple((name, given.value) for name, given in each.arguments.items())
            self.found[line].setdefault(key, each._replace(returned=returned))

    def request(self, request: Request, wanted: Sequence[Statement], *, unreturned: bool = False) -> Outcome:
        outcome = evaluate(self.m, self.entry, request, wanted, unreturned=unreturned)
        self.add(outcome, returned=not unreturned)
        return outcome

    def sweep(self, first: Outcome) -> None:
        """The other autotune configs, spread evenly over the list if there are too many."""
        total = first.run.configs_total
        count = min(total, self.m.options.autotune_configs)
        for step in range(1, count):
            request = first.run.request._replace(config=step * (total - 1) // (count - 1))
            self.request(request, [line for line, _ in first.built])

    def vary(self, first: Outcome, tries: int, *, to_reach: bool) -> None:
        """Changes one argument at a time, to take the sides of decisions that nothing has taken yet."""
        pending = deque([first.run])
        tried: set[str] = set()
        while pending:
            run = pending.popleft()
            for decision, choices in _variations(run, to_reach):
                wanted = self.unreached if to_reach else self.with_fewer_than(self.m.options.specialisations)
                if not wanted or len(tried) >= tries:
                    return
                other_side = decision._replace(outcome=not decision.outcome)
                if (other_side in self.decided and not to_reach) or (key := source_text(choices)) in tried:
                    continue
                tried.add(key)
                outcome = evaluate(self.m, self.entry, run.request._replace(choices=choices), wanted, tuned=True)
                # A combination that the author never meant is no news, unless it shows a mistake that any would.
                built = [
                    (line, each)
                    for line, each in outcome.built
                    if each.crash
                    or (each.kernel and (to_reach or not each.obstacle or any(not f.sampled for f in each.findings)))
                ]
                if not outcome.failure and not self.decided.issuperset(outcome.run.decisions) and (built or to_reach):
                    pending.append(outcome.run)
                    self.add(outcome._replace(built=built), returned=not to_reach)

    def functions(self) -> Iterator[KernelFunction]:
        entry = self.entry
        reported = [each for each in self.failures if each.findings or each.crash]
        for line, found in self.found.items():
            each = list(found.values())
            if not each and line not in entry.certain and not any(failure.crash for failure in reported):
                continue
            # The one to preview comes first. The user's own choices keep their order.
            if not any(given.source == "typecheck" for one in each for given in one.arguments.values()):
                each.sort(key=lambda one: (one.kernel is None, one.obstacle is not None))
            each, reported = each + reported, []
            never = self.m.undecorated.get(line) or Refusal(
                "no arguments that we tried make the code define this kernel"
            )
            unreached = Specialisation(None, {}, self.m.target, obstacle=never, returned=not any(self.found.values()))
            each = each or self.failures[:1] or [unreached]
            yield KernelFunction(entry.line.name, line.name_span, entry.line.whole_span, tuple(each))


def _variations(run: Run, any_kind: bool) -> Iterator[tuple[Decision, Mapping[str, object]]]:
    """Flags and sampled choices may be varied. With `any_kind`, so may numbers that the code itself gives."""
    for decision, taint in list(run.decisions.items()):
        test = decision.line.source(decision.test)
        words = set(WORD.findall(test))
        if any_kind:
            for line in reversed(list(walk((run.entry.line,)))):
                if not line.keyword and not words.isdisjoint(line.effects.bound):
                    words, test = words | line.words, f"{test} {line.text}"
        for name, value in run.values.items():
            mentioned = name.rpartition(".")[2] in words
            if name in run.request.overrides or name in run.config or not (mentioned or name in taint):
                continue
            if any_kind or isinstance(value, bool) or (isinstance(value, str) and name in run.candidates):
                others = alternatives(value, test) or [c for c in run.candidates.get(name, ()) if c != value][:2]
                if any_kind and type(value) is str:
                    others.append("other")  # For an `else` that stands for all remaining names.
                for other in others or ((1,) if value is None else ()):
                    yield decision, {**run.request.choices, name: other}


def specialise(m: Machine, entry: Entry, requests: Sequence[Request]) -> tuple[KernelFunction, ...]:
    found = _Collection(m, entry)
    outcomes = []
    for request in requests:
        if wanted := found.with_fewer_than(m.options.specialisations):
            outcomes.append(found.request(request, wanted))
    first = next((outcome for outcome in outcomes if not outcome.failure), None)
    if first is None and requests[0].invocation and isinstance(outcomes[0].stop, Raised):
        # The kernel can still be checked, with arguments that its factory accepts.
        first = found.request(requests[0]._replace(invocation=None), entry.kernels)
    if first and not first.failure:
        if swept := next((outcome for outcome in (first, *outcomes) if outcome.run.configs_total > 1), None):
            found.sweep(swept)
        if found.unreached and entry.certain:
            found.vary(first, _MOST_TRIES_TO_REACH, to_reach=True)
        if found.unreached and entry.certain:
            found.request(first.run.request, found.unreached, unreturned=True)
        if first.run.candidates:
            found.vary(first, 2 * m.options.specialisations, to_reach=False)
    return tuple(found.functions())
