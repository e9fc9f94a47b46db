"""What CUDA's copy instructions can move. A plain `T.copy` falls back to loads and stores; these forms do not."""

from tile_compiler.findings import Mistake
from tile_compiler.ir.buffers import Region, Scope
from tile_compiler.ir.expr import Expr, constant
from tile_compiler.ops.atomic import AtomicTile
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.operands import located, quoted, same_dtype

_TMA_BYTES = 16
_UNPACKING = ("float4_e2m1fn", "float4_e2m1_unpacked")
_SIGNALLED = ("barrier", "tl.ws_op_id")
"""Annotations that give a load its barrier, or a place in a schedule that does."""
_TMA_SUMS = ("float16", "bfloat16", "float32", "int32", "uint32", "uint64")


def check_copy(copy: Copy) -> None:
    preferred = copy.options.get("prefer_instruction")
    name = f'`prefer_instruction="{preferred}"`' if preferred else f"`{copy.name}`"
    src, dst = copy.src.buffer, copy.dst.buffer
    if copy.kind == "async_copy" or preferred == "cp_async":
        _check_async(name, copy)
    elif copy.kind == "tma_copy" or preferred == "tma":
        _check_tma(name, copy)
    elif Scope.TMEM in (src.scope, dst.scope) and Scope.FRAGMENT not in (src.scope, dst.scope):
        message = f"{located(src)} and {located(dst)}, but tensor memory is copied only to and from a fragment."
        raise Mistake("bad-argument", message, any_size=True)


def _check_async(name: str, copy: Copy) -> None:
    src, dst = copy.src.buffer, copy.dst.buffer
    if (src.scope, dst.scope) != (Scope.GLOBAL, Scope.SHARED):
        message = f"{name} copies only from global to shared memory, but {located(src)} and {located(dst)}."
        raise Mistake("bad-argument", f"{message} Use a plain `T.copy`.", any_size=True)
    same_dtype(name, src, dst, "Use a plain `T.copy`.")
    row = constant(copy.src.extents[-1])
    if copy.kind == "async_copy" and row and row * src.dtype.storage_bits % 32 and not _is_contiguous(copy.src):
        raise Mistake(
            "bad-argument",
            f"{name} moves pieces of 4 bytes or more, but a row of {quoted(copy.src)} has {src.dtype.bytes_for(row)}. "
            "Use a plain `T.copy`.",
        )


def _is_contiguous(region: Region) -> bool:
    """Or may be, for all that is known."""
    first = next(iter(region.axes), len(region.extents))
    inner = zip(region.extents[first + 1 :], region.buffer.shape[first + 1 :], strict=True)
    return not any(constant(extent - whole) for extent, whole in inner)


def _check_tma(name: str, copy: Copy) -> None:
    src, dst = copy.src.buffer, copy.dst.buffer
    if copy.options.get("disable_tma"):
        message = f"{name} contradicts `disable_tma=True`. Drop one of them."
        raise Mistake("bad-argument", message, part="disable_tma", any_size=True)
    if {src.scope, dst.scope} != {Scope.GLOBAL, Scope.SHARED}:
        message = f"{name} copies only between global and shared memory, but {located(src)} and {located(dst)}."
        raise Mistake("bad-argument", f"{message} Use a plain `T.copy`.", any_size=True)
    loads = src.scope is Scope.GLOBAL
    if not (loads and (src.dtype.element, dst.dtype.element) == _UNPACKING):
        same_dtype(name, src, dst, "Give the tile the tensor's dtype, and convert through a fragment.")
    _check_tma_tensor(name, copy.src if loads else copy.dst)
    if loads and copy.kind == "tma_copy" and not copy.barrier and copy.options.keys().isdisjoint(_SIGNALLED):
        message = f"{name} into shared memory needs `barrier=`, on which it signals that the tile has arrived."
        raise Mistake("bad-argument", message, any_size=True)


def _check_tma_tensor(name: str, region: Region) -> None:
    tensor = region.buffer
    if tensor.pointer and not tensor.pointer.pure and not _is_contiguous(region):
        message = f"{name} needs a tensor that the host knows, but `{tensor.name}` is at an address read on the device."
        raise Mistake("bad-argument", f"{message} Use a plain `T.copy`.")
    spans: list[tuple[str, Expr]] = [
        (f"axis {axis} of `{tensor.name}` steps by", stride) for axis, stride in enumerate(tensor.strides[:-1])
    ]
    spans.append((f"{quoted(region)} is", region.size))
    if not _is_contiguous(region):
        spans.append((f"a row of {quoted(region)} is", region.extents[-1]))
    for subject, elements in spans:
        count = constant(elements)
        if count is not None and (size := tensor.dtype.bytes_for(count)) % _TMA_BYTES:
            message = f"{name} works in multiples of {_TMA_BYTES} bytes, but {subject} {size} bytes."
            raise Mistake("bad-argument", f"{message} Pad it, or use a plain `T.copy`.")


def check_tma_sum(update: AtomicTile) -> None:
    name, dst = "`use_tma=True`", update.dst.buffer
    if not isinstance(update.src, Region) or update.src.buffer.scope is not Scope.SHARED:
        found = located(update.src.buffer) if isinstance(update.src, Region) else "this adds a single value"
        message = f"{name} adds a tile that is in shared memory, but {found}."
        raise Mistake("bad-argument", message, part="value", any_size=True)
    same_dtype(name, update.src.buffer, dst, "Give the tile the tensor's dtype.")
    if str(dst.dtype) not in _TMA_SUMS:
        message = f"{name} adds {', '.join(_TMA_SUMS)}, but `{dst.name}` holds {dst.dtype}. Leave it out."
        raise Mistake("dtype-mismatch", message, part="use_tma")
