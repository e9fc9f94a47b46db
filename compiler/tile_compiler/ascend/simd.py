"""`T.SimdVF` as a function on 256-byte registers, for the operations that use every lane in order."""

from tile_compiler.ascend.instructions import Pointer, VectorCall, instruction, vector_call
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import walk
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import ZERO, Binary, Call, Cast, Expr, Load, Var
from tile_compiler.ir.statements import Allocate, Assume, Block, For, If, Let, Section, Stmt, Store
from tile_compiler.ir.traverse import map_blocks
from tile_compiler.ops.ascend.cores import PRIVATE
from tile_compiler.source import Origin

_OPERATORS = ("add", "sub", "mul", "div", "max", "min")
_CALLS = {"exp": "exp", "log": "ln", "sqrt": "sqrt", "abs": "abs", "neg": "neg"}


class _Function:
    def __init__(self) -> None:
        self._registers: dict[Var, Load] = {}

    def block(self, block: Block) -> Block:
        code: list[Stmt] = []
        for stmt in block:
            self._statement(stmt, code)
        return tuple(code)

    def _statement(self, stmt: Stmt, code: list[Stmt]) -> None:
        origin = stmt.origin
        match stmt:
            case Let() if stmt.var.dtype.lanes > 1:
                self._registers[stmt.var] = self._compute(origin, stmt.value, code, stmt.var.name)
            case Store() if stmt.value.dtype.lanes > 1 and stmt.buffer.scope in PRIVATE:
                code.append(Store(origin, stmt.buffer, stmt.indices, self._register(origin, stmt.value, code)))
            case Store() if stmt.value.dtype.lanes > 1:
                target, value = _address(stmt.buffer, stmt.indices).written, self._register(origin, stmt.value, code)
                code.append(
                    instruction(origin, "V", f"asc_storealign({{}}, {{}}, {_mask(value.dtype)});", target, value)
                )
            case Let() | Store() | For() | If() | Allocate():
                if any(a.region.buffer.scope not in PRIVATE for a in stmt.accesses()):
                    raise Refusal("a single element of UB in `T.SimdVF` is not supported", origin)
                code.append(map_blocks(stmt, self.block))
            case Assume():
                pass
            case _:
                names = [part.name for node in stmt.expressions() for part in walk(node) if isinstance(part, Call)]
                raise _unsupported(getattr(stmt, "name", names[0] if names else "this statement"), origin)

    def _register(self, origin: Origin, node: Expr, code: list[Stmt]) -> Expr:
        if isinstance(node, Var) and node in self._registers:
            return self._registers[node]
        if isinstance(node, Load) and node.buffer.scope in PRIVATE:
            return node
        return self._compute(origin, node, code, "value")

    def _compute(self, origin: Origin, node: Expr, code: list[Stmt], name: str) -> Load:
        result = Load(Buffer(name, (ZERO + 1,), node.dtype, Scope.VAR, origin), (ZERO,))
        mask = _mask(node.dtype)
        step: Stmt
        if isinstance(node, Load) and node.buffer.scope not in PRIVATE:
            step = instruction(origin, "V", "asc_loadalign({}, {});", result, _address(node.buffer, node.indices))
        elif isinstance(node, Cast) and node.value.dtype == node.dtype.with_lanes(1) and node.value.pure:
            step = instruction(origin, "V", "asc_duplicate_scalar({}, {});", result, node.value)
        elif isinstance(node, Binary) and node.op in _OPERATORS:
            a, b = (self._register(origin, operand, code) for operand in node.operands)
            step = instruction(origin, "V", f"asc_{node.op}({{}}, {{}}, {{}}, {mask});", result, a, b)
        elif isinstance(node, Call) and node.name in _CALLS:
            operand = self._register(origin, node.operands[0], code)
            step = instruction(origin, "V", f"asc_{_CALLS[node.name]}({{}}, {{}}, {mask});", result, operand)
        elif isinstance(node, Load) or node in self._registers:
            step = Store(origin, result.buffer, result.indices, self._register(origin, node, code))
        else:
            raise _unsupported(f"T.{node.name}" if isinstance(node, Call) else "this vector value", origin)
        code += (Allocate(origin, result.buffer), step)
        return result


def _unsupported(what: str, origin: Origin) -> Refusal:
    return Refusal(f"{f'`{what}`' if what.startswith('T.') else what} is not lowered in `T.SimdVF`", origin)


def _mask(dtype: DType) -> str:
    return f"asc_create_mask_b{dtype.bits}(PAT_ALL)"


def _address(buffer: Buffer, indices: tuple[Expr, ...]) -> Pointer:
    if buffer.scope is not Scope.UB:
        raise Refusal(f"a register cannot be loaded from or stored to {buffer.scope.value} memory")
    return Pointer(buffer, buffer.flatten(indices))


def simd_function(section: Section) -> VectorCall:
    return vector_call(section.origin, "simd", _Function().block(section.body))
