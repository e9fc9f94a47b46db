"""Python that works on NumPy's or Triton's arrays, or in CUDA C++, but not in a TileLang kernel."""

from collections.abc import Collection

from tile_compiler.evaluate.data import describe
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.values import Native
from tile_compiler.findings import Edit, Fix, Mistake, Related
from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.expr import Const, Expr
from tile_compiler.ir.printer import show
from tile_compiler.releases import LATEST

EARLY_RETURN = (
    "Python's `return` acts while the kernel is built, so it cannot depend on a run-time branch or loop. "
    "Put the rest under `else`, or end the thread with `T.thread_return()`."
)


def applies(m: Machine) -> bool:
    """Host code has torch's tensors, and older releases and the Ascend dialects read some of these differently."""
    return bool(m.building and m.kernel.open) and m.target.family == "cuda" and m.options.oldest_release == LATEST


def _is_tile(value: object) -> bool:
    return isinstance(value, Region) or (isinstance(value, Buffer) and value.scope is not Scope.VAR)


def check_arithmetic(m: Machine, operator: str, *operands: object) -> None:
    """A slice counts as a vector only beside a device value, whose own operator converts it."""
    tile = next(filter(_is_tile, operands), None)
    if tile is None or operator in ("eq", "ne") or not applies(m):
        return
    others = Expr | Buffer | int | float if isinstance(tile, Buffer) else int | float
    if all(_is_tile(each) or isinstance(each, others) for each in operands):
        advice = "Use `T.gemm`." if operator == "matmul" else "Work on its elements in a `T.Parallel` loop."
        message = f"Python's operators take single values, not all of {describe(tile)}. {advice}"
        raise Mistake("dtype-mismatch", message, any_size=True)


def check_store(m: Machine, buffer: Buffer, key: object, value: object) -> None:
    """Only a slice with both its bounds can be assigned, as a vector."""
    keys = key if isinstance(key, tuple) else (key,)
    unbounded = any(isinstance(each, slice) and (each.start is None or each.stop is None) for each in keys)
    if (unbounded or (isinstance(value, Buffer) and _is_tile(value))) and applies(m):
        advice = "`T.copy`" if _is_tile(value) else "`T.fill`, or a `T.Parallel` loop"
        message = f"`=` stores one element of `{buffer.name}`, not a tile. Use {advice}."
        raise Mistake("bad-argument", message, part="target", any_size=True)
    check_called(m, value)
    check_in_macro(m, f"store into `{buffer.name}`")


def check_in_macro(m: Machine, action: str) -> None:
    """Reported once for a function, which is then read as the macro that it should be."""
    function = m.frame.scope.owner
    if m.frame.device or not function or not applies(m) or ("not a macro", function) in m.kernel.notes:
        return
    if function.whole_span.line < function.line:
        return  # A decorator that we cannot see into may make it one.
    m.kernel.notes["not a macro", function] = True
    message = f"`{function.name}` is plain Python, which cannot {action}. Decorate it with `T.macro`."
    prefix, start = m.dialect_prefix(), function.between(0, 0)
    fix = Fix("Make it a macro", (Edit(start, f"@{prefix}macro\n{function.indent}"),)) if prefix else None
    related = (Related(function.name_span, "it is defined here"),)
    m.report(Mistake("runtime-value-in-python", message, any_size=True), related, fix)


def check_called(m: Machine, value: object) -> None:
    if isinstance(value, Native) and value.name.startswith("T.") and applies(m):
        raise Mistake("bad-argument", f"`{value.name}` is a function, where a value is needed. Call it.")


def check_logical(m: Machine, word: str, *operands: object) -> None:
    """`if` takes a number for a condition, but `and`, `or` and `not` do not."""
    for value in operands:
        if isinstance(value, Expr) and value.dtype.kind != "bool" and _on_device(m, value):
            message = f"`{word}` needs conditions, but `{show(value)}` is {value.dtype}. Compare it with 0."
            raise Mistake("dtype-mismatch", message)


def seeks_number(m: Machine, item: object, among: object) -> bool:
    """Python would look for a device value among plain numbers. It compares by identity, and so never finds it."""
    numbers = isinstance(among, range) or (
        isinstance(among, Collection) and bool(among) and all(isinstance(each, int | float) for each in among)
    )
    return isinstance(item, Expr) and _on_device(m, item) and numbers


def _on_device(m: Machine, value: Expr) -> bool:
    return applies(m) and type(value) is not Const and not m.is_symbolic(value)
