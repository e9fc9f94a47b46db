"""The evaluator, put together from its parts."""

import ast
from collections.abc import Mapping, Sequence
from functools import partial

from tile_compiler.evaluate import calls
from tile_compiler.evaluate.control import COMPOUND, execute_if, unknown_loop
from tile_compiler.evaluate.device import device_construct
from tile_compiler.evaluate.expressions import EVALUATORS
from tile_compiler.evaluate.host.builtins import BUILTINS
from tile_compiler.evaluate.host.methods import data_attribute
from tile_compiler.evaluate.host.modules import MODULES
from tile_compiler.evaluate.host.system import OPEN
from tile_compiler.evaluate.imports import module_attribute, native_attribute
from tile_compiler.evaluate.machine import FAILURES, NO_KEYWORDS, CallTaints, Machine, Signal
from tile_compiler.evaluate.scopes import Module
from tile_compiler.evaluate.statements import SIMPLE, define, skip_broken
from tile_compiler.evaluate.values import DTypeName, Native, NativeModule, NativeObject, TorchDType, Unknown
from tile_compiler.ir.buffers import Buffer, Region
from tile_compiler.ir.expr import Expr
from tile_compiler.syntax.tree import Statement


class Interpreter(Machine):
    def evaluate(self, node: ast.expr) -> object:
        return EVALUATORS[type(node)](self, node)

    def execute(self, block: Sequence[Statement]) -> Signal:
        for position, line in enumerate(block):
            if signal := self._compound(line) if line.keyword else self._simple(line, line.nodes):
                return signal
            if self.building and (entering := self.building.entering):
                self.building.entering = None
                return device_construct(self, *entering, partial(self.execute, block[position + 1 :]))
        return None

    def execute_body(self, header: Statement) -> Signal:
        inline = getattr(header.nodes[0], "body", None) if header.nodes else None
        return self._simple(header, inline) if inline else self.execute(header.body)

    def _simple(self, line: Statement, nodes: Sequence[ast.stmt]) -> Signal:
        if not nodes:
            return self._broken(line)
        for node in nodes:
            self.begin(line, node)
            try:
                if signal := SIMPLE[type(node)](self, node):
                    return signal
            except FAILURES as error:
                self.opaque(self.recover(error))
        return None

    def _broken(self, line: Statement) -> Signal:
        failed, frame, was_lost = skip_broken(self, line), self.frame, self.frame.lost
        frame.lost = True
        try:
            return unknown_loop(self, line, failed) if line.body else None
        finally:
            frame.lost = was_lost

    def _compound(self, line: Statement) -> Signal:
        try:
            if line.keyword in ("def", "class"):
                define(self, line)
                return None
            if line.nodes or line.keyword == "if":
                return COMPOUND[line.keyword](self, line)
            if line.keyword in ("elif", "else"):
                return execute_if(self, line.arms)
            return self._broken(line)
        except FAILURES as error:
            self.opaque(self.recover(error))
            return None

    def call(
        self,
        function: object,
        args: Sequence[object] = (),
        keywords: Mapping[str, object] = NO_KEYWORDS,
        taints: CallTaints | None = None,
    ) -> object:
        return calls.call(self, function, args, keywords, taints)

    def call_native(self, native: Native, args: Sequence[object], keywords: Mapping[str, object]) -> object:
        return calls.call_native(self, native, args, keywords)

    def attribute(self, value: object, name: str) -> object:
        if isinstance(value, NativeModule):
            return native_attribute(self, value, name)
        if isinstance(value, Module):
            return module_attribute(self, value, name)
        if isinstance(value, NativeObject):
            return value.attribute(self, name)
        if isinstance(value, Unknown):
            return value
        if isinstance(value, Expr) and self.is_symbolic(value):
            self.require((value,))
        found = data_attribute(value, name)
        if found is not None:
            return found
        if isinstance(value, Buffer | Region | Expr | DTypeName):
            return self.library.attribute(
                self, DTypeName(value.dtype) if isinstance(value, TorchDType) else value, name
            )
        return Unknown(f"`.{name}` of a Python {type(value).__name__} is not understood")

    def builtin(self, name: str) -> object | None:
        return OPEN if name == "open" else BUILTINS.get(name)

    def standard_module(self, name: str) -> object | None:
        return MODULES.get(name)
