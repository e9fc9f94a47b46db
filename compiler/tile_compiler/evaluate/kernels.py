"""What `prim_func`, `jit`, `autotune` and `compile` make of functions."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.scopes import Function, Scope
from tile_compiler.evaluate.taint import CLEAN, Taint
from tile_compiler.evaluate.values import Marker, NativeObject, Unknown
from tile_compiler.source import Span
from tile_compiler.syntax.tree import Statement

_SETTINGS = ("out_idx", "target", "pass_configs", "platform")
JIT_KEYWORDS = (*_SETTINGS, "func", "target_host", "execution_backend", "verbose", "debug_root_path", "compile_flags")
_POSITIONAL = {"compile": ("out_idx", "execution_backend", "target"), "lower": ("target",)}
_RESULT = Unknown("a kernel's result is not followed")


class Given(NamedTuple):
    value: object
    taint: Taint = CLEAN
    span: Span | None = None


Settings = Mapping[str, Given]
"""The keywords of `jit` or `compile` that change what a kernel means, and those that `jit` does not have."""


class Invocation:
    """A call of a kernel factory, or of an eager kernel, that host code makes."""

    def __init__(self, function: Function, given: Mapping[str, Given], jit: Jit | None, uncertain: bool) -> None:
        self.function = function
        self.given = given
        self.jit = jit
        self.uncertain = uncertain
        """An unknown condition or a `try` surrounds it, so a failed assertion may be expected."""
        self.settings: dict[Statement, Settings] = {}
        """What host code went on to compile each of the factory's kernels with."""
        self.later: dict[Statement, list[Mapping[str, Given]]] = {}
        """The calls that host code went on to make of factories inside this one."""
        self.finished = False


class Compiled(NativeObject):
    """A kernel that host code holds."""

    def describe(self) -> str:
        return "a compiled kernel"

    def attribute(self, context: Context, name: str) -> object:
        return _RESULT

    def call(self, context: Context, args: Sequence[object], keywords: Mapping[str, object]) -> object:
        return _RESULT


class PrimFunc(Compiled):
    """A kernel function with its closure. It is built only once we know that it is used, and how."""

    def __init__(self, m: Machine, function: Function) -> None:
        self.function = function.copy(function.scope.frozen(function.line.words), macro=False)
        self.assumed = m.frame.assumed
        self.chosen_by = CLEAN
        """The samples that made its factory return it rather than another."""
        self.settings: Settings = {}
        self.configured = False
        self.used = False
        """It was compiled, or given to a function that we do not know."""
        self.invocation = m.invocation
        self.eager: Mapping[str, Given] | None = None
        """The arguments of an eager kernel."""
        if m.run:
            m.run.define(self)

    def attribute(self, context: Context, name: str) -> object:
        return _Itself(self) if name in ("with_attr", "with_attrs") else _RESULT

    def configure(self, settings: Settings) -> None:
        self.used = self.configured = True
        self.settings = {**self.settings, **settings}
        if self.invocation:
            self.invocation.settings[self.function.line] = self.settings


class _Itself(NativeObject):
    def __init__(self, value: object) -> None:
        self.value = value

    def call(self, context: Context, args: Sequence[object], keywords: Mapping[str, object]) -> object:
        return self.value


class Jit(NativeObject):
    def __init__(self, function: Function, settings: Settings, tuner: Autotune | None = None) -> None:
        self.function = function
        self.settings = settings
        self.tuner = tuner

    @classmethod
    def with_unknown_settings(cls, function: Function, tuner: Autotune | None = None) -> Jit:
        return cls(function, {"pass_configs": Given(_RESULT)}, tuner)

    def describe(self) -> str:
        return self.function.describe()

    def attribute(self, context: Context, name: str) -> object:
        if name in ("compile", "get_tir", "get_kernel_source", "func", "jit_impl"):
            return self
        if name == "par_compile":
            return _ParallelCompile(self)
        return Unknown(f"`{self.function.name}.{name}` is not understood")


class _ParallelCompile(NativeObject):
    def __init__(self, jit: Jit) -> None:
        self.jit = jit

    def call(self, context: Context, args: Sequence[object], keywords: Mapping[str, object]) -> object:
        configs = args[0] if args and isinstance(args[0], list | tuple) else ()
        return [
            context.call(self.jit, (), config) if isinstance(config, dict) else context.call(self.jit, config)
            for config in configs
            if isinstance(config, dict | tuple)
        ]


class Autotune(NativeObject):
    """`autotune(...)`, with its arguments not yet evaluated: listing the configs can cost more than the kernel."""

    def __init__(self, line: Statement, node: ast.Call, scope: Scope) -> None:
        self.line = line
        self.scope = scope
        self.configs = next((given.value for given in node.keywords if given.arg == "configs"), None)
        if len(node.args) > 1:
            self.configs = node.args[1]

    def call(self, context: Context, args: Sequence[object], keywords: Mapping[str, object]) -> object:
        inner = args[0] if args else None
        return Jit(inner.function, inner.settings, self) if isinstance(inner, Jit) else inner


class _JitWith(NativeObject):
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def call(self, context: Context, args: Sequence[object], keywords: Mapping[str, object]) -> object:
        return _jit(cast(Machine, context), args[0] if args else None, self.settings)


def _jit(m: Machine, value: object, settings: Settings) -> object:
    if isinstance(value, PrimFunc):
        value.configure(settings)
    elif isinstance(value, Function):
        m.wrappers[value.line] = jit = Jit(value, settings)
        return jit
    return value


def note_tuner(m: Machine, site: ast.Call, values: Sequence[object]) -> None:
    """`AutoTuner.from_kernel(factory, configs)` tunes like the decorator, with settings that we do not follow."""
    if isinstance(site.func, ast.Attribute) and site.func.attr == "from_kernel":
        for factory in values:
            if isinstance(factory, Function) and factory.line in m.catalogue.factories:
                tuner = Autotune(m.frame.line, site, m.frame.scope)
                m.wrappers[factory.line] = Jit.with_unknown_settings(factory, tuner)


def _settings(m: Machine, keywords: Mapping[str, object], taints: Mapping[str, Taint], of_jit: bool) -> Settings:
    spans = {given.arg: m.frame.line.span(given.value) for given in (m.site.keywords if m.site else ())}
    wanted = [name for name in _SETTINGS if keywords.get(name) is not None]
    wanted += [name for name in keywords if of_jit and name not in JIT_KEYWORDS]
    return {name: Given(keywords[name], taints.get(name, m.taint), spans.get(name)) for name in wanted}


def call_marker(
    m: Machine, marker: Marker, args: Sequence[object], keywords: Mapping[str, object], taints: Mapping[str, Taint]
) -> object:
    subject = args[0] if args else keywords.get("func")
    if marker.kind in ("prim_func", "macro"):
        if not isinstance(subject, Function):
            return subject or marker
        if marker.kind == "macro":
            return subject.copy(subject.scope, macro=True)
        m.wrappers[subject.line] = kernel = PrimFunc(m, subject)
        return kernel
    named = dict(zip(_POSITIONAL.get(marker.kind, ()), args[1:], strict=False)) | dict(keywords)
    settings = _settings(m, named, taints, marker.kind == "jit")
    if marker.kind == "jit":
        return _JitWith(settings) if subject is None else _jit(m, subject, settings)
    if isinstance(subject, PrimFunc):
        subject.configure(settings)
    return subject if isinstance(subject, Compiled) else _RESULT
