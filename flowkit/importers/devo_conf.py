"""Reads a Devo unit's configuration, and keeps track of what was not carried over."""

import math
import re
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from flowkit.importers.builder import Builder
from flowkit.importers.groovy import translate
from flowkit.importers.groovy_terms import FRACTION, TEXT, WHOLE, Term
from flowkit.importers.quoting import field, without_templates
from flowkit.values import quoted, read_fraction, to_text

T = TypeVar("T")
Settings = dict[str, Any]

HOLE = re.compile(r"%%\{([^{}]*)\}")
"""Where a Devo template reads a field."""

_WHOLE = {"integer", "int", "long", "short", "byte", "biginteger"}
_FRACTIONAL = {"double", "float", "bigdecimal", "number"}
_SECRET = re.compile(
    "passw|secret|token|credential|authorization|cookie|(api|access|private)[-_]?key", re.I
)


class Conf:
    def __init__(self, name: str, written: dict[str, Any], flow: Builder, timezone: str) -> None:
        self._name = name
        self.flow = flow
        self.timezone = timezone
        self.unfinished: list[str] = []
        self.afterwards: Settings | None = None
        """A second unit for `out` to pass through, where one is not enough."""
        self._unread = dict(written)
        self._language = str(written.get("language") or "groovy")

    def note(self, text: str) -> None:
        self.flow.note(f"{self._name}: {text}")

    def take(self, pattern: str, of: type[T] | Any, default: T) -> T:
        """The value whose key fits the pattern. One of another shape stays unread."""
        for key, value in self._unread.items():
            if re.fullmatch(pattern, key) and value is not None:
                with suppress(msgspec.ValidationError):
                    taken: T = msgspec.convert(value, of)
                    del self._unread[key]
                    return taken
        return default

    def need(self, pattern: str, of: Any, what: str) -> Any:
        if (value := self.take(pattern, of, None)) in (None, ""):
            self.unfinished.append(f"the export does not give {what}.")
        return value

    def template(self, text: str | None) -> str:
        """Devo's `text %%{field}` as flowkit writes it."""
        pieces = HOLE.split(text or "")
        for index, piece in enumerate(pieces):
            if index % 2 == 0:
                pieces[index] = re.sub(r"\{\Z", "{{ '{' }}", without_templates(piece))
            elif re.fullmatch(r"\w+", piece.strip()):
                pieces[index] = f"{{{{ {field(piece.strip())} }}}}"
            else:
                pieces[index] = f"{{{{ {self.expression(piece)} }}}}"
        return "".join(pieces)

    def secret(self, name: str, value: str) -> str | None:
        """A reference to the environment, in place of a credential that is spelt out."""
        if not _SECRET.search(name) or re.search(r"(%%|#)\{", value):
            return None
        reference = f"#{{env:{self.flow.secrets.like(name.upper())}}}"
        self.flow.note(f"The value of {quoted(name)} is now read as {reference}.")
        return reference

    def expression(self, source: str, java_type: str = "") -> str:
        """The translation, or else the source as it is, for a person to rewrite."""
        self._unread.pop("language", None)
        try:
            if self._language.lower() != "groovy":
                raise ValueError(f"it is {self._language}, and only Groovy is translated")
            term = translate(source, self.flow.variables)
        except ValueError as error:
            self.unfinished.append(f"rewrite {quoted(source)}: {str(error).rstrip('.')}.")
            return source
        return self._converted(term, short_type(java_type))

    def _converted(self, term: Term, kind: str) -> str:
        """Devo converts an expression's value to the type that its field declares."""
        if kind in _WHOLE and term.kind == FRACTION:
            return f"int({term.text})"
        if kind in ("double", "float") and (term.kind == WHOLE or "decimal(" in term.text):
            return f"float({term.text})"
        if kind == "string" and term.kind not in (TEXT, ""):
            return f"str({term.text})"
        if not term.kind and kind not in ("object", ""):
            self.flow.note(
                "A value that is read from an event keeps its type, whatever its field declares."
            )
        return term.text

    def unread(self) -> dict[str, Any]:
        """What is left and is not empty, without anything that looks like a secret."""
        return {key: _masked(key, value) for key, value in self._unread.items() if _is_given(value)}


def short_type(java_type: str) -> str:
    return java_type.rpartition(".")[2].lower()


def typed(value: Any, java_type: str) -> Any:
    """Devo writes every literal as text, beside its type."""
    kind = short_type(java_type)
    if not isinstance(value, str) or kind in ("string", "object", ""):
        return value
    with suppress(ValueError, KeyError, ArithmeticError):
        if kind in _WHOLE:
            return int(value.strip().rstrip("lL"))
        if kind in _FRACTIONAL and math.isfinite(number := float(value)):
            loses_digits = kind == "bigdecimal" and type(read_fraction(value)) is not float
            if not loses_digits:
                return number
        if kind == "boolean":
            return {"true": True, "false": False}[value.strip().lower()]
    raise ValueError(f"{quoted(to_text(value))} cannot be read as {java_type}")


def is_switched_on(value: Any) -> bool:
    return any(map(is_switched_on, value.values())) if isinstance(value, dict) else bool(value)


def _is_given(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_is_given, value.values()))
    return value not in (None, "", [])


def _masked(key: str, value: Any) -> Any:
    if _SECRET.search(key) and value:
        return "***"
    if isinstance(value, dict):
        if "value" in value:  # a header or a parameter, beside its name
            value = {**value, "value": _masked(str(value.get("name")), value["value"])}
        return {name: _masked(name, item) for name, item in value.items()}
    return [_masked("", item) for item in value] if isinstance(value, list) else value
