"""How each class of statement is lowered. Later imports are tried first, so the general forms lead."""

# isort: off
from tile_compiler.cuda.forms import plain, vectorize, parallel, pipeline, gemm, reduce, scan, exchange

__all__ = ["exchange", "gemm", "parallel", "pipeline", "plain", "reduce", "scan", "vectorize"]
