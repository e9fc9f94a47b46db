"""The CUDA statement for each instruction. Register another with `@spell.register`."""

from collections.abc import Callable
from functools import singledispatch

from tile_compiler.c_text import UNARY, string
from tile_compiler.cuda.emit.expressions import Printer
from tile_compiler.cuda.emit.intrinsics import atomic, generator_state, lane_mask, ordered, volatile_word
from tile_compiler.cuda.instructions import AsyncCopy, LoadMatrix, Mma, Report, StoreMatrix
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import cast, negate
from tile_compiler.ir.buffers import Region
from tile_compiler.ir.dtypes import FLOAT64, INT64, UINT64
from tile_compiler.ir.expr import TRUE, Address, Expr, Text, constant
from tile_compiler.ir.statements import Evaluate, Jump, Op, Stmt, Store
from tile_compiler.ops.async_group import CommitGroup, WaitGroup
from tile_compiler.ops.atomic import Atomic
from tile_compiler.ops.barrier import Barrier
from tile_compiler.ops.debug import Assert
from tile_compiler.ops.intrinsic import Intrinsic

PTX_TYPES = {
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "tf32",
    "tfloat32": "tf32",
    "float8_e4m3": "e4m3",
    "float8_e4m3fn": "e4m3",
    "float8_e5m2": "e5m2",
    "int8": "s8",
    "uint8": "u8",
    "int4": "s4",
    "uint4": "u4",
}
"""Of a tensor core's factors."""
ACCUMULATORS = {
    "float32": ("f32", "float", "f"),
    "float16": ("f16", "unsigned", "r"),
    "int32": ("s32", "int", "r"),
}
"""PTX's name, and the C++ type and `asm` constraint of a register."""

_GROUPS = {
    "cp_async": "cp.async.{}_group",
    "tma_store": "cp.async.bulk.{}_group",
    "wgmma": "wgmma.{}_group.sync.aligned",
}


@singledispatch
def spell(stmt: Stmt, printer: Printer) -> str:
    """Without the closing semicolon."""
    raise Refusal(f"`{stmt.name if isinstance(stmt, Op) else type(stmt).__name__}` is not supported")


def pointer(printer: Printer, region: Region) -> str:
    printer.punned.add(region.buffer.storage)
    return f"&{printer.element(region.buffer, region.starts[0])}"


def size_in_bytes(region: Region) -> int:
    return region.buffer.dtype.bytes_for(region.size.lo)


def asm(instruction: str, inputs: str = "") -> str:
    """An instruction that has no result, and orders the memory accesses around it."""
    return (
        f'asm volatile("{instruction};" :: {inputs} : "memory")'
        if inputs
        else f'asm volatile("{instruction};" ::: "memory")'
    )


def registers(first: int, count: int) -> str:
    return "{" + ", ".join(f"%{first + number}" for number in range(count)) + "}"


def bindings(constraint: str, array: str, count: int) -> str:
    return ", ".join(f'"{constraint}"({array}[{number}])' for number in range(count))


@spell.register
def _store(stmt: Store, printer: Printer) -> str:
    return printer.store(stmt.buffer, stmt.indices[0], stmt.value)


@spell.register
def _evaluate(stmt: Evaluate, printer: Printer) -> str:
    return printer.text(stmt.value)


@spell.register
def _jump(stmt: Jump, printer: Printer) -> str:
    return stmt.kind


@spell.register
def _barrier(stmt: Barrier, printer: Printer) -> str:
    if stmt.group == "warp":
        return f"__syncwarp({'' if stmt.mask is None else lane_mask(printer, stmt.mask)})"
    if stmt.group == "grid":
        return f"{printer.prelude.helper('sync_grid')}()"
    if stmt.group == "cluster":
        raise Refusal(f"`{stmt.name}` is not supported")
    if stmt.id is None:
        return "__syncthreads()"
    operands = [part for part in (stmt.id, stmt.count) if part is not None]
    action = "bar.sync" if stmt.waits else "bar.arrive"
    if all(constant(part) is not None for part in operands):
        return asm(f"{action} {', '.join(str(part.lo) for part in operands)}")
    return asm(f"{action} {registers(0, len(operands))[1:-1]}", ", ".join(f'"r"({printer.exact(p)})' for p in operands))


@spell.register
def _commit(stmt: CommitGroup, printer: Printer) -> str:
    return asm(_GROUPS[stmt.unit].format("commit"))


@spell.register
def _wait(stmt: WaitGroup, printer: Printer) -> str:
    # The count is an immediate. Where it is known only at run time, waiting for more is always right.
    return asm(f"{_GROUPS[stmt.unit].format('wait')}{'.read' * (stmt.unit == 'tma_store')} {max(0, stmt.pending.lo)}")


@spell.register
def _async_copy(stmt: AsyncCopy, printer: Printer) -> str:
    size, masked = size_in_bytes(stmt.destination), stmt.valid is not TRUE
    name = f"cp_async_{size}" + "_or_zero" * masked
    valid, read, binding = (", bool valid", ", %2", f', "r"(valid ? {size} : 0)') if masked else ("", "", "")
    definition = f"""
__device__ void {name}(void* to, const void* from{valid}) {{
  asm volatile("cp.async.{"cg" if size == 16 else "ca"}.shared.global.L2::128B [%0], [%1], {size}{read};"
               :: "r"(tile::shared_address(to)), "l"(from){binding} : "memory");
}}"""
    operands = [pointer(printer, stmt.destination), pointer(printer, stmt.source), printer.text(stmt.valid)]
    return f"{printer.prelude.helper(name, definition)}({', '.join(operands[: 2 + masked])})"


@spell.register
def _load_matrix(stmt: LoadMatrix, printer: Printer) -> str:
    count = size_in_bytes(stmt.destination) // 4
    form = f"x{count}" + ".trans" * stmt.transposed
    name = f"ldmatrix_{form.replace('.', '_')}"
    definition = f"""
__device__ void {name}(void* to, const void* row) {{
  unsigned* r = (unsigned*)to;
  asm volatile("ldmatrix.sync.aligned.m8n8.{form}.shared.b16 {registers(0, count)}, [%{count}];"
               : {bindings("=r", "r", count)} : "r"(tile::shared_address(row)) : "memory");
}}"""
    helper = printer.prelude.helper(name, definition)
    return f"{helper}({pointer(printer, stmt.destination)}, {pointer(printer, stmt.source)})"


@spell.register
def _store_matrix(stmt: StoreMatrix, printer: Printer) -> str:
    count = size_in_bytes(stmt.source) // 4
    form = f"x{count}" + ".trans" * stmt.transposed
    name = f"stmatrix_{form.replace('.', '_')}"
    definition = f"""
__device__ void {name}(void* row, const void* from) {{
  const unsigned* r = (const unsigned*)from;
  asm volatile("stmatrix.sync.aligned.m8n8.{form}.shared.b16 [%0], {registers(1, count)};"
               :: "r"(tile::shared_address(row)), {bindings("r", "r", count)} : "memory");
}}"""
    helper = printer.prelude.helper(name, definition)
    return f"{helper}({pointer(printer, stmt.destination)}, {pointer(printer, stmt.source)})"


@spell.register
def _mma(stmt: Mma, printer: Printer) -> str:
    a, b = (PTX_TYPES[side.buffer.dtype.element] for side in (stmt.a, stmt.b))
    c, c_type, c_constraint = ACCUMULATORS[stmt.c.buffer.dtype.element]
    in_c, in_a, in_b = (size_in_bytes(side) // 4 for side in (stmt.c, stmt.a, stmt.b))
    shape = f"m16n8k{2 * stmt.a.size.lo}"
    name = "_".join(("mma", shape, *dict.fromkeys((a, b)), c))
    operands = registers(0, in_c), registers(in_c, in_a), registers(in_c + in_a, in_b), registers(0, in_c)
    definition = f"""
__device__ void {name}(void* sum, const void* left, const void* right) {{
  {c_type}* c = ({c_type}*)sum;
  const unsigned *a = (const unsigned*)left, *b = (const unsigned*)right;
  asm volatile("mma.sync.aligned.{shape}.row.col.{c}.{a}.{b}.{c} "
               "{", ".join(operands)};"
               : {bindings("+" + c_constraint, "c", in_c)}
               : {bindings("r", "a", in_a)}, {bindings("r", "b", in_b)});
}}"""
    pointers = ", ".join(pointer(printer, side) for side in (stmt.c, stmt.a, stmt.b))
    return f"{printer.prelude.helper(name, definition)}({pointers})"


@spell.register
def _atomic(stmt: Atomic, printer: Printer) -> str:
    address = Address(stmt.buffer, stmt.indices)
    if stmt.kind != "store":
        return ordered(printer, atomic(printer, stmt.kind, address, stmt.value), stmt.order)
    word = volatile_word(stmt.value.dtype)
    store = f"*(volatile {word}*){printer.text(address, UNARY)} = {printer.bit_cast(printer.exact(stmt.value), word)}"
    return store if stmt.order == "relaxed" else f"__threadfence(); {store}"


@spell.register
def _assert(stmt: Assert, printer: Printer) -> str:
    message = string(stmt.message or f"line {stmt.origin.span.line}")
    failed = printer.text(negate(stmt.condition))
    return f'if ({failed}) printf("Device assert failed: %s\\n", {message}), __trap()'


@spell.register
def _report(stmt: Report, printer: Printer) -> str:
    pattern = "msg='%s' BlockIdx=(%d, %d, %d), ThreadIdx=(%d, %d, %d)"
    operands = [string(stmt.message), *(f"{place}Idx.{axis}" for place in ("block", "thread") for axis in "xyz")]
    if stmt.value is not None:
        dtype = stmt.value.dtype
        pattern += ": "
        if stmt.element is not None:
            pattern += "buffer=%s, index=%lld, "
            operands += [string(stmt.buffer), printer.text(cast(stmt.element, INT64))]
        wide, code = (FLOAT64, "f") if dtype.is_float else (INT64, "lld") if dtype.kind == "int" else (UINT64, "llu")
        pattern += f"dtype={dtype} value=%{code}"
        operands.append(printer.text(cast(stmt.value, wide)))
    return f'printf("{pattern}\\n", {", ".join(operands)})'


def _dot_product(printer: Printer, a: Expr, b: Expr, total: Expr) -> str:
    left, right, at = (printer.text(address, UNARY) for address in (a, b, total))
    return f"*(int*){at} = __dp4a(*(const int*){left}, *(const int*){right}, *(const int*){at})"


def _store_words(printer: Printer, address: Expr, value: Expr, wanted: Expr) -> str:
    store = f"*({printer.type_name(value.dtype)}*){printer.text(address, UNARY)} = {printer.text(value)}"
    return store if wanted is TRUE else f"if ({printer.text(wanted)}) {store}"


def _seed(printer: Printer, seed: Expr, sequence: Expr, offset: Expr, generator: Expr) -> str:
    if not (isinstance(generator, Text) and "Philox" in generator.value):
        raise Refusal("of the random number generators, only Philox is supported")
    operands = [cast(part, UINT64) for part in (seed, sequence, offset)]
    return printer.call(f"{generator_state(printer)}.seed", operands)[0]


def _dependent_launch(action: str) -> Callable[[Printer], str]:
    def spelling(printer: Printer) -> str:
        if printer.target.sm < 90:
            raise Refusal(f"{printer.target.name} has no dependent launch")
        return asm(f"griddepcontrol.{action}")

    return spelling


CALLS: dict[str, Callable[..., str]] = {
    "dp4a": _dot_product,
    "rng_init": _seed,
    "pdl_sync": _dependent_launch("wait"),
    "pdl_trigger": _dependent_launch("launch_dependents"),
    **{f"st{memory}{bits}": _store_words for memory in "gs" for bits in (32, 64, 128, 256)},
}
"""Each `Intrinsic` that stays as it is in thread-level code, from the printer and its arguments."""


@spell.register
def _intrinsic(stmt: Intrinsic, printer: Printer) -> str:
    return CALLS[stmt.function](printer, *stmt.arguments)
