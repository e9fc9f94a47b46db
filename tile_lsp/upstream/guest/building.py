"""Has TileLang build and lower a kernel, with no device and no nvcc."""

from __future__ import annotations

import contextlib
import inspect
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple
from unittest import mock

import tilelang
import tilelang.language
from tilelang import tvm

from tile_lsp.upstream.guest.loading import evaluate_arguments, load, new_module

_FORK_TARGET = "ascend-a2"
"""Served by tilelang-ascend, a fork that is also imported as `tilelang`."""
_KEPT_OPTIONS = ("pass_configs", "compile_flags", "platform")


class Built(NamedTuple):
    function: Any
    """The PrimFunc."""
    options: dict[str, Any]
    """What the user passes to `tilelang.compile` that bears on the code."""


class _Compiling(BaseException):
    """Carries a kernel out of the user's code, at the moment that it asks for it to be compiled."""


def make_target(name: str) -> Any:
    if name == _FORK_TARGET:
        if not hasattr(tilelang.language, "alloc_ub"):
            raise LookupError("kernels for ascend-a2 need tilelang-ascend, and this is TileLang itself")
        return "auto"
    if name.startswith("ascend"):
        from tilelang.backend.target import determine_target

        return determine_target("ascend", return_object=True)
    return tvm.target.Target({"kind": "cuda", "arch": name})


def _current_target(name: str) -> contextlib.AbstractContextManager[Any]:
    target = make_target(name)
    return contextlib.nullcontext(target) if isinstance(target, str) else target


@contextlib.contextmanager
def _instead_of_compiling(action: Callable[[Built], Any]) -> Iterator[None]:
    def replacement(func: Any, *_: Any, **options: Any) -> Any:
        return action(Built(func, {name: options[name] for name in _KEPT_OPTIONS if options.get(name)}))

    jit: Any = sys.modules["tilelang.jit"]  # the attribute of that name is the decorator
    with mock.patch.object(jit, "compile", replacement), mock.patch.object(tilelang, "compile", replacement):
        yield


def _instead_of_tuning(values: Mapping[str, Any]) -> contextlib.AbstractContextManager[Any]:
    """A tuner that the user's function starts compiles one config: the first, as far as the values leave it open."""

    def run(tuner: Any, *_: Any, **__: Any) -> Any:
        configs = tuner.configs
        if callable(configs):
            configs = configs(*tuner._kernel_parameters[0], **dict(tuner._kernel_parameters[1]))
        compile_config, _elaborate = tuner._ensure_jit_functions()
        config = {name: values.get(name, value) for name, value in configs[0].items()}
        return compile_config(__pass_configs__=config.pop("pass_configs", None), **config)

    return mock.patch.object(sys.modules["tilelang.autotuner.tuner"].AutoTuner, "run", run)


def _stop(built: Built) -> None:
    raise _Compiling(built)


def _call(function: Any, values: Mapping[str, Any]) -> Any:
    while hasattr(function, "cache_info"):
        function = function.__wrapped__
    function = getattr(function, "jit_impl", function)  # an autotuner: the arguments already name one config
    jit = getattr(function, "func", None) if hasattr(function, "get_tir") else None
    parameters = (getattr(function, "signature", None) or inspect.signature(function)).parameters
    tensors = getattr(jit, "tensor_args", {})
    # An eager kernel takes its `T.const` sizes as further keywords.
    takes_any = tensors or any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    given = {name: value for name, value in values.items() if name in parameters or takes_any}
    return function.compile(**given) if jit else function(**given)


def _build(function: Any, values: Mapping[str, Any], inner: str | None) -> Built:
    try:
        with _instead_of_compiling(_stop), _instead_of_tuning(values):
            while not isinstance(function, tvm.ir.BaseFunc):
                if isinstance(function, (tuple, list)) and function:
                    kernels = (each for each in function if isinstance(each, tvm.ir.BaseFunc))
                    named = (kernel for kernel in kernels if kernel.attrs["global_symbol"] == inner)
                    function = next(named, function[0])
                elif callable(function):
                    function = _call(function, values)
                else:
                    raise TypeError(f"the function returned a {type(function).__name__}, not a kernel")
    except _Compiling as compiling:
        built: Built = compiling.args[0]
        return built
    return Built(function, {})


def build(request: Mapping[str, Any]) -> tuple[Built, float]:
    """The requested kernel, and the CPU seconds that its own function took to make it."""
    arguments = request["arguments"]
    with _current_target(request["target"]):
        namespace = load(request, [request["function"], *arguments.values()])
        if request["function"] not in namespace:
            raise LookupError(f"the file defines no `{request['function']}` at its top level")
        values = evaluate_arguments(arguments, namespace)
        start = time.process_time()
        built = _build(namespace[request["function"]], values, request["inner"])
        return built, time.process_time() - start


def lower(built: Built, target_name: str) -> dict[str, Any]:
    declared = dict((built.function.attrs or {}).get("tilelang_pass_configs", {}))
    normalize = getattr(
        sys.modules["tilelang.transform.pass_config"], "normalize_pass_configs", dict
    )  # not in the fork
    configs = normalize({**declared, **built.options.get("pass_configs", {})})
    platform = {name: value for name, value in built.options.items() if name == "platform"}
    start = time.process_time()
    with _current_target(target_name) as target, tvm.transform.PassContext(3, config=configs):
        artifact = tilelang.lower(built.function, target=target, **platform)
    return {"lower_seconds": time.process_time() - start, **describe(artifact, target_name)}


def describe(artifact: Any, target_name: str) -> dict[str, Any]:
    entries = () if target_name == _FORK_TARGET else artifact.device_mod.functions.values()
    sizes = (entry.attrs.get("dyn_shared_memory_buf", 0) for entry in entries)
    known = [getattr(size, "value", size) for size in sizes]
    return {"source": artifact.kernel_source, "shared_bytes": [n if isinstance(n, int) else None for n in known]}


def lower_kernel(request: Mapping[str, Any]) -> dict[str, Any]:
    def once() -> dict[str, Any]:
        built, seconds = build(request)
        return {"build_seconds": seconds, **lower(built, request["target"])}

    attempts = [once() for _ in range(request["repeats"])]
    return min(attempts, key=lambda attempt: attempt["build_seconds"] + attempt["lower_seconds"])


def lower_file(request: Mapping[str, Any]) -> dict[str, Any]:
    """Runs the file as a program in which compiling a kernel only lowers it.

    If it compiles none, each of its jit functions is lowered with its defaults.
    """
    lowered: list[dict[str, Any]] = []
    namespace = new_module(request, "__main__")
    sys.argv = [request["path"]]
    with _instead_of_compiling(lambda built: lowered.append(lower(built, request["target"]))):
        code = compile(request["text"], request["path"], "exec", dont_inherit=True)
        with _current_target(request["target"]):
            exec(code, namespace)
    if not lowered:
        jits = (value for value in list(namespace.values()) if isinstance(value, sys.modules["tilelang.jit"].JITImpl))
        with _current_target(request["target"]):
            lowered = [lower(_build(jit, {}, None), request["target"]) for jit in jits]
    if not lowered:
        raise LookupError("the file compiled no kernel")
    return {
        "source": "".join(kernel["source"] for kernel in lowered),
        "shared_bytes": [size for kernel in lowered for size in kernel["shared_bytes"]],
        "lower_seconds": sum(kernel["lower_seconds"] for kernel in lowered),
    }
