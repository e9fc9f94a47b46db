"""The user's own TileLang, in a child process of their interpreter. Unlike analysis, this executes their code.

`client` is our side. Everything under `guest` runs on theirs.
"""
