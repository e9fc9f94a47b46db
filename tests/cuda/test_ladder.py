"""Other people's kernels, unchanged: the ladder lowers and compiles, and at small sizes its threads are right."""

import pytest

from benchmarks.ladder import LADDER
from benchmarks.lowering import shortened
from tests.interpreting import assert_lowering_agrees
from tile_compiler.lowering import lower
from tile_compiler.targets import TARGETS
from tile_lsp.run.nvrtc import compile_cuda
from tile_lsp.workspace.analysis import Request, Workspace

SMALL = {
    "rms_norm": {"M": 4},
    "conv": {"N": 1, "H": 16, "W": 16},
    "attn_fwd": {"batch": 1, "heads": 2, "seq_len": 300},
    "attn_bwd": {"batch": 1, "heads": 2, "seq_len": 256},
    "gqa_decode": {"seqlen_kv": 512, "num_split": 2},
    "mla_decode": {"seqlen_kv": 192},
    "cast_fp8": {"M": 32, "N": 256},
    "moe_routed": {"dhidden": 256, "dexpert": 128, "group_sum": 1024},
}


@pytest.mark.parametrize("rung", LADDER, ids=lambda rung: rung.name)
def test_rung(rung):
    arguments = {**rung.arguments, **{name: str(value) for name, value in SMALL.get(rung.name, {}).items()}}
    analysis = Workspace().analyse(str(rung.path), Request(rung.function, arguments, TARGETS["sm_90a"]))
    compilation = next(c for kernel in analysis.report.kernels for c in kernel.compilations if c.facts)
    assert not [found.message for found in compilation.findings]
    compile_cuda(lower(compilation).generated.text, "sm_90a")
    assert_lowering_agrees(shortened(compilation.facts), blocks=None if rung.name in SMALL else 2)
