"""The errors that users read, and the wording they share."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import DecimalException
from typing import Any

_LONGEST_QUOTE = 200


@dataclass(frozen=True)
class Problem:
    """One thing wrong with a flow, and where: "Every.timezone"."""

    where: str
    message: str

    def __str__(self) -> str:
        return f"{self.where}: {self.message}" if self.where else self.message


class FlowError(ValueError):
    """Everything that is wrong with a flow or a schedule."""

    def __init__(self, problems: Iterable[Problem], subject: str = "") -> None:
        self.problems = list(problems)
        self.subject = subject
        lines = [str(problem) for problem in self.problems]
        if subject:
            count = "1 problem" if len(lines) == 1 else f"{len(lines)} problems"
            heading = f"{subject} has {count}, so nothing was run:"
            lines = [heading, *(f"  {line}" for line in lines)]
        super().__init__("\n".join(lines))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problems, self.subject)


class RunError(Exception):
    """The run cannot go on. The message names the cause and the way out."""


class Refused(RunError):
    """The run stops before it spoils an output. As with a FlowError, it is the user's to mend."""


class OutputClosed(RunError):
    """Whoever was reading stdout has gone, as `head` does. The command line ends quietly."""


def describe_error(error: BaseException) -> str:
    """The message that a failed event gets for an exception."""
    if type(error) is KeyError and len(error.args) == 1:
        return f'missing field "{error.args[0]}"'
    if isinstance(error, DecimalException) and str(error).startswith("[<class"):
        no_result = "this has no result as a Decimal"
        return "division by zero" if isinstance(error, ZeroDivisionError) else no_result
    return str(error) or type(error).__name__


def did_you_mean(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence to append that names the closest choice, or "" if none is close."""
    from difflib import get_close_matches

    by_folded = {choice.casefold(): choice for choice in choices}
    closest = get_close_matches(word[:_LONGEST_QUOTE].casefold(), by_folded, n=1, cutoff=cutoff)
    return f' Did you mean "{by_folded[closest[0]]}"?' if closest else ""


def quoted(text: str) -> str:
    """Text as a message shows it. Very long text is left out: half a secret cannot be scrubbed."""
    return f'"{text}"' if len(text) <= _LONGEST_QUOTE else f"a text of {len(text):,} characters"
