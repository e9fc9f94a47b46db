"""A slice of other people's kernels. `python -m benchmarks.corpus` checks them all."""

import pytest

from benchmarks.corpus import PARTS, files_of, survey

REAL_MISTAKES = (
    "autodd/",
    "dsa_sparse_finetune/",
    "flash_attention_sm100/",
    "gdn/example_chunk_delta_h.py",
    "gemm_fp8/example_tilelang_gemm_fp8_sm100.py",
    "kda/chunk_inter_solve_fused.py",
)
"""The examples whose errors `docs/coverage.md` explains."""


@pytest.mark.parametrize(("part", "every"), [("examples", 9), ("tile-kernels", 3)])
def test_kernels_are_understood_without_a_false_error(part, every):
    paths = [path for path in files_of(PARTS[part]) if not any(name in path.as_posix() for name in REAL_MISTAKES)]
    result = survey(paths[::every])
    assert not result.crashes, result.crashes[0]
    assert not [found for found in result.findings if found.severity == "error"]
    assert result.statuses.total() >= 10
    assert result.understood >= 0.9 * result.statuses.total(), result.obstacles


def test_a_real_mistake_is_found():
    paths = [path for path in files_of(PARTS["examples"]) if path.name == "example_chunk_delta_h.py"]
    assert [found.rule for found in survey(paths).findings if found.severity == "error"] == ["uninitialized-read"]
