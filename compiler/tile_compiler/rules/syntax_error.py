"""A line of a kernel file does not parse.

Only that line is lost: the other statements are still analysed, and whatever the line might have bound or touched
is taken as unknown. Text past one of the limits in `docs/limits.md` is reported in the same way.

Bad:

```python
import tilelang.language as T


@T.prim_func
def double(x: T.Tensor((128,), "float32")):
    with T.Kernel(1, threads=128):
        for i in T.Parallel(128)
            x[i] = x[i] * 2
```

Good:

```python
import tilelang.language as T


@T.prim_func
def double(x: T.Tensor((128,), "float32")):
    with T.Kernel(1, threads=128):
        for i in T.Parallel(128):
            x[i] = x[i] * 2
```
"""

SEVERITY = "error"
