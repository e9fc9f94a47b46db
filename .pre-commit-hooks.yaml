- id: tile-lint
  name: tile-lint
  description: Check TileLang kernels without running them.
  entry: tile-lint check --force-exclude
  language: python
  types: [python]
  # tile-lint spreads the files over the cores itself.
  require_serial: true
  # Checking needs neither the language server nor NVRTC's 200 MB, so install only what it imports.
  additional_dependencies:
    - --no-deps
    - libcst>=1.10,<2
    - numpy>=2
    - packaging>=23
    - pathspec>=0.12
    - platformdirs>=4
