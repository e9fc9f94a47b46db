"""Makes a kernel's input tensors from a seed, and reads and writes tensors as `.npz` files."""

import io
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from enum import Enum, auto
from math import prod

import numpy as np

from tile_compiler.interpreter.numbers import Array, convert, pack, stored_type, widen
from tile_compiler.interpreter.tensors import (
    Arguments,
    Scalars,
    bytes_of,
    from_array,
    repeated,
    sizes_of,
    to_array,
    usage_of,
)
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import Var
from tile_compiler.ir.kernel import Kernel
from tile_compiler.spelling import did_you_mean
from tile_lsp.run.index_tensors import Role, roles_of
from tile_lsp.run.sizes import free_variables, sizes_from, tensors_of
from tile_lsp.workspace.files import InputError

_PERIOD = 32_749 * 16
"""Large tensors repeat this many random bytes: a prime number of vectors, so that rows and tiles still all differ."""
_WRITTEN_OUT = 16 << 20
"""Of a larger tensor only the period is kept."""


class Style(Enum):
    """In the order to try them: a kernel may overflow on the first, or take its logarithm."""

    NORMAL = auto()
    SMALL = auto()
    POSITIVE = auto()
    PLAIN = auto()
    """Positive too, and every integer is 0 or 1."""


_FLOATS = {
    Style.NORMAL: "random, standard normal",
    Style.SMALL: "random and small",
    **dict.fromkeys((Style.POSITIVE, Style.PLAIN), "random, small and positive"),
}
_ROLES = {
    "index": "indices up to {}",
    "slot": "distinct indices up to {}, and -1 once those run out",
    "pairs": "one of {} pieces, and a position within it",
    "length": "lengths up to {}",
    "starts": "the starts of equal pieces of {}",
    "boundaries": "the boundaries of equal pieces of {}",
}


def _integer_range(dtype: DType) -> tuple[int, int]:
    """Narrow integers are usually packed data, in which every bit matters. A wide one may be a divisor."""
    return dtype.limits if dtype.bits <= 8 else (1, 127)


def _random(generator: np.random.Generator, dtype: DType, count: int, style: Style) -> Array:
    if dtype.kind == "bool":
        return generator.random(count) < 0.75
    if not dtype.is_float:
        return generator.integers(*((0, 1) if style is Style.PLAIN else _integer_range(dtype)), count, endpoint=True)
    signed = style in (Style.NORMAL, Style.SMALL)
    values = generator.standard_normal(count, np.float32) if signed else generator.random(count, np.float32) + 0.1
    return np.asarray(convert(values if style is Style.NORMAL or dtype.bits < 8 else values / 16, dtype))


def _in_role(generator: np.random.Generator, role: Role, shape: tuple[int, ...], style: Style) -> Array:
    count, limit = prod(shape), role.limit
    if role.kind in ("starts", "boundaries"):
        steps = max(1, shape[-1] - (role.kind == "boundaries"))
        return np.broadcast_to(np.arange(shape[-1]) * limit // steps, shape)
    if role.kind == "pairs":
        table, starts = np.arange(shape[0]), np.arange(limit) * shape[0] // limit
        pieces = np.searchsorted(starts, table, "right") - 1
        return np.stack((pieces, table - starts[pieces]), axis=1)
    if role.kind == "length":
        return generator.integers(-(-limit // 2), limit, shape, endpoint=True)
    # No index repeats before it must, so that a scatter has one right answer.
    if count <= limit:
        return generator.choice(limit + 1, shape, replace=False)
    if role.kind == "slot":
        return np.maximum(limit - generator.permutation(count), -1).reshape(shape)
    if style is not Style.NORMAL:  # a mask is least likely to hide the first positions
        return np.broadcast_to(np.arange(shape[-1]) % (limit + 1), shape)
    row = shape[-1] if shape and shape[-1] <= limit else limit + 1
    rows = min(-(-count // row), max(1, _PERIOD // row))
    order = generator.permutation(limit + 1)
    turns = (np.arange(row) + generator.integers(0, limit + 1, (rows, 1))) % (limit + 1)
    return np.resize(order[turns], shape)


def generate(
    kernel: Kernel, scalars: Scalars, given: Mapping[Buffer, Array], seed: int = 0, style: Style = Style.NORMAL
) -> Arguments:
    """Fills in every tensor that the kernel loads from. One that it only stores or adds to starts as zeros."""
    tensors, loaded = dict(given), usage_of(kernel).loaded
    wanted = [t for t in tensors_of(kernel) if t not in given and t in loaded and t not in kernel.outputs]
    roles = roles_of(kernel, scalars) if style is not Style.PLAIN and any(t.dtype.is_integer for t in wanted) else {}
    for tensor in wanted:
        generator = np.random.default_rng([seed, zlib.crc32(tensor.name.encode())])
        if role := roles.get(tensor):
            fitting = role._replace(limit=min(role.limit, tensor.dtype.limits[1]))
            tensors[tensor] = from_array(
                tensor, _in_role(generator, fitting, sizes_of(tensor.shape, scalars), style) * role.step, scalars
            )
        else:
            size, lane = bytes_of(tensor, scalars), tensor.dtype.with_lanes(1)
            period = pack(_random(generator, lane, min(_PERIOD, size) * 8 // lane.storage_bits, style), lane)
            tensors[tensor] = period if size > _WRITTEN_OUT else repeated(period, size)
    return Arguments(scalars, tensors)


def describe_inputs(kernel: Kernel, arguments: Arguments, given: Collection[Buffer], style: Style, seed: int) -> str:
    """A line for each way in which `generate` got its tensors."""
    roles, ways = roles_of(kernel, arguments.scalars), defaultdict(list)
    for tensor in arguments.tensors:
        if tensor in given:
            way = "from the file"
        elif tensor.dtype.is_float:
            way = f"{_FLOATS[style]} (seed {seed})"
        elif style is Style.PLAIN or tensor.dtype.kind == "bool":
            way = "randomly 0 or 1"
        elif role := roles.get(tensor):
            way = _ROLES[role.kind].format(min(role.limit, tensor.dtype.limits[1]) * role.step)
        else:
            way = "random integers from {} to {}".format(*_integer_range(tensor.dtype))
        ways[way].append(tensor.name)
    return "\n".join(f"{', '.join(names)}: {way}" for way, names in ways.items())


def load_archive(path: str) -> dict[str, Array]:
    try:
        with open(path, "rb") as file:
            if not zipfile.is_zipfile(file):
                raise InputError(f"{path}: not an .npz file; write one with `numpy.savez(path, name=array, ...)`")
            file.seek(0)
            return dict(np.load(file, allow_pickle=False))
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def read_arrays(kernel: Kernel, path: str, known: Scalars) -> tuple[dict[Buffer, Array], dict[Var, int | float]]:
    """The file's tensors, and the scalars and sizes that it settles."""
    params: list[Buffer | Var] = [*free_variables(kernel), *tensors_of(kernel)]
    names = {param.name: param for param in params}
    tensors, scalars = {}, dict(known)
    for name, array in load_archive(path).items():
        param = names.get(name)
        if param is None:
            expected = ", ".join(tensor.name for tensor in tensors_of(kernel))
            raise InputError(f"{path}: the kernel has no `{name}`; it takes {expected}.{did_you_mean(name, names)}")
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "biufV":
            raise InputError(f"{path}: `{name}` is not an array of numbers")
        if isinstance(param, Buffer):
            tensors[param] = array
        elif array.size != 1 or array.dtype.kind == "V":
            raise InputError(f"{path}: `{name}` is a scalar, but the file has an array of shape {array.shape}")
        else:
            scalars.setdefault(param, array.item())
    return tensors, sizes_from(tensors, scalars)


def tensor_bytes(tensor: Buffer, array: Array, scalars: Scalars) -> Array:
    """Takes the tensor's values in any dtype that holds them, or its raw bytes."""
    dtype, held = tensor.dtype.with_lanes(1), stored_type(tensor.dtype)
    shape = sizes_of(tensor.shape, scalars) + (tensor.dtype.lanes,) * (tensor.dtype.lanes > 1)
    if array.dtype.kind == "V" and array.itemsize == held.itemsize:
        array = array.view(held)  # how `numpy.savez` writes the types of ml_dtypes
    if array.shape == shape and (array.dtype.kind != "V" or array.dtype == held):
        values = convert(array, dtype)
        if not dtype.is_float and not np.array_equal(values, array):
            raise InputError(f"`{tensor.name}` is {dtype}, which cannot hold all of the {array.dtype} values given")
        return from_array(tensor, values, scalars)
    if array.itemsize == 1 and dtype.storage_bits < 8 and array.size == bytes_of(tensor, scalars):
        return np.ascontiguousarray(array).view(np.uint8).ravel()
    raise InputError(
        f"`{tensor.name}` is {dtype} of shape {shape} with these arguments, "
        f"but was given {array.dtype} of shape {array.shape}"
    )


def portable(tensor: Buffer, data: Array, scalars: Scalars) -> Array:
    """Floats that NumPy itself lacks become float32, which holds them exactly."""
    array = to_array(tensor, data, scalars)
    return array if array.dtype.type.__module__ == "numpy" else np.asarray(widen(array))


def archive_of(arrays: Mapping[str, Array]) -> bytes:
    """`numpy.savez` would take a tensor named `file` for its own parameter."""
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array)
    return data.getvalue()
