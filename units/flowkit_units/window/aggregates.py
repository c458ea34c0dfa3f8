"""Working out a Window's aggregates for a cell."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from flowkit import Context, Event, function_in
from flowkit_units.window.formulas import ALL_EVENTS, read_formula
from flowkit_units.window.functions import Quick


class Aggregates:
    """Works on lists that begin with one state for each aggregate."""

    def __init__(self, ctx: Context, sources: Mapping[str, str]) -> None:
        formulas = {field: read_formula(field, source) for field, source in sources.items()}
        self.each = [each for formula in formulas.values() for each in formula.aggregates]
        self.formulas = {field: source for field, (_, source) in formulas.items() if source}
        self.functions: dict[str, Callable[[Any], Any]] = {}
        """For a field that collects its window's events, the user's function of them."""
        self._sources = sources
        # Only when needed: after an edit, those of the saved windows may name a lost variable.
        self._compiled = cache(ctx.expression)
        self.arguments = list(dict.fromkeys(a.argument for a in self.each if a.argument))
        """The expressions whose values `lift` takes."""
        self._places = [
            (each, self.arguments.index(each.argument) if each.argument else None)
            for each in self.each
        ]
        self._gathering = [at for at, each in enumerate(self.each) if each.function.gathers]
        self.gathers = bool(self._gathering)
        self._folding = [
            (at, each.function.merge)
            for at, each in enumerate(self.each)
            if not each.function.gathers
        ]
        self._finishing = [
            (at, each.function.result) for at, each in enumerate(self.each) if each.function.result
        ]
        self._most_values = ctx.limits.keys

    def use_functions(self, settings: Mapping[str, str]) -> None:
        """They cannot be stored with the windows, so they are taken from the present settings."""
        for field, source in settings.items():
            if function_in(source) and self._sources.get(field) == ALL_EVENTS:
                self.functions[field] = self._compiled(source).evaluate

    def lift(self, values: Sequence[Any], at: int) -> list[Any]:
        """The states of one event."""
        states = []
        try:
            for each, place in self._places:
                states.append(1 if place is None else each.function.lift(values[place], at))
        except (ValueError, TypeError) as error:
            raise ValueError(f"{each.field}: {error}") from None
        return states

    def quick(self, cell: str, variables: Sequence[str]) -> tuple[str, Quick]:
        """As source: a cell's states, and all the quick forms as one, given the arguments."""
        states = [f"{cell}[{index}]" for index in range(len(self.each))]
        forms = [
            each.function.quick.of(state, "" if place is None else variables[place])
            for state, (each, place) in zip(states, self._places, strict=True)
            if each.function.quick
        ]
        guards, firsts, nexts, timed = zip(*forms, strict=True)
        guard = " and ".join(dict.fromkeys(guards))
        return ", ".join(states), Quick(guard, ", ".join(firsts), ", ".join(nexts), any(timed))

    def merge(self, into: list[Any], *others: list[Any]) -> None:
        """Add the states of later cells to those of `into`. If this raises, nothing changed."""
        states = into[: len(self.each)]
        try:
            for other in others:
                for index, merge in self._folding:
                    if (new := other[index]) is not None:
                        states[index] = new if (old := states[index]) is None else merge(old, new)
        except (ValueError, ArithmeticError) as error:
            raise ValueError(f"{self.each[index].field}: {error}") from None
        for index in self._gathering:
            for other in others:
                self.each[index].function.merge(states[index], other[index])
        into[: len(states)] = states

    def check_room(self, cell: list[Any], states: list[Any]) -> None:
        """Refuse an event that would make a list of values too long."""
        for index in self._gathering:
            held, more = cell[index], states[index]
            if len(held) >= self._most_values and (type(held) is list or more.keys() - held.keys()):
                raise OverflowError(
                    f"{self.each[index].field} already holds {len(held):,} values (limits.keys)"
                )

    def results(self, cells: Sequence[list[Any]]) -> list[Any]:
        """The aggregates of some cells together."""
        states = cells[0][: len(self.each)]
        if len(cells) > 1:
            for index in self._gathering:
                states[index] = states[index].copy()
            self.merge(states, *cells[1:])
        for index, result in self._finishing:
            if states[index] is not None:
                states[index] = result(states[index])
        if None in states:
            pairs = zip(self.each, states, strict=True)
            return [each.function.empty if state is None else state for each, state in pairs]
        return states

    def with_formulas(self, event: Event, fields: Sequence[str]) -> Event:
        """The window's own fields, from an event that has those of every aggregate."""
        results = {f: self._compiled(source).evaluate(event) for f, source in self.formulas.items()}
        results |= {field: function(event[field]) for field, function in self.functions.items()}
        return {field: results[field] if field in results else event[field] for field in fields}
