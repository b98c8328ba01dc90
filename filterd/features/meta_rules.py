"""Meta rules: boolean expressions over the names of other rules, such as `A and not (B or C)` and `A + B + C >= 2`."""

import ast
import operator
import re
from collections.abc import Callable, Container

Predicate = Callable[[Container[str]], int]  # from the names that hit

_MAX_LENGTH = 1_000
_MAX_DEPTH = 100
_TOKEN = re.compile(r"&&|\|\||!(?!=)|\w+|\s+")
# SpamAssassin's signs work too. Its `!` binds tighter than `+`, as Python's `~` does.
_OPERATORS = {"&&": " and ", "||": " or ", "!": "~", "AND": "and", "OR": "or", "NOT": "not"}
_COMPARISONS = {
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


class MetaRule:
    """The expression is parsed, never run as Python. Raises ValueError for one that is not understood."""

    def __init__(self, expression: str) -> None:
        self.names: set[str] = set()
        if len(expression) > _MAX_LENGTH:
            raise ValueError(
                f"the expression is longer than {_MAX_LENGTH} characters; split it into several meta rules"
            )
        source = _TOKEN.sub(lambda token: _OPERATORS.get(token[0], token[0].strip() or " "), expression.upper())
        try:
            self.evaluate = self._compile_node(ast.parse(source.strip(), mode="eval").body, 0)
        except SyntaxError, MemoryError:  # the second is how Python's parser refuses deep nesting
            raise ValueError(
                f"cannot read {expression!r}; join rule names with and, or, not and brackets, or count them "
                "as in `A + B + C >= 2`"
            ) from None

    def _compile_node(self, node: ast.expr, depth: int) -> Predicate:
        if depth > _MAX_DEPTH:
            raise ValueError(f"the expression is more than {_MAX_DEPTH} deep; split it into several meta rules")
        parts = [
            self._compile_node(child, depth + 1) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)
        ]
        match node:
            case ast.Name(name):
                self.names.add(name)
                return lambda hits: name in hits
            case ast.Constant(int(number)):
                return lambda hits: number
            case ast.UnaryOp(ast.Not() | ast.Invert()):
                return lambda hits: not parts[0](hits)
            case ast.BoolOp(join):
                combine = all if isinstance(join, ast.And) else any
                return lambda hits: combine(part(hits) for part in parts)
            case ast.BinOp(op=ast.Add()):
                return lambda hits: parts[0](hits) + parts[1](hits)
            case ast.Compare(ops=[sign]) if type(sign) in _COMPARISONS:
                compare = _COMPARISONS[type(sign)]
                return lambda hits: compare(parts[0](hits), parts[1](hits))
        raise SyntaxError
