import pytest

from tests.cli.helpers import SAVE
from tests.recovery.breakable import CALLS, FETCH, HOURS, TWO_DAYS, Breakable, advice, table

DAILY = {"type": "Window", "size": "1d", "aggregate": {"total": "sum(result)"}}
BY_TIME = {"Hours": HOURS, "Daily": DAILY}
BY_ARRIVAL = {"Hours": HOURS, "Daily": DAILY | {"time_field": None}}
BY_PERIOD = {
    "Hours": HOURS | {"previous_field": "since"},
    "Daily": DAILY | {"time_field": "since"},
}


@pytest.fixture(params=[BY_TIME, BY_ARRIVAL, BY_PERIOD], ids=["time", "arrival", "period"])
def daily(request, tmp_path):
    units = request.param | {"Fetch": FETCH, "Save": table("daily", "start")}
    return Breakable(tmp_path, "Hours -> Fetch -> Daily -> Save", **units)


def totals(flow):
    return [total for (total,) in flow.select("select total from daily order by start")]


@pytest.mark.parametrize("broken", [0, 5, 23])
def test_a_replay_into_a_closed_window_names_the_rerun_that_mends_it(daily, broken):
    daily("backfill", *TWO_DAYS, broken={broken}, code=1)
    code, said = daily.attempt("errors", "--replay")
    assert (code, "Daily" in said, totals(daily), len(daily.letters())) == (2, True, [230, 240], 1)
    for _ in range(2):
        if code:
            code, said = daily.attempt(*advice(said))
    assert (code, totals(daily), daily.letters()) == (0, [240, 240], [])


def test_a_rerun_of_one_failed_tick_of_a_window_is_refused(daily):
    daily("backfill", *TWO_DAYS, broken={5}, code=1)
    said = daily("rerun", "--failed", code=2)
    assert (CALLS, totals(daily), len(daily.letters())) == ([], [230, 240], 1)
    daily(*advice(said))
    assert totals(daily) == [240, 240]


def test_a_window_at_the_edge_of_a_range_is_withheld_and_its_range_named(daily):
    said = daily("backfill", "--from", "2026-01-01 12:00", "--to", "2026-01-03")
    assert totals(daily) == [240]
    assert advice(said) == ["backfill", "--from", *["2026-01-01T00:00:00+00:00", "--to"],
                            "2026-01-02T00:00:00+00:00"]  # fmt: skip
    assert "withheld" not in daily(*advice(said))
    assert totals(daily) == [240, 240]


def test_a_rerun_of_a_tick_that_was_ok_leaves_its_window_alone(daily):
    daily("backfill", *TWO_DAYS)
    assert "withheld" in daily("rerun", "2026-01-01 05:00")
    assert totals(daily) == [240, 240]


def test_force_emits_the_part_of_a_window(daily):
    daily("backfill", "--from", "2026-01-01 12:00", "--to", "2026-01-03", "--force")
    assert totals(daily) == [120, 240]


def test_a_window_is_whole_from_the_start_of_its_schedule(tmp_path):
    units = {"Hours": HOURS | {"start": "2026-01-01 12:00"}, "Fetch": FETCH, "Daily": DAILY}
    flow = Breakable(tmp_path, "Hours -> Fetch -> Daily -> Save", **units, Save=SAVE)
    flow("backfill", "--from", "2026-01-01 12:00", "--to", "2026-01-02")
    assert [row["total"] for row in flow.rows()] == [120]


def test_a_replay_into_a_window_that_is_still_open_counts(tmp_path):
    ages = DAILY | {"size": "36500d", "idle": None}
    units = {"Hours": {"type": "Scheduler", "cron": "0 0 1 1 *", "start": "2020-01-01"}}
    flow = Breakable(tmp_path, "Hours -> Fetch -> Ages", **units, Fetch=FETCH, Ages=ages)
    flow("run", "--due", broken={1}, code=1)
    flow("errors", "--replay")
    assert (CALLS, flow.letters()) == ([1], [])


def joined(tmp_path, *links, **units):
    both = {"type": "Join", "key": "counter"}
    return Breakable(tmp_path, *links, "Both -> Save", Hours=HOURS, Both=both, Save=SAVE, **units)


def counters(flow):
    return sorted(row["counter"] for row in flow.rows())


def test_a_replay_whose_partner_is_gone_names_the_rerun_that_mends_it(tmp_path):
    flow = joined(tmp_path, "Hours -> Both.left", "Hours -> Fetch -> Both.right", Fetch=FETCH)
    flow("backfill", *TWO_DAYS, broken={5}, code=1)
    said = flow("errors", "--replay", code=2)
    assert ("Both" in said, CALLS, len(flow.letters())) == (True, [], 1)
    flow(*advice(said))
    assert (counters(flow), flow.letters()) == (list(range(48)), [])


@pytest.mark.parametrize(
    "links",
    [
        ["Hours -> A -> Both.left", "A -> B -> Both.right"],
        ["Hours -> A -> Both.left", "Hours -> B -> Both.right"],
    ],
)
def test_a_replay_that_brings_both_sides_makes_the_pair(tmp_path, links):
    flow = joined(tmp_path, *links, A=FETCH, B=FETCH)
    flow("backfill", *TWO_DAYS, broken={5}, code=1)
    flow("errors", "--replay")
    assert (counters(flow), flow.letters()) == (list(range(48)), [])


def test_replayed_events_that_turn_out_to_have_no_partner_are_kept(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"counter":1}\n{"counter":2}\n')
    flow = Breakable(
        tmp_path,
        *("In -> L -> A -> Both.left", "In -> R -> B -> Both.right", "Both -> Save"),
        In={"type": "Source", "path": "in.jsonl"},
        L={"type": "Map", "set": {"part": "'left'"}},
        R={"type": "Map", "set": {"part": "'right'"}},
        A=FETCH,
        B=FETCH,
        Both={"type": "Join", "key": "counter"},
        Save=SAVE,
    )
    flow("run", broken={(1, "left"), (2, "right")}, code=1)
    said = flow("errors", "--replay", code=2)
    assert [letter["unit"] for letter in flow.letters()] == ["Both", "Both"]
    flow(*advice(said))
    assert (counters(flow), flow.letters()) == ([1, 2], [])


def test_a_backfill_s_letter_goes_back_into_that_backfill_s_state(tmp_path):
    flow = Breakable(
        tmp_path,
        "Hours -> Fetch -> Hold -> Sum -> Save",
        Hours=HOURS,
        Fetch=FETCH,
        Hold={"type": "Delay", "by": "1h"},
        Sum={"type": "Reducer", "initial": {"n": 0}, "update": {"n": "n + result"}},
        Save=SAVE,
    )
    flow("backfill", *TWO_DAYS, broken={5}, code=1)
    flow("errors", "--replay")
    assert flow.rows()[-1]["n"] == 480


def test_a_unit_that_the_backfill_skipped_stays_muted_in_its_replay(tmp_path):
    flow = Breakable(tmp_path, "Hours -> Fetch -> Save", Hours=HOURS, Fetch=FETCH, Save=SAVE)
    flow("backfill", *TWO_DAYS, "--skip", "Save", broken={5}, code=1)
    flow("errors", "--replay")
    assert (CALLS, flow.rows()) == ([5], [])


def test_a_window_that_only_errors_reach_refuses_nothing(tmp_path):
    links = "Hours -> Fetch -> Check -> Save", "Check.error -> Daily"
    check = {"type": "Assert", "when": "true"}
    flow = Breakable(
        tmp_path, *links, Hours=HOURS, Fetch=FETCH, Check=check, Daily=DAILY, Save=SAVE
    )
    flow("backfill", *TWO_DAYS, broken={5}, code=1)
    flow("errors", "--replay")
    assert counters(flow) == list(range(48))
