import logging
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path, PureWindowsPath

from flowkit import Call, CallError, Event, FieldName, Loaded, Templated, TemplatedText, to_text
from flowkit_units.code.orphans import Attempts
from flowkit_units.code.process import Capture, Echoes, Finished, run_program

_KEPT_BYTES = 64 * 1024
_QUOTED_LINES = 10
_SHELLS = {"sh", "bash", "dash", "ash", "ksh", "zsh", "fish"}
_QUOTED_BRACES = re.compile(r"\{\{ *'[{#]+' *\}\}")


class Command(Call):
    """Run a program for each event, with no shell.

    The result is `{exit_code, stdout, stderr}`. An exit code other than 0 is a failure. A timeout
    kills the program and whatever it started. So does a resumed run, before it repeats a call.
    What it prints goes to the tick's log, except for a stdout that `out` passes on.
    """

    argv: Loaded[list[Templated]]
    """The program and its arguments. Each item is exactly one argument."""
    env: dict[str, Templated] = {}
    """Environment variables, added to flowkit's own."""
    cwd: TemplatedText = "."
    """The folder to run in, from the flow's own. `~` is the home folder."""
    stdin: Templated = None
    """What the program reads. Anything but text is written as JSON."""
    result_field: FieldName | None = "result"
    """The field for the result. With null, output of any size is allowed and only logged."""

    needs_clock = False
    path_setting = "cwd"

    def problems(self) -> Iterable[tuple[str, str]]:
        if not self.argv or self.argv[0] == "":
            yield "argv", 'name the program first, as in ["ls", "-l"].'
        elif any("{{" in _QUOTED_BRACES.sub("", str(script)) for script in _scripts(self.argv)):
            advice = 'Put the template in "env", and read that variable in the script.'
            yield "argv", f"a shell would run the event's data as code. {advice}"
        for name in self.env:
            if not name or "=" in name:
                yield "env", f'"{name}" cannot be the name of an environment variable.'

    def open(self) -> None:
        settings = {"argv": self.argv, "env": self.env, "stdin": self.stdin}
        self.render = self.ctx.template(settings).render
        self.render_cwd = self.ctx.template(self.cwd, "path").render
        whole = bool(self.result_field)
        self.capture = Capture(self.ctx.limits.response_bytes if whole else _KEPT_BYTES, whole)
        warn = partial(self.ctx.log, level=logging.WARNING)
        self.attempts = Attempts(self.ctx.local_folder, self.ctx.name, warn)

    async def ready(self) -> None:
        await self.attempts.open()

    def close(self) -> None:
        self.attempts.close()

    async def perform(self, event: Event) -> Event:
        launch = self._launch(event)
        program = launch["argv"][0]
        stdout_is_data = bool(self.result_field) and self.ctx.linked("out")
        with self.ctx.tick_log() as write, self.attempts.recorded() as attempt:
            echoes = Echoes(None if stdout_is_data else write, write)
            on_start = partial(self.attempts.started, attempt)
            try:
                finished = await run_program(
                    **launch,
                    capture=self.capture,
                    echoes=echoes,
                    attempt=attempt,
                    on_start=on_start,
                )
            except FileNotFoundError as error:
                hint = " Give each argument as an item of its own." if " " in program else ""
                raise CallError(f'cannot find "{error.filename or program}".{hint}') from None
            if finished.exit_code and stdout_is_data:  # no event will carry it
                write(finished.stdout)
        if finished.exit_code:
            raise CallError(_failure(program, finished))
        return {**event, self.result_field: finished._asdict()} if self.result_field else event

    def rehearse(self, event: Event) -> None:
        launch = self._launch(event)
        launch["cwd"] = str(launch["cwd"])
        self.ctx.preview({name: value for name, value in launch.items() if value})
        self.ctx.emit("out", event)

    def _launch(self, event: Event) -> Event:
        rendered, cwd = self.render(event), self.render_cwd(event)
        return {
            "argv": [to_text(argument) for argument in rendered["argv"]],
            "env": {name: to_text(value) for name, value in rendered["env"].items()},
            "cwd": Path(cwd).expanduser() if self.cwd.startswith("~") else self.ctx.path(cwd),
            "stdin": None if rendered["stdin"] is None else to_text(rendered["stdin"]),
        }


def _scripts(argv: list[object]) -> list[object]:
    """The arguments that a shell would read as code."""
    program = PureWindowsPath(str(argv[0]).lower())  # it splits at either kind of slash
    if program.stem == "cmd" or program.suffix in (".bat", ".cmd"):
        return argv[1:]
    in_a_shell = False  # it may come after a program that starts it, such as sudo or timeout
    for index, argument in enumerate(map(str, argv)):
        if in_a_shell and re.fullmatch(r"-[a-z]*c[a-z]*", argument):
            return [each for each in argv[index + 1 :] if each != "--"][:1]
        in_a_shell |= PureWindowsPath(argument.lower()).name.removesuffix(".exe") in _SHELLS
    return []


def _failure(program: str, finished: Finished) -> str:
    code = finished.exit_code
    ending = f"exited with code {code}" if code > 0 else f"was killed by signal {-code}"
    said = "\n".join(finished.stderr.strip().splitlines()[-_QUOTED_LINES:])
    return f"{program} {ending}: {said}" if said else f"{program} {ending}"
