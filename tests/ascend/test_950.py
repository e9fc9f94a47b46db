"""Ascend 950, beside TileLang's own lowering of the same kernels."""

import importlib.util
import re
from pathlib import Path

import numpy as np
import pytest

from tests.ascend.cpu_model import COMPILER, cores_of, execute
from tests.ascend.support import a950, assert_matches_interpreter, modelled
from tests.interpreting import arguments_for, facts_of, interpreted
from tile_compiler.ascend.compile import generate
from tile_compiler.dialects.library import find_module
from tile_compiler.interpreter.tensors import to_array
from tile_compiler.ir.expr import Var
from tile_lsp.upstream.client import KernelCall, Upstream

GEMM = {"M_DIM": 512, "K_DIM": 512, "N_DIM": 768, "MIXED": None, "hf32": None, "acc": False}
SPLIT_K = {"M_DIM": 512, "K_DIM": 1024, "N_DIM": 512, "split_k": 4, "deterministic": False}
EXAMPLES = {
    "vecadd": ("example_vecadd", "vector_add", {"N": 1 << 20, "mode": "simt"}),
    "vecadd-simd": ("example_vecadd", "vector_add", {"N": 1 << 19, "mode": "simd"}),
    "rmsnorm": ("example_rmsnorm", "rms_norm_fwd", {"batch": 128, "d": 4096}),
    "gemm-mixed": ("example_gemm", "gemm", {**GEMM, "dtype": "bfloat16", "out_dtype": "float32"}),
    "gemm-narrow": ("example_gemm", "gemm", {**GEMM, "dtype": "bfloat16", "out_dtype": "bfloat16"}),
    "split-k": ("example_gemm_splitk", "gemm_splitk", SPLIT_K),
}
TRANSPOSED = a950("""
    a = T.alloc_l1((64, 128), "bfloat16")
    b = T.alloc_l1((32, 128), "bfloat16")
    sums = T.alloc_l0c((64, 32), "float32")
    T.copy(A[0:64, :], a)
    T.copy(B[128:256, 64:96], b, transpose=True)
    T.gemm(a, b, sums, transpose_B=True, clear_accum=True)
    T.copy(sums, Y[0:64, 0:32])
""").replace('"float16"', '"bfloat16"')
_RECORDED = "gm2ub_align|gm2l1_nd2nz|gm2l1_dn2nz|ub2gm_align|l0c2gm"


@pytest.fixture(scope="module")
def tilelang():
    with Upstream() as upstream:
        yield upstream


def example(corpus, name):
    module, function, arguments = EXAMPLES[name]
    return (corpus.tilelang_source() / f"examples/ascend/{module}.py").read_text(), function, arguments


def their_source(tilelang, text, function, arguments):
    spelt = {name: repr(value) for name, value in arguments.items()}
    answer = tilelang.lower(KernelCall("kernel.py", function, spelt, "ascend-950", text))
    assert answer.source, answer.message
    return answer.source


def parameters(source):
    """TileLang names a tensor after the view that the kernel uses."""
    signature = re.search(r"void main_kernel\((.*)\) \{", source)[1]
    return [parameter.split()[-1].removesuffix("_view").upper() for parameter in signature.split(", ")]


def transfers(source, tensors, blocks, folder):
    """Runs the entry's scalar code alone, and lists each core's transfers with all their arguments."""
    macros = "".join(re.findall(r"#define .*\n", source))
    entry = re.sub(
        rf"(?m)^\s*(ascend_gemm|main_kernel_|asc_(?!set_atomic|set_gm2l1|copy_({_RECORDED}))).*$", "", source
    )
    cubes, vectors = cores_of(source, "main_kernel")
    values = (f"Address{{{tensors.index(name) + 1}}}" if name in tensors else "0" for name in parameters(source))
    loops = f"for (; block_idx < {blocks}; ++block_idx) for (core = {1 - cubes}; core <= {vectors}; ++core)"
    text = f'#include "recorder.h"\n{macros}{entry[entry.index("extern") :]}'
    text += f"int main() {{ {loops} main_kernel({', '.join(values)}); }}"
    execute([*COMPILER, "-x", "c++", "-", "-o", folder / "record"], input=text)
    return sorted(execute([folder / "record"]).splitlines())


@pytest.mark.oracle
@pytest.mark.parametrize("name", [*EXAMPLES, "transposed"])
def test_every_dma_has_tilelangs_arguments(corpus, tilelang, tmp_path, name):
    text, function, arguments = example(corpus, name) if name in EXAMPLES else (TRANSPOSED, "make", {})
    ours, theirs = generate(facts_of(text, **arguments)), their_source(tilelang, text, function, arguments)
    (entry,) = ours.entries
    tensors = [param.name.upper() for param in entry.params if not isinstance(param, Var)]
    expected = transfers(theirs, tensors, entry.grid[0].lo, tmp_path)
    assert expected and transfers(ours.text, tensors, entry.grid[0].lo, tmp_path) == expected


@pytest.mark.oracle
def test_the_model_runs_tilelangs_own_split_k(corpus, tilelang, model):
    """Evidence from outside that the model has the cube core's layouts right."""
    text, function, arguments = example(corpus, "split-k")
    facts, theirs = facts_of(text, **arguments), their_source(tilelang, text, function, arguments)
    (entry,), given = generate(facts).entries, arguments_for(facts)
    tensors = {param.name: param for param in entry.params}
    entry = entry._replace(params=tuple(tensors[name] for name in parameters(theirs)))
    stand_ins = """#include "c_api/asc_simd.h"
        #include <type_traits>
        #define asc_lock(...) asc_sync_pipe(PIPE_ALL)
        #define asc_unlock(...) asc_sync_pipe(PIPE_ALL)
    """
    templates = (corpus.tilelang_source() / "src/tl_templates/ascend/gemm.h").read_text()
    product = re.search(r"^template.*?^}", templates, re.M | re.S)[0]
    result = model.run([entry], f"{stand_ins}\n{product}\n{theirs[theirs.index('extern') :]}", given)
    x, w, c = (
        to_array(tensors[name], result.tensors[tensors[name]], given.scalars).astype(np.float32) for name in "XWC"
    )
    np.testing.assert_allclose(c, x @ w.T, atol=1e-3)


@pytest.mark.oracle
def test_we_know_every_name_of_the_dialect():
    folder = Path(importlib.util.find_spec("tilelang").origin).parent / "ascend/language"
    exported = "".join(
        re.search(r"^_(_all__|ASCEND_API_ALL) = [\[(].*?[\])]$", (folder / f"{name}.py").read_text(), re.M | re.S)[0]
        for name in ("__init__", "dma", "mode", "sync")
    )
    language = find_module("tilelang.ascend.language", "ascend-950")
    assert not [name for name in re.findall(r'"(\w+)"', exported) if not language.exports(name)]
    for module, initial in (("simd", "[a-z]"), ("vmi", "v")):
        names = re.findall(rf"^def ({initial}\w*)", (folder / f"{module}.py").read_text(), re.M)
        assert not set(names) - language.members[module].members.keys()


@pytest.mark.parametrize("name", EXAMPLES)
def test_tilelangs_examples_match_the_interpreter(corpus, model, name):
    text, _, arguments = example(corpus, name)
    assert_matches_interpreter(model, text, None if "K_DIM" in arguments else 1_000_000, **arguments)


MIXED = """
    a = T.alloc_l1((64, 128), "{dtype}")
    b = T.alloc_l1((64, 128), "{dtype}")
    weights = T.alloc_l1((64, 64), "float16")
    sums = T.alloc_l0c((64, 64), "float32")
    half = T.alloc_shared((32, 64), "float32")
    narrow = T.alloc_shared((32, 64), "float16")
    for step in T.Pipelined(2, num_stages=2):
        T.copy(A[step * 64, 0], a)
        T.copy(B[step * 64, 0], b)
        T.gemm(a, b, sums, transpose_B=True, clear_accum=True)
        T.dual_copy(sums, half)
        with T.SimtVF(threads=256):
            for i, j in T.Parallel(32, 64):
                narrow[i, j] = T.tanh(half[i, j] / 16)
        T.dual_copy(narrow, weights)
        T.gemm(weights, weights, sums, transpose_B=True, clear_accum=True)
        T.copy(sums, Y[step * 64, 0])
"""


@pytest.mark.parametrize("dtype", ["float16", "float8_e4m3fn", "float8_e5m2"])
def test_data_passes_between_the_cores_both_ways(model, dtype):
    kind = f'(256, 128), "{dtype}"'
    assert_matches_interpreter(model, a950(MIXED.format(dtype=dtype), A=kind, B=kind))


def test_a_transposing_load(model):
    assert_matches_interpreter(model, TRANSPOSED)


def walk(scheduler, prologue):
    """Counts the visits to each element of a 300x1100 product, in tiles of 32x64."""
    body = f"""
    with T.Kernel(5) as bx:
        ones = T.alloc_shared((32, 64), "float32")
        tiles = T.{scheduler}, block_m=32, block_n=64, num_cores=5, shape_n=1100)
        T.copy(X[0, 0], ones)
        T.set_atomic("add", "float32")
        tiles.init(bx)
        while tiles.valid():
            {prologue}
            top, left, rows, columns = tiles.tile()
            T.copy(ones[:rows, :columns], Y[group, top : top + rows, left : left + columns])
            tiles.next_block()
        T.set_atomic_none()
    """
    return a950(body, Y='(3, 320, 1100), "float32"', Ends='(3,), "int32"')


@pytest.mark.parametrize(
    ("scheduler", "prologue", "visited"),
    [
        ("AscendTileScheduler(shape_m=300", "group = 0", [(0, 300), (0, 0), (0, 0)]),
        (
            "AscendBatchedTileScheduler(shape_m=300, num_groups=3, group_m=8, xor_n=False",
            "group = tiles.batch()",
            [(0, 300)] * 3,
        ),
        (
            "AscendMGroupedTileScheduler(shape_m=320, num_groups=3, grouped_layout=Ends, alignment=64",
            "group = tiles.group()",
            [(0, 160), (0, 0), (192, 288)],
        ),
        (
            "AscendKGroupedTileScheduler(shape_m=300, shape_k=320, num_groups=3, grouped_layout=Ends, alignment=64",
            "group, _, _, _ = tiles.group()",
            [(0, 300), (0, 0), (0, 300)],
        ),
    ],
    ids=["plain", "batched", "m-grouped", "k-grouped"],
)
def test_schedulers_hand_out_each_tile_once(model, scheduler, prologue, visited):
    given = {"X": np.ones((256, 128), np.float32), "Ends": np.array([150, 192, 280], np.int32)}
    expected = np.zeros((3, 320, 1100), np.float32)
    for group, (first, last) in enumerate(visited):
        expected[group, first:last] = 1
    np.testing.assert_array_equal(modelled(model, walk(scheduler, prologue), given)[0]["Y"], expected)
    np.testing.assert_array_equal(interpreted(walk(scheduler, prologue), given)["Y"], expected)
