"""The configs of `autotune`."""

from collections.abc import Mapping

from tile_compiler.evaluate.data import first_unknown
from tile_compiler.evaluate.kernels import Given, Jit
from tile_compiler.evaluate.machine import FAILURES, Machine
from tile_compiler.evaluate.memo import remembered
from tile_compiler.evaluate.scopes import Frame, Function
from tile_compiler.evaluate.signals import Exhausted, Raised
from tile_compiler.evaluate.values import Unknown
from tile_compiler.limits import MAX_STEPS

Config = Mapping[str, object]


def configs_of(m: Machine, jit: Jit, given: Mapping[str, Given]) -> list[Config]:
    """Empty if they are not known."""
    tuner = jit.tuner
    if tuner is None or tuner.configs is None:
        return []
    node, arguments = tuner.configs, {name: each.value for name, each in given.items()}

    def compute() -> list[Config]:
        with m.aside(Frame(tuner.scope, tuner.line)), m.budget(MAX_STEPS):
            try:
                configs = m.evaluate(node)
                if isinstance(configs, Function):
                    unknown = dict.fromkeys(configs.signature.names, Unknown("an argument is not given"))
                    required = {
                        name: value for name, value in unknown.items() if name not in configs.signature.defaults
                    }
                    passed = {name: value for name, value in arguments.items() if name in unknown}
                    configs = m.call(configs, (), required | passed)
                known = isinstance(configs, list | tuple) and not m.taint and not first_unknown(m.contents(configs))
            except (*FAILURES, Raised, Exhausted):
                return []
        return [config for config in configs if isinstance(config, dict)] if known else []  # type: ignore[attr-defined]

    if tuner.scope.parent:
        return compute()
    return remembered(m, ("configs", jit.function.name), (tuner.line.text, arguments), compute)
