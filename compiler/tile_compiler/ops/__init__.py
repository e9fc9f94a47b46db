"""Tile operations. Each module holds the statement, and the function that checks its operands and builds it.

A builder takes the statement's origin and then TileLang's arguments, and raises `Mistake` for a wrong call.
The `part` of an access or a mistake is the parameter's name in TileLang.
"""
