"""How each class of statement is lowered. Later imports are tried first, so the general forms lead."""

# isort: off
from tile_compiler.cuda.forms import plain, vectorize, parallel, pipeline, gemm, reduce, scan, intrinsics, exchange

__all__ = ["exchange", "gemm", "intrinsics", "parallel", "pipeline", "plain", "reduce", "scan", "vectorize"]
