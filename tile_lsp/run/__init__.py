"""Runs a kernel in a child process, on a GPU or on the interpreter, and checks the result.

`client`, `job` and `report` are the caller's side, and import nothing heavy. The rest runs in the child.
"""
