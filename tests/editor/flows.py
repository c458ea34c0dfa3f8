"""Small flows for the tests of the console."""

from tests.editor.launch import flow_text

OUT = {"type": "Sink", "path": "out.jsonl"}
YEARLY = {"type": "Scheduler", "cron": "@yearly", "timezone": "UTC"}
BY_HAND = {"type": "Tick", "autostart": False}
WAIT = """
import asyncio, pathlib
async def wait(event):
    while event.get("counter", 9) > 2 and not pathlib.Path(__file__).with_name("go").exists():
        await asyncio.sleep(0.05)
    return event
"""


def in_a_row(**units):
    return flow_text(units, " -> ".join(units))


def dividing(source, by):
    return in_a_row(Go=source, Div={"type": "Map", "set": {"n": f"6 // {by}"}}, Out=OUT)
