"""The one folder whose flow files the editor may read and write."""

import codecs
import hashlib
import itertools
import os
import re
import secrets
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from flowkit.model.flow_file import FORMAT_VERSION
from flowkit.model.json_file import parse_document
from flowkit.model.limits import MIB
from flowkit_editor.refusal import Refusal

LARGEST_FLOW = int(os.environ.get("FLOWKIT_FLOW_BYTES", 16 * MIB))

_BLANK = f'{{\n  "flowkit": {FORMAT_VERSION},\n  "units": {{}},\n  "links": []\n}}\n'
_STEP = r"[^./\\:\x00-\x1f][^/\\:\x00-\x1f]*"
_FILE_NAME = re.compile(rf"(?i)(?:{_STEP}/)*{_STEP}\.jsonc?")


@dataclass
class Stored:
    text: str
    version: str | None
    """Tells one content of the file from another. None if there is no file."""


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def locate(self, name: str) -> Path:
        """The name may lead into a subfolder, where parts are kept."""
        if not _FILE_NAME.fullmatch(name):
            raise Refusal(f'"{name}" cannot name a flow here. Write a name such as "orders.json".')
        path = Path(os.path.realpath(self.path / name))
        if not path.is_relative_to(self.path):
            raise Refusal(f"{name} leads out of {self.path}.")
        return path

    def flows(self) -> list[str]:
        names = []
        for path in sorted(self.path.glob("*.json*")):
            with suppress(Refusal):
                self.read(path.name)
                names.append(path.name)
        return names

    def unused(self, stem: str = "flow") -> str:
        numbered = (f"{stem}-{number}.json" for number in itertools.count(2))
        names = itertools.chain([f"{stem}.json"], numbered)
        return next(name for name in names if not os.path.lexists(self.path / name))

    def read(self, name: str) -> Stored:
        data = self._bytes_of(name)
        if data is None:
            return Stored(_BLANK, None)
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise Refusal(f"{name} is not UTF-8 text. Save it as that first.") from None
        if text.strip() and not _is_flow(text):
            advice = "To import another program's file, drop it on the canvas."
            raise Refusal(f'{name} is not a flow: it has no "units". {advice}')
        return Stored(text if text.strip() else _BLANK, _version(data))

    def write(self, name: str, text: str, version: str | None) -> Stored:
        """Replace the file, if it still is as it was at `version`."""
        old = self._bytes_of(name)
        if old is not None and _version(old) != version:
            change = "changed on disk" if version else "already exists"
            raise Refusal(f"{name} {change}, so it was not overwritten.", "changed")
        self.read(name)  # which refuses any file that is not a flow
        mark = codecs.BOM_UTF8 if old and old.startswith(codecs.BOM_UTF8) else b""
        data = mark + text.encode()
        _refuse_if_unsavable(name, data, text)
        try:
            if data != old:
                _replace(self.locate(name), data)
        except OSError as error:
            raise Refusal(f"Cannot write {name}: {error.strerror}.") from None
        return Stored(text, _version(data))

    def _bytes_of(self, name: str) -> bytes | None:
        path = self.locate(name)
        try:
            _refuse_if_large(name, path.stat().st_size)
            return path.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise Refusal(f"Cannot read {name}: {error.strerror}.") from None


def _version(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _is_flow(text: str) -> bool:
    """A flow whose JSON is broken counts, so that it can be mended."""
    if '"units"' not in text:
        return False
    try:
        document, _ = parse_document(text)
    except ValueError:
        return True
    return isinstance(document, dict) and isinstance(document.get("units"), dict)


def _refuse_if_large(name: str, size: int) -> None:
    if size > LARGEST_FLOW:
        raise Refusal(f"{name} is over {LARGEST_FLOW:,} bytes (FLOWKIT_FLOW_BYTES).")


def _refuse_if_unsavable(name: str, data: bytes, text: str) -> None:
    _refuse_if_large(name, len(data))
    try:
        parse_document(text)
    except ValueError as error:
        raise Refusal(f"{name} was not saved: {error}") from None
    if not _is_flow(text):
        raise Refusal(f'{name} was not saved: a flow is a JSON object with "units".')


def _replace(path: Path, data: bytes) -> None:
    """A reader, or a crash, finds the old file or the new one and never half of it."""
    scratch = path.with_name(f".flowkit-{secrets.token_hex(8)}")
    try:
        with scratch.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, scratch)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
