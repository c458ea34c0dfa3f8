"""Translates arithmetic and logic. Operators that could exhaust memory or time are guarded."""

import ast
from collections.abc import Callable
from typing import Any

from flowkit.expressions import decimals, guards
from flowkit.expressions.code import Code
from flowkit.expressions.translating import Translating

_SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.RShift: ">>",
    ast.UAdd: "+",
    ast.USub: "-",
    ast.Invert: "~",
    ast.Not: "not ",
    ast.And: " and ",
    ast.Or: " or ",
}
_GUARDS: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.Pow: guards.power,
    ast.LShift: guards.shift_left,
}
_FOR_WHOLE_NUMBERS = (ast.BitAnd, ast.BitOr, ast.BitXor, ast.LShift, ast.RShift)
_ALIKE_FOR_DECIMALS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow)


def binary(translator: Translating, node: ast.BinOp) -> Code:
    operator = type(node.op)
    if operator is ast.MatMult:
        raise ValueError('"@" is not an operator. Put text in quotes.')
    left, right = translator.code(node.left), translator.code(node.right)
    if operator is ast.Mod:
        left = _numeric(translator, left)
    # Python itself refuses to repeat text a fractional number of times.
    if operator is ast.Mult and float not in (type(left.value), type(right.value)):
        left, right = _numeric(translator, left), _numeric(translator, right)
    numeric = operator not in (ast.Add, ast.BitOr) or left.numeric or right.numeric
    return _arithmetic(translator, left, operator, right)._replace(numeric=numeric)


def _arithmetic(translator: Translating, left: Code, operator: type[ast.AST], right: Code) -> Code:
    def spell(one: str, other: str) -> str:
        if guard := _GUARDS.get(operator):
            return translator.call(guard, one, other).text
        return f"({one} {_SYMBOLS[operator]} {other})"

    if left.exact and right.exact and operator in _ALIKE_FOR_DECIMALS:
        whole = decimals.composed(spell, [left, right])
        return whole._replace(fractional=whole.fractional or operator is ast.Div)
    if operator in _FOR_WHOLE_NUMBERS:
        return Code(spell(left.text, right.text))
    return decimals.combined(translator, spell, left, _SYMBOLS.get(operator, "**"), right)


def _numeric(translator: Translating, operand: Code) -> Code:
    if operand.numeric:
        return operand
    if isinstance(operand.value, str) and not translator.conditional:
        raise ValueError("* and % need numbers, not text. Use number(), or an f-string to format.")
    if translator.budget:  # Python forbids := in parts of a comprehension
        return translator.call(guards.number, operand.text)
    name, bind = translator.new_name(), translator.scope.bind
    kind = bind(type)
    usual = f"{kind}({name} := {operand.text}) is {bind(int)} or {kind}({name}) is {bind(float)}"
    return Code(f"({name} if {usual} else {bind(guards.number)}({name}))")


def unary(translator: Translating, node: ast.UnaryOp) -> Code:
    operand = translator.code(node.operand)
    text = f"({_SYMBOLS[type(node.op)]}{operand.text})"
    if isinstance(node.op, ast.USub) and type(operand.value) in (int, float):
        return decimals.spelt(translator, Code(text, -operand.value, numeric=True))
    if isinstance(node.op, ast.USub | ast.UAdd) and operand.exact:
        signed = f"({_SYMBOLS[type(node.op)]}{{}})".format
        return decimals.composed(signed, [operand])._replace(numeric=True)
    if isinstance(node.op, ast.USub):
        text = translator.call(decimals.negated, operand.text).text
    return Code(text, numeric=True)


def logical(translator: Translating, node: ast.BoolOp) -> Code:
    first = translator.text(node.values[0])
    with translator.branch():
        others = [translator.text(value) for value in node.values[1:]]
    return Code(f"({_SYMBOLS[type(node.op)].join([first, *others])})")
