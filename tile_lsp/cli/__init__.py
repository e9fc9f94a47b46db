"""The `tile-lint` command."""
