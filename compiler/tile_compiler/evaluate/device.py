"""Blocks that run on the device: their bodies are read once, and become IR."""

import ast
import re
from collections.abc import Callable

from tile_compiler.evaluate.assignment import assign
from tile_compiler.evaluate.machine import FAILURES, Machine, Signal
from tile_compiler.evaluate.scopes import DeviceBlock
from tile_compiler.evaluate.signature import WrongCall
from tile_compiler.evaluate.taint import names
from tile_compiler.evaluate.values import Construct, Loop, Unknown
from tile_compiler.ir import expr
from tile_compiler.ir.dtypes import BOOL
from tile_compiler.ir.expr import Expr
from tile_compiler.ir.statements import Block, If, Jump, While


def device_block(m: Machine, run: Callable[[], Signal], *, branch: bool = False, repeats: bool = False) -> Block:
    """The statements of a block whose device values end with it."""
    kernel, resume = m.kernel, m.suspend()
    block = DeviceBlock(m.origin.span, frozenset(m.frame.scope.values), branch=branch, repeats=repeats)

    def body() -> None:
        signal = run()
        if signal is ast.Break or signal is ast.Continue:
            if any(outer.repeats for outer in kernel.open):
                m.emit(Jump(m.origin, "break" if signal is ast.Break else "continue"))
            else:
                m.opaque(Unknown("leaving a Python loop under a run-time condition is not understood"))

    kernel.open.append(block)
    try:
        return m.collect(body)
    finally:
        kernel.open.pop()
        block.open = False
        for restore in reversed(block.shadowed):
            restore()
        resume()


def _check_names(m: Machine, target: ast.expr, count: int) -> None:
    """A loop or launch gives one variable for each of its extents."""
    line = m.frame.line
    if isinstance(target, ast.Name):
        # One name may hold them all, but is then no number.
        name = rf"(?<![\w.]){re.escape(target.id)}\b"
        as_number = rf"{name}\s*[-*/%<>]|[-/%<>]\s*{name}(?!\[)|\w\[{name},|\w\[[^\]]*,\s*{name}\]"
        body = "\n".join(inner.whole_text for inner in line.body) if count > 1 else ""
        rebound = count > 1 and any(target.id in inner.effects.bound for inner in line.body)
        names = 1 if re.search(as_number, body) and not rebound else count
    elif isinstance(target, ast.Tuple | ast.List) and not any(isinstance(part, ast.Starred) for part in target.elts):
        names = len(target.elts)
    else:
        return
    if names != count:
        m.parts[target] = line.span(target)
        message = (
            f"This gives {count} variable{'s' * (count != 1)}, but `{line.source(target)}` takes {names}. "
            "Write one name for each extent."
        )
        raise WrongCall(message, target)


def device_construct(m: Machine, construct: Construct, target: ast.expr | None, run: Callable[[], Signal]) -> Signal:
    kernel, is_loop = m.kernel, isinstance(construct, Loop)
    assert m.run
    m.run.start_device_code()
    outer_taint, kernel.header_taint = kernel.header_taint, kernel.header_taint | names(m.taint)
    signal: Signal = None
    opened = False

    def body() -> Signal:
        nonlocal signal, opened
        try:
            value = construct.open(m)
            opened = True
            if target and isinstance(value, tuple | list | Expr):
                _check_names(m, target, 1 if isinstance(value, Expr) else len(value))
        except FAILURES as error:
            value = m.recover(error, construct)
        kernel.constructs.append(construct)
        try:
            if target:
                assign(m, target, value, fresh=True)
            signal = run()
        finally:
            kernel.constructs.pop()
        return signal if is_loop else None

    try:
        if is_loop or construct.scoped:
            block = device_block(m, body, repeats=is_loop)
        else:
            resume = m.suspend()
            block = m.collect(body)
            resume()
    finally:
        kernel.header_taint = outer_taint
    try:
        statements = list(construct.close(m, block)) if opened else [If(m.origin, expr.Unknown(BOOL), block)]
    except FAILURES as error:
        m.recover(error, construct)
        statements = [If(m.origin, expr.Unknown(BOOL), block)]
    for stmt in statements:
        m.emit(stmt)
    return None if is_loop else signal


def unknown_block(m: Machine, unknown: Unknown, run: Callable[[], Signal]) -> Signal:
    """A block under a header that we do not understand. It may run any number of times."""
    m.opaque(unknown)
    resume = m.suspend()
    body = m.collect(run)
    resume()
    m.emit(While(m.origin, expr.Unknown(BOOL), body))
    return None
