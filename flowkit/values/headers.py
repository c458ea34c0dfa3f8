"""HTTP headers as a value that an event can hold."""

from typing import Any


class Headers(dict[str, Any]):
    """A dict whose lower-case keys are also found in any other letter case.

    It keeps its type in stored state. In JSON it is an ordinary object.
    """

    __slots__ = ()

    def __missing__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return self[self._key(name)]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(self._key(name))

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(self._key(name), default)

    def pop(self, name: str, *default: Any) -> Any:
        return super().pop(self._key(name), *default)

    def copy(self) -> "Headers":
        return Headers(self)

    def _key(self, name: Any) -> Any:
        """A function may have added a key that is not in lower case, so that is tried first."""
        return name.lower() if isinstance(name, str) and not super().__contains__(name) else name
