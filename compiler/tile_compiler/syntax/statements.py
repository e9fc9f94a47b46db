"""Parses one logical line on its own.

A header's node holds only the statements that follow its colon on the same line. `elif`, `else`, `try`,
`finally`, `match` and `case` all become an `ast.If`, `except` an `ast.With`, and a decorator an `ast.Expr`.
"""

import ast
import re
import warnings
from functools import lru_cache
from typing import Any, NamedTuple

import libcst as cst

from tile_compiler.limits import MAX_BRACKET_DEPTH, MAX_EXPRESSION_DEPTH, MAX_STATEMENT_CHARACTERS
from tile_compiler.syntax.expressions import ExpressionConverter, binary_operator
from tile_compiler.syntax.lines import STRING

SUBJECT = "<subject>"
"""The name by which a `case`, turned into a condition, refers to the subject of its `match`."""

# What a line needs around it to be a whole statement.
_BEFORE = {
    "elif": "if 1: pass\n",
    "else": "if 1: pass\n",
    "except": "try: pass\n",
    "finally": "try: pass\n",
    "case": "match 1:\n ",
}
_AFTER = {"try": "\nfinally: pass", "@": "\ndef f(): pass", "match": "\n case _: pass"}
_NESTING = (
    rf"(\b[rR]?[fFtT][rR]?)?(?:{STRING})|\\['\"]|[-+*/%@&|^~.,()\[\]{{}}]|<<|>>|\b(?:and|or|not|if|for|lambda|await)\b"
)


class Problem(NamedTuple):
    message: str
    start: int
    end: int


class Parsed(NamedTuple):
    nodes: tuple[ast.stmt, ...]
    """Empty if the line could not be read."""
    problem: Problem | None = None


@lru_cache(maxsize=20_000)
def parse_line(text: str, keyword: str) -> Parsed:
    """`keyword` is the word that makes the line a header, "@" for a decorator, or empty."""
    if excess := _past_limit(text):
        return Parsed((), Problem(excess, 0, min(len(text), 80)))
    bare = keyword not in ("", "@") and text.endswith(":")
    before = _BEFORE.get(keyword, "")
    source = before + text + " pass" * (bare and keyword != "match") + _AFTER.get(keyword, "") + "\n"
    try:
        (statement,) = cst.parse_module(source).body
        return Parsed(tuple(_StatementConverter(text).line(statement, keyword, bare)))
    except (cst.ParserSyntaxError, cst.CSTValidationError, cst.CSTLogicError, SyntaxError, ValueError):
        return Parsed((), _explain(source, len(before), len(text)))


def repaired_signature(text: str) -> str:
    """A broken `def` header in which each broken parameter is blanked down to its name. Offsets stay as they were."""
    head, opened, rest = text.partition("(")
    if not opened or _past_limit(text):
        return text
    rest = re.sub(r"(\)\s*(->[^()]*)?)?:?$", "", rest, count=1)
    starts, depth = [0], 0
    for token in re.finditer(rf"{STRING}|[()\[\]{{}}]|,|(?<![,\s])\s*\n(?=\s*\w+\s*:)", rest, re.S):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        # An annotated name starts a parameter even if a bracket before it was left open.
        if token[0].strip() in (",", "") and (depth <= 0 or re.match(r"\s*\w+\s*:", rest[token.end() :])):
            starts.append(token.end())
            depth = 0
    parts = []
    for start, end in zip(starts, [*starts[1:], len(rest)], strict=True):
        part = rest[start:end]
        code = part[:-1] if end < len(rest) or part.endswith(",") else part
        if not parse_line(f"def f({code}{', a' * (code.strip() == '*')}):", "def").nodes:
            name = re.match(r"\s*([^\W\d]\w*)?", code)
            kept = name[0] if name else ""
            code = kept + re.sub(r"\S", " ", code[len(kept) :])
        parts.append(code + ("," if code.strip() else " ") * (len(code) < len(part)))
    return f"{head}({''.join(parts)}):"


def _past_limit(text: str) -> str | None:
    if len(text) > MAX_STATEMENT_CHARACTERS:
        return f"This statement is longer than the limit of {MAX_STATEMENT_CHARACTERS:,} characters."
    if len(text) <= MAX_EXPRESSION_DEPTH and sum(map(text.count, "([{")) <= MAX_BRACKET_DEPTH:
        return None
    chains, depth = [0], 0
    pending = list(re.finditer(_NESTING, text, re.S))[::-1]
    while pending:
        token = pending.pop()
        if token[1]:
            # The fields of an f-string are code too.
            for field in re.findall(r"\{[^}]*\}?", token[0]):
                pending += list(re.finditer(_NESTING, field, re.S))[::-1]
        if token[0] in ")]}":
            depth -= chains.pop() if len(chains) > 1 else 0
        elif token[0] == ",":
            depth, chains[-1] = depth - chains[-1], 0
        else:
            # A comma does not end a lambda or a comprehension, so those count until the statement does.
            chains[-1] += token[0] not in ("lambda", "for")
            depth += 1
            if token[0] in "([{":
                chains.append(0)
        if len(chains) > MAX_BRACKET_DEPTH + 1:
            return f"These brackets nest deeper than the limit of {MAX_BRACKET_DEPTH}."
        if depth > MAX_EXPRESSION_DEPTH:
            return f"This expression chains more operations than the limit of {MAX_EXPRESSION_DEPTH}."
    return None


def _explain(source: str, skipped: int, length: int) -> Problem | None:
    """Python's own words for the error, since libcst only lists the tokens it expected.

    None for the few valid statements that libcst rejects.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(source)
    except SyntaxError as error:
        lines = source.split("\n")

        def offset(line: int | None, column: int | None) -> int:
            return sum(len(earlier) + 1 for earlier in lines[: (line or 1) - 1]) + (column or 1) - 1 - skipped

        start = max(0, min(offset(error.lineno, error.offset), length - 1))
        end = max(start + 1, min(offset(error.end_lineno, error.end_offset), length))
        # Line numbers in the message count from this statement, not from the top of the file.
        message = re.sub(r" \(detected at line \d+\)| on line \d+", "", error.msg)
        return Problem(message[0].upper() + message[1:] + "." * (message[-1] not in ".?"), start, end)
    except ValueError:
        return Problem("This line holds characters that cannot be in Python source.", 0, length)
    return None


def _dotted(node: cst.BaseExpression) -> str:
    return (
        f"{_dotted(node.value)}.{node.attr.value}"
        if isinstance(node, cst.Attribute)
        else cst.ensure_type(node, cst.Name).value
    )


class _StatementConverter(ExpressionConverter):
    def line(self, node: Any, keyword: str, bare: bool) -> list[ast.stmt]:
        if not keyword:
            return self._simple_statements(node)
        if keyword == "@":
            return [self.placed(ast.Expr(self.expression(node.decorators[0].decorator)), 0)]
        if keyword in ("elif", "else"):
            node = node.orelse
        elif keyword in ("except", "finally", "case"):
            node = node.finalbody if keyword == "finally" else (node.cases if keyword == "case" else node.handlers)[0]
        self.take(keyword)
        header = self._header(node, keyword)
        self.placed(header, 0)
        self.take(":")
        header.body = [] if bare else self._simple_statements(node.body)
        return [header]

    def _header(self, node: Any, keyword: str) -> Any:
        match keyword:
            case "if" | "elif":
                return ast.If(self.expression(node.test), [], [])
            case "while":
                return ast.While(self.expression(node.test), [], [])
            case "for":
                target = self.expression(node.target)
                self.take("in")
                return ast.For(target, self.expression(node.iter), [], [])
            case "with":
                parenthesised = isinstance(node.lpar, cst.LeftParen)
                self.take("(" * parenthesised)
                items = [self._item(item.item, item.asname) for item in node.items]
                self.take(")" * parenthesised)
                return ast.With(items, [])
            case "except":
                return ast.With([self._item(node.type, node.name)] if node.type else [], [])
            case "def":
                self.take(node.name.value)
                self.take("]" if node.type_parameters else "")
                self.take("(")
                parameters = self.parameters(node.params)
                self.take(")")
                returns = self.expression(node.returns.annotation) if node.returns else None
                return ast.FunctionDef(node.name.value, parameters, [], [], returns)
            case "class":
                self.take(node.name.value)
                self.take("(" if node.bases or node.keywords else "")
                return ast.ClassDef(node.name.value, *self.arguments([*node.bases, *node.keywords]), [], [])
            case "match":
                return ast.If(self.expression(node.subject), [], [])
            case "case":
                test = self._pattern(node.pattern)
                guard = self.optional(node.guard, "if")
                return ast.If(self.placed(ast.BoolOp(ast.And(), [test, guard]), 0) if guard else test, [], [])
        return ast.If(self.placed(ast.Constant(True), 0), [], [])

    def _item(self, value: Any, alias: cst.AsName | None) -> ast.withitem:
        return ast.withitem(self.expression(value), self.optional(alias.name if alias else None, "as"))

    def _pattern(self, node: Any) -> ast.expr:
        """A pattern of values as a condition. Any other is an `await`, whose value is unknown."""
        subject = self.placed(ast.Name(SUBJECT), 0)
        test: ast.expr
        if isinstance(node, cst.MatchValue | cst.MatchSingleton):
            test = ast.Compare(subject, [ast.Eq()], [self.expression(node.value)])
        elif isinstance(node, cst.MatchOr):
            test = self._pattern(node.patterns[0].pattern)
            for option in node.patterns[1:]:
                test = self.placed(ast.BoolOp(ast.Or(), [test, self._pattern(option.pattern)]), 0)
        else:
            test = ast.Constant(True) if isinstance(node, cst.MatchAs) and not node.name else ast.Await(subject)
        return self.placed(test, 0)

    def _simple_statements(self, suite: Any) -> list[ast.stmt]:
        statements = []
        for node in suite.body:
            start = self.next_token()
            statements.append(self.placed(self._simple(node), start))
            if not isinstance(node.semicolon, cst.Semicolon):
                statements[-1].end_col_offset = len(self.text)
            self.take(";")
        return statements

    def _simple(self, node: Any) -> ast.stmt:
        match node:
            case cst.Expr():
                return ast.Expr(self.expression(node.value))
            case cst.Assign():
                targets = [self.expression(target.target) for target in node.targets]
                return ast.Assign(targets, self.expression(node.value))
            case cst.AugAssign():
                target: Any = self.expression(node.target)
                self.take("=")
                return ast.AugAssign(target, binary_operator(node.operator), self.expression(node.value))
            case cst.AnnAssign():
                target = self.expression(node.target)
                return ast.AnnAssign(target, self.expression(node.annotation.annotation), self.optional(node.value), 1)
            case cst.ImportFrom():
                module = _dotted(node.module) if node.module else None
                return ast.ImportFrom(module, self._aliases(node.names), len(node.relative))
        self.take(type(node).__name__.lower())
        match node:
            case cst.Return():
                return ast.Return(self.optional(node.value))
            case cst.Assert():
                return ast.Assert(self.expression(node.test), self.optional(node.msg))
            case cst.Raise():
                return ast.Raise(self.optional(node.exc), self.optional(node.cause and node.cause.item, "from"))
            case cst.Import():
                return ast.Import(self._aliases(node.names))
            case cst.Global() | cst.Nonlocal():
                names = [item.name.value for item in node.names]
                return ast.Global(names) if isinstance(node, cst.Global) else ast.Nonlocal(names)
            case cst.Del():
                return ast.Delete([self.expression(node.target)])
        return (
            ast.Break()
            if isinstance(node, cst.Break)
            else ast.Continue()
            if isinstance(node, cst.Continue)
            else ast.Pass()
        )

    @staticmethod
    def _aliases(names: Any) -> list[ast.alias]:
        if isinstance(names, cst.ImportStar):
            return [ast.alias("*")]
        return [ast.alias(_dotted(item.name), _dotted(item.asname.name) if item.asname else None) for item in names]
