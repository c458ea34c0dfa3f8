"""What Groovy's operators and methods are in flowkit's expressions."""

from enum import IntEnum, auto
from typing import Any, NamedTuple

from flowkit.importers.quoting import member

BOOLEAN, TEXT, WHOLE, FRACTION = "boolean", "text", "whole", "fraction"


class Binding(IntEnum):
    CHOICE = auto()
    OR = auto()
    AND = auto()
    NOT = auto()
    COMPARISON = auto()
    SUM = auto()
    PRODUCT = auto()
    SIGN = auto()
    ATOM = auto()


class Term(NamedTuple):
    text: str
    kind: str = ""
    """What it is known to evaluate to."""
    binding: int = Binding.ATOM
    exact: str = ""
    """For a literal such as 0.1, which is a BigDecimal in Groovy: the text to use in arithmetic."""

    def at(self, binding: int) -> str:
        """The text, in brackets if it binds more loosely than its place needs."""
        return self.text if self.binding >= binding else f"({self.text})"


# By name and number of arguments. In a method, {0} is the receiver.
_METHODS = {
    ("getTime", 0): Term("epoch_ms({0})", WHOLE),
    ("size", 0): Term("len({0})", WHOLE),
    ("length", 0): Term("len({0})", WHOLE),
    ("isEmpty", 0): Term("len({0}) == 0", BOOLEAN, Binding.COMPARISON),
    ("toString", 0): Term("str({0})", TEXT),
    ("toUpperCase", 0): Term("{0}.upper()", TEXT),
    ("toLowerCase", 0): Term("{0}.lower()", TEXT),
    ("trim", 0): Term("{0}.strip()", TEXT),
    ("toInteger", 0): Term("int({0})", WHOLE),
    ("toLong", 0): Term("int({0})", WHOLE),
    ("toDouble", 0): Term("float({0})", FRACTION),
    ("startsWith", 1): Term("{0}.startswith({1})", BOOLEAN),
    ("endsWith", 1): Term("{0}.endswith({1})", BOOLEAN),
    ("replace", 2): Term("{0}.replace({1}, {2})", TEXT),
    ("contains", 1): Term("{1} in {0}", BOOLEAN, Binding.COMPARISON),
    ("containsKey", 1): Term("{1} in {0}", BOOLEAN, Binding.COMPARISON),
    ("equals", 1): Term("{0} == {1}", BOOLEAN, Binding.COMPARISON),
}
_STATICS = {
    ("new Date", 0): Term("now()"),
    ("new Date", 1): Term("instant(0) + duration('1ms') * {0}", "", Binding.SUM),
    ("System.currentTimeMillis", 0): Term("epoch_ms(now())", WHOLE),
    ("Math.abs", 1): Term("abs({0})"),
    ("Math.min", 2): Term("min({0}, {1})"),
    ("Math.max", 2): Term("max({0}, {1})"),
    ("Math.floor", 1): Term("float(floor({0}))", FRACTION),
    ("Math.ceil", 1): Term("float(ceil({0}))", FRACTION),
    ("Math.round", 1): Term("floor({0} + 0.5)", WHOLE),
    ("Math.sqrt", 1): Term("sqrt({0})", FRACTION),
}
# Of a Java Date these count from 1900 or from 0, and nothing says whether a field is a Date.
_DATE_PARTS = {"time", "year", "month", "date", "day", "hours", "minutes", "seconds"}


def kind_of(value: Any) -> str:
    return {bool: BOOLEAN, str: TEXT, int: WHOLE, float: FRACTION}.get(type(value), "")


def binary(operator: str, left: Term, right: Term) -> Term:
    if operator in ("&&", "||"):
        word, binding = ("and", Binding.AND) if operator == "&&" else ("or", Binding.OR)
        term = _joined(left, word, right, BOOLEAN, binding)
        # Groovy gives a truth value, where Python gives one of the operands.
        surely_boolean = left.kind == right.kind == BOOLEAN
        return (
            term if surely_boolean else choice(term, Term("true", BOOLEAN), Term("false", BOOLEAN))
        )
    if operator == "+" and TEXT in (left.kind, right.kind):
        return _joined(_as_text(left), "+", _as_text(right), TEXT, Binding.SUM)
    if operator in ("+", "-", "*", "/", "%"):
        left, right = (Term(t.exact, FRACTION) if t.exact else t for t in (left, right))
    if operator == "%":  # Groovy's takes the sign of its left side, and Python's of its right
        number, size = left.at(Binding.ATOM), right.text
        size = size if size.isdigit() else f"abs({size})"
        text = f"{number} % {size} if {number} >= 0 else -(-{number} % {size})"
        return Term(text, _arithmetic_kind(left, right), Binding.CHOICE)
    if operator in ("+", "-", "*", "/"):
        kind = FRACTION if operator == "/" else _arithmetic_kind(left, right)
        return _joined(left, operator, right, kind, Binding.SUM + (operator in "*/"))
    text = f"{left.at(Binding.SUM)} {operator} {right.at(Binding.SUM)}"
    return Term(text, BOOLEAN, Binding.COMPARISON)


def unary(operator: str, term: Term) -> Term:
    if operator == "!":
        return Term(f"not {term.at(Binding.NOT)}", BOOLEAN, Binding.NOT)
    exact = term.exact and f"(-{term.exact})"
    return Term(f"-{term.at(Binding.ATOM)}", term.kind, Binding.SIGN, exact)


def choice(condition: Term, then: Term, otherwise: Term) -> Term:
    text = f"{then.at(Binding.OR)} if {condition.at(Binding.OR)} else {otherwise.text}"
    return Term(text, _either_kind(then, otherwise), Binding.CHOICE)


def elvis(left: Term, right: Term) -> Term:
    return _joined(left, "or", right, _either_kind(left, right), Binding.OR)


def indexed(term: Term, index: Term) -> Term:
    return Term(f"{term.at(Binding.ATOM)}[{index.text}]")


def attribute(term: Term, name: str) -> Term:
    if name in _DATE_PARTS:
        raise ValueError(f'".{name}" means one thing of a Date and another of a map')
    return Term(member(term.at(Binding.ATOM), name))


def method(receiver: Term, name: str, arguments: list[Term]) -> Term:
    return _filled(_METHODS.get((name, len(arguments))), name, [receiver, *arguments])


def static(name: str, arguments: list[Term]) -> Term:
    return _filled(_STATICS.get((name, len(arguments))), name, arguments)


def _filled(pattern: Term | None, name: str, arguments: list[Term]) -> Term:
    if pattern is None:
        raise ValueError(f'"{name}()" has no counterpart')
    return pattern._replace(
        text=pattern.text.format(*(each.at(Binding.ATOM) for each in arguments))
    )


def _joined(left: Term, operator: str, right: Term, kind: str, binding: int) -> Term:
    return Term(f"{left.at(binding)} {operator} {right.at(binding + 1)}", kind, binding)


def _as_text(term: Term) -> Term:
    return term if term.kind == TEXT else Term(f"str({term.text})", TEXT)


def _arithmetic_kind(left: Term, right: Term) -> str:
    return _either_kind(left, right) if {left.kind, right.kind} & {WHOLE, FRACTION} else ""


def _either_kind(one: Term, other: Term) -> str:
    if FRACTION in (one.kind, other.kind):
        return FRACTION
    return one.kind if one.kind == other.kind else ""
