"""torch, with tensors reduced to their shape and dtype."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from tile_compiler.evaluate.classes import Base, Class, Instance
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.data import first_unknown, source_text
from tile_compiler.evaluate.host.builtins import fold
from tile_compiler.evaluate.host.functions import Builtin, constant, module
from tile_compiler.evaluate.indexing import subscript
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.operators import attempt, binary
from tile_compiler.evaluate.values import DTypeName, NativeObject, TorchDType, Unknown
from tile_compiler.findings import Refusal
from tile_compiler.ir.dtypes import dtype
from tile_compiler.ops.scalar_types import LARGEST
from tile_compiler.targets import MAX_THREADS, TARGETS, WARP

_NAMES = (
    "float16 bfloat16 float32 float64 int8 int16 int32 int64 bool uint8 uint16 uint32 uint64 float4_e2m1fn_x2 "
    "float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu"
)
DTYPES = {name: TorchDType(dtype(name), name) for name in _NAMES.split()}
_ALIASES = {
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "short": "int16",
    "int": "int32",
    "long": "int64",
}
DTYPES |= {alias: DTYPES[name] for alias, name in _ALIASES.items()}

_KEEP_SHAPE = (
    "cuda cpu npu clone detach requires_grad_ normal_ uniform_ zero_ fill_ copy_ random_ abs exp exp2 log log2 sqrt "
    "rsqrt sigmoid tanh relu silu softmax log_softmax logsigmoid normalize clamp clamp_ clamp_min masked_fill "
    "masked_fill_ tril triu neg mul_ add_ div_ sub_ round floor ceil flip"
)
_SAME_SHAPE = frozenset(_KEEP_SHAPE.split())
_DEVICE = Unknown("the device is not known")
_MULTIPROCESSORS = 132


class Tensor(NativeObject):
    compares = True

    def __init__(self, shape: Sequence[object], of: object, contiguous: bool = True) -> None:
        self.shape = tuple(shape)
        """Each an int or unknown."""
        self.dtype = of
        self.contiguous = contiguous

    def describe(self) -> str:
        return "a torch tensor"

    def source_text(self) -> str:
        return f"torch.empty({source_text(self.shape)})"

    def strides(self, m: Machine) -> tuple[object, ...]:
        if not self.contiguous:
            return (Unknown("a tensor's strides are not known"),) * len(self.shape)
        return tuple(fold(m, "mul", self.shape[axis + 1 :], 1) for axis in range(len(self.shape)))

    def attribute(self, context: Context, name: str) -> object:
        match name:
            case "shape":
                return self.shape
            case "dtype":
                return self.dtype
            case "ndim":
                return len(self.shape)
            case "device":
                return _DEVICE
            case "is_cuda":
                return True
            case "T":
                return Tensor(self.shape[::-1], self.dtype, False)
            case "data" | "grad":
                return self
        if name in _SAME_SHAPE:
            return constant(name, self)
        if name in DTYPES:
            return constant(name, Tensor(self.shape, DTYPES[name], self.contiguous))
        if name in _METHODS:
            return Builtin(name, lambda m, /, *args, **keywords: _method(m, name, self, args, keywords), lenient=True)
        return Unknown(f"`.{name}` of a torch tensor is not followed")

    def operate(self, context: Context, operator: str, other: object, reflected: bool) -> object:
        if (
            operator == "matmul"
            or isinstance(other, Unknown)
            or (isinstance(other, Tensor) and other.shape != self.shape)
        ):
            return Unknown("this tensor arithmetic is not followed")
        keeps = operator in ("add", "sub", "mul", "truediv", "neg") and isinstance(self.dtype, DTypeName)
        keeps = keeps and self.dtype.dtype.is_float and (not isinstance(other, Tensor) or other.dtype == self.dtype)  # type: ignore[attr-defined]
        return Tensor(self.shape, self.dtype if keeps else Unknown("a promoted dtype is not followed"), self.contiguous)

    def truth(self, context: Context) -> Unknown:
        return Unknown("a tensor's values are not known")

    def store(self, context: Context, key: object, value: object) -> None:
        pass

    def subscript(self, context: Context, key: object) -> object:
        keys = list(key) if type(key) is tuple else [key]
        spare = len(self.shape) - sum(item is not None and item is not ... for item in keys)
        if spare < 0 or not all(item is None or item is ... or isinstance(item, int | slice) for item in keys):
            return Unknown("this tensor indexing is not followed")
        at = keys.index(...) if ... in keys else len(keys)
        keys[at : at + 1] = [slice(None)] * spare
        sizes, shape = list(self.shape), []
        for item in keys:
            size = 1 if item is None or not sizes else sizes.pop(0)
            if item is None or item == slice(None):
                shape.append(size)
            elif isinstance(item, slice):
                bounds = (size, item.start, item.stop, item.step)
                shape.append(first_unknown(bounds) or attempt(_sliced, size, item))
        return Tensor(shape, self.dtype, False)


def _sliced(size: int, part: slice) -> int:
    return len(range(size)[part])


def _sizes(args: Sequence[object]) -> Sequence[object]:
    sizes = args[0] if len(args) == 1 and type(args[0]) in (tuple, list) else args
    if not isinstance(sizes, Sequence) or (len(args) == 1 and isinstance(args[0], Unknown)):
        raise Refusal("a tensor's rank is not known")
    return [size if isinstance(size, int | Unknown) else Unknown("a tensor's size is not known") for size in sizes]


def _reshape(m: Machine, tensor: Tensor, *args: object) -> Tensor:
    if len(args) == 1 and isinstance(args[0], DTypeName):
        same_width = (
            isinstance(tensor.dtype, DTypeName) and tensor.dtype.dtype.storage_bits == args[0].dtype.storage_bits
        )
        return Tensor(tensor.shape if same_width else (*tensor.shape[:-1], Unknown("a view's size")), args[0])
    sizes = _sizes(args)
    known = fold(m, "mul", [size for size in sizes if size != -1], 1)
    rest = binary(m, "floordiv", fold(m, "mul", tensor.shape, 1), known)
    return Tensor([rest if size == -1 else size for size in sizes], tensor.dtype, tensor.contiguous)


def _converted(m: Machine, tensor: Tensor, *args: object, **keywords: object) -> Tensor:
    given = [value for value in (*args, keywords.get("dtype")) if value is not _DEVICE]
    types = [value.dtype if isinstance(value, Tensor) else value for value in given]
    return Tensor(
        tensor.shape, next((of for of in types if isinstance(of, DTypeName | Unknown)), tensor.dtype), tensor.contiguous
    )


def _permuted(m: Machine, tensor: Tensor, *axes: Any) -> Tensor:
    return Tensor([tensor.shape[axis] for axis in cast(list[int], _sizes(axes))], tensor.dtype, False)


def _transposed(m: Machine, tensor: Tensor, first: int = 0, second: int = 1) -> Tensor:
    shape = list(tensor.shape)
    shape[first], shape[second] = shape[second], shape[first]
    return Tensor(shape, tensor.dtype, False)


def _unsqueezed(m: Machine, tensor: Tensor, dim: int) -> Tensor:
    at = dim % (len(tensor.shape) + 1)
    return Tensor((*tensor.shape[:at], 1, *tensor.shape[at:]), tensor.dtype, tensor.contiguous)


def _squeezed(m: Machine, tensor: Tensor, dim: int) -> object:
    shape = list(tensor.shape)
    size = shape.pop(dim)
    return (
        Tensor(shape, tensor.dtype, tensor.contiguous) if size == 1 else size if isinstance(size, Unknown) else tensor
    )


_METHODS: dict[str, Callable[..., object]] = {
    "size": lambda m, tensor, dim=None: tensor.shape if dim is None else subscript(m, tensor.shape, dim),
    "stride": lambda m, tensor, dim=None: tensor.strides(m) if dim is None else subscript(m, tensor.strides(m), dim),
    "dim": lambda m, tensor: len(tensor.shape),
    "numel": lambda m, tensor: fold(m, "mul", tensor.shape, 1),
    "element_size": lambda m, tensor: m.attribute(tensor.dtype, "itemsize"),
    "is_contiguous": lambda m, tensor: tensor.contiguous or Unknown("a tensor's strides are not known"),
    "contiguous": lambda m, tensor: Tensor(tensor.shape, tensor.dtype),
    "flatten": lambda m, tensor: _reshape(m, tensor, -1),
    **dict.fromkeys(("to", "type", "type_as"), _converted),
    **dict.fromkeys(("view", "reshape"), _reshape),
    **dict.fromkeys(("transpose", "t"), _transposed),
    **dict.fromkeys(
        ("new_empty", "new_zeros", "new_ones"),
        lambda m, tensor, *args, dtype=None, **options: Tensor(_sizes(args), dtype or tensor.dtype),
    ),
    "permute": _permuted,
    "unsqueeze": _unsqueezed,
    "squeeze": _squeezed,
}


def _method(m: Machine, name: str, tensor: Tensor, args: Sequence[object], keywords: Mapping[str, object]) -> object:
    try:
        return _METHODS[name](m, tensor, *args, **keywords)
    except (TypeError, IndexError):
        # An unknown axis, or a form of the call that we do not model.
        return Unknown(f"this use of `.{name}` on a torch tensor is not followed")


def _maker(name: str, default: str, sizes: Callable[[Sequence[object]], Sequence[object]]) -> Builtin:
    def make(m: Machine, /, *args: object, size: object = None, dtype: object = None, **options: object) -> Tensor:
        return Tensor(_sizes(sizes(args) if size is None else (size,)), dtype or DTYPES[default])

    return Builtin(name, make, lenient=True)


def _like(m: Machine, tensor: object = None, /, *args: object, dtype: object = None, **options: object) -> object:
    if not isinstance(tensor, Tensor):
        return Unknown("a tensor's shape is not known")
    return Tensor(tensor.shape, dtype or tensor.dtype, tensor.contiguous)


class _Kind(NativeObject):
    """`torch.Tensor` or `torch.dtype`, as `isinstance` takes them."""

    def __init__(self, kind: type) -> None:
        self.kind = kind

    def has_instance(self, context: Context, value: object) -> bool:
        return isinstance(value, self.kind)


def _capability(m: Machine, /, *args: object, **keywords: object) -> object:
    target = m.options.target or m.options.project_target
    capability = divmod((target or m.target).sm or 90, 10)
    return capability if target else m.guess("compute capability", capability)


def _properties(m: Machine, /, *args: object, **keywords: object) -> Instance:
    major, minor = cast(tuple[int, int], _capability(m))
    count = m.guess("multiprocessor count", _MULTIPROCESSORS)
    fields = {"major": major, "minor": minor, "multi_processor_count": count, "warp_size": WARP}
    shared = ((m.options.target or m.options.project_target or m.target).shared_limit) or TARGETS["sm_90a"].shared_limit
    fields |= {
        "max_threads_per_block": MAX_THREADS,
        "max_threads_per_multi_processor": 2 * MAX_THREADS,
        "regs_per_multiprocessor": 64 * 1024,
        "shared_memory_per_block": 48 * 1024,
        "shared_memory_per_block_optin": shared,
        "shared_memory_per_multiprocessor": shared + 1024,  # The driver keeps 1 KiB for each block.
    }
    return Instance(Class("DeviceProperties", (Unknown(""),), {}), fields)


def _integer_information(m: Machine, kind: object) -> object:
    if not isinstance(kind, DTypeName) or not kind.dtype.is_integer:
        return Unknown("`iinfo` of this value is not understood")
    least, greatest = kind.dtype.limits
    return module("iinfo", min=least, max=greatest, bits=kind.dtype.bits)


def _float_information(m: Machine, kind: object = DTYPES["float32"]) -> object:
    if not isinstance(kind, DTypeName) or kind not in _FLOAT_FORMATS:
        return Unknown("`finfo` of this value is not understood")
    largest, fraction, lowest = _FLOAT_FORMATS[kind]
    tiny, bits = 2.0**lowest, kind.dtype.bits
    return module("finfo", min=-largest, max=largest, eps=2.0**-fraction, tiny=tiny, smallest_normal=tiny, bits=bits)


def _tensor(m: Machine, data: object, dtype: object = None, **options: object) -> object:
    if type(data) not in (list, tuple) or any(type(item) not in (int, float) for item in cast(list[object], data)):
        return Unknown("this tensor's shape is not followed")
    return Tensor((len(cast(list[object], data)),), dtype or Unknown("an inferred dtype is not followed"))


_FLOAT_FORMATS = {
    name: (LARGEST[name], fraction, lowest)
    for name, fraction, lowest in (
        ("float64", 52, -1022), ("float32", 23, -126), ("bfloat16", 7, -126), ("float16", 10, -14),
        ("float8_e4m3fn", 3, -6), ("float8_e5m2", 2, -14),
    )
}  # fmt: skip
"""The largest value, the bits of the fraction, and the lowest normal exponent."""
TYPE_INFORMATION = (Builtin("iinfo", _integer_information), Builtin("finfo", _float_information))
_ELEMENTWISE = [Builtin(name, _like, lenient=True) for name in _SAME_SHAPE]
_FUNCTIONAL = module("torch.nn.functional", *_ELEMENTWISE)
_NN = module(
    "torch.nn", Builtin("Parameter", _like, lenient=True), Module=Unknown("a torch module"), functional=_FUNCTIONAL
)
_AUTOGRAD = module("torch.autograd", Function=Base("autograd"))
_CUDA = module(
    "torch.cuda",
    constant("is_available", True),
    constant("current_device", 0),
    Builtin("get_device_capability", _capability, lenient=True),
    Builtin("get_device_properties", _properties, lenient=True),
)
_TORCH = module(
    "torch",
    *(_maker(name, "float32", lambda args: args) for name in ("randn", "rand", "empty", "zeros", "ones")),
    _maker("full", "float32", lambda args: args[:1]),
    _maker("randint", "int64", lambda args: args[-1:]),
    _maker("randperm", "int64", lambda args: args[:1]),
    *(Builtin(f"{name}_like", _like, lenient=True) for name in ("randn", "rand", "empty", "zeros", "ones", "full")),
    *_ELEMENTWISE,
    *TYPE_INFORMATION,
    Builtin("tensor", _tensor, lenient=True),
    constant("device", _DEVICE),
    Builtin("Size", lambda m, sizes: tuple(_sizes((sizes,)))),
    Tensor=_Kind(Tensor), dtype=_Kind(TorchDType), cuda=_CUDA, nn=_NN, autograd=_AUTOGRAD,
    version=module("torch.version", hip=None),
    **DTYPES,
)  # fmt: skip
TORCH_MODULES = (_TORCH, _CUDA, _NN, _FUNCTIONAL, _AUTOGRAD)
