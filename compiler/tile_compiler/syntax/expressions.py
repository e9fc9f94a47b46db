"""libcst's expressions, as the standard library's much lighter `ast` nodes.

`col_offset` and `end_col_offset` are offsets into the line's text. They come from a cursor that finds each
name, keyword, literal and bracket in source order, at a fraction of the cost of libcst's `PositionProvider`.
"""

import ast
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import libcst as cst

N = TypeVar("N", bound=ast.expr | ast.stmt | ast.keyword | ast.arg)

_BINARY: dict[str, ast.operator] = {
    "Add": ast.Add(), "Subtract": ast.Sub(), "Multiply": ast.Mult(), "Divide": ast.Div(),
    "FloorDivide": ast.FloorDiv(), "Modulo": ast.Mod(), "Power": ast.Pow(), "LeftShift": ast.LShift(),
    "RightShift": ast.RShift(), "BitOr": ast.BitOr(), "BitAnd": ast.BitAnd(), "BitXor": ast.BitXor(),
    "MatrixMultiply": ast.MatMult(),
}  # fmt: skip
_UNARY: dict[str, tuple[str, ast.unaryop]] = {
    "Plus": ("+", ast.UAdd()), "Minus": ("-", ast.USub()), "BitInvert": ("~", ast.Invert()), "Not": ("not", ast.Not()),
}  # fmt: skip
_COMPARISONS: dict[str, tuple[str, ast.cmpop]] = {
    "LessThan": ("<", ast.Lt()), "LessThanEqual": ("<=", ast.LtE()), "GreaterThan": (">", ast.Gt()),
    "GreaterThanEqual": (">=", ast.GtE()), "Equal": ("==", ast.Eq()), "NotEqual": ("!=", ast.NotEq()),
    "In": ("in", ast.In()), "NotIn": ("not in", ast.NotIn()), "Is": ("is", ast.Is()), "IsNot": ("is not", ast.IsNot()),
}  # fmt: skip
_CONSTANTS = {"True": True, "False": False, "None": None}
_LOAD = ast.Load()


def _unescape(text: str, prefix: str) -> str:
    if "\\" not in text or "r" in prefix:
        return text
    # Python keeps a backslash that starts no escape, where the codec would warn.
    text = re.sub(r"""\\([\n\\'"abfnrtv0-7xNuU])?""", lambda found: found[0] if found[1] else "\\\\", text)
    return text.encode("latin-1", "backslashreplace").decode("unicode_escape", "replace")


class ExpressionConverter:
    def __init__(self, text: str) -> None:
        self.text = text
        self.cursor = 0

    def take(self, token: str) -> int:
        """Moves past the token, and gives its start."""
        start = self.text.find(token, self.cursor)
        if start < 0:
            return self.cursor
        self.cursor = start + len(token)
        return start

    def next_token(self) -> int:
        start = self.cursor
        while self.text[start : start + 1].isspace():
            start += 1
        return start

    def placed(self, node: N, start: int) -> N:
        node.col_offset, node.end_col_offset = start, self.cursor
        return node

    def expression(self, node: Any) -> ast.expr:
        return self.operand(node)[0]

    def optional(self, node: Any, keyword: str = "") -> ast.expr | None:
        if node is None:
            return None
        self.take(keyword)
        return self.expression(node)

    def operand(self, node: Any) -> tuple[ast.expr, int]:
        """The expression, and where it starts with its parentheses."""
        opened = [self.take("(") for _ in node.lpar] if node.lpar else None
        result, start = _EXPRESSIONS[type(node)](self, node)
        result.col_offset, result.end_col_offset = start, self.cursor
        if not opened:
            return result, start
        for count in range(len(opened)):
            self.take(")")
            if not count and isinstance(result, ast.Tuple | ast.GeneratorExp):
                self.placed(result, opened[-1])
        return result, opened[0]

    def _name(self, node: cst.Name) -> tuple[ast.expr, int]:
        name = node.value
        return ast.Constant(_CONSTANTS[name]) if name in _CONSTANTS else ast.Name(name, _LOAD), self.take(name)

    def _number(self, node: cst.Integer | cst.Float | cst.Imaginary) -> tuple[ast.expr, int]:
        text = node.value
        value = int(text, 0) if type(node) is cst.Integer else float(text) if type(node) is cst.Float else complex(text)
        return ast.Constant(value), self.take(text)

    def _ellipsis(self, node: cst.Ellipsis) -> tuple[ast.expr, int]:
        return ast.Constant(...), self.take("...")

    def _string(self, node: cst.SimpleString) -> tuple[ast.expr, int]:
        return ast.Constant(_unescape(node.raw_value, node.prefix)), self.take(node.value)

    def _concatenation(self, node: cst.ConcatenatedString) -> tuple[ast.expr, int]:
        left, start = self.operand(node.left)
        return ast.JoinedStr([left, self.expression(node.right)]), start

    def _format_string(self, node: Any) -> tuple[ast.expr, int]:
        start = self.take(node.start)
        joined = self._format_parts(node.parts, node.start.lower())
        self.take(node.end)
        return joined, start

    def _format_parts(self, parts: Sequence[Any], prefix: str) -> ast.expr:
        values: list[ast.expr] = []
        for part in parts:
            if hasattr(part, "value"):
                text = _unescape(part.value, prefix).replace("{{", "{").replace("}}", "}")
                start = self.take(part.value)
                values.append(self.placed(ast.Constant(text), start))
                continue
            start = self.take("{")
            value = self.expression(part.expression)
            self.take(part.conversion or "")
            spec = self._format_parts(part.format_spec, prefix) if part.format_spec else None
            self.take("}")
            values.append(self.placed(ast.FormattedValue(value, ord(part.conversion or "s"), spec), start))
        return self.placed(ast.JoinedStr(values), self.cursor)

    def _attribute(self, node: cst.Attribute) -> tuple[ast.expr, int]:
        value, start = self.operand(node.value)
        self.take(node.attr.value)
        return ast.Attribute(value, node.attr.value, _LOAD), start

    def _subscript(self, node: cst.Subscript) -> tuple[ast.expr, int]:
        value, start = self.operand(node.value)
        self.take("[")
        first = self.next_token()
        keys = [self._key(element.slice) for element in node.slice]
        if len(keys) > 1 or isinstance(node.slice[0].comma, cst.Comma) or isinstance(keys[0], ast.Starred):
            keys = [self.placed(ast.Tuple(keys, _LOAD), first)]
        self.take("]")
        return ast.Subscript(value, keys[0], _LOAD), start

    def _key(self, node: Any) -> ast.expr:
        if type(node) is cst.Index:
            return self._starred(node.value) if node.star else self.expression(node.value)
        lower, start = self.operand(node.lower) if node.lower else (None, 0)
        colon = self.take(":")
        upper = self.optional(node.upper)
        self.take(":" if isinstance(node.second_colon, cst.Colon) else "")
        return self.placed(ast.Slice(lower, upper, self.optional(node.step)), start if lower else colon)

    def _starred(self, value: Any) -> ast.expr:
        start = self.take("*")
        return self.placed(ast.Starred(self.expression(value), _LOAD), start)

    def _call(self, node: cst.Call) -> tuple[ast.expr, int]:
        function, start = self.operand(node.func)
        self.take("(")
        args, keywords = self.arguments(node.args)
        self.take(")")
        return ast.Call(function, args, keywords), start

    def arguments(self, given: Sequence[cst.Arg]) -> tuple[list[ast.expr], list[ast.keyword]]:
        args, keywords = [], []
        for argument in given:
            if argument.keyword or argument.star == "**":
                name = argument.keyword.value if argument.keyword else None
                start = self.take(name or "**")
                keywords.append(self.placed(ast.keyword(name, self.expression(argument.value)), start))
            else:
                args.append(self._starred(argument.value) if argument.star else self.expression(argument.value))
        return args, keywords

    def _binary(self, node: cst.BinaryOperation) -> tuple[ast.expr, int]:
        left, start = self.operand(node.left)
        # The operator is passed, so that a sign on the right operand is not taken for it.
        self.take({cst.Add: "+", cst.Subtract: "-"}.get(type(node.operator), ""))
        return ast.BinOp(left, binary_operator(node.operator), self.expression(node.right)), start

    def _unary(self, node: cst.UnaryOperation) -> tuple[ast.expr, int]:
        token, operator = _UNARY[type(node.operator).__name__]
        start = self.take(token)
        return ast.UnaryOp(operator, self.expression(node.expression)), start

    def _boolean(self, node: cst.BooleanOperation) -> tuple[ast.expr, int]:
        left, start = self.operand(node.left)
        both = isinstance(node.operator, cst.And)
        self.take("and" if both else "or")
        return ast.BoolOp(ast.And() if both else ast.Or(), [left, self.expression(node.right)]), start

    def _comparison(self, node: cst.Comparison) -> tuple[ast.expr, int]:
        left, start = self.operand(node.left)
        operators, operands = [], []
        for target in node.comparisons:
            tokens, operator = _COMPARISONS[type(target.operator).__name__]
            for token in tokens.split():
                self.take(token)
            operators.append(operator)
            operands.append(self.expression(target.comparator))
        return ast.Compare(left, operators, operands), start

    def _conditional(self, node: cst.IfExp) -> tuple[ast.expr, int]:
        then, start = self.operand(node.body)
        self.take("if")
        test = self.expression(node.test)
        self.take("else")
        return ast.IfExp(test, then, self.expression(node.orelse)), start

    def _element(self, node: Any) -> tuple[ast.expr, int]:
        if type(node) is cst.Element:
            return self.operand(node.value)
        starred = self._starred(node.value)
        return starred, starred.col_offset

    def _tuple(self, node: cst.Tuple) -> tuple[ast.expr, int]:
        elements = [self._element(element) for element in node.elements]
        if elements and isinstance(node.elements[-1].comma, cst.Comma):
            self.take(",")
        return ast.Tuple([element for element, _ in elements], _LOAD), elements[0][1] if elements else self.cursor

    def _display(self, node: cst.List | cst.Set) -> tuple[ast.expr, int]:
        is_list = type(node) is cst.List
        start = self.take("[" if is_list else "{")
        elements = [self._element(element)[0] for element in node.elements]
        self.take("]" if is_list else "}")
        return ast.List(elements, _LOAD) if is_list else ast.Set(elements), start

    def _dict(self, node: cst.Dict) -> tuple[ast.expr, int]:
        start = self.take("{")
        pairs = [(self.optional(getattr(item, "key", None)), self.expression(item.value)) for item in node.elements]
        self.take("}")
        return ast.Dict([key for key, _ in pairs], [value for _, value in pairs]), start

    def _generator(self, node: cst.GeneratorExp) -> tuple[ast.expr, int]:
        element, start = self.operand(node.elt)
        return ast.GeneratorExp(element, self._clauses(node.for_in)), start

    def _comprehension(self, node: Any) -> tuple[ast.expr, int]:
        is_list = type(node) is cst.ListComp
        start = self.take("[" if is_list else "{")
        result: ast.expr
        if type(node) is cst.DictComp:
            result = ast.DictComp(self.expression(node.key), self.expression(node.value), self._clauses(node.for_in))
        else:
            result = (ast.ListComp if is_list else ast.SetComp)(self.expression(node.elt), self._clauses(node.for_in))
        self.take("]" if is_list else "}")
        return result, start

    def _clauses(self, clause: cst.CompFor | None) -> list[ast.comprehension]:
        clauses = []
        while clause:
            self.take("for")
            target = self.expression(clause.target)
            self.take("in")
            source = self.expression(clause.iter)
            tests = [test for condition in clause.ifs if (test := self.optional(condition.test, "if"))]
            clauses.append(ast.comprehension(target, source, tests, 0))
            clause = clause.inner_for_in
        return clauses

    def _lambda(self, node: cst.Lambda) -> tuple[ast.expr, int]:
        start = self.take("lambda")
        return ast.Lambda(self.parameters(node.params), self.expression(node.body)), start

    def parameters(self, node: cst.Parameters) -> ast.arguments:
        only = [self._parameter(parameter) for parameter in node.posonly_params]
        plain = [self._parameter(parameter) for parameter in node.params]
        star = self._parameter(node.star_arg)[0] if isinstance(node.star_arg, cst.Param) else None
        named = [self._parameter(parameter) for parameter in node.kwonly_params]
        return ast.arguments(
            [parameter for parameter, _ in only],
            [parameter for parameter, _ in plain],
            star,
            [parameter for parameter, _ in named],
            [default for _, default in named],
            self._parameter(node.star_kwarg)[0] if node.star_kwarg else None,
            [default for _, default in only + plain if default],
        )

    def _parameter(self, node: cst.Param) -> tuple[ast.arg, ast.expr | None]:
        start = self.take(node.name.value)
        annotation = self.expression(node.annotation.annotation) if node.annotation else None
        return self.placed(ast.arg(node.name.value, annotation), start), self.optional(node.default)

    def _named(self, node: cst.NamedExpr) -> tuple[ast.expr, int]:
        target: Any
        target, start = self.operand(node.target)
        return ast.NamedExpr(target, self.expression(node.value)), start

    def _yield(self, node: cst.Yield) -> tuple[ast.expr, int]:
        start = self.take("yield")
        if isinstance(node.value, cst.From):
            self.take("from")
            return ast.YieldFrom(self.expression(node.value.item)), start
        return ast.Yield(self.optional(node.value)), start

    def _await(self, node: cst.Await) -> tuple[ast.expr, int]:
        start = self.take("await")
        return ast.Await(self.expression(node.expression)), start


def binary_operator(node: cst.CSTNode) -> ast.operator:
    return _BINARY[type(node).__name__.removesuffix("Assign")]


_C = ExpressionConverter
_EXPRESSIONS: dict[type, Callable[[ExpressionConverter, Any], tuple[ast.expr, int]]] = {
    cst.Name: _C._name, cst.Integer: _C._number, cst.Float: _C._number, cst.Imaginary: _C._number,
    cst.Ellipsis: _C._ellipsis, cst.SimpleString: _C._string, cst.ConcatenatedString: _C._concatenation,
    cst.FormattedString: _C._format_string, cst.TemplatedString: _C._format_string, cst.Attribute: _C._attribute,
    cst.Subscript: _C._subscript, cst.Call: _C._call, cst.BinaryOperation: _C._binary, cst.UnaryOperation: _C._unary,
    cst.BooleanOperation: _C._boolean, cst.Comparison: _C._comparison, cst.IfExp: _C._conditional,
    cst.Tuple: _C._tuple, cst.List: _C._display, cst.Set: _C._display, cst.Dict: _C._dict,
    cst.GeneratorExp: _C._generator, cst.ListComp: _C._comprehension, cst.SetComp: _C._comprehension,
    cst.DictComp: _C._comprehension, cst.Lambda: _C._lambda, cst.NamedExpr: _C._named, cst.Yield: _C._yield,
    cst.Await: _C._await, cst.StarredElement: _C._element,
}  # fmt: skip
