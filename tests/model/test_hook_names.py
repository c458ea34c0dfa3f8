"""A user's setting may have a hook's name, and a method that has one by accident is refused."""

import inspect

import pytest

from flowkit import Call, FlowError, Step, Unit
from flowkit.testing import Bench
from flowkit_units import Dedupe, Delay, Job, Map, Window
from tests.parts import Echo, Numbers, Relay, collect, flow_of

BASES = {
    Relay: {},
    Echo: {},
    Map: {"set": {"m": "n"}},
    Dedupe: {},
    Delay: {"by": "0s"},
    Job: {"call": len},
    Window: {"count": 1, "key": "n"},
}
FOR_CALLERS = {"events", "operator"}
FOR_THE_FRAMEWORK = {
    *("given_settings", "with_attributes", "input_ports", "output_ports"),
    *("call_problems", "seconds_between_calls", "seconds_per_attempt"),
}


def hooks_of(base):
    frameworks = [each for each in (Unit, Call, Step) if issubclass(base, each)]
    names = {name for x in frameworks for name, _ in inspect.getmembers(x, inspect.isfunction)}
    return sorted(name for name in names - FOR_CALLERS if not name.startswith("_"))


def outputs_of(unit):
    flow = flow_of("In -> Mine -> Next", In=Numbers(count=3), Mine=unit, Next=Relay())
    seen = collect(flow, "Next.out")
    assert not flow.run().dead_letters
    with Bench(unit) as bench:
        bench.send("in", {"n": 7})
        bench.restart()
        bench.status()
        bench.finish()
        return seen + bench.take("out")


@pytest.mark.parametrize("base", BASES, ids=lambda base: base.__name__)
def test_a_setting_may_be_named_like_any_hook(base):
    expected, broken = outputs_of(base(**BASES[base])), {}
    refused = set()
    for hook in hooks_of(base):
        mine = type("Mine", (base,), {"__annotations__": {hook: str}, hook: "default"})
        try:
            assert outputs_of(mine(**BASES[base], **{hook: "given"})) == expected
        except FlowError as error:
            assert f'uses the name "{hook}" itself' in str(error)
            refused.add(hook)
        except Exception as error:
            broken[hook] = repr(error)
    assert broken == {}
    assert refused <= FOR_THE_FRAMEWORK


@pytest.mark.parametrize("base", BASES, ids=lambda base: base.__name__)
def test_a_method_that_cannot_be_called_as_its_hook_is_refused_by_name(base):
    for hook in hooks_of(base):
        mine = type("Mine", (base,), {hook: lambda self, a, b, c, d: None})
        with pytest.raises(FlowError, match=f'"{hook}" is a hook'):
            flow_of("In -> Mine", In=Numbers(count=1), Mine=mine(**BASES[base])).check()
