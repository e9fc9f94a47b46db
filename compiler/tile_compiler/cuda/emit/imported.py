"""The user's own C++, which was written for TileLang's headers and must compile here without them."""

import re
from collections.abc import Iterable

from tile_compiler.findings import Refusal
from tile_compiler.ops.annotation import ImportSource

_GIVEN = {
    **{f"int{bits}_t": name for bits, name in {8: "signed char", 16: "short", 32: "int", 64: "long long"}.items()},
    **dict.fromkeys(("uint8_t", "uchar"), "unsigned char"),
    **dict.fromkeys(("uint16_t", "ushort"), "unsigned short"),
    **dict.fromkeys(("uint32_t", "uint"), "unsigned"),
    "uint64_t": "unsigned long long",
    "uintptr_t": "size_t",
    "half_t": "half",
    "bfloat16_t": "__nv_bfloat16",
    "fp8_e4_t": "__nv_fp8_e4m3",
    "fp8_e5_t": "__nv_fp8_e5m2",
}
"""The types that such source takes for granted."""
_MACROS = {"TL_DEVICE": "__forceinline__ __device__", "TL_DEVICE_NOINLINE": "__noinline__ __device__"}

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]*)[>"].*\n?', re.M)
_SHIPPED = re.compile(r"cuda_(fp16|bf16|fp[468])\.h")
_BUILT_IN = re.compile(r"(stdint|stdio|stddef|math|cuda|cuda_runtime)\.h|c(stdint|stdio|stddef|math)")
"""NVRTC has no such files, but knows what device code uses of them."""
_COMMENT = re.compile(r"//.*|/\*(?s:.*?)(\*/|\Z)")
_LIBRARY_NAME = re.compile(r"\b(tl|cute|cutlass|std|cuda|cooperative_groups)::\w+")
_DEFINED = re.compile(r"#\s*define\s+(\w+)|\b(\w+)\s*\(")


class Imported:
    def __init__(self, statements: Iterable[ImportSource]) -> None:
        origins = {stmt.source.strip("\n"): stmt.origin for stmt in statements}
        code = {source: _COMMENT.sub("", source) for source in origins}
        everything = "\n".join(code.values())
        self._words = set(re.findall(r"\w+", everything))
        namespaces = re.findall(r"\bnamespace\s+(\w+)", everything)
        for source, origin in origins.items():
            missing = [
                *(name for name in _INCLUDE.findall(code[source]) if not _is_available(name)),
                *(name[0] for name in _LIBRARY_NAME.finditer(code[source]) if name[1] not in namespaces),
            ]
            if missing:
                raise Refusal(f"the imported source needs `{missing[0]}`, which comes with TileLang's build", origin)
        self.names = {name for match in _DEFINED.findall(everything) for name in match} | _MACROS.keys()
        """Its macros and functions, which no variable may be named after."""
        self._sources = [_INCLUDE.sub(lambda line: "" if _BUILT_IN.fullmatch(line[1]) else line[0], s) for s in origins]

    def declares(self, function: str) -> bool:
        """Whether it mentions a function, which may be given with a namespace and template arguments."""
        return function.partition("<")[0].rpartition(":")[2] in self._words

    def sections(self) -> list[str]:
        given = [f"typedef {kind} {name};" for name, kind in _GIVEN.items() if name in self._words]
        given += [f"#define {name} {text}" for name, text in _MACROS.items() if name in self._words]
        return ["\n".join(given)] * bool(given) + self._sources


def _is_available(header: str) -> bool:
    return bool(_SHIPPED.fullmatch(header) or _BUILT_IN.fullmatch(header))
