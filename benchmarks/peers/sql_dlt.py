"""The SQL jobs in dlt, with its default settings: JOB URL [ARGUMENT...]."""

import os
import sys
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
os.environ["DLT_DATA_DIR"] = str(Path("dlt").resolve())

import dlt
import orjson

job, url, *arguments = sys.argv[1:]


def into_postgres(pages, **options):
    pipeline = dlt.pipeline("race", destination=dlt.destinations.postgres(url), dataset_name="dlt")
    pipeline.run(pages, table_name="orders", **options)


def api(address, hours):
    from dlt.sources.helpers.rest_client import RESTClient
    from dlt.sources.helpers.rest_client.paginators import JSONLinkPaginator

    client = RESTClient(address, paginator=JSONLinkPaginator("next"), data_selector="orders")

    def pages():
        for hour in range(int(hours)):
            since = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=hour)
            yield from client.paginate("/orders", params={"from": since.isoformat()})

    into_postgres(pages(), write_disposition="merge", primary_key="id")


def load(path):
    def pages():
        with Path(path).open("rb") as lines:
            while page := list(map(orjson.loads, islice(lines, 10_000))):
                yield page

    into_postgres(pages())


def export(file_format, backend):
    from dlt.sources.sql_database import sql_table

    os.environ["DATA_WRITER__DISABLE_COMPRESSION"] = "true"  # as the others write JSON Lines
    folder = dlt.destinations.filesystem(Path("out").resolve().as_uri())
    rows = sql_table(url, "orders", backend=backend)
    dlt.pipeline("race", destination=folder).run(rows, loader_file_format=file_format)


{"api": api, "load": load, "export": export}[job](*arguments)
