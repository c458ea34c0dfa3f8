"""Reads a table's layout from PostgreSQL's catalog."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from flowkit_units.sql.columns import Column
from flowkit_units.sql.dialects.postgres_types import Money, Type, as_is_for, fitter_for
from flowkit_units.sql.layout import Layout

# COPY refuses most views and a table with row security, and passes over a table's rules.
_TAKES_COPY = """
SELECT relkind IN ('r', 'p') AND NOT relhasrules AND NOT relrowsecurity FROM pg_class
WHERE oid = to_regclass($1)
"""
# Any change to a column writes a new version of its row in the catalog.
FINGERPRINT = f"""
SELECT attnum, xmin, ({_TAKES_COPY}) FROM pg_attribute
WHERE attrelid = to_regclass($1) AND attnum > 0 ORDER BY attnum
"""
_COLUMNS = """
SELECT attname, format_type(atttypid, atttypmod), atttypid, atttypmod,
    atthasdef OR attnotnull OR typdefault IS NOT NULL, attgenerated <> '',
    CASE attidentity WHEN 'a' THEN pg_get_serial_sequence(attrelid::regclass::text, attname) END,
    coalesce(col_description(attrelid, attnum), ''),
    CASE WHEN typnamespace = 'pg_catalog'::regnamespace AND typdelim = ',' AND typarray > 0
    THEN format_type(typarray, -1) END
FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
# ON CONFLICT takes no partial index and none on an expression. It refuses a table with rules, and
# columns that have a deferrable index, even if they have another.
_UPSERT_KEYS = """
SELECT names FROM pg_index JOIN pg_class ON pg_class.oid = indrelid, LATERAL (
    SELECT array_agg(attname::text ORDER BY attnum) AS names FROM pg_attribute
    WHERE attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])
) columns
WHERE indrelid = to_regclass($1) AND indisunique AND indisvalid AND NOT relhasrules
    AND indpred IS NULL AND indexprs IS NULL
GROUP BY names HAVING bool_and(indimmediate)
"""
# A multirange is found through its row as JSON, since PostgreSQL 13 has no column for it.
_TYPE = """
SELECT typname, typnamespace = 'pg_catalog'::regnamespace, typtype, typbasetype, typtypmod,
    CASE WHEN typinput = 'array_in'::regproc THEN typelem END, typdelim,
    (SELECT rngsubtype FROM pg_range r
     WHERE t.oid::text IN (rngtypid::text, to_jsonb(r) ->> 'rngmultitypid'))
FROM pg_type t WHERE oid = $1
"""


@dataclass
class PostgresLayout(Layout):
    types: dict[str, Type] = field(default_factory=dict)
    sequences: dict[str, str] = field(default_factory=dict)
    """The sequence of each column of the key that is GENERATED ALWAYS AS IDENTITY."""
    takes_copy: bool = False
    array_types: dict[str, str] = field(default_factory=dict)
    """For each column of a built-in type, the type of an array of its values, if there is one."""


def read_layout(
    execute: Callable[..., Any], table: str, key: list[str], money: Money
) -> PostgresLayout:
    """`table` is the quoted name."""

    @cache
    def resolve(oid: int, modifier: int) -> Type:
        row = execute(_TYPE, [oid]).fetchone()
        name, built_in, category, base, base_modifier, item, delimiter, bound = row
        if category == "d":  # a domain, whose constraints the server checks
            return resolve(base, base_modifier)
        if item:
            return Type("array", -1, resolve(item, modifier))
        if bound:
            return Type("range", -1, resolve(bound, -1))
        name = name if built_in else "enum" if category == "e" else "unknown"
        return Type(name, modifier, delimiter=delimiter)

    layout = PostgresLayout(takes_copy=execute(_TAKES_COPY, [table]).fetchall() == [(True,)])
    for row in execute(_COLUMNS, [table]).fetchall():
        name, declared, oid, modifier, has_default, generated, sequence, comment, array = row
        if array:
            layout.array_types[name] = array
        layout.types[name] = type_ = resolve(oid, modifier)
        if sequence and name.lower() in map(str.lower, key):
            layout.sequences[name] = sequence
        layout.columns[name] = Column(
            name,
            declared.upper() if declared.isascii() and '"' not in declared else declared,
            fitter_for(type_, money),
            as_is_for(type_),
            has_default=has_default,
            generated=generated or (bool(sequence) and name not in layout.sequences),
            comment=comment,
        )
    layout.upsert_keys = [set(names) for (names,) in execute(_UPSERT_KEYS, [table]).fetchall()]
    return layout
