"""Layouts while a kernel is being evaluated: the records of `ops.layouts`, with the methods that users call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import prod

from tile_compiler.dialects.arguments import Parameter, Shape, plain, to_shape
from tile_compiler.dialects.definition import method
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.values import NativeObject, Unknown
from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir.arith import counter, product, substitute
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import Expr, Var
from tile_compiler.ir.printer import show_shape
from tile_compiler.ops.layouts import FragmentLayout, IndexLayout, NamedLayout, UserLayout, check_can_be_laid_out
from tile_compiler.ops.operands import Options, differ
from tile_compiler.ops.reducer import DeclareReducer

_DERIVED = ("repeat", "replicate", "expand", "inverse", "reshape", "condense_rep_var", "as_post_collective")


class LayoutValue(NativeObject):
    def __init__(self, layout: UserLayout) -> None:
        self.layout = layout

    def describe(self) -> str:
        return "a `T.Fragment`" if isinstance(self.layout, FragmentLayout) else "a layout"

    def call(self, context: Context, args: Sequence[object], keywords: Mapping[str, object]) -> object:
        return self.map_forward_index(to_shape(args, Parameter(context, "the layout", "indices")))

    def attribute(self, context: Context, name: str) -> object:
        if name in _DERIVED:
            return method(name, lambda *_, **__: unrecorded(name, ()))
        methods: dict[str, Callable[..., object]] = {
            "get_input_shape": lambda: [plain(extent) for extent in self.layout.shape],
            "map_forward_index": self.map_forward_index,
            "map_forward_thread": self.map_forward_thread,
        }
        return (
            method(name, methods[name]) if name in methods and self.layout.shape else super().attribute(context, name)
        )

    def map_forward_index(self, indices: Shape) -> list[Expr]:
        if isinstance(self.layout, IndexLayout):
            return _mapped(self.layout.position, self.layout.vars, indices)
        if isinstance(self.layout, FragmentLayout) and self.layout.slot:
            return _mapped((self.layout.slot,), self.layout.vars, indices)
        raise Refusal("the formula of this layout is not known")

    def map_forward_thread(self, indices: Shape) -> list[Expr]:
        if not isinstance(self.layout, FragmentLayout):
            raise Refusal("the formula of this layout is not known")
        return _mapped((self.layout.thread,), self.layout.vars, indices)


def _mapped(formulas: Shape, variables: tuple[Var, ...], indices: Shape) -> list[Expr]:
    if len(indices) != len(variables):
        raise Mistake("rank-mismatch", f"The layout takes {len(variables)} indices, not {len(indices)}.", any_size=True)
    return [substitute(formula, dict(zip(variables, indices, strict=True))) for formula in formulas]


def unrecorded(name: str, shape: Shape) -> LayoutValue:
    """A layout that is fixed, but whose formula we do not have."""
    return LayoutValue(NamedLayout(name, shape, None, {}))


def layout_variables(shape: Shape) -> tuple[Var, ...]:
    return tuple(counter(f"i{axis}", extent) for axis, extent in enumerate(shape))


def traced(at: Parameter, function: object, variables: Sequence[Var]) -> Shape:
    """What the user's function of the indices gives."""
    result = at.context.call(function, variables)
    if isinstance(result, Unknown):
        raise Refusal(result.reason)
    parts = result if isinstance(result, list | tuple) else [result]
    # A thread or a register is sometimes given as a list of one.
    return to_shape([part[0] if isinstance(part, list | tuple) and len(part) == 1 else part for part in parts], at)


def index_layout(at: Parameter, shape: Shape, function: object) -> IndexLayout:
    variables = layout_variables(shape)
    return IndexLayout(shape, variables, traced(at, function, variables))


def layout_for(at: Parameter, buffer: Buffer, value: object) -> UserLayout:
    """One entry of `T.annotate_layout`, where a plain function of the indices also counts as a layout."""
    if isinstance(value, int | str | list | tuple):
        raise at.mistake(f"a layout for `{buffer.name}`, or a function of its indices", value)
    layout = value.layout if isinstance(value, LayoutValue) else index_layout(at, buffer.shape, value)
    if buffer.scope is Scope.FRAGMENT and isinstance(layout, IndexLayout):
        message = f"`{buffer.name}` is a fragment, so its layout must be a `T.Fragment`, which also names the threads."
        raise Mistake("bad-argument", message, part=at.name, any_size=True)
    check_can_be_laid_out(buffer, "a layout", at.name)
    if isinstance(layout, NamedLayout):
        return layout
    if len(layout.shape) == len(buffer.shape) and differ(product(layout.shape), product(buffer.shape)):
        message = f"`{buffer.name}` is {show_shape(buffer.shape)}, but its layout is for {show_shape(layout.shape)}."
        raise Mistake("element-count-mismatch", f"{message} Pass `{buffer.name}.shape` to it.", part=at.name)
    if isinstance(layout, IndexLayout) and buffer.scope is Scope.SHARED:
        _check_has_room(at, buffer, layout)
    reducer = at.context.kernel.notes.get((DeclareReducer, buffer))
    if isinstance(reducer, DeclareReducer) and not reducer.replication:
        raise at.mistake(f"a `T.PartialFragment` for the reducer `{buffer.name}`", value)
    return layout


def _check_has_room(at: Parameter, buffer: Buffer, layout: IndexLayout) -> None:
    places = prod((formula.hi - formula.lo) // (formula.factor or 1) + 1 for formula in layout.position)
    if places < (count := product(layout.shape).lo):
        message = (
            f"This layout puts the {count} elements of `{buffer.name}` in {places} places, so some overwrite others."
        )
        raise Mistake("bad-argument", f"{message} Give each element a position of its own.", part=at.name)


def loop_options(annotations: Options | None, keywords: Options) -> Options:
    """The options of a parallel loop or a copy, which can be given as keywords or as annotations."""
    options = {**keywords, **(annotations or {})}
    layout = options.pop("parallel_loop_layout", options.get("loop_layout"))
    if layout is not None:
        options["loop_layout"] = (layout if isinstance(layout, LayoutValue) else unrecorded("unknown", ())).layout
    return options
