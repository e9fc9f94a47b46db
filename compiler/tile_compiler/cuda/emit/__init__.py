"""Thread-level IR to CUDA source."""
