"""The CUDA back end: tile IR to thread-level IR to source. `compile.py` lists the passes."""
