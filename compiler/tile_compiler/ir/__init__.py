"""The tile IR: dtypes, expressions, buffers, statements and their effects."""
