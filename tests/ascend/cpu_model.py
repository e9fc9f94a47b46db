"""Compiles generated AscendC with g++ against the CPU model in `model/`, and runs every core of it."""

import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tile_compiler.interpreter.tensors import bytes_of, sizes_of
from tile_compiler.ir.expr import Var

MODEL = Path(__file__).parent / "model"
COMPILER = ["g++", "-std=c++20", "-w", "-pipe", f"-I{MODEL}"]
SANITIZER = ["-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]


class ModelError(Exception):
    """The text does not compile, or does something that the hardware leaves undefined."""


def _run(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    if done.returncode:
        raise ModelError(done.stderr.strip() or f"exit status {done.returncode}")


def _cores(text, entry):
    """The cube and vector cores of a block, as the entry's own qualifiers ask for them."""
    qualifiers = re.search(rf'extern "C" (.*) void {entry.name}\(', text)[1]
    mixed = re.search(r"__mix__\((\d), (\d)\)", qualifiers)
    return mixed.groups() if mixed else (1, 0) if "__cube__" in qualifiers else (0, 1)


class Model:
    def __init__(self, folder):
        self._folder = Path(folder)
        self._objects = [self._folder / "machine.o", self._folder / "instructions.o"]
        for target in self._objects:
            _run([*COMPILER, "-O2", "-c", MODEL / f"{target.stem}.cpp", "-o", target])

    def run(self, generated, arguments, *, text=None, blocks=None):
        """Each tensor's bytes after all launches. `text` replaces the generated one, and `blocks` limits the grid."""
        text, scalars = text or generated.text, arguments.scalars
        tensors = list(dict.fromkeys(p for entry in generated.entries for p in entry.params if not isinstance(p, Var)))
        launches = []
        for entry in generated.entries:
            values = (
                f"{scalars[p]!r}" if isinstance(p, Var) else f"Address{{model::tensor({tensors.index(p)})}}"
                for p in entry.params
            )
            (grid,), (cubes, vectors) = sizes_of(entry.grid, scalars), _cores(text, entry)
            call = f"[] {{ {entry.name}({', '.join(values)}); }}"
            launches.append(f"model::launch({min(grid, blocks or grid)}, {cubes}, {vectors}, {call});")
        main = (
            "struct Address { void* at; template <typename T> operator T*() { return static_cast<T*>(at); } };\n"
            f"int main(int n, char** v) {{ model::start(n, v, {int('c_api/' in text)}); {' '.join(launches)} }}\n"
        )
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            program, files = Path(folder, "kernel"), [Path(folder, f"{n}.bin") for n in range(len(tensors))]
            _run(
                [*COMPILER, *SANITIZER, "-x", "c++", "-", "-x", "none", *self._objects, "-o", program],
                input=text + main,
            )
            for tensor, path in zip(tensors, files, strict=True):
                with path.open("wb") as file:
                    if tensor in arguments.tensors:
                        arguments.tensors[tensor].tofile(file)
                    file.truncate(bytes_of(tensor, scalars))
            _run([program, *files])
            return {tensor: np.memmap(path, np.uint8, "c") for tensor, path in zip(tensors, files, strict=True)}
