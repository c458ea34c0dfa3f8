"""Random failures and recoveries never double a row, and following the advice mends all."""

import random
import re

import pytest

from tests.history.output_rig import FETCH, HOURS, SPLIT, TWO_PARTS, Rig, advised_range, sink

END = 12


def random_flow(pick):
    units = {"Hours": HOURS}
    if has_parts := pick.random() < 0.5:
        units |= {"Two": TWO_PARTS, "Each": SPLIT}
    units["Fetch"] = FETCH
    field = "time"
    if pick.random() < 0.4:
        units["Count"], field = {"type": "Window", "size": "3h"}, "start"
    outputs = {
        "One": sink("out/one.csv"),
        "Many": sink(f"out/many/{{{{ {field}.hour // 6 }}}}.jsonl"),
        "Replaced": sink(f"out/replaced/{{{{ {field}.hour // 6 }}}}.json", "replace"),
        "Table": {"type": "TableSink", "table": "rows"},
    }
    chosen = pick.sample(sorted(outputs), 2)
    links = [" -> ".join(units), *(f"{list(units)[-1]} -> {name}" for name in chosen)]
    return links, units | {name: outputs[name] for name in chosen}, has_parts


@pytest.mark.parametrize("seed", [*range(10), 15, 31, 56])
def test_the_outputs_end_up_as_an_unbroken_run_leaves_them(tmp_path, seed):
    pick = random.Random(seed)
    links, units, has_parts = random_flow(pick)
    rig, unbroken = Rig(tmp_path / "a", *links, **units), Rig(tmp_path / "b", *links, **units)
    unbroken.backfill(0, END)
    for step in range(5):
        down = [(x, 1) if has_parts and x % 2 else x for x in pick.sample(range(END), 2)]
        command = pick.choice(["backfill", "backfill", "replay", "rerun"]) if step else "backfill"
        if command == "backfill":
            result = rig.backfill(*sorted(pick.sample(range(END + 1), 2)), down=down, code=None)
        elif command == "replay":
            result = rig.replay(down=down, code=None)
        else:
            result = rig("rerun", "--failed", down=down, code=None)
        assert result.exit_code in (0, 1, 2), result.output
        assert all(len(set(rows)) == len(rows) for rows in rig.outputs().values())

    for _ in range(8):
        if (result := rig.backfill(0, END, code=None)).exit_code == 0:
            break
        assert result.exit_code == 2, result.output
        for name in re.findall(r"remove (\S+), and", result.stderr):
            rig.remove(name)
        if "drop or empty the table, and" in result.stderr:
            rig.remove("tables.db")
        rig("backfill", *advised_range(result), code=None)
    assert (result.exit_code, rig.outputs()) == (0, unbroken.outputs())
