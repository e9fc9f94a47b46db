"""`T.simd` and `T.vmi`: operations on the vector registers of Ascend 950.

Each is a line of a table: its signature, and the type of its result. A plain load, store or arithmetic operation on
all lanes becomes the IR's own, which can be run and lowered. Any other is a call that we know only by its result's
type and the buffers whose addresses it takes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from tile_compiler.dialects.arguments import Parameter, Shape, let_value, to_argument, to_expr, to_int
from tile_compiler.dialects.ascend.shared import OnCore, documented
from tile_compiler.dialects.definition import Table
from tile_compiler.dialects.dtype_names import to_dtype
from tile_compiler.dialects.language.allocation import allocate
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.values import DTypeName
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import binary, cast
from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.dtypes import BOOL, HANDLE, DType, parse_dtype
from tile_compiler.ir.expr import ONE, ZERO, Address, Call, Expr, Load, Operator, Text
from tile_compiler.ir.statements import Block, Let, Stmt, Store
from tile_compiler.ir.traverse import map_blocks, statements
from tile_compiler.ops.ascend.runs import run_of
from tile_compiler.ops.intrinsic import Intrinsic
from tile_compiler.ops.scalars import scalar_call

SIMD, VMI = Table(), Table()

REGISTER_BITS = 2048
PREDICATE = BOOL.with_lanes(256)
_ADDRESSES = ("addr", "base", "dst", "destination")


def register(element: DType) -> DType:
    return PREDICATE if element.kind == "bool" else element.with_lanes(REGISTER_BITS // element.bits)


def _resized(element: DType, factor: float) -> DType:
    """Of the same kind."""
    return parse_dtype(f"{element.kind}{int(element.bits * factor)}") or element


class Arguments:
    def __init__(self, context: Context, name: str, values: Mapping[str, object]) -> None:
        self.context, self.name, self.values = context, name, values

    def at(self, key: str) -> Parameter:
        return Parameter(self.context, f"T.{self.name}", key)

    def expr(self, key: str) -> Expr:
        return to_expr(self.values.get(key), self.at(key))

    def number(self, key: str, default: int | None = None) -> int:
        value = self.values.get(key)
        return default if value is None and default is not None else to_int(value, self.at(key))

    def dtype(self, key: str) -> DType:
        return to_dtype(self.context, self.values.get(key), key)

    def pointee(self, key: str) -> DType:
        place = let_value(self.context, self.values.get(key))
        buffer = place if isinstance(place, Buffer) else getattr(place, "buffer", None)
        found = self.context.kernel.notes.get(buffer) if buffer and buffer.dtype == HANDLE else buffer and buffer.dtype
        if not isinstance(found, DType):
            raise self.at(key).refusal("an address in UB")
        return found

    def operands(self, access: Mapping[str, str]) -> list[Expr]:
        found = []
        for key, value in self.values.items():
            place = let_value(self.context, value)
            pointer = isinstance(place, Load) and place.dtype == HANDLE
            if key in access and not pointer and isinstance(place, Buffer | Region | Load | Address):
                found.append(to_argument(place, self.at(key), access[key]))
            elif isinstance(value, Expr):
                found.append(value)
        return found

    def uses_every_lane(self, dtype: DType) -> bool:
        mask = let_value(self.context, self.values.get("mask"))
        if isinstance(mask, Call) and _is_full_mask(mask):
            return mask.operands[1].lo <= dtype.bits
        return mask is None


def _is_full_mask(node: Expr) -> bool:
    return isinstance(node, Call) and [getattr(part, "value", None) for part in node.operands[:1]] == ["simd.all"]


Result = Callable[[Arguments], DType | tuple[DType, ...] | None]
Plain = Callable[[Arguments], Expr | Stmt | None]


def _define(
    table: Table, names: str, parameters: str, result: Result, help: str, uses: str = "", plain: Plain | None = None
) -> None:
    """`uses` is the likes of `addr:w`, for a parameter that is an address."""
    access = dict(use.split(":") for use in uses.split())

    def define(short: str) -> None:
        name = f"{'simd' if table is SIMD else 'vmi'}.{short}"

        def call(context: Context, **values: object) -> object:
            arguments = Arguments(context, name, values)
            if plain and (simple := plain(arguments)):
                return simple
            operands, dtype = arguments.operands(access), result(arguments)
            if dtype is None:
                return Intrinsic(context.origin, name, tuple(operands))
            if isinstance(dtype, DType):
                return scalar_call("call_intrin", (Text(name), *operands), dtype)
            return tuple(scalar_call("call_intrin", (Text(name), *operands), each) for each in dtype)

        table.add(short, documented(call, help), help, parameters=parameters)

    for short in names.split():
        define(short)


def _like(key: str) -> Callable[[Arguments], DType]:
    return lambda a: a.expr(key).dtype


def _pair(key: str) -> Result:
    return lambda a: (a.expr(key).dtype,) * 2


def _predicate(_: Arguments) -> DType:
    return PREDICATE


def _nothing(_: Arguments) -> None:
    return None


def _whole_register(a: Arguments) -> Load | None:
    """The register's worth of UB at `addr`, if the access is in order and surely stays inside the buffer."""
    place = let_value(a.context, a.values["addr"])
    if not isinstance(place, Load) or place.buffer.scope is not Scope.UB or place.dtype.bits < 8:
        return None
    run = run_of(place, register(place.dtype).lanes)
    in_order = str(a.values.get("dist", "NORM")).startswith("NORM") and a.values.get("post_inc") is None
    inside = run.starts[0].lo >= 0 and (run.starts[0] + run.size - run.buffer.shape[0]).hi <= 0
    return Load(run.buffer, run.starts, run.size.lo) if in_order and inside else None


def _plain_store(a: Arguments) -> Stmt | None:
    target, value = _whole_register(a), a.expr("src")
    if target is None or target.dtype != value.dtype or not a.uses_every_lane(value.dtype):
        return None
    return Store(a.context.origin, target.buffer, target.indices, value)


def _plain_arithmetic(a: Arguments) -> Expr | None:
    function = a.name.removeprefix("simd.v")
    first = a.expr("src0" if "src0" in a.values else "src")
    if not first.dtype.is_float or not a.uses_every_lane(first.dtype):
        return None
    if function in _FUNCTIONS:
        return Call(_FUNCTIONS[function], (first,), first.dtype)
    second = a.expr("src1") if "src1" in a.values else cast(a.expr("scalar"), first.dtype.with_lanes(1))
    op = _OPERATORS.get(function.removesuffix("s"))
    return binary(op, first, cast(second, first.dtype)) if op else None


def _plain_duplicate(a: Arguments) -> Expr | None:
    element = a.dtype("dtype_str")
    return cast(cast(a.expr("src"), element), register(element)) if a.uses_every_lane(element) else None


def _plain_mask(a: Arguments) -> Expr | None:
    every = a.values.get("dist", "PAT_ALL") == "PAT_ALL"
    return scalar_call("call_intrin", (Text("simd.all"), a.expr("elem_width")), PREDICATE) if every else None


def _loaded(a: Arguments) -> DType | tuple[DType, ...]:
    element, width = a.pointee("addr"), str(a.values.get("dist", "")).partition("BRC_B")[2]
    if width.isdigit() and int(width) != element.bits:
        element = parse_dtype(f"uint{width}") or element
    return register(element) if a.values.get("post_inc") is None else (register(element), HANDLE)


def _widened(element: DType, bits: int) -> DType:
    return _resized(element, 2) if element.is_integer and element.bits == bits else element


_FUNCTIONS = {"exp": "exp", "ln": "log", "sqrt": "sqrt", "abs": "abs", "neg": "neg"}
_OPERATORS: dict[str, Operator] = {"add": "add", "sub": "sub", "mul": "mul", "div": "div", "max": "max", "min": "min"}
_MODE = "mask=None, mode='MODE_ZEROING'"
_TWO, _ONE, _LANES = f"src0, src1, {_MODE}", f"src, {_MODE}", "Works lane by lane."
_first, _source = _like("src0"), _like("src")

_define(SIMD, "pset", "elem_width, dist='PAT_ALL'", _predicate, "A mask of a fixed pattern.", plain=_plain_mask)
_define(SIMD, "pge", "elem_width, dist='PAT_ALL'", _predicate, "A mask of a fixed pattern.")
_define(SIMD, "update_mask", "value, width=32", _predicate, "A mask of the first `value` lanes.")
_define(SIMD, "pand por pxor psel", "src0, src1, mask", _predicate, "Combines two masks.")
_define(SIMD, "pnot", "src, mask", _predicate, "Inverts a mask.")
_define(SIMD, "ppack punpack", "src, part=0", _predicate, "A mask for narrower or wider lanes.")
_define(
    SIMD, "pintlv pdintlv", "src0, src1, width=32", lambda _: (PREDICATE,) * 2, "Interleaves two masks, or undoes it."
)
_define(SIMD, "pld", "addr, dist='NORM'", _predicate, "Loads a mask from UB.", "addr:r")
_define(SIMD, "pst", "addr, src, dist='NORM'", _nothing, "Stores a mask to UB.", "addr:w")
_define(
    SIMD, "vld", "addr, dist='NORM', *, post_inc=None", _loaded, "Loads a register from UB.", "addr:r", _whole_register
)
_define(
    SIMD,
    "vld2",
    "addr, dist='DINTLV_B16', off=None",
    lambda a: (register(a.pointee("addr")),) * 2,
    "Loads the even and the odd elements.",
    "addr:r",
)
_define(
    SIMD,
    "vsts",
    "addr, src, mask=None, dist='NORM_B32', extent=None",
    _nothing,
    "Stores a register to UB.",
    "addr:w",
    _plain_store,
)
_define(SIMD, "vst2", "addr, src0, src1", _nothing, "Stores two registers, interleaved.", "addr:w")
_define(
    SIMD,
    "vsstb",
    "src, base, stride, mask=None, update=False",
    lambda a: HANDLE if a.values.get("update") else None,
    "Stores a register's 32-byte blocks apart.",
    "base:w",
)
_define(SIMD, "vadd vsub vmul vmax vmin", _TWO, _first, _LANES, plain=_plain_arithmetic)
_define(SIMD, "vdiv", f"{_TWO}, precision=None", _first, _LANES, plain=_plain_arithmetic)
_define(SIMD, "vand vor vxor vshl vshr vabsdif", _TWO, _first, _LANES)
_define(SIMD, "vexp vln vsqrt", f"{_ONE}, precision=None", _source, _LANES, plain=_plain_arithmetic)
_define(SIMD, "vabs vneg", _ONE, _source, _LANES, plain=_plain_arithmetic)
_define(SIMD, "vrelu vnot", _ONE, _source, _LANES)
_define(SIMD, "vadds vmuls vmaxs vmins", f"src, scalar, {_MODE}", _source, _LANES, plain=_plain_arithmetic)
_define(SIMD, "vshls vshrs", f"src, scalar, {_MODE}", _source, _LANES)
_define(SIMD, "vlrelu", "src, alpha, mask=None", _source, _LANES)
_define(SIMD, "vprelu vexpdif", "src0, src1, mask=None", _first, _LANES)
_define(SIMD, "vaddc vsubc", "src0, src1, mask=None", lambda a: (PREDICATE, _first(a)), "The carries and the result.")
_define(
    SIMD,
    "vaddcs vsubcs",
    "src0, src1, carrysrcp, mask=None",
    lambda a: (PREDICATE, _first(a)),
    "The carries and the result.",
)
_define(SIMD, "vmull", "src0, src1, mask=None", _pair("src0"), "The low and high halves of each product.")
_define(SIMD, "vmula vmadd", f"dst, {_TWO}", _nothing, "Multiplies and adds into the variable `dst`.", "dst:rw")
_define(SIMD, "vaxpy", f"dst, src, scalar, {_MODE}", _nothing, "Adds `src * scalar` into the variable `dst`.", "dst:rw")
_define(
    SIMD, "dhistv2 chistv2", "dst, src, mask=None, bin=0", _nothing, "Adds a histogram of bytes into `dst`.", "dst:rw"
)
_define(
    SIMD,
    "vdup",
    f"src, dtype_str, {_MODE}",
    lambda a: register(a.dtype("dtype_str")),
    "A scalar in every lane.",
    plain=_plain_duplicate,
)
_define(SIMD, "vdupv", "src, mask=None, pos='POS_LOWEST', mode='MODE_ZEROING'", _source, "One lane in every lane.")
_define(SIMD, "vcadd", _ONE, lambda a: register(_widened(_source(a), 16)), "The sum of the lanes.")
_define(SIMD, "vcpadd vcmax vcmin vcgadd vcgmax vcgmin", _ONE, _source, "Reduces all lanes, pairs or blocks of them.")
_define(SIMD, "vsqz", "src, mask=None, mode='MODE_STORED'", _source, "Moves the lanes in the mask to the front.")
_define(
    SIMD,
    "vusqz",
    "mask, dtype='int32'",
    lambda a: register(to_dtype(a.context, a.values.get("dtype", "int32"))),
    "Counts the mask's earlier lanes.",
)
_define(
    SIMD, "vci", "index, dtype_str, order='INC_ORDER'", lambda a: register(a.dtype("dtype_str")), "Counts from `index`."
)
_define(SIMD, "vcmp", "src0, src1, mask=None, op='eq'", _predicate, "Compares lane by lane.")
_define(SIMD, "vcmps", "src, scalar, mask=None, op='lt'", _predicate, "Compares each lane with a scalar.")
_define(SIMD, "vintlv vdintlv", "src0, src1", _pair("src0"), "Interleaves two registers, or undoes it.")
_define(SIMD, "vpack", "src, part=0", lambda a: register(_resized(_source(a), 0.5)), "Narrows into half a register.")
_define(SIMD, "vunpack", "src, part=0", lambda a: register(_resized(_source(a), 2)), "Widens half a register.")
_define(
    SIMD, "vgatherb", "base, index, mask=None", lambda a: register(a.pointee("base")), "Gathers blocks of UB.", "base:r"
)
_define(
    SIMD,
    "vgather2",
    "base, index, mask=None",
    lambda a: register(_widened(a.pointee("base"), 8)),
    "Gathers elements of UB.",
    "base:r",
)
_define(SIMD, "vscatter", "src, base, index, mask=None", _nothing, "Scatters the lanes to UB.", "base:w")
_define(
    SIMD,
    "vcvt",
    "src, target_dtype, mask=None, round='ROUND_R', sat=True, part=0, mode='MODE_ZEROING'",
    lambda a: register(a.dtype("target_dtype")),
    "Converts the lanes.",
)
_define(SIMD, "vsel", "src0, src1, mask", _first, "`src0` in the mask, and `src1` elsewhere.")
_define(SIMD, "vselr", "src, index", _source, "Picks lanes by number.")
_define(SIMD, "mem_bar", "mem_type", _nothing, "Orders the loads and stores of a vector function.")


@SIMD.common
def pair_get(context: Context, pair: object, index: int) -> object:
    """One of the two results of an operation."""
    if not isinstance(pair, tuple) or index not in (0, 1):
        raise Refusal("`T.simd.pair_get` of anything but a pair is not understood")
    return pair[index]


@SIMD.common
def alloc_var(context: Context, dtype: DType) -> Buffer:
    """A register that can be assigned in a loop or under a branch."""
    return allocate(context, (ONE,), register(dtype), Scope.VAR)


@SIMD.common
def alloc_local(context: Context, shape: Shape, dtype: DType) -> Buffer:
    """An array of registers."""
    return allocate(context, shape, register(dtype), Scope.LOCAL)


@SIMD.common
def make_ubuf_ptr(context: Context, buf_access: object, dtype: DType) -> Buffer:
    """A variable that holds an address in UB, for loads and stores that advance it."""
    start = to_argument(buf_access, Parameter(context, "T.simd.make_ubuf_ptr", "buf_access"), "rw")
    cell = allocate(context, (ONE,), HANDLE, Scope.VAR)
    context.emit(Store(context.origin, cell, (ZERO,), start))
    context.kernel.notes[cell] = dtype
    return cell


def _sized(element: Callable[[Arguments], DType]) -> Result:
    return lambda a: element(a).with_lanes(a.number("size"))


def _gathered(a: Arguments) -> DType:
    offsets = a.expr("offsets").dtype
    return (_widened(a.pointee("source"), 8) if offsets.bits == 16 else a.pointee("source")).with_lanes(offsets.lanes)


def _reinterpreted(a: Arguments) -> DType:
    source, target = _value(a), a.dtype("to_dtype")
    return target.with_lanes(source.lanes * source.bits // target.bits)


def _zipped(key: str, factor: float) -> Callable[[Arguments], DType]:
    def result(a: Arguments) -> DType:
        source = a.expr(key).dtype
        return (a.dtype("to_dtype") if a.values.get("to_dtype") else _resized(source, factor)).with_lanes(source.lanes)

    return result


_END = "*, pmode=None, loc=None, ip=None"
_PLACE = "loc=None, ip=None"
_STRIDES = f"stride=None, block_stride=None, group=None, {_PLACE}"
_value, _left = _like("source"), _like("lhs")

_define(
    VMI,
    "vload",
    f"source, offset=None, *, size, {_STRIDES}",
    _sized(lambda a: a.pointee("source")),
    "Loads `size` lanes from UB.",
    "source:r",
)
_define(
    VMI,
    "vstore",
    f"values, destination, offset=None, mask=None, *, {_STRIDES}",
    _nothing,
    "Stores the lanes to UB.",
    "destination:w",
)
_define(VMI, "vci", f"base, *, size, order=None, {_PLACE}", _sized(_like("base")), "Counts from `base`.")
_define(VMI, "vbrc", f"value, *, size, group=None, {_PLACE}", _sized(_like("value")), "A value in every lane.")
_define(
    VMI,
    "create_mask",
    f"active_lanes, *, size, group=None, {_PLACE}",
    _sized(lambda _: BOOL),
    "A mask of the first lanes.",
)
_define(VMI, "vadd vsub vmul vmax vmin vand vor vxor vshl vshr", f"lhs, rhs, mask=None, {_END}", _left, _LANES)
_define(VMI, "vdiv", f"lhs, rhs, mask=None, {_END}, precision=None", _left, _LANES)
_define(VMI, "vabs vneg vrelu vexp vln vsqrt vnot", f"source, mask=None, {_END}", _value, _LANES)
_define(VMI, "vadds vmuls vmaxs vmins vshls vshrs", f"source, scalar, mask, {_END}", _value, _LANES)
_define(VMI, "vcmp", f"lhs, rhs, seed, cmp, {_END}", _like("seed"), "Compares lane by lane.")
_define(VMI, "vcmps", f"source, scalar, seed, cmp, {_END}", _like("seed"), "Compares each lane with a scalar.")
_define(VMI, "vsel", f"mask, true_value, false_value, {_END}", _like("true_value"), "Chooses lane by lane.")
_define(VMI, "vselr", f"source, index, *, {_PLACE}", _value, "Picks lanes by number.")
_define(
    VMI,
    "vcadd vcmax vcmin",
    f"source, mask, {_END}, group=None, reassoc=None",
    lambda a: _value(a).with_lanes(a.number("group", 1)),
    "Reduces the lanes, or each group of them.",
)
_define(
    VMI,
    "vcvt",
    f"source, to_dtype=None, mask=None, {_END}, rounding=None, saturate=None",
    _zipped("source", 1),
    "Converts the lanes.",
)
_define(VMI, "vinterpret_cast", f"source, to_dtype=None, *, {_PLACE}", _reinterpreted, "The same bits as other lanes.")
_define(VMI, "vexpdif", f"x, max_value, mask, {_END}", _like("max_value"), "`exp(x - max_value)`.")
_define(VMI, "vaxpy", f"x, acc, alpha, mask, {_END}", _like("acc"), "`acc + x * alpha`.")
_define(VMI, "vlrelu", f"x, slope, mask, {_END}", _like("x"), _LANES)
_define(VMI, "vprelu", f"x, alpha, mask, {_END}", _like("x"), _LANES)
_define(VMI, "vmull", f"a, b, mask, {_END}", _pair("a"), "The low and high halves of each product.")
_define(VMI, "vmula", f"acc, lhs, rhs, mask, {_END}", _like("acc"), "`acc + lhs * rhs`.")
_define(VMI, "vdhist vchist", f"acc, source, mask, *, {_PLACE}", _like("acc"), "Adds a histogram of bytes to `acc`.")
_define(VMI, "vgather", f"source, offsets, mask, {_END}", _gathered, "Gathers elements of UB.", "source:r")
_define(
    VMI,
    "vscatter",
    f"value, destination, offsets, mask, {_END}",
    _nothing,
    "Scatters the lanes to UB.",
    "destination:w",
)
_define(VMI, "vintlv vdintlv", f"lhs, rhs, mask, {_END}", _pair("lhs"), "Interleaves two vectors, or undoes it.")
_define(
    VMI,
    "vunzip",
    f"source, to_dtype=None, *, {_PLACE}",
    lambda a: (_zipped("source", 0.5)(a),) * 2,
    "The low and high half of each lane.",
)
_define(VMI, "vzip", f"low, high, to_dtype=None, *, {_PLACE}", _zipped("low", 2), "Joins two halves into each lane.")


@VMI.common
def vreg(lanes: int, dtype_like: DType) -> DTypeName:
    """The type of a vector."""
    return DTypeName(dtype_like.with_lanes(lanes))


@VMI.common
def mask(lanes: int) -> DTypeName:
    """The type of a mask."""
    return DTypeName(BOOL.with_lanes(lanes))


def _vmi_variable(context: Context, dtype: DType, *, size: int) -> Buffer:
    """A vector that can be assigned in a loop or under a branch."""
    return allocate(context, (ONE,), dtype.with_lanes(size), Scope.VAR)


def _vmi_array(context: Context, shape: Shape, vreg_type: DType) -> Buffer:
    """An array of vectors."""
    return allocate(context, shape, vreg_type, Scope.LOCAL)


VMI.add("alloc_var", _vmi_variable, "")
VMI.add("alloc_local", _vmi_array, "")


class Registers(OnCore):
    """`T.SimdVF`."""

    def close(self, context: Context, body: Block) -> Iterable[Stmt]:
        """Drops each full mask that only plain operations took, since they have no use for it."""
        used = {
            var
            for stmt in statements(body)
            if not _defines_mask(stmt)
            for node in stmt.expressions()
            for var in node.vars
        }

        def prune(block: Block) -> Block:
            return tuple(
                map_blocks(s, prune)
                for s in block
                if not (isinstance(s, Let) and _defines_mask(s) and s.var not in used)
            )

        return super().close(context, prune(body))


def _defines_mask(stmt: Stmt) -> bool:
    return isinstance(stmt, Let) and _is_full_mask(stmt.value)
