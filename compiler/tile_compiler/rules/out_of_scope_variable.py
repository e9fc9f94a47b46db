"""A name that is bound under a run-time branch or loop is read after it.

Assigning a device value makes a new, immutable variable that ends with its block, so TileLang refuses the later read.
Assigning a Python number is worse: Python runs the assignment once while the kernel is built, the new value holds on
every path, and nothing warns. A variable from `T.alloc_var` is a cell, and assignments store into it.

Bad:

```python
import tilelang.language as T


@T.prim_func
def leaky(x: T.Tensor((128,), "float32")):
    with T.Kernel(1, threads=128):
        i = T.get_thread_binding()
        slope = 1.0
        if x[i] < 0:
            slope = 0.125
        x[i] = x[i] * slope
```

Good:

```python
import tilelang.language as T


@T.prim_func
def leaky(x: T.Tensor((128,), "float32")):
    with T.Kernel(1, threads=128):
        i = T.get_thread_binding()
        slope = T.alloc_var("float32", init=1.0)
        if x[i] < 0:
            slope = 0.125
        x[i] = x[i] * slope
```
"""

SEVERITY = "error"
