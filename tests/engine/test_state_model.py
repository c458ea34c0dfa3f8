"""Tables, their expiry and timers agree with plain dicts, across restarts."""

import random
from datetime import timedelta

import pytest

from flowkit import Unit
from flowkit.testing import Bench
from flowkit_units import Delay


class Keeper(Unit):
    """Keeps `[expiry, value]` under each key."""

    def open(self):
        self.table = self.ctx.table("table", list, expires=lambda entry: entry[0], order=sorted)

    def on_put(self, event):
        self.table.put(tuple(event["key"]), event["entry"])

    def on_discard(self, event):
        self.table.discard(tuple(event["key"]))

    def on_expire(self, event):
        for key in self.table.expired(event["time"]):
            self.ctx.emit("out", {"key": key, "entry": self.table.pop(key)})

    def status(self):
        return {"entries": dict(self.table.items()), "next": self.table.next_expiry()}


@pytest.mark.parametrize("keys", [5, 300, 3000])
def test_a_table_holds_and_expires_what_a_dict_does(keys):
    chance, model = random.Random(keys), {}
    with Bench(Keeper()) as bench:
        for now in range(120):
            some = [(chance.randrange(keys), "k") for _ in range(chance.choice([1, 3, keys]))]
            match chance.choice(["put", "put", "put", "discard", "expire", "restart"]):
                case "put":
                    new = [(key, [now + chance.randrange(40), chance.random()]) for key in some]
                    bench.send("put", *({"key": key, "entry": entry} for key, entry in new))
                    model.update(new)
                case "discard":
                    bench.send("discard", *({"key": key} for key in some))
                    model = {key: model[key] for key in model.keys() - some}
                case "expire":
                    bench.send("expire", {"time": now})
                    due = sorted((entry[0], key) for key, entry in model.items() if entry[0] <= now)
                    assert bench.take("out") == [{"key": k, "entry": model.pop(k)} for _, k in due]
                case "restart":
                    bench.restart()
            status = bench.status()
            assert status["entries"] == model
            assert status["next"] == min((entry[0] for entry in model.values()), default=None)


@pytest.mark.parametrize(("keys", "rounds"), [(6, 150), (900, 60), (9000, 16)])
def test_a_delay_releases_what_a_dict_says_is_due(keys, rounds):
    """The largest case has more events than stay in memory."""
    chance, model, serial = random.Random(keys), {}, 0
    with Bench(Delay(by="{{ wait }}s", key="key")) as bench:
        for turn in range(rounds):
            size = chance.choice([1, keys // 10 + 1, keys // 2]) if turn else keys
            some = chance.sample(range(keys), size)
            match (
                chance.choice(["hold", "hold", "cancel", "advance", "restart"]) if turn else "hold"
            ):
                case "hold":
                    events = [
                        {
                            "key": key,
                            "wait": chance.randint(1, 60),
                            "serial": (serial := serial + 1),
                        }
                        for key in some
                    ]
                    bench.send("in", *events)
                    for event in events:
                        at = bench.now + timedelta(seconds=event["wait"])
                        model[event["key"]] = (at, event["serial"], event)
                case "cancel":
                    bench.send("cancel", *({"key": key} for key in some))
                    model = {key: model[key] for key in model.keys() - some}
                case "advance":
                    bench.advance(f"{chance.randrange(12)}s")
                case "restart":
                    bench.restart(after=f"{chance.randrange(12)}s")
            due = [event for at, _, event in sorted(model.values()) if at <= bench.now]
            assert bench.take("out") == due
            for event in due:
                del model[event["key"]]
            assert bench.status()["pending"] == len(model)
        bench.advance("1m")
        assert bench.take("out") == [event for _, _, event in sorted(model.values())]


@pytest.mark.parametrize(("most", "padding"), [(5, 0), (700, 0), (300, 2000), (12_000, 0)])
def test_a_delay_without_a_key_releases_each_event_once_and_in_order(most, padding):
    """Stored pages overlap in time and are partly released. Padding makes them split."""
    chance, model, serial = random.Random(most), [], 0
    with Bench(Delay(by="{{ wait }}s")) as bench:
        for turn in range(12 if most > 1000 else 60):
            match chance.choice(["hold", "advance", "restart"]) if turn else "hold":
                case "hold":
                    size = chance.choice([1, most // 10 + 1]) if turn else most
                    events = [
                        {"wait": chance.randint(1, 60), "serial": number, "text": "x" * padding}
                        for number in range(serial, serial + size)
                    ]
                    serial += size
                    bench.send("in", *events)
                    now = bench.now
                    model += [(now + timedelta(seconds=x["wait"]), x["serial"], x) for x in events]
                case "advance":
                    bench.advance(f"{chance.randrange(12)}s")
                case "restart":
                    bench.restart(after=f"{chance.randrange(12)}s")
            model.sort()
            now = bench.now
            assert bench.take("out") == [event for at, _, event in model if at <= now]
            model = [each for each in model if each[0] > now]
            assert bench.status()["pending"] == len(model)
        bench.advance("1m")
        assert bench.take("out") == [event for _, _, event in model]
