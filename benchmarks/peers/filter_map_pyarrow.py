import sys
from pathlib import Path

from orjson import OPT_APPEND_NEWLINE, dumps
from pyarrow.parquet import ParquetFile

KEPT = "time", "ip", "path", "status"

with Path("out.jsonl").open("wb") as out:
    for batch in ParquetFile(sys.argv[1]).iter_batches(4096):
        for event in batch.to_pylist():
            if event["status"] >= 400:
                row = {name: event[name] for name in KEPT} | {"kb": event["bytes"] / 1024}
                out.write(dumps(row, option=OPT_APPEND_NEWLINE))
