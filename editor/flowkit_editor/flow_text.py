"""A flow as it is on the page, which may differ from its file."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from flowkit.api.loading import draft_of
from flowkit.expressions import secret_names
from flowkit.model.draft import Draft
from flowkit.model.includes import Includes, names_ports
from flowkit.model.json_file import parse_document
from flowkit.values import FlowError, Problem


@dataclass(frozen=True)
class FlowText:
    path: Path
    text: str

    def draft(self) -> Draft:
        try:
            document, repeats = parse_document(self.text)
        except ValueError as error:
            raise FlowError([Problem("", str(error))], self.path.name) from None
        draft = draft_of(document, self._default_name, self.path.parent, self.path.name)
        draft.problems[:0] = repeats
        return draft

    def state_name(self) -> str:
        """The name under which the flow keeps its state, found without importing its code."""
        name = self._document.get("name")
        return name if name and isinstance(name, str) else self._default_name

    def unit_types(self) -> dict[str, str]:
        """The `type` of each unit, as it is written."""
        units = self._document.get("units")
        written = units.items() if isinstance(units, dict) else ()
        return {name: str(unit.get("type")) for name, unit in written if isinstance(unit, dict)}

    def secret_names(self) -> list[str]:
        """Those of the files that it includes too. Found even if the flow does not load."""
        included = Includes(self._document, self.path).files.values()
        return secret_names(f"{self.text} {[self._document, *included]}")

    @property
    def _default_name(self) -> str:
        """An open `parts/orders.json` must not show or touch the state of `orders.json`."""
        return f"{self.path.stem}-part" if names_ports(self._document) else self.path.stem

    @cached_property
    def _document(self) -> dict[str, Any]:
        try:
            document, _ = parse_document(self.text)
        except ValueError:
            return {}
        return document if isinstance(document, dict) else {}
