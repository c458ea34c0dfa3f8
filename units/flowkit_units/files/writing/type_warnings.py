"""Warns of Parquet files whose types would trip a reader that takes several of them together."""

import logging

from flowkit import Context

_NUMBERS = "int", "float", "decimal"


class TypeWarnings:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._first_types = ctx.table("first_types", list, lasting=True)
        """For each numeric column, the first file that had it, and its type there."""
        self._named: set[str] = set()

    def check(self, target: str, types: dict[str, str]) -> None:
        for name, type in types.items():
            if type == "null":
                problem = f"has been null in every row, so has no type in {target}"
                self._warn(name, problem, "refuse this file beside others")
            elif type.startswith(_NUMBERS):
                file, first = self._first_types.get(name, (target, type))
                if file == target:
                    self._first_types.put(name, [target, type])
                elif first != type:
                    problem = f"is {type} in {target}, and {first} in {file}"
                    self._warn(name, problem, "round it if they read both files together")

    def _warn(self, name: str, problem: str, risk: str) -> None:
        if name not in self._named:
            self._named.add(name)
            message = f'"{name}" {problem}. Give it a type in "types", or readers may {risk}.'
            self._ctx.log(message, logging.WARNING)
