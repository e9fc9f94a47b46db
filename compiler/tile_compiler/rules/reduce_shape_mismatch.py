"""The output of a reduction does not have the shape of its result.

It must be the input's shape with the axis `dim` left out, or set to 1. If another `dim` fits, the fix uses it.

Bad:

```python
import tilelang.language as T


@T.prim_func
def row_sums(x: T.Tensor((16, 128), "float32"), y: T.Tensor((16,), "float32")):
    with T.Kernel(1, threads=128):
        tile = T.alloc_fragment((16, 128), "float32")
        sums = T.alloc_fragment((16,), "float32")
        T.copy(x, tile)
        T.reduce_sum(tile, sums, dim=0)
        T.copy(sums, y)
```

Good:

```python
import tilelang.language as T


@T.prim_func
def row_sums(x: T.Tensor((16, 128), "float32"), y: T.Tensor((16,), "float32")):
    with T.Kernel(1, threads=128):
        tile = T.alloc_fragment((16, 128), "float32")
        sums = T.alloc_fragment((16,), "float32")
        T.copy(x, tile)
        T.reduce_sum(tile, sums, dim=1)
        T.copy(sums, y)
```
"""

SEVERITY = "error"
