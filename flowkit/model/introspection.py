"""A unit's settings for `help()` and for completion in a shell or a notebook.

Both are descriptors, so that a class's source is read only if someone asks.
"""

import inspect
import textwrap
from typing import Any

from flowkit.model.schema import object_schema
from flowkit.model.settings import REQUIRED, settings_of

_WIDTH = 88


class SettingsSignature:
    """A class's `__signature__`, with a keyword for each setting."""

    def __get__(self, unit: object, cls: type) -> inspect.Signature:
        settings, keyword = settings_of(cls), inspect.Parameter.KEYWORD_ONLY
        defaults = {name: settings[name].default for name in object_schema(cls)["properties"]}
        return inspect.Signature(
            [
                inspect.Parameter(name, keyword)
                if default is REQUIRED
                else inspect.Parameter(name, keyword, default=default)
                for name, default in defaults.items()
            ]
        )


class SettingsDoc:
    """A class's `__doc__`: what was written, and then what each setting is for."""

    def __init__(self, written: str) -> None:
        self.written = written

    def __get__(self, unit: object, cls: type) -> str:
        lines = [self.written, "", "Settings:"]
        for name, schema in object_schema(cls)["properties"].items():
            text = " ".join([f"{name}:", schema.get("description", ""), *_choices(schema)])
            lines += textwrap.wrap(text, _WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8)
        return "\n".join(lines).strip()


def written_doc(cls: type) -> str:
    doc = vars(cls)["__doc__"]
    return doc.written if isinstance(doc, SettingsDoc) else inspect.cleandoc(doc or "")


def _choices(schema: dict[str, Any]) -> list[str]:
    notes = []
    for each in schema.get("anyOf", [schema]):
        if "enum" in each:
            notes.append(f"One of: {', '.join(map(repr, each['enum']))}.")
        elif "properties" in each:
            notes.append(f"A dict with: {', '.join(each['properties'])}.")
    return notes
