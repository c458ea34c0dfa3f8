"""Turns a file that was dropped on the page into the text of a flow."""

import json
import re
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import Any

from flowkit.importers import import_file
from flowkit.model.json_file import parse_document, pinning
from flowkit_editor.folder import Folder

_UNIT_WIDTH, _UNIT_HEIGHT = 200, 120


def imported(folder: Folder, name: str, data: bytes) -> dict[str, Any]:
    """The flow, the importer's notes, and a free name for its file. Nothing is saved."""
    stem = re.sub(r"[^\w-]+", "-", Path(name).stem).strip("-")[:100] or "flow"
    file = folder.unused(stem)
    with suppress(ValueError):
        text = data.decode("utf-8-sig")
        document, _ = parse_document(text)
        if isinstance(document, dict) and isinstance(document.get("units"), dict):
            return {"file": file, "text": text, "notes": []}
    source = Path(stem + re.sub(r"[^\w.]", "", Path(name).suffix[:10]))
    with pinning({str(source): data}):
        result = import_file(source)
    if _crowded(result.document.get("layout", {})):
        del result.document["layout"]  # so that the page arranges the units
    return {
        "file": file,
        "text": json.dumps(result.document, indent=2, ensure_ascii=False) + "\n",
        "notes": [*map(str, result.unfinished), *result.notes],
    }


def _crowded(layout: dict[str, list[float]]) -> bool:
    """Whether units would overlap, having been placed in a program that draws them smaller."""
    return any(
        abs(x - other_x) < _UNIT_WIDTH and abs(y - other_y) < _UNIT_HEIGHT
        for (x, y), (other_x, other_y) in combinations(layout.values(), 2)
    )
