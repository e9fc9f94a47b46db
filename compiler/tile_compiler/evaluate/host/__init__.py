"""Models of the builtins and libraries that host code uses. Only what is listed here can be called."""
