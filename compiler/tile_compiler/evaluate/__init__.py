"""Python at compile time: values, modules, host code and kernel arguments."""
