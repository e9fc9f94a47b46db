"""Builds one kernel function into IR."""

import re
from collections.abc import Mapping

from tile_compiler.evaluate import taint as taints
from tile_compiler.evaluate.calls import enter
from tile_compiler.evaluate.data import source_text
from tile_compiler.evaluate.host.torch import Tensor
from tile_compiler.evaluate.jit_checks import unreturned, wrong_keywords
from tile_compiler.evaluate.kernels import Given, PrimFunc, Settings
from tile_compiler.evaluate.machine import Building, Machine, Notes
from tile_compiler.evaluate.operators import NO_POWER, binary
from tile_compiler.evaluate.parameters import parameter, run_time_parameters
from tile_compiler.evaluate.run import Run
from tile_compiler.evaluate.scopes import Frame
from tile_compiler.evaluate.signals import NeedsValue, ProbeFinished, Raised
from tile_compiler.evaluate.targets import compatible, is_stand_in, named_target
from tile_compiler.evaluate.values import DTypeName, Unknown
from tile_compiler.findings import Finding
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.dtypes import HANDLE
from tile_compiler.ir.expr import Var
from tile_compiler.ir.kernel import Kernel
from tile_compiler.ir.statements import Block, Launch, Let
from tile_compiler.ir.traverse import map_blocks, statements
from tile_compiler.releases import LATEST
from tile_compiler.source import Origin
from tile_compiler.syntax.tree import walk
from tile_compiler.targets import Target

_PYTHON_ARITHMETIC = re.compile(r"\*\*|(?<![\w.])(?:min|max|int|float|math)[(.]")
_PREMATURE = (
    "Before `T.Kernel`, a `T.const` size is still a symbol, which Python cannot compute with. "
    "Move this inside the `with`, or make the size an argument."
)


def build(m: Machine, run: Run, prim: PrimFunc) -> Kernel:
    """Its findings and first obstacle are left in `m.notes`."""
    line, invocation = prim.function.line, run.request.invocation
    settings = {**prim.settings, **(invocation.settings.get(line, {}) if invocation else {})}
    target, declared = target_of(m, run, settings)
    m.notes = Notes()
    run.constants = _constants(m, run, prim, target) if prim.eager is not None else {}
    premature = [found for found in m.notes.findings.values() if _needs_a_number(found)]
    m.notes, building = Notes(), Building(target, declared)
    for found in premature:
        m.notes.findings[found.rule, found.span] = found._replace(message=_PREMATURE, fix=None)
    configs = _pass_configs(settings, prim.configured or bool(invocation and line in invocation.settings))
    building.pass_configs |= configs
    result = _evaluate(m, prim, building)
    if target.family == "cuda" and m.options.oldest_release == LATEST:
        launches = any(isinstance(stmt, Launch) for stmt in building.blocks[0])
        refused = [*wrong_keywords(settings, line, prim.eager is not None and launches)]
        refused += () if m.notes.obstacle else unreturned(building.outputs, result, line)
        m.notes.findings |= {(found.rule, found.span): found for found in refused}

    params = [*building.params, *building.outputs]
    outputs = building.outputs or _declared_outputs(m, prim, params, settings.get("out_idx"))
    return Kernel(
        line.name,
        Origin(line.name_span, assumed=prim.assumed),
        tuple(params),
        tuple(outputs),
        _without_unread_places(tuple(building.blocks[0]), building.places),
        building.target,
        declared,
        building.pass_configs | configs,
        m.options.release,
        tuple(building.inactive),
    )


def _needs_a_number(found: Finding) -> bool:
    return found.rule == "runtime-value-in-python" or found.message == NO_POWER


def _pass_configs(settings: Settings, compiled: bool) -> dict[str, object]:
    """The key "unknown" says that there may be others: we did not see the kernel compiled, or with what."""
    given = settings["pass_configs"].value if "pass_configs" in settings else {}
    configs: dict[str, object] = {}
    if isinstance(given, dict):
        configs = {
            key: value for key, value in given.items() if isinstance(key, str) and not isinstance(value, Unknown)
        }
    if not compiled or not isinstance(given, dict) or len(configs) < len(given):
        configs["unknown"] = True
    if "platform" in settings:
        configs["platform"] = settings["platform"].value
    return configs


def target_of(m: Machine, run: Run, settings: Settings) -> tuple[Target, bool]:
    """The target, and whether the user declared it."""
    declared, given = run.request.target, settings.get("target")
    named = named_target(source_text(given.value)) if given else None
    if target := compatible(declared or named, m.target):
        return target, bool(declared) or not (given and (given.taint or is_stand_in(source_text(given.value), target)))
    platform = settings.get("platform")
    return m.target, m.target.family == "ascend-a2" and platform is not None and platform.value in ("A2", "A3")


def _evaluate(m: Machine, prim: PrimFunc, building: Building) -> object:
    function, resume = prim.function, m.suspend()
    m.building, m.frame = building, Frame(function.scope, function.line)
    m.frame.assumed = prim.assumed
    try:
        arguments = dict(prim.eager or {})
        if prim.eager is None:
            annotations = {given.arg: (function.line, given.annotation) for given in function.parameters}
        else:
            annotations = run_time_parameters(m, function)
            arguments = {name: given for name, given in arguments.items() if name in function.signature.names}
        for given in function.parameters:
            name = given.arg
            if name not in annotations or (
                prim.eager is None and not given.annotation and name in function.signature.defaults
            ):
                continue
            line, annotation = annotations[name]
            m.begin(line, given if line is function.line else None)
            declared_later = prim.eager is not None or (not annotation and name in run_time_parameters(m, function))
            missing = Var(name, HANDLE) if declared_later else Unknown(f"`{name}` has no annotation")
            value = parameter(m, name, annotation) if annotation else missing
            if isinstance(value, Unknown):
                m.opaque(value)
                building.params.append(Var(name, HANDLE))
            elif isinstance(value, Buffer | Var):
                building.params.append(value)
            arguments[name] = Given(value, m.taint)
        m.begin(function.line, None)
        return enter(m, function, arguments)
    finally:
        m.building = None
        resume()


def _constants(m: Machine, run: Run, prim: PrimFunc, target: Target) -> Mapping[str, Given]:
    """An eager kernel's `T.const` values: its extra keywords, and the sizes of the tensors that it is given."""
    given, function = prim.eager or {}, prim.function
    found = {name: each for name, each in given.items() if name not in function.signature.names}
    has_tensors = any(isinstance(each.value, Tensor) for each in given.values())
    if "const" not in function.line.words or not (has_tensors or _PYTHON_ARITHMETIC.search(function.line.whole_text)):
        return found
    # TileLang too first reads the function with symbols, as far as its launch.
    building, run.probe = Building(target, False), {}
    symbols = run.probe
    try:
        _evaluate(m, prim, building)
    except (ProbeFinished, NeedsValue, Raised):
        pass
    finally:
        run.probe = None
    for buffer in building.params:
        each = given.get(buffer.name)
        if isinstance(buffer, Buffer) and each and isinstance(tensor := each.value, Tensor):
            sizes = [*tensor.shape, *tensor.strides(m)]
            if len(tensor.shape) == len(buffer.shape) > 0:
                if buffer.dtype.storage_bits < 8:
                    _count_packed(m, sizes, buffer, tensor)
                for symbol, size in zip(buffer.shape + buffer.strides, sizes, strict=True):
                    if symbol in symbols and isinstance(size, int):
                        found.setdefault(symbols[symbol], each._replace(value=size))
    return found


def _count_packed(m: Machine, sizes: list[object], buffer: Buffer, tensor: Tensor) -> None:
    """torch counts a sub-byte tensor's last axis, and its other axes' strides, in whole storage elements."""
    known = isinstance(tensor.dtype, DTypeName)
    factor = tensor.dtype.dtype.storage_bits // buffer.dtype.storage_bits if known else tensor.dtype  # type: ignore[attr-defined]
    rank = len(buffer.shape)
    for place in range(rank - 1, 2 * rank - 1):
        sizes[place] = binary(m, "mul", sizes[place], factor)


def _declared_outputs(m: Machine, prim: PrimFunc, params: list[Buffer | Var], out_idx: Given | None) -> list[Buffer]:
    if out_idx is None:
        return []
    outputs = []
    for place in out_idx.value if isinstance(out_idx.value, list | tuple) else [out_idx.value]:
        if not isinstance(place, int):
            continue
        if -len(params) <= place < len(params):
            outputs += [param for param in [params[place]] if isinstance(param, Buffer)]
        elif out_idx.span and params and not any(line.problem for line in walk((prim.function.line,))):
            message = (
                f"`out_idx` holds {place}, but `{prim.function.name}` has {len(params)} parameters "
                f"({', '.join(param.name for param in params)}). They count from 0, and -1 is the last."
            )
            sampled = taints.names(out_idx.taint) | prim.assumed | prim.chosen_by
            m.notes.findings["bad-argument", out_idx.span] = Finding(
                "bad-argument", out_idx.span, message, sampled=sampled
            )
    return list(dict.fromkeys(outputs))


def _without_unread_places(body: Block, places: set[Var]) -> Block:
    """Drops `corner = A[i, j]` if the name only ever served as the corner of a tile."""
    if not places:
        return body
    unread = set(places)
    for stmt in statements(body):
        for node in (stmt.value,) if isinstance(stmt, Let) else stmt.expressions():
            unread -= node.vars

    def kept(block: Block) -> Block:
        return tuple(map_blocks(stmt, kept) for stmt in block if not (isinstance(stmt, Let) and stmt.var in unread))

    return kept(body)
