"""A factory's own `assert` is false for arguments that the code really passes.

The call raises before any kernel is built. Sampled arguments never cause this finding: other samples are tried
instead. Nor does a call inside `try`, or under a condition that is not known.

Bad:

```python
import tilelang
import tilelang.language as T


@tilelang.jit
def make_double(n, block=128):
    assert n % block == 0

    @T.prim_func
    def double(x: T.Tensor((n,), "float32")):
        with T.Kernel(n // block, threads=block) as bx:
            for i in T.Parallel(block):
                x[bx * block + i] *= 2

    return double


kernel = make_double(1000)
```

Good:

```python
import tilelang
import tilelang.language as T


@tilelang.jit
def make_double(n, block=128):
    assert n % block == 0

    @T.prim_func
    def double(x: T.Tensor((n,), "float32")):
        with T.Kernel(n // block, threads=block) as bx:
            for i in T.Parallel(block):
                x[bx * block + i] *= 2

    return double


kernel = make_double(1024)
```
"""

SEVERITY = "error"
