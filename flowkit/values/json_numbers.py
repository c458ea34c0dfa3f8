"""Reads JSON numbers without losing digits.

msgspec makes a float of every number with a point or an exponent. A hook can keep the digits, but
costs a Python call for each float. So the text is first searched for a number that needs it.
"""

import math
import sys
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NoReturn

import msgspec

_FLOAT_DIGITS = 17
_SMALLEST_FLOAT = sys.float_info.min  # below this a float has fewer digits
_SHAPES = dict.fromkeys(b"0123456789.", ord("0")) | {b: b | 0x20 for b in b"eE-"}
_TO_SHAPE = bytes(_SHAPES.get(byte, ord(" ")) for byte in range(256))
_LONG_RUN = b"0" * (_FLOAT_DIGITS + 1)


def read_fraction(text: str) -> float | Decimal:
    """A float, or a Decimal if the number has over 17 significant digits or is out of range."""
    number = float(text)
    in_range = _SMALLEST_FLOAT <= abs(number) < math.inf
    if in_range and len(text.lstrip("-0.")) <= _FLOAT_DIGITS:
        return number
    exact = Decimal(text)
    if in_range:
        return number if len(exact.as_tuple().digits) <= _FLOAT_DIGITS else exact
    return number if exact == Decimal(repr(number)) else exact


def floats_suffice(data: bytes) -> bool:
    """True only if no number in this JSON is too long or too small for a float.

    One that is too large needs no search, since msgspec refuses it.
    """
    shape = data.translate(_TO_SHAPE)
    if shape.rfind(b"e-000") >= 0:  # searching backwards is twice as quick
        return False
    if shape.rfind(_LONG_RUN) < 0:
        return True
    return not (_LONG_RUN + b"0" in shape or _LONG_RUN + b"e" in shape)  # 17 digits and a point fit


class LineDecoder:
    """Decodes lines of JSON as a msgspec type, with numbers as `from_json` reads them."""

    def __init__(self, kind: Any) -> None:
        self._plain = msgspec.json.Decoder(kind).decode
        self._probe = msgspec.json.Decoder(kind, float_hook=_refuse).decode
        self._exact = msgspec.json.Decoder(kind, float_hook=read_fraction).decode
        self._has_met_floats = False

    def for_block(self, data: bytes) -> Callable[[bytes], Any]:
        """The quickest function that is right for each of these lines.

        While the first lines of blocks need no float, the hook costs less than a search.
        """
        if not self._has_met_floats:
            try:
                self._probe(data[: data.find(b"\n") + 1 or None])
            except (ValueError, msgspec.DecodeError, RecursionError):
                self._has_met_floats = True
        return self._plain if self._has_met_floats and floats_suffice(data) else self._exact


def _refuse(text: str) -> NoReturn:
    raise ValueError(text)
