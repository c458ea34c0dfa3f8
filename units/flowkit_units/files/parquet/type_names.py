"""The names of the types that a Sink's `types` can give a Parquet column."""

import re

SIMPLE = "str", "int", "float", "decimal", "bool", "datetime", "date", "duration", "bytes", "json"
LIST = re.compile(r"list\[(.+)\]")
DECIMAL = re.compile(r"decimal\( *(\d+) *, *(\d+) *\)")
MOST_DIGITS = 38
"""DuckDB reads a longer decimal as a float."""


def is_type_name(name: str) -> bool:
    if items := LIST.fullmatch(name):
        return is_type_name(items[1])
    if digits := DECIMAL.fullmatch(name):
        return max(1, int(digits[2])) <= int(digits[1]) <= MOST_DIGITS
    return name in SIMPLE
