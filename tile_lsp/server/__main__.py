from tile_lsp.server.main import main

main()
