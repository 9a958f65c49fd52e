"""What people add to a query against an empty result or a division by zero."""

import operator
from typing import Literal

from promql_parser import BinaryExpr, Call, Expr, NumberLiteral, ParenExpr

Role = Literal["numerator", "denominator", "ratio"]
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_TINY = 0.001  # so small an addend only keeps a denominator above zero


def unguarded(expr: Expr, role: Role) -> Expr:
    """Strip guards such as `or vector(0)`. Which of them leave the count unchanged depends on `role`."""
    match expr:
        case ParenExpr(expr=inner):
            return unguarded(inner, role)
        case BinaryExpr(lhs=inner) if _is_guard(expr, role):
            return unguarded(inner, role)
        case Call(func=func, args=[inner, *limits]) if _is_harmless(func.name, limits, role):
            return unguarded(inner, role)
    return expr


def _is_guard(expr: BinaryExpr, role: Role) -> bool:
    if (value := constant(expr.rhs)) is None or (expr.modifier and expr.modifier.return_bool):
        return False
    match str(expr.op):
        case "or":
            return value == 0 or role != "numerator"
        case ">" | ">=" | "!=":
            return value == 0
        case "+":
            return value == 0 or (role == "denominator" and 0 < value <= _TINY)
    return False


def _is_harmless(function: str, limits: list[Expr], role: Role) -> bool:
    match function, [constant(limit) for limit in limits]:
        case "scalar", []:
            return True
        case "clamp_min", [float(least)]:
            return least <= (1 if role == "denominator" else 0)
        case ("clamp_max", [1]) | ("clamp", [0, 1]):
            return role == "ratio"
    return False


def constant(expr: Expr) -> float | None:
    """Its value, if it has the same one whenever it has any."""
    match expr:
        case NumberLiteral(val=value):
            return value
        case ParenExpr(expr=inner):
            return constant(inner)
        case Call(func=func, args=[inner]) if func.name == "vector":
            return constant(inner)
        case BinaryExpr(op=op, lhs=lhs, rhs=rhs):
            left, right = constant(lhs), constant(rhs)
            return 0.0 if str(op) == "*" and 0 in (left, right) else calculate(str(op), left, right)
    return None


def value_without_data(expr: Expr) -> float | None:
    """What its fallbacks make of it when no selector matches anything. None if it then has no value."""
    match expr:
        case NumberLiteral(val=value):
            return value
        case ParenExpr(expr=inner):
            return value_without_data(inner)
        case Call(func=func, args=[inner, *_]) if func.name in ("vector", "scalar", "clamp", "clamp_max"):
            return value_without_data(inner)
        case Call(func=func) if func.name in ("absent", "absent_over_time"):
            return 1
        case BinaryExpr(op=op, lhs=lhs, rhs=rhs):
            left, right = value_without_data(lhs), value_without_data(rhs)
            if str(op) == "or":
                return right if left is None else left
            return calculate(str(op), left, right)
    return None


def calculate(sign: str, left: float | None, right: float | None) -> float | None:
    if left is None or right is None or sign not in _ARITHMETIC or (sign == "/" and right == 0):
        return None
    return float(_ARITHMETIC[sign](left, right))
