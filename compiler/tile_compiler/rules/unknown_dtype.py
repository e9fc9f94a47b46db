"""A string is not the name of a dtype.

TileLang spells dtypes out, as in `"bfloat16"` and `"float8_e4m3fn"`. The short forms of Triton and CUDA, such as
`"bf16"`, do not parse.

Bad:

```python
import tilelang.language as T


@T.prim_func
def stage(x: T.Tensor((4, 64, 32), "float32"), y: T.Tensor((4, 64, 32), "float32")):
    with T.Kernel(4, threads=128) as b:
        tile = T.alloc_shared((64, 32), "fp32")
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
