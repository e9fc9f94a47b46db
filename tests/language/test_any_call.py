"""No call crashes us, whatever it is given."""

import random

import pytest

from tests.language.snippets import Case
from tests.support import check
from tile_compiler.dialects.reference import names

ARGUMENTS = [
    *("G_64x32", "G_64_i32", "G_nx4", "S_64x32_f16", "S_32x64_f16", "S_8_i4", "F_64x64", "F_64", "L_4", "scalar"),
    *("G_64x32[0, 0]", "G_64x32[0:0, :]", "S_64x32_f16[:, 0:n]", "L_4[0:2]", "barrier", "barrier[0]", "total"),
    *("0", "1", "-1", "4", "2**40", "0.5", "1e300", "True", "None", "f32", "i32", "u8", "flag", "f16x2", "tx", "n"),
    *(
        '"float16"',
        '"handle"',
        '"void"',
        '"r"',
        '""',
        "T.int4",
        "()",
        "(4, 8)",
        "[0]",
        "{}",
        "{F_64: 1}",
        "lambda i: i",
    ),
]
SETUP = 'scalar = T.alloc_shared((), "float32"); barrier = T.alloc_barrier(1); total = T.alloc_reducer(4, "float32")'
FUNCTIONS = {
    name: help.parameters for name, help in sorted(names("tilelang.language").items()) if help.parameters is not None
}


def random_call(rng, name):
    arguments, by_keyword = [], False
    for parameter in FUNCTIONS[name]:
        key, optional, _ = parameter.partition("=")
        if key.startswith("*"):
            arguments += [] if by_keyword or not key.strip("*") else rng.choices(ARGUMENTS, k=rng.randrange(3))
            by_keyword = True
        elif optional and rng.random() < 0.7:
            by_keyword = True
        else:
            arguments.append(f"{key}=" * by_keyword + rng.choice(ARGUMENTS))
    return f"T.{name}({', '.join(arguments)})"


@pytest.mark.parametrize("seed", range(4))
def test_calls_with_random_arguments(seed):
    rng = random.Random(seed)
    check(Case("random", "\n".join([SETUP, *(random_call(rng, name) for name in FUNCTIONS)]), {}).text)
