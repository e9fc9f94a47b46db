"""What host code asks TileLang about the device, answered for the target that is being checked."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import cast

from tile_compiler.dialects.definition import method
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.data import source_text
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.targets import named_target
from tile_compiler.evaluate.values import Native, NativeModule, NativeObject, Unknown
from tile_compiler.findings import Refusal
from tile_compiler.targets import MAX_THREADS, TARGETS, WARP, Target

_ASCEND_CUBES = 32


class TargetValue(NativeObject):
    """`tvm.target.Target`."""

    def __init__(self, target: Target, text: str) -> None:
        self.target, self.text = target, text

    def describe(self) -> str:
        return "a target"

    def source_text(self) -> str:
        return self.text

    def attribute(self, context: Context, name: str) -> object:
        if self.target.family == "cuda":
            attrs = {"arch": self.target.name, "thread_warp_size": WARP, "max_num_threads": MAX_THREADS}
            known = {"kind": NativeModule("kind", {"name": "cuda"}), "attrs": attrs, "arch": self.target.name}
            if name in known:
                return known[name]
        return Unknown(f"`.{name}` of the target is not known")


def _target(context: Context, target: object = "auto", host: object = None) -> TargetValue:
    if isinstance(target, TargetValue):
        return target
    text = source_text(target)
    return TargetValue(named_target(text) or cast(Machine, context).target, text)


def _determine_target(context: Context, target: object = "auto", return_object: object = False) -> object:
    return _target(context, target) if return_object else target


def _properties(context: Context, /, *args: object, **keywords: object) -> object:
    cuda = context.attribute(cast(Machine, context).standard_module("torch"), "cuda")
    return context.call(context.attribute(cuda, "get_device_properties"))


def multiprocessors(context: Context, device_id: object = 0) -> object:
    return context.attribute(_properties(context), "multi_processor_count")


def _shared_limit(context: Context, device_id: object = 0, format: object = "bytes", device: object = None) -> object:
    machine = cast(Machine, context)
    if format != "bytes":
        raise Refusal("the unit of the shared memory's size is not understood")
    return machine.guess("shared memory size", machine.target.shared_limit or TARGETS["sm_90a"].shared_limit)


def _cores(per_cube: int) -> Callable[..., object]:
    def count(context: Context, device_id: object = 0) -> object:
        return cast(Machine, context).guess("core count", _ASCEND_CUBES * per_cube)

    return count


def _test(holds: Callable[[Target], bool]) -> Callable[..., object]:
    def answer(context: Context, target: object) -> object:
        known = _target(context, target).target
        return holds(known) if known.family == "cuda" else Unknown("the kind of the target is not known")

    return answer


def _compute_version(context: Context, target: object = None) -> object:
    known = _target(context, target).target
    return f"{known.sm // 10}.{known.sm % 10}" if known.family == "cuda" else Unknown("the GPU's version is not known")


def _parse_version(compute_version: str) -> tuple[int, int]:
    if not (parts := re.fullmatch(r"(\d\d?)\.(\d)(\..*)?", compute_version)):
        raise Refusal("a compute version is not understood")
    return int(parts[1]), int(parts[2])


_FUNCTIONS: dict[str, Callable[..., object]] = {
    "Target": _target,
    "determine_target": _determine_target,
    "get_cuda_device_properties": _properties,
    "get_target_compute_version": _compute_version,
    "parse_compute_version": _parse_version,
    "get_num_sms": multiprocessors,
    "get_max_dynamic_shared_size_bytes": _shared_limit,
    "get_max_dynamic_shared_memory": _shared_limit,
    "get_num_cube_cores": _cores(1),
    "get_num_vector_cores": _cores(2),
    "target_is_cuda": _test(lambda _: True),
    "target_is_hopper": _test(lambda target: target.sm == 90),
    **{f"target_is_{kind}": _test(lambda _: False) for kind in ("hip", "cdna", "rdna", "gfx950", "volta", "turing")},
}

DEVICE_QUERIES: dict[str, Native] = {name: method(name, function) for name, function in _FUNCTIONS.items()}
