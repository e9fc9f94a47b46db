"""Compiles generated AscendC with g++ against the CPU model in `model/`, and runs every core of it."""

import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tile_compiler.interpreter.tensors import bytes_of, repeated, sizes_of
from tile_compiler.ir.expr import Var
from tile_lsp.run.checking import check_result

MODEL = Path(__file__).parent / "model"
COMPILER = ["g++", "-std=c++20", "-w", "-pipe", f"-I{MODEL}"]
SANITIZER = ["-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]


class ModelError(Exception):
    """The text does not compile, or does something that the hardware leaves undefined."""


class Store(NamedTuple):
    """One `DataCopyPad` from UB, with its `DataCopyExtParams`."""

    block: int
    vector_core: int
    tensor: int
    offset: int
    block_count: int
    block_length: int
    source_gap: int
    target_gap: int


class Result(NamedTuple):
    tensors: dict
    """Each one's bytes after all launches."""
    stores: list[Store]


def execute(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    if done.returncode:
        raise ModelError(done.stderr.strip() or f"exit status {done.returncode}")
    return done.stdout


def cores_of(text, name):
    """The cube and vector cores of a block, as the entry's own qualifiers ask for them."""
    qualifiers = re.search(rf'extern "C" (.*) void {name}\(', text)[1]
    mixed = re.search(r"__mix__\((\d), (\d)\)", qualifiers)
    return tuple(map(int, mixed.groups())) if mixed else (1, 0) if "__cube__" in qualifiers else (0, 1)


class Model:
    def __init__(self, folder):
        self._folder = Path(folder)
        self._objects = [self._folder / "machine.o", self._folder / "instructions.o"]
        for target in self._objects:
            source = MODEL / f"{target.stem}.cpp"
            if not target.exists() or target.stat().st_mtime < max(p.stat().st_mtime for p in MODEL.glob("*.*")):
                execute([*COMPILER, "-O1" if target.stem == "machine" else "-O3", "-c", source, "-o", target])

    def run(self, entries, text, arguments, *, blocks=None, trace=False, includes=()):
        """`blocks` lists, for each entry, the blocks to run."""
        scalars = arguments.scalars
        tensors = list(dict.fromkeys(p for entry in entries for p in entry.params if not isinstance(p, Var)))
        main = f"model::start(n, v, {int('asc_init' in text)}, {int(trace)});\n"
        for number, entry in enumerate(entries):
            values = (
                f"{scalars[p]!r}" if isinstance(p, Var) else f"Address{{model::tensor({tensors.index(p)})}}"
                for p in entry.params
            )
            ids = blocks[number] if blocks else range(*sizes_of(entry.grid, scalars))
            cubes, vectors = cores_of(text, entry.name)
            main += f"static const int ids{number}[] = {{{', '.join(map(str, ids))}}};\n"
            call = f"[] {{ {entry.name}({', '.join(values)}); }}"
            main += f"model::launch(ids{number}, {len(ids)}, {cubes}, {vectors}, {call});\n"
        text += "struct Address { void* at; template <typename T> operator T*() { return static_cast<T*>(at); } };\n"
        text += f"int main(int n, char** v) {{\n{main}}}\n"
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            program, files = Path(folder, "kernel"), [Path(folder, f"{n}.bin") for n in range(len(tensors))]
            options = [*SANITIZER, *(f"-I{each}" for each in includes), "-o", program]
            execute([*COMPILER, *options, "-x", "c++", "-", "-x", "none", *self._objects], input=text)
            for tensor, path in zip(tensors, files, strict=True):
                with path.open("wb") as file:
                    if tensor in arguments.tensors:
                        repeated(arguments.tensors[tensor], bytes_of(tensor, scalars)).tofile(file)
                    file.truncate(max(1, bytes_of(tensor, scalars)))
            stores = [Store(*map(int, line.split())) for line in execute([program, *files]).splitlines()]
            return Result({t: np.memmap(path, np.uint8, "c") for t, path in zip(tensors, files, strict=True)}, stores)

    def check(self, facts, generated, rehearsal):
        """Runs the blocks that the interpreter did, on the same inputs, and compares the results."""
        launches, samples = rehearsal.launches, rehearsal.samples
        blocks = [samples[launch].blocks for launch in launches] if samples else None
        result = self.run(generated.entries[: len(launches)], generated.text, rehearsal.arguments, blocks=blocks)
        return check_result(facts, rehearsal, lambda tensor, _: result.tensors.get(tensor))
