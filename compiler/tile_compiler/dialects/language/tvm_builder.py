"""TVMScript's own statements, which `T` passes on."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import get_args

from tile_compiler.dialects.arguments import Element, Parameter, Shape, Size, to_element, to_expr
from tile_compiler.dialects.definition import Table
from tile_compiler.dialects.language.allocation import allocate
from tile_compiler.dialects.language.launch import Grouping, Guarded
from tile_compiler.dialects.language.loops import ThreadIndex, thread_binding
from tile_compiler.dialects.language.tensors import TVM_BUFFER, buffer_in, declare, match_parameter, ptr, scope_named
from tile_compiler.dialects.language.warps import shuffle
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.values import Construct, NativeObject, Unknown
from tile_compiler.findings import Refusal
from tile_compiler.ir import statements
from tile_compiler.ir.arith import cast, named, negate, truth
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.dtypes import FLOAT32, UINT32, DType
from tile_compiler.ir.expr import Expr, Var
from tile_compiler.ir.statements import Block, Stmt, Store
from tile_compiler.ops import debug
from tile_compiler.ops.all_reduce import AllReduce
from tile_compiler.ops.combine import Combiner, combine
from tile_compiler.ops.scalars import scalar_call

TABLE = Table(from_tvm=True)


@TABLE.define(also="allocate")
def alloc_buffer(
    context: Context, shape: Shape, dtype: DType = FLOAT32, scope: str = "global", annotations: object = None
) -> Buffer:
    """A buffer in the memory that `scope` names."""
    return allocate(context, shape, dtype, scope_named(scope))


def _allocating(make: Callable[..., Buffer]) -> Callable[..., Buffer]:
    def declare_or_allocate(
        context: Context,
        shape: Shape,
        dtype: DType = FLOAT32,
        data: object = None,
        strides: Shape | None = None,
        elem_offset: object = None,
        scope: str = "global",
        align: object = 0,
        offset_factor: object = 0,
        buffer_type: object = "",
        axis_separators: object = None,
    ) -> Buffer:
        if data is None and not strides:
            return allocate(context, shape, dtype, scope_named(scope))
        if data is None:
            raise Refusal("allocating a buffer with strides is not supported")
        return make(context, shape, dtype, data, strides, elem_offset, scope)

    return declare_or_allocate


TABLE.add("buffer buffer_decl", buffer_in("global"), "TVM's form of `T.Tensor`.", parameters=TVM_BUFFER)
for _name, _parameters in (
    ("decl_buffer", TVM_BUFFER),
    ("sblock_alloc_buffer", TVM_BUFFER.replace("align=0", "align=-1").replace("type=''", "type='default'")),
):
    TABLE.add(_name, _allocating(buffer_in("global")), "A buffer over `data`, or a new one.", parameters=_parameters)


@TABLE.common
def match_buffer(
    context: Context,
    param: object,
    shape: Shape | None = None,
    dtype: DType = FLOAT32,
    data: object = None,
    strides: Shape | None = None,
    elem_offset: object = None,
    scope: str = "global",
    align: object = -1,
    offset_factor: object = 0,
    buffer_type: object = "default",
    axis_separators: object = None,
) -> Buffer:
    """The tensor that a `T.handle` parameter points to."""
    tensor = None if shape is None else declare(context, shape, dtype, scope, strides or None, data, elem_offset)
    if tensor is None or not match_parameter(context, param, tensor):
        raise Refusal("`T.match_buffer` of anything but a parameter is not supported")
    return tensor


@TABLE.define(also="Ptr")
def buffer_var(dtype: object, storage_scope: object = "global") -> Var:
    """The older form of `T.handle`."""
    return ptr()


@TABLE.common
def buffer_store(context: Context, buffer: Buffer, value: Expr, indices: Shape, predicate: object = None) -> Stmt:
    """`buffer[indices] = value`."""
    if predicate is not None or len(indices) != len(buffer.shape):
        raise Refusal(f"this `T.buffer_store` into `{buffer.name}` is not understood")
    return Store(context.origin, buffer, indices, cast(value, buffer.dtype))


@TABLE.common
def bind(context: Context, value: Expr, type_annotation: object = None, *, var: object = None) -> Var:
    """Binds a value to a variable, as an assignment does."""
    variable = var if isinstance(var, Var) else named("", value)
    context.emit(statements.Let(context.origin, variable, cast(value, variable.dtype)))
    return variable


@TABLE.common
def let(context: Context, v: object, value: Expr, body: object = None) -> Var:
    """The older form of `T.bind`."""
    if body is not None:
        raise Refusal("`T.let` with a body is not supported")
    return bind(context, value, var=v)


@TABLE.common
def Assert(context: Context, condition: Expr, message: object, error_kind: object = "RuntimeError") -> Stmt:
    """`assert condition, message`."""
    return debug.Assert(context.origin, truth(condition), message if isinstance(message, str) else "")


@TABLE.common
def launch_thread(context: Context, thread: object, extent: Size) -> ThreadIndex:
    """TVM's form of `T.get_thread_binding`."""
    return thread_binding(context, extent, thread)


class WhileLoop(Construct):
    def __init__(self, condition: Expr) -> None:
        self.condition = condition

    def close(self, context: Context, body: Block) -> Iterable[Stmt]:
        return (statements.While(context.origin, self.condition, body),)


@TABLE.common
def While(condition: Expr) -> WhileLoop:
    """`while condition`, as a `with` statement."""
    return WhileLoop(truth(condition))


class Branches(Construct):
    """`with T.If(...)`, whose body is a `T.Then()` and perhaps a `T.Else()`."""

    def __init__(self, condition: Expr) -> None:
        self.condition = condition

    def close(self, context: Context, body: Block) -> Iterable[Stmt]:
        arms = {stmt.condition: stmt.then for stmt in body if isinstance(stmt, statements.If)}
        if len(arms) != len(body):
            return body
        return (
            statements.If(
                context.origin, self.condition, arms.get(self.condition, ()), arms.get(negate(self.condition), ())
            ),
        )


@TABLE.common
def If(condition: Expr) -> Branches:
    """`if condition`, as a `with` statement around `T.Then()` and `T.Else()`."""
    return Branches(truth(condition))


def _condition(context: Context) -> Expr:
    outer = context.kernel.constructs[-1:]
    if not outer or not isinstance(outer[0], Branches):
        raise Refusal("`T.Then` or `T.Else` is not directly inside `T.If`")
    return outer[0].condition


@TABLE.common
def Then(context: Context) -> Guarded:
    """The first arm of a `T.If`."""
    return Guarded(_condition(context))


@TABLE.common
def Else(context: Context) -> Guarded:
    """The second arm of a `T.If`."""
    return Guarded(negate(_condition(context)))


class CommutativeReducer(NativeObject):
    def __init__(self, kind: Combiner) -> None:
        self.kind = kind


@TABLE.common
def comm_reducer(context: Context, combiner: object, identity: object) -> CommutativeReducer:
    """The operator of a `T.tvm_thread_allreduce`, given as a function of two values and its neutral value."""
    a, b = Var("a", UINT32), Var("b", UINT32)
    result = context.call(combiner, (a, b))
    for kind in get_args(Combiner):
        if result in (combine(kind, a, b), combine(kind, b, a)):
            return CommutativeReducer(kind)
    raise Refusal("the operator of this `T.comm_reducer` is not understood")


class Attribute(Grouping):
    def __init__(self, node: object) -> None:
        self.node = node


@TABLE.common
def attr(node: object, attr_key: str, value: object) -> Attribute:
    """Attaches a note for the compiler to the statements of a `with` body."""
    if attr_key in ("thread_extent", "virtual_thread"):
        raise Refusal(f"the attribute `{attr_key}` is not supported")
    return Attribute(node)


@TABLE.common
def tvm_thread_allreduce(context: Context, *freduce_args: object) -> Stmt:
    """Combines a value over threads: `(1, value, condition, result, thread indices...)`, within a `T.attr`."""
    nodes = [outer.node for outer in context.kernel.constructs if isinstance(outer, Attribute)]
    reducers = [node for node in nodes if isinstance(node, CommutativeReducer)]
    at = Parameter(context, "T.tvm_thread_allreduce", "freduce_args")
    if not reducers or len(freduce_args) < 5 or to_expr(freduce_args[0], at).hi != 1:
        raise Refusal("this form of `T.tvm_thread_allreduce` is not understood")
    _, value, condition, result, *threads = freduce_args
    target: Element = to_element(result, at)
    return AllReduce(
        context.origin,
        target.buffer,
        target.indices,
        cast(to_expr(value, at), target.dtype),
        truth(to_expr(condition, at)),
        tuple(to_expr(thread, at) for thread in threads),
        reducers[-1].kind,
    )


@TABLE.common
def tvm_warp_shuffle(mask: Expr, value: Expr, warp_id: Expr, width: Expr, warp_size: object) -> Expr:
    """TVM's form of `T.shfl_sync`."""
    return shuffle("shfl_sync")(value, warp_id, width, mask)


def _shift(direction: str) -> Callable[..., Expr]:
    def exchange(mask: Expr, value: Expr, offset: Expr, width: Expr, warp_size: object) -> Expr:
        return shuffle(f"shfl_{direction}")(value, offset, width, mask)

    return exchange


TABLE.add("tvm_warp_shuffle_up", _shift("up"), "TVM's form of `T.shfl_up`.")
TABLE.add("tvm_warp_shuffle_down", _shift("down"), "TVM's form of `T.shfl_down`.")


@TABLE.common
def tvm_warp_activemask() -> Expr:
    """TVM's form of `T.activemask`."""
    return cast(scalar_call("activemask", ()), UINT32)


@TABLE.common
def tvm_thread_invariant(cond: Expr) -> Expr:
    """The condition, with a promise that it is the same in every thread."""
    return cond


@TABLE.common
def ignore_loop_partition(predicate: Expr) -> Expr:
    """The condition, with a note not to split loops on it."""
    return predicate


def _grouping(**_: object) -> Construct:
    return Grouping()


def _note(**_: object) -> None:
    return None


TABLE.add("sblock", _grouping, "Groups statements into one of TVM's blocks.", parameters="name='', no_realize=False")
TABLE.add("block_name_suffix_context", _grouping, "Adds a suffix to the names of blocks.", parameters="block_suffix")
for _name, _parameters, _help in (
    ("sblock_attr", "attrs", "Attaches notes for the compiler to the enclosing block."),
    ("func_attr", "attrs", "Attaches notes for the compiler to the function."),
    ("func_name", "name", "Names the function."),
    ("func_ret", "ret_type", "Declares the function's result type."),
    ("reads", "*buffer_slices", "Declares what the enclosing block reads."),
    ("writes", "*buffer_slices", "Declares what the enclosing block writes."),
):
    TABLE.add(_name, _note, _help, parameters=_parameters)


def _unsupported(name: str) -> Callable[..., object]:
    def refuse(**_: object) -> object:
        raise Refusal(f"`T.{name}` is not supported")

    return refuse


for _name, _parameters, _help in (
    ("arg", "name, obj", "Adds a parameter to a function that is built by hand."),
    ("call_kernel", "kernel, launch_args, *args, **kwargs", "Launches a Triton kernel, or one given as source."),
    ("env_thread", "thread_tag, dtype='int32'", "A variable for `T.launch_thread` to bind."),
    ("index_map", "mapping, *, inverse_index_map=None, index_dtype='int64'", "One of TVM's maps between indices."),
    ("init", "", "The statements that start the reduction of one of TVM's blocks."),
    ("iter_var", "v, dom, iter_type, thread_tag", "One of TVM's iteration variables."),
    ("llvm_lookup_intrinsic_id", "name", "LLVM's number for an intrinsic."),
    ("Range", "begin, end", "One of TVM's ranges."),
    ("ret", "val", "Returns a value from a host function."),
    ("target", "target_config, host=None", "Describes a device to compile for."),
    ("tvm_throw_last_error", "", "Raises the runtime's last error in a host function."),
    ("where", "predicate", "Makes one of TVM's blocks conditional. For a choice of values, use `T.if_then_else`."),
):
    TABLE.add(_name, _unsupported(_name), _help, parameters=_parameters)

TABLE.value("axis", Unknown("`T.axis` is not supported"), "Declares the axes of one of TVM's blocks.")
