"""The base class of every unit."""

import copy
import importlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, cast, dataclass_transform

from flowkit.model.context import Context
from flowkit.model.hooks import handlers_of
from flowkit.model.introspection import SettingsDoc, SettingsSignature, written_doc
from flowkit.model.protocols import Parallel, Producer, Writer
from flowkit.model.settings import defaults_of
from flowkit.values import Event

if TYPE_CHECKING:
    from reactivex import Observable

    Operator = Callable[[Observable[Event]], Observable[Event]]

_EMBEDDING, _OVER = "flowkit.api.embedding", "flowkit.api.over"
"""These run a unit alone. They are found by name when needed, since they import this module."""

READ_AHEAD = 1024
"""The most events that `over` reads from an iterable at once."""


class EventStream(Protocol):
    """Events to iterate over with `for` or `async for`."""

    def __iter__(self) -> Iterator[Event]: ...
    def __next__(self) -> Event: ...
    def __aiter__(self) -> AsyncIterator[Event]: ...


class Results(Protocol):
    """What `over` gives."""

    dead_letters: list[Event]

    def __iter__(self) -> Iterator[Event]: ...
    def __next__(self) -> Event: ...
    def close(self) -> None: ...


@dataclass_transform(kw_only_default=True, eq_default=False)
class _Declared:
    """Has type checkers read annotated fields as keyword arguments."""


class Unit(_Declared, Producer, Writer, Parallel):
    """A box with named ports. Annotated fields are its settings.

    A method `on_x(event)` makes an input named `x`; `batch_x(events)` does too, for a unit that
    gains from seeing many events at once. An event whose handler raises leaves by `error`.
    Every hook is optional. Only a method counts as a hook, so a setting may share a hook's name.
    """

    description: str = ""
    """What this unit is for. It does not affect a run."""

    ctx: ClassVar[Context]
    """The unit's way to its run. Each instance gets its own before `open`."""
    outputs: ClassVar[tuple[str, ...]] = ("out",)
    """The outputs besides `error`."""
    failure_outputs: ClassVar[tuple[str, ...]] = ()
    """Outputs whose events, like those of `error`, become dead letters if nothing is linked."""
    needs_clock: ClassVar[bool] = True
    """False promises that no result depends on `ctx.now()`, so that past ticks can reach the unit
    in large batches. A subclass does not inherit the promise."""
    path_setting: ClassVar[str] = "path"
    """The setting that names the unit's file. If the unit is in a part, and the flow around the
    part gives that setting, then `ctx.path` starts from that flow's folder."""

    if not TYPE_CHECKING:
        __signature__ = SettingsSignature()

        def __init_subclass__(cls, **options: Any) -> None:
            super().__init_subclass__(**options)
            cls.__doc__ = SettingsDoc(written_doc(cls))

        def __rshift__(self, other: object) -> Any:
            if isinstance(other, Unit):
                start = f"flow.add_unit({type(self).__name__}(...)) >> {type(other).__name__}(...)"
                raise TypeError(f"a chain starts with a unit that is in a flow: {start}")
            return NotImplemented

        def __init__(self, /, **settings: Any) -> None:
            self._given = settings
            vars(self).update(defaults_of(type(self)) | settings)

    # Checks at load

    def problems(self) -> Iterable[tuple[str, str]]:
        """Yield `(setting, message)` for whatever is wrong beyond each setting's own type."""
        return ()

    def warnings(self) -> Iterable[tuple[str, str]]:
        """Yield `(setting, message)` for what is valid but probably not meant."""
        return ()

    def launch_problems(self) -> Iterable[tuple[str, str]]:
        """Yield `(setting, message)` for what only a real run lacks, such as credentials."""
        return ()

    def requires(self) -> Mapping[str, str]:
        """The optional modules that a real run needs, each with the extra that installs it."""
        return {}

    # A run

    def prepare(self) -> None:
        """Learn that a run is coming, before any flow of the same command starts. No `ctx` yet."""

    def open(self) -> None:
        """Get tables and compile settings. Touch nothing outside: `flowkit status` calls it too."""

    def begin(self) -> None:
        """Act once at the start of a run, and never again on a resume."""

    def resume(self) -> None:
        """Pick up from the tables after a restart. Called instead of `begin`."""

    def timer(self, key: str) -> None:
        """Handle a timer that has come due."""

    def caught_up(self) -> None:
        """React to there being, after some input, no backlog and no call in flight upstream."""

    def finish(self) -> None:
        """React to the end of input: nothing upstream can emit any more."""

    def status(self) -> Event:
        """Facts for `flowkit status`."""
        return {}

    def close(self) -> Awaitable[None] | None:
        """Release resources, after the last checkpoint or a failure. May be `async`."""
        return None

    # Embedding

    def events(self, port: str | None = None, **settings: Any) -> EventStream:
        """Run this unit alone, and iterate over an output with `for` or `async for`.

        `settings` are those of `Flow.run`, such as `state`.
        """
        return cast(
            EventStream, importlib.import_module(_EMBEDDING).unit_events(self, port, settings)
        )

    def over(
        self,
        events: Iterable[object],
        port: str | None = None,
        *,
        read_ahead: int = READ_AHEAD,
        **settings: Any,
    ) -> Results:
        """Pass events through this unit alone, and iterate lazily over an output."""
        over = importlib.import_module(_OVER).unit_over
        return cast(Results, over(self, events, port, read_ahead, settings))

    def operator(self, **settings: Any) -> "Operator":
        """This unit as a reactivex operator, from its first input to its first output."""
        return cast("Operator", importlib.import_module(_EMBEDDING).unit_operator(self, settings))

    # For the framework

    def input_ports(self) -> tuple[str, ...]:
        cls: type = type(self)
        return tuple(handlers_of(cls))

    def output_ports(self) -> tuple[str, ...]:
        return (*self.outputs, "error")

    def given_settings(self) -> dict[str, Any]:
        """The settings as they were written."""
        return dict(vars(self).get("_given", {}))

    def with_attributes(self, **attributes: Any) -> Self:
        twin = copy.copy(self)
        vars(twin).update(attributes)
        return twin

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.given_settings().items())
        return f"{type(self).__name__}({settings})"
