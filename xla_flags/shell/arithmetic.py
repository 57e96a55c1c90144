"""Work out `$((...))` and `((...))`. Its common operators are spelt as in Python, and bind in the same order."""

import ast
import operator
import re
from collections.abc import Callable

from xla_flags.shell.state import State
from xla_flags.shell.values import unknown

_LARGEST = 2**63 - 1
_LARGEST_EXPONENT = 63
_NAME = r"(?P<name>[A-Za-z_]\w*)"
_ASSIGNMENT = re.compile(rf"{_NAME}\s*(?P<operator><<|>>|[-+*/%]|)=(?!=)(?P<operand>.*)", re.DOTALL)
_COUNTING = re.compile(rf"(?P<before>\+\+|--|){_NAME}(?P<after>\+\+|--|)")
_CHANGES = re.compile(r"(\w+)(?:\[[^]]*\])?\s*(?:\+\+|--|(?:<<|>>|[-+*/%&|^])?=(?!=))|(?:\+\+|--)\s*(\w+)")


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
_COMPARISONS: dict[type[ast.cmpop], Callable[[int, int], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def carry_out(expression: str, state: State) -> int | None:
    """Return the value of an expression that may also assign. What it sets in any other way becomes unknown."""
    expression = expression.strip()
    names = [first or second for first, second in _CHANGES.findall(expression)]
    changed = [name for name in names if name.isidentifier()]
    if not changed:
        return calculate(expression, state.value)

    result = number = None
    builds_on_itself = True
    if len(changed) == 1 and (assignment := _ASSIGNMENT.fullmatch(expression)):
        builds_on_itself = bool(assignment["operator"])
        start = assignment["name"] + assignment["operator"] if builds_on_itself else ""
        result = number = calculate(f"{start}({assignment['operand']})", state.value)
    elif counting := _COUNTING.fullmatch(expression):
        sign = (counting["before"] or counting["after"])[0]
        number = calculate(f"{counting['name']}{sign}1", state.value)
        result = number if counting["before"] else calculate(counting["name"], state.value)
    for name in changed:
        state.assign(name, unknown(f"${name}") if number is None else str(number), builds_on_itself)
    return result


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
        case ast.Compare(ops=[comparison], comparators=[other]) if type(comparison) in _COMPARISONS:
            return int(_COMPARISONS[type(comparison)](_value(node.left, value_of), _value(other, value_of)))
        case ast.BinOp() if type(node.op) in _OPERATORS:
            left = _value(node.left, value_of)
            right = _value(node.right, value_of)
            if isinstance(node.op, ast.Pow | ast.LShift) and not 0 <= right <= _LARGEST_EXPONENT:
                raise ValueError("The exponent is out of range.")
            result = _OPERATORS[type(node.op)](left, right)
            if abs(result) <= _LARGEST:
                return result
    raise ValueError("The expression cannot be worked out.")
