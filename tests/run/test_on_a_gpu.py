"""`tile-lint run` on real hardware. Skipped where there is no NVIDIA GPU."""

import json

import pytest

from tests.support import ROOT, source, tile_lint
from tile_lsp.run.client import Runner
from tile_lsp.run.gpu import Gpu
from tile_lsp.run.job import Job
from tile_lsp.run.nvrtc import Unavailable

MATMUL = ROOT / "examples/matmul.py"

# The interpreter cannot see into C, so these get as far as the device.
UNRULY = source("""
    HELPERS = '''
    __device__ int forever(int n) { while (n) __nanosleep(1000); return n; }
    __device__ int stray(int n) { return *(volatile int*)(8ll * n); }
    '''

    def unruly(function="forever"):
        @T.prim_func
        def main(x: T.Tensor((32,), T.int32)):
            with T.Kernel(1, threads=32):
                T.import_source(HELPERS)
                x[T.get_thread_binding()] = T.call_extern("int32", function, 1)
        return main
""")


@pytest.fixture(scope="module", autouse=True)
def gpu():
    try:
        return Gpu()
    except Unavailable as missing:
        pytest.skip(str(missing))


def report_of(*arguments):
    result = tile_lint("run", *arguments, "--device", "cuda", "--output-format", "json")
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout)[0]


def test_a_product_is_checked_and_timed(gpu):
    report = report_of(MATMUL)
    assert report["device"] == gpu.name and [check["status"] for check in report["checks"]] == ["passed"]
    assert 0 < report["tflops"] < report["peak_tflops"] and report["resources"][0]["occupancy"] > 0


@pytest.mark.oracle
def test_tilelang_as_the_engine():
    report = report_of(MATMUL, "--engine", "tilelang")
    assert report["compiler"].startswith("TileLang") and report["checks"][0]["status"] == "passed"
    assert report["tflops"] > 0 and report["resources"][0]["shared_bytes"] > 0
    assert report["resources"][0]["registers"] > 0


@pytest.mark.oracle
def test_a_torch_reference(scale):
    scale.write_text(f"{scale.read_text()}\nimport torch\ndef in_torch(x):\n    return torch.mul(x.float(), 3)\n")
    assert [check["status"] for check in report_of(scale, "--reference", "in_torch")["checks"]] == ["passed"] * 2


def test_a_hang_an_illegal_address_and_a_lack_of_memory_cost_only_the_child(scale, tmp_path):
    (unruly := tmp_path / "unruly.py").write_text(UNRULY)
    with Runner() as runner:

        def run(path, **arguments):
            return runner.run(Job(str(path), arguments=arguments, device="cuda", timeout=4))

        assert "Running on the GPU took over 4 s" in run(unruly).failure.message
        assert "illegal address" in run(unruly, function="'stray'").failure.message
        assert "too little free memory" in run(scale, rows="1_000_000_000").failure.message
        assert run(scale).checks[0].status == "passed"
