"""Some of an autotuner's configs can never compile or launch, or must spill registers.

The tuner skips such configs, but only after paying to compile each of them. The hint says how many there are, which
and why, and `tile-lint kernels --configs` lists every config with its verdict. A mistake that all the configs share is
reported by its own rule.

Bad:

```python
import tilelang
import tilelang.language as T


@tilelang.autotune(configs=[{"threads": 128}, {"threads": 2048}])
@tilelang.jit
def make_clear(threads=128):
    @T.prim_func
    def clear(x: T.Tensor((4096,), "float32")):
        with T.Kernel(1, threads=threads):
            for i in T.Parallel(4096):
                x[i] = 0

    return clear
```

Good:

```python
import tilelang
import tilelang.language as T


@tilelang.autotune(configs=[{"threads": 128}, {"threads": 1024}])
@tilelang.jit
def make_clear(threads=128):
    @T.prim_func
    def clear(x: T.Tensor((4096,), "float32")):
        with T.Kernel(1, threads=threads):
            for i in T.Parallel(4096):
                x[i] = 0

    return clear
```
"""

SEVERITY = "hint"
