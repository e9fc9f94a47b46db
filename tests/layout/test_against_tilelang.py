"""A seeded slice of `benchmarks.layout_oracle`."""

import pytest

from benchmarks.layout_oracle import CHECKS, cases, compare, tilelang_server

pytestmark = pytest.mark.oracle

# A reversed index that stops TileLang's prover, and a serial loop over an accumulator's rows, which TileLang compiles
# into wrong code. docs/layouts.md describes both.
KNOWN = {"anchored": ["missed"], "indexed": ["false alarm"]}


@pytest.fixture(scope="module")
def tilelang():
    with tilelang_server() as server:
        yield server


@pytest.mark.parametrize("family", CHECKS)
def test_rules_predict_tilelang(family, tilelang):
    outcomes = {case: compare(case, tilelang) for case in cases(family, seed=0, count=8)}
    differing = {case: outcome for case, outcome in outcomes.items() if outcome not in ("caught", "clean", "undecided")}
    assert list(differing.values()) == KNOWN.get(family, []), differing
