"""A call does not fit the function's signature, or `out_idx` names a parameter that is not there.

This covers a missing or surplus argument, a keyword that the function does not have in your TileLang release, a
value of the wrong kind, and a string that is not among the choices. It also covers a buffer in the wrong memory: an
accumulator that is not a fragment, or an asynchronous copy that does not go from global to shared memory.
Assigning to `tile[:]` counts too, as does an eager kernel that has `out_idx` or does not return a `T.empty` tensor.

Bad:

```python
import tilelang.language as T


@T.prim_func
def stage(x: T.Tensor((4, 64, 32), "float32"), y: T.Tensor((4, 64, 32), "float32")):
    with T.Kernel(4, threads=128) as b:
        tile = T.alloc_shared((64, 32), "float32")
        T.copy(x[b, :, :], tile, eviction_policy="first")
        T.copy(tile, y[b, :, :])
```

Good:

```python
import tilelang.language as T


@T.prim_func
def stage(x: T.Tensor((4, 64, 32), "float32"), y: T.Tensor((4, 64, 32), "float32")):
    with T.Kernel(4, threads=128) as b:
        tile = T.alloc_shared((64, 32), "float32")
        T.copy(x[b, :, :], tile, eviction_policy="evict_first")
        T.copy(tile, y[b, :, :])
```
"""

SEVERITY = "error"
