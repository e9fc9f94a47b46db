"""Calls the user's own NumPy or torch version of a kernel."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from tile_lsp.upstream.guest.loading import evaluate_arguments, load


def _wants_torch(function: Any, text: str) -> bool:
    """Unless the function itself uses NumPy, a file that mentions torch gets torch's tensors."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    used = (
        [function.__globals__.get(name) for name in code.co_names] if code and hasattr(function, "__globals__") else []
    )
    if "torch" in sys.modules and any(value is sys.modules["torch"] for value in used):
        return True
    return "torch" in text and not any(value is np for value in used)


def _as_torch(array: Any, dtype: str) -> Any:
    import torch

    tensor = torch.from_numpy(array)
    wanted = getattr(torch, "float8_e4m3fn" if dtype == "float8_e4m3" else dtype, None)
    tensor = tensor.to(wanted) if wanted and wanted.is_floating_point else tensor
    return tensor.cuda() if torch.cuda.is_available() else tensor


def _as_numpy(value: Any) -> Any:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        return (value.float() if value.is_floating_point() and value.element_size() < 4 else value).numpy()
    if value is None:
        raise TypeError("it returned None, not the kernel's results")
    array = np.asarray(value)
    return array if array.dtype.type.__module__ == "numpy" else array.astype(np.float32)


def _evaluated(request: Mapping[str, Any], expressions: Mapping[str, str]) -> dict[str, Any]:
    if not expressions:
        return {}
    return evaluate_arguments(expressions, load(request, expressions.values()))


def call_reference(request: Mapping[str, Any]) -> dict[str, Any]:
    """Parameters get the kernel's argument of the same name, or else its inputs in order."""
    function = _evaluated(request, {"function": request["function"]})["function"]
    if not callable(function):
        raise LookupError("the file defines no such function at its top level")
    torch = _wants_torch(function, request["text"])
    with np.load(request["file"]) as saved:
        arrays = ((param, saved[f"arr_{number}"]) for number, param in enumerate(request["params"]))
        inputs = {p["name"]: a.item() if p["scalar"] else _as_torch(a, p["dtype"]) if torch else a for p, a in arrays}
    parameters = inspect.signature(function).parameters
    wanted = {name: text for name, text in request["arguments"].items() if name in parameters and name not in inputs}
    named = {**request["sizes"], **_evaluated(request, wanted), **inputs}
    rest = [value for name, value in inputs.items() if name not in parameters]
    positional: list[Any] = []
    for name, parameter in parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            positional += rest
        elif parameter.kind not in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD):
            if name not in named and not rest and parameter.default is parameter.empty:
                raise TypeError(
                    f"there is no value for its parameter `{name}`, as the inputs are {', '.join(inputs)}; "
                    f"supply it with a lambda, as in `--reference 'lambda {', '.join(inputs)}: ...'`"
                )
            positional.append(named[name] if name in named else rest.pop(0) if rest else parameter.default)
    keywords = {n: named[n] for n, p in parameters.items() if p.kind is p.KEYWORD_ONLY and n in named}
    result = function(*positional, **keywords)
    values = result.values() if isinstance(result, dict) else result if isinstance(result, (tuple, list)) else [result]
    np.savez(request["file"], *map(_as_numpy, values))
    return {"details": {"names": list(map(str, result)) if isinstance(result, dict) else None}}
