"""The example that copies a table's changes into Parquet, on PostgreSQL and a real S3 server."""

from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

from tests.cli.helpers import cli
from tests.processes import eventually
from tests.units.files.lakes import Lake

FLOW = Path(__file__).parents[2] / "flows" / "table_to_parquet.json"


def test_each_change_is_copied_once_into_its_day(
    tmp_path, monkeypatch, postgres_server, postgres_url, s3_server, bucket
):
    monkeypatch.setenv("DATABASE_URL", postgres_url)
    lake = Lake(bucket, s3_server.client)

    def change(sql):
        postgres_server.execute(sql, postgres_url.rpartition("/")[2])

    def copy_until(count):
        variables = "--var", f"LAKE={bucket}", "--var", "CRON=* * * * * *"
        arguments = "run", FLOW, "--due", "--state", tmp_path / "state.db", *variables
        eventually(lambda: cli(*arguments) and len(lake.rows()) >= count)

    change("""
        CREATE TABLE orders (
            id int, customer text, total numeric(12, 2), cancelled_at timestamptz,
            updated_at timestamptz
        );
        INSERT INTO orders VALUES
            (1, 'ada', 9.5, NULL, '2026-03-02 00:30+01'), (2, 'bo', 20, NULL, '2026-03-02 00:00Z')
    """)
    copy_until(2)
    change("""
        INSERT INTO orders VALUES (3, 'cy', 0.01, NULL, '2026-03-02 00:00Z');
        UPDATE orders SET cancelled_at = '2026-03-03Z', updated_at = '2026-03-03Z' WHERE id = 1
    """)
    copy_until(4)
    assert {name: [row["id"] for row in lake.rows(name)] for name in lake.names()} == {
        "orders/day=2026-03-01/orders-00001.parquet": [1],
        "orders/day=2026-03-02/orders-00001.parquet": [2],
        "orders/day=2026-03-02/orders-00002.parquet": [3],
        "orders/day=2026-03-03/orders-00001.parquet": [1],
    }
    assert lake.query("SELECT sum(total), count(cancelled_at) FROM rows") == [(Decimal("39.01"), 1)]
    assert lake.rows()[-1]["cancelled_at"] == datetime(2026, 3, 3, tzinfo=UTC)
