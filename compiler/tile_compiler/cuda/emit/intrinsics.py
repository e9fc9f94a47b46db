"""The CUDA for each name in `ops.scalars`."""

import re
from collections.abc import Callable

from tile_compiler.c_text import BITS, CHOICE, COMPARE, OR, PRIMARY, UNARY, Piece
from tile_compiler.cuda.emit.expressions import INTRINSICS, WORDS, Intrinsic, Printer, is_narrow
from tile_compiler.cuda.lanes import PAIRED, lane_of
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import binary, cast
from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.dtypes import FLOAT32, FLOAT64, INT32, UINT32, UINT64, DType
from tile_compiler.ir.expr import TRUE, Address, Call, Const, Expr, Load, Text, Var, constant
from tile_compiler.ops.combine import Combiner, combine
from tile_compiler.ops.scalars import scalar_call
from tile_compiler.targets import WARP

_MATH = """floor ceil trunc nearbyint exp exp2 exp10 log log2 log10 log1p sqrt rsqrt erf sin cos tan asin acos atan
    sinh cosh tanh asinh acosh atanh pow fmod atan2 hypot copysign nextafter ldexp fma"""
_LIBM = {name: name for name in _MATH.split()} | {"round": "nearbyint", "round_ties_away_from_zero": "round"}
_FAST = ("exp", "exp10", "log", "log2", "log10", "sin", "cos", "tan")
_APPROXIMATE = ("exp", "exp2", "log", "log2", "sqrt", "rsqrt", "tanh", "fast_rcp")
"""Under fast math, these have a helper."""
_IEEE = {"add": "add", "sub": "sub", "mul": "mul", "fdiv": "div", "frcp": "rcp", "fsqrt": "sqrt", "fmaf": "maf"}
_FUNCTIONS = (*_LIBM.values(), "abs", "fabs", "fmin", "fmax", "isnan", "isinf", "isfinite")

CALLED = frozenset({*_FUNCTIONS, *(f"{name}f" for name in _FUNCTIONS), "llabs"}) | {
    f"atomic{kind}" for kind in ("Add", "Max", "Min", "Or")
}
"""The plain names that generated code calls, which no variable may hide."""

_EXTERN_NAME = re.compile(r"[A-Za-z_:][\w:]*(<[\w:<>, *+-]*>)?", re.ASCII)
_CUDA_FUNCTION = re.compile(
    r"__(?!tl_|pack_)\w+|atomic[A-Z]\w+|printf|mem(set|cpy)|min|max|clock(64)?|make_u?(int|float)[234]"
)


def _spells(*names: str) -> Callable[[Intrinsic], Intrinsic]:
    def register(function: Intrinsic) -> Intrinsic:
        INTRINSICS.update(dict.fromkeys(names, function))
        return function

    return register


def _word(node: Expr) -> str:
    assert isinstance(node, Text)
    return node.value


def _in_float32(printer: Printer, node: Call) -> Piece:
    operands = [cast(part, FLOAT32) if part.dtype == node.operands[0].dtype else part for part in node.operands]
    return printer.piece(cast(scalar_call(node.name, operands), node.dtype))


@_spells(*_LIBM, *(f"__{name}" for name in _FAST), "fast_rcp", "sigmoid", "ieee_frsqrt")
def _math(printer: Printer, node: Call) -> Piece:
    name, dtype = node.name.removeprefix("__"), node.dtype
    if dtype.bits < 32 or not dtype.is_float:
        if name in ("floor", "ceil", "trunc", "round", "nearbyint") and not dtype.is_float:
            return printer.piece(node.operands[0])
        return _in_float32(printer, node)
    if name == "sigmoid":
        one, exp = cast(1, dtype), scalar_call("exp", [scalar_call("neg", node.operands)])
        return printer.piece(binary("div", one, binary("add", one, exp)))
    if name == "ieee_frsqrt":
        return printer.call("__frsqrt_rn", node.operands)
    if dtype != FLOAT64 and (printer.fast_math or node.name not in _LIBM):
        if name in _APPROXIMATE and (printer.fast_math or name not in _FAST):
            return printer.call(printer.prelude.helper(f"fast_{name.removeprefix('fast_')}"), node.operands)
        if name in (*_FAST, "pow"):
            return printer.call(f"__{name}f", node.operands)
    if name == "fast_rcp":
        return printer.piece(binary("div", 1.0, *node.operands))
    operands = node.operands if name == "ldexp" else [cast(operand, dtype) for operand in node.operands]
    return printer.call(_LIBM[name] + "f" * (dtype != FLOAT64), operands)


@_spells(*(f"ieee_{name}" for name in _IEEE), "fmul")
def _rounded(printer: Printer, node: Call) -> Piece:
    if is_narrow(node.dtype):
        return _in_float32(printer, node)
    if node.name == "fmul":
        operands, name, rounding = node.operands, "mul", "rn"
    else:
        operands, name, rounding = node.operands[:-1], _IEEE[node.name[5:]], _word(node.operands[-1])
    if rounding not in ("rn", "rz", "ru", "rd"):
        raise Refusal(f"`T.{node.name}` has no rounding mode {rounding!r}")
    function = f"f{name}" if node.dtype != FLOAT64 else "fma" if name == "maf" else f"d{name}"
    return printer.call(f"__{function}_{rounding}", operands)


@_spells("neg", "bitnot", "abs")
def _sign(printer: Printer, node: Call) -> Piece:
    (value,), dtype = node.operands, node.dtype
    if dtype.is_float and dtype.bits < 16:
        return _in_float32(printer, node)
    if node.name != "abs":
        symbol = "-" if node.name == "neg" else "!" if dtype.kind == "bool" else "~"
        piece = symbol + printer.exact(value, PRIMARY), UNARY
    elif dtype.is_float:
        piece = printer.call({16: "__habs", 32: "fabsf", 64: "fabs"}[dtype.bits], [value])
    else:
        piece = printer.call("llabs" if dtype.bits > 32 else "abs", [value]) if value.lo < 0 else printer.piece(value)
    return printer.convert(piece, dtype) if dtype.is_integer and dtype.bits < 32 else piece


@_spells("isnan", "isinf", "isfinite")
def _classify(printer: Printer, node: Call) -> Piece:
    (value,) = node.operands
    return printer.call(node.name, [value if value.dtype == FLOAT64 else cast(value, FLOAT32)])


@_spells("clamp_symmetric")
def _clamp(printer: Printer, node: Call) -> Piece:
    if is_narrow(node.dtype):
        return _in_float32(printer, node)
    return printer.call(printer.prelude.helper("clamp_symmetric"), node.operands)


@_spells("pow_of_int")
def _power(printer: Printer, node: Call) -> Piece:
    if node.dtype.is_float and node.dtype.bits < 16:
        return _in_float32(printer, node)
    return printer.call(printer.prelude.helper("power"), node.operands)


@_spells("popcount", "clz", "__ffs")
def _count_bits(printer: Printer, node: Call) -> Piece:
    (value,) = node.operands
    bits = value.dtype.bits
    if bits < 32:
        value = binary("bitand", cast(value, UINT32), cast((1 << bits) - 1, UINT32))
    text, level = printer.call(
        {"popcount": "__popc", "clz": "__clz"}.get(node.name, "__ffs") + "ll" * (bits > 32), [value]
    )
    piece = (f"({text} - {32 - bits})" if node.name == "clz" and bits < 32 else text), level
    return piece if node.dtype == INT32 else printer.convert(piece, node.dtype)


@_spells("__fns", "syncthreads_count", "syncthreads_and", "syncthreads_or")
def _builtin(printer: Printer, node: Call) -> Piece:
    return printer.call("__" + node.name.removeprefix("__"), node.operands)


@_spells("reinterpret")
def _reinterpret(printer: Printer, node: Call) -> Piece:
    (value,), dtype = node.operands, node.dtype
    plain = {FLOAT32: "float", INT32: "int", UINT32: "uint"}
    if dtype.lanes == value.dtype.lanes == 1 and dtype.is_integer and value.dtype.is_integer:
        return printer.convert(printer.piece(value), dtype)
    if dtype in plain and value.dtype in plain and dtype != value.dtype:
        return printer.call(f"__{plain[value.dtype]}_as_{plain[dtype]}", [value])
    piece = printer.bit_cast(printer.exact(value), printer.type_name(dtype)), PRIMARY
    return printer.convert(piece, dtype) if dtype.is_integer and dtype.storage_bits < 8 else piece


@_spells("cast")
def _rounding_cast(printer: Printer, node: Call) -> Piece:
    value, rounding, saturate = node.operands[0], _word(node.operands[1]), constant(node.operands[2])
    element = node.dtype.element
    if element == "tfloat32" and rounding == "rn" and printer.target.sm >= (100 if saturate else 90):
        name, modifier = ("round_tf32_finite", ".satfinite") if saturate else ("round_tf32", "")
        body = f'  unsigned bits;\n  asm("cvt.rn{modifier}.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));\n'
        definition = f"__device__ float {name}(float x) {{\n{body}  return __uint_as_float(bits);\n}}"
        return printer.call(printer.prelude.helper(name, definition), [cast(value, FLOAT32)])
    if rounding:
        raise Refusal(f"`T.cast` to {node.dtype} with `round={rounding!r}` is not supported on {printer.target.name}")
    # TileLang's narrow floats saturate whatever `sat` says.
    return printer.piece(cast(value, node.dtype))


@_spells("extract_lane")
def _extract(printer: Printer, node: Call) -> Piece:
    vector, lane = node.operands
    if node.dtype.bits >= 8:
        return f"{printer.text(vector, PRIMARY)}.lane[{printer.text(lane)}]", PRIMARY
    if not isinstance(vector, Var | Load) or node.dtype.bits != 4:
        raise Refusal(f"arithmetic on `{vector.dtype}` is not supported")
    return printer.from_nibble(f"&{printer.text(vector, UNARY)}", lane, node.dtype)


@_spells(*PAIRED)
def _paired(printer: Printer, node: Call) -> Piece:
    name, dtype = node.name[:-1], node.dtype
    if dtype.bits == 16 and dtype.lanes == 2:
        pair = "half2" if dtype.element == "float16" else "__nv_bfloat162"
        operands = ", ".join(printer.bit_cast(printer.text(operand), pair) for operand in node.operands)
        return printer.bit_cast(f"__h{node.name}({operands})", printer.type_name(dtype)), PRIMARY

    def compute(parts: list[Expr]) -> Expr:
        match name:
            case "add" | "sub" | "mul" | "max" | "min":
                return binary(name, *parts)
        return scalar_call(name, parts)

    lanes = [compute([lane_of(operand, lane) for operand in node.operands]) for lane in range(dtype.lanes)]
    return printer.piece(scalar_call("make_vector", lanes, dtype) if len(lanes) > 1 else lanes[0])


# Warps


def lane_mask(printer: Printer, mask: Expr) -> str:
    return f"{mask.lo & 0xFFFFFFFF:#x}u" if isinstance(mask, Const) else printer.text(cast(mask, UINT32))


@_spells("shfl_sync", "shfl_xor", "shfl_up", "shfl_down")
def _shuffle(printer: Printer, node: Call) -> Piece:
    value, lane, width, mask = node.operands
    if value.dtype.bits < (16 if value.dtype.is_float else 32):
        wide = cast(value, FLOAT32 if value.dtype.is_float else INT32)
        return printer.piece(cast(scalar_call(node.name, (wide, lane, width, mask)), node.dtype))
    operands = [printer.exact(operand) for operand in (value, lane, width)[: 2 if constant(width) == WARP else 3]]
    return f"__{node.name.removesuffix('_sync')}_sync({lane_mask(printer, mask)}, {', '.join(operands)})", PRIMARY


@_spells("any_sync", "all_sync", "ballot_sync", "match_any_sync", "match_all_sync")
def _vote(printer: Printer, node: Call) -> Piece:
    value, mask = node.operands
    function = printer.prelude.helper("match_all") if node.name == "match_all_sync" else f"__{node.name}"
    piece = f"{function}({lane_mask(printer, mask)}, {printer.exact(value)})", PRIMARY
    return printer.convert(piece, UINT64) if node.dtype == UINT64 else piece


@_spells("activemask")
def _active(printer: Printer, node: Call) -> Piece:
    return printer.convert(("__activemask()", PRIMARY), node.dtype)


@_spells("shuffle_elect")
def _elect(printer: Printer, node: Call) -> Piece:
    extent = constant(node.operands[0])
    if extent is None:
        raise Refusal("`T.shuffle_elect` needs a constant extent")
    return f"threadIdx.x{f' % {-(-extent // WARP) * WARP}' if extent else ''} == 0", COMPARE


@_spells("block_rank_in_cluster")
def _rank(printer: Printer, node: Call) -> Piece:
    return "0", PRIMARY  # A launch with clusters is refused, and any other block is a cluster of one.


def _combiner(printer: Printer, how: Combiner, dtype: DType) -> str:
    with printer.names.scope():
        a, b = Var("a", dtype), Var("b", dtype)
        parameters = ", ".join(f"{printer.type_name(dtype)} {printer.names.declare(var)}" for var in (a, b))
        return f"[]({parameters}) {{ return {printer.exact(combine(how, a, b))}; }}"


_WARP_REDUCTIONS: dict[str, Combiner] = {f"warp_reduce_{how}": how for how in ("sum", "max", "min", "bitand", "bitor")}


@_spells(*_WARP_REDUCTIONS)
def _warp_reduce(printer: Printer, node: Call) -> Piece:
    if node.dtype.is_float and node.dtype.bits < 16:
        return _in_float32(printer, node)
    how = _WARP_REDUCTIONS[node.name]
    if node.dtype in (INT32, UINT32):
        operation = "add" if how == "sum" else how.removeprefix("bit")
        piece = f"__reduce_{operation}_sync(0xffffffffu, {printer.exact(node.operands[0])})", PRIMARY
        return printer.convert(piece, node.dtype) if how.startswith("bit") else piece
    combiner = _combiner(printer, how, node.dtype)
    return f"{printer.prelude.helper('warp_reduce')}({printer.exact(node.operands[0])}, {combiner})", PRIMARY


# Memory


def ordered(printer: Printer, access: str, order: str) -> str:
    """Fences on both sides give every order."""
    return access if order == "relaxed" else f"{printer.prelude.helper('fenced')}([&] {{ return {access}; }})"


def atomic(printer: Printer, kind: str, address: Address, value: Expr) -> str:
    """An expression for the value that was there before."""
    dtype, at, operand = value.dtype, printer.text(address), printer.exact(value)
    name = printer.type_name(dtype)
    if dtype.storage_bits < 8:
        raise Refusal(f"atomics on `{dtype}` are not supported")
    if dtype.lanes > 1:
        pair = {"float16": "half2", "bfloat16": "__nv_bfloat162"}.get(dtype.element, f"float{dtype.lanes}")
        return printer.bit_cast(f"atomicAdd(({pair}*){at}, {printer.bit_cast(operand, pair)})", name)
    if dtype.bits == 64 and dtype.kind == "int" and kind in ("add", "or"):
        return f"({name})atomic{kind.title()}((unsigned long long*){at}, (unsigned long long)({operand}))"
    if (dtype.is_integer and dtype.bits >= 32) or (kind == "add" and dtype.is_float and dtype.bits >= 16):
        return f"atomic{kind.title()}({at}, {operand})"
    how: dict[str, Combiner] = {"add": "sum", "max": "max", "min": "min", "or": "bitor"}
    word = "unsigned long long" if dtype.bits > 32 else "unsigned"
    return f"{printer.prelude.helper('atomic_update')}<{word}>({at}, {operand}, {_combiner(printer, how[kind], dtype)})"


def volatile_word(dtype: DType) -> str:
    return "unsigned long long" if dtype.storage_bits == 64 else WORDS[max(8, dtype.storage_bits)]


@_spells("atomic_add", "atomic_max", "atomic_min")
def _atomic(printer: Printer, node: Call) -> Piece:
    address, value, order = node.operands
    assert isinstance(address, Address)
    access = atomic(printer, node.name.removeprefix("atomic_"), address, cast(value, node.dtype))
    return ordered(printer, access, _word(order)), UNARY


@_spells("atomic_load")
def _atomic_load(printer: Printer, node: Call) -> Piece:
    address, order = node.operands
    bits = f"*(const volatile {volatile_word(node.dtype)}*){printer.text(address, UNARY)}"
    return ordered(printer, printer.bit_cast(bits, printer.type_name(node.dtype)), _word(order)), PRIMARY


@_spells("any_of", "all_of")
def _any(printer: Printer, node: Call) -> Piece:
    count, _ = printer.call(printer.prelude.helper("count_set"), node.operands)
    return f"{count} > 0" if node.name == "any_of" else f"{count} == {printer.text(node.operands[1], UNARY)}", COMPARE


@_spells("load_words")
def _load_words(printer: Printer, node: Call) -> Piece:
    (address, predicate), name = node.operands, printer.type_name(node.dtype)
    load = f"*(const {name}*){printer.text(address, UNARY)}"
    if predicate is TRUE:
        return load, UNARY
    return f"{printer.text(predicate, OR)} ? {load} : {printer.text(Const(0, node.dtype), BITS)}", CHOICE


def generator_state(printer: Printer) -> str:
    printer.state["rng"] = printer.prelude.helper("philox")
    return "rng"


@_spells("rng_rand", "rng_rand_float")
def _random(printer: Printer, node: Call) -> Piece:
    if node.operands and node.dtype != FLOAT32:
        raise Refusal(f"random {node.dtype} values are not supported")
    return f"{generator_state(printer)}.{_word(node.operands[0]) if node.operands else 'bits'}()", PRIMARY


@_spells("call_extern", "call_pure_extern")
def _extern(printer: Printer, node: Call) -> Piece:
    function, operands = _word(node.operands[0]), node.operands[1:]
    if not _EXTERN_NAME.fullmatch(function):
        raise Refusal(f"{function!r} is not the name of a C++ function")
    if not (printer.prelude.imported.declares(function) or _CUDA_FUNCTION.fullmatch(function) or function in CALLED):
        raise Refusal(f"`{function}` is not a CUDA function, and no imported source defines it")
    # The tensor's own pointer is `const` if nothing writes through it, but the function's parameter may not be.
    arguments = [
        f"({printer.type_name(part.buffer.dtype)}*){printer.text(part, UNARY)}"
        if isinstance(part, Address) and part.access == "r" and part.buffer.scope is Scope.GLOBAL
        else printer.exact(part)
        for part in operands
    ]
    return f"{function}({', '.join(arguments)})", PRIMARY


@_spells("call_intrin")
def _other(printer: Printer, node: Call) -> Piece:
    raise Refusal(f"`T.{_word(node.operands[0]).rpartition('.')[2]}` is not supported")
