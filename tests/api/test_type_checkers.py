"""mypy and pyright accept the docs' examples and every unit's settings, and catch mistakes."""

import inspect
import json
import os
import pydoc
import re
import subprocess
import sys

import pytest

import flowkit_units
from flowkit import Unit
from flowkit.model.settings import settings_of
from flowkit_units import Filter, Job
from tests.docs.pages import PAGES, ROOT, blocks

IMPORTS = """
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from flowkit import Flow, Retry, Schedule
from flowkit_units import *

anything: Any = None
flow, options, names = Flow(), {"max_retries": 3}, ["a", "b"]
def work(limit: int, event: dict[str, Any]) -> bool: return True
"""
ACCEPTED = """
Job(call=partial(work, 1), retry={"max_retries": 3, "delay": timedelta(seconds=1)})
Job(call="jobs:work", retry=options, timeout=timedelta(seconds=1))
Job(call=work, retry=Retry(max_retries=3), inputs={"limit": lambda event: 1, "event": {}})
Scheduler(cron="@daily", timezone=ZoneInfo("Asia/Tokyo"), start=datetime.now(UTC))
Scheduler(cron=Schedule("@daily", timezone=UTC))
Scheduler(schedules=[Schedule("@daily"), {"every": "1h"}], dialect="croniter")
Filter(when=lambda event: event["n"] > 1)
Map(set={"a": partial(work, 1), "b": "a", "c": 3}, remove=names)
Sink(path=Path("out.jsonl"))
Lookup(path=Path("users.csv"), key="id")
Window(count=2, key=("a", "b"), aggregate={"n": len})
Command(argv=("ls", Path()), ordered=("a",))
Delay(until=datetime.now(UTC))
Http(url=lambda event: "", auth={"type": "oauth2", "token_url": "", "client_id": ""})
Webhook(port=8080, signature={"style": "github", "secret": "x"})
flow.add_unit(Tick()).port("error") >> Filter(when="true") >> flow.add_unit("Out", Sink())
flow.every("5m", timezone=ZoneInfo("UTC"), retry=options)(work)(1, {})
"""
MISTAKES = """
Filter(whn="true")
Filter()
Scheduler(cron="@daily", catch_up="newest")
Job(call=work, concurrency="two")
Dedupe(key=lambda event: 1, within="1h")
flow.add_unit(Tick()) >> work
flow.every("5m", time_zone="UTC")
flow.every("5m")(work)("one", {})
from flowkit_units import Filtr
"""


def with_all_settings(name, *more):
    given = ", ".join(f"{x}=anything" for x in (*settings_of(getattr(flowkit_units, name)), *more))
    return f"{name}({given})"


def by_mypy(folder):
    output = run(folder, "mypy", "--check-untyped-defs", "--follow-imports=silent", ".")
    return re.findall(r"(?m)^(\w+)\.py:(\d+): error: (.*)", output)


def by_pyright(folder):
    """It runs on the Node of its `nodejs` extra. The setting stops it asking for newer versions."""
    settings = {"extraPaths": [str(ROOT), str(ROOT / "units")], "typeCheckingMode": "standard"}
    (folder / "pyrightconfig.json").write_text(json.dumps(settings))
    output = run(
        folder, "pyright", "--pythonpath", sys.executable, PYRIGHT_PYTHON_IGNORE_WARNINGS="1"
    )
    return re.findall(r"(\w+)\.py:(\d+):\d+ - error: (.*)", output)


def run(folder, *command, **variables):
    variables = {**os.environ, "MYPYPATH": f"{ROOT}{os.pathsep}{ROOT / 'units'}", **variables}
    command = [sys.executable, "-m", *command]
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True).stdout


@pytest.mark.parametrize("check", [by_mypy, by_pyright])
def test_a_type_checker_finds_the_mistakes_and_nothing_else(check, tmp_path):
    examples = (block for page in PAGES for block in blocks(page) if block.language == "python")
    files = {re.sub(r"\W", "_", block.place): block.text for block in examples}
    units = flowkit_units.__all__
    files["accepted"] = IMPORTS + ACCEPTED + "\n".join(map(with_all_settings, units))
    mistakes = [*MISTAKES.strip().splitlines(), *(with_all_settings(x, "colour") for x in units)]
    files["mistakes"] = IMPORTS + "\n".join(mistakes)
    for name, text in files.items():
        (tmp_path / f"{name}.py").write_text(text, encoding="utf-8")
    errors = check(tmp_path)
    others = [": ".join(each) for each in errors if each[0] != "mistakes"]
    assert not others, "\n".join(others)
    lines = files["mistakes"].splitlines()
    assert {lines[int(number) - 1] for _, number, _ in errors} == set(mistakes)


def test_help_lists_the_settings():
    text = pydoc.render_doc(Job, renderer=pydoc.plaintext)
    assert "Job(*, call, inputs=None," in text
    assert "split: If the function returns a list" in text
    assert "A dict with: max_retries" in text and "One of: 'queue', 'skip'" in text


def test_a_shell_can_complete_units_and_settings():
    class Pump(Unit):
        depth: int = 3

    assert "Filter" in dir(flowkit_units)
    assert str(inspect.signature(Filter)) == "(*, when, description='')"
    assert str(inspect.signature(Pump)) == "(*, depth=3, description='')"
    assert Pump.__doc__.startswith("Settings:\n    depth:")
