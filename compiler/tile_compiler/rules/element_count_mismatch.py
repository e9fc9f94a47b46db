"""The two sides of a copy, an atomic or a reshape hold different numbers of elements.

TileLang often accepts such a copy. It then moves as many elements as the side nearer the registers has, and ignores
where the other slice ends. Slice both sides to one shape.

Bad:

```python
import tilelang.language as T


@T.prim_func
def stage(x: T.Tensor((4, 64, 32), "float32"), y: T.Tensor((4, 64, 32), "float32")):
    with T.Kernel(4, threads=128) as b:
        tile = T.alloc_shared((64, 32), "float32")
        T.copy(x[b, :, 0:24], tile)
        T.copy(tile, y[b, :, :])
```

Good:

```python
import tilelang.language as T


@T.prim_func
def stage(x: T.Tensor((4, 64, 32), "float32"), y: T.Tensor((4, 64, 32), "float32")):
    with T.Kernel(4, threads=128) as b:
        tile = T.alloc_shared((64, 32), "float32")
        T.copy(x[b, :, 0:32], tile)
        T.copy(tile, y[b, :, :])
```
"""

SEVERITY = "error"
