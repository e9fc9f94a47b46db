"""A buffer gets the wrong number of indices, or the two sides of an operation span different axes.

Every subscript needs one index or slice for each axis of its own buffer. The two sides of a copy or an atomic may
have different ranks: their axes longer than 1 are paired up in order, so a 2-D tile fits a 4-D slice. Nothing is
broadcast, flattened or transposed, and two whole buffers must have the very same shape.

Bad:

```python
import tilelang.language as T


@T.prim_func
def stage(x: T.Tensor((4, 64, 32), "float32"), y: T.Tensor((4, 64, 32), "float32")):
    with T.Kernel(4, threads=128) as b:
        tile = T.alloc_shared((64, 32), "float32")
        T.copy(x[:, :], tile)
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
