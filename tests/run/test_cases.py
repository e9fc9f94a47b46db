"""Every valid case file runs on the interpreter, on the inputs that we make up for it."""

import numpy as np
import pytest

from tests.support import ROOT
from tile_lsp.run.checking import rehearse
from tile_lsp.run.choosing import choose
from tile_lsp.run.comparison import lanes_at
from tile_lsp.run.job import Job
from tile_lsp.run.sampling import QUICK
from tile_lsp.run.sizes import choose_scalars


@pytest.mark.parametrize("path", sorted((ROOT / "tests/cases/cuda").glob("*_ok.py")), ids=lambda path: path.stem)
def test_it_stores_finite_values(path):
    facts = choose(Job(str(path)), None).compilation.facts
    outcome = rehearse(facts, choose_scalars(facts.kernel, {}), {}, 0, QUICK).outcome
    values = [lanes_at(tensor, data, outcome.stored.get(tensor)) for tensor, data in outcome.tensors.items()]
    assert any(each.size for each in values) and all(np.isfinite(each.astype(float)).all() for each in values)
