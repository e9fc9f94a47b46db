import os
import sys

import pytest

from tests.support import check, source, tile_lint
from tile_compiler.options import MAX_SPECIALISATIONS
from tile_lsp.upstream.record import with_comments

LIBRARY = source("""
    from dataclasses import dataclass

    @dataclass(frozen=True)
    class Tiling:
        rows: int

    def body(n, rows, dtype):
        @T.prim_func
        def main(x: T.Tensor((n,), dtype)):
            with T.Kernel(n // rows) as bx:
                for i in T.Parallel(rows):
                    x[bx * rows + i] = 1
        return main

    @tilelang.jit
    def factory(n, tiling, dtype=T.float16, label="plain"):
        @T.prim_func
        def main(x: T.Tensor((n,), dtype)):
            with T.Kernel(n // tiling.rows) as bx:
                for i in T.Parallel(tiling.rows):
                    x[bx * tiling.rows + i] = 1
        return main

    @tilelang.jit
    def eager(x, rows=32):
        M = T.const("M")
        x: T.Tensor((M,), T.float32)
        with T.Kernel(M // rows) as bx:
            for i in T.Parallel(rows):
                x[bx * rows + i] = 1

    def nested(n):
        @tilelang.jit
        def inner(threads):
            @T.prim_func
            def main(x: T.Tensor((n,), T.float32)):
                with T.Kernel(1, threads=threads):
                    T.fill(x, 1)
            return main
        return inner
""")

PROGRAM = """
import sys, torch, library
library.factory.get_tir(512, library.Tiling(64), label="two\\nlines")
library.factory.get_tir(512, library.Tiling(64), label="two\\nlines")
library.eager.get_tir(torch.empty(96))
library.body(256, 128, "int32")
library.nested(640).get_tir(64)
sys.exit(3)
"""


@pytest.mark.oracle
def test_real_arguments_replace_samples_even_if_the_program_fails(tmp_path):
    (tmp_path / "library.py").write_text(LIBRARY)
    (tmp_path / "program.py").write_text(PROGRAM)
    result = tile_lint("record", "--", sys.executable, "program.py", cwd=tmp_path)
    text = (tmp_path / "library.py").read_text()
    assert result.returncode == 1 and "status 3" in result.stderr, result.stderr
    assert [line for line in text.splitlines() if line not in LIBRARY.splitlines()] == [
        "# <typecheck> kernel=body, n=256, rows=128, dtype='int32'",
        "# <typecheck> kernel=factory, n=512, tiling=Tiling(rows=64), dtype=T.float16, label='two\\nlines'",
        "# <typecheck> kernel=eager, rows=32, M=96",
        "# <typecheck> kernel=nested, n=640, threads=64",
    ]
    for kernel in check(text).kernels:
        assert kernel.understood
        assert {given.source for given in kernel.function.specialisations[0].arguments.values()} == {"typecheck"}


def test_an_interrupted_program_is_still_reported(tmp_path):
    program = "import os, signal, time; time.sleep(0.5); os.killpg(0, signal.SIGINT); time.sleep(60)"
    result = tile_lint("record", "--", sys.executable, "-c", program, cwd=tmp_path, start_new_session=True)
    assert "what it built until then was recorded" in result.stderr


def test_comments_keep_line_ends_are_not_repeated_and_are_limited():
    text = "import tilelang\r\n\r\n@tilelang.jit\r\ndef f(n):\r\n    pass\r\n"
    once, _ = with_comments(text, {"f": ["n=1"]})
    assert once == text.replace("@", "# <typecheck> kernel=f, n=1\r\n@")
    assert with_comments(once, {"f": ["n=1"]}) == (once, 0)
    many, surplus = with_comments(once, {"f": [f"n={n}" for n in range(MAX_SPECIALISATIONS + 3)]})
    assert (many.count("<typecheck>"), surplus) == (MAX_SPECIALISATIONS, 3)


def test_the_environments_own_sitecustomize_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import os\nos.environ['CUSTOMISED'] = str(os.getpid())")
    path = os.pathsep.join(filter(None, (str(tmp_path), os.environ.get("PYTHONPATH"))))
    program = "import os; print(os.environ['CUSTOMISED'] == str(os.getpid()))"
    result = tile_lint("record", "--", sys.executable, "-c", program, env={**os.environ, "PYTHONPATH": path})
    assert (result.returncode, result.stdout) == (0, "True\n")
    assert "built no TileLang kernel" in result.stderr


@pytest.mark.parametrize(("command", "message"), [((), "give the command"), (("./missing",), "cannot start")])
def test_a_wrong_command(command, message, tmp_path):
    result = tile_lint("record", "--", *command, cwd=tmp_path)
    assert result.returncode == 2 and message in result.stderr
