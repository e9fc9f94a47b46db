"""On random kernels, each finding about indices must be confirmed by trying every iteration."""

import itertools
import random
from collections import defaultdict

import pytest

from tests.support import problems

RULES = {"block-race", "grid-coverage", "out-of-bounds", "parallel-race", "uninitialized-read"}
KERNEL = """
@tilelang.jit(out_idx=[1])
def make():
    @T.prim_func
    def main(X: T.Tensor((4096,), "float32"), Y: T.Tensor(({outputs},), "float32")):
        with T.Kernel({blocks}, threads=4) as b:
            s = T.alloc_shared(({size},), "float32")
            for k in T.serial({turns}):
                for i in T.Parallel({width}):
                    if {load_if}:
                        s[{load_at}] = X[b * 512 + k * 64 + i]
                for i in T.Parallel({width}):
                    if {store_if}:
                        Y[{store_at}] = s[{read_at}]
    return main
"""


def random_kernel(rng):
    blocks, turns, width = rng.randint(1, 3), rng.randint(1, 3), rng.choice([4, 6, 8])

    def index(usual):
        a, c = rng.choice("ikb"), rng.randint(2, 5)
        slips = [f"({usual}) // {c}", f"({usual}) % {c * 2}", f"{usual} + {a}", f"{usual} + 1", f"({usual}) ^ {c}"]
        return rng.choice([usual] * 8 + [*slips, f"T.min({usual}, {c * 3})", f"({usual}) * 2", f"i * {c} + k"])

    def condition():
        a, c = rng.choice(["i", "k", "b", "i + k", "b * 4 + i"]), rng.randint(1, 5)
        return rng.choice(["True"] * 6 + [f"{a} < {c}", f"{a} >= {c}", f"({a}) % 2 == 0", f"{a} != {c} or k == 0"])

    slot = rng.choice(["i", f"k * {width} + i", f"k % 2 * {width} + i"])
    return {
        "blocks": blocks,
        "turns": turns,
        "width": width,
        "size": width * rng.choice([turns, turns, 2]),
        "outputs": blocks * turns * width + rng.choice([0, 0, 0, 1, -1]),
        "load_if": condition(),
        "store_if": condition(),
        "load_at": index(slot),
        "read_at": index(slot),
        "store_at": index(f"(b * {turns} + k) * {width} + i"),
    }


def faults(kernel):
    found, writers = set(), defaultdict(set)
    code = {name: compile(str(text).replace("T.min", "min"), name, "eval") for name, text in kernel.items()}

    def iterations(b, k, condition, *indices):
        points = ({"b": b, "k": k, "i": i} for i in range(kernel["width"]))
        return [[eval(code[name], at) for name in indices] for at in points if eval(code[condition], at)]

    for b in range(kernel["blocks"]):
        written = set()
        for k in range(kernel["turns"]):
            loaded = [at for (at,) in iterations(b, k, "load_if", "load_at")]
            moved = iterations(b, k, "store_if", "store_at", "read_at")
            stored = [to for to, _ in moved if to < kernel["outputs"]]
            written.update(loaded)
            for to in stored:
                writers[to].add(b)
            if any(at >= kernel["size"] for at in itertools.chain(loaded, (at for _, at in moved))):
                found.add("out-of-bounds")
            if any(at not in written for _, at in moved):
                found.add("uninitialized-read")
            if len(set(loaded)) < len(loaded) or len(set(stored)) < len(stored):
                found.add("parallel-race")
    if any(len(blocks) > 1 for blocks in writers.values()):
        found.add("block-race")
    return found | ({"grid-coverage"} if len(writers) < kernel["outputs"] else set())


@pytest.mark.parametrize("seed", range(2))
def test_every_finding_is_true(seed):
    rng, seen = random.Random(seed), set()
    for _ in range(80):
        kernel = random_kernel(rng)
        reported = {found.rule for found in problems(KERNEL.format(**kernel))} & RULES
        assert reported <= faults(kernel), KERNEL.format(**kernel)
        seen |= reported
    assert len(seen) >= 4
