import json
import os
import sys

import numpy as np
import pytest

from tests.support import ROOT, source, tile_lint
from tile_lsp.run.client import Runner
from tile_lsp.run.job import Job
from tile_lsp.workspace.files import InputError

NO_GPU = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}

LIBRARY = source("""
    @tilelang.jit
    def double(rows, width):
        @T.prim_func
        def main(x: T.Tensor((rows, width), T.float32)):
            with T.Kernel(rows, threads=32) as bx:
                row = T.alloc_shared((width,), T.float32)
                T.copy(x[bx, :], row)
                for i in T.Parallel(width):
                    x[bx, i] = 2 * row[i]
        return main
""")

DYNAMIC_DEPTH = source("""
    K = T.dynamic("K")

    @T.prim_func
    def gram(A: T.Tensor((64, K), T.float16), C: T.Tensor((64, 64), T.float32)):
        with T.Kernel(1, threads=128):
            a = T.alloc_shared((64, 64), T.float16)
            c = T.alloc_fragment((64, 64), T.float32)
            T.clear(c)
            for k in T.Pipelined(T.ceildiv(K, 64), num_stages=2):
                T.copy(A[0, k * 64], a)
                T.gemm(a, a, c, transpose_B=True)
            T.copy(c, C)
""")


@pytest.fixture(scope="module")
def runner():
    with Runner() as warm:
        yield warm


def on_cpu(path, **options):
    return Job(str(path), device="cpu", **options)


def test_without_a_gpu_the_interpreter_runs_and_the_report_says_so(scale, tmp_path):
    x = np.arange(5 * 96, dtype=np.float64).reshape(5, 96) % 100
    np.savez(tmp_path / "in.npz", x=x)
    files = ("--inputs", tmp_path / "in.npz", "--save", tmp_path / "out.npz")
    result = tile_lint("run", scale, "--arg", "factor=2", *files, "--output-format", "json", env=NO_GPU)
    (report,) = json.loads(result.stdout)
    assert result.returncode == 0 and report["ok"], result.stdout
    assert not report["on_gpu"] and "No GPU was used" in report["notes"][0]
    assert report["checks"] == [] and report["time_ms"] is None and "not checked" in report["summary"]
    assert report["arguments"]["rows"] == {"value": "5", "source": "inputs"}
    assert sys.platform == "darwin" or report["resources"][0]["registers"] > 0
    with np.load(tmp_path / "out.npz") as saved:
        assert saved.files == ["y"]
        np.testing.assert_array_equal(saved["y"], 2 * x)


def test_asking_for_a_gpu_that_is_not_there_fails(scale):
    result = tile_lint("run", scale, "--device", "cuda", env=NO_GPU)
    assert result.returncode == 1 and "--device cpu" in result.stdout


def test_a_kernel_with_errors_is_not_run(runner, tmp_path):
    saved = tmp_path / "out.npz"
    report = runner.run(on_cpu(ROOT / "examples/mistakes.py", kernel="adds_into_too_many_rows", save=str(saved)))
    assert not report.ok and "[element-count-mismatch]" in report.failure.message and not saved.exists()


def test_a_reference_function_is_compared(runner, scale):
    (right,) = runner.run(on_cpu(scale, reference="right", arguments={"factor": "0.25"})).checks
    assert right.status == "passed" and right.worst_error == 0
    assert runner.run(on_cpu(scale, reference="lambda x, width: right(x, width / 32)")).checks[0].status == "passed"
    assert "no such function" in runner.run(on_cpu(scale, reference="absent")).failure.message
    wrong = runner.run(on_cpu(scale, reference="wrong"))
    assert not wrong.ok and "instead of" in wrong.checks[0].detail
    broken = runner.run(on_cpu(scale, reference="broken"))
    assert "np.ones(3)" in scale.read_text().splitlines()[broken.failure.line - 1]


def test_sizes_that_tma_cannot_take_get_other_code(runner, tmp_path):
    (path := tmp_path / "dynamic.py").write_text(DYNAMIC_DEPTH)
    for depth, noted in (("48", False), ("45", True)):
        report = runner.run(on_cpu(path, arguments={"K": depth}))
        assert report.ok and any("TMA was not used" in note for note in report.notes) == noted


def test_the_inputs_replace_sampled_sizes(runner, tmp_path):
    (path := tmp_path / "library.py").write_text(LIBRARY)
    np.savez(tmp_path / "in.npz", x=np.ones((24, 40)))
    report = runner.run(on_cpu(path, inputs=str(tmp_path / "in.npz")))
    assert report.arguments["width"] == {"value": "40", "source": "inputs"} and "960 values" in report.results[0]


def test_only_a_reference_executes_the_file(runner, scale, tmp_path):
    scale.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n{scale.read_text()}")
    assert runner.run(on_cpu(scale)).ok and not (tmp_path / "ran").exists()


def test_unsaved_text_wins_over_the_disk(runner, scale):
    report = runner.run(on_cpu(scale, unsaved={str(scale): scale.read_text().replace("96", "32")}))
    assert report.arguments["width"]["value"] == "32"


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"X": np.zeros((2, 96))}, "no `X`"),
        ({"x": np.zeros((2, 95))}, r"shape \(2, 96\) with these arguments, but was given float64 of shape \(2, 95\)"),
        ({"x": np.array(["text"])}, "not an array of numbers"),
        ({"x": np.array([print], object)}, "allow_pickle"),
        (None, "not an .npz file"),
    ],
)
def test_bad_inputs_are_a_wrong_call(runner, scale, tmp_path, arrays, message):
    path = tmp_path / "in.npz"
    np.savez(path, **arrays) if arrays else path.write_text("text")
    with pytest.raises(InputError, match=message):
        runner.run(on_cpu(scale, inputs=str(path)))


def test_tensors_too_large_for_memory_are_refused(runner, scale):
    report = runner.run(on_cpu(scale, arguments={"rows": "2_000_000_000", "width": "4096"}))
    assert "memory" in report.failure.message


def test_a_hang_or_a_cancel_costs_only_the_child(runner, spin, scale):
    assert "took over 0.3 s" in runner.run(on_cpu(spin, timeout=0.3)).failure.message
    cancelled = runner.run(on_cpu(spin), lambda step: "interpreter" in step and runner.cancel())
    assert cancelled.cancelled and not cancelled.ok and cancelled.kernel == "spin"
    assert runner.run(on_cpu(scale)).ok


def test_the_working_folder_cannot_replace_our_modules(scale, tmp_path):
    (tmp_path / "numpy.py").write_text("raise SystemExit('imported from the repository')")
    assert tile_lint("run", scale, "--device", "cpu", cwd=tmp_path).returncode == 0


@pytest.mark.oracle
def test_tilelangs_own_code_and_errors(runner, scale):
    scale.write_text(scale.read_text().replace("factor=3.0", "factor"))  # nothing gives it, and TileLang needs it
    assert "__global__" in runner.emit(Job(str(scale))).source
    scale.write_text(scale.read_text().replace("T.Parallel(8, width)", "T.Parallel(8, width, colour=1)"))
    assert "colour=1" in scale.read_text().splitlines()[runner.emit(Job(str(scale))).failure.line - 1]
