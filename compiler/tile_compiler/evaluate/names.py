"""Reading and binding names, by Python's rules outside a kernel and by TileLang's inside one."""

import builtins
from collections.abc import Callable, Iterable
from typing import cast

from tile_compiler.evaluate import taint as taints
from tile_compiler.evaluate.data import buffers_in, number, same
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.scopes import DeviceBlock, Frame, Function, Lazy, Module, Scope
from tile_compiler.evaluate.signals import Exhausted, Raised, Settled
from tile_compiler.evaluate.values import Failed, NativeModule, NativeObject, Unknown, is_open
from tile_compiler.ir import arith
from tile_compiler.ir.buffers import Buffer, Region
from tile_compiler.ir.buffers import Scope as Memory
from tile_compiler.ir.dtypes import BOOL, INDEX_TYPES, INT32
from tile_compiler.ir.expr import ZERO, Address, Const, Expr, Load, Var
from tile_compiler.ir.statements import Let, Store
from tile_compiler.limits import MAX_HOST_STEPS
from tile_compiler.ops.scalar_types import converted
from tile_compiler.source import Span

MISSING = object()
_LARGEST_SUBSTITUTED = 64


class Reference(NativeObject):
    """A macro's `T.Ref` parameter: reading the name loads the element, and assigning it stores."""

    def __init__(self, element: Load) -> None:
        self.element = element

    def buffers(self) -> tuple[Buffer, ...]:
        return (self.element.buffer,)


def cell(value: object) -> Load | None:
    """The element behind a `T.alloc_var` or a reference."""
    if type(value) is Buffer:
        return Load(value, (ZERO,)) if value.scope is Memory.VAR else None
    return value.element if type(value) is Reference else None


def force(m: Machine, lazy: Lazy, scope: Scope) -> object:
    """A lazy binding's value, computed once."""
    if compute := lazy.compute:
        lazy.compute = None
        with m.aside(Frame(scope, m.frame.line)), m.budget(MAX_HOST_STEPS):
            try:
                lazy.value = compute()
            except (Raised, Exhausted, Settled) as error:
                lazy.value = Failed(str(error))
    return lazy.value


def value_in(m: Machine, scope: Scope, name: str) -> object:
    value = scope.values[name]
    if type(value) is Lazy:
        return force(m, value, scope)
    if scope.taints and name in scope.taints:
        m.taint |= scope.taints[name]
    return value


def global_value(m: Machine, module: Module, name: str, seen: frozenset[Module] = frozenset()) -> object:
    """A module's own binding or a star import's, or `MISSING`."""
    if name in module.scope.values:
        return value_in(m, module.scope, name)
    found = MISSING
    for star in reversed(module.stars):
        source = force(m, star, module.scope)
        if isinstance(source, NativeModule) and source.exports(name):
            return source.attribute(m, name)
        if isinstance(source, Module) and source not in seen:
            value = global_value(m, source, name, seen | {module})
            if value is not MISSING and not isinstance(value, Unknown):
                return value
            found = found if value is MISSING else value
        elif isinstance(source, Unknown) and name not in vars(builtins):
            found = source
    return found


def read(m: Machine, name: str) -> object:
    scope = m.frame.scope
    while name not in scope.values and scope.parent:
        scope = scope.parent
    if scope.parent is None:
        return _read_global(m, scope.module, name)
    if scope.blocks and name in scope.blocks and not scope.blocks[name][0].open:
        raise OutOfScope(scope)
    value = value_in(m, scope, name)
    if type(value) is Reference or (type(value) is Buffer and m.frame.device):
        return cell(value) or value
    return value


class OutOfScope(Exception):
    """A name was bound in a device block that has ended."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope


def _read_global(m: Machine, module: Module, name: str) -> object:
    if module is m.root:
        if m.reads is not None:
            m.reads.add(name)
        if m.run and is_open(value := module.scope.values.get(name)):
            return m.run.stand_in(m, name, value)
    value = global_value(m, module, name)
    if value is not MISSING:
        return value
    if (builtin := m.builtin(name)) is not None:
        return builtin
    return Unknown(f"`{name}` is not understood") if name in vars(builtins) else MISSING


def mentioned_buffers(scope: Scope, words: Iterable[str]) -> tuple[Buffer, ...]:
    """The buffers that code with these words could reach, through the closures it names as well."""
    values, seen = [], set()
    pending = [(scope, words)]
    while pending:
        scope, words = pending.pop()
        for word in words:
            if (holder := scope.holder(word)) and holder.parent:
                value = holder.values[word]
                values.append(value)
                if type(value) is Function and value not in seen:
                    seen.add(value)
                    pending.append((value.scope, value.line.words))
    return tuple(sorted(buffers_in(values), key=lambda buffer: buffer.name))


def store(m: Machine, element: Load, value: object) -> None:
    if isinstance(value, Unknown):
        m.opaque(value, element)
    else:
        m.emit(Store(m.origin, element.buffer, element.indices, converted(cast(Expr, value), element.buffer.dtype)))


def snapshot(m: Machine, name: str, value: Expr) -> object:
    """What a name is bound to when a kernel assigns it a device value."""
    if type(value) is Const:
        return number(value) if value.dtype == INT32 else value
    if type(value) is Var:
        value.name = value.name or name
        return value
    # An address names a place, not what is stored there, so its uses must stay visible as accesses.
    fixed_address = type(value) is Address and all(index.pure for index in value.indices)
    if fixed_address or m.is_symbolic(value) or (value.pure and not m.kernel.open):
        return value
    var = arith.named(name, value)
    m.emit(Let(m.origin, var, value))
    if type(value) is Load:
        m.kernel.snapshots[var] = value
    is_index = value.dtype in INDEX_TYPES or value.dtype == BOOL
    return value if value.pure and is_index and value.size <= _LARGEST_SUBSTITUTED else var


def bind(m: Machine, name: str, value: object, *, fresh: bool = False, updated: bool = False) -> None:
    """`fresh` binds anew even over a cell, as a loop does. `updated` says that the value came from the old one."""
    frame = m.frame
    scope = frame.declared.get(name, frame.scope) if frame.declared else frame.scope
    if type(value) in (Buffer, Var):
        named = cast(Buffer | Var, value)
        named.name = named.name or (name if m.building else "")
    if m.building is None:
        if m.run and isinstance(value, Unknown):
            value = m.run.stand_in(m, name, value)
        if m.reads is not None and scope is m.root.scope:
            m.reads.add("")
    elif frame.device:
        value = _bind_on_device(m, scope, name, value, fresh, updated)
        if value is MISSING:
            return
    scope.set(name, value, taints.names(m.taint) if m.taint and taints.is_scalar(value) else m.taint)


def _bind_on_device(m: Machine, scope: Scope, name: str, value: object, fresh: bool, updated: bool) -> object:
    kernel = m.kernel
    old, earlier = scope.values.get(name, MISSING), scope.blocks.get(name)
    live = name != "_" and (earlier is None or earlier[0].open)
    if live and not fresh and isinstance(value, int | float | Expr | Unknown) and (element := cell(old)):
        m.taint |= scope.taints.get(name, taints.CLEAN)
        store(m, element, value)
        return MISSING
    if isinstance(value, Unknown):
        value = m.opaque(value) if value.buffers else value
    elif isinstance(value, Expr):
        value = snapshot(m, name, value)
    scope.blocks.pop(name, None)
    if not (blocks := kernel.open[m.frame.depth :]) or name == "_":
        return value
    if m.target.family == "ascend-a2" and old is not MISSING and live and (not earlier or earlier[0] is not blocks[-1]):
        blocks[-1].shadowed.append(_restorer(scope, name, old, earlier))
    if isinstance(value, Expr | Buffer | Region):
        if not m.is_symbolic(value):
            scope.blocks[name] = blocks[-1], m.origin.span
    elif isinstance(value, int | float) and isinstance(old, int | float) and not same(old, value):
        # Python runs the assignment once, whatever the device does. That is harmless until something outside reads it.
        for block in reversed(blocks):
            if (block.branch or (updated and block.repeats)) and name in block.known:
                scope.blocks[name] = block, m.origin.span
                break
    return value


def _restorer(scope: Scope, name: str, value: object, block: tuple[DeviceBlock, Span] | None) -> Callable[[], None]:
    taint = scope.taints.get(name, taints.CLEAN)

    def restore() -> None:
        scope.set(name, value, taint)
        scope.blocks.pop(name, None)
        if block:
            scope.blocks[name] = block

    return restore
