"""Runs in TileLang's process: lowers a file only as far as a given pass, and tells the layouts that it inferred."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import tilelang
from tilelang import tvm

from tile_lsp.upstream.guest import building

_lower_file = building.lower_file


class _Stopped(Exception):
    pass


def _layouts(module: Any) -> dict[str, Any]:
    """Each fragment's thread, as Python text over the names of its axes and its copy."""
    found = {}

    def visit(node: Any) -> None:
        annotations = node.annotations if isinstance(node, tvm.tirx.SBlock) else {}
        for buffer, layout in dict(annotations.get("layout_map", {})).items():
            if buffer.scope() == "local.fragment":
                found[buffer.name] = {
                    "thread": str(layout.forward_thread),
                    "axes": [var.name for var in layout.get_forward_vars()],
                    "shape": [int(extent) for extent in (layout.replicate_size, *layout.get_input_shape())],
                    "slots": [int(extent) for extent in layout.get_output_shape()],
                }

    for function in module.functions.values():
        tvm.tirx.stmt_functor.post_order_visit(function.body, visit)
    return found


def _followed_by(name: str, action: Callable[[Any], None]) -> Any:
    original = getattr(tilelang.transform, name)

    def run(module: Any) -> Any:
        module = original()(module)
        action(module)
        return module

    return patch.object(tilelang.transform, name, lambda: run)


def _stop(module: Any) -> None:
    raise _Stopped


def lower_file(request: Mapping[str, Any]) -> dict[str, Any]:
    layouts: dict[str, Any] = {}
    with ExitStack() as patches:
        patches.enter_context(_followed_by("LayoutInference", lambda module: layouts.update(_layouts(module))))
        if request["until"]:
            patches.enter_context(_followed_by(request["until"], _stop))
        try:
            return {**_lower_file(request), "details": layouts}
        except _Stopped:
            return {"details": layouts}


building.lower_file = lower_file
