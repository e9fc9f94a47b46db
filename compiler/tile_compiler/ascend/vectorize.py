"""`T.Parallel`, and the expansion of any tile operation, as A2's vector instructions.

An instruction handles one run of elements that starts on the 32-byte grid. A store becomes one instruction for each
operator of its value: over the whole loop if every operand runs along with it, else row by row. What does not vary
within a run is a scalar operand.
"""

from collections.abc import Callable

from tile_compiler.ascend.instructions import INDEPENDENT, Pointer, instruction
from tile_compiler.ir.arith import binary, cast, counter, product, substitute, unflatten, walk
from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.dtypes import FLOAT16, FLOAT32, UINT16, DType
from tile_compiler.ir.expr import ONE, ZERO, Binary, Call, Cast, Const, Expr, Load, Sum, Var, constant
from tile_compiler.ir.statements import Block, For, If, Let, Parallel, Stmt, Store
from tile_compiler.ops.ascend.hardware import BLOCK
from tile_compiler.ops.ascend.vector import FUNCTIONS, NUMBERS, WORDS
from tile_compiler.source import Origin

Scratch = Callable[[DType, int], Pointer]

FILLABLE = (*NUMBERS, *WORDS, "bfloat16")
_MAX_SCRATCH_RUN = 2048
_MAX_NODES = 200
_OPERATORS = {"bitand": "bitwise_and", "bitor": "bitwise_or", "shl": "bitwise_lshift", "shr": "bitwise_rshift"}
_CALLS = {"log": "ln", "bitnot": "bitwise_not"}
_SCALAR_CALLS = ("abs", "neg", "not", "bitnot", "reinterpret")

_EXACT, _EITHER, _ROUNDED = range(3)
_CASTS = {
    (source, target): kind
    for kind, pairs in (
        (_EXACT, "int8>float16 uint8>float16 int16>float32 float16>float32 bfloat16>float32"),
        (_EXACT, "int32>int16 int32>int64 int64>int32"),
        (_EITHER, "int16>float16 float32>float16 float16>int8 float16>uint8 int32>float32"),
        (_ROUNDED, "float16>int16 float16>int32 bfloat16>int32 int64>float32"),
        (_ROUNDED, "float32>int16 float32>bfloat16 float32>int32 float32>float32 float32>int64"),
    )
    for source, target in (pair.split(">") for pair in pairs.split())
}


def cast_instruction(origin: Origin, to: Pointer, source: Pointer, mode: str, count: Expr) -> Stmt | None:
    """None if A2 has no such conversion. The mode is one of `ROUNDING_MODES`."""
    kind = _CASTS.get((str(source.dtype), str(to.dtype)))
    if kind is None or (mode == "CAST_ODD" and (source.dtype, to.dtype) != (FLOAT32, FLOAT16)):
        return None
    mode = "CAST_NONE" if kind == _EXACT else "CAST_RINT" if kind == _ROUNDED and mode == "CAST_NONE" else mode
    template = f"AscendC::Cast({{}}, {{}}, AscendC::RoundMode::{mode}, {{}});"
    return instruction(origin, "V", template, to.written, source, count)


def function_instruction(
    origin: Origin, name: str, to: Pointer, a: Pointer, b: Pointer | Expr | None, count: Expr
) -> Stmt | None:
    """None unless one instruction computes this function of `FUNCTIONS` for these operands."""
    function = FUNCTIONS[name]
    call = function.with_scalar if isinstance(b, Expr) else function.instruction
    operands = [to.written, a, *([] if b is None else [b])]
    if call is None or any(operand.dtype != to.dtype for operand in operands):
        return None
    if call in ("And", "Or", "Not") and to.dtype.is_integer and not count.factor * to.dtype.bits % 16:
        count = count * to.dtype.bits // 16
        operands = [p.viewed(UINT16) if isinstance(p, Pointer) and p.dtype.bits != 16 else p for p in operands]
    elif str(to.dtype) not in function.dtypes:
        return None
    return instruction(origin, "V", f"AscendC::{call}({'{}, ' * len(operands)}{{}});", *operands, count)


class _Unsuited(Exception):
    pass


class _Run:
    """The instructions for one store, over `lane` in `0 .. count - 1`."""

    def __init__(self, store: Store, lane: Var, count: Expr, scratch: Scratch, trusted: bool) -> None:
        self.origin, self.lane, self.count, self.trusted = store.origin, lane, count, trusted
        self.code: list[Stmt] = []
        self.temporaries = 0
        self._scratch = scratch
        target = self._pointer(Load(store.buffer, store.indices))
        read = {node.buffer.storage for node in walk(store.value, skip_pure=True) if type(node) is Load}
        self._free = [] if store.buffer.storage in read else [target]
        self._owned = set(self._free)
        self._into(store.value, target)

    def _pointer(self, load: Load) -> Pointer:
        offset = load.buffer.flatten(load.indices)
        pointer = Pointer(load.buffer, offset - self.lane)
        if load.buffer.scope is not Scope.UB or load.dtype.lanes > 1 or self.lane in pointer.offset.vars:
            raise _Unsuited
        if not (pointer.aligned or self.trusted):
            raise _Unsuited
        return pointer

    def _is_scalar(self, node: Expr) -> bool:
        # The scalar unit has no transcendental functions.
        calls = (part for part in walk(node) if type(part) is Call)
        return self.lane not in node.vars and all(call.name in _SCALAR_CALLS for call in calls)

    def _place(self, dtype: DType, *operands: Pointer | Expr | None) -> Pointer:
        """For a result. Operands that were temporary are free again, and the result may take one's place."""
        self._free += [p for p in operands if isinstance(p, Pointer) and p in self._owned and p not in self._free]
        for pointer in self._free:
            if pointer.dtype == dtype:
                self._free.remove(pointer)
                return pointer
        if self.count.hi > _MAX_SCRATCH_RUN:
            raise _Unsuited
        self.temporaries += 1
        self._owned.add(pointer := self._scratch(dtype, self.count.hi))
        return pointer

    def _emit(self, stmt: Stmt | None) -> None:
        if stmt is None:
            raise _Unsuited
        self.code.append(stmt)

    def _apply(self, name: str, a: Pointer, b: Pointer | Expr | None, to: Pointer | None) -> Pointer:
        to = to or self._place(a.dtype, a, b)
        self._emit(function_instruction(self.origin, name, to, a, b, self.count))
        return to

    def _into(self, node: Expr, to: Pointer | None = None) -> Pointer:
        if self._is_scalar(node):
            if str(node.dtype) not in FILLABLE:
                raise _Unsuited
            to = to or self._place(node.dtype)
            self._emit(instruction(self.origin, "V", "AscendC::Duplicate({}, {}, {});", to.written, node, self.count))
            return to
        match node:
            case Load():
                return self._pointer(node) if to is None else self._copy(self._pointer(node), to)
            case Binary():
                return self._binary(node.op, node.a, node.b, to)
            case Sum():
                return self._into(_as_operators(node), to)
            case Cast():
                return self._convert(self._into(node.value), node.dtype, to)
            case Var():
                return self._series(node.dtype, to)
            case Call(name="neg"):
                return self._binary("mul", node.operands[0], cast(-1, node.dtype), to)
            case Call(name="sigmoid"):
                return self._into(FUNCTIONS["sigmoid"].formula(node.operands[0], ZERO), to)
            case Call() if len(node.operands) == 1 and _CALLS.get(node.name, node.name) in FUNCTIONS:
                return self._apply(_CALLS.get(node.name, node.name), self._into(node.operands[0]), None, to)
        raise _Unsuited

    def _copy(self, source: Pointer, to: Pointer) -> Pointer:
        if self.count.factor * to.dtype.storage_bits % (8 * BLOCK):
            return self._apply("mul", source, cast(1, to.dtype), to)
        self._emit(instruction(self.origin, "V", "AscendC::DataCopy({}, {}, {});", to.written, source, self.count))
        return to

    def _series(self, dtype: DType, to: Pointer | None) -> Pointer:
        if str(dtype) not in NUMBERS:
            raise _Unsuited
        to = to or self._place(dtype)
        self._emit(instruction(self.origin, "V", "AscendC::CreateVecIndex({}, 0, {});", to.written, self.count))
        return to

    def _convert(self, source: Pointer, dtype: DType, to: Pointer | None) -> Pointer:
        if source.dtype.is_integer and dtype.is_integer and dtype.bits < source.dtype.bits:
            raise _Unsuited  # The instruction saturates, where a cast wraps.
        if (str(source.dtype), str(dtype)) not in _CASTS:
            between = FLOAT16 if source.dtype.bits == 8 else FLOAT32
            if between in (source.dtype, dtype) or (dtype.is_integer and source.dtype.bits > 16):
                raise _Unsuited
            return self._convert(self._convert(source, between, None), dtype, to)
        to = to or self._place(dtype, source)
        mode = "CAST_TRUNC" if dtype.is_integer else "CAST_RINT"
        self._emit(cast_instruction(self.origin, to, source, mode, self.count))
        return to

    def _binary(self, op: str, a: Expr, b: Expr, to: Pointer | None) -> Pointer:
        name, dtype = _OPERATORS.get(op, op), a.dtype
        if op == "bitxor":
            both = Call("bitnot", (Binary("bitand", a, b, dtype),), dtype)
            return self._binary("bitand", Binary("bitor", a, b, dtype), both, to)
        if name not in FUNCTIONS:
            raise _Unsuited
        if self._is_scalar(a) and op == "sub":
            return self._binary("add", Binary("mul", b, cast(-1, dtype), dtype), a, to)
        if self._is_scalar(a) and op in ("add", "mul", "min", "max"):
            a, b = b, a
        if self._is_scalar(b) and op == "sub":
            name, b = "add", Const(-b.value, dtype) if isinstance(b, Const) else Call("neg", (b,), dtype)
        elif self._is_scalar(b) and op == "div" and dtype == FLOAT32:
            name, b = "mul", binary("div", 1.0, b)
        left = self._into(a)
        return self._apply(name, left, b if self._is_scalar(b) and FUNCTIONS[name].with_scalar else self._into(b), to)


def _as_operators(node: Sum) -> Expr:
    dtype = node.dtype
    parts = [atom if scale == 1 else Binary("mul", atom, cast(scale, dtype), dtype) for atom, scale in node.terms]
    total, *rest = parts + [cast(node.constant, dtype)] * bool(node.constant)
    for part in rest:
        total = Binary("add", total, part, dtype)
    return total


def _runs(loop: Parallel, store: Store, scratch: Scratch, trusted: bool) -> Block:
    """Tries the longest runs first: all axes as one, then fewer, and each whole before in pieces."""
    for split in range(len(loop.vars)):
        total = product(loop.extents[split:])
        size = constant(total) or 0
        pieces = [n for n in range(_MAX_SCRATCH_RUN, 0, -BLOCK) if n < size and not size % n][:1]
        for count in (total, *(ONE * n for n in pieces)):
            lane = Var("lane", bounds=(0, max(1, count.hi - 1)))
            piece = counter("piece", size // count.hi) if count is not total else ZERO
            places = unflatten(piece * count + lane, loop.extents[split:])
            values = dict(zip(loop.vars[split:], places, strict=True))
            indices = tuple(substitute(i, values) for i in store.indices)
            try:
                flat = Store(store.origin, store.buffer, indices, substitute(store.value, values))
                run = _Run(flat, lane, count, scratch, trusted)
            except _Unsuited:
                continue
            loops = list(zip(loop.vars[:split], loop.extents[:split], strict=True))
            loops += [(piece, total // count)] if isinstance(piece, Var) else []
            code: Block = tuple(run.code)
            for var, extent in reversed(loops):
                code = (For(store.origin, var, extent, code, options={INDEPENDENT: not run.temporaries}),)
            return code
    raise _Unsuited


def vectorize(loop: Parallel, scratch: Callable[[], Scratch], trusted: bool = False) -> Block | None:
    """None if it needs scalar code. With `trusted`, the user has promised that the operands are aligned.

    `scratch` starts afresh for each store. The iterations are independent, so each store can have its own loop.
    """

    def distribute(block: Block, values: dict[Var, Expr]) -> Block:
        code: Block = ()
        for stmt in block:
            if isinstance(stmt, Let) and (stmt.value.pure or sum(not isinstance(s, Let) for s in block) == 1):
                values = {**values, stmt.var: substitute(stmt.value, values)}
            elif isinstance(stmt, If) and stmt.condition.pure:
                condition = substitute(stmt.condition, values)
                if not condition.vars.isdisjoint(loop.vars):
                    raise _Unsuited
                code += (If(stmt.origin, condition, distribute(stmt.then, values), distribute(stmt.otherwise, values)),)
            elif isinstance(stmt, Store) and (value := substitute(stmt.value, values)).size <= _MAX_NODES:
                indices = tuple(substitute(i, values) for i in stmt.indices)
                code += _runs(loop, Store(stmt.origin, stmt.buffer, indices, value), scratch(), trusted)
            else:
                raise _Unsuited
        return code

    try:
        return distribute(loop.body, {})
    except _Unsuited:
        return None
