"""Each mistake beside its valid neighbour. `«wrong|right»` marks where they differ, and `# !` where it is reported."""

import pytest

from tests.ascend.support import a2, a950
from tests.rules.neighbours import right, wrong
from tests.support import ROOT, assert_marks, problems
from tile_lsp.workspace.edits import apply_fixes

UB = 'a = T.alloc_ub((32, 128), "float32")\nb = T.alloc_ub((32, 128), "float32")\n'
LOAD, STORE = "T.copy(X[vid * 32, 0], a)\n", "T.copy(a, Y[vid * 32, 0])\n"
CUBE = """p = T.alloc_L1((128, 128), "float16")
sums = T.alloc_L0C((128, 128), "float32")
T.copy(A[0, 0], p)
"""
CUBE_950 = CUBE.replace("alloc_L1", "alloc_l1").replace("alloc_L0C", "alloc_l0c")
PRODUCT = "T.gemm_v0(p, p, sums, init=True)\n"
PRODUCT_950 = "T.gemm(p, p, sums, transpose_B=True, clear_accum=True)\n"
WORKSPACE = {"workspace": '(128, 128), "float32"'}


def flags(source, target, number=0):
    return "".join(f'T.{step}_flag("{source}", "{target}", {number})\n' for step in ("set", "wait"))


def inside(header, *lines):
    return f"{header}:\n" + "".join(f"    {line}\n" for text in lines for line in text.splitlines())


def scope(core, *lines):
    return inside(f'with T.Scope("{core}")', *lines)


def marked(line):
    return line.rstrip("\n") + "  # !\n"


CASES = {
    "ascend-memory-limit": {
        "L1": a2("""
            p = T.alloc_L1((128, «2176|2048»), "float16")  # !
            sums = T.alloc_L0C((128, 128), "float32")
            T.copy(A[0, 0], p)
            T.gemm_v0(p, p, sums, transpose_B=True, init=True)
            T.copy(sums, Y[0, 0])"""),
        "L0C": a2("""
            p = T.alloc_L1((«256|128», 128), "float16")
            sums = T.alloc_L0C(«(256, 256)|(128, 128)», "float32")  # !
            T.copy(A[0, 0], p)
            T.gemm_v0(p, p, sums, transpose_B=True, init=True)
            T.copy(sums, Y[0, 0])"""),
        "end to end without the planner": a2(
            """
            first = T.alloc_ub((256, 128), "float32")  # !
            second = T.alloc_ub((256, 128), "float32")
            for tile in T.serial(1):
                T.tile.fill(first, 1.0)
                T.tile.atomic_add(Y, first)
                T.tile.fill(second, 2.0)
                T.tile.atomic_add(Y, second)""",
            "sync planning",
        ).replace("PLANNING: True", "PLANNING: «False|True»"),
        "all of UB, which only the planner refuses": a2(
            """
            a = T.alloc_ub((384, 128), "float32")  # !
            T.tile.fill(a, 1.0)
            T.tile.atomic_add(Y, a[0:256, :])""",
            "sync planning",
        ).replace("PLANNING: True", "PLANNING: «True|False»"),
        "pinned past the end": a2(
            UB + "T.annotate_address({a: «190016|16384», b: 0})  # !\n" + LOAD + "T.copy(a, b)\n" + STORE
        ),
        "950: SIMT takes some of UB": a950("""
            a = T.alloc_shared((448, 128), "float32")  # !
            T.copy(X, a[0:256, :])
            with «T.SimtVF(threads=128)|T.SimdVF()»:
                pass
            T.copy(a[0:256, :], Y)"""),
        "950: versions": a950("""
            a = T.alloc_shared((128, 128), "float32")  # !
            T.annotate_buffer_versions({a: «4|3»})
            for i in T.Pipelined(2, num_stages=2):
                T.copy(X[i * 128, 0], a)
                T.copy(a, Y[i * 128, 0])"""),
    },
    "ascend-alignment": {
        "vector operand": a2(UB + LOAD + "T.tile.exp(b[0, 0:64], a[0, «4:68|8:72»])  # !\n" + STORE),
        "rows by loop": a2("""
            a = T.alloc_ub((4, «20|24»), "float32")
            for i in T.serial(4):
                T.copy(X[vid * 4 + i, 0:20], a[i, 0:20])  # !"""),
        "half rows of a store": a2("""
            a = T.alloc_ub((32, «24|32»), "float16")
            T.tile.fill(a, 0)
            T.copy(a, A[vid * 32, 0])  # !"""),
        "start that depends on vid": a2("""
            a = T.alloc_ub((128,), "float16")
            T.copy(A[0, :], a)
            T.copy(a[vid * «8|16» : vid * «8|16» + 8], B[vid, 0:8])  # !"""),
        "pinned": a2(UB + "T.annotate_address({a: «16400|16416», b: 0})  # !\n" + LOAD + "T.copy(a, b)\n" + STORE),
        "950: source": a950("""
            a = T.alloc_shared((128,), "float32")
            T.copy(X[0, :], a)
            T.copy(a[«1:65|8:72»], Y[0, 0:64])  # !"""),
    },
    "ascend-copy-path": {
        "global to L0A": a2(
            CUBE
            + """left = T.alloc_L0A((128, 128), "float16")
right = T.alloc_L0B((128, 128), "float16")
T.copy(«A[0, 0]|p», left)  # !
T.copy(p, right)
T.mma(left, right, sums, init=True)
T.copy(sums, Y[0, 0])"""
        ),
        "L0C to L1": a2(CUBE + PRODUCT + "T.copy(sums, «p|B[0, 0]»)  # !"),
        "L1 to UB": a2(CUBE + PRODUCT + 'a = T.alloc_ub((128, 128), "float16")\nT.copy(«p|A[0, 0]», a)  # !'),
        "global to global": a2(
            UB + LOAD + "T.copy(a, b)\nT.copy(«X[vid * 32 : vid * 32 + 32, :]|b», Y[vid * 32, 0])  # !"
        ),
        "950: UB to L0C": a950(
            CUBE_950
            + PRODUCT_950
            + """a = T.alloc_shared((128, 128), "float32")
T.copy(X[0, 0], a)
T.copy(«a, sums|sums, a»)  # !"""
        ),
    },
    "ascend-wrong-core": {
        "product on the vector cores": a2(CUBE + scope("«V|C»", marked(PRODUCT))),
        "load into UB on the cube core": a2('a = T.alloc_ub((32, 128), "float32")\n' + scope("«C|V»", marked(LOAD))),
        "store from L0C on the vector cores": a2(CUBE + PRODUCT + scope("«V|C»", "T.copy(sums, Y[0, 0])  # !")),
        "loop on the cube core": a2(
            UB + LOAD + scope("«C|V»", inside("for i, j in T.Parallel(32, 128)", "b[i, j] = a[i, j] * 2  # !"))
        ),
        "product of tiles in UB": a2(CUBE.replace("alloc_L1", "«alloc_ub|alloc_L1»") + marked(PRODUCT)),
        "sums in L1": a2(CUBE.replace("alloc_L0C", "«alloc_L1|alloc_L0C»") + marked(PRODUCT)),
        "vector instruction on L0C": a2(
            CUBE + PRODUCT + 'a = T.alloc_ub((128, 128), "float32")\nT.copy(X[0, 0], a)\nT.tile.exp(a, «sums|a»)  # !'
        ),
        "vector instruction on a tensor": a2(UB + LOAD + "T.tile.add(b, a, «X[0:32, :]|a»)  # !"),
        "950: product in T.Vector": a950(CUBE_950 + inside("with T.«Vector|Cube»()", marked(PRODUCT_950))),
    },
    "ascend-missing-sync": {
        "store not awaited": a2(
            UB + LOAD + flags("mte2", "v") + "T.tile.exp(b, a)\n«|T.barrier_all()»\nT.copy(b, Y[vid * 32, 0])  # !", ""
        ),
        "load straight to store": a2(UB + LOAD + flags("mte2", "«v|mte3»") + marked(STORE) + "T.tile.fill(b, 0)", ""),
        "flag the wrong way round": a2(UB + LOAD + flags("«v|mte2»", "«mte2|v»") + "T.tile.exp(b, a)  # !", ""),
        "barrier on one pipe": a2(UB + LOAD + 'T.pipe_barrier("«v|all»")\nT.tile.exp(b, a)  # !', ""),
        "flag set too early": a2(
            UB + '«T.set_flag("mte2", "v", 0)|»\n' + LOAD + '«|T.set_flag("mte2", "v", 0)»\n'
            'T.wait_flag("mte2", "v", 0)\nT.tile.exp(b, a)  # !',
            "",
        ),
        "next load overtakes": a2(
            UB
            + "T.tile.fill(b, 0)\n"
            + inside(
                "for i in T.serial(4)",
                "T.copy(X[i * 32, 0], a)  # !",
                flags("mte2", "v"),
                "T.tile.add(b, b, a)\n«|T.barrier_all()»",
            ),
            "",
        ),
        "in a loop over elements": a2(
            UB
            + LOAD
            + "«|T.barrier_all()»\n"
            + inside("for i, j in T.Parallel(32, 128)", "b[i, j] = a[i, j] * 2  # !"),
            "",
        ),
        "mma has no flags": a2(
            CUBE
            + """left = T.alloc_L0A((128, 128), "float16")
right = T.alloc_L0B((128, 128), "float16")
T.barrier_all()
T.copy(p, left)
T.copy(p, right)
T.barrier_all()
T.mma(left, right, sums, init=True)
«|T.barrier_all()»
T.copy(sums, Y[0, 0])  # !""",
            "",
        ),
        "wait for another id": a2(
            UB + LOAD + 'T.set_flag("mte2", "v", 0)\nT.wait_flag("mte2", "v", «1|0»)  # !\nT.tile.exp(b, a)', ""
        ),
        "between cores": a2(
            UB
            + scope("C", CUBE, PRODUCT, 'T.copy(sums, workspace)\n«|T.set_cross_flag("FIX", 0)»')
            + scope("V", "«|T.wait_cross_flag(0)»\nT.copy(workspace[vid * 32, 0], a)  # !\nT.copy(a, b)"),
            **WORKSPACE,
        ),
        "cross-core wait for another id": a2(
            UB
            + scope("C", CUBE, PRODUCT, 'T.copy(sums, workspace)\nT.set_cross_flag("FIX", 0)')
            + scope("V", "T.wait_cross_flag(«1|0»)  # !\nT.copy(workspace[vid * 32, 0], a)\nT.copy(a, b)"),
            **WORKSPACE,
        ),
        "cross-core sync is inert alone": a2(
            UB
            + scope("C", CUBE, PRODUCT, "T.copy(sums, workspace)")
            + scope("V", "T.copy(workspace[vid * 32, 0], a)  # !\nT.copy(a, b)"),
            "sync cores cross",
            **WORKSPACE,
        ).replace("COMBINE: True", "COMBINE: «False|True»"),
        "950: unscheduled": a950(
            """
            a = T.alloc_shared((256, 128), "float32")
            T.copy(X, a)
            «|T.ascend_pipe_barrier("PIPE_ALL")»
            T.copy(a, Y)  # !""",
            scheduled=False,
        ),
    },
    "block-race": {
        "vid steps by too little": a2(UB + LOAD + "T.copy(a, b)\nT.copy(b, Y[vid * «16|32», 0])  # !"),
        "partial sums stored": a2(UB + LOAD + "T.copy(a, b)\n«T.copy(b, Y[0, 0])|T.tile.atomic_add(Y[0, 0], b)»  # !"),
        "both cores update in place": a2(
            UB + "top = «0|vid * 32»\nT.copy(Y[top, 0], a)\nT.tile.add(b, a, 1.0)\nT.copy(b, Y[top, 0])  # !"
        ),
    },
    "uninitialized-read": {
        "no init": a2(CUBE + "T.gemm_v0(p, p, sums«|, init=True»)  # !"),
        "init on the wrong step": a2(
            CUBE + inside("for k in T.serial(2)", "T.gemm_v0(p, p, sums, init=(k == «1|0»))  # !")
        ),
        "sum into a fresh tile": a2(
            UB + LOAD + "«|T.tile.fill(b, 0)»\nT.tile.add(b, b, a)  # !\nT.copy(b, Y[vid * 32, 0])"
        ),
    },
    "dtype-mismatch": {
        "load converts": a2('a = T.alloc_ub((32, 128), "float32")\nT.copy(«A|X»[0, 0], a)  # !'),
        "atomic add converts": a2(UB + LOAD + "T.copy(a, b)\nT.tile.atomic_add(«A|Y»[0, 0], b)  # !"),
        "operands differ": a2(
            UB.replace("float32", "«float16|float32»", 1) + "T.tile.fill(a, 0)\nT.tile.exp(b, a)  # !"
        ),
    },
    "element-count-mismatch": {
        "operands differ": a2(UB + LOAD + "T.tile.exp(b, a«[0:16, :]|»)  # !"),
        "slice larger than the tile": a2(
            UB + LOAD + "T.copy(a, b)\nT.copy(b, Y[vid * 64 : vid * 64 + «64|32», :])  # !"
        ),
        "shorter source": a2(UB + "T.copy(X[vid * 32 : vid * 32 + 16, :], a«|, pad_value=0.0»)  # !\nT.copy(a, b)"),
        "one row for a corner": a2(UB + LOAD + "T.copy(a, b)\nT.copy(b, Y[vid * 32, «:|0»])  # !"),
        "950: shorter source": a950(
            'a = T.alloc_shared((128,), "float32")\nT.copy(X[0, 0:100], a«|, pad_value=0.0»)  # !'
        ),
    },
    "out-of-bounds": {
        "count": a2(UB + LOAD + 'T.tile.cast(b, a, "CAST_RINT", «8192|4096»)  # !'),
        "row": a2(UB + LOAD + inside("for i in T.serial(«33|32»)", "T.tile.exp(b[0, :], a[i, :])  # !")),
    },
    "reduce-shape-mismatch": {
        "other axis": a2(
            UB + LOAD + 'm = T.alloc_ub((32,), "float32")\nT.reduce_max(a, m, dim=«0|-1»)  # !\nT.copy(a, b)'
        ),
    },
    "gemm-shape-mismatch": {
        "depth": a2(CUBE + "T.gemm_v0(p[:, 0:64], p«|[0:64, :]», sums, init=True)  # !"),
    },
    "unsupported-on-target": {
        "bfloat16 exp": a2('a = T.alloc_ub((128,), "«b|»float16")\nT.tile.fill(a, 0)\nT.tile.exp(a, a)  # !'),
        "bfloat16 in a loop": a2("""
            a = T.alloc_ub((128,), "«b|»float16")
            T.tile.fill(a, 0)
            for i in T.Parallel(128):
                a[i] = a[i] * a[i]  # !"""),
        "integer division": a2('a = T.alloc_ub((128,), "«int|float»32")\nT.tile.fill(a, 1)\nT.tile.div(a, a, a)  # !'),
        "950: weight not transposed": a950(CUBE_950 + "T.gemm(p, p, sums, «|transpose_B=True, »clear_accum=True)  # !"),
    },
    "unknown-api": {
        "TileLang's name": a2('a = T.alloc_ub((128,), "float32")\nT.«|tile.»fill(a, 0)  # !'),
        "950: A2's name": a950('_a = T.«alloc_L1|alloc_l1»((16, 16), "float16")  # !'),
    },
    "bad-argument": {
        "two grid axes": a2("with T.Kernel(«2, 2|4», is_npu=True) as (cid, vid):  # !\n    pass"),
        "cross-core flag": a2('T.set_cross_flag("MTE3", «16|15»)  # !'),
        "950: threads": a950("with T.Kernel(4«, threads=128|») as bx:  # !\n    pass"),
    },
}


@pytest.mark.parametrize(
    ("rule", "text"),
    [pytest.param(rule, text, id=f"{rule}: {name}") for rule, texts in CASES.items() for name, text in texts.items()],
)
def test_the_mistake_and_its_neighbour(rule, text):
    assert_marks(right(text))
    (found,) = [each for each in assert_marks(wrong(text, rule)) if each.rule == rule]
    assert found.severity == "error" and found.message.endswith((".", "?")), found.message


@pytest.mark.parametrize("path", sorted((ROOT / "tests/cases/ascend").glob("*.py")), ids=lambda path: path.stem)
def test_case(path):
    found = assert_marks(path.read_text(encoding="utf-8"))
    assert [each.severity for each in found] == ([] if path.stem.endswith("_ok") else ["error"])


VALID = {
    "gemm_v0 carries its own flags": a2(CUBE + PRODUCT + "T.copy(sums, Y[0, 0])", ""),
    "flags chain through a third pipe": a2(
        UB + LOAD + flags("mte2", "v") + flags("v", "mte3") + STORE + "T.tile.fill(b, 0)", ""
    ),
    "two halves take turns": a2(
        """
        a = T.alloc_ub((2, 128), "float32")
        T.set_flag("mte3", "mte2", 0)
        T.set_flag("mte3", "mte2", 1)
        for i in T.serial(8):
            T.wait_flag("mte3", "mte2", i % 2)
            T.copy(X[vid * 8 + i, :], a[i % 2, :])
            T.set_flag("mte2", "mte3", i % 2)
            T.wait_flag("mte2", "mte3", i % 2)
            T.copy(a[i % 2, :], Y[vid * 8 + i, :])
            T.set_flag("mte3", "mte2", i % 2)
        T.wait_flag("mte3", "mte2", 0)
        T.wait_flag("mte3", "mte2", 1)""",
        "",
    ),
    "the same values are loaded again": a2(
        UB + inside("for i in T.serial(4)", LOAD, flags("mte2", "v"), "T.tile.exp(b, a)"), ""
    ),
    "one row of any length": a2('a = T.alloc_ub((5,), "float32")\nT.copy(X[vid, 0:5], a)\nT.copy(a, Y[vid, 0:5])'),
    "a shorter source with a pad value": a2(UB + "T.copy(X[0:20, 0:100], a, pad_value=-1.0)\nT.copy(a, b)"),
    "a slice that ends with its tensor": a2(UB + "T.copy(X[250:256, 100:128], a)\nT.copy(a, b)"),
    "a tile rounded up to a block": a2('a = T.alloc_ub((8,), "float32")\nT.copy(X[0, 0:3], a)\nT.copy(a, Y[0, 0:3])'),
    "a loop into L1 fills the tile": a2(
        CUBE.replace("T.copy(A[0, 0], p)", "for i, j in T.Parallel(256, 128):\n    p[i, j] = A[i, j]") + PRODUCT
    ),
    "a tile that overhangs": a2(UB + "T.copy(X[240, 64], a)\nT.copy(a, b)"),
    "both cores store the same values": a2(UB + "T.copy(X[0, 0], a)\nT.copy(a, b)\nT.copy(b, Y[0, 0])"),
    "the accumulator converts on its way out": a2(CUBE + PRODUCT + "T.copy(sums, B[0, 0])"),
    "a tile of one element as a scalar": a2(
        UB + 'one = T.alloc_ub((1,), "float32")\nT.copy(X[0, 0:1], one)\nT.tile.fill(a, one)\nT.copy(a, b)'
    ),
    "an inner loop only shadows a name": a2(
        UB
        + inside(
            "for i in T.serial(4)", inside("for i, j in T.Parallel(32, 128)", "a[i, j] = 0"), "T.copy(a[i, :], b[i, :])"
        )
    ),
}


@pytest.mark.parametrize("text", VALID.values(), ids=VALID)
def test_valid_code_is_left_alone(text):
    assert_marks(text)


def test_the_npuir_branch_is_not_mistaken_for_this_language():
    assert not problems(a2(UB + LOAD + "T.vadd(a, a, b)\nT.npuir_exp(b, b)\nT.copy(b, Y[0, 0])", ""))


@pytest.mark.parametrize(
    "name", ["store not awaited", "next load overtakes", "in a loop over elements", "950: unscheduled"]
)
def test_the_fix_for_missing_sync_cures_it(name):
    text = wrong(CASES["ascend-missing-sync"][name], "")
    (found,) = problems(text)
    assert not problems(apply_fixes(text, [found.fix])[0])
