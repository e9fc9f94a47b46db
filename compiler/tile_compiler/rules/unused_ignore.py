"""A `# tile-lint: ignore[...]` comment silences nothing.

A stale suppression hides the next real mistake on its line. Remove it, or correct the rule's name.

Bad:

```python
import tilelang.language as T


@T.prim_func
def double(x: T.Tensor((128,), "float32")):
    with T.Kernel(1, threads=128):
        for i in T.Parallel(128):
            x[i] = x[i] * 2  # tile-lint: ignore[parallel-race]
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

SEVERITY = "warning"
