from collections.abc import Iterable
from typing import Literal

from flowkit.values import Problem

Reason = Literal["changed", "problems", "resume", "refused", "confirm", "apply"]


class Refusal(Exception):
    """Why a request was not carried out. The page offers a way forward for each `reason`."""

    def __init__(
        self, message: str, reason: Reason | None = None, problems: Iterable[Problem] = ()
    ) -> None:
        super().__init__(message)
        self.message = message
        self.reason = reason
        self.problems = list(problems)
