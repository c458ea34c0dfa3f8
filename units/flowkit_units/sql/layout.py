"""What a TableSink writes to, and what its database says about that table."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from flowkit_units.sql.columns import Column


class Target(NamedTuple):
    table: str
    schema: str | None
    key: list[str]


@dataclass
class Layout:
    """The table as it was last seen. It has no columns if it does not exist."""

    columns: dict[str, Column] = field(default_factory=dict)
    upsert_keys: list[set[str]] = field(default_factory=list)
    """The sets of columns for which the database's own upsert finds exactly the right row."""
    can_roll_back: bool = True
    fingerprint: object = None
    """What `Dialect.fingerprint` gave just before the table was read."""

    @cached_property
    def _by_lower_case(self) -> dict[str, Column]:
        return {name.lower(): column for name, column in self.columns.items()}

    def find(self, name: str) -> Column | None:
        return self.columns.get(name) or self._by_lower_case.get(name.lower())
