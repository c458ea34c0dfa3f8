"""Python snippets run, flows pass their checks and tests, and command lines parse."""

import functools
import re
import shlex
import subprocess
import sys
import tomllib

import click
from click.testing import CliRunner

from flowkit.cli.group import flowkit
from flowkit.model.json_file import parse_document
from tests.docs.pages import PAGES, ROOT, blocks, each_block, each_page, inline

PART = re.compile(r"This is `(parts/\w+\.json)`:")
COMMAND_LINE = re.compile(r"^(?:\$ )?flowkit (.+?)(?: (?:#|>|\||&).*)?$", re.MULTILINE)


def find_command(name):
    return flowkit.get_command(click.Context(flowkit), name)


@functools.cache
def parts_in_the_manual():
    named = ((PART.search(x.introduction), x.text) for page in PAGES for x in blocks(page))
    return {found[1]: text for found, text in named if found}


@each_block("python")
def test_python_runs(block, tmp_path):
    (tmp_path / "snippet.py").write_text(block.text, encoding="utf-8")
    command = [sys.executable, "snippet.py"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert ran.returncode == 0 and "Traceback" not in ran.stderr, ran.stderr


@each_block("json")
def test_a_flow_passes_its_checks_and_tests(block, tmp_path):
    (tmp_path / "parts").mkdir()
    for name, text in parts_in_the_manual().items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    (document, _), path = parse_document(block.text), tmp_path / "flow.json"
    path.write_text(block.text, encoding="utf-8")
    for key, command in (("units", ["check", "--offline"]), ("tests", ["test"])):
        if key in document:
            result = CliRunner().invoke(flowkit, [*command, str(path)])
            assert result.exit_code == 0, result.output


@each_block("toml")
def test_toml_parses(block):
    assert tomllib.loads(block.text)


@each_page
def test_command_lines_parse(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    for block in blocks(page):
        for line in COMMAND_LINE.findall(block.text):
            name, *arguments = shlex.split(line)
            with find_command(name).make_context(name, arguments) as context:
                assert not context.args, line


@each_page
def test_commands_in_prose_exist_with_their_options(page):
    for span in inline(page):
        if span.type == "code_inline" and (match := re.match(r"flowkit ([a-z]+)", span.content)):
            options = {name for each in find_command(match[1]).params for name in each.opts}
            assert set(re.findall(r"--[a-z-]+", span.content)) <= options, span.content
