"""Scalar operations give the dtypes that they do in TileLang, and are refused where TileLang refuses them."""

import itertools
import json
import subprocess
import sys

import pytest

from tests.language.snippets import DTYPES, Case
from tests.support import compilation
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.debug import Print

pytestmark = pytest.mark.oracle

VALUES = ["flag", "u8", "i8", "i32", "u32", "i64", "u64", "e4m3", "bf16", "f16", "f32", "f64"]
BINARY = ["{} + {}", "{} // {}", "{} >> {}", "{} & {}", "T.max({}, {})", "T.if_then_else(flag, {}, {})"]
UNARY = """
exp exp2 log2 sqrt rsqrt erf sigmoid tanh floor ceil round trunc abs isnan isinf isfinite popcount clz bitwise_not
warp_reduce_sum any_sync ballot syncthreads_count match_any_sync __ffs __exp
"""
EXPRESSIONS = [
    *(form.format(a, b) for form in BINARY for a, b in itertools.product(VALUES[1:], [*VALUES[1:], "3", "2.5"])),
    *(f"T.{name}({value})" for name in UNARY.split() for value in ("i32", "u64", "f16", "f32")),
    *(form.format(value) for form in ("T.pow({}, 2)", "T.shfl_xor({}, 1)", "{} < 1", "-{}") for value in ("i8", "f16")),
    *("flag + i8", "flag & flag", "T.ceildiv(i64, 4)", "T.ceildiv(u32, 4)", "u32 & 0xFFFFFFFF", "T.clamp(f16, 0, 1.5)"),
    *("T.activemask()", "T.rng_rand()", "T.rng_rand_float(64)", "T.infinity('float16')", "T.max_value('int8')"),
]

SURVEY = """
import json, sys
import tilelang.language as T
from tilelang import tvm

dtypes, expressions = json.load(sys.stdin)
names = {"T": T, **{name: tvm.tirx.Var(name, dtype) for name, dtype in dtypes.items()}}
found = {}
for text in expressions:
    try:
        found[text] = str(eval(text, names).dtype)
    except Exception:
        found[text] = None
print(json.dumps(found))
"""


def test_the_result_types_are_tilelangs():
    job = json.dumps([DTYPES, EXPRESSIONS])
    reply = subprocess.run([sys.executable, "-c", SURVEY], input=job, capture_output=True, text=True, check=True)
    real = json.loads(reply.stdout.splitlines()[-1])
    # TileLang builds an integer's logarithm and the like, and fails only on the C++.
    late = {text for text in real if text.startswith("T.") and text[2:].partition("(")[0] in UNARY.split()}

    text = Case("types", "\n".join(f'T.print({each}, msg="{n}")' for n, each in enumerate(EXPRESSIONS)), {}).text
    prints = [stmt for stmt in statements(compilation(text).facts.kernel.body) if isinstance(stmt, Print)]
    ours = {EXPRESSIONS[int(stmt.message)]: str(stmt.value.dtype) for stmt in prints}

    different = {text: (ours.get(text), dtype) for text, dtype in real.items() if ours.get(text) != dtype}
    assert {text: pair for text, pair in different.items() if pair[0] or text not in late} == {}
    assert len(ours) > len(EXPRESSIONS) // 2
