"""Windows against a model that keeps every event and looks at all of them each time."""

import random
from collections import defaultdict

import pytest

from flowkit import instant, to_json_lines, zone
from flowkit.testing import Bench
from flowkit_units import Window
from tests.parts import Text, collect, flow_of

START = 1_767_225_600
NUMERIC = {"n": "count()", "sum": "sum(x)", "min": "min(x)", "max": "max(x)", "mean": "mean(x)"}
ORDERED = {"first": "first(x)", "last": "last(x)"}
LISTS = {"collect": "collect(x)", "distinct": "distinct(x)"}
SPELLINGS = [
    lambda t: START + t,
    lambda t: float(START + t),
    lambda t: (START + t) * 1000,
    lambda t: instant(START + t),
    lambda t: instant(START + t).isoformat(),
    lambda t: instant(START + t).isoformat()[:19],
    lambda t: instant(START + t, zone("Asia/Kolkata")).isoformat(),
]


def summary(key, start, end, events):
    xs = [event["x"] for event in events]
    numbers = [x for x in xs if x is not None]
    return {
        "k": key,
        "start": instant(START + start),
        "end": instant(START + end),
        "n": len(xs),
        "sum": sum(numbers),
        "min": min(numbers, default=None),
        "max": max(numbers, default=None),
        "mean": sum(numbers) / len(numbers) if numbers else None,
        "first": xs[0],
        "last": xs[-1],
        "collect": xs,
        "distinct": set(xs),
    }


def by_time(events):
    return sorted(events, key=lambda event: event["t"])


def aligned_spans(t, size, slide):
    return [(start, start + size) for start in range(t - size + 1, t + 1) if start % slide == 0]


def session_spans(events, gap):
    spans = []
    for event in by_time(events):
        if spans and event["t"] < spans[-1][1]:
            spans[-1] = spans[-1][0], event["t"] + gap
        else:
            spans.append((event["t"], event["t"] + gap))
    return spans


def misses_its_session(t, mark, earlier, gap):
    spans = session_spans(earlier, gap)
    if any(t < end <= mark for _, end in spans):
        return True
    return t + gap <= mark and not any(start <= t < end for start, end in spans)


def aligned_model(events, lateness, size, slide):
    inside, late, mark = defaultdict(list), [], float("-inf")
    for event in events:
        still_open = [span for span in aligned_spans(event["t"], size, slide) if span[1] > mark]
        for start, end in still_open:
            inside[end, event["k"], start].append(event)
        if not still_open:
            late.append(event)
        mark = max(mark, event["t"] - lateness)
    groups = sorted(inside.items())
    return [summary(key, start, end, by_time(own)) for (end, key, start), own in groups], late


def session_model(events, lateness, gap):
    kept, late, mark = defaultdict(list), [], float("-inf")
    for event in events:
        if misses_its_session(event["t"], mark, kept[event["k"]], gap):
            late.append(event)
        else:
            kept[event["k"]].append(event)
            mark = max(mark, event["t"] - lateness)
    windows = [
        summary(key, start, end, [event for event in by_time(own) if start <= event["t"] < end])
        for key, own in kept.items()
        for start, end in session_spans(own, gap)
    ]
    return sorted(windows, key=lambda window: (window["end"], window["k"])), late


def counted_model(events, count):
    groups, partial = [], defaultdict(list)
    for event in events:
        partial[event["k"]].append(event)
        if len(partial[event["k"]]) == count:
            groups.append(partial.pop(event["k"]))
    groups += [partial[key] for key in sorted(partial)]
    times = [[event["t"] for event in group] for group in groups]
    return [summary(g[0]["k"], min(t), max(t), g) for g, t in zip(groups, times, strict=True)], []


def shuffled_events(dice):
    spellings = dice.sample(SPELLINGS, dice.choice([1, 1, 3]))
    disorder, t, events = dice.choice([0, 4, 25]), 0, []
    for number in range(dice.randint(1, 120)):
        t += dice.choice([0, 0, 1, 1, 2, 17])
        own = t + dice.randint(-disorder, disorder)
        x = dice.choice([None, 0.5, *range(-3, 6)])
        time, key = dice.choice(spellings)(own), dice.choice("abc")
        events.append({"id": number, "time": time, "t": own, "k": key, "x": x})
    return events


def run(unit, events, dice):
    with Bench(unit) as bench:
        while events:
            size = dice.choice([1, 3, 10, 50])
            bench.send("in", *events[:size])
            events = events[size:]
            if dice.random() < 0.3:
                bench.restart()
        assert bench.finish()
        assert bench.take("error") == []
        assert bench.status()["open_windows"] == 0
        return bench.take("out"), bench.take("late")


def run_on_lines(unit, events, dice):
    lines = bytes(to_json_lines(events)).splitlines(keepends=True)
    flow = flow_of("In -> W", In=Text(lines=lines), W=unit)
    out, late = collect(flow, "W.out"), collect(flow, "W.late")
    assert len(flow.run().dead_letters) == len(late)
    return out, late


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("kind", ["tumbling", "sliding", "session", "count"])
def test_windows_agree_with_the_model(kind, seed):
    dice = random.Random(f"{kind}{seed}")
    events, size = shuffled_events(dice), dice.choice([5, 12, 30])
    if kind == "count":
        settings = {"count": size}
        expected, late = counted_model(events, size)
    else:
        shape = {
            "tumbling": {"size": size, "slide": size},
            "sliding": {"size": size, "slide": dice.choice([1, 2, 5])},
            "session": {"gap": size // 2},
        }[kind] | {"lateness": dice.choice([0, 3, 50])}
        settings = {name: f"{seconds}s" for name, seconds in shape.items()}
        expected, late = (session_model if kind == "session" else aligned_model)(events, **shape)
    aggregate = dice.choice([NUMERIC, NUMERIC | ORDERED, NUMERIC | ORDERED | LISTS])

    unit = Window(**settings, key="k", aggregate=aggregate)
    out, actually_late = (run if seed % 3 else run_on_lines)(unit, events, dice)

    for window in out:
        if "distinct" in window:
            assert len(window["distinct"]) == len(set(window["distinct"]))
            window["distinct"] = set(window["distinct"])
    fields = ("k", "start", "end", *aggregate)
    assert out == [{field: window[field] for field in fields} for window in expected]
    assert [event["id"] for event in actually_late] == [event["id"] for event in late]
