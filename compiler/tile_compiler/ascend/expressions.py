"""Scalar expressions as AscendC. The scalar unit computes in integers and float, and stores the narrow floats."""

import math

from tile_compiler.ascend.instructions import Pointer
from tile_compiler.c_text import CHOICE, OR, PRIMARY, PRODUCT, SUM, UNARY, CPrinter, Names, Piece, bracket, is_wide
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import binary
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.dtypes import BFLOAT16, FLOAT16, FLOAT32, DType
from tile_compiler.ir.expr import ZERO, Address, Binary, Call, Cast, Const, Expr, Load, Var
from tile_compiler.ops.ascend.cores import PRIVATE

MACROS = {
    "min": "#define TL_MIN(a, b) ((a) < (b) ? (a) : (b))",
    "max": "#define TL_MAX(a, b) ((a) > (b) ? (a) : (b))",
    "floordiv": "#define TL_FLOORDIV(a, b) ((a) / (b) - ((a) % (b) != 0 && ((a) < 0) != ((b) < 0)))",
    "floormod": "#define TL_FLOORMOD(a, b) (((a) % (b) + (b)) % (b))",
}
"""Macros, since a function would need another qualifier in each kind of vector function."""
SIMT_FUNCTIONS = {
    **{name: f"{name}f" for name in "exp exp2 log log2 sqrt rsqrt tanh erf sin cos floor ceil trunc pow".split()},  # noqa: SIM905
    "nearbyint": "rintf",
    "round_ties_away_from_zero": "roundf",
}

_NARROW = (FLOAT16, BFLOAT16)
_TYPES = {"float32": "float", "float16": "half", "bfloat16": "bfloat16_t", "bool": "bool"}
_STORED_ON_950 = {"float8_e4m3fn": "fp8_e4m3fn_t", "float8_e4m3": "fp8_e4m3fn_t", "float8_e5m2": "fp8_e5m2_t"}
"""Types that are moved and multiplied, but never converted."""
_REGISTERS = {"float32x64": "vector_float", "float16x128": "vector_half"}
_FLOAT_MAX = 3.4028235677973366e38


class Expressions(CPrinter):
    def __init__(self, names: Names, is_950: bool) -> None:
        super().__init__(names)
        self.is_950 = is_950
        self.function_kind: str | None = None
        """Within a vector function, `simt` or `simd`."""
        self.tensors: dict[tuple[Buffer, DType], str] = {}
        """The name of each storage that the current core can reach, for each type that it is read as."""
        self.macros: set[str] = set()
        self.aliases: dict[Expr, Var] = {}
        """The user's names for values that the evaluator has written out at each use."""
        self.mentioned: set[Var] = set()

    def alias(self, var: Var, value: Expr) -> None:
        if value.pure and value.operands and value.dtype == var.dtype and is_wide(value) == is_wide(var):
            self.aliases = {**self.aliases, value: var}

    def piece(self, node: Expr) -> Piece:
        node = self.aliases.get(node, node)
        if isinstance(node, Var):
            if node not in self.names:
                raise Refusal(f"`{node.name or 'a value here'}` is not known on this core")
            self.mentioned.add(node)
        elif node.dtype.lanes > 1 and not (isinstance(node, Load) and node.buffer.scope in PRIVATE):
            raise Refusal(f"a value of type {node.dtype} is not supported")
        elif str(node.dtype) in _STORED_ON_950:
            raise Refusal(f"a single value of type {node.dtype} is not supported")
        return super().piece(node)

    def type_name(self, dtype: DType) -> str:
        if dtype.is_integer and dtype.lanes == 1 and dtype.bits in (8, 16, 32, 64):
            return f"{dtype}_t"
        name = _TYPES.get(str(dtype)) or (_REGISTERS.get(str(dtype)) if self.function_kind == "simd" else None)
        name = name or (_STORED_ON_950.get(str(dtype)) if self.is_950 else None)
        if name is None:
            raise Refusal(f"the type {dtype} is not supported")
        return name

    def function(self, name: str) -> str:
        self.macros.add(name)
        return f"TL_{name.upper()}"

    def float_constant(self, value: float, dtype: DType) -> Piece:
        size = '__builtin_nanf("")' if math.isnan(value) else "__builtin_inff()" if abs(value) >= _FLOAT_MAX else None
        negative = math.copysign(1, value) < 0
        text = "-" * negative + (size or f"{abs(value) if abs(value) > 1e-46 else 0.0!r}f")
        return self.convert((text, UNARY if negative else PRIMARY), dtype) if dtype != FLOAT32 else (text, UNARY)

    def convert(self, piece: Piece, dtype: DType) -> Piece:
        if dtype == BFLOAT16 and not self.is_950:
            return f"AscendC::ToBfloat16({piece[0]})", PRIMARY
        return (f"{self.type_name(dtype)}({piece[0]})", PRIMARY) if dtype in _NARROW else super().convert(piece, dtype)

    def widened(self, node: Expr) -> Piece:
        """A narrow float as a float, and anything else as it is."""
        if node.dtype not in _NARROW:
            return self.piece(node)
        call = "AscendC::ToFloat" if node.dtype == BFLOAT16 and not self.is_950 else "float"
        return f"{call}({self.piece(node)[0]})", PRIMARY

    def _narrowed(self, piece: Piece, dtype: DType) -> Piece:
        return self.convert(piece, dtype) if dtype in _NARROW else piece

    def cast(self, node: Cast) -> Piece:
        value = self.widened(node.value)
        if node.dtype in _NARROW and not node.value.dtype.is_float:
            value = self.convert(value, FLOAT32)
        return value if node.dtype == FLOAT32 and node.value.dtype in _NARROW else self.convert(value, node.dtype)

    def binary(self, node: Binary) -> Piece:
        if node.a.dtype.is_float and node.op in ("floordiv", "floormod", "truncdiv", "truncmod"):
            raise Refusal("`//` or `%` of floats is not supported")
        if node.a.dtype not in _NARROW:
            return super().binary(node)
        wide = binary(node.op, Cast(node.a, FLOAT32), Cast(node.b, FLOAT32))
        return self._narrowed(self.piece(wide), node.dtype)

    def tensor(self, buffer: Buffer) -> str:
        name = self.tensors.get((buffer.storage, buffer.dtype))
        if name is None:
            raise Refusal(f"`{buffer.name}` is in {buffer.scope.value} memory, which this core cannot reach")
        return name

    def pointer(self, pointer: Pointer) -> str:
        name = self.tensor(pointer.buffer)
        if isinstance(pointer.offset, Const) and pointer.offset.value == 0:
            return name
        return (
            f"{name} + {self.text(pointer.offset, PRODUCT)}" if self.is_950 else f"{name}[{self.text(pointer.offset)}]"
        )

    def element(self, buffer: Buffer, indices: tuple[Expr, ...]) -> tuple[str, str | None]:
        """The array's name and the index, which a variable does not have."""
        if buffer.scope not in (*PRIVATE, Scope.UB, Scope.GLOBAL):
            raise Refusal(f"a single element of {buffer.scope.value} buffer `{buffer.name}` cannot be reached")
        if buffer.scope in PRIVATE and (buffer not in self.names or buffer.base):
            raise Refusal(f"`{buffer.name}` is not known on this core")
        name = self.names[buffer] if buffer.scope in PRIVATE else self.tensor(buffer)
        return name, None if buffer.scope is Scope.VAR else self.text(buffer.flatten(indices))

    def load(self, node: Load) -> Piece:
        if node.lanes > 1:
            raise Refusal(f"a value of type {node.dtype} is not supported")
        name, at = self.element(node.buffer, node.indices)
        plain = self.is_950 or node.buffer.scope in PRIVATE
        return (name if at is None else f"{name}[{at}]" if plain else f"{name}.GetValue({at})"), PRIMARY

    def address(self, node: Address) -> Piece:
        raise Refusal("an address is not supported")

    def intrinsic(self, node: Call) -> Piece:
        name, operand = node.name, node.operands[0] if node.operands else ZERO
        if name == "reinterpret":
            return f"__builtin_bit_cast({self.type_name(node.dtype)}, {self.exact(operand)})", PRIMARY
        if name in ("neg", "bitnot"):
            result = f"{'-' if name == 'neg' else '~'}{bracket(self.widened(operand), PRIMARY)}", UNARY
            return self.convert(result, node.dtype) if node.dtype.bits < 32 else result
        if name == "abs":
            value = self.widened(operand)
            result = f"{bracket(value, SUM)} < 0 ? -{bracket(value, PRIMARY)} : {bracket(value, OR)}", CHOICE
            return self.convert(result, node.dtype) if node.dtype.bits < 32 else result
        call = SIMT_FUNCTIONS.get(name) if self.function_kind == "simt" else name if name == "sqrt" else None
        if call is None or not node.dtype.is_float:
            raise Refusal(f"`T.{name}` is not lowered {'here' if self.function_kind else 'for the scalar unit'}")
        operands = ", ".join(self.widened(each)[0] for each in node.operands)
        return self._narrowed((f"{call}({operands})", PRIMARY), node.dtype)
