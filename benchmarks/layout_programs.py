"""Seeded programs that pass fragments through random copies, loops, reductions and GEMMs."""

import random
from collections.abc import Callable

from benchmarks.layout_kernels import kernel_file, policy
from tile_compiler.layout.tensor_cores import POLICIES


class _Program:
    """Every fragment is written whole before it is read, so only its layout can be wrong."""

    def __init__(self, rng: random.Random, rows: int, columns: int) -> None:
        self.rng, self.m, self.n = rng, rows, columns
        self.allocations: list[str] = []
        self.lines: list[str] = []
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.unread: set[str] = set()

    def new(self, *shape: int, kind: str = "float32") -> str:
        name = f"f{len(self.allocations)}"
        self.allocations.append(f'{name} = T.alloc_fragment({shape}, "{kind}")')
        self.shapes[name] = shape
        self.unread.add(name)
        return name

    def some(self, *shape: int) -> str:
        """A fragment to read: usually an old one, if there is one of that shape."""
        names = [name for name, own in self.shapes.items() if own == shape]
        if names and self.rng.random() < 0.85:
            name = self.rng.choice(names)
        else:
            name = self.new(*shape)
            source = f"{self.rng.choice('XH')}[{'0, ' * (2 - len(shape))}{', '.join(f'0:{n}' for n in shape)}]"
            self.lines.append(f"T.copy({source}, {name})" if self.rng.random() < 0.85 else f"T.fill({name}, 1)")
        self.unread.discard(name)
        return name

    def target(self, *shape: int) -> str:
        name = self.some(*shape) if self.rng.random() < 0.4 else self.new(*shape)
        self.unread.add(name)
        return name

    def loop(self, extents: tuple[int, ...], *body: str) -> None:
        self.lines.append(f"for {', '.join('ij'[: len(extents)])} in T.Parallel{extents}:")
        self.lines += [f"    {line}" for line in body]

    def shared(self, *shape: int) -> str:
        name = f"s{len(self.allocations)}"
        self.allocations.append(f'{name} = T.alloc_shared({shape}, "float16")')
        self.lines.append(f"T.fill({name}, 1)")
        return name

    def elementwise(self) -> None:
        m, n = self.m, self.n
        reads = [((m, n), "i, j"), ((m,), "i"), ((m,), "i"), ((n,), "j"), ((1,), "0")]
        other, at = self.rng.choice(reads)
        value = f"{self.some(m, n)}[i, j] * {self.some(*other)}[{at}]"
        self.loop((m, n), f"{self.target(m, n)}[i, j] = {value}")

    def vectors(self) -> None:
        extent = self.rng.choice([self.m, self.m, self.n])
        value = f"{self.some(extent)}[i] + {self.some(extent)}[i]"
        self.loop((extent,), f"{self.target(extent)}[i] = {value}")

    def reduction(self) -> None:
        dim, source = self.rng.choice([0, 1, 1, 1]), self.some(self.m, self.n)
        self.lines.append(f"T.reduce_max({source}, {self.target((self.n, self.m)[dim])}, dim={dim})")

    def total(self) -> None:
        source = self.some(self.rng.choice([self.m, self.n]))
        self.lines.append(f"T.reduce_sum({source}, {self.new(1)}, dim=0)")

    def reindexed(self) -> None:
        m, n = self.m, self.n
        shape, at = self.rng.choice(
            [
                ((n, m), "j, i"),
                ((n, m), "j, i"),
                ((m, n // 2), "i, j // 2"),
                ((m, n // 2), f"i, j % {n // 2}"),
                ((m, 2 * n), "i, 2 * j"),
                ((m, 2 * n), f"i, j + {n}"),
                ((m, n), f"i, {n - 1} - j"),
                ((m, n), f"i, (j + 1) % {n}"),
                ((m, n), "i, 0"),
                ((m, n), "0, j"),
                ((m * n,), f"i * {n} + j"),
            ]
        )
        value = f"{self.some(*shape)}[{at}]"
        self.loop((m, n), f"{self.target(m, n)}[i, j] = {value}")

    def serial(self) -> None:
        tile, total = self.some(self.m, self.n), self.some(self.m)
        self.unread.add(total)
        inner, outer = f"for k in T.serial({self.n}):", f"for i in T.Parallel({self.m}):"
        first, second = self.rng.sample([inner, outer], 2)
        self.lines += [first, f"    {second}", f"        {total}[i] += {tile}[i, k]"]

    def by_thread(self) -> None:
        self.lines += [f"for k in T.serial({self.m}):", f"    Y[b, 0, k] = {self.some(self.m)}[k]"]

    def sweep(self) -> None:
        """One axis by a serial loop, the other in parallel."""
        tile, kind = self.some(self.m, self.n), self.rng.choice(["serial", "serial", "unroll"])
        (steps, extent), at = self.rng.choice([((self.m, self.n), "k, i"), ((self.n, self.m), "i, k")])
        first, second = self.rng.sample([f"for k in T.{kind}({steps}):", f"for i in T.Parallel({extent}):"], 2)
        step = self.rng.choice([f"Y[b, {at}] = {tile}[{at}]", f"{tile}[{at}] = X[{at}]"])
        self.lines += [first, f"    {second}", f"        {step}"]

    def part(self) -> None:
        m, n, tile = self.m, self.n, self.some(self.m, self.n)
        rows, columns = self.rng.choice([(m // 2, n), (m, n // 2), (m, n // 2), (m - 1, n), (m, n - 1)])
        top, left = self.rng.choice([(0, 0), (m - rows, n - columns)])
        window, at = f"{tile}[{top}:{top + rows}, {left}:{left + columns}]", f"i + {top}, j + {left}"
        match self.rng.randrange(4):
            case 0:
                self.lines.append(f"T.copy({window}, Y[b, 0:{rows}, 0:{columns}])")
            case 1:
                self.lines.append(f"T.copy({window}, {self.new(rows, columns)})")
            case 2:
                self.loop((rows, columns), f"Y[b, i, j] = {tile}[{at}]")
            case _:
                self.loop((rows, columns), f"{tile}[{at}] = X[i, j]")

    def shifted(self) -> None:
        m, n, tile = self.m, self.n, self.some(self.m, self.n)
        by = self.rng.choice([1, 2, 8, n // 2])
        at = self.rng.choice([f"i, (j + {by}) % {n}", f"(i + {by}) % {m}, j", f"i, j ^ {by % n}", f"{m - 1} - i, j"])
        target = "Y[b, i, j]" if self.rng.random() < 0.5 else f"{self.target(m, n)}[i, j]"
        self.loop((m, n), f"{target} = {tile}[{at}]")

    def masked(self) -> None:
        m, n = self.m, self.n
        tile, limit = self.some(m, n), self.rng.choice(["i", f"{self.some(m)}[i]", "b"])
        self.unread.add(tile)
        self.loop((m, n), f"if j > {limit}:", f"    {tile}[i, j] = 0")

    def grouped(self) -> None:
        """Groups of columns are reduced through a view."""
        m, n, size = self.m, self.n, self.rng.choice([2, 4, 8])
        tile, scales = self.some(m, n // size * size), self.new(m, n // size)
        self.lines.append(f"T.reduce_max(T.reshape({tile}, {(m, n // size, size)}), {scales}, dim=2)")
        self.loop((m, n // size * size), f"Y[b, i, j] = {tile}[i, j] / {scales}[i, j // {size}]")

    def picked(self) -> None:
        """One value steers the whole block."""
        values = self.some(self.m)
        self.lines += [f"if {values}[{self.rng.choice(['0', '1', 'b'])}] > 0:", "    Y[b, 0, 0] = 1"]

    def product(self) -> None:
        m, n, result = self.m, self.n, self.new(self.m, self.n)
        del self.shapes[result]
        left = self.shared(m, n)
        if self.shapes and self.rng.random() < 0.4:
            source, left = self.some(m, n), self.new(m, n, kind="float16")
            self.lines.append(f"T.copy({source}, {left})")
            del self.shapes[left]
        self.shapes[result] = (m, n)
        chosen = policy(self.rng.choice([*POLICIES, "FullRow"]))
        self.lines.append(f"T.gemm({left}, {self.shared(n, n)}, {result}, clear_accum=True, {chosen})")

    def text(self, steps: list[Callable[[], None]], threads: int) -> str:
        for step in steps:
            step()
        for name, shape in self.shapes.items():
            if name in self.unread:
                self.lines.append(
                    f"T.copy({name}, Y[b, {'0, ' * (2 - len(shape))}{', '.join(f'0:{n}' for n in shape)}])"
                )
        size = (512, 32768)
        tensors = {"X": (size, "float32"), "H": (size, "float16"), "Y": ((2, *size), "float32")}
        return kernel_file(threads, "\n".join(self.allocations + self.lines), **tensors)

    def steps(self, count: int) -> list[Callable[[], None]]:
        usual = [self.elementwise, self.elementwise, self.vectors, self.reduction, self.reduction]
        rare = [self.reindexed, self.reindexed, self.total, self.serial, self.by_thread]
        return self.rng.choices(2 * usual + rare, k=count)


def free(rng: random.Random, target: str) -> str:
    """No GEMM, so TileLang chooses the layouts."""
    program = _Program(rng, rng.choice([2, 4, 8, 16, 32, 64, 128]), rng.choice([8, 16, 32, 64, 128, 256]))
    return program.text(program.steps(rng.randint(1, 4)), rng.choice([32, 64, 128, 128, 256]))


def ragged(rng: random.Random, target: str) -> str:
    """As `free`, with sizes that are not powers of two."""
    program = _Program(rng, rng.choice([2, 3, 4, 6, 12, 16, 48]), rng.choice([24, 48, 64, 96, 100, 128, 192, 384]))
    return program.text(program.steps(rng.randint(1, 3)), rng.choice([32, 64, 96, 128, 128, 192, 256]))


def anchored(rng: random.Random, target: str) -> str:
    """GEMMs fix some of the layouts."""
    program = _Program(rng, rng.choice([32, 64, 64, 128]), rng.choice([32, 64]))
    steps = program.steps(rng.randint(1, 3))
    if rng.random() < 0.5:
        steps.insert(rng.randint(0, len(steps)), program.product)
    return program.text([program.product, *steps], rng.choice([32, 64, 128, 128, 256]))


def indexed(rng: random.Random, target: str) -> str:
    """Fragments, a GEMM's or not, are reached by slices, shifts, views and serial loops."""
    program = _Program(rng, rng.choice([16, 32, 64, 64]), rng.choice([32, 64, 128]))
    odd = [program.sweep, program.part, program.shifted] * 2 + [program.masked, program.grouped, program.picked]
    steps = [program.product] * rng.randrange(2) + program.steps(rng.randrange(2)) + [rng.choice(odd)]
    return program.text(steps, rng.choice([32, 64, 128]))
