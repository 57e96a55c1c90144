"""Work out `$((...))`. Its common operators are spelt as in Python, and bind in the same order."""

import ast
import operator
import re
from collections.abc import Callable

_LARGEST = 2**63 - 1
_LARGEST_EXPONENT = 63


def _divided(left: int, right: int) -> int:
    """A shell rounds towards zero."""
    quotient = abs(left) // abs(right)
    return quotient if (left < 0) == (right < 0) else -quotient


_OPERATORS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divided,
    ast.Mod: lambda left, right: left - right * _divided(left, right),
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
}


def calculate(expression: str, value_of: Callable[[str], str | None]) -> int | None:
    """Return the value of the expression, or None if it needs an unknown variable or another operator."""
    try:
        return _value(ast.parse(" ".join(expression.split()), mode="eval").body, value_of)
    except (SyntaxError, ValueError, ZeroDivisionError, RecursionError, MemoryError):
        return None


def _value(node: ast.expr, value_of: Callable[[str], str | None]) -> int:
    match node:
        case ast.Constant(value=int(number)) if not isinstance(number, bool):
            return number
        case ast.Name(id=name) if re.fullmatch(r"-?(0|[1-9]\d*)", text := value_of(name) or ""):
            return int(text)
        case ast.UnaryOp(op=ast.USub()):
            return -_value(node.operand, value_of)
        case ast.BinOp() if type(node.op) in _OPERATORS:
            left = _value(node.left, value_of)
            right = _value(node.right, value_of)
            if isinstance(node.op, ast.Pow | ast.LShift) and not 0 <= right <= _LARGEST_EXPONENT:
                raise ValueError("The exponent is out of range.")
            result = _OPERATORS[type(node.op)](left, right)
            if abs(result) <= _LARGEST:
                return result
    raise ValueError("The expression cannot be worked out.")
