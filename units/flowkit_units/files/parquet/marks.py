"""The mark in a Parquet file's footer, by which a resume knows a file that it has written."""

from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

MARK = b"flowkit.id"


def mark_in(file: BinaryIO) -> str:
    try:
        return str((pq.read_metadata(file).metadata or {}).get(MARK, b"").decode())
    except pa.ArrowInvalid:
        return ""
