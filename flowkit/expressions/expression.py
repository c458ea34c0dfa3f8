"""An expression, compiled once."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from flowkit.expressions.functions import evaluator, function_in
from flowkit.expressions.scope import FunctionScope, Scope
from flowkit.expressions.syntax import Parsed
from flowkit.expressions.translator import Translator
from flowkit.expressions.variables import Variables
from flowkit.values import Event, quoted


def wall_clock() -> datetime:
    return datetime.now(UTC)


class Expression:
    """A checked subset of Python that computes a value from an event, or else a function of it.

    `fields` names the top-level fields that it reads, and is None if it needs the whole event.
    """

    def __init__(
        self,
        source: str | Callable[..., Any],
        variables: Variables | None = None,
        now: Callable[[], datetime] = wall_clock,
    ) -> None:
        self.source = source
        self._now = now
        self.function = function_in(source)
        """The user's function, if it is one. It may have effects, unlike text."""
        self.evaluate: Callable[[Event], Any]
        self.fields: frozenset[str] | None = None
        self.reads_clock = False
        if self.function is not None:
            self.evaluate = evaluator(self.function)
        else:
            self._compile(str(source), variables or Variables())

    def _compile(self, source: str, variables: Variables) -> None:
        scope = FunctionScope()
        try:
            self._parsed = Parsed(source, variables)
            translator = Translator(self._parsed, scope, self._now)
            body = translator.text(self._parsed.tree)
            self.evaluate = scope.function(body)
        except ValueError as error:
            raise ValueError(f"in {quoted(source)}: {error}") from None
        self.fields = scope.fields
        self.reads_clock = translator.reads_clock

    def inline(self, scope: Scope) -> str:
        """Python source that computes the value in that scope, and needs no parentheses."""
        if self.function is not None:
            return f"{scope.bind(self.evaluate)}({scope.event()})"
        return Translator(self._parsed, scope, self._now).text(self._parsed.tree)

    def __repr__(self) -> str:
        return f"Expression({self.source!r})"
