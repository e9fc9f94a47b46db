"""The extent of a register buffer or of a product is known only at launch.

Fragments, local buffers and the M, N and K of `T.gemm` decide how registers are assigned, which happens when the
kernel is compiled. Use tiles of a fixed size and loop over them. Tensors and shared buffers may have dynamic sizes.

Bad:

```python
import tilelang.language as T


n = T.dynamic("n")


@T.prim_func
def forward(x: T.Tensor((n,), "float32"), y: T.Tensor((n,), "float32")):
    with T.Kernel(T.ceildiv(n, 256), threads=128) as b:
        tile = T.alloc_fragment((n,), "float32")
        T.copy(x[b * 256], tile)
        T.copy(tile, y[b * 256])
```

Good:

```python
import tilelang.language as T


n = T.dynamic("n")


@T.prim_func
def forward(x: T.Tensor((n,), "float32"), y: T.Tensor((n,), "float32")):
    with T.Kernel(T.ceildiv(n, 256), threads=128) as b:
        tile = T.alloc_fragment((256,), "float32")
        T.copy(x[b * 256], tile)
        T.copy(tile, y[b * 256])
```
"""

SEVERITY = "error"
