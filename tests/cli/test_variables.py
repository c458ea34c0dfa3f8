"""Variables that hold secrets, defaults for the environment, and `--vars`."""

import json

import pytest

from flowkit import Flow, FlowError
from tests.cli.helpers import SAVE, SHOW, YEARLY, chain, cli, events_in, mapping, tick
from tests.http_servers import HttpServer

SECRET = "correct-horse-battery"


@pytest.fixture(autouse=True)
def _token(monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)


def flow_with_secret(folder, way, unit):
    """A flow whose `unit` gets the secret as #{AUTH}, and the arguments to run it with."""
    held, arguments = "Bearer #{env:TOKEN}", []
    if way == "var":
        arguments = ["--var", f"AUTH={held}"]
    elif way == "vars":
        (folder / "vars.json").write_text(json.dumps({"AUTH": held}))
        arguments = ["--vars", folder / "vars.json"]
    variables = {"AUTH": "" if arguments else held}
    if way == "part":
        chain(folder, "inner.json", {"variables": {"AUTH": ""}, "inputs": {"in": "U"}}, U=unit)
        outer = {"variables": {"A": ""}, "inputs": {"in": "U"}}
        chain(folder, "outer.json", outer, U={"type": "inner.json", "AUTH": "#{A}"})
        unit = {"type": "outer.json", "A": "#{AUTH}"}
    return chain(folder, more={"variables": variables}, Go=tick(), U=unit), arguments


each_way = pytest.mark.parametrize("way", ["default", "var", "vars", "part"])


@each_way
def test_a_secret_in_a_variable_is_sent_but_never_stored_or_shown(tmp_path, way):
    with HttpServer() as server:
        call = {"type": "Http", "url": server.url, "headers": {"X-Auth": "#{AUTH}"}}
        path, arguments = flow_with_secret(tmp_path, way, call | {"items": "int(#{AUTH})"})
        shown = cli("run", path, *arguments, "--dry-run").output
        shown += cli("run", path, *arguments, code=1).output
    assert [request.headers["X-Auth"] for request in server.requests] == [f"Bearer {SECRET}"]
    shown += "".join(cli(name, path).output for name in ("status", "errors", "history"))
    assert "***" in shown and SECRET not in shown
    stored = b"".join(x.read_bytes() for x in (tmp_path / ".flowkit").rglob("*") if x.is_file())
    assert SECRET.encode() not in stored and SECRET.encode().hex().encode() not in stored


@each_way
@pytest.mark.parametrize("unit", [mapping(x="#{AUTH}"), tick(x="{{ '#{AUTH}' }}")], ids=str)
def test_a_secret_in_a_variable_cannot_make_a_field(tmp_path, way, unit):
    path, arguments = flow_with_secret(tmp_path, way, unit)
    said = cli("check", path, *arguments, code=2).stderr
    assert "#{env:TOKEN} is a secret" in said and SECRET not in said


def test_nor_can_one_deep_in_a_variable(tmp_path):
    variables = {"KEYS": ["a", "#{env:TOKEN}"]}
    path = chain(tmp_path, more={"variables": variables}, U={"type": "Map", "keep": "#{KEYS}"})
    assert "is a secret" in cli("check", path, code=2).stderr


def test_a_changed_secret_is_no_edit_and_operating_needs_none(tmp_path, monkeypatch):
    keep = {"type": "Filter", "when": "counter < #{LIMIT}"}
    path = chain(tmp_path, more={"variables": {"LIMIT": 1}}, Every=YEARLY, Keep=keep, Save=SAVE)
    for limit in ("123456", "654321"):
        monkeypatch.setenv("LIMIT", limit)
        cli("run", path, "--due", "--var", "LIMIT=#{env:LIMIT}")
    monkeypatch.setenv("LIMIT", SECRET)
    said = cli("check", path, "--var", "LIMIT=#{env:LIMIT}", code=2).stderr
    assert '"#{env:LIMIT}" is not a whole number' in said and SECRET not in said
    monkeypatch.delenv("LIMIT")
    assert "Every" in cli("status", path).stdout


@pytest.mark.parametrize(("value", "port"), [(None, 81), ("", 81), ("82", 82)])
@pytest.mark.parametrize("written", ["#{env:PORT:-81}", "#{PORT}"])
def test_a_default_stands_in_for_an_unset_or_empty_variable(
    tmp_path, monkeypatch, value, port, written
):
    monkeypatch.delenv("PORT", raising=False) if value is None else monkeypatch.setenv(
        "PORT", value
    )
    hook = {"type": "Webhook", "port": written, "path": "/#{env:UNSET:-a b:-c}#{env:UNSET:-}"}
    path = chain(tmp_path, more={"variables": {"PORT": "#{env:PORT:-81}"}}, Hook=hook)
    for offline in (True, False):
        unit = Flow.load(path).draft.check(offline=offline).units["Hook"]
        assert (unit.port, unit.path) == (port, "/a b:-c")


@pytest.mark.parametrize("text", ["#{env:A:-#{B}}", "#{B:-1}", "#{env:A:1}"])
def test_a_miswritten_default_is_refused(tmp_path, text):
    with pytest.raises(FlowError, match="env:NAME:-default"):
        Flow.load(chain(tmp_path, more={"variables": {"B": 1}}, Save=SAVE | {"path": text}))


def test_files_of_variables_apply_in_order_to_the_flows_that_declare_them(tmp_path):
    variables = {"A": 0, "B": 0, "C": 0, "SLOW_MS": 0, "TEXT": ""}
    fields = {name: f"#{{{name}}}" for name in variables}
    path = chain(tmp_path, more={"variables": variables}, Go=tick(**fields), Show=SHOW)
    (tmp_path / "vars").mkdir()
    (tmp_path / "vars/text.txt").write_text("##{env:TOKEN} #{plain}")
    first, second = tmp_path / "vars/first.json", tmp_path / "vars/second.json"
    first.write_text('{"A": 1, "B": 1, "C": 1, /* for others */ "OTHER": 1, "SLOWMS": 1,}')
    second.write_text('{"B": "2", "C": 2, "TEXT": {"$file": "text.txt"}}')
    ran = cli("run", path, "--var", "C=3", "--vars", first, "--vars", second)
    [event] = events_in(ran.stdout)
    assert [event[name] for name in variables] == [1, 2, 3, 0, "#{env:TOKEN} #{plain}"]
    assert ran.stderr.count("warning") == 1 and 'Did you mean "SLOW_MS"?' in ran.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot read it"),
        ('{"A": ', "half written"),
        ("[1]", "is a JSON object"),
        ("A=1\n", "must hold an object"),
        ('{"A": 1, "A": 2}', "A: is written twice"),
        ('{"A": 1, "B": "#{A}"}', "cannot hold #{A}"),
        ('{"A": {"$file": "gone"}}', "gone: cannot read it"),
        ('{"A": "many"}', '"many" is not a whole number'),
    ],
)
def test_a_bad_file_of_variables_is_refused(tmp_path, text, message):
    if text:
        (tmp_path / "vars.json").write_text(text)
    path = chain(tmp_path, more={"variables": {"A": 0}}, Go=tick())
    assert message in cli("run", path, "--vars", tmp_path / "vars.json", code=2).stderr
