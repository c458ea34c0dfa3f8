"""Events that are only going to be written as JSON Lines, and so need not become dicts.

msgspec writes Structs in half the time that dicts take. It spells some values differently from
`to_json`, so a row holds only those that both spell alike, and the JSON text of any other.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec

from flowkit.values import Event, to_json

SpeltAlike = str | int | Annotated[float, msgspec.Meta(gt=-1e16, lt=1e16)] | bool | None
"""The type to decode a field as, if it is to go into a row as it is."""
SpeltAlikeButFloat = str | int | bool | None

_CELL = (
    "({0} if (type({0}) is float and -1e16 < {0} < 1e16) or (type({0}) is str and {0}.isascii())"
    " or (type({0}) is int and -10**16 < {0} < 10**16) or type({0}) is bool else {1}({0}))"
)
_encode_lines = msgspec.json.Encoder().encode_lines


class Rows(list[Any]):
    """A batch for a unit that `takes_encoded`."""

    has_events = False
    """Whether there may be ordinary events among the rows."""

    def encode(self) -> tuple[bytes, list[Event]]:
        """The lines, and the events that cannot be written, for the unit to fail."""
        if not self.has_events:
            return _encode_lines(self), []
        rows, unwritable = [], []
        for each in self:
            try:
                rows.append(spelt_out(each) if type(each) is dict else each)
            except ValueError:
                unwritable.append(each)
        return _encode_lines(rows), unwritable


def row_type(fields: Sequence[str]) -> type[msgspec.Struct]:
    rename = {f"f{index}": name for index, name in enumerate(fields)}
    return msgspec.defstruct("Row", list(rename), rename=rename, gc=False)


def cell_source(variable: str, spelt_out_name: str) -> str:
    """Source for what a row holds in place of a computed value."""
    return _CELL.format(variable, spelt_out_name)


def spelt_out(value: Any) -> msgspec.Raw:
    return msgspec.Raw(to_json(value))


def fits_a_struct(name: str) -> bool:
    """A Struct cannot have every field name that a dict can."""
    return name.isascii() and name.isprintable() and '"' not in name and "\\" not in name
