"""Text with `{{ expression }}` holes, alone or inside lists and dicts."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, Literal

from flowkit.expressions.code import Code, joined_text
from flowkit.expressions.escapes import WHOLE_VALUES, escaper
from flowkit.expressions.expression import Expression, wall_clock
from flowkit.expressions.functions import function_in
from flowkit.expressions.scope import FunctionScope
from flowkit.expressions.syntax import STRING
from flowkit.expressions.variables import Variables
from flowkit.values import MAX_DEPTH, Event, quoted, to_text

_BRACE = re.compile(rf"{STRING}|[{{}}'\"]")


class Template:
    """Renders a setting for an event, escaping the event's data for where it will land.

    It is `constant` if it reads neither the event nor the clock.
    """

    def __init__(
        self,
        value: Any,
        variables: Variables | None = None,
        now: Callable[[], datetime] = wall_clock,
        escape: Literal["text", "url", "path", "header"] = "text",
    ) -> None:
        self._variables = variables or Variables()
        self._now = now
        self._escape = None if escape == "text" else escape
        self._scope = FunctionScope()
        self.reads_clock = False
        self.render: Callable[[Event], Any] = self._scope.function(self._source(value, MAX_DEPTH))
        self.fields = self._scope.fields
        self.constant = self.fields == frozenset() and not self.reads_clock

    def _source(self, value: Any, room: int) -> str:
        if room < 0:
            raise ValueError(f"this is nested more than {MAX_DEPTH} levels deep.")
        if function_in(value) is not None:
            result = Expression(value).inline(self._scope)
            check = self._escape and self._scope.bind(WHOLE_VALUES[self._escape])
            return f"{check}({self._scope.bind(to_text)}({result}))" if check else result
        if isinstance(value, str):
            return self._string(value, keep_type=self._escape is None)
        if isinstance(value, dict):
            entries = [f"{self._key(k)}: {self._source(v, room - 1)}" for k, v in value.items()]
            return f"{{{', '.join(entries)}}}"
        if isinstance(value, list | tuple):
            return f"[{', '.join([self._source(item, room - 1) for item in value])}]"
        return self._scope.bind(value)

    def _key(self, key: Any) -> str:
        return self._string(key, keep_type=False) if isinstance(key, str) else self._scope.bind(key)

    def _string(self, text: str, keep_type: bool) -> str:
        bind = self._scope.bind
        pieces = list(split_template(text))
        literals = [self._variables.substitute(piece) for piece in pieces[::2]]
        holes = [self._hole(piece) for piece in pieces[1::2]]
        if not holes:
            return bind(literals[0] if keep_type else to_text(literals[0]))
        if keep_type and pieces[::2] == ["", ""]:
            return holes[0]
        literals = [to_text(literal) for literal in literals]
        holes = [f"{bind(to_text)}({hole})" for hole in holes]
        if self._escape:
            return f"{bind(escaper(self._escape, literals))}(({', '.join(holes)},))"
        parts = [bind(literals[0])]
        for hole, literal in zip(holes, literals[1:], strict=True):
            parts += [hole, bind(literal)]
        return joined_text([Code(part) for part in parts]).text

    def _hole(self, source: str) -> str:
        expression = Expression(source.strip(), self._variables, self._now)
        self.reads_clock |= expression.reads_clock
        return expression.inline(self._scope)


def split_template(text: str) -> Iterator[str]:
    """Literal text and expressions in turn, starting and ending with literal text."""
    position = 0
    while (start := text.find("{{", position)) >= 0:
        end = _end_of_expression(text, start + 2)
        yield text[position:start]
        yield text[start + 2 : end]
        position = end + 2
    yield text[position:]


def _end_of_expression(text: str, start: int) -> int:
    depth = 0
    for token in _BRACE.finditer(text, start):
        if depth == 0 and text.startswith("}}", token.start()):
            return token.start()
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if depth < 0 or token[0] in ("'", '"'):
            break
    raise ValueError(
        f"in {quoted(text)}: a {{{{, or a quote inside it, is never closed. "
        "For a literal {{, write {{ '{{' }}."
    )
