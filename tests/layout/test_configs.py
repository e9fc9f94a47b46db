"""`tile-lint kernels --configs`, and the hint that points to it."""

import json

import pytest

from tests.support import check, source, tile_lint

TUNED = """
CONFIGS = [
    dict(rows=128, stages=2, threads=128),
    dict(rows=128, stages=0, threads=256),
    dict(rows=32, stages=2, threads=128),
    dict(rows=256, stages=2, threads=128),
    dict(rows=128, stages=8, threads=128),
    dict(rows=128, stages=2, threads=96),
]

@tilelang.autotune(configs=CONFIGS)
@tilelang.jit
def product(n, rows=64, stages=1, threads=128):
    @T.prim_func
    def main(a: T.Tensor((n, n), "float16"), b: T.Tensor((n, n), "float16"), c: T.Tensor((n, n), "float32")):
        with T.Kernel(n // rows, n // 128, threads=threads) as (x, y):
            left = T.alloc_shared((rows, 64), "float16")
            right = T.alloc_shared((64, 128), "float16")
            acc = T.alloc_fragment((rows, 128), "float32")
            T.clear(acc)
            for k in T.Pipelined(n // 64, num_stages=stages):
                T.copy(a[x * rows, k * 64], left)
                T.copy(b[k * 64, y * 128], right)
                T.gemm(left, right, acc)
            T.copy(acc, c[x * rows, y * 128])
    return main
"""


@pytest.fixture
def path(tmp_path):
    """Its call passes a tuned parameter, so TileLang would not tune. The table lists the configs all the same."""
    (tmp_path / "tuned.py").write_text(source(TUNED + "product(1024, rows=64)\n"))
    return tmp_path / "tuned.py"


def test_each_config_has_its_figures_and_verdict(path):
    (row,) = json.loads(tile_lint("kernels", "--configs", "--output-format", "json", path).stdout)
    columns = ("shared_bytes", "accumulator_registers", "threads", "instruction", "verdict")
    assert [tuple(config[column] for column in columns) for config in row["configs"]] == [
        (65536, 128, 256, "wgmma", "ok"),
        (32768, 64, 256, "wgmma", "ok"),
        (40960, 32, 256, "mma.sync", "ok"),
        (98304, 256, 256, "wgmma", "spills"),
        (262144, 128, 256, "wgmma", "shared-memory-limit"),
        (65536, 0, 224, "", "gemm-warp-partition"),
    ]


def test_the_table_ends_with_counts_and_reasons(path):
    text = tile_lint("kernels", "--configs", "--target", "sm_80", path).stdout
    assert "6 configs: 3 ok, 1 spills, 1 shared-memory-limit, 1 gemm-warp-partition" in text
    assert "shared-memory-limit, first at line" in text and "wgmma" not in text


def test_the_hint_counts_the_configs_that_cannot_work():
    (found,) = check(TUNED + "product(1024)\n").findings
    assert found.rule == "autotune-config" and found.message.startswith("3 of the 6")
