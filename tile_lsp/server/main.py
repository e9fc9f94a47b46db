"""The `tile-lsp` command."""

import argparse

from tile_lsp import __version__


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="tile-lsp",
        description="The language server for TileLang kernels. An editor starts it and speaks LSP to it.",
    )
    parser.add_argument("--stdio", action="store_true", help="use standard input and output (the default)")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    parser.parse_args()

    # Imported late so that `--help` does not wait for pygls.
    from tile_lsp.server.features import create_server

    server = create_server()
    try:
        server.start_io()
    finally:
        server.close()
