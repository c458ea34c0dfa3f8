import pytest

from flowkit import Flow
from flowkit.ops.history import History
from flowkit.store import open_store
from tests.cli.helpers import SAVE
from tests.recovery.breakable import CALLS, FETCH, HOURS, TWO_DAYS, Breakable, advice, table

PAST = HOURS | {"start": "2026-01-01", "end": "2026-01-03"}
FIVE = "2026-01-01 05:00"


def attempts(flow):
    """The states of each tick's attempts, by its counter."""
    with open_store(str(flow.folder / ".flowkit/state.db")) as store:
        graph = Flow.load(flow.path).draft.check()
        ticks = History(graph, store, graph.name).newest()
        return {x.last.event.get("counter"): [each.state for each in x.attempts] for x in ticks}


def counters(flow):
    return sorted(row["counter"] for row in flow.rows())


@pytest.fixture(params=[["run"], ["backfill", *TWO_DAYS]], ids=["live", "backfill"])
def first_go(request):
    return request.param


@pytest.mark.parametrize(
    "choice",
    [["--failed"], [FIVE, "2026-01-02T06:00Z"], ["--failed", "--from", FIVE, "--unit", "Hours"]],
)
def test_failed_ticks_are_mended_with_the_fields_that_they_had(tmp_path, first_go, choice):
    flow = Breakable(tmp_path, "Hours -> Fetch -> Save", Hours=PAST, Fetch=FETCH, Save=SAVE)
    flow(*first_go, broken={5, 30}, code=1)
    flow("rerun", *choice)
    assert CALLS == [5, 30]
    assert counters(flow) == list(range(48))
    assert flow.letters() == []
    assert attempts(flow)[5] == ["failed", "ok"]
    assert "No tick has failed" in flow("rerun", "--failed")


def test_a_rerun_that_fails_keeps_only_its_own_letter_which_can_be_replayed(tmp_path, first_go):
    flow = Breakable(tmp_path, "Hours -> Fetch -> Save", Hours=PAST, Fetch=FETCH, Save=SAVE)
    flow(*first_go, broken={5}, code=1)
    flow("rerun", "--failed", broken={5}, code=1)
    assert [letter["id"][0] for letter in flow.letters()] == ["r"]
    flow("errors", "--replay")
    assert counters(flow) == list(range(48))
    assert attempts(flow)[5] == ["failed", "ok"]


def test_one_tick_of_a_shared_range_loses_only_its_own_letter(tmp_path):
    check = {"type": "Assert", "when": "counter not in (5, 9)"}
    units = {"Hours": HOURS, "Check": check, "Save": table("t", "counter")}
    Breakable(tmp_path, "Hours -> Check -> Save", **units)("backfill", *TWO_DAYS, code=1)
    check["when"] = "true"
    flow = Breakable(tmp_path, "Hours -> Check -> Save", **units)
    flow("rerun", FIVE)
    assert [letter["event"]["counter"] for letter in flow.letters()] == [9]
    assert flow.select("select count(*) from t") == [(47,)]


def test_a_unit_that_starts_by_itself_is_run_again(tmp_path):
    go = {"type": "Tick", "fields": {"counter": 1}}
    flow = Breakable(tmp_path, "Go -> Fetch -> Save", Go=go, Fetch=FETCH, Save=SAVE)
    flow("run", broken={1}, code=1)
    flow("rerun", "--failed")
    assert (counters(flow), flow.letters(), attempts(flow)) == ([1], [], {1: ["failed", "ok"]})


def test_other_sources_stay_quiet_unless_they_fill_a_lookup(tmp_path):
    (tmp_path / "names.jsonl").write_text('{"counter":5,"name":"five"}\n')
    flow = Breakable(
        tmp_path,
        *("Hours -> Fetch -> Name -> Save", "Names -> Name.update", "Go -> Other"),
        Hours=HOURS,
        Fetch=FETCH,
        Names={"type": "Source", "path": "names.jsonl"},
        Name={"type": "Lookup", "key": "counter"},
        Save=SAVE,
        Go={"type": "Tick"},
        Other={"type": "Sink", "path": "other.jsonl"},
    )
    flow("backfill", *TWO_DAYS, broken={5}, code=1)
    flow("rerun", "--failed")
    assert [row["name"] for row in flow.rows()] == ["five"]
    assert len(flow.rows("other.jsonl")) == 1


def test_a_barrier_and_done_follow_a_rerun(tmp_path, first_go):
    flow = Breakable(
        tmp_path,
        *("Hours -> Fetch -> All -> Save", "Hours.done -> Done"),
        Hours=PAST,
        Fetch=FETCH,
        All={"type": "Barrier"},
        Save=SAVE,
        Done={"type": "Sink", "path": "done.jsonl"},
    )
    flow(*first_go, broken={5}, code=1)
    flow("rerun", "--failed")
    assert counters(flow) == sorted(x["counter"] for x in flow.rows("done.jsonl")) == [*range(48)]


def test_skip_and_dry_run_write_nothing(tmp_path):
    flow = Breakable(tmp_path, "Hours -> Fetch -> Save", Hours=HOURS, Fetch=FETCH, Save=SAVE)
    flow("backfill", *TWO_DAYS, broken={5}, code=1)
    flow("rerun", "--failed", "--dry-run")
    assert (CALLS, len(flow.letters()), attempts(flow)[5]) == ([], 1, ["failed"])
    flow("rerun", "--failed", "--skip", "Save")
    assert (CALLS, len(flow.rows())) == ([5], 47)


@pytest.mark.parametrize("held_by", ["retry", "Delay"])
def test_what_the_live_run_holds_of_the_tick_is_dropped(tmp_path, held_by):
    once = HOURS | {"start": "2026-01-01", "limit": 1}
    links, units = ["Hours -> Fetch -> Save"], {"Hours": once, "Fetch": FETCH, "Save": SAVE}
    if held_by == "retry":
        units["Fetch"] = FETCH | {"retry": {"max_retries": 2, "delay": "1s"}}
    else:
        units["Hold"] = {"type": "Delay", "by": "1s"}
        links.append("Fetch.error -> Hold -> Fetch")
    flow = Breakable(tmp_path, *links, **units)
    flow("run", "--due", broken={0})
    flow("rerun", "2026-01-01")
    flow("run")
    assert (CALLS, counters(flow)) == ([], [0])


@pytest.mark.parametrize(
    ("unit", "port"),
    [
        ({"type": "Reducer", "initial": {"n": 0}, "update": {"n": "n + 1"}}, "in"),
        ({"type": "Dedupe", "key": "counter"}, "in"),
        ({"type": "Window", "count": 4, "aggregate": {"counter": "max(counter)"}}, "in"),
        ({"type": "Lookup", "key": "counter"}, "update"),
    ],
)
def test_state_that_other_ticks_made_needs_them_all(tmp_path, unit, port):
    links = [f"Hours -> Fetch -> Keep.{port}", "Keep -> Save"] + ["Fetch -> Keep"] * (port != "in")
    units = {"Hours": HOURS, "Fetch": FETCH, "Keep": unit, "Save": table("t", "counter")}
    unbroken, flow = (Breakable(tmp_path / name, *links, **units) for name in "ab")
    unbroken("backfill", *TWO_DAYS)
    flow("backfill", *TWO_DAYS, broken={47}, code=1)
    said = flow("rerun", "--failed", code=2)
    assert ("Keep" in said, CALLS, len(flow.letters())) == (True, [], 1)
    flow(*advice(said))
    assert set(flow.select("select * from t")) >= set(unbroken.select("select * from t"))
    assert flow.letters() == []


def test_the_ticks_keep_the_variables_of_their_backfill(tmp_path):
    flow = Breakable(tmp_path, "Hours -> Fetch -> Save", Hours=HOURS, Fetch=FETCH, Save=SAVE)
    text = flow.path.read_text().replace("out.jsonl", "#{to}.jsonl")
    flow.path.write_text(text.replace("{", '{"variables":{"to":"out"},', 1))
    flow("backfill", *TWO_DAYS, "--var", "to=other", broken={5, 6}, code=1)
    flow("rerun", FIVE)
    flow("errors", "--replay")
    assert (len(flow.rows("other.jsonl")), flow.rows()) == (48, [])


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "Say which ticks"),
        (["2026-01-01 05:30"], "Nearest: 2026-01-01T05:00:00+00:00 and 2026-01-01T06:00:00+00:00"),
        (["--from", "2026-02-01"], "Nearest: 2026-01-02T23:00:00+00:00."),
        ([FIVE, "--to", FIVE], "not both"),
        (["--failed", "--unit", "Hour"], 'Did you mean "Hours"?'),
    ],
)
def test_a_choice_of_no_tick_is_explained(tmp_path, arguments, said):
    flow = Breakable(tmp_path, "Hours -> Fetch", Hours=HOURS, Fetch=FETCH)
    flow("backfill", *TWO_DAYS)
    assert said in flow("rerun", *arguments, code=2)
