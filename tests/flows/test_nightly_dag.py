"""flows/nightly_dag, run for real."""

import shutil

from tests.cli.helpers import events_in
from tests.flows.test_examples import FLOWS
from tests.processes import flowkit, json_lines


def test_a_backfill_over_christmas_publishes_the_other_days(tmp_path):
    ignored = shutil.ignore_patterns("out", ".flowkit")
    folder = shutil.copytree(FLOWS / "nightly_dag", tmp_path / "dag", ignore=ignored)
    flow = folder / "dag.json"
    flowkit("backfill", flow, "--from", "2025-12-24", "--to", "2025-12-27")
    published = sorted(path.stem for path in folder.glob("out/published/*"))
    assert published == ["2025-12-24", "2025-12-26"]
    assert [notice["state"] for notice in json_lines(folder / "out/notices.jsonl")] == ["ok"] * 3
    [tick] = events_in(flowkit("history", flow, "2025-12-26 03:00", "--json").stdout)
    assert {line["unit"] for line in tick["attempts"][0]["log"]} == {"Orders", "Refunds", "Publish"}
