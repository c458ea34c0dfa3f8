"""Every example flow has no problems, and has tests that pass."""

from pathlib import Path

import pytest

from flowkit.model.json_file import read_document
from tests.cli.helpers import cli

FLOWS = Path(__file__).parents[2] / "flows"
EXAMPLES = [
    path
    for path in sorted(FLOWS.rglob("*.json"))
    if "out" not in path.relative_to(FLOWS).parts and "units" in read_document(path)[0]
]


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.relative_to(FLOWS).as_posix())
def test_example(path):
    cli("check", path, "--offline")
    assert "has no tests" not in cli("test", path).stdout
