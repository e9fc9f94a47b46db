"""What people touch: the command line, the language server and the runner."""

__version__ = "0.1.0"
