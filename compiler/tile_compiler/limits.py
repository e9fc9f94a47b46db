"""How much text and how much evaluation one file may cost. `docs/limits.md` lists the same figures.

Each is far above what real kernels need. Past one, we say so and go on with the rest.
"""

MAX_FILE_BYTES = 4 << 20
MAX_STATEMENT_CHARACTERS = 100_000
MAX_BRACKET_DEPTH = 40
MAX_EXPRESSION_DEPTH = 400
"""Operators, calls and subscripts applied one to the result of another. libcst overflows the C stack on thousands."""
MAX_BLOCK_DEPTH = 100
MAX_SYNTAX_ERRORS = 100

MAX_STEPS = 100_000
"""Statements, calls and loop rounds for one set of arguments."""
MAX_HOST_STEPS = 20_000
"""The same for one top-level statement or function that is followed to find arguments."""
MAX_FILE_STEPS = 400_000
FILE_STEPS_PER_LINE = 200
"""All the evaluation of a file may take `MAX_FILE_STEPS`, and this many more for each of its lines."""
MAX_KERNEL_STATEMENTS = 10_000
"""With its macros and Python loops expanded."""
MAX_CALL_DEPTH = 64
MAX_INTEGER_BITS = 4096
MAX_ITEMS = 100_000
"""In one string or container, nested ones included."""
MAX_EXPRESSION_NODES = 20_000
"""In one device expression, written out."""
