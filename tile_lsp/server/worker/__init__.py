"""The analysis process. It holds the IR, answers questions about it in plain data, and knows nothing of LSP."""
