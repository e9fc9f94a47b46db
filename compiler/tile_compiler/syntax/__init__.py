"""libcst to a small tree with ranges, a logical line at a time, so that a broken line costs only itself."""
