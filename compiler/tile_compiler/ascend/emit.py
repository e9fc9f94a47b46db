"""Prints each core's lowered statements, and the entry function around them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tile_compiler.ascend.expressions import MACROS, SIMT_FUNCTIONS, Expressions
from tile_compiler.ascend.instructions import Argument, Instruction, Order, Pointer, VectorCall
from tile_compiler.ascend.sync_text import SyncText
from tile_compiler.c_text import SUM, Names
from tile_compiler.findings import Refusal
from tile_compiler.generated import Line, Placement
from tile_compiler.ir.arith import product
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import Expr, Load, Var, constant
from tile_compiler.ir.statements import Allocate, Block, Evaluate, For, If, Jump, Launch, Let, Stmt, Store, While
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.ascend.cores import PRIVATE
from tile_compiler.ops.ascend.hardware import OWNERS, Core
from tile_compiler.ops.ascend.sync import CrossFlag, Flag, PipeBarrier, Rendezvous, SyncAll
from tile_compiler.source import Origin

_POSITIONS = {Scope.UB: "VECCALC", Scope.L1: "A1", Scope.L0A: "A2", Scope.L0B: "B2", Scope.L0C: "CO1"}
_SPACES = {Scope.GLOBAL: "gm", Scope.UB: "ubuf", Scope.L1: "cbuf", Scope.L0A: "ca", Scope.L0B: "cb", Scope.L0C: "cc"}
_RESERVED = """
    AscendC model cce half bfloat16_t vector_float vector_half block_idx block_num threadIdx blockIdx blockDim gridDim
    sqrt tl_shape tl_given tl_kept fp8_e4m3fn_t fp8_e5m2_t
    event_t pipe_t dim3 QuantMode_t GM_ADDR PAT_ALL TL_MIN TL_MAX TL_FLOORDIV TL_FLOORMOD
"""
_VENDORS = ("asc_", "ASC_", "ASCEND", "PIPE_")


class _Names(Names):
    def fresh(self, hint: str) -> str:
        return super().fresh(f"v_{hint}" if hint.lstrip("_").startswith(_VENDORS) else hint)


class Function(NamedTuple):
    """One launch, ready to print."""

    launch: Launch
    params: Sequence[Buffer | Var]
    programs: Mapping[Core, Block]
    placements: Mapping[Buffer, Placement]


class Emitter:
    def __init__(self, is_950: bool) -> None:
        self.is_950 = is_950
        self.names = _Names({*_RESERVED.split(), *SIMT_FUNCTIONS.values()})
        self.print = Expressions(self.names, is_950)
        self._finished: list[Line] = []
        self._lines: list[Line] = []
        self._depth = 0
        self._lets: list[tuple[Var, Line, set[Var]]] = []
        self._sync: SyncText
        self._entry = ""
        self._vector_functions: dict[Stmt, str] = {}
        self._kinds: set[str] = set()

    def lines(self) -> tuple[Line, ...]:
        headers = ["c_api/asc_simd.h", *["simt_api/asc_simt.h"] * ("simt" in self._kinds)]
        head = [
            f"// tile-lint's lowering for Ascend {'950' if self.is_950 else 'A2/A3'}, not TileLang's own output.",
            "// It has not been compiled with CANN or run on an NPU.",
            *(f'#include "{header}"' for header in (headers if self.is_950 else ["kernel_operator.h"])),
            *(macro for name, macro in MACROS.items() if name in self.print.macros),
        ]
        return (*map(Line, head), *self._finished)

    def _line(self, text: str, origin: Origin | None) -> Line:
        self._lines.append(Line("  " * self._depth + text, origin))
        return self._lines[-1]

    def _nested(self, header: str, block: Block, origin: Origin, close: bool = True) -> None:
        self._line(f"{header} {{", origin)
        self._depth += 1
        self._block(block)
        self._depth -= 1
        if close:
            self._line("}", origin)

    def _pruned(self, lines: list[Line]) -> list[Line]:
        """Without the definitions that nothing came to use."""
        unused, used = set(), self.print.mentioned
        for var, line, mentions in reversed(self._lets):
            if var in used:
                used |= mentions
            else:
                unused.add(id(line))
        return [line for line in lines if id(line) not in unused]

    def entry(self, name: str, function: Function) -> str:
        programs, origin = function.programs, function.launch.origin
        self._entry = self.names.fresh(name)
        calls = [stmt for block in programs.values() for stmt in statements(block) if isinstance(stmt, VectorCall)]
        self._vector_functions = {call: self.names.fresh(f"{self._entry}_{call.kind}") for call in calls}
        self._lines, self._lets, self._depth = [], [], 1
        with self.names.scope():
            params = self._parameters(function)
            self._line("asc_init();" if self.is_950 else "AscendC::InitSocState();", origin)
            shared = self.print.tensors
            qualifier, guards = self._cores(function)
            for core, block in programs.items():
                self.print.tensors, self.print.mentioned = dict(shared), set()
                start, self._lets = len(self._lines), []
                with self.names.scope():
                    self._core(function, core, block, guards.get(core), qualifier)
                self._lines[start:] = self._pruned(self._lines[start:])
        signature = Line(f'extern "C" {qualifier} void {self._entry}({", ".join(params)}) {{', origin)
        self._finished += [Line(""), signature, *self._lines, Line("}", origin)]
        return self._entry

    def _cores(self, function: Function) -> tuple[str, dict[Core, str]]:
        """The entry's qualifiers, and the test for each kind of core where the launch has both."""
        launch, programs = function.launch, function.programs
        syncs = [s for block in programs.values() for s in statements(block) if isinstance(s, CrossFlag | SyncAll)]
        prefix = "__schedmode__(1) " * any(isinstance(s, SyncAll) or s.mode == 0 for s in syncs) + "__global__ "
        if len(programs) == 1 and not ("vector" in programs and launch.thread_vars) and (self.is_950 or not syncs):
            return f"{prefix}__{next(iter(programs))}__", {}
        test = "ASC_IS" if self.is_950 else "ASCEND_IS"
        vectors = 2 if launch.thread_vars or self.is_950 else 1
        alone = " if (asc_get_sub_block_id() == 0)" * (vectors == 2 and not launch.thread_vars)
        return f"{prefix}__mix__(1, {vectors})", {"cube": f"if {test}_AIC", "vector": f"if {test}_AIV{alone}"}

    def _parameters(self, function: Function) -> list[str]:
        self.print.tensors = {}
        views = _tensors(stmt for block in function.programs.values() for stmt in statements(block))
        params = []
        for param in function.params:
            name = self.names.declare(param)
            if isinstance(param, Var):
                params.append(f"{self.print.declared_type(param)} {name}")
                continue
            address = name if self.is_950 else self.names.fresh(f"{name}_gm")
            params.append(f"{self._pointer_type(param)} {name}" if self.is_950 else f"GM_ADDR {address}")
            for view in (view for view in views if view.storage is param):
                own = name if view.dtype == param.dtype else self.names.fresh(f"{name}_{view.dtype}")
                self.print.tensors[param, view.dtype] = own
                pointer, kind = self._pointer_type(view), self.print.type_name(view.dtype)
                if not self.is_950:
                    self._line(f"AscendC::GlobalTensor<{kind}> {own};", param.origin)
                    self._line(f"{own}.SetGlobalBuffer(({pointer}){address});", param.origin)
                elif own != name:
                    self._line(f"{pointer} {own} = ({pointer}){name};", param.origin)
        return params

    def _pointer_type(self, buffer: Buffer) -> str:
        return f"__{_SPACES[buffer.scope]}__ {self.print.type_name(buffer.dtype)}*"

    def _core(self, function: Function, core: Core, block: Block, guard: str | None, qualifier: str) -> None:
        launch, origin = function.launch, function.launch.origin
        self._sync = SyncText(self.print, core, function.programs, max(1, len(launch.thread_vars) * 2))
        if guard:
            self._line(f"{guard} {{", origin)
            self._depth += 1
        # On A2 the vector cores are numbered across the whole launch.
        halved = " / 2" * (core == "vector" and qualifier.endswith("2)"))
        ids = [(launch.block_vars[0], "block_idx" if self.is_950 else f"AscendC::GetBlockIdx(){halved}")]
        if core == "vector" and launch.thread_vars:
            ids.append(
                (launch.thread_vars[0], "asc_get_sub_block_id()" if self.is_950 else "AscendC::GetSubBlockIdx()")
            )
        for var, value in ids:
            self._define(var, value, set(), origin)
        for view in _tensors(statements(block)):
            # On 950 the cube core also writes into UB, and the vector cores into L1.
            if OWNERS.get(view.scope) == core or (view.scope in (Scope.UB, Scope.L1) and self.is_950):
                self._declare(view, function.placements[view.storage])
        self._block(block)
        if guard:
            self._depth -= 1
            self._line("}", origin)

    def _declare(self, view: Buffer, where: Placement) -> None:
        storage, kind = view.storage, self.print.type_name(view.dtype)
        name = self.names.fresh(storage.name if view.dtype == storage.dtype else f"{storage.name}_{view.dtype}")
        self.print.tensors[storage, view.dtype] = name
        if self.is_950:
            address = f"asc_get_phy_buf_addr({where.offset})" if view.scope is Scope.UB else str(where.offset)
            text = f"{self._pointer_type(view)} {name} = ({self._pointer_type(view)}){address};"
        else:
            place = (
                f"AscendC::TPosition::{_POSITIONS[view.scope]}, {where.offset}, {where.bytes * 8 // view.dtype.bits}"
            )
            text = f"AscendC::LocalTensor<{kind}> {name}({place});"
        self._line(text, storage.origin)

    def _define(self, var: Var, value: str, mentions: set[Var], origin: Origin) -> None:
        line = self._line(f"const {self.print.declared_type(var)} {self.names.declare(var)} = {value};", origin)
        self._lets.append((var, line, mentions))

    def _block(self, block: Block) -> None:
        aliases = self.print.aliases
        with self.names.scope():
            for stmt in block:
                try:
                    self._statement(stmt)
                except Refusal as refusal:
                    refusal.origin = refusal.origin or stmt.origin
                    raise
        self.print.aliases = aliases

    def _argument(self, argument: Argument) -> str:
        if isinstance(argument, Pointer):
            return self.print.pointer(argument)
        return self.print.text(argument) if isinstance(argument, Expr) else self.print.type_name(argument)

    def _statement(self, stmt: Stmt) -> None:
        show, origin = self.print, stmt.origin
        match stmt:
            case VectorCall():
                self._vector_call(stmt)
            case Instruction():
                self._line(stmt.template.format(*map(self._argument, stmt.arguments)), origin)
            case Flag() | Order() | PipeBarrier() | CrossFlag() | SyncAll() | Rendezvous():
                for text in self._sync.lines(stmt):
                    self._line(text, origin)
            case Let():
                outer, show.mentioned = show.mentioned, set()
                self._define(stmt.var, show.text(stmt.value), show.mentioned, origin)
                show.mentioned = outer
                show.alias(stmt.var, stmt.value)
            case Allocate():
                self._allocate(stmt.buffer, origin)
            case Store():
                (name, at), value = show.element(stmt.buffer, stmt.indices), show.exact(stmt.value)
                plain = self.is_950 or stmt.buffer.scope in PRIVATE
                target = name if at is None else f"{name}[{at}]"
                self._line(f"{target} = {value};" if plain else f"{name}.SetValue({at}, {value});", origin)
            case For():
                with self.names.scope():
                    extent = show.text(stmt.extent, SUM)
                    kind, var = show.declared_type(stmt.var), self.names.declare(stmt.var)
                    end = self.names.fresh(f"{var}_end") if not stmt.extent.pure else None
                    start = f"{kind} {var} = 0" + (f", {end} = {extent}" if end else "")
                    self._nested(f"for ({start}; {var} < {end or extent}; ++{var})", stmt.body, origin)
            case If():
                self._nested(f"if ({show.text(stmt.condition)})", stmt.then, origin, close=not stmt.otherwise)
                if stmt.otherwise:
                    self._nested("} else", stmt.otherwise, origin)
            case While():
                self._nested(f"while ({show.text(stmt.condition)})", stmt.body, origin)
            case Jump():
                self._line(f"{stmt.kind};", origin)
            case Evaluate():
                self._line(f"(void)({show.text(stmt.value)});", origin)
            case _:
                raise Refusal("this statement is not supported here")

    def _allocate(self, buffer: Buffer, origin: Origin) -> None:
        count, kind = constant(product(buffer.shape)), self.print.type_name(buffer.dtype)
        if count is None:
            raise Refusal(f"the size of `{buffer.name}` is known only at launch")
        rest = f"[{count}]" if buffer.scope is Scope.LOCAL else "" if buffer.dtype.lanes > 1 else " = {}"
        self._line(f"{kind} {self.names.declare(buffer)}{rest};", origin)

    def _vector_call(self, call: VectorCall) -> None:
        show, origin, name = self.print, call.origin, self._vector_functions[call]
        arguments = list(map(self._argument, call.arguments))
        params = [f"{self._parameter_type(a)} {text}" for a, text in zip(call.arguments, arguments, strict=True)]
        caller = self._lines, self._depth, self._lets, show.aliases, show.mentioned
        self._lines, self._depth, self._lets, show.aliases, show.mentioned = [], 0, [], {}, set()
        show.function_kind = call.kind
        self._kinds.add(call.kind)
        bounds = f" __launch_bounds__({product(call.threads).lo})" * (call.kind == "simt")
        self._line(f"__{call.kind}_vf__{bounds} inline void {name}({', '.join(params)}) {{", origin)
        self._depth = 1
        with self.names.scope():
            for var, axis in zip(call.thread_vars, "xyz", strict=False):
                self._define(var, f"threadIdx.{axis}", set(), origin)
            self._block(tuple(call.code or ()))
        self._finished += [Line(""), *self._pruned(self._lines), Line("}", origin)]
        self._lines, self._depth, self._lets, show.aliases, show.mentioned = caller
        show.function_kind = None
        threads = [f"cce::dim3({', '.join(map(str, call.threads))})"] * (call.kind == "simt")
        self._line(f"asc_vf_call<{name}>({', '.join(threads + arguments)});", origin)

    def _parameter_type(self, argument: Argument) -> str:
        if isinstance(argument, Pointer):
            return "const " * (not argument.writes) + self._pointer_type(argument.buffer)
        assert isinstance(argument, Var | Load)
        return self.print.declared_type(argument) if isinstance(argument, Var) else self.print.type_name(argument.dtype)


def _tensors(stmts: Iterable[Stmt]) -> list[Buffer]:
    """One view for each storage and type in use."""
    found: dict[tuple[Buffer, DType], Buffer] = {}
    for stmt in stmts:
        for access in stmt.accesses():
            found.setdefault((access.region.buffer.storage, access.region.buffer.dtype), access.region.buffer)
    return list(found.values())
