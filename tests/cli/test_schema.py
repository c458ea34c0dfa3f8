import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from flowkit.model.json_file import read_document
from tests.cli.helpers import cli

EXAMPLES = sorted((Path(__file__).parents[2] / "flows").rglob("*.json"))


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(cli("schema").stdout)
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_the_example_flows_are_valid(validator):
    documents = [read_document(path)[0] for path in EXAMPLES]
    flows = [document for document in documents if "units" in document]
    assert flows
    for flow in flows:
        validator.validate(flow)


def test_a_variable_may_stand_for_any_setting(validator):
    for name, definition in validator.schema["$defs"].items():
        settings = dict.fromkeys(definition["properties"], "#{X}")
        validator.validate({"units": {"A": {**settings, "type": name}}})
    retry = {"max_retries": "#{env:N}", "strategy": "#{HOW}"}
    validator.validate({"units": {"A": {"type": "Job", "call": "a:b", "retry": retry}}})
    validator.validate({"units": {"A": {"type": "mine:Own", "any": 1}}, "limits": {"keys": "#{N}"}})


def test_parts_and_files_are_valid(validator):
    file = {"$file": "text.txt"}
    units = {
        "A": {"type": "./parts/notify.json", "channel": "ops"},
        "B": {"type": "SqlQuery", "query": file, "url": "#{env:URL:-x.db}", "description": file},
        "C": {"type": "Command", "argv": ["cat", file], "timeout": file},
    }
    ports = {"inputs": {"in": ["A", "B.in"]}, "outputs": {"out": "C"}}
    validator.validate({"units": units, "description": file, **ports})
    assert not validator.is_valid({"units": units, "inputs": {"in": 1}})


@pytest.mark.parametrize(
    "unit",
    [
        {"type": "Tik"},
        {"type": "Filter"},
        {"type": "Filter", "when": {"$file": 1}},
        {"type": "Tick", "feilds": {}},
        {"type": "Job", "call": "a:b", "concurrency": 0},
        {"type": "Job", "call": "a:b", "retry": {"strategy": "sometimes"}},
    ],
)
def test_a_bad_unit_is_invalid(validator, unit):
    assert not validator.is_valid({"units": {"A": unit}})
