"""Watches TileLang inside the user's own program, and notes the arguments that each kernel is built with."""

from __future__ import annotations

import contextlib
import dataclasses
import dis
import enum
import functools
import importlib.machinery
import importlib.util
import inspect
import json
import math
import numbers
import sys
from collections.abc import Callable, Mapping
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary


class _Unspellable(Exception):
    pass


def spell(value: Any, scope: Mapping[str, Any]) -> str:
    """Python text for the value, which means the same in the kernel's file."""
    kind = type(value)
    if kind.__name__ in ("dtype", "DataType") and str(value).replace(".", "_").isidentifier():
        return str(value) if kind.__module__ == "torch" else f"T.{value}"
    if isinstance(value, enum.Enum):
        return f"{'T.' if kind.__module__.startswith('tilelang') else ''}{kind.__name__}.{value.name}"
    if value is None or kind in (bool, str):
        return ascii(value)
    if isinstance(value, numbers.Integral) or kind.__name__ == "IntImm":
        return str(int(value))
    if isinstance(value, numbers.Real):
        return repr(float(value)) if math.isfinite(value) else f"float('{float(value)}')"
    if kind.__name__ == "Var":
        return f"T.dynamic({value.name!a})"
    if kind is dict:
        return "{" + ", ".join(f"{spell(key, scope)}: {spell(item, scope)}" for key, item in value.items()) + "}"
    if scope.get(kind.__name__) is kind and (dataclasses.is_dataclass(value) or hasattr(value, "_fields")):
        names = getattr(value, "_fields", None) or [field.name for field in dataclasses.fields(value) if field.init]
        return f"{kind.__name__}({', '.join(f'{name}={spell(getattr(value, name), scope)}' for name in names)})"
    if isinstance(value, (tuple, list)):
        items = ", ".join(spell(item, scope) for item in value)
        return f"[{items}]" if kind is list else f"({items}{',' * (len(value) == 1)})"
    raise _Unspellable


def _spelled(values: Mapping[str, Any], scope: Mapping[str, Any]) -> dict[str, str]:
    arguments = {}
    for name, value in values.items():
        with contextlib.suppress(_Unspellable):
            arguments[name] = spell(value, scope)
    return arguments


class _Recorder:
    def __init__(self, log: str) -> None:
        self._log = log
        self._decorated: set[CodeType] = set()
        self._tuned: set[int] = set()
        self._factories: WeakKeyDictionary[Any, tuple[CodeType, dict[str, str]]] = WeakKeyDictionary()
        """For a function that a factory decorates, that factory and its arguments."""

    def _write(self, code: CodeType, arguments: Mapping[str, str]) -> None:
        with open(self._log, "a", encoding="utf-8") as log:
            log.write(json.dumps({"path": code.co_filename, "function": code.co_name, "arguments": arguments}) + "\n")

    def _jit_call(self, jit: Any, args: tuple[Any, ...], kwargs: dict[str, Any], defaults: bool) -> None:
        known = {name: value for name, value in kwargs.items() if name in jit.signature.parameters}
        bound = jit.signature.bind_partial(*args, **known)
        if defaults:
            bound.apply_defaults()
        values = {name: value for name, value in bound.arguments.items() if name not in jit.func.tensor_args}
        # An eager kernel's `T.const` sizes come from its tensors. TileLang's template says from which.
        for template in list(jit.func.p1_cache.values())[-1:]:
            if template.matcher:
                sizes = template._parse_phase2_key(**{**bound.arguments, **kwargs})
                values.update(zip((entry[-1] for entry in template.matcher.values()), sizes, strict=True))
        function = jit.func.orig_func
        outermost, arguments = self._factories.get(function, (function.__code__, {}))
        self._write(outermost, {**arguments, **_spelled(values, function.__globals__)})

    def after_get_tir(self, jit: Any, *args: Any, **kwargs: Any) -> None:
        if id(jit.func) not in self._tuned:
            self._jit_call(jit, args, kwargs, defaults=True)

    def before_tuning(self, tuner: Any, *_: Any, **__: Any) -> None:
        self._tuned.add(id(tuner.jit_impl.func))

    def after_tuning(self, tuner: Any, *args: Any, **kwargs: Any) -> None:
        """The configs are in the file already, so only the caller's own arguments are noted."""
        self._jit_call(tuner.jit_impl, args, kwargs, defaults=False)

    def before_rewriting(self, function: Any) -> None:
        """TileLang rewrites every function that it decorates. One inside a plain function marks that as a factory."""
        self._decorated.add(function.__code__)
        frame = inspect.currentframe()
        while frame and function.__code__ not in frame.f_code.co_consts:
            frame = frame.f_back
        if frame and frame.f_code not in self._decorated and frame.f_code.co_name in frame.f_globals:
            rebound = {step.argval for step in dis.get_instructions(frame.f_code) if step.opname.startswith("STORE_")}
            names = (name for name in inspect.getargs(frame.f_code).args if name not in rebound)
            arguments = _spelled({name: frame.f_locals[name] for name in names}, frame.f_globals)
            self._factories[function] = frame.f_code, arguments
            self._write(frame.f_code, arguments)


def _watch(owner: Any, name: str, before: Callable[..., None] | None, after: Callable[..., None] | None) -> None:
    original = getattr(owner, name)

    def notify(observer: Callable[..., None] | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        try:
            if observer:
                observer(*args, **kwargs)
        except Exception as error:  # the user's program must go on whatever we make of it
            print(f"tile-lint record: a call was not noted ({type(error).__name__}: {error})", file=sys.stderr)

    @functools.wraps(original)
    def watched(*args: Any, **kwargs: Any) -> Any:
        notify(before, args, kwargs)
        try:
            return original(*args, **kwargs)
        finally:
            notify(after, args, kwargs)

    setattr(owner, name, watched)


def _patch(log: str) -> None:
    recorder = _Recorder(log)
    _watch(sys.modules["tilelang.jit"].JITImpl, "get_tir", None, recorder.after_get_tir)
    _watch(
        sys.modules["tilelang.autotuner.tuner"].AutoTuneImpl, "__call__", recorder.before_tuning, recorder.after_tuning
    )
    _watch(sys.modules["tilelang.language.eager.builder"], "mutate", recorder.before_rewriting, None)


class _AfterImport:
    """Patches TileLang once the program has imported it, so that programs which never do so pay nothing."""

    def __init__(self, log: str) -> None:
        self._log = log

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name != "tilelang":
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            _watch(
                spec.loader, "exec_module", None, lambda module: _patch(self._log) if module.__name__ == name else None
            )
        return spec


def install(log: str, folder: str) -> None:
    """Called from the `sitecustomize` module in `folder`, which must not hide the environment's own."""
    sys.meta_path.insert(0, _AfterImport(log))
    hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != folder])
    if hidden and hidden.loader:
        hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
