"""The operands of a product disagree on M, N or K.

`T.gemm(A, B, C)` needs `A` as MxK, `B` as KxN and `C` as MxN. A weight that is stored as NxK needs
`transpose_B=True`. If one transpose makes the shapes fit, the fix adds it.

Bad:

```python
import tilelang.language as T


@T.prim_func
def linear(x: T.Tensor((64, 32), "bfloat16"), w: T.Tensor((128, 32), "bfloat16"), y: T.Tensor((64, 128), "float16")):
    with T.Kernel(1, threads=128):
        xs = T.alloc_shared((64, 32), "bfloat16")
        ws = T.alloc_shared((128, 32), "bfloat16")
        acc = T.alloc_fragment((64, 128), "float32")
        T.copy(x, xs)
        T.copy(w, ws)
        T.gemm(xs, ws, acc, clear_accum=True)
        T.copy(acc, y)
```

Good:

```python
import tilelang.language as T


@T.prim_func
def linear(x: T.Tensor((64, 32), "bfloat16"), w: T.Tensor((128, 32), "bfloat16"), y: T.Tensor((64, 128), "float16")):
    with T.Kernel(1, threads=128):
        xs = T.alloc_shared((64, 32), "bfloat16")
        ws = T.alloc_shared((128, 32), "bfloat16")
        acc = T.alloc_fragment((64, 128), "float32")
        T.copy(x, xs)
        T.copy(w, ws)
        T.gemm(xs, ws, acc, transpose_B=True, clear_accum=True)
        T.copy(acc, y)
```
"""

SEVERITY = "error"
