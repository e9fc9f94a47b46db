"""A seeded slice of `benchmarks.layout_oracle`."""

import pytest

from benchmarks.layout_oracle import CHECKS, cases, compare, tilelang_server

pytestmark = pytest.mark.oracle


@pytest.fixture(scope="module")
def tilelang():
    with tilelang_server() as server:
        yield server


@pytest.mark.parametrize("family", CHECKS)
def test_rules_predict_tilelang(family, tilelang):
    outcomes = [(compare(case, tilelang), case) for case in cases(family, seed=0, count=8)]
    assert not [pair for pair in outcomes if pair[0] not in ("caught", "clean", "undecided")]
