"""Writes a thread-level program as one CUDA file, in which each line keeps the origin of its statement."""

from itertools import zip_longest
from typing import TypeGuard

from tile_compiler.c_text import SUM, Names, comment
from tile_compiler.cuda.emit.expressions import WORDS, Printer, is_narrow
from tile_compiler.cuda.emit.imported import Imported
from tile_compiler.cuda.emit.instructions import spell
from tile_compiler.cuda.emit.intrinsics import CALLED
from tile_compiler.cuda.emit.prelude import Prelude
from tile_compiler.cuda.program import ARENA_ALIGNMENT, Program
from tile_compiler.cuda.refusals import Placed
from tile_compiler.findings import Refusal
from tile_compiler.generated import Entry, Generated, Line
from tile_compiler.ir.arith import loads, product
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.dtypes import INT64
from tile_compiler.ir.expr import Expr, Var, constant
from tile_compiler.ir.statements import Allocate, Block, For, If, Launch, Let, Stmt, Store, While
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.barrier import Barrier
from tile_compiler.source import Origin

_VECTOR_TYPES = (f"{kind}{lanes}" for kind in ("float", "half", "int", "uint") for lanes in ("", 2, 4))
_BUILTINS = ("threadIdx", "blockIdx", "blockDim", "gridDim", "warpSize", "arena", "rng")
_RESERVED = CALLED | {*WORDS.values(), *_VECTOR_TYPES, *_BUILTINS}


def emit(program: Program) -> Generated:
    kernel = program.kernel
    imported, fast_math = Imported(program.imported), bool(kernel.pass_configs.get("tl.enable_fast_math"))
    printer = Printer(Names(_RESERVED | imported.names), Prelude(imported), kernel.target, fast_math)
    lines: list[Line] = []
    entries = []
    for launch, shared_bytes in zip(kernel.launches, program.shared_bytes, strict=True):
        name = printer.names.fresh(f"{kernel.name.removesuffix('_kernel')}_kernel")
        function = _Function(program, printer, launch)
        with printer.names.scope(), Placed(launch.origin):
            entries.append(function.write(name, shared_bytes))
        lines += (*function.lines, Line(""))
    title = comment(f"tile-lint's lowering of `{kernel.name}` for {kernel.target.name}. TileLang's own code differs.")
    front = map(Line, (title, "", *printer.prelude.lines(printer.types)))
    return Generated("cuda", (*front, *lines[:-1]), tuple(entries), program.placements, program.notes)


def _initialises(stmt: Stmt | None, declaration: Allocate) -> TypeGuard[Store]:
    """It is the `init` of a `T.alloc_var`. Any other store keeps a line of its own, for the line map."""
    cell = declaration.buffer
    if not isinstance(stmt, Store) or stmt.buffer is not cell or stmt.origin != declaration.origin:
        return False
    return all(load.buffer is not cell for load in loads(stmt.value))


class _Function:
    def __init__(self, program: Program, printer: Printer, launch: Launch) -> None:
        self.program = program
        self.printer = printer
        self.names = printer.names
        self.launch = launch
        self.lines: list[Line] = []
        self.indent = "  "
        self.renamed: list[str] = []
        self.arrays: list[tuple[int, Buffer]] = []
        """Declarations by line. Only the code after them shows which need to be aligned."""

    def write(self, name: str, shared_bytes: Expr) -> Entry:
        launch, origin = self.launch, self.launch.origin
        inputs = self.program.inputs[launch]
        parameters = [self._parameter(item, mode) for item, mode in inputs.items()]
        threads = tuple(extent.lo for extent in launch.threads)
        # As in TileLang. Without a count of blocks, ptxas would spill to fit more of them.
        bounds = [product(launch.threads).lo, launch.options.get("min_blocks") or 1]
        self.lines.append(Line(f'extern "C" __global__ void __launch_bounds__({", ".join(map(str, bounds))})', origin))
        self.lines.append(Line(f"{name}({', '.join(parameters)}) {{{self._renamed()}", origin))
        if shared_bytes.hi:
            self._line(f"extern __shared__ __align__({ARENA_ALIGNMENT}) unsigned char arena[];", origin)
        for variables, source in ((launch.block_vars, "blockIdx"), (launch.thread_vars, "threadIdx")):
            for var, axis in zip(variables, "xyz", strict=False):
                if var in self.program.used:
                    self._line(f"const {self._declare(var)} = {source}.{axis};", origin)
        # Or the compiler would correct each division for a negative index.
        for var, extent in zip(launch.thread_vars, threads, strict=False):
            if var in self.program.used:
                self._line(f"__builtin_assume(0 <= {self.names[var]} && {self.names[var]} < {extent});", origin)
        top, self.printer.state = len(self.lines), {}
        self._block(launch.body)
        self.lines.append(Line("}", origin))
        for number, buffer in self.arrays:
            if buffer in self.printer.punned:
                text, place = self.lines[number]
                code = text.lstrip()
                self.lines[number] = Line(f"{text.removesuffix(code)}alignas(16) {code}", place)
        self.lines[top:top] = [Line(f"  {kind} {variable};", origin) for variable, kind in self.printer.state.items()]
        maps = self.program.tensor_maps
        params = tuple(maps.get(item, item) if isinstance(item, Var) else item for item in inputs)
        cooperative = any(isinstance(stmt, Barrier) and stmt.group == "grid" for stmt in statements(launch.body))
        return Entry(name, params, launch.grid, threads, shared_bytes, cooperative)

    def _parameter(self, item: Buffer | Var, mode: str) -> str:
        name = self._name(item)
        if item in self.program.tensor_maps:
            return f"const __grid_constant__ {self.printer.prelude.helper('tensor_map')} {name}"
        type_name = self.printer.type_name(item.dtype)
        if isinstance(item, Var):
            return f"{type_name} {name}"
        # `__restrict__` would let a load move across the barrier after which another thread's store is due.
        restricted = mode != "both" and not self.launch.options.get("may_alias")
        return f"{'const ' * (mode == 'read')}{type_name}*{' __restrict__' * restricted} {name}"

    def _line(self, text: str, origin: Origin) -> None:
        self.lines.append(Line(self.indent + text + self._renamed(), origin))

    def _name(self, item: Buffer | Var) -> str:
        name = self.names.declare(item)
        if not item.name.isascii():
            self.renamed.append(f"{name} is {item.name}")
        return name

    def _renamed(self) -> str:
        """NVRTC takes only ASCII names, so a comment gives the user's own."""
        notes, self.renamed = self.renamed, []
        return f"  {comment(', '.join(notes))}" if notes else ""

    def _declare(self, var: Var) -> str:
        return f"{self.printer.declared_type(var)} {self._name(var)}"

    def _block(self, block: Block) -> None:
        initial = None
        for stmt, following in zip_longest(block, block[1:]):
            with Placed(stmt.origin):
                if stmt is initial:
                    continue
                if isinstance(stmt, Allocate) and stmt.buffer.scope is Scope.VAR:
                    initial = following if _initialises(following, stmt) else None
                    self._variable(stmt, initial)
                else:
                    self._statement(stmt)

    def _variable(self, stmt: Allocate, initial: Store | None) -> None:
        """TileLang starts one at zero, and kernels rely on it."""
        dtype = stmt.buffer.dtype
        value = self.printer.cut(initial.value) if initial else "{}" if dtype.lanes > 1 or is_narrow(dtype) else "0"
        self.arrays.append((len(self.lines), stmt.buffer))
        self._line(f"{self.printer.type_name(dtype)} {self._name(stmt.buffer)} = {value};", stmt.origin)

    def _nested(self, block: Block) -> None:
        outer = self.indent
        self.indent += "  "
        with self.names.scope():
            self._block(block)
        self.indent = outer

    def _statement(self, stmt: Stmt) -> None:
        text, origin = self.printer.text, stmt.origin
        match stmt:
            case Let():
                value = text(stmt.value)
                self._line(
                    f"{'const ' * (stmt.var.dtype.kind != 'handle')}{self._declare(stmt.var)} = {value};", origin
                )
                return
            case Allocate():
                self._allocate(stmt.buffer, origin)
                return
            case For():
                self._loop(stmt)
            case If():
                self._branch(stmt)
            case While():
                self._line(f"while ({text(stmt.condition)}) {{", origin)
                self._nested(stmt.body)
            case _:
                code = spell(stmt, self.printer)
                for line in (code if code.endswith("\n}") else f"{code};").split("\n"):
                    self._line(line, origin)
                return
        self._line("}", origin)

    def _branch(self, branch: If, opening: str = "if") -> None:
        self._line(f"{opening} ({self.printer.text(branch.condition)}) {{", branch.origin)
        self._nested(branch.then)
        match branch.otherwise:
            case (If() as other,):
                with Placed(other.origin):
                    self._branch(other, "} else if")
            case (_, *_):
                self._line("} else {", branch.origin)
                self._nested(branch.otherwise)

    def _loop(self, loop: For) -> None:
        extent = self.printer.text(loop.extent, SUM)
        factor = loop.options.get("unroll_factor")
        if loop.kind == "unroll":
            self._line("#pragma unroll" + (f" {factor}" if isinstance(factor, int) else ""), loop.origin)
        with self.names.scope():
            name = self._name(loop.var)
            kind = self.printer.type_name(INT64) if loop.var.dtype == INT64 else "int"
            self._line(f"for ({kind} {name} = 0; {name} < {extent}; ++{name}) {{", loop.origin)
            self._nested(loop.body)

    def _allocate(self, buffer: Buffer, origin: Origin) -> None:
        type_name, name = self.printer.type_name(buffer.dtype), self._name(buffer)
        if buffer in self.program.offsets:
            self._line(f"{type_name}* {name} = ({type_name}*)(arena + {self.program.offsets[buffer]});", origin)
            return
        self.arrays.append((len(self.lines), buffer))
        if constant(buffer.shape[0]) is None:
            raise Refusal(f"the size of `{buffer.name}` is known only at run time")
        if buffer.dtype.storage_bits < 8:  # Storing half a byte reads the other half.
            self._line(f"{type_name} {name}[{buffer.bytes}] = {{}};", origin)
        else:
            self._line(f"{type_name} {name}[{max(1, buffer.shape[0].lo)}];", origin)
