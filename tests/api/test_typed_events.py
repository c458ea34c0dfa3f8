"""Dataclasses, Structs and pydantic models go into and out of functions, `send` and tables."""

from __future__ import annotations

import enum
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path

import msgspec
import numpy
import pydantic
import pytest

from flowkit import Flow, Unit
from flowkit.testing import Bench
from flowkit_units import Delay, Filter, Function, Job, Map

ID = uuid.UUID(int=7)
AT = datetime(2026, 3, 4, tzinfo=UTC)


class Plan(enum.Enum):
    PRO = "pro"


@dataclass
class DataOrder:
    id: uuid.UUID
    plan: Plan
    at: datetime
    price: Decimal
    count: int = 1
    tags: set[str] = field(default_factory=set)


class StructOrder(msgspec.Struct):
    id: uuid.UUID
    plan: Plan
    at: datetime
    price: Decimal
    count: int = 1
    tags: set[str] = set()


class PydanticOrder(pydantic.BaseModel):
    id: uuid.UUID
    plan: Plan
    at: datetime
    price: Decimal
    count: int = 1
    tags: set[str] = set()


each_model = pytest.mark.parametrize("model", [DataOrder, StructOrder, PydanticOrder])
WRITTEN = {
    "id": str(ID),
    "plan": "pro",
    "at": "2026-03-04T00:00:00Z",
    "price": "9.90",
    "count": "2",
}
PLAIN = WRITTEN | {"at": AT, "price": Decimal("9.90"), "count": 2, "tags": []}


def order(model):
    return model(id=ID, plan=Plan.PRO, at=AT, price=Decimal("9.90"), count=2)


def checking(model):
    def check(prefix, given):
        assert given == order(model)
        return given

    check.__annotations__["given"] = model.__name__
    return partial(check, "")


@each_model
@pytest.mark.parametrize("kind", ["Function", "Job", "inputs", "Map", "Filter"])
def test_a_function_gets_and_returns_a_model_and_a_bad_one_fails_alone(model, kind):
    call = checking(model)
    unit, result = {
        "Function": (Function(call=call), PLAIN),
        "Job": (Job(call=call, retry={"max_retries": 5}), WRITTEN | {"result": PLAIN}),
        "inputs": (Job(call=call, inputs={"given": "{{ event }}"}), WRITTEN | {"result": PLAIN}),
        "Map": (Map(set={"result": call}), WRITTEN | {"result": PLAIN}),
        "Filter": (Filter(when=call), WRITTEN),
    }[kind]
    with Bench(unit) as bench:
        bench.send("in", WRITTEN, WRITTEN | {"count": "many"}, WRITTEN)
        assert bench.take("out") == [result, result]
        (error,) = [each["error"] for each in bench.take("error")]
    assert error.startswith(f"not a valid {model.__name__}: ")
    assert "count" in error and "\n" not in error


@each_model
def test_a_function_may_yield_models(model):
    with Bench(Function(call=lambda event: (order(model) for _ in range(2)))) as bench:
        bench.send("in", {})
        assert bench.take("out") == [PLAIN, PLAIN]


@each_model
def test_a_table_holds_models_across_a_restart(model):
    class Latest(Unit):
        def open(self):
            self.orders = self.ctx.table("orders", model)

        def on_in(self, event):
            latest = self.orders.get("a") or order(model)
            assert type(latest) is model and latest.plan is Plan.PRO
            latest.count += 1
            self.orders.put("a", latest)
            self.ctx.emit("out", latest)

    with Bench(Latest()) as bench:
        for _ in range(2):
            bench.send("in", {})
            bench.restart()
        assert bench.take("out") == [PLAIN | {"count": 3}, PLAIN | {"count": 4}]


class Site(pydantic.BaseModel):
    home: pydantic.HttpUrl = pydantic.Field(alias="homePage")


@dataclass
class Nested:
    site: Site
    file: Path


def test_models_nest_and_keep_the_names_that_they_are_read_by():
    def same(nested: Nested):
        assert nested.site.home.host == "example.com" and nested.file.name == "b"
        return nested

    event = {"site": {"homePage": "https://example.com/"}, "file": "b"}
    with Bench(Function(call=same)) as bench:
        bench.send("in", event)
        assert bench.take("out") == [event]


def test_an_annotation_that_names_nothing_leaves_the_dict():
    def same(event: Unknown):  # noqa: F821
        return event

    with Bench(Function(call=same)) as bench:
        bench.send("in", {"n": 1})
        assert bench.take("out") == [{"n": 1}]


UNUSUAL = [
    (ID, str(ID)),
    (Plan.PRO, "pro"),
    (enum.IntEnum("Level", "LOW").LOW, 1),
    (enum.StrEnum("Color", "RED").RED, "red"),
    (numpy.int64(3), 3),
    (numpy.float64(0.5), 0.5),
    (numpy.float32(0.5), 0.5),
    (numpy.bool_(True), True),
    (numpy.str_("a"), "a"),
    (numpy.datetime64("2026-03-04T00:00:00", "ns"), AT),
    (numpy.timedelta64(10**9, "ns"), timedelta(seconds=1)),
    (numpy.arange(2), [0, 1]),
    *((order(model), PLAIN) for model in (DataOrder, StructOrder, PydanticOrder)),
]


@pytest.mark.parametrize("durable", [True, False])
def test_unusual_values_become_plain_with_or_without_state(tmp_path, durable):
    values, plain = map(list, zip(*UNUSUAL, strict=True))
    flow, got = Flow(), []
    first = flow.add_unit(Map(set={"mapped": lambda: values}))
    flow.observe(first >> Job(call=lambda: values) >> Delay(by="1ms")).subscribe(got.append)
    flow.start(state=tmp_path / "state.db" if durable else None)
    flow.send(first, {"sent": values})
    flow.send(first, order(PydanticOrder))
    flow.wait()
    assert got[1] == PLAIN | {"mapped": plain, "result": plain}
    for found in got[0].values():
        assert found == plain and list(map(type, found)) == list(map(type, plain))
