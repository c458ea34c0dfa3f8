"""Picks the encoder for a path."""

from collections.abc import Mapping

from flowkit_units.files.formats import (
    Format,
    extension,
    format_to_write,
    is_gzip,
    needing_extra,
    why_unsupported,
)
from flowkit_units.files.writing.encoders import (
    ArrayEncoder,
    CsvEncoder,
    Encoder,
    LeaveOut,
    LinesEncoder,
)


def encoder_for(
    path: str,
    format: Format | None,
    columns: list[str] | None = None,
    leave_out: LeaveOut = lambda fields: None,
    *,
    escape_formulas: bool = True,
    types: Mapping[str, str] = {},
) -> Encoder:
    if why := why_unsupported(path, format, "write"):  # an event may have chosen the extension
        raise ValueError(why)
    match format or format_to_write(path):
        case "parquet":
            with needing_extra("parquet"):
                from flowkit_units.files.writing.parquet_encoder import ParquetEncoder

            return ParquetEncoder(leave_out, columns, types)
        case "csv":
            delimiter = "\t" if extension(path) == ".tsv" else ","
            return CsvEncoder(leave_out, columns, columns, delimiter, escape_formulas)
        case "json" if is_gzip(path):
            raise ValueError("a JSON array cannot be extended inside gzip. Use .jsonl.gz.")
        case "json":
            return ArrayEncoder()
        case "lines":
            return LinesEncoder(leave_out)
        case _:
            return Encoder()
