"""Where a statement runs: on which lanes, with which values.

A statement runs once for many *lanes*, and a value is an array with one entry for each. Its axes are

    (block, thread, one for each enclosing parallel loop variable..., vector lane)

and an axis along which the value does not vary has length 1, so broadcasting does the rest. A run-time
branch narrows the *mask* of active lanes instead of choosing one side. Inactive lanes compute rubbish,
which is never stored and never faults.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from tile_compiler.findings import Refusal
from tile_compiler.interpreter.numbers import Array, Value
from tile_compiler.ir.expr import Expr, Var
from tile_compiler.ir.statements import Launch
from tile_compiler.source import Origin

if TYPE_CHECKING:
    from tile_compiler.interpreter.machine import Machine

T = TypeVar("T")

BLOCK, THREAD = 0, 1

Waits = Iterator[Origin]
"""A statement in progress. It yields its place each time that it must wait for other threads."""


class Fault(Exception):
    """The kernel did something undefined."""

    def __init__(self, message: str, origin: Origin) -> None:
        super().__init__(f"line {origin.span.line}: {message}")
        self.message = message
        self.origin = origin


class Batch:
    """Blocks of one launch that advance together, statement by statement."""

    def __init__(self, machine: Machine, launch: Launch | None, threads: int, whole_grid: bool) -> None:
        self.machine = machine
        self.launch = launch
        self.threads = threads
        self.whole_grid = whole_grid
        self.clock = 1
        """Counts statements. It orders accesses, and when it stops the threads are deadlocked."""
        self._state: dict[object, Any] = {}

    def state(self, make: Callable[[Frame], T], frame: Frame) -> T:
        """Hardware state, such as copies in flight, made on first use."""
        if make not in self._state:
            self._state[make] = make(frame)
        return cast(T, self._state[make])


class Flow:
    """The lanes that have jumped out of one loop, or out of the launch."""

    __slots__ = ("ended", "outer", "skipping")

    def __init__(self, outer: Flow | None) -> None:
        self.outer = outer
        self.skipping: Array | None = None
        """They sit out the rest of this iteration."""
        self.ended: Array | None = None


class Frame:
    __slots__ = ("batch", "cores", "env", "flow", "mask", "memo", "origin", "shape", "vars")

    def __init__(self, batch: Batch, shape: tuple[int, ...], env: dict[Any, Any], origin: Origin) -> None:
        self.batch = batch
        self.shape = shape
        """Its last entry is 1. So is the thread axis, in code that the block runs as a whole."""
        self.env = env
        """Values by `Var`, and `Memory` by storage."""
        self.origin = origin
        self.mask: Array | None = None
        """None if every lane is active."""
        self.vars: tuple[Var, ...] = ()
        """The variable of each parallel axis."""
        self.cores = False
        """The thread axis holds Ascend's vector cores, each of which runs every statement whole."""
        self.flow = Flow(None)
        self.memo: dict[Expr, Value] = {}

    def copy(self) -> Frame:
        frame = object.__new__(Frame)
        frame.batch, frame.shape, frame.env, frame.origin = self.batch, self.shape, self.env, self.origin
        frame.mask, frame.vars, frame.flow, frame.memo = self.mask, self.vars, self.flow, {}
        frame.cores = self.cores
        return frame

    def fit(self, value: Value) -> Value:
        """A value from an enclosing frame, given this frame's axes."""
        if type(value) is np.ndarray and 1 < value.ndim < len(self.shape):
            return value.reshape(value.shape[:-1] + (1,) * (len(self.shape) - value.ndim) + value.shape[-1:])
        return value

    def where(self, condition: Value) -> Frame | None:
        """The active lanes on which the condition holds, or None if there are none."""
        if type(condition) is not np.ndarray or condition.size == 1:
            return self.copy() if condition else None
        mask = condition if self.mask is None else condition & self.mask
        count = np.count_nonzero(mask)
        if not count:
            return None
        frame = self.copy()
        frame.mask = None if count == mask.size else mask
        return frame

    def spread(self, variables: Sequence[Var], extents: Sequence[int]) -> Frame:
        """With a further axis for each variable."""
        frame = self.copy()
        frame.shape = (*self.shape[:-1], *extents, 1)
        frame.vars = (*self.vars, *variables)
        frame.mask = frame.fit(self.mask)
        frame.flow = Flow(None)
        for axis, variable in enumerate(variables, len(self.shape) - 1):
            self.env[variable] = frame.positions(axis)
        return frame

    def positions(self, axis: int) -> Array:
        shape = [1] * len(self.shape)
        shape[axis] = self.shape[axis]
        return np.arange(self.shape[axis]).reshape(shape)

    @property
    def active(self) -> Array:
        """The mask, at full size."""
        return np.broadcast_to(True if self.mask is None else self.mask, self.shape)

    def full(self, value: Value, lanes: int = 1) -> Array:
        return np.broadcast_to(value, (*self.shape[:-1], lanes))

    def any(self, condition: Value) -> bool:
        return bool(np.any(condition if self.mask is None else condition & self.mask))

    def witness(self, condition: Value, *values: Value) -> list[Any]:
        """The values on the first active lane where the condition holds."""
        condition, *arrays = np.broadcast_arrays(condition if self.mask is None else condition & self.mask, *values)
        first = np.unravel_index(np.argmax(condition), condition.shape)
        return [array[first].item() for array in arrays]

    def fault(self, message: str, condition: Value = True) -> Fault:
        """Adds which block it is, on the first lane where the condition holds."""
        variables = self.batch.launch.block_vars if self.batch.launch else ()
        ids = self.witness(condition, *(self.fit(self.env[variable]) for variable in variables))
        place = ", ".join(f"{variable.name} = {value}" for variable, value in zip(variables, ids, strict=True))
        return Fault(f"{message} (in the block with {place})" if place else message, self.origin)

    def refusal(self, construct: str) -> Refusal:
        return Refusal(f"the interpreter cannot run {construct}", self.origin)
