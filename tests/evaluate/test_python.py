"""The model of Python, compared with Python itself on texts of our own."""

import textwrap

import pytest

from tests.support import compilation

KERNEL = """
@tilelang.jit
def make(value):
    @T.prim_func
    def kernel(x: T.Tensor((8,), "float32")):
        with T.Kernel(1):
            x[0] = 0
    return kernel

make(repr(result))
"""

PROGRAMS = [
    "result = -7 // 2, -7 % 3, 2 ** 10, 7 / 2, 1 << 4, ~5, 1 < 2 <= 2, 0 or 'a', 3 and 0, not []",
    "a, (b, *c), d = 1, (2, 3, 4), 5\nresult = a, b, c, d",
    "result = [i * j for i in range(3) for j in range(i) if j], {k: v for k, v in zip('ab', (1, 2))}",
    "result = sum(i for i in [1, 2])",
    "n = 12\nresult = f'{n:04d}|{n * 1.5:.1f}|{\"a\"!r}|{{}}' + '{} {x}'.format(1, x=2)",
    "result = '%d-%s' % (1, 'a') + 'a\\tb' r'\\n'",
    "result = 'a_b'.split('_'), '-'.join(['x', 'y']).upper(), (37).bit_length(), [3, 1, 2].index(1), 'abc'[::-1]",
    "d = {'a': 1}\nd['b'] = 2\nd.update(c=3)\nresult = d.get('z', 0), list(d.items()), {**d, 'a': 5}, 'b' in d",
    "xs = [3, 1]\nxs.append(2)\nxs += [0]\nxs.sort(key=lambda v: -v)\nresult = xs, max(xs), min(xs, key=abs)",
    "import math\nfrom math import gcd as g\nresult = math.ceil(2.5), g(12, 18), math.prod([2, 3]), math.log2(8)",
    "import itertools as i\nresult = list(i.combinations(range(3), 2)), list(i.chain.from_iterable([[1], [2]]))",
    "import copy\na = {1: [2]}\nb, c = copy.copy(a), copy.deepcopy(a)\na[1].append(3)\nresult = b, c",
    "import math\nresult = math.comb(5, 2), math.frexp(8), dict.fromkeys('ab', 0), isinstance(1, str | int)",
    "result = round(2.5), sorted([3, 1, 2])",
    """
    import functools, itertools, operator
    @functools.lru_cache(maxsize=None)
    def add(a, b=2, *rest, scale=1, **more):
        return (a + b + sum(rest) + len(more)) * scale
    result = add(1), functools.partial(add, 1, scale=2)(3, 4, z=0), functools.reduce(operator.mul, [2, 3], 4)
    result += (list(itertools.product([1, 2], repeat=2)),)
    """,
    """
    def counter():
        n = 0
        def step():
            nonlocal n
            n += 1
            return n
        return step
    def evens(n):
        for i in range(n):
            if i % 2:
                continue
            yield i
    step = counter()
    result = step(), step(), list(evens(5)), next(iter([7]))
    """,
    """
    result, n = [], 0
    while True:
        n += 1
        if n > 3:
            break
    for i in []:
        pass
    else:
        result.append(n)
    try:
        {}['missing']
    except KeyError:
        result.append('caught')
    finally:
        result.append('done')
    match n:
        case 1 | 2:
            result.append('small')
        case 4 if result:
            result.append('four')
        case _:
            result.append('other')
    """,
    """
    from dataclasses import dataclass, field, replace
    from enum import Enum, IntEnum, auto
    from typing import NamedTuple
    @dataclass(frozen=True)
    class Base:
        rows: int = 2
        tags: list = field(default_factory=list)
        @property
        def size(self):
            return self.rows * 8
    @dataclass(frozen=True)
    class Tile(Base):
        cols: int = 3
        @property
        def size(self):
            return super().size * self.cols
        @classmethod
        def square(cls, n):
            return cls(rows=n, cols=n)
    class Mode(Enum):
        FAST = auto()
        EXACT = auto()
    class Level(IntEnum):
        LOW = 3
    class Point(NamedTuple):
        x: int
        y: int = 5
    x, y = Point(1)
    result = Tile.square(4).size, replace(Tile(), cols=1).size, Tile() == Tile(), isinstance(Tile(), Base), Tile().tags
    result += Mode(2).name, Mode.FAST is Mode['FAST'], Mode.FAST == Mode.EXACT, Level.LOW + 1, x + y
    """,
    """
    class Scaler:
        factor = 2
        def __init__(self, base):
            self.base = base
        def __call__(self, n):
            return self.base + n * self.factor
        @staticmethod
        def unit():
            return 1
    result = Scaler(1)(3), Scaler.unit(), getattr(Scaler(1), 'other', 9), hasattr(Scaler(1), 'base')
    """,
]


def evaluated(program):
    return compilation(program + KERNEL).specialisation.arguments["value"]


@pytest.mark.parametrize("program", PROGRAMS, ids=range(len(PROGRAMS)))
def test_agrees_with_python(program):
    program, names = textwrap.dedent(program), {"__name__": "program"}
    exec(program, names)
    assert evaluated(program)[:2] == (repr(repr(names["result"])), "call")


@pytest.mark.oracle
def test_type_information_agrees_with_torch():
    floats = "torch.float64, torch.float32, torch.bfloat16, torch.float16, torch.float8_e4m3fn, torch.float8_e5m2"
    test_agrees_with_python(
        f"import torch\nresult = [(f.min, f.max, f.eps, f.tiny, f.bits) for f in map(torch.finfo, ({floats}))]\n"
        "result += [(i.min, i.max) for i in map(torch.iinfo, (torch.int8, torch.uint8, torch.int64))]"
    )


def test_tensors_keep_their_shapes():
    program = """
        import torch
        x = torch.randn(4, 6, 8, device="cuda").half()
        y = x.view(-1, 8).t().contiguous()
        result = y.shape, x[0, ..., :3, None].shape, x.stride(), x.unsqueeze(-1).size(3), x.numel(), str(y.dtype)
    """
    expected = (8, 24), (6, 3, 1), (48, 8, 1), 1, 192, "torch.float16"
    assert evaluated(textwrap.dedent(program)).value == repr(repr(expected))


@pytest.mark.parametrize(
    "program",
    [
        "import other\nresult = 1\nif other.flag:\n    result = 2",
        "import other\nresult = [1]\nfor item in other.items:\n    result.append(item)",
        "import other\ndef pick():\n    if other.flag:\n        return 1\n    return 2\nresult = pick()",
        "import os\nresult = int(os.environ.get('BLOCK', 64))",
    ],
)
def test_what_depends_on_the_outside_is_not_taken_as_known(program):
    assert evaluated(program).source in ("sample", "symbolic")
