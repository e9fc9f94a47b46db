"""Element types, and the one rule for how many bits each takes in memory."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

Kind = Literal["bool", "int", "uint", "float", "handle"]

_PACKED = frozenset({"float4_e2m1fn", "int4", "uint4"})
_FLOAT_BITS = {
    "float16": 16,
    "bfloat16": 16,
    "float32": 32,
    "tfloat32": 32,
    "float64": 64,
    **{f"float8_{f}": 8 for f in ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")},
    "float6_e2m3fn": 6,
    "float6_e3m2fn": 6,
    "float4_e2m1fn": 4,
    "float4_e2m1_unpacked": 8,
}
_ALIASES = {
    "double": "float64",
    "float": "float32",
    "int": "int32",
    "long": "int64",
    "short": "int16",
    "uint": "uint32",
    "ulong": "uint64",
}
_SPELLING = re.compile(r"(.+?)(?:_?x([1-9]\d{0,3}))?")
_INTEGER = re.compile(r"(u?int)([1-9]\d{0,2})")


class DType(NamedTuple):
    element: str
    """The canonical name of one lane."""
    kind: Kind
    bits: int
    """The width of one lane's value, which is not always its width in memory."""
    lanes: int = 1

    def __str__(self) -> str:
        return self.element if self.lanes == 1 else f"{self.element}x{self.lanes}"

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def storage_bits(self) -> int:
        """Bits from one buffer element to the next. Every size, offset and index derives from this."""
        if self.lanes == 1 and self.element in _PACKED:
            return self.bits
        return -(-self.bits * self.lanes // 8) * 8

    def bytes_for(self, count: int) -> int:
        return -(-count * self.storage_bits // 8)

    def with_lanes(self, lanes: int) -> "DType":
        return DType(self.element, self.kind, self.bits, lanes)

    @property
    def limits(self) -> tuple[int, int]:
        """The least and greatest value. Floats get a range wider than any integer type's."""
        if self.kind == "int":
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        if self.kind == "bool":
            return 0, 1
        return (-(1 << 128), 1 << 128) if self.kind == "float" else (0, (1 << self.bits) - 1)


@lru_cache(maxsize=512)
def parse_dtype(text: str) -> DType | None:
    spelling = _SPELLING.fullmatch(_ALIASES.get(text, text))
    if not spelling:
        return None
    name, lanes = spelling[1], int(spelling[2] or 1)
    if name in _FLOAT_BITS:
        return DType(name, "float", _FLOAT_BITS[name], lanes)
    if integer := _INTEGER.fullmatch(name):
        return DType(name, "uint" if integer[1] == "uint" else "int", int(integer[2]), lanes)
    if name == "bool":
        return DType(name, "bool", 8, lanes)
    return DType(name, "handle", 64, lanes) if name == "handle" else None


def dtype(name: str) -> DType:
    """A dtype that the compiler itself names."""
    found = parse_dtype(name)
    assert found is not None, name
    return found


BOOL, HANDLE = dtype("bool"), dtype("handle")
INT8, INT32, INT64 = dtype("int8"), dtype("int32"), dtype("int64")
UINT8, UINT16, UINT32, UINT64 = dtype("uint8"), dtype("uint16"), dtype("uint32"), dtype("uint64")
FLOAT16, BFLOAT16, FLOAT32, FLOAT64 = dtype("float16"), dtype("bfloat16"), dtype("float32"), dtype("float64")
VOID = DType("void", "handle", 0)
INDEX_TYPES = (INT32, INT64)


def _rank(of: DType) -> tuple[int, int, bool]:
    if of.is_float:
        # Any IEEE float beats bfloat16, which beats the narrow formats.
        return (4 if of.element in ("float16", "float32", "tfloat32", "float64") else 3), of.bits, False
    return int(of.kind != "bool"), of.bits, of.kind == "uint"


def promote(a: DType, b: DType) -> DType:
    """The type that TileLang computes `a op b` in."""
    if a == b:
        return a
    return (b if _rank(b) > _rank(a) else a).with_lanes(max(a.lanes, b.lanes))
