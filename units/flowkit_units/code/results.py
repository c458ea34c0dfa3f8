"""What a user's function returns."""

from typing import Any

from flowkit import check_storable, copied

SCALARS = frozenset({type(None), bool, int, float, str})


def adopted(value: Any) -> Any:
    """A function's result as events may hold it. It is copied, as the function may have kept it."""
    if type(value) in SCALARS:
        return value
    try:
        check_storable(copy := copied(value))
    except (ValueError, TypeError, RecursionError) as error:
        why = "it holds itself, or is nested too deep" if type(error) is RecursionError else error
        raise TypeError(f"the function's result cannot go in an event: {why}") from None
    return copy
