"""One call of a kernel factory: where each argument comes from, and which kernels the call defines."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import NamedTuple, cast

from tile_compiler.evaluate import taint as taints
from tile_compiler.evaluate.any_object import AnyObject
from tile_compiler.evaluate.autotune import configs_of
from tile_compiler.evaluate.calls import enter
from tile_compiler.evaluate.classes import Class, Instance
from tile_compiler.evaluate.data import first_unknown, source_text
from tile_compiler.evaluate.discovery import Entry
from tile_compiler.evaluate.host.torch import Tensor
from tile_compiler.evaluate.kernels import Given, Invocation, Jit, PrimFunc
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.names import MISSING, global_value
from tile_compiler.evaluate.parameters import run_time_parameters
from tile_compiler.evaluate.precedents import PRECEDENT, precedents
from tile_compiler.evaluate.results import Argument, Source
from tile_compiler.evaluate.samples import Guess, annotation_text, guess, namesake, preferring, tests_for_none
from tile_compiler.evaluate.scopes import Function
from tile_compiler.evaluate.signals import ProbeFinished
from tile_compiler.evaluate.taint import CLEAN, Taint
from tile_compiler.evaluate.values import Unknown, is_open
from tile_compiler.findings import Related
from tile_compiler.ir.dtypes import INT32, DType
from tile_compiler.ir.expr import Var
from tile_compiler.source import Span
from tile_compiler.syntax.tree import WORD, Statement
from tile_compiler.targets import Target

_LARGEST_SYMBOL = 1 << 24
_DEEPEST_FIELD = 3


class Override(NamedTuple):
    value: object
    source: Source
    span: Span | None = None


class Request(NamedTuple):
    overrides: Mapping[str, Override]
    target: Target | None
    """From `--target`, a comment or the settings."""
    invocation: Invocation | None = None
    choices: Mapping[str, object] = {}
    """Samples to use, even in place of what a call or default gives."""
    config: int = 0


class Decision(NamedTuple):
    line: Statement
    test: ast.expr
    outcome: bool


class Run:
    def __init__(self, entry: Entry, request: Request) -> None:
        self.entry = entry
        self.request = request
        self.arguments: dict[str, Argument] = {}
        """Those of the factories being called now."""
        self.attempted = self.arguments
        """Those of the factory that was called last."""
        self.extra: dict[str, Argument] = {}
        """Samples that stand in for something other than a parameter."""
        self.values: dict[str, object] = {}
        self.candidates: dict[str, tuple[object, ...]] = {}
        """For each sampled or symbolic name."""
        self.symbols: dict[Var, str] = {}
        self.kernels: list[tuple[PrimFunc, dict[str, Argument]]] = []
        self.inner: list[tuple[Function, dict[str, Argument]]] = []
        """The factories that were defined inside the entry."""
        self.called: set[Statement] = set()
        self.decisions: dict[Decision, Taint] = {}
        self.decided = CLEAN
        self.guessed = False
        """It took a side of an unknown condition."""
        self.last_condition = ""
        self.progress = 0
        """How many assertions have held."""
        self.config: Mapping[str, object] = {}
        self.configs_total = 0
        self.constants: Mapping[str, Given] = {}
        """What the call of the eager kernel being built says about its `T.const` names."""
        self.probe: dict[Var, str] | None = None

    # Arguments

    def call_factory(self, m: Machine, function: Function, call: Mapping[str, Given] | None, jit: Jit | None) -> object:
        """`call` is None if no code that we know of calls it."""
        given = call or {}
        self.called.add(function.line)
        outer, self.arguments = self.arguments, dict(self.arguments)
        self.attempted = self.arguments
        try:
            eager = jit is not None and self.entry.factories[function.line].eager
            run_time = run_time_parameters(m, function) if eager else ()
            if jit and jit.tuner:
                self._choose_config(m, jit, given)
                given = {name: each for name, each in given.items() if name not in self.config}
            arguments = dict(given)
            overruled = frozenset(n for n in self.request.choices if n in given and _is_known(given[n].value))
            for parameter in function.parameters:
                name = parameter.arg
                if name not in run_time and not (name in outer and name in given and _is_known(given[name].value)):
                    arguments[name] = self._parameter(m, function, parameter, given.get(name), call is not None)
                    if overruled and not taints.is_scalar(value := arguments[name].value) and name in given:
                        # The call chose this function or tuple to go with a value that we have replaced.
                        marks = arguments[name].taint | taints.chosen_by(overruled, value)
                        arguments[name] = arguments[name]._replace(taint=marks)
            for rest, empty in ((function.signature.star, ()), (function.signature.double_star, {})):
                if rest and rest not in arguments:
                    arguments[rest] = Given(empty)
            if eager:
                result: object = PrimFunc(m, function)
                cast(PrimFunc, result).eager = arguments
            else:
                result = enter(m, function, arguments)
            if jit and isinstance(result, PrimFunc):
                result.configure({**jit.settings, **result.settings} if eager else jit.settings)
            return result
        finally:
            self.arguments = outer

    def _choose_config(self, m: Machine, jit: Jit, given: Mapping[str, Given]) -> None:
        overrides, names = self.request.overrides, jit.function.signature.names
        passed = () if m.options.always_tune else given
        if all(name in passed or name in overrides for name in names):
            return
        configs = configs_of(m, jit, given)
        # TileLang does not tune at all if the call passes any of the tuned parameters.
        if configs and configs[0].keys().isdisjoint(passed) and not configs[0].keys() <= overrides.keys():
            self.configs_total = len(configs)
            self.config = {name: value for name, value in configs[self.request.config].items() if name in names}

    def _parameter(
        self, m: Machine, function: Function, parameter: ast.arg, given: Given | None, called: bool
    ) -> Given:
        name, text = parameter.arg, function.line.whole_text
        default = function.signature.defaults.get(name, MISSING)
        if given is None and name in self.config and name not in self.request.overrides:
            # With only one of its configs tried, what goes wrong may be that config's own trouble.
            alone = self.configs_total > 1 and m.options.autotune_configs < 2
            return self._note(name, Given(self.config[name], frozenset([name] * alone)), "autotune")
        if self._stands_for_a_size(function, name, given.value if given else default):
            given, default = None, MISSING
        if given is None and default is not MISSING and name not in self.request.overrides:
            placeholder = default is None and not called and not tests_for_none(name, text)
            if name not in self.request.choices and not placeholder and _is_known(default):
                return self._note(name, Given(default, function.default_taint), "default")
        if parameter is function.parameters[0] and self.entry.owner and not (given and _is_known(given.value)):
            owner = global_value(m, m.root, self.entry.owner.name)
            if isinstance(owner, Class) and name in ("self", "cls"):
                return Given(owner if name == "cls" else self._instance(m, "", owner, text, 0))
        return self._supply(m, name, given, annotation_text(function.line.text, parameter), text, default)

    def _stands_for_a_size(self, function: Function, name: str, value: object) -> bool:
        """`block_M=None`, which a tuner that we do not follow would fill in."""
        invocation, text = self.request.invocation, function.line.whole_text
        if value is not None or not (function.wrapped or (invocation and invocation.uncertain)):
            return False
        found = guess(name, "", text)
        return found.recognised and type(found.candidates[0]) is int and not tests_for_none(name, text)

    def _supply(
        self,
        m: Machine,
        name: str,
        given: Given | None,
        annotation: str,
        text: str,
        default: object = None,
        depth: int = 0,
    ) -> Given:
        if override := self.request.overrides.get(name):
            return self._note(name, Given(override.value, CLEAN, override.span), override.source)
        if name in self.request.choices:
            found = _guess(m, name, annotation, text)
            self.candidates[name] = found.candidates
            return self._sampled(name, self.request.choices[name], found.recognised)
        if given and _is_known(given.value):
            known = len(self.candidates)
            value, taint = self._completed(m, name, given.value, text, depth)
            sampled = given.taint or len(self.candidates) > known
            return self._note(name, Given(value, given.taint | taint, given.span), "sample" if sampled else "call")
        if given and not is_open(given.value):
            return given
        classes = [
            global_value(m, m.frame.scope.module, word) for word in WORD.findall(annotation) if word[0].isupper()
        ]
        if (kind := next((each for each in classes if isinstance(each, Class)), None)) and depth < _DEEPEST_FIELD:
            if not kind.members:
                return self._note(name, Given(self._instance(m, name + ".", kind, text, depth)), "sample")
            return self._sample(name, Guess(tuple(kind.members.values())))
        found = _guess(m, name, annotation, text)
        if default in (None, MISSING) and type(outer := namesake(name, self.values)) is int:
            default = outer
        if default not in (None, MISSING) and _is_known(default):
            found = Guess((default, *(other for other in found.candidates if other != default)))
        return self._sample(name, found)

    def _sample(self, name: str, found: Guess, dtype: DType = INT32) -> Given:
        if not found.candidates:
            return Given(AnyObject(name))
        self.candidates[name] = found.candidates
        if not found.factor:
            return self._sampled(name, found.candidates[0], found.recognised)
        symbol = next((var for var, known in self.symbols.items() if known == name), None)
        symbol = symbol or Var(name.rpartition(".")[2], dtype, (found.factor, _LARGEST_SYMBOL), found.factor)
        self.symbols[symbol], self.values[name] = name, found.candidates[0]
        self.arguments[name] = self.extra[name] = Argument(source_text(found.candidates[0]), "symbolic")
        return Given(symbol)

    def _sampled(self, name: str, value: object, recognised: bool = True) -> Given:
        # If we cannot even tell what kind of value it is, it counts as more than a number.
        given = self._note(
            name, Given(value, taints.chosen_by(frozenset([name]), value if recognised else None)), "sample"
        )
        self.extra[name] = self.arguments[name]
        return given

    def _note(self, name: str, given: Given, source: Source) -> Given:
        self.values[name] = given.value
        self.arguments[name] = Argument(source_text(given.value), source, given.span)
        return given

    def _completed(self, m: Machine, name: str, value: object, text: str, depth: int) -> tuple[object, Taint]:
        """A value with samples in place of its unknown parts."""
        if isinstance(value, Instance) and not value.of.members and depth < _DEEPEST_FIELD:
            made = Instance(value.of, dict(value.fields))
            made.taints = dict(value.taints)
            for field, held in value.fields.items():
                if field in self.entry.line.words or value.of.is_record:
                    self._fill(m, made, f"{name}.", field, Given(held, value.taints.get(field, CLEAN)), text, depth)
            return made, CLEAN
        if isinstance(value, Tensor) and first_unknown((*value.shape, value.dtype)):
            shape, taint = self._completed(m, f"{name}.shape", value.shape, text, depth)
            of = self._supply(m, f"{name}.dtype", Given(value.dtype), "", text)
            return Tensor(cast(tuple[object, ...], shape), of.value), taint | of.taint
        if type(value) in (tuple, list) and first_unknown(items := cast(list[object], value)):
            parts = [
                self._supply(m, f"{name}_{place}", None, "int", text) if is_open(item) else Given(item)
                for place, item in enumerate(items)
            ]
            return type(items)(part.value for part in parts), CLEAN.union(*(part.taint for part in parts))
        return value, CLEAN

    def _fill(
        self, m: Machine, made: Instance, prefix: str, field: str, held: Given | None, text: str, depth: int
    ) -> None:
        name = prefix + field
        default = made.of.default(m, field) if made.of.is_record else None
        given = self._supply(m, name, held, made.of.annotations.get(field, ""), text, default, depth + 1)
        made.fields[field], made.taints[field] = given.value, given.taint
        if name not in self.candidates:
            self.arguments.pop(name, None)

    def _instance(self, m: Machine, prefix: str, kind: Class, text: str, depth: int) -> Instance:
        made = Instance(kind, {})
        initialiser = kind.find("__init__")
        if isinstance(initialiser, Function) and initialiser.line is not self.entry.line:
            text += "\n" + initialiser.line.whole_text
            arguments = {initialiser.parameters[0].arg: Given(made)} if initialiser.parameters else {}
            for parameter in initialiser.parameters[1:]:
                annotation = annotation_text(initialiser.line.text, parameter)
                default = initialiser.signature.defaults.get(parameter.arg)
                arguments[parameter.arg] = self._supply(
                    m, prefix + parameter.arg, None, annotation, text, default, depth + 1
                )
            enter(m, initialiser, arguments)
        else:
            for field in kind.annotations:
                self._fill(m, made, prefix, field, None, text, depth)
            made.finish(m)
        return made

    def stand_in(self, m: Machine, name: str, unknown: Unknown) -> object:
        """A sample for an unknown that the kernels need, such as `n` in `n = x.shape[0]`, if its name says enough."""
        text = self.entry.line.whole_text
        if not is_open(unknown) or name.rpartition(".")[2] not in self.entry.needs:
            return unknown
        if name not in self.request.overrides and not _guess(m, name, "", text).recognised:
            return unknown
        given = self._supply(m, name, None, "", text)
        self.extra[name] = self.arguments[name]
        m.taint |= given.taint
        return given.value

    def flag(self, m: Machine, condition: str) -> bool:
        self.guessed = True
        self.candidates[condition] = (False, True)
        given = self._sampled(condition, self.request.choices.get(condition, False))
        m.taint |= given.taint
        return bool(given.value)

    def constant(self, m: Machine, name: str, dtype: DType) -> object:
        if self.probe is not None:
            self.probe[var := Var(name, dtype)] = name
            return var
        given = self._supply(m, name, self.constants.get(name), "int", self.entry.line.whole_text)
        m.taint |= given.taint
        return given.value

    # What the evaluator tells it

    def define(self, kernel: PrimFunc) -> None:
        if kernel.function.line in self.entry.kernels:
            self.kernels.append((kernel, self.arguments))

    def start_device_code(self) -> None:
        if self.probe is not None:
            raise ProbeFinished

    def note_decision(self, line: Statement, test: ast.expr, outcome: bool, taint: Taint) -> None:
        self.decisions[Decision(line, test, outcome)] = taints.names(taint)
        self.decided |= taint
        self.last_condition = line.text

    def call_places(self) -> tuple[Related, ...]:
        spans = dict.fromkeys(given.span for given in self.arguments.values() if given.span)
        return tuple(Related(span, "the arguments come from here") for span in spans)[:1]


def _guess(m: Machine, name: str, annotation: str, text: str) -> Guess:
    last = name.rpartition(".")[2]
    if m.reads is not None:
        m.reads.add(PRECEDENT + last)
    return preferring(guess(name, annotation, text), precedents(m.root.tree.body, last))


def _is_known(value: object) -> bool:
    return not isinstance(value, Unknown)
