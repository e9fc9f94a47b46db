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

_A2 = re.compile(r"\bis_npu\s*=\s*True")
_OLD_CPU = re.compile(r"\bis_cpu\s*=\s*True")
# The default dialect also builds for Apple's GPUs, and then only the host code shows it.
_METAL = re.compile(r"""["'](?:mps|metal)["']""")
_CUDA = re.compile(r"""["']cuda|\.cuda\(""")
_DIALECT_IMPORT = re.compile(r"^\s*(?:import|from)\s+tilelang\.(\w+)(?:\.|\s+import\s+)language\b", re.M)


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


class TileLangLibrary:
    def default_target(self, text: str) -> Target:
        if _A2.search(text):
            return TARGETS["ascend-a2"]
        imported = set(_DIALECT_IMPORT.findall(text))
        if "ascend" in imported:
            return TARGETS["ascend-950"]
        for_metal = _METAL.search(text) and not _CUDA.search(text)
        return OTHER if imported - {"cuda"} or _OLD_CPU.search(text) or for_metal else TARGETS["sm_90a"]

    def module(self, name: str, family: Family) -> NativeModule | None:
        return find_module(name, family) if name.partition(".")[0] in ("tilelang", "tvm") else None

    def attribute(self, context: Context, value: Buffer | Region | Expr | DTypeName, name: str) -> object:
        return attribute_of(context, value, name)

    def device_range(self, context: Context, bounds: Sequence[object]) -> Loop:
        return cast(Loop, cast(Function, members("common")["serial"]).call(context, bounds, {}))


LIBRARY = TileLangLibrary()
