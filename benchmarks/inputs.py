"""Seeded input files."""

import random
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import orjson

START = datetime(2026, 1, 1, tzinfo=UTC)


def write_lines(path: Path, events: Iterable[Any]) -> Path:
    with path.open("wb") as file:
        for event in events:
            file.write(orjson.dumps(event, option=orjson.OPT_APPEND_NEWLINE))
    return path


def web_log(count: int) -> Iterator[dict[str, Any]]:
    """Eight fields. Half of the statuses are 400 or more."""
    chance = random.Random(1)
    for number in range(count):
        yield {
            "time": START + timedelta(seconds=number // 50),
            "ip": f"10.{chance.randrange(256)}.{chance.randrange(256)}.{chance.randrange(256)}",
            "method": chance.choice(("GET", "GET", "POST", "PUT")),
            "path": f"/api/items/{chance.randrange(10_000)}",
            "status": chance.choice((200, 204, 404, 500)),
            "bytes": chance.randrange(100, 50_000),
            "ms": round(chance.uniform(1, 900), 1),
            "agent": chance.choice(("curl/8.5", "Mozilla/5.0 (X11; Linux)", "okhttp/4.12")),
        }


def readings(count: int, keys: int = 200, milliseconds: int = 10) -> Iterator[dict[str, Any]]:
    """In order of time, and so many milliseconds apart."""
    chance = random.Random(2)
    for number in range(count):
        yield {
            "time": START + timedelta(milliseconds=number * milliseconds),
            "key": f"sensor-{chance.randrange(keys)}",
            "value": chance.randrange(1000),
        }


def orders(count: int) -> Iterator[dict[str, Any]]:
    """Nested three deep, with nulls and a list of three items."""
    chance = random.Random(3)
    for number in range(count):
        place = {"city": chance.choice(("Málaga", "Oslo", "Pune")), "zip": None}
        items = [{"sku": f"A{chance.randrange(999)}", "price": n + 0.5} for n in range(3)]
        yield {"id": number, "customer": {"name": f"c{number % 97}", "at": place}, "items": items}


def sales(count: int) -> Iterator[dict[str, Any]]:
    """The rows of a table: eight fields, with an id first, a time last, and some nulls."""
    chance = random.Random(4)
    for number in range(count):
        yield {
            "id": number,
            "customer": f"customer-{chance.randrange(50_000)}",
            "status": chance.choice(("new", "paid", "shipped", "returned")),
            "amount": round(chance.uniform(1, 900), 2),
            "quantity": chance.randrange(1, 20),
            "country": chance.choice(("ES", "NO", "IN", "US")),
            "note": chance.choice(("leave at the door", "regalo para mamá", "call first", None)),
            "updated": START + timedelta(seconds=number),
        }


def surveys(count: int) -> Iterator[dict[str, Any]]:
    """A hundred fields."""
    for number in range(count):
        yield {f"q{n}": f"answer {number % 7}" if n % 2 else number + n for n in range(100)}


def faulty(count: int) -> Iterator[dict[str, Any]]:
    """A web log in which every tenth event has null for its `bytes`."""
    for number, event in enumerate(web_log(count)):
        yield event if number % 10 else event | {"bytes": None}


def access_lines(count: int) -> Iterator[dict[str, Any]]:
    for event in web_log(count):
        yield {"line": '{ip} - - [{time}] "{method} {path}" {status} {bytes}'.format(**event)}


def payments(count: int) -> Iterator[dict[str, Any]]:
    """One for each of `ids`, in no order."""
    numbers = random.Random(5).sample(range(count), count)
    return ({"id": f"user-{number}", "paid": number % 900 + 0.5} for number in numbers)


def ids(count: int) -> Iterator[dict[str, Any]]:
    """No two have the same `id`."""
    return ({"id": f"user-{number}", "value": number % 100} for number in range(count))
