"""Translates simple Groovy into flowkit's expressions, and refuses the rest."""

import re
from collections.abc import Mapping
from typing import Any

from flowkit.expressions import Expression, Variables
from flowkit.importers import groovy_terms as terms
from flowkit.importers.groovy_terms import Term
from flowkit.importers.quoting import field
from flowkit.values import quoted

_TOKEN = re.compile(
    r"""\#\{\w+\} | '(?:\\.|[^'\\\n])*+' | "(?:\\.|[^"\\\n])*+"
    | \d[\w]*+(?:\.\d\w*+)?(?:(?<=[eE])[+-]\d+)? | [A-Za-z_]\w*+
    | [=!<>]=[=~>]? | && | \|\| | \?[:.] | \*\* | \+\+ | -- | <<|>> | \S""",
    re.VERBOSE | re.ASCII,
)
_NUMBER = re.compile(r"((?:0|[1-9][0-9]*)(\.[0-9]+)?(e[+-]?[0-9]+)?)([ligdf]?)")
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_LEVELS = [
    ("||",),
    ("&&",),
    ("==", "!="),
    ("<", "<=", ">", ">=", "in"),
    ("+", "-"),
    ("*", "/", "%"),
]
_WORDS = {"true": terms.BOOLEAN, "false": terms.BOOLEAN, "null": ""}
_KEYWORDS = {"def", "if", "as", "in", "instanceof", "this", "it", "return"}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"', "$": "$"}
_LONGEST = 10_000


def translate(source: str, variables: Mapping[str, Any]) -> Term:
    """Raises a ValueError that says what has no counterpart."""
    if len(source) > _LONGEST:
        raise ValueError("it is too long")
    try:
        term = _Parser(source, variables).whole()
    except RecursionError:
        raise ValueError("it is nested too deep") from None
    Expression(term.text, Variables(variables))
    return term


class _Parser:
    def __init__(self, source: str, variables: Mapping[str, Any]) -> None:
        # A line break can end a statement, unless what is before or after it says otherwise.
        if re.search(r"""[\w)\]'"}][ \t\r]*\n\s*[-+(\[]""", source):
            raise ValueError("it has several statements")
        self._tokens = _TOKEN.findall(source.rstrip("; \t\r\n"))[::-1]
        self._variables = variables

    def whole(self) -> Term:
        self._accept("return")
        term = self._choice()
        if self._tokens:
            raise self._unexpected(self._tokens[-1])
        return term

    def _choice(self) -> Term:
        term = self._binary(0)
        if self._accept("?:"):
            return terms.elvis(term, self._choice())
        if not self._accept("?"):
            return term
        then = self._choice()
        self._expect(":")
        return terms.choice(term, then, self._choice())

    def _binary(self, level: int) -> Term:
        if level == len(_LEVELS):
            return self._unary()
        term = self._binary(level + 1)
        while operator := self._accept(*_LEVELS[level]):
            term = terms.binary(operator, term, self._binary(level + 1))
            if len(term.text) > _LONGEST:
                raise ValueError("it is too long")
        return term

    def _unary(self) -> Term:
        if operator := self._accept("!", "-"):
            return terms.unary(operator, self._unary())
        term = self._primary()
        while step := self._accept(".", "["):
            if step == "[":
                term = terms.indexed(term, self._choice())
                self._expect("]")
                continue
            name = self._name()
            if self._accept("("):
                term = terms.method(term, name, self._items(")"))
            else:
                term = terms.attribute(term, name)
        return term

    def _primary(self) -> Term:
        token = self._next()
        if token == "(":
            term = self._choice()
            self._expect(")")
            return term
        if token == "[":
            return Term(f"[{', '.join(item.text for item in self._items(']'))}]")
        if token.startswith("#{"):
            return Term(token, terms.kind_of(self._variables.get(token[2:-1])))
        if len(token) > 1 and token[0] in "'\"":
            return Term(repr(_text(token)), terms.TEXT)
        if (
            number := _NUMBER.fullmatch(token.lower().replace("_", ""))
            if token[0].isdigit()
            else None
        ):
            if number[4] in ("d", "f"):
                return Term(repr(float(number[1])), terms.FRACTION)
            if number[2] or number[3]:
                return Term(number[1], terms.FRACTION, exact=f"decimal('{number[1]}')")
            return Term(number[1], terms.WHOLE)
        if token in _WORDS:
            return Term(token, _WORDS[token])
        if token in _KEYWORDS or not _NAME.fullmatch(token):
            raise self._unexpected(token)
        return self._static(token) or Term(field(token))

    def _static(self, name: str) -> Term | None:
        """A constructor or a class's member, if that is what the name starts."""
        if name == "new":
            name = f"new {self._name()}"
        elif not ((name[0].isupper() or name == "java") and self._tokens[-1:] == ["."]):
            return None
        while self._accept("."):
            name += f".{self._name()}"
        name = re.sub(r"\bjava\.(util|lang)\.", "", name)
        if not self._accept("("):
            raise self._unexpected(name)
        return terms.static(name, self._items(")"))

    def _items(self, closing: str) -> list[Term]:
        items: list[Term] = []
        while not self._accept(closing):
            if items:
                self._expect(",")
            items.append(self._choice())
        return items

    def _name(self) -> str:
        if not _NAME.fullmatch(token := self._next()):
            raise self._unexpected(token)
        return token

    def _next(self) -> str:
        if not self._tokens:
            raise ValueError("it ends too soon")
        token: str = self._tokens.pop()
        return token

    def _accept(self, *wanted: str) -> str | None:
        return self._next() if self._tokens and self._tokens[-1] in wanted else None

    def _expect(self, wanted: str) -> None:
        if (token := self._next()) != wanted:
            raise self._unexpected(token)

    def _unexpected(self, token: str) -> ValueError:
        return ValueError(f"{quoted(token)} has no counterpart there")


def _text(token: str) -> str:
    def unescaped(found: re.Match[str]) -> str:
        if found[0] == "$" and token[0] == "'":
            return "$"
        if found[1] not in _ESCAPES:
            raise ValueError(f"{quoted(found[0])} inside text has no counterpart")
        return _ESCAPES[found[1]]

    return re.sub(r"\\(.)|\$", unescaped, token[1:-1])
