"""From an expression's text to a syntax tree, with its variables set aside."""

import ast
import re
import unicodedata
import warnings
from contextlib import AbstractContextManager, suppress
from decimal import Decimal
from keyword import kwlist
from typing import Any, NamedTuple

from flowkit.expressions.variables import REFERENCE, Variables
from flowkit.values import read_fraction, to_text

MAX_LENGTH = 100_000
STRING = "|".join(
    rf"{quote}(?:\\[\s\S]|(?!{quote})[^\\])*+{quote}" for quote in ("'''", '"""', "'", '"')
)
_TOKEN = re.compile(rf"(?P<string>{STRING})|(?P<open>['\"])|[^'\"]+")
_OPERATOR_WORDS = {"and", "or", "not", "if", "else", "for", "in", "is", "True", "False", "None"}
_RESERVED = "|".join(word for word in kwlist if word not in _OPERATOR_WORDS)
_HINTS = {
    r"&&|\|\||!(?!=)|\b(AND|OR|NOT)\b": 'Write "and", "or" and "not".',
    r"===|!==|<>|(?<![=!<>:])=(?!=)": 'Compare with "==" or "!=".',
    r"\?": 'Write a choice as "a if condition else b".',
    r"[“”‘’]": "Use straight quotes around text.",  # noqa: RUF001
    rf"\b({_RESERVED})\b|[@$]": 'Reach a field with an unusual name as event["name"].',
    r"\b\d+(ms|[smhd])\b": 'Write a duration as duration("5m").',
}


class Variable(NamedTuple):
    value: Any
    secret: bool


class Parsed:
    """A tree in which each `#{NAME}` is a placeholder, so that its value is never read as code."""

    def __init__(self, source: str, variables: Variables) -> None:
        if len(source) > MAX_LENGTH:
            raise ValueError(f"an expression may have {MAX_LENGTH:,} characters at most.")
        self.variables: dict[str, Variable] = {}
        self._prefix = "_variable"
        while self._prefix in source:
            self._prefix += str(len(self._prefix))
        text = REFERENCE.sub(lambda found: self._set_aside(found, variables), source)
        text = _TOKEN.sub(_checked_token, text).strip()
        self.tree = _parse(text)
        self._lines = text.encode().splitlines()

    def _set_aside(self, reference: re.Match[str], variables: Variables) -> str:
        if reference["escaped"]:
            return "#{"
        placeholder = f"{self._prefix}_{len(self.variables)}_"
        secret = bool(variables.secret_names(reference[0]))
        self.variables[placeholder] = Variable(variables.resolve(reference), secret)
        return placeholder

    def long_number(self, node: ast.Constant) -> Decimal | None:
        """The float literal as a Decimal, if it has digits that a float would lose."""
        with suppress(ValueError, IndexError):  # Python 3.11 may misplace a node in an f-string
            written = self._lines[node.lineno - 1][node.col_offset : node.end_col_offset].decode()
            if float(written) == node.value and isinstance(
                exact := read_fraction(written), Decimal
            ):
                return exact
        return None

    def mentions_variable(self, text: str) -> bool:
        return self._prefix in text

    def fill(self, text: str) -> Variable:
        """A string literal with the text of its variables put in."""
        used: list[Variable] = []

        def text_of(found: re.Match[str]) -> str:
            used.append(self.variables.get(found[0], Variable(found[0], False)))
            return to_text(used[-1].value)

        filled = re.sub(rf"{self._prefix}_\d+_", text_of, text)
        return Variable(filled, any(variable.secret for variable in used))


def without_warnings() -> AbstractContextManager[None]:
    r"""Python warns about "\d" in a string, which is just what the author of a pattern means."""
    return warnings.catch_warnings(action="ignore")


def _checked_token(token: re.Match[str]) -> str:
    text = token[0]
    if token["string"]:
        return text
    if token["open"]:
        raise ValueError(f"a {text} is never closed.")
    if "#" in text:
        raise ValueError('"#" outside quotes must start "#{NAME}". There are no comments.')
    if "{{" in text:
        raise ValueError("this is an expression already: leave out {{ }}.")
    text = re.sub(r"\s", " ", text)
    if not unicodedata.is_normalized("NFKC", text):
        raise ValueError('Python would respell a name here. Reach that field as event["name"].')
    return text


def _parse(text: str) -> ast.expr:
    if not text:
        raise ValueError("the expression is empty.")
    try:
        with without_warnings():
            return ast.parse(text, mode="eval").body
    except (RecursionError, MemoryError):
        raise ValueError("this is nested too deep. Split it into several steps.") from None
    except (SyntaxError, ValueError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else str(error)
        code = re.sub(STRING, "''", text)
        hint = next((hint for sign, hint in _HINTS.items() if re.search(sign, code)), "")
        raise ValueError(f"{reason.rstrip('.')}. {hint}".strip()) from None
