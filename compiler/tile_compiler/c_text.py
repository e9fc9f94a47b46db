"""C++ text that every back end needs: safe names, quoted strings, and expressions."""

import re
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager

from tile_compiler.findings import Refusal
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.dtypes import INDEX_TYPES, INT32, INT64, DType
from tile_compiler.ir.expr import Address, Binary, Call, Cast, Const, Expr, Load, Select, Sum, Text, Var

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class
    co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype default
    delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline int long main
    mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register
    reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct switch
    template this thread_local throw true try typedef typeid typename typeof union unsigned using virtual void volatile
    wchar_t while xor xor_eq
    assert errno linux unix offsetof stdin stdout stderr EOF NULL NAN INFINITY max min printf size_t
    int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t
"""
KEYWORDS = frozenset(_KEYWORDS.split())
"""With the standard names that are macros, or that any generated code uses."""

_MACRO = re.compile(r"(U?(CHAR|SHRT|INT\d*|L?LONG)|SCHAR|FLT|DBL|RAND|SIZE)_(MIN|MAX)|M_(PI|E|LN|LOG|SQRT)[\dE_]*")
_MAX_PRINTED_NODES = 20_000

CHOICE, OR, AND, BITS, COMPARE, SHIFT, SUM, PRODUCT, UNARY, PRIMARY = range(10)
"""How tightly a piece of text binds."""
Piece = tuple[str, int]

# The third item is what the left operand must reach. Bit operators always bracket theirs, as readers expect.
_INFIX = {
    "or": ("||", OR, BITS),
    "and": ("&&", AND, AND),
    "bitor": ("|", BITS, UNARY),
    "bitxor": ("^", BITS, UNARY),
    "bitand": ("&", BITS, UNARY),
    "lt": ("<", COMPARE, SUM),
    "le": ("<=", COMPARE, SUM),
    "eq": ("==", COMPARE, SUM),
    "ne": ("!=", COMPARE, SUM),
    "shl": ("<<", SHIFT, UNARY),
    "shr": (">>", SHIFT, UNARY),
    "add": ("+", SUM, SUM),
    "sub": ("-", SUM, SUM),
    "mul": ("*", PRODUCT, PRODUCT),
    "div": ("/", PRODUCT, PRODUCT),
    "truncdiv": ("/", PRODUCT, PRODUCT),
    "truncmod": ("%", PRODUCT, PRODUCT),
}


class Names:
    """Gives variables and buffers identifiers that are valid, unique while in scope, and close to the user's."""

    def __init__(self, reserved: Set[str] = frozenset()) -> None:
        self._taken = set(KEYWORDS | reserved)
        self._names: dict[Var | Buffer, str] = {}
        self._scoped: list[str] = []

    def fresh(self, hint: str) -> str:
        # Double underscores, and one before a capital, belong to the implementation.
        stem = re.sub(r"[\W_]+", "_", hint, flags=re.ASCII).strip("_")
        if not stem or stem[0].isdigit():
            stem = f"v{stem}"
        name, count = stem, 0
        while name in self._taken or (count == 0 and _MACRO.fullmatch(name)):
            count += 1
            name = f"{stem}_{count}" if count > 1 or name not in KEYWORDS else f"{stem}_"
        self._taken.add(name)
        self._scoped.append(name)
        return name

    def declare(self, item: Var | Buffer) -> str:
        name = self._names[item] = self.fresh(item.name)
        return name

    def __getitem__(self, item: Var | Buffer) -> str:
        """Declares it on first use."""
        return self._names.get(item) or self.declare(item)

    def __contains__(self, item: Var | Buffer) -> bool:
        return item in self._names

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is declared inside is forgotten at the end, so that the next loop can be `i` again."""
        names, scoped = self._names, self._scoped
        self._names, self._scoped = dict(names), []
        yield
        self._taken.difference_update(self._scoped)
        self._names, self._scoped = names, scoped


def string(text: str) -> str:
    """A string literal. Octal escapes have a fixed length, and `?` is one too, since it could start a trigraph."""
    data = text.encode(errors="replace")
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in data) + '"'


def comment(text: str) -> str:
    """A line comment that cannot end early, or swallow the next line."""
    return "// " + re.sub(r"[^ -~\w]|\\|\?(?=\?)|\*(?=/)", "_", text)


def _beyond_int(lo: int, hi: int) -> bool:
    return lo < -(1 << 31) or hi >= 1 << 31


def is_wide(node: Expr) -> bool:
    """The index is printed as a 64-bit value: by its dtype, or because 32 bits might not hold it."""
    return node.dtype == INT64 or (node.dtype == INT32 and _beyond_int(node.lo, node.hi))


def bracket(piece: Piece, level: int) -> str:
    return piece[0] if piece[1] >= level else f"({piece[0]})"


class CPrinter:
    """Prints expressions. A back end supplies its types, memory accesses and intrinsics."""

    def __init__(self, names: Names) -> None:
        self.names = names

    def type_name(self, dtype: DType) -> str:
        raise NotImplementedError

    def function(self, name: str) -> str:
        """What to call for integer `floordiv` and `floormod`, or `min` and `max`. Both operands have one type."""
        raise NotImplementedError

    def float_constant(self, value: float, dtype: DType) -> Piece:
        raise NotImplementedError

    def load(self, node: Load) -> Piece:
        raise NotImplementedError

    def address(self, node: Address) -> Piece:
        raise NotImplementedError

    def intrinsic(self, node: Call) -> Piece:
        raise NotImplementedError

    def text(self, node: Expr, level: int = CHOICE) -> str:
        """An index may come out wider than its dtype, which keeps its value."""
        if node.size > _MAX_PRINTED_NODES:
            raise Refusal(f"an expression of more than {_MAX_PRINTED_NODES} operations is too long to write out")
        return bracket(self.piece(node), level)

    def exact(self, node: Expr, level: int = CHOICE) -> str:
        """With the C++ type of its dtype, as overloads and bit casts need."""
        if node.dtype == INT32 and is_wide(node):
            return bracket(self.convert(self.piece(node), INT32), level)
        return self.text(node, level)

    def call(self, function: str, operands: Iterable[Expr]) -> Piece:
        return f"{function}({', '.join([self.exact(operand) for operand in operands])})", PRIMARY

    def declared_type(self, var: Var) -> str:
        return self.type_name(INT64 if is_wide(var) else var.dtype)

    def convert(self, piece: Piece, dtype: DType) -> Piece:
        return f"({self.type_name(dtype)}){bracket(piece, UNARY)}", UNARY

    def piece(self, node: Expr) -> Piece:
        match node:
            case Var():
                return self.names[node], PRIMARY
            case Sum():
                return self.sum(node)
            case Const():
                return self.constant(node)
            case Binary():
                return self.binary(node)
            case Load():
                return self.load(node)
            case Cast():
                return self.cast(node)
            case Select():
                then, otherwise = (self._as_wide_as(side, node) for side in (node.then, node.otherwise))
                return f"{self.text(node.condition, OR)} ? {bracket(then, OR)} : {otherwise[0]}", CHOICE
            case Call(name="not"):
                return f"!{self.text(node.operands[0], UNARY)}", UNARY
            case Call():
                return self.intrinsic(node)
            case Address():
                return self.address(node)
            case Text():
                return string(node.value), PRIMARY
        raise Refusal("a value here could not be worked out")

    def constant(self, node: Const) -> Piece:
        dtype, value = node.dtype, node.value
        if dtype.is_float:
            return self.float_constant(value, dtype)
        if dtype.kind == "bool":
            return ("true" if value else "false"), PRIMARY
        suffix = ("u" if dtype.kind != "int" else "") + ("LL" if dtype.bits > 32 else "") if dtype.bits >= 32 else ""
        if dtype.bits >= 32 and value == dtype.limits[0] < 0:  # Its magnitude is not a literal of the type.
            return f"{value + 1}{suffix} - 1", SUM
        piece = f"{value}{suffix}", (PRIMARY if value >= 0 else UNARY)
        return piece if dtype.bits >= 32 and dtype.is_integer else self.convert(piece, dtype)

    def cast(self, node: Cast) -> Piece:
        return self.convert(self.piece(node.value), node.dtype)

    def binary(self, node: Binary) -> Piece:
        op, a, b = node.op, node.a, node.b
        if op in ("min", "max"):
            return self._integer_call(node)
        if op in ("floordiv", "floormod"):
            if a.lo >= 0 and b.lo >= 0:
                op = "truncdiv" if op == "floordiv" else "truncmod"
            elif b.lo == b.hi > 0 and not b.lo & (b.lo - 1):
                op, b = ("shr", Const(b.lo.bit_length() - 1, INT32)) if op == "floordiv" else ("bitand", b - 1)
            else:
                return self._integer_call(node)
        symbol, level, left_level = _INFIX[op]
        left = (self.exact(a, UNARY), UNARY) if op == "shl" else self._as_wide_as(a, node)
        if type(b) is Const and b.dtype.is_integer and b.dtype.bits < 32:  # C++ would promote it again
            b = Const(b.lo, INT32)
        piece = f"{bracket(left, left_level)} {symbol} {self.text(b, max(left_level, level + 1))}", level
        return self._fitted(piece, node)

    def _integer_call(self, node: Binary) -> Piece:
        widest = next((part for part in (node, node.a, node.b) if is_wide(part)), node)
        a, b = (self._as_wide_as(operand, widest)[0] for operand in node.operands)
        return self._fitted((f"{self.function(node.op)}({a}, {b})", PRIMARY), node)

    def _fitted(self, piece: Piece, node: Binary) -> Piece:
        """Undoes C++'s promotion of the operands."""
        if node.dtype == INT32:
            promoted = not is_wide(node) and (is_wide(node.a) or is_wide(node.b))
        else:
            promoted = node.dtype.is_integer and node.dtype.bits < 32
        return self.convert(piece, node.dtype) if promoted else piece

    def _as_wide_as(self, node: Expr, other: Expr) -> Piece:
        if node.dtype in INDEX_TYPES and is_wide(other) and not is_wide(node):
            return self.piece(Const(node.lo, INT64)) if type(node) is Const else self.convert(self.piece(node), INT64)
        return self.piece(node)

    def sum(self, node: Sum, low_bits: bool = False) -> Piece:
        lo, hi = min(node.constant, 0), max(node.constant, 0)
        for atom, scale in node.terms:
            lo += min(atom.lo * scale, atom.hi * scale, 0)
            hi += max(atom.lo * scale, atom.hi * scale, 0)
        wide = (not low_bits and (is_wide(node) or _beyond_int(lo, hi))) or any(map(is_wide, node.operands))
        parts: list[str] = []
        for atom, scale in sorted(node.terms, key=lambda term: term[1] < 0):
            size = abs(scale)
            # Once the first term has 64 bits so has every addition, but not every product.
            widen = wide and not is_wide(atom) and (not parts or _beyond_int(atom.lo * size, atom.hi * size))
            if size != 1:
                part = f"{self.text(atom, PRODUCT)} * {size}{'LL' * widen}"
            else:
                part = self.convert(self.piece(atom), INT64)[0] if widen else self.text(atom, PRODUCT)
            parts.append(f" {'-' if scale < 0 else '+'} {part}")
        text, level = "".join(parts), SUM
        if text[1] == "-":
            text = f"{node.constant}{text}"
        elif node.constant:
            text = f"{text[3:]} {'-' if node.constant < 0 else '+'} {abs(node.constant)}"
        else:
            text, level = text[3:], (SUM if len(parts) > 1 else PRODUCT)
        return self.convert((text, level), INT32) if wide and not is_wide(node) else (text, level)
