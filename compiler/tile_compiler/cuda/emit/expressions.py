"""CUDA's types, memory accesses and arithmetic."""

import math
import struct
from collections.abc import Callable

from tile_compiler.c_text import CHOICE, COMPARE, OR, PRIMARY, PRODUCT, SUM, UNARY, CPrinter, Names, Piece, bracket
from tile_compiler.cuda.emit.prelude import Prelude
from tile_compiler.cuda.lanes import is_lanewise, lane_of
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import COMPARISONS, binary, cast
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.dtypes import FLOAT32, FLOAT64, INT32, DType
from tile_compiler.ir.expr import Address, Binary, Call, Cast, Const, Expr, Load, Select, Sum
from tile_compiler.ops.scalars import scalar_call
from tile_compiler.targets import Target

_TYPES = {
    "bool": "bool",
    "handle": "void*",
    "void": "void",
    "float16": "half",
    "bfloat16": "__nv_bfloat16",
    "float32": "float",
    "tfloat32": "float",
    "float64": "double",
    "float8_e4m3": "__nv_fp8_e4m3",
    "float8_e4m3fn": "__nv_fp8_e4m3",
    "float8_e5m2": "__nv_fp8_e5m2",
    "float8_e8m0fnu": "__nv_fp8_e8m0",
}
_INTEGERS = {
    8: ("signed char", "unsigned char"),
    16: ("short", "unsigned short"),
    32: ("int", "unsigned"),
    64: ("long long", "unsigned long long"),
}
WORDS = {8: "unsigned char", 16: "unsigned short", 32: "unsigned", 64: "uint2", 128: "uint4"}
"""The types that move so many bits at once."""

PAIR_CASTS = {
    "float16": "pack_half",
    "bfloat16": "pack_bfloat16",
    "float8_e4m3": "pack_e4m3",
    "float8_e4m3fn": "pack_e4m3",
    "float8_e5m2": "pack_e5m2",
    "float4_e2m1fn": "pack_fp4",
}
"""The helpers that take two float32 values to the bits of two narrower ones."""

_MIRRORED = {"lt": ">", "le": ">="}
_COMPOUND = {"add": "+", "sub": "-", "mul": "*"}

Intrinsic = Callable[["Printer", Call], Piece]
INTRINSICS: dict[str, Intrinsic] = {}
"""Filled by `intrinsics.py`."""


class Printer(CPrinter):
    def __init__(self, names: Names, prelude: Prelude, target: Target, fast_math: bool) -> None:
        super().__init__(names)
        self.target = target
        self.fast_math = fast_math
        self.prelude = prelude
        self.types: set[str] = set()
        self.punned: set[Buffer] = set()
        """Storages that are accessed through a wider type, and so must be aligned for it."""
        self.state: dict[str, str] = {}
        """The types of the variables that the current kernel must declare for its intrinsics, by name."""

    def type_name(self, dtype: DType) -> str:
        if dtype.lanes > 1:
            if dtype.bits < 8 and dtype.storage_bits in WORDS:
                return WORDS[dtype.storage_bits]
            return f"{self.prelude.helper('vector')}<{self.type_name(dtype.with_lanes(1))}, {dtype.lanes}>"
        if dtype.is_integer and (width := max(8, dtype.bits)) in _INTEGERS:
            return _INTEGERS[width][dtype.kind == "uint"]
        if dtype.element == "float4_e2m1fn":
            return self.prelude.helper("fp4")
        if dtype.element not in _TYPES:
            raise Refusal(f"`{dtype}` has no CUDA type")
        self.types.add(_TYPES[dtype.element])
        return _TYPES[dtype.element]

    def function(self, name: str) -> str:
        return name if name in ("min", "max") else self.prelude.helper(name)

    def bit_cast(self, text: str, type_name: str) -> str:
        return f"{self.prelude.helper('bit_cast')}<{type_name}>({text})"

    def float_constant(self, value: float, dtype: DType) -> Piece:
        if dtype != FLOAT64 and abs(value) >= 2.0**128 - 2.0**103:
            value *= math.inf
        if not math.isfinite(value):
            piece = f"{'-' * (value < 0)}{self.prelude.helper('infinity' if value == value else 'nan')}()", UNARY
        elif dtype == FLOAT64:
            return repr(value), UNARY
        else:
            piece = _shortest_float(value) + "f", UNARY
        return piece if dtype == FLOAT32 else self._from_float(piece, dtype)

    def piece(self, node: Expr) -> Piece:
        if node.dtype.lanes > 1 and (is_lanewise(node) or (isinstance(node, Call) and node.name == "make_vector")):
            return self._vector(node)
        return super().piece(node)

    def _vector(self, node: Expr) -> Piece:
        dtype = node.dtype
        if isinstance(node, Select) and node.condition.dtype.lanes == 1:
            return super().piece(node)
        lanes = [lane_of(node, lane) for lane in range(dtype.lanes)]
        if dtype.bits >= 8:
            return f"{self.type_name(dtype)}{{{', '.join(map(self.exact, lanes))}}}", PRIMARY
        if dtype.storage_bits > 32 or dtype.bits != 4:
            raise Refusal(f"arithmetic on `{dtype}` is not supported")
        nibbles = [f"({self._nibble(lane)} & 15u) << {4 * number}" for number, lane in enumerate(lanes)]
        return f"({self.type_name(dtype)})({' | '.join(nibbles)})", UNARY

    # Conversions and arithmetic

    def convert(self, piece: Piece, dtype: DType) -> Piece:
        if dtype.is_integer and dtype.bits < 8:
            spare = 32 - dtype.bits
            kind = "int" if dtype.kind == "int" else "unsigned"
            piece = f"({kind})((unsigned){bracket(piece, UNARY)} << {spare}) >> {spare}", CHOICE
        return super().convert(piece, dtype)

    def cast(self, node: Cast) -> Piece:
        value, dtype = node.value, node.dtype
        piece = self.piece(value)
        if is_narrow(value.dtype) or (is_narrow(dtype) and value.dtype not in (FLOAT32, FLOAT64)):
            piece = self.convert(piece, FLOAT32)
        if value.dtype.is_float and dtype.is_integer and dtype.bits < 8:
            piece = self.convert(piece, INT32)
        if _TYPES.get(dtype.element) == "float" and (is_narrow(value.dtype) or value.dtype.element == "tfloat32"):
            return piece
        return self._from_float(piece, dtype) if dtype.is_float else self.convert(piece, dtype)

    def _from_float(self, piece: Piece, dtype: DType) -> Piece:
        if dtype.element == "float8_e8m0fnu":
            return f"{self.prelude.helper('to_e8m0')}({piece[0]})", PRIMARY
        return self.convert(piece, dtype)

    def binary(self, node: Binary) -> Piece:
        op, a, b, dtype = node.op, node.a, node.b, node.a.dtype
        if op in _MIRRORED and type(a) is Const and type(b) is not Const and dtype.bits >= 32:
            return f"{self.text(b, SUM)} {_MIRRORED[op]} {self.text(a, SUM)}", COMPARE
        if not dtype.is_float:
            return super().binary(node)
        if dtype.bits < 16 or (is_narrow(dtype) and op not in ("add", "sub", "mul", "min", "max", *COMPARISONS)):
            return self.piece(cast(binary(op, cast(a, FLOAT32), cast(b, FLOAT32)), node.dtype))
        if op in ("min", "max"):
            return self.call({16: f"__h{op}", 32: f"f{op}f", 64: f"f{op}"}[dtype.bits], (a, b))
        if op in ("floordiv", "truncdiv"):
            return self.piece(scalar_call(op[:5], [binary("div", a, b)]))
        if op == "floormod":
            return self.piece(binary("sub", a, binary("mul", binary("floordiv", a, b), b)))
        if op == "truncmod":
            return self.piece(scalar_call("fmod", (a, b)))
        if op == "div" and dtype == FLOAT32 and self.fast_math:
            return self.call(self.prelude.helper("fast_div"), (a, b))
        return super().binary(node)

    def intrinsic(self, node: Call) -> Piece:
        if node.name not in INTRINSICS:
            raise Refusal(f"`T.{node.name}` is not supported")
        return INTRINSICS[node.name](self, node)

    # Memory

    def base(self, buffer: Buffer) -> Piece:
        """A pointer to the buffer's first element."""
        storage = buffer.storage
        if storage.pointer is not None:
            piece = self.piece(storage.pointer)
        else:
            piece = (f"&{self.names[storage]}", UNARY) if storage.scope is Scope.VAR else (self.names[storage], PRIMARY)
            if buffer.dtype == storage.dtype:
                return piece
            self.punned.add(storage)
        return f"({self.type_name(buffer.dtype)}*){bracket(piece, UNARY)}", UNARY

    def element(self, buffer: Buffer, position: Expr) -> str:
        """An lvalue: for 4-bit elements, of the byte that holds the one at `position`."""
        if buffer.scope is Scope.VAR and buffer.base is None:
            return self.names[buffer]
        if buffer.dtype.storage_bits < 8:
            position //= 8 // buffer.dtype.storage_bits
        return f"{bracket(self.base(buffer), PRIMARY)}[{self.text(position)}]"

    def viewed(self, buffer: Buffer, position: Expr, type_name: str) -> str:
        """An lvalue of a wider type, that starts at the element."""
        self.punned.add(buffer.storage)
        return f"*({type_name}*)&{self.element(buffer, position)}"

    def address(self, node: Address) -> Piece:
        self.punned.add(node.buffer.storage)
        return f"&{self.element(node.buffer, node.indices[0])}", UNARY

    def load(self, node: Load) -> Piece:
        buffer, (position,) = node.buffer, node.indices
        if node.lanes > 1:
            return self.viewed(buffer, position, self.type_name(node.dtype)), UNARY
        if _is_nibble(buffer):
            return self.from_nibble(self.base(buffer)[0], position, buffer.dtype)
        return self.element(buffer, position), PRIMARY

    def from_nibble(self, base: str, position: Expr, dtype: DType) -> Piece:
        bits = f"{self.prelude.helper('load_nibble')}({base}, {self.text(position)})"
        if dtype.is_float:
            return self.bit_cast(bits, self.type_name(dtype)), PRIMARY
        return self.convert((bits, PRIMARY), dtype) if dtype.kind == "int" else (bits, PRIMARY)

    def _nibble(self, value: Expr) -> str:
        return f"{self.text(value, PRIMARY)}.bits" if value.dtype.is_float else self.text(value, UNARY)

    def store(self, buffer: Buffer, position: Expr, value: Expr) -> str:
        if value.dtype.lanes > buffer.dtype.lanes:
            word = WORDS[value.dtype.storage_bits]
            return f"{self.viewed(buffer, position, word)} = {self.bits(value)}"
        if _is_nibble(buffer):
            helper = self.prelude.helper("store_nibble" if buffer.scope is Scope.LOCAL else "store_nibble_atomically")
            return f"{helper}({self.base(buffer)[0]}, {self.text(position)}, {self._nibble(value)})"
        target = self.element(buffer, position)
        if (
            isinstance(value, Binary)
            and value.op in _COMPOUND
            and value.a is Load(buffer, (position,))
            and value.dtype.is_float
            and value.dtype.bits >= 32
            and value.dtype.lanes == 1
        ):
            return f"{target} {_COMPOUND[value.op]}= {self.text(value.b)}"
        return f"{target} = {self.cut(value)}"

    def cut(self, value: Expr) -> str:
        """For a target of its dtype. An int32 sum then needs no more than its low 32 bits."""
        return self.sum(value, low_bits=True)[0] if type(value) is Sum and value.dtype == INT32 else self.text(value)

    def bits(self, value: Expr, level: int = CHOICE) -> str:
        """A vector as the word of its size."""
        word = WORDS[value.dtype.storage_bits]
        match value:
            case Load():
                return self.viewed(value.buffer, value.indices[0], word)
            case Select() if value.condition.dtype.lanes == 1:
                sides = self.bits(value.then, PRODUCT), self.bits(value.otherwise)
                return bracket((f"{self.text(value.condition, OR)} ? {sides[0]} : {sides[1]}", CHOICE), level)
            case Const() if is_zero(value):
                return f"{word}{{}}" if " " not in word else f"({word})0"
            case Cast(value=Load(lanes=2) as pair) if (
                pair.buffer.dtype == FLOAT32 and value.dtype.element in PAIR_CASTS
            ):
                halves = (self.element(pair.buffer, pair.indices[0] + lane) for lane in (0, 1))
                return f"{self.prelude.helper(PAIR_CASTS[value.dtype.element])}({', '.join(halves)})"
        return self.bit_cast(self.text(value), word)


def is_narrow(dtype: DType) -> bool:
    """A float that converts, and that most functions take, by way of float32."""
    return dtype.is_float and dtype.bits < 32


def is_zero(value: Expr) -> bool:
    """All of its bits are clear."""
    return (
        isinstance(value, Const)
        and value.value == 0
        and math.copysign(1, value.value) > 0
        and value.dtype.element != "float8_e8m0fnu"
    )


def _is_nibble(buffer: Buffer) -> bool:
    return buffer.dtype.storage_bits < 8 and buffer.scope is not Scope.VAR


def _shortest_float(value: float) -> str:
    packed = struct.pack("f", value)
    candidates = (float(f"{struct.unpack('f', packed)[0]:.{digits}g}") for digits in (6, 8, 9))
    return repr(
        next(near for near in candidates if abs(near) < 2.0**128 - 2.0**103 and struct.pack("f", near) == packed)
    )
