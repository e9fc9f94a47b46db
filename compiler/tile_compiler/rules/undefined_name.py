"""A name in a kernel or its factory has no binding.

TileLang stops with a `NameError` when it builds the kernel. Nothing is reported if a star import that was not found
could supply the name, or if the module may bind it in code that was not followed.

Bad:

```python
import tilelang.language as T


@T.prim_func
def double(x: T.Tensor((128,), "float32")):
    with T.Kernel(1, threads=128):
        for i in T.Parallel(128):
            x[i] = x[j] * 2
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
