"""The operation does not exist for these dtypes.

Tensor cores multiply operands of one dtype, and accumulate bfloat16 only in float32 and integers only in int32. Bit
operations need integers, and `T.reinterpret` needs equal widths. Most mathematical functions need floats, and the
condition of `T.if_then_else` a bool. On CUDA, `T.copy` and stores convert freely, but TMA and asynchronous copies do
not. A constant must fit the dtype that it is converted to: `-1e9` does not fit float16, nor `-1` uint32.
Python's operators take single values, not whole tiles, and `and`, `or` and `not` take conditions, not numbers.

Bad:

```python
import tilelang.language as T


@T.prim_func
def linear(x: T.Tensor((64, 32), "bfloat16"), w: T.Tensor((128, 32), "bfloat16"), y: T.Tensor((64, 128), "float16")):
    with T.Kernel(1, threads=128):
        xs = T.alloc_shared((64, 32), "bfloat16")
        ws = T.alloc_shared((128, 32), "bfloat16")
        acc = T.alloc_fragment((64, 128), "float16")
        T.copy(x, xs)
        T.copy(w, ws)
        T.gemm(xs, ws, acc, transpose_B=True, clear_accum=True)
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
