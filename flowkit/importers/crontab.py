"""A crontab becomes a Scheduler and a Command for each line, read as Vixie cron reads it."""

import re
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from flowkit.cron import Schedule
from flowkit.importers.builder import Builder, Imported
from flowkit.importers.crontab_commands import CronCommand, names_a_user, read_command
from flowkit.importers.quoting import literal, plain
from flowkit.values import FlowError, Problem, zone

_SETTING = re.compile(r"""(?P<quote>['"]?)(?P<name>[^\s='"*@\d][^\s='"]*+)(?P=quote)\s*=\s*(.*)""")
_JOB = re.compile(
    r"(?P<unlogged>-)?(?P<schedule>@\w++|[*\d~]\S*+(?:[ \t]++\S++){4})[ \t]++(?P<command>.+)"
)
_USER_HEADING = re.compile(r"(?im)^\s*#.*(?:\bdow|\*)[ \t]+user(?:-?name)?[ \t]+command")
_MINUTES = re.compile("[0-9]{1,4}")
_UP_TO_PERCENT = re.compile(r"(?:\\.?|[^\\%])*+")
_ESCAPE_OR_PERCENT = re.compile(r"\\.|%")
_SECRET_NAME = re.compile("PASS|SECRET|TOKEN|KEY", re.IGNORECASE)
_OVERLAPPING_RUNS = 100  # cron starts a command whether or not its last run has ended
_REPORTED_LINES = 20


class _Job(NamedTuple):
    schedule: str
    command: str
    environment: dict[str, str]
    comment: str
    unlogged: bool


def from_crontab(text: str, path: Path, timezone: str | None) -> Imported:
    jobs = _jobs(text)
    flow = Builder(path.stem)
    # The system's crontabs name a user before each command.
    has_users = path.absolute().parent.name == "cron.d" or path.absolute().match("/etc/crontab")
    has_users |= bool(_USER_HEADING.search(text)) or any(names_a_user(job.command) for job in jobs)
    for job in jobs:
        name = _add_command(flow, job, read_command(job.command, has_users))
        flow.link(f"{_add_schedule(flow, name, job, timezone)}.out", f"{name}.in")
        _note_variables(flow, job.environment)
    flow.note("Commands get flowkit's environment too, and their output is logged, not mailed.")
    return flow.finished()


def _jobs(text: str) -> list[_Job]:
    jobs: list[_Job] = []
    problems: list[Problem] = []
    environment: dict[str, str] = {}
    comment = ""
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("#"):
            comment = line.lstrip("# \t")
            continue
        if job := _JOB.fullmatch(line):
            unlogged = bool(job["unlogged"])
            jobs.append(_Job(job["schedule"], job["command"], dict(environment), comment, unlogged))
        elif (after := re.match(r"\w*TZ=\S+\s+(.*)", line)) and _JOB.fullmatch(after[1]):
            reason = "sets a zone and a job at once. Write CRON_TZ on a line of its own, above."
            problems.append(Problem(f"line {number}", reason))
        elif setting := _SETTING.fullmatch(line):
            environment[setting["name"]] = _unquoted(setting[3])
        else:
            reason = 'is neither "NAME=value" nor five time fields and a command.'
            problems.append(Problem(f"line {number}", reason))
        comment = ""
    if problems or not jobs:
        raise FlowError(problems[:_REPORTED_LINES] or [Problem("", "the crontab has no jobs.")])
    return jobs


def _unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] in "'\"" else value


def _add_command(flow: Builder, job: _Job, command: CronCommand) -> str:
    script, stdin = _split_at_percent(command.text)
    environment = job.environment
    name = flow.names.like(_program(script))
    unit: dict[str, Any] = {
        "type": "Command",
        "description": plain(job.comment),
        "argv": [literal(environment.get("SHELL", "/bin/sh")), "-c", literal(script)],
        "env": {key: literal(value) for key, value in environment.items()},
        "cwd": literal(environment.get("HOME", "~")),
        "stdin": literal(stdin),
        "concurrency": _OVERLAPPING_RUNS,
    }
    if "s" in command.flags:  # a single run at a time
        unit |= {"concurrency": 1, "on_busy": "skip"}
    flow.units[name] = {key: value for key, value in unit.items() if value} | {"result_field": None}
    flow.todo(name, *command.todos)
    if job.unlogged or command.flags.strip("s"):
        flow.note(f"{name}: cron's flags for less mail or logging are left out. Output is logged.")
    return name


def _note_variables(flow: Builder, environment: dict[str, str]) -> None:
    """Each variable reaches the command. These are the ones that cron also acts on itself."""
    if environment.get("MAILTO"):
        flow.note('MAILTO sends no mail. To hear of failures, name an EmailSink in "on_error".')
    if "TZ" in environment and "CRON_TZ" not in environment:
        flow.note('TZ is for the commands only. If your cron schedules by it, set "timezone".')
    if not _MINUTES.fullmatch(environment.get("RANDOM_DELAY", "0")):
        flow.note('RANDOM_DELAY is not a number of minutes, and is left out. Set "jitter".')
    for key in filter(_SECRET_NAME.search, environment):
        flow.note(f'The value of {key} is in the flow. If it is secret, write "#{{env:{key}}}".')


def _split_at_percent(command: str) -> tuple[str, str]:
    r"""What follows the first `%` is standard input, with each further one a line break."""
    script = _UP_TO_PERCENT.findall(command)[0]
    script, stdin = (
        _ESCAPE_OR_PERCENT.sub(lambda found: {"%": "\n", r"\%": "%"}.get(found[0], found[0]), part)
        for part in (script, command[len(script) + 1 :])
    )
    return script, stdin + "\n" if stdin and not stdin.endswith("\n") else stdin


def _program(script: str) -> str:
    words = re.sub(r"^cd\s+\S+\s*(&&|;)", "", script).split()
    return PurePosixPath(next((word for word in words if "=" not in word), "")).stem[:40]


def _add_schedule(flow: Builder, command: str, job: _Job, timezone: str | None) -> str:
    name = flow.names.like(f"{command}_when")
    cron = " ".join(job.schedule.split())
    if cron.lower() == "@reboot":
        flow.units[name] = {"type": "Tick"}
        advice = "A Tick fires when a run begins, and not when it resumes after a reboot."
        flow.todo(name, f"@reboot has no counterpart. {advice}")
        return name
    if not (timezone := job.environment.get("CRON_TZ") or timezone):
        timezone = str(zone(None))
        flow.note(f"cron used its machine's zone, and these schedules use {timezone}. Check that.")
    flow.units[name] = {"type": "Scheduler", "cron": plain(cron), "dialect": "unix"}
    flow.units[name] |= {"timezone": plain(timezone), "catch_up": "none"}
    if _MINUTES.fullmatch(delay := job.environment.get("RANDOM_DELAY", "")) and int(delay):
        flow.units[name]["jitter"] = f"{delay}m"
    try:
        Schedule(cron, timezone=timezone, dialect="unix")
    except FlowError as error:
        flow.todo(name, *(problem.message for problem in error.problems))
    return name
