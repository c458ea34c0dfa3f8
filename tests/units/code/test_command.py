import asyncio
import json
import logging
import socket
import sys

import pytest

from flowkit import Flow, FlowError
from flowkit.api.launch import launched
from flowkit.testing import Bench
from flowkit_units import Command, Tick
from tests.parts import flow_of


def python(code, *arguments, **settings):
    return Command(argv=[sys.executable, "-S", "-c", code, *arguments], **settings)


def outcome(command, event=None, **flow_settings):
    with Bench(flow_of(Run=command, settings=flow_settings)) as bench:
        bench.send("Run.in", event or {})
        [result] = bench.take("Run.out") + bench.take("Run.error")
        return result


def test_each_item_is_one_argument():
    text = "two words; $(date) 'é' *"
    command = python(
        "import sys, json; print(json.dumps(sys.argv[1:]))", "{{ text }}", 5, "{{ tags }}", ""
    )
    result = outcome(command, {"text": text, "tags": ["a", "b"]})["result"]
    assert json.loads(result["stdout"]) == [text, "5", '["a","b"]', ""]
    assert (result["exit_code"], result["stderr"]) == (0, "")


def test_env_cwd_and_stdin(tmp_path):
    (tmp_path / "north").mkdir()
    code = "import os; print(os.environ['PUMP'], os.path.basename(os.getcwd()), input())"
    command = python(code, env={"PUMP": "{{ id }}"}, cwd="{{ site }}", stdin="{{ event }}")
    result = outcome(command, {"id": 7, "site": "north"}, folder=tmp_path)["result"]
    assert result["stdout"].strip() == '7 north {"id":7,"site":"north"}'


def test_an_event_cannot_leave_the_folder():
    assert "whole part of a path" in outcome(python("", cwd="{{ site }}"), {"site": ".."})["error"]


@pytest.mark.parametrize(
    ("code", "length"), [("sys.stdout.write(sys.stdin.read())", 10**6), ("", 0)]
)
def test_a_large_input_blocks_nothing_whether_or_not_it_is_read(code, length):
    result = outcome(python(f"import sys; {code}", stdin="{{ text }}"), {"text": "x" * 10**6})
    assert len(result["result"]["stdout"]) == length


def test_a_failure_gives_the_exit_code_and_the_end_of_stderr():
    error = outcome(python("import sys; print('disk is full', file=sys.stderr); sys.exit(3)"))
    assert error["error"].endswith("exited with code 3: disk is full")


def test_a_whole_command_line_in_one_item_gets_advice():
    assert "item of its own" in outcome(Command(argv=["no-such-program -l"]))["error"]


def test_endless_output_is_refused():
    error = outcome(python("while True: print('y' * 100)"), limits={"response_bytes": 1000})
    assert "over 1,000 bytes" in error["error"]


def test_without_a_result_output_of_any_size_is_logged(caplog):
    caplog.set_level(logging.INFO, "flowkit")
    command = python("for n in range(100_000): print(n)", result_field=None)
    assert outcome(command, {"id": 1}, limits={"response_bytes": 1000}) == {"id": 1}
    lines = "\n".join(caplog.messages).splitlines()
    assert [line.rpartition(" ")[2] for line in lines] == list(map(str, range(100_000)))


def test_a_timeout_ends_the_program():
    error = outcome(python("import time; time.sleep(600)", timeout="100ms"))
    assert error["exception"] == "TimeoutError"


def test_what_the_program_started_is_killed_with_it():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        child = f"import socket; socket.create_connection({server.getsockname()}).recv(1)"
        parent = "import subprocess, sys; subprocess.run([sys.executable, '-S', '-c', sys.argv[1]])"
        with cancelled_once_connected(python(parent, child), server) as connection:
            connection.settimeout(60)
            assert connection.recv(1) == b""


def cancelled_once_connected(command, server):
    async def main():
        with launched(flow_of("Go -> Run", Go=Tick(), Run=command).draft.check(), {}) as run:
            task = asyncio.create_task(run.execute())
            connection, _ = await asyncio.to_thread(server.accept)
            task.cancel()
            await asyncio.wait([task])
            return connection

    return asyncio.run(main())


@pytest.mark.parametrize(
    ("argv", "says"),
    [
        ([], "name the program"),
        ("ls -l", "argv"),
        (["/bin/bash", "-ec", "echo {{ name }}"], "as code"),
        (["timeout", "5", "sh", "-c", "--", "echo {{ name }}"], "as code"),
        (["C:\\jobs\\run.BAT", "{{ name }}"], "as code"),
    ],
)
def test_load_problems(argv, says):
    with pytest.raises(FlowError, match=says):
        Flow().add("Run", Command(argv=argv)).check()


def test_a_shell_may_take_event_data_as_an_argument():
    argv = ["sh", "-c", "echo \"$1\" {{ '{{' }}", "sh", "{{ name }}"]
    assert Flow().add("Run", Command(argv=argv)).check() == []


def test_a_dry_run_prints_the_command(capsys, monkeypatch):
    monkeypatch.setenv("TOKEN", "correct-horse")
    command = Command(argv=["no-such-program", "{{ n }}"], env={"TOKEN": "#{env:TOKEN}"})
    result = flow_of("Go -> Run", Go=Tick(fields={"n": 1}), Run=command).run(dry_run=True)
    shown = json.loads(capsys.readouterr().out)
    assert (shown["argv"], shown["env"]) == (["no-such-program", "1"], {"TOKEN": "***"})
    assert result.dead_letters == []
