"""Executes the IR with NumPy, before or after lowering. Start at `execution.py`; `frame.py` explains the axes."""
