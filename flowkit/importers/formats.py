"""Tells the formats apart."""

import json
from codecs import BOM_UTF8
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

from flowkit.importers.builder import Imported
from flowkit.importers.crontab import from_crontab
from flowkit.importers.devo import from_devo
from flowkit.importers.exosphere import from_exosphere
from flowkit.model.json_file import decoded, parse_document, read_file
from flowkit.values import FlowError, Problem, quoted, zone

_JSON_FORMATS = {
    "cells": ("a Devo Flow export", from_devo),
    "nodes": ("an Exosphere graph", from_exosphere),
}


def import_file(path: Path | str, *, timezone: str | None = None) -> Imported:
    """The flow for a file. `timezone` is for schedules that do not name their own."""
    path = Path(path)
    try:
        if timezone is not None:
            timezone = str(zone(timezone))
        data = read_file(path)
        if not data.removeprefix(BOM_UTF8).lstrip().startswith((b"{", b"[")):
            return from_crontab(decoded(data), path, timezone)
        document, problems = parse_document(data)
        if problems:
            raise FlowError(problems)
        return convert(document, path.stem, timezone=timezone) or _refuse(document)
    except ValueError as error:
        problems = error.problems if isinstance(error, FlowError) else [Problem("", str(error))]
        raise FlowError(problems, str(path)) from None


def convert(document: Any, name: str, *, timezone: str | None = None) -> Imported | None:
    """The flow for another product's JSON, or None if it is no such thing."""
    if not isinstance(document, dict) or "units" in document:
        return None
    for key, (what, translate) in _JSON_FORMATS.items():
        if key in document:
            _refuse_long_numbers(document, name)
            try:
                return translate(document, name, timezone)
            except (msgspec.ValidationError, UnicodeError) as error:
                reason = f"it looks like {what}, but does not fit: {error}.".replace("`", "")
                raise FlowError([Problem("", reason)], name) from None
    return None


def _refuse_long_numbers(document: dict[str, Any], name: str) -> None:
    """Both products keep numbers as floats, so a longer one was typed in, and would be rounded."""

    def refuse(number: Decimal) -> None:
        reason = f"{quoted(str(number))} does not fit a float. Round it, or write it as text."
        raise FlowError([Problem("", reason)], name)

    json.dumps(document, default=refuse)


def _refuse(document: Any) -> Imported:
    if isinstance(document, dict) and "units" in document:
        raise ValueError("it is a flowkit flow already, so run it as it is.")
    raise ValueError('it is neither a Devo Flow export ("cells") nor an Exosphere graph ("nodes").')
