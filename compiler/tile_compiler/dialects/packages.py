"""The modules around the language: `tilelang` itself, and the parts of TVM that kernels use."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping, MutableMapping
from typing import cast

from tile_compiler.dialects.definition import method
from tile_compiler.dialects.dtype_names import to_dtype
from tile_compiler.dialects.namespaces import Complete, Partial, find_entry, members
from tile_compiler.dialects.pass_configs import ASCEND_PASS_CONFIG_KEYS, PASS_CONFIG_KEYS, option_key
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.values import AUTOTUNE, COMPILE, JIT, LOWER, DTypeName, Native, NativeModule, Outside
from tile_compiler.findings import Mistake, Refusal, Repair
from tile_compiler.ir import arith
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import Expr, constant
from tile_compiler.targets import Family

Finder = Callable[[str], NativeModule]

_TILELANG_MODULES = """analysis ascend autodd autotuner backend cache carver contrib cpu cuda engine instrumentation ir
language layout libinfo math metal profiler rocm testing tileop tools transform tvm utils webgpu"""
_TILELANG_OTHERS = """JITKernel Path Profiler TensorSupplyType build_date contextlib ctypes deprecated disable_cache
enable_cache env get_runtime_library_dirs is_cache_enabled logger logging os par_compile path prepend_dll_search_path
register_c_postproc register_cuda_postproc register_hip_postproc runtime_library_dirs set_log_level sys warnings"""


def _cdiv(a: Expr, b: Expr) -> Expr | int | float:
    quotient = arith.binary("floordiv", arith.binary("sub", arith.binary("add", a, b), 1), b)
    known = constant(quotient)
    return quotient if known is None else known


def _next_power_of_2(x: int) -> int:
    """The least power of two that is at least `x`."""
    return 1 << (x - 1).bit_length()


def _data_type(value: DType) -> DTypeName:
    """The dtype that a string names."""
    return DTypeName(value)


def _unchanged(func: object) -> object:
    return func


def _fp8_type(context: Context, fp8_format: object = "e4m3", device: object = None) -> DTypeName:
    if fp8_format not in ("e4m3", "e5m2"):
        raise Refusal("the FP8 format is not known")
    return DTypeName(to_dtype(context, "float8_e4m3fn" if fp8_format == "e4m3" else "float8_e5m2"))


_MATH = {
    "cdiv": method("tilelang.cdiv", _cdiv),
    "next_power_of_2": method("tilelang.next_power_of_2", _next_power_of_2),
}
_DATA_TYPE = method("DataType", _data_type)


class Package(Partial):
    """A module with submodules, which are found by their dotted names."""

    def __init__(self, name: str, members: Mapping[str, object], find: Finder, submodules: str = "") -> None:
        super().__init__(name, members)
        self.find, self.submodules = find, submodules.split()

    def attribute(self, context: Context, name: str) -> object:
        return self.find(f"{self.name}.{name}") if name in self.submodules else super().attribute(context, name)


class TileLang(Complete):
    def __init__(self, family: Family, find: Finder) -> None:
        markers = {"jit": JIT, "autotune": AUTOTUNE, "compile": COMPILE, "lower": LOWER}
        super().__init__(
            "tilelang",
            {**markers, **_MATH, "DataType": _DATA_TYPE, "PassConfigKey": _pass_config_key(family)},
            (*_TILELANG_OTHERS.split(), *_TILELANG_MODULES.split(), "Layout", "Fragment", "dtypes"),
        )
        self.family, self.find = family, find

    def attribute(self, context: Context, name: str) -> object:
        if name in ("Layout", "Fragment"):
            return members(None)[name]
        if name == "dtypes" or name in _TILELANG_MODULES.split():
            return self.find("tilelang.language.dtypes" if name == "dtypes" else f"tilelang.{name}")
        if name.startswith("_") or self.family == "ascend-a2":
            return NativeModule.attribute(self, context, name)
        return super().attribute(context, name)

    def former(self, context: Context, name: str) -> object:
        return self.find(f"tilelang.{name}") if name == "intrinsics" else super().former(context, name)

    def missing(self, name: str) -> Mistake:
        entry = find_entry(name)
        if entry and entry.dialects:
            message = f"`tilelang` has no `{name}`. It is in `tilelang.language`: write `T.{name}`."
            repair = Repair(f"Change to `language.{name}`", f"language.{name}", safe=True)
            return Mistake("unknown-api", message, any_size=True, repair=repair)
        return super().missing(name)


class PassConfigKey(Complete):
    def former(self, context: Context, name: str) -> object:
        return option_key(name)


def _pass_config_key(family: Family) -> NativeModule:
    if family == "ascend-a2":
        return NativeModule("PassConfigKey", PASS_CONFIG_KEYS | ASCEND_PASS_CONFIG_KEYS)
    return PassConfigKey("PassConfigKey", PASS_CONFIG_KEYS)


def _over_language(extra: Mapping[str, object]) -> Mapping[str, object]:
    return ChainMap(dict(extra), cast(MutableMapping[str, object], members(None)))


class HostOnly(Package):
    """A package that builds no device code, so that calling into it from a kernel hides nothing."""

    def attribute(self, context: Context, name: str) -> object:
        from tile_compiler.dialects.devices import DEVICE_QUERIES

        if name in self.members or name in self.submodules:
            return super().attribute(context, name)
        return DEVICE_QUERIES.get(name) or Outside(f"`{self.name}.{name}` is not understood")


def _tvm(name: str, find: Finder) -> NativeModule:
    if name in ("tvm", "tvm.script", "tvm.runtime"):
        return Package(name, {"DataType": _DATA_TYPE}, find, "tir tirx script runtime target testing")
    if name.startswith(("tvm.tir", "tvm.script.tir")):
        from tile_compiler.dialects.language.tvm_nodes import TIR

        return Package(name, _over_language({} if "script" in name else TIR), find, "op expr")
    return HostOnly(name, {}, find) if name.startswith(("tvm.target", "tvm.testing")) else Partial(name, {})


def _within_language(name: str, find: Finder) -> NativeModule:
    """We do not record which module defines each name, so any of these has them all."""
    last = name.rpartition(".")[2]
    if last == "fp8":
        names = ("determine_fp8_type", "determine_torch_fp8_type")
        return Partial(name, {function: Native(function, _fp8_type) for function in names})
    if last.endswith("macro_generator"):
        from tile_compiler.dialects.language.emitters import emitters_of

        return Partial(name, _over_language(emitters_of(last)))
    return Package(name, members(None), find, "base macro mma_layout swizzle utils")


def package(name: str, family: Family, find: Finder) -> NativeModule:
    """Any module under `tilelang` or `tvm` that is not a dialect. What few kernels need is imported on demand."""
    if name == "tilelang":
        return TileLang(family, find)
    if name.startswith(("tvm", "tilelang.tvm")):
        return _tvm(name.removeprefix("tilelang."), find)
    parts = name.split(".")[1:]
    if {"language", "layout", "intrinsics", "tileop"}.intersection(parts):
        return _within_language(name, find)
    if parts == ["autotuner"]:
        # Kernel files often import all of it, which must not excuse their undefined names.
        others = ("AutoTuner", "set_autotune_inputs", "get_autotune_inputs")
        unknown = {other: Outside(f"`{other}` is not understood") for other in others}
        return NativeModule(name, {**unknown, "autotune": AUTOTUNE})
    if "iket" in parts:
        from tile_compiler.dialects.tracing import TRACING

        return HostOnly(name, TRACING, find)
    if parts[0] == "quantize":
        from tile_compiler.dialects.quantize import UNPACKERS

        return Partial(name, UNPACKERS)
    if parts[0] == "primitives":
        return Partial(name, {})
    known: dict[str, Mapping[str, object]] = {
        "math": _MATH,
        "jit": {"jit": JIT, "compile": COMPILE},
        "autotuner": {"autotune": AUTOTUNE},
        "engine": {"lower": LOWER},
        "transform": {
            "PassConfigKey": _pass_config_key(family),
            "simplify_prim_func": Native("simplify_prim_func", _unchanged),
        },
    }
    submodules = "arch cuda device driver iket intrinsics language nvcc pass_config target"
    return HostOnly(name, known.get(parts[0], {}), find, submodules)
