import base64
import codecs
import socket

import pytest

from flowkit import FlowError, RunError
from tests.editor.launch import SOURCE, flow_text

FLOW = flow_text({"Go": {"type": "Tick"}})
OTHER = flow_text({"Show": {"type": "Sink"}})


def test_saving_keeps_the_bytes_the_byte_order_mark_and_the_mode(editor, tmp_path):
    path = tmp_path / "flow.json"
    before = codecs.BOM_UTF8 + FLOW.replace("\n", "\r\n").encode()
    path.write_bytes(before)
    path.chmod(0o640)
    mode = path.stat().st_mode
    stored = editor.api("GET", "flows/flow.json")
    text = stored["text"].replace("Go", "Ir")
    editor.api("PUT", "flows/flow.json", text=text, version=stored["version"])
    assert path.read_bytes() == before.replace(b"Go", b"Ir")
    assert path.stat().st_mode == mode
    assert list(tmp_path.iterdir()) == [path]


def test_a_file_that_changed_or_appeared_on_disk_is_not_overwritten(editor, tmp_path):
    version = editor.api("PUT", "flows/flow.json", text=FLOW)["version"]
    (tmp_path / "flow.json").write_text(OTHER)
    for known in (version, None):
        assert editor.api("PUT", "flows/flow.json", text=FLOW, version=known)["reason"] == "changed"
    assert (tmp_path / "flow.json").read_text() == OTHER


def test_only_flow_files_in_the_folder_are_read_or_written(editor, tmp_path, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "theirs.json"
    (tmp_path / "link.json").symlink_to(outside)
    (tmp_path / "keys.json").write_text('{"password": "hunter22"}')
    (tmp_path / "flow.json").write_text(FLOW)
    before = sorted(tmp_path.iterdir())
    for name in ("..%2Fup.json", "..%5Cup.json", "jobs.py", ".x.json", "link.json", "keys.json"):
        assert "text" not in editor.api("GET", f"flows/{name}")
        assert "message" in editor.api("PUT", f"flows/{name}", text=FLOW)
    for text in ("import os", '{"scripts": {}}', '{"units": {'):
        assert "was not saved" in editor.api("PUT", "flows/new.json", text=text)["message"]
    assert sorted(tmp_path.iterdir()) == before
    assert not outside.exists()
    assert editor.api("GET", "flows") == {
        "path": str(tmp_path),
        "files": ["flow.json"],
        "unused": "flow-2.json",
    }


def test_a_part_in_a_subfolder_is_read_and_written(editor, tmp_path):
    for folder in ("parts", ".hidden"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.json").write_text(FLOW)
    version = editor.api("GET", "flows/parts%2Fa.json")["version"]
    editor.api("PUT", "flows/parts%2Fa.json", text=OTHER, version=version)
    assert (tmp_path / "parts/a.json").read_text() == OTHER
    for name in (".hidden%2Fa.json", "parts%2F..%2F..%2Fup.json"):
        assert "cannot name a flow" in editor.api("GET", f"flows/{name}")["message"]


def test_a_crontab_is_imported_and_other_text_is_refused_with_the_cause(editor, tmp_path):
    def drop(name, data):
        return editor.api("POST", "import", name=name, data=base64.b64encode(data).decode())

    made = drop("my jobs.cron", "0 9 * * * echo año\n".encode())
    assert made["file"] == "my-jobs.json"
    assert "0 9 * * *" in made["text"] and "año" in made["text"]
    assert drop("notes.json", b"{")["message"].startswith("notes.json has 1 problem")
    refusal = drop("old.cron", "0 9 * * * echo año\n".encode("latin-1"))["message"]
    assert refusal.startswith("old.cron has 1 problem") and "line 1 is not UTF-8" in refusal
    assert list(tmp_path.iterdir()) == []


def test_serving_is_refused_with_the_cause(tmp_path, monkeypatch, blank_page):
    monkeypatch.syspath_prepend(SOURCE)
    from flowkit_editor import serve, server

    monkeypatch.setattr(server, "PAGE", tmp_path)
    with pytest.raises(RunError, match="not built"):
        serve(tmp_path, port=0, open_browser=False, state=None)
    monkeypatch.setattr(server, "PAGE", blank_page)
    (tmp_path / "package.json").write_text("{}")
    with pytest.raises(FlowError, match="is not a flow"):
        serve(tmp_path / "package.json", port=0, open_browser=False, state=None)
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(RunError, match="--port"):
        serve(tmp_path, port=taken.getsockname()[1], open_browser=False, state=None)
