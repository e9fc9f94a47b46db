"""tile-lsp. `features/` speaks LSP in the main process; `worker/` holds the compiler's results in another."""
