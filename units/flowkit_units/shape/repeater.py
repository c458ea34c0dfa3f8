from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from flowkit import Event, FieldName, Templated, to_text
from flowkit_units.shape.multiplier import Multiplier

_MOST = 10**18


class Repeater(Multiplier):
    """Emit each event several times."""

    times: Templated
    """How often: a whole number, or a template that gives one."""
    counter_field: FieldName | None = None
    """A field for the number of the copy, from 0."""

    needs_clock = False

    def problems(self) -> Iterable[tuple[str, str]]:
        if not (isinstance(self.times, str) and "{" in self.times):
            try:
                _whole(self.times)
            except ValueError as error:
                yield "times", f'{error} To read it from the event, write "{{{{ field }}}}".'

    def open(self) -> None:
        super().open()
        self._times = self.ctx.template(self.times).render

    def count_of(self, event: Event) -> int:
        return _whole(self._times(event))

    def parts_of(self, event: Event, start: int, stop: int) -> list[Event]:
        if not self.counter_field:
            return [event] * (stop - start)
        return [{**event, self.counter_field: number} for number in range(start, stop)]


def _whole(times: Any) -> int:
    if type(times) is int and 0 <= times <= _MOST:
        return times
    if isinstance(times, str) and times.strip().isdecimal():
        times = int(times)
    is_number = isinstance(times, int | float | Decimal) and not isinstance(times, bool)
    if is_number and 0 <= times <= _MOST and times == int(times):
        return int(times)
    raise ValueError(f'"{to_text(times)[:60]}" is not a number of times: 0, 1, 2 and so on.')
