"""The declared target lacks a feature that the kernel uses.

TMA, clusters and `T.alloc_barrier` need sm_90a or later, `wgmma` exactly sm_90a, tensor memory and stochastic rounding
exactly sm_100a, and FP8 products sm_89 or later. Without a declared target, the kernel is checked for one that has
what it uses.

Bad:

```python
import tilelang
import tilelang.language as T


@tilelang.jit(target={"kind": "cuda", "arch": "sm_80"})
def reverse(n=256):
    @T.prim_func
    def kernel(x: T.Tensor((n,), "float32"), y: T.Tensor((n,), "float32")):
        with T.Kernel(1, threads=128):
            T.pdl_sync()
            for i in T.Parallel(n):
                y[i] = x[n - 1 - i]

    return kernel
```

Good:

```python
import tilelang
import tilelang.language as T


@tilelang.jit(target={"kind": "cuda", "arch": "sm_90a"})
def reverse(n=256):
    @T.prim_func
    def kernel(x: T.Tensor((n,), "float32"), y: T.Tensor((n,), "float32")):
        with T.Kernel(1, threads=128):
            T.pdl_sync()
            for i in T.Parallel(n):
                y[i] = x[n - 1 - i]

    return kernel
```
"""

from collections.abc import Iterator

from tile_compiler.facts import Facts
from tile_compiler.findings import Finding

SEVERITY = "error"
FAMILIES = ("ascend-a2",)
"""Of `check`. Calls report this rule themselves, on every target."""


def check(facts: Facts) -> Iterator[Finding]:
    from tile_compiler.rules._ascend.dtypes import narrow_arithmetic

    return narrow_arithmetic(facts)
