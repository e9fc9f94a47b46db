"""What runs in the user's interpreter, where tile-lint need not be installed.

It may be Python 3.10, and only the standard library, TileLang and TileLang's dependencies can be imported.
"""
