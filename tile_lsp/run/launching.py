"""Generated code on the GPU: its tensors, its parameters and its launches."""

from __future__ import annotations

import ctypes
from contextlib import ExitStack
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tile_compiler.generated import Entry, Generated, TensorMap
from tile_compiler.interpreter.memory import padded
from tile_compiler.interpreter.numbers import Array, convert, lane_bits, pack
from tile_compiler.interpreter.tensors import Arguments, Usage, bytes_of, sizes_of
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import Var
from tile_lsp.run.gpu import Gpu
from tile_lsp.run.nvrtc import Binary
from tile_lsp.run.report import Resources, RunFailed

_PAGE = 1 << 18
_TENSOR_MAP_BYTES = 128
# A tiled copy only moves bytes, so any type of the right width will do.
_MAP_TYPES = {8: "UINT8", 16: "UINT16", 32: "UINT32", 64: "UINT64"}


class _Launch(NamedTuple):
    entry: Entry
    function: Any
    grid: tuple[int, ...]
    shared_bytes: int
    values: list[Array]
    """Each parameter's bytes, which `pointers` refers to."""
    pointers: Any


def _three(sizes: tuple[int, ...]) -> tuple[int, ...]:
    return (*sizes, 1, 1, 1)[:3]


class Loaded:
    """A context manager, which frees the device's memory."""

    def __init__(self, gpu: Gpu, arguments: Arguments) -> None:
        self._gpu = gpu
        self._arguments = arguments
        self._cleanup = ExitStack()
        self._addresses: dict[Buffer, int] = {}
        self._launches: list[_Launch] = []

    def __enter__(self) -> Loaded:
        self._gpu.use_in_this_thread()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _size(self, tensor: Buffer) -> int:
        return bytes_of(tensor, self._arguments.scalars)

    def _allocate(self, size: int) -> int:
        address = int(self._gpu.call("cuMemAlloc", padded(size)))
        self._cleanup.callback(self._gpu.driver.cuMemFree, address)
        return address

    def _fill(self, tensor: Buffer, address: int) -> None:
        given = self._arguments.tensors.get(tensor)
        if given is None:
            self._gpu.call("cuMemsetD8Async", address, 0, padded(self._size(tensor)), 0)
        elif filled := given.size:
            self._gpu.call("cuMemcpyHtoD", address, given.ctypes.data, filled)
            while (more := min(filled, self._size(tensor) - filled)) > 0:
                self._gpu.call("cuMemcpyDtoDAsync", address + filled, address, more, 0)
                filled += more

    def address(self, buffer: Buffer) -> int:
        """Of the buffer's storage, which is put on the device the first time."""
        tensor = buffer.storage
        if tensor not in self._addresses:
            self._addresses[tensor] = self._allocate(self._size(tensor))
            self._fill(tensor, self._addresses[tensor])
        return self._addresses[tensor]

    def _tensor_map(self, described: TensorMap) -> Array:
        driver, scalars, buffer = self._gpu.driver, self._arguments.scalars, described.buffer
        bits = buffer.dtype.storage_bits
        shape, strides = sizes_of(described.shape, scalars), sizes_of(described.strides, scalars)
        swizzle = f"{described.swizzle}B" if described.swizzle else "NONE"
        encoded = self._gpu.call(
            "cuTensorMapEncodeTiled",
            getattr(driver.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{_MAP_TYPES[bits]}"),
            len(shape),
            self.address(buffer) + sizes_of([buffer.offset], scalars)[0] * bits // 8,
            [driver.cuuint64_t(extent) for extent in reversed(shape)],
            [driver.cuuint64_t(stride * bits // 8) for stride in reversed(strides[:-1])] or [driver.cuuint64_t(0)],
            [driver.cuuint32_t(extent) for extent in reversed(described.box)],
            [driver.cuuint32_t(1)] * len(shape),
            driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
            getattr(driver.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{swizzle}"),
            driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
        return np.frombuffer(ctypes.string_at(encoded.getPtr(), _TENSOR_MAP_BYTES), np.uint8)

    def _parameter(self, param: Buffer | Var | TensorMap) -> Array:
        if isinstance(param, Var):
            return pack([convert(self._arguments.scalars[param], param.dtype)], param.dtype)
        return np.array([self.address(param)], np.uint64) if isinstance(param, Buffer) else self._tensor_map(param)

    def upload(self, generated: Generated) -> None:
        for entry in generated.entries:
            for param in entry.params:
                if not isinstance(param, Var):
                    self.address(param if isinstance(param, Buffer) else param.buffer)

    def load(self, generated: Generated, binary: Binary) -> None:
        gpu, scalars = self._gpu, self._arguments.scalars
        module = gpu.call("cuModuleLoadData", binary.cubin)
        self._cleanup.callback(gpu.driver.cuModuleUnload, module)
        for entry in generated.entries:
            function = gpu.call("cuModuleGetFunction", module, entry.name.encode())
            (shared,), most = (
                sizes_of([entry.shared_bytes], scalars),
                gpu.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
            )
            if shared > most:
                raise RunFailed(f"a block needs {shared:,} bytes of shared memory, and the {gpu.name} has {most:,}")
            dynamic_size = gpu.driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            gpu.call("cuFuncSetAttribute", function, dynamic_size, shared)
            grid = sizes_of(entry.grid, scalars)
            for axis, extent in zip("XYZ", grid, strict=False):
                if extent > (limit := gpu.attribute(f"MAX_GRID_DIM_{axis}")):
                    raise RunFailed(f"the grid has {extent:,} blocks along {axis.lower()}, and CUDA allows {limit:,}")
            values = [self._parameter(param) for param in entry.params] if prod(grid) > 0 else []
            pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
            self._launches.append(_Launch(entry, function, grid, shared, values, pointers))

    def launch(self) -> None:
        for each in self._launches:
            if prod(each.grid) > 0:
                shape = (each.function, *_three(each.grid), *_three(each.entry.threads), each.shared_bytes, 0)
                if each.entry.cooperative:
                    self._gpu.call("cuLaunchCooperativeKernel", *shape, ctypes.addressof(each.pointers))
                else:
                    self._gpu.call("cuLaunchKernel", *shape, ctypes.addressof(each.pointers), 0)

    def run(self) -> None:
        self.launch()
        self._gpu.call("cuCtxSynchronize")

    def read(self, tensor: Buffer, offsets: Array | None = None) -> Array:
        """The tensor's bytes. With `offsets`, only the parts around those lanes are fetched."""
        size, address = self._size(tensor), self.address(tensor)
        data = np.zeros(size, np.uint8)
        parts = [(0, size)] if size else []
        if offsets is not None:
            pages = np.flatnonzero(np.bincount(offsets * lane_bits(tensor.dtype) // 8 // _PAGE)) * _PAGE
            parts = [(first, min(_PAGE, size - first)) for first in pages.tolist()]
        for first, count in parts:
            self._gpu.call("cuMemcpyDtoH", data.ctypes.data + first, address + first, count)
        return data

    def time(self, usage: Usage) -> list[float]:
        """Every launch starts from the same inputs, since what a kernel does may depend on them."""
        changed = [t for t in usage.stored if t in usage.read and t in self._addresses and self._size(t)]
        originals = {tensor: self._allocate(self._size(tensor)) for tensor in changed}
        for tensor, original in originals.items():
            self._fill(tensor, original)

        def restore() -> None:
            for tensor, original in originals.items():
                self._gpu.call("cuMemcpyDtoDAsync", self._addresses[tensor], original, self._size(tensor), 0)

        return self._gpu.time(self.launch, restore)

    def with_occupancy(self, resources: tuple[Resources, ...]) -> tuple[Resources, ...]:
        found, room = [], self._gpu.attribute("MAX_THREADS_PER_MULTIPROCESSOR")
        for each, known in zip(self._launches, resources, strict=True):
            threads = prod(each.entry.threads)
            blocks = self._gpu.call(
                "cuOccupancyMaxActiveBlocksPerMultiprocessor", each.function, threads, each.shared_bytes
            )
            found.append(known._replace(blocks_per_sm=blocks, occupancy=blocks * threads / room))
        return tuple(found)
