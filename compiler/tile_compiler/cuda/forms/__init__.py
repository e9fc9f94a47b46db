"""How each class of statement is lowered. Later imports are tried first, so the general forms lead."""

# ruff: noqa: F401, I001
from tile_compiler.cuda.forms import plain, vectorize, parallel, pipeline
from tile_compiler.cuda.forms import gemm, matrices, reduce, scan, intrinsics, exchange
