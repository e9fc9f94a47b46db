"""A slice of tilelang-ascend's examples. `python -m benchmarks.ascend` runs them all."""

import pytest

from benchmarks.ascend import ASCEND_PARTS, kernels_of, outcome
from benchmarks.corpus_files import tilelang_ascend

pytestmark = pytest.mark.skipif(
    not tilelang_ascend(), reason="tilelang-ascend is not on PyPI: set TILE_LINT_ASCEND to a checkout"
)


@pytest.mark.parametrize(
    "name",
    [
        "elementwise/elementwise_add.py",
        "gemm/example_gemm.py",
        "flash_attention/flash_attn_bhsd.py",
        "developer_mode/matmul_add_developer.py",
        "normalization/layer_norm.py",
    ],
)
def test_it_has_no_error_and_matches_the_interpreter(model, name):
    outcomes = [outcome(model, compilation) for _, compilation in kernels_of(ASCEND_PARTS["ascend-a2"], name)]
    assert {verdict for verdict, _ in outcomes} == {"matches"}, outcomes
