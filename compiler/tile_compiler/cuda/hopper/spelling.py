"""The CUDA for Hopper's instructions."""

from tile_compiler.cuda.emit.expressions import Printer
from tile_compiler.cuda.emit.instructions import (
    ACCUMULATORS,
    PTX_TYPES,
    asm,
    bindings,
    pointer,
    registers,
    size_in_bytes,
    spell,
)
from tile_compiler.cuda.hopper.instructions import (
    WGMMA_DEPTH_BYTES,
    Descriptor,
    Fence,
    Pin,
    SetRegisters,
    TensorCopy,
    TransposeQuad,
    Wgmma,
)
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import cast
from tile_compiler.ir.buffers import Region
from tile_compiler.ir.dtypes import INT32
from tile_compiler.ir.expr import ZERO
from tile_compiler.ops.mbarrier import InitBarriers, MBarrier

_SWIZZLE_MODES = {128: 1, 64: 2, 32: 3}
_DESCRIPTOR_UNIT_BITS = 128
_FENCES = {"wgmma": "wgmma.fence.sync.aligned", "proxy": "fence.proxy.async.shared::cta"}

_SIGNALS = {
    "mbarrier_arrive": "mbarrier.arrive.shared::cta.b64 _, [%0]",
    "mbarrier_expect_tx": "mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [%0], %1",
    "mbarrier_arrive_expect_tx": "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1",
    "cp_async_barrier_noinc": "cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0]",
    "mbarrier_init": "mbarrier.init.shared::cta.b64 [%0], %1",
    "mbarrier_wait_parity": "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; "
    "@!done bra again; }",
}


def _signal(printer: Printer, action: str, barrier: Region, value: str | None) -> str:
    parameter, binding = (", unsigned value", ', "r"(value)') if value else ("", "")
    instruction = _SIGNALS[action] + ";" * (not _SIGNALS[action].endswith("}"))
    definition = f"""
__device__ void {action}(void* barrier{parameter}) {{
  asm volatile("{instruction}"
               :: "r"(tile::shared_address(barrier)){binding} : "memory");
}}"""
    return (
        f"{printer.prelude.helper(action, definition)}({', '.join(filter(None, (pointer(printer, barrier), value)))})"
    )


@spell.register
def _mbarrier(stmt: MBarrier, printer: Printer) -> str:
    if stmt.block is not None or stmt.action not in _SIGNALS:
        raise Refusal(f"`{stmt.name}`{' on another block' * (stmt.block is not None)} is not supported")
    return _signal(printer, stmt.action, stmt.barrier, None if stmt.value is None else printer.text(stmt.value))


@spell.register
def _init_barriers(stmt: InitBarriers, printer: Printer) -> str:
    whole = stmt.buffer.whole()
    calls = [
        _signal(printer, "mbarrier_init", whole._replace(starts=(ZERO + position,)), printer.text(count))
        for position, count in enumerate(stmt.counts)
    ]
    # The TMA unit must see the barriers too.
    body = "".join(f"  {call};\n" for call in (*calls, asm(_FENCES["proxy"])))
    return f"if (threadIdx.x + threadIdx.y + threadIdx.z == 0) {{\n{body}}}"


@spell.register
def _fence(stmt: Fence, printer: Printer) -> str:
    return asm(_FENCES[stmt.kind])


@spell.register
def _set_registers(stmt: SetRegisters, printer: Printer) -> str:
    return asm(f"setmaxnreg.{'inc' if stmt.increase else 'dec'}.sync.aligned.u32 {stmt.count}")


@spell.register
def _pin(stmt: Pin, printer: Printer) -> str:
    kind, constraint = ("float", "f") if stmt.registers.buffer.dtype.element == "float32" else ("unsigned", "r")
    definition = f"""
// Keeps the compiler from moving uses of these registers past a wgmma's start or end.
template <int N> __device__ void pin_{kind}(void* registers) {{
#pragma unroll
  for (int i = 0; i < N; ++i) asm volatile("" : "+{constraint}"((({kind}*)registers)[i]) :: "memory");
}}"""
    helper = printer.prelude.helper(f"pin_{kind}", definition)
    return f"{helper}<{size_in_bytes(stmt.registers) // 4}>({pointer(printer, stmt.registers)})"


def _descriptor(printer: Printer, matrix: Region, descriptor: Descriptor) -> str:
    """The tile's address is loop-invariant, so only an addition is left for each instruction."""
    definition = """
template <int swizzle_mode, int row_group_bytes, int panel_bytes>
__device__ unsigned long long matrix(const void* tile, unsigned offset_in_16_bytes) {
  const unsigned low = ((tile::shared_address(tile) & 0x3ffff) >> 4 | panel_bytes / 16 << 16) + offset_in_16_bytes;
  return (unsigned long long)(row_group_bytes / 16 | (unsigned)swizzle_mode << 30) << 32 | low;
}"""
    panel_bytes = descriptor.panel_bytes if descriptor.transposed else 16
    form = f"<{_SWIZZLE_MODES[descriptor.swizzle]}, {8 * descriptor.swizzle}, {panel_bytes}>"
    offset = matrix.starts[0] // (_DESCRIPTOR_UNIT_BITS // matrix.buffer.dtype.storage_bits)
    helper = printer.prelude.helper("matrix", definition)
    return f"{helper}{form}({printer.base(matrix.buffer)[0]}, {printer.text(offset)})"


@spell.register
def _wgmma(stmt: Wgmma, printer: Printer) -> str:
    a, b = (PTX_TYPES[side.buffer.dtype.element] for side in (stmt.a, stmt.b))
    c, c_type, c_constraint = ACCUMULATORS[stmt.c.buffer.dtype.element]
    bits, in_c = stmt.a.buffer.dtype.bits, size_in_bytes(stmt.c) // 4
    shape = f"m64n{stmt.columns}k{8 * WGMMA_DEPTH_BYTES // bits}"
    flips = [int(side.transposed) for side in (stmt.a_descriptor, stmt.b_descriptor) if side]
    # Floats take a sign for each factor, and 16-bit ones a transposition for each that is in shared memory.
    immediates = [1, 1] * (c != "s32") + flips * (bits == 16)
    if stmt.a_descriptor:
        in_a, a_type, a_operand, a_bindings = 1, "unsigned long long", f"%{in_c}", '"l"(a)'
        a_text = _descriptor(printer, stmt.a, stmt.a_descriptor)
    else:
        in_a, a_type, a_operand, a_bindings = 4, "const unsigned*", registers(in_c, 4), bindings("r", "a", 4)
        a_text = f"(const unsigned*){pointer(printer, stmt.a)}"
    order = "".join("nt"[flip] for flip in flips).rjust(2, "r")
    name = "_".join(("wgmma", shape, *dict.fromkeys((a, b)), c, order))
    operands = ", ".join([registers(0, in_c), a_operand, f"%{in_c + in_a}", "add", *map(str, immediates)])
    definition = f"""
__device__ __forceinline__ void {name}(void* sum, {a_type} a, unsigned long long b, int accumulate) {{
  {c_type}* c = ({c_type}*)sum;
  asm volatile("{{ .reg .pred add; setp.ne.b32 add, %{in_c + in_a + 1}, 0; "
               "wgmma.mma_async.sync.aligned.{shape}.{c}.{a}.{b} "
               "{operands}; }}"
               : {bindings("+" + c_constraint, "c", in_c)}
               : {a_bindings}, "l"(b), "r"(accumulate));
}}"""
    arguments = pointer(printer, stmt.c), a_text, _descriptor(printer, stmt.b, stmt.b_descriptor)
    return f"{printer.prelude.helper(name, definition)}({', '.join(arguments)}, {printer.text(stmt.accumulate)})"


@spell.register
def _tensor_copy(stmt: TensorCopy, printer: Printer) -> str:
    rank = len(stmt.corner)
    axes = [f"at{axis}" for axis in range(rank)]
    box = f"[%0, {registers(2, rank)}]"
    load = f"shared::cluster.global.mbarrier::complete_tx::bytes [%1], {box}, [%{2 + rank}]"
    instruction = (
        f"cp.async.bulk.tensor.{rank}d.{load if stmt.barrier else f'global.shared::cta.bulk_group {box}, [%1]'}"
    )
    parameters = ["const tile::tensor_map& tensor", "void* tile", *(f"int {axis}" for axis in axes)]
    # PTX lists the innermost axis first.
    inputs = ['"l"(&tensor)', '"r"(tile::shared_address(tile))', *(f'"r"({axis})' for axis in reversed(axes))]
    corner = (printer.text(cast(at, INT32)) for at in stmt.corner)
    arguments = [printer.text(stmt.handle), pointer(printer, stmt.tile), *corner]
    if stmt.barrier:
        parameters.append("void* barrier")
        inputs.append('"r"(tile::shared_address(barrier))')
        arguments.append(pointer(printer, stmt.barrier))
    name = f"tma_{'load' if stmt.barrier else 'store'}_{rank}d"
    definition = f"""
__device__ void {name}({", ".join(parameters)}) {{
  asm volatile("{instruction};"
               :: {", ".join(inputs)} : "memory");
}}"""
    return f"{printer.prelude.helper(name, definition)}({', '.join(arguments)})"


@spell.register
def _transpose_quad(stmt: TransposeQuad, printer: Printer) -> str:
    definition = """
// Word j of lane i becomes word i of lane j, within each four lanes.
__device__ __forceinline__ void transpose_quad(void* words) {
  unsigned* w = (unsigned*)words;
#pragma unroll
  for (int bit = 1; bit <= 2; bit *= 2) {
    const bool upper = threadIdx.x & bit;
#pragma unroll
    for (int low = 0; low <= 3 - bit; low += 3 - bit) {
      const unsigned got = __shfl_xor_sync(0xffffffffu, upper ? w[low] : w[low + bit], bit);
      w[low] = upper ? got : w[low];
      w[low + bit] = upper ? w[low + bit] : got;
    }
  }
}"""
    return f"{printer.prelude.helper('transpose_quad', definition)}({pointer(printer, stmt.words)})"
