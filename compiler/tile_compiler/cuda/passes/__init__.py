"""Passes over the thread-level code of one launch."""
