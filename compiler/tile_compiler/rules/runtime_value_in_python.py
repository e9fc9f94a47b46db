"""A value that exists only on the device is used where Python needs it while the kernel is built.

Python's `max`, `min`, `int` and `math` functions, list indices, and the conditions of plain helper functions all run
once, at build time. Note that `for i in range(n)` in a kernel is a device loop, so its variable cannot index a list.
Use `T.max`, `T.cast` and the like, keep the values in a buffer, or make the helper a `T.macro`.
A `return` cannot depend on a run-time branch, `i in (1, 2)` is always false, and only a kernel or a macro can store
into a buffer.

Bad:

```python
import tilelang.language as T


@T.prim_func
def relu(x: T.Tensor((128,), "float32")):
    with T.Kernel(1, threads=128):
        for i in T.Parallel(128):
            x[i] = max(x[i], 0.0)
```

Good:

```python
import tilelang.language as T


@T.prim_func
def relu(x: T.Tensor((128,), "float32")):
    with T.Kernel(1, threads=128):
        for i in T.Parallel(128):
            x[i] = T.max(x[i], 0.0)
```
"""

SEVERITY = "error"
