"""A kernel's signature: tensors, sizes and views."""

from __future__ import annotations

import re
from collections.abc import Callable

from tile_compiler.dialects.arguments import Parameter, Shape, let_value, to_buffer, to_shape
from tile_compiler.dialects.definition import Definition, Function, Table, method
from tile_compiler.dialects.dtype_names import to_dtype
from tile_compiler.dialects.features import only_latest
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.values import MACRO, PRIM_FUNC, REF, DTypeName
from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.dtypes import FLOAT32, HANDLE, INT32, DType
from tile_compiler.ir.expr import Address, Expr, Var
from tile_compiler.ir.printer import show_shape
from tile_compiler.ops.view import alias, check_contiguous, view_of

TABLE = Table()

TABLE.value("prim_func", PRIM_FUNC, "Decorator: the function is a kernel, whose annotations declare its tensors.")
TABLE.value("macro", MACRO, "Decorator: the function's body is written out in each kernel that calls it.")
TABLE.value("inline", MACRO, "Decorator: a method whose body is written out in each kernel that calls it.")
TABLE.value("Ref", REF, "Annotation: the macro can assign to this element or variable of its caller.")

_SCOPES = {
    "global": Scope.GLOBAL,
    "shared": Scope.SHARED,
    "shared.dyn": Scope.SHARED,
    "shared.tmem": Scope.TMEM,
    "shared.barrier": Scope.BARRIER,
    "shared.cluster_barrier": Scope.BARRIER,
    "local": Scope.LOCAL,
    "local.var": Scope.VAR,
    "local.fragment": Scope.FRAGMENT,
    **{f"local.descriptor.{kind}": Scope.DESCRIPTOR for kind in ("wgmma", "tcgen05_smem", "tcgen05_instr")},
}


def scope_named(name: str) -> Scope:
    if name not in _SCOPES:
        raise Refusal(f"the scope `{name!r:.60}` is not supported")
    return _SCOPES[name]


def name_of_scope(scope: Scope) -> str:
    return "shared.dyn" if scope is Scope.SHARED else next((n for n, s in _SCOPES.items() if s is scope), scope.value)


def declare(
    context: Context,
    shape: Shape,
    dtype: DType,
    scope: str | None = None,
    strides: Shape | None = None,
    data: object = None,
    offset: object = None,
) -> Buffer:
    """A buffer that allocates nothing: a parameter's type, or with `data` another name for memory that exists."""
    if strides is not None and len(strides) != len(shape):
        message = f"The shape has {len(shape)} axes, but there are {len(strides)} strides."
        raise Mistake("rank-mismatch", message, part="strides", any_size=True)
    if any(extent.hi < 0 for extent in shape):
        raise Refusal(f"the shape {show_shape(shape)} has a negative extent")
    if offset:
        raise Refusal("a buffer with `elem_offset` is not supported")
    place = let_value(context, data)
    if isinstance(place, Address):
        return alias(context.origin, place.buffer, place.buffer.flatten(place.indices), shape, dtype, strides)
    if data is not None and not isinstance(data, Expr):
        raise Refusal("the address of a buffer is not known")
    return Buffer("", shape, dtype, scope_named(scope or "global"), context.origin, strides=strides, pointer=data)


class BufferType(Function):
    """`T.Tensor` and its kin, which can be called or subscripted."""

    __slots__ = ()

    def subscript(self, context: Context, key: object) -> object:
        parts = key if isinstance(key, tuple) else (key,)
        whole_shape = not any(isinstance(part, list | tuple | str) for part in parts)
        return self.call(context, (parts,) if whole_shape else parts, {})

    def attribute(self, context: Context, name: str) -> object:
        return method(f"{self.name}.from_ptr", _from_ptr) if name == "from_ptr" else super().attribute(context, name)


def _tensor(
    context: Context, shape: Shape, dtype: DType = FLOAT32, data: object = None, scope: str | None = None
) -> Buffer:
    return declare(context, shape, dtype, scope, data=data)


def _strided_tensor(
    context: Context,
    shape: Shape,
    strides: Shape,
    dtype: DType = FLOAT32,
    scope: str | None = None,
    *,
    data: object = None,
) -> Buffer:
    return declare(context, shape, dtype, scope, strides, data)


TVM_BUFFER = (
    "shape, dtype='float32', data=None, strides=None, elem_offset=None, scope='global', align=0, offset_factor=0, "
    "buffer_type='', axis_separators=None"
)


def buffer_in(default_scope: str) -> Callable[..., Buffer]:
    """TVM's long form of a buffer's declaration."""

    def buffer(
        context: Context,
        shape: Shape,
        dtype: DType = FLOAT32,
        data: object = None,
        strides: Shape | None = None,
        elem_offset: object = None,
        scope: str | None = None,
        align: object = None,
        offset_factor: object = None,
        buffer_type: object = "",
        axis_separators: object = None,
    ) -> Buffer:
        return declare(context, shape, dtype, scope or default_scope, strides or None, data, elem_offset)

    return buffer


for _name, _function, _help in (
    ("Tensor", _tensor, "A contiguous tensor in global memory, with this shape and dtype."),
    ("StridedTensor", _strided_tensor, "A tensor in global memory whose strides, in elements, are given."),
    ("Buffer", buffer_in("global"), "The older spelling of `T.Tensor`."),
    ("FragmentBuffer", buffer_in("local.fragment"), "Annotation: a macro's parameter is a fragment."),
    ("SharedBuffer", buffer_in("shared.dyn"), "Annotation: a macro's parameter is in shared memory."),
    ("LocalBuffer", buffer_in("local"), "Annotation: a macro's parameter is a thread-local buffer."),
):
    TABLE.value(
        _name,
        BufferType(f"T.{_name}", Definition(_function, parameters=TVM_BUFFER if _name == "Buffer" else None)),
        _help,
    )


def _each_name(names: str, make: Callable[[str], object]) -> object:
    values = tuple(map(make, re.split(r"\s*,\s*" if "," in names else r"\s+", names)))
    return values if len(values) > 1 else values[0]


@TABLE.common
def const(context: Context, name: str, dtype: DType = INT32) -> object:
    """Sizes that are read from the arguments' shapes and compiled in, as in `M, N = T.const("M, N")`."""
    return _each_name(name, lambda one: context.constant(one, dtype))


@TABLE.define(also="symbolic")
def dynamic(name: str, dtype: DType = INT32) -> object:
    """Sizes that are known only at launch, so that one compiled kernel serves them all."""
    return _each_name(name, lambda one: Var(one, dtype, (0, dtype.limits[1])))


@TABLE.common
def empty(context: Context, *shape: object, dtype: DType = FLOAT32) -> Buffer:
    """Declares an output of an eager kernel, which is allocated for each call."""
    sizes: object = shape
    if len(shape) in (1, 2) and isinstance(shape[0], list | tuple):
        sizes, dtype = shape[0], to_dtype(context, shape[-1], "shape") if len(shape) == 2 else dtype
    extents = to_shape(sizes, Parameter(context, "T.empty", "shape"))
    output = Buffer("", extents, dtype, Scope.GLOBAL, context.origin)
    context.kernel.outputs.append(output)
    return output


@TABLE.define(also="handle")
def ptr(dtype: object = None, storage_scope: object = "global", *, is_size_var: object = False) -> Var:
    """Annotation: an address, which `T.make_tensor` turns into a tensor."""
    return Var("", HANDLE)


def match_parameter(context: Context, pointer: object, tensor: Buffer) -> bool:
    """Puts the tensor in the place of a pointer among the kernel's parameters, if it is one."""
    params = context.kernel.params
    if not isinstance(pointer, Var) or pointer not in params:
        return False
    params[params.index(pointer)] = tensor
    return True


@TABLE.common
def make_tensor(
    context: Context, ptr: Expr, shape: Shape, dtype: DType = FLOAT32, strides: Shape | None = None
) -> Buffer:
    """The tensor at a pointer parameter, or at an address that was loaded from memory."""
    tensor = declare(context, shape, dtype, strides=strides)
    return tensor if match_parameter(context, ptr, tensor) else declare(context, shape, dtype, None, strides, ptr)


def _from_ptr(
    context: Context, pointer_var: Expr, shape: Shape, dtype: DType = FLOAT32, strides: Shape | None = None
) -> Buffer:
    return make_tensor(context, pointer_var, shape, dtype, strides)


@TABLE.common
def make_tensor_from_addr(
    context: Context,
    addr: Expr,
    shape: Shape,
    dtype: DType = FLOAT32,
    strides: Shape | None = None,
    storage_scope: str = "global",
) -> Buffer:
    """The tensor at an address that the kernel computed."""
    return declare(context, shape, dtype, storage_scope, strides, addr)


def _viewed(src: object, at: Parameter) -> Buffer:
    if isinstance(src, Region):
        raise at.mistake("a whole buffer", src, "Take the view first, and slice that.")
    return to_buffer(src, at)


@TABLE.common
def reshape(context: Context, src: object, shape: Shape) -> Buffer:
    """The same elements in the same memory, under another shape."""
    whole = _viewed(src, Parameter(context, "T.reshape", "src"))
    return view_of(context.origin, "T.reshape", whole, shape, whole.dtype)


@TABLE.common
def view(
    context: Context, src: object, shape: Shape | None = None, dtype: DType | None = None, strides: Shape | None = None
) -> Buffer:
    """The same bits in the same memory, under another shape or dtype."""
    whole = _viewed(src, Parameter(context, "T.view", "src"))
    if strides is None and only_latest(context):
        check_contiguous(whole)
    shape = whole.shape if shape is None else shape
    return view_of(context.origin, "T.view", whole, shape, dtype or whole.dtype, strides)


@TABLE.define(also="get_tvm_dtype")
def dtype_(value: DType) -> DTypeName:
    """The dtype for a string, a torch dtype or a Python type."""
    return DTypeName(value)
