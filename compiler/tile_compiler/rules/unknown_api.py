"""TileLang has no such name.

Python raises `AttributeError` when it reaches the name. The message gives the nearest one, the dialect or module
that has it, or the release that added or dropped it and its replacement. The release is the `tilelang-version`
setting, or else the installed one. A name that your project assigns onto `T` counts as present.

Bad:

```python
import tilelang.language as T


@T.prim_func
def stage(x: T.Tensor((4, 64, 32), "float32"), y: T.Tensor((4, 64, 32), "float32")):
    with T.Kernel(4, threads=128) as b:
        tile = T.alloc_share((64, 32), "float32")
        T.copy(x[b, :, :], tile)
        T.copy(tile, y[b, :, :])
```

Good:

```python
import tilelang.language as T


@T.prim_func
def stage(x: T.Tensor((4, 64, 32), "float32"), y: T.Tensor((4, 64, 32), "float32")):
    with T.Kernel(4, threads=128) as b:
        tile = T.alloc_shared((64, 32), "float32")
        T.copy(x[b, :, :], tile)
        T.copy(tile, y[b, :, :])
```
"""

SEVERITY = "error"
