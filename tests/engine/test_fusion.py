"""Every faster way through Steps gives what reading each line and running each unit alone gives."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from flowkit import Unit, from_json
from flowkit_units import Filter, Map, Sink, Switch
from tests.parts import Text, flow_of

NAMES = st.sampled_from(["a", "b", "c", "é", 'q"'])
VALUES = st.sampled_from(
    [
        0,
        1,
        7,
        2**70,
        0.5,
        1e16,
        -1e300,
        1e15,
        1e-5,
        1e-7,
        "",
        "x",
        "é\x1f",
        "},{",
        None,
        True,
        [1],
        {"a": 1},
    ]
)
ODD_LINES = [
    *(b"", b"  ", b"[1]", b"7", b"{", b"}", b'{"a":1}{"a":2}', b'{"a":1,}', b'{"a":1,"a":2}'),
    *(b'{"a":1,"z":%b}' % z for z in (b"1e999", b"NaN", b'"\xff"', b'"\\ud800"', b'"\\x"', b"01")),
    *(b'{"a":1,"z":%b}' % z for z in (b"9" * 5000, b"[" * 200 + b"]" * 200, b'"\t"', b"1.", b"-")),
    *(
        b'{"a":%b,"b":0.5,"c":1}' % a
        for a in (b"1e-999", b"0.1234567890123456789", b"1e" + b"9" * 30)
    ),
    *(b'{"a":1e999}', b'{"\\u0061":3}', b'{"a":1}\r', b'\xef\xbb\xbf{"a":1}', b'{"a":1,"\xff":2}'),
]
LINES = st.lists(
    st.dictionaries(NAMES, VALUES).map(lambda event: json.dumps(event).encode())
    | st.fixed_dictionaries(dict.fromkeys("abc", VALUES)).map(lambda e: json.dumps(e).encode())
    | st.sampled_from(ODD_LINES),
    max_size=12,
).map(lambda lines: [line + b"\n" for line in lines])
EXPRESSIONS = st.sampled_from(
    [
        *("a", "b", "a > 0", "a and c", "1 / a", "a * 2", "b.upper()", "c.a", "[a, b]", "true"),
        *("get('a', 5)", "get('c')", "event", "len(event)", "'b' in event", "event['é']"),
        *("instant(a)", "duration('1s')", "1e308 * 10", "a / 3", "a * 1e16", "'\\ud800'"),
    ]
)
STEPS = st.lists(
    st.builds(Filter, when=EXPRESSIONS)
    | st.builds(Switch, cases=st.fixed_dictionaries({"first": EXPRESSIONS, "second": EXPRESSIONS}))
    | st.builds(
        Map,
        set=st.dictionaries(NAMES, EXPRESSIONS, max_size=2),
        remove=st.lists(NAMES, max_size=1),
        keep=st.none() | st.lists(NAMES, max_size=3) | st.just(["c", "a"]),
    ),
    min_size=1,
    max_size=4,
)


def outcome(lines, steps, linked, *, plain):
    """What reaches the linked ports, with the dead letters and the counts."""
    reached = {}

    class Record(Unit):
        def on_in(self, event):
            reached.setdefault(self.ctx.name, []).append(repr(event))

    flow = flow_of(Read=Text(lines=lines))
    previous = "Read.out"
    for index, step in enumerate(steps):
        flow.add(f"S{index}", step).link(f"{previous} -> S{index}")
        if plain:
            flow.observe(previous).subscribe()  # an observed port is never fused over
        previous = f"S{index}.{step.onward}"
        for port in linked.intersection(step.output_ports()):
            flow.add(f"S{index}_{port}", Record()).link(f"S{index}.{port} -> S{index}_{port}")
    result = flow.add("End", Record()).link(f"{previous} -> End").run()
    return reached, sorted(map(repr, result.dead_letters)), result.counts


@settings(max_examples=400, derandomize=True, deadline=None)
@given(LINES, STEPS, st.sets(st.sampled_from(["discarded", "first", "error"])))
def test_fused_steps_equal_separate_ones(lines, steps, linked):
    assert outcome(lines, steps, linked, plain=False) == outcome(lines, steps, linked, plain=True)


def written(lines, steps, folder, *, plain):
    flow = flow_of(Read=Text(lines=lines), Write=Sink(path=str(folder / "out.jsonl")))
    previous = "Read.out"
    for index, step in enumerate([*steps, None]):
        if plain:
            flow.observe(previous).subscribe()
        if step:
            flow.add(f"S{index}", step).link(f"{previous} -> S{index}")
            previous = f"S{index}.{step.onward}"
    (folder / "out.jsonl").write_bytes(b"")
    result = flow.link(f"{previous} -> Write").run()
    letters = sorted(map(repr, result.dead_letters))
    return (folder / "out.jsonl").read_bytes(), letters, result.counts


@settings(max_examples=300)
@given(LINES, st.lists(st.builds(Filter, when=EXPRESSIONS), max_size=1), EXPRESSIONS, st.data())
def test_rows_are_written_as_their_events_would_be(tmp_path_factory, lines, before, value, data):
    keep = data.draw(st.sampled_from([["a", "z"], ["z", "c", "b"], ["z"], ["é"], ["a"]]))
    case = [b'{"a":1,"b":"x","c":2.5}\n', *lines], [*before, Map(set={"z": value}, keep=keep)]
    folder = tmp_path_factory.getbasetemp()
    assert written(*case, folder, plain=False) == written(*case, folder, plain=True)


def test_a_step_changes_no_event_that_another_can_see():
    steps = [Map(set={"b": "1"}), Map(set={"was": "event"}), Map(set={"b": "2", "c": "1 / a"})]
    reached, letters, _ = outcome([b'{"a":1}\n', b'{"a":0}\n'], steps, {"error"}, plain=False)
    assert reached["End"] == [repr({"a": 1, "b": 2, "was": {"a": 1, "b": 1}, "c": 1.0})]
    assert reached["S2_error"][0].startswith("{'a': 0, 'b': 1, 'was': {'a': 0, 'b': 1}, 'error'")
    assert not letters


def test_no_odd_line_slips_past_a_loop_that_skips_its_fields():
    for line in ODD_LINES:
        case = [line + b"\n"], [Map(keep=["a"])], set()
        assert outcome(*case, plain=False) == outcome(*case, plain=True)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(LINES)
def test_lines_are_read_as_each_would_be_alone(lines):
    expected, bad = [], []
    for number, line in enumerate(lines, 1):
        try:
            value = from_json(line)
        except ValueError:
            value = None
        if isinstance(value, dict):
            expected.append(value)
        elif line.strip():
            bad.append(number)
    flow = flow_of(Read=Text(lines=lines))
    assert list(flow.events("Read")) == expected
    assert [letter["line"] for letter in flow.run().dead_letters] == bad
