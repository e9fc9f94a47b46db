"""TileLang, as the evaluator sees it."""

import re
from collections.abc import Sequence
from functools import lru_cache, partial
from importlib import import_module
from typing import cast

from tile_compiler.dialects.attributes import attribute_of
from tile_compiler.dialects.definition import Dialect, Function
from tile_compiler.dialects.namespaces import Language, members
from tile_compiler.dialects.packages import package
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.values import DTypeName, Loop, NativeModule
from tile_compiler.ir.buffers import Buffer, Region
from tile_compiler.ir.expr import Expr
from tile_compiler.targets import OTHER, TARGETS, Family, Target

DIALECTS: dict[str, Dialect] = {
    "tilelang.language": "cuda",
    "tilelang.language.common": "common",
    "tilelang.cuda.language": "cuda",
    "tilelang.rocm.language": "rocm",
    "tilelang.metal.language": "metal",
    "tilelang.cpu.language": "cpu",
    "tilelang.webgpu.language": "webgpu",
}
_ASCEND_950 = "tilelang.ascend.language"

_A2 = re.compile(r"is_npu\s*=\s*True")
_OLD_CPU = re.compile(r"is_cpu\s*=\s*True")
# The default dialect also builds for Apple's GPUs, and then only the host code shows it.
_METAL = ('"mps"', "'mps'", '"metal"', "'metal'")
_CUDA = ('"cuda', "'cuda", ".cuda(")
_DIALECT_MENTION = re.compile(r"tilelang\.(\w+)(?:\.|\s+import\s+)language\b")


@lru_cache(maxsize=256)
def find_module(name: str, family: Family) -> NativeModule:
    """A module under `tilelang` or `tvm`."""
    if name.startswith(f"{_ASCEND_950}."):
        inner = find_module(_ASCEND_950, family).members.get(name.removeprefix(f"{_ASCEND_950}."))
        return (
            inner if isinstance(inner, NativeModule) else NativeModule(name, find_module(_ASCEND_950, family).members)
        )
    if name == _ASCEND_950 or (name == "tilelang.language" and family == "ascend-a2"):
        dialect = import_module(f"{__package__}.ascend_{'950' if name == _ASCEND_950 else 'a2'}")
        return cast(NativeModule, dialect.module(members("common")))
    if name in DIALECTS:
        return Language(name, DIALECTS[name])
    return package(name, family, partial(find_module, family=family))


def _is_import(text: str, at: int) -> bool:
    return text[text.rfind("\n", 0, at) + 1 : at].strip() in ("import", "from")


class TileLangLibrary:
    def default_target(self, text: str) -> Target:
        if _A2.search(text):
            return TARGETS["ascend-a2"]
        imported = {found[1] for found in _DIALECT_MENTION.finditer(text) if _is_import(text, found.start())}
        if "ascend" in imported:
            return TARGETS["ascend-950"]
        for_metal = any(word in text for word in _METAL) and not any(word in text for word in _CUDA)
        return OTHER if imported - {"cuda"} or _OLD_CPU.search(text) or for_metal else TARGETS["sm_90a"]

    def module(self, name: str, family: Family) -> NativeModule | None:
        return find_module(name, family) if name.partition(".")[0] in ("tilelang", "tvm") else None

    def attribute(self, context: Context, value: Buffer | Region | Expr | DTypeName, name: str) -> object:
        return attribute_of(context, value, name)

    def device_range(self, context: Context, bounds: Sequence[object]) -> Loop:
        return cast(Loop, cast(Function, members("common")["serial"]).call(context, bounds, {}))


LIBRARY = TileLangLibrary()
