"""`#{NAME}` and `#{env:NAME}`: values that are fixed when a flow loads."""

import copy
import os
import re
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import Any

from flowkit.expressions.markers import PACKED_OPEN, conceal, reveal
from flowkit.expressions.secrets import Secrets
from flowkit.values import RunError, did_you_mean, from_json, pack, to_text, unpack

# "##{" is a literal "#{". "#{{" is left alone: it is a "#" and then a template.
REFERENCE = re.compile(
    r"(?P<escaped>##\{(?!\{))"
    r"|#\{(?!\{)(?:\s*+(?P<env>env:\s*+)?(?P<name>\w[\w.-]*+)\s*+"
    r"(?(env)(?::-(?P<default>[^{}]*+))?)\})?"
)
_LITERAL_HINT = ' For a literal "#{", write "##{".'
_TYPES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    Decimal: "a number",
    list: "a JSON list",
    dict: "a JSON object",
}


def secret_names(text: str) -> list[str]:
    """The environment variables that the text itself refers to, each once."""
    return list(dict.fromkeys(found["name"] for found in REFERENCE.finditer(text) if found["env"]))


def as_type_of(default: Any, value: Any, shown: Any = None) -> Any:
    """Text, read as the type of a variable's default. A message quotes `shown` in its place."""
    if not isinstance(value, str) or default is None or isinstance(default, str):
        return value
    try:
        parsed = from_json(value.lower() if isinstance(default, bool) else value)
    except ValueError:
        parsed = None
    if type(default) in (float, Decimal) and type(parsed) in (int, float, Decimal):
        return float(parsed) if type(parsed) is int else parsed
    if type(parsed) is not type(default):
        wanted = _TYPES.get(type(default), "JSON")
        raise ValueError(f'"{shown or value}" is not {wanted}, as its default is.')
    return parsed


class Variables:
    """The variables of a flow or of one of its parts, and the secrets that the flow has read."""

    def __init__(
        self,
        defaults: Mapping[str, Any] = {},
        environ: Mapping[str, str] | None = None,
        *,
        given: Mapping[str, Any] = {},
        stub_secrets: bool = False,
    ) -> None:
        self._defaults, self._given = dict(defaults), dict(given)
        self._outer: Variables | None = None
        """For a part: the variables of the flow around it, to which the given values may refer."""
        self._environ = None if environ is None else dict(environ)
        self._stub_secrets = stub_secrets
        self._secrets = Secrets()

    @property
    def values(self) -> dict[str, Any]:
        """Each variable as it was written. A secret is still `#{env:NAME}`, so it may be stored."""
        return self._defaults | self._given

    def for_part(self, defaults: Mapping[str, Any], given: Mapping[str, Any]) -> "Variables":
        """The variables of a part of this flow. They share the secrets that either has read."""
        inner = copy.copy(self)
        inner._defaults, inner._given, inner._outer = dict(defaults), dict(given), self
        return inner

    def substitute(self, text: str) -> Any:
        """Fill in each reference. Text that is exactly one keeps the value's type."""
        if whole := REFERENCE.fullmatch(text):
            return self.resolve(whole)
        return REFERENCE.sub(lambda found: to_text(self.resolve(found)), text)

    def resolve(self, reference: re.Match[str]) -> Any:
        """The value of one match of REFERENCE."""
        name = reference["name"]
        if reference["escaped"]:
            return "#{"
        if name is None:
            forms = '"#{NAME}", "#{env:NAME}" or "#{env:NAME:-default}"'
            raise ValueError(f'"#{{" must start {forms}.{_LITERAL_HINT}')
        return self._secret(name, reference["default"]) if reference["env"] else self.value(name)

    def value(self, name: str) -> Any:
        """A variable's value, with its secrets read."""
        if name not in self._defaults:
            hint = did_you_mean(name, self._defaults) or ' Add it to "variables".' + _LITERAL_HINT
            raise ValueError(f'unknown variable "{name}".{hint}')
        default = self._defaults[name]
        if name not in self._given:
            return _filled(default, self._with_secrets)
        written = self._given[name]
        value = _filled(written, self._outer.substitute if self._outer else self._with_secrets)
        try:
            return as_type_of(default, value, written)
        except ValueError:
            if self._stub_secrets and self.lacks_secret(f"#{{{name}}}"):
                return default
            raise

    def secret_names(self, value: Any) -> list[str]:
        """The environment variables that a setting reads, itself or through variables."""
        return list(dict.fromkeys(found["name"] for found in self._secrets_in(value)))

    def lacks_secret(self, value: Any) -> bool:
        """Whether a setting reads an environment variable that is unset and has no default."""
        needed = (found["name"] for found in self._secrets_in(value) if found["default"] is None)
        return any(name not in self._environment for name in needed)

    def levels_out(self, value: Any) -> int:
        """How many parts further out the start of this setting's text was written."""
        first = REFERENCE.match(value) if isinstance(value, str) else None
        if self._outer and first and not first["env"] and first["name"] in self._given:
            return 1 + self._outer.levels_out(self._given[first["name"]])
        return 0

    def scrub(self, value: Any) -> Any:
        """The value with `***` for each secret read so far. For messages and display only."""
        return self._secrets.scrub(value)

    def conceal(self, value: Any) -> Any:
        """The value as it is stored: text that matches a secret is marked, for `mask` to find."""
        return conceal(value, self._secrets)

    def reveal(self, value: Any) -> Any:
        """Undo `conceal`. Pass nothing else: only `conceal` disarms text that imitates a marker."""
        try:
            return reveal(value, self._secrets, self._secret)
        except ValueError as error:
            raise RunError(f"the stored state needs a secret: {error}") from None

    def pack(self, value: Any) -> bytes:
        """Conceal and pack. A value that has nothing to conceal is not walked or copied."""
        packed = pack(value)
        if packed.rfind(PACKED_OPEN) < 0 and not self._secrets.may_be_in(packed):
            return packed
        return pack(self.conceal(value))

    def unpack(self, packed: bytes) -> Any:
        """Undo `pack`."""
        value = unpack(packed)
        return value if packed.rfind(PACKED_OPEN) < 0 else self.reveal(value)

    def unpack_message(self, packed: bytes) -> Any:
        """Undo another flow's `pack`. Its message never makes this flow read a secret."""
        value = unpack(packed)
        if packed.rfind(PACKED_OPEN) < 0:
            return value
        return reveal(value, self._secrets, None)

    @property
    def _environment(self) -> Mapping[str, str]:
        return os.environ if self._environ is None else self._environ

    def _secret(self, name: str, default: str | None = None) -> str:
        """As in a shell, an empty value gives way to the default. A default is not masked."""
        environ = self._environment
        if default is not None and not environ.get(name):
            return default
        if name not in environ and not self._stub_secrets:
            hint = did_you_mean(name, environ)
            raise ValueError(f'the environment variable "{name}" is not set.{hint}')
        secret = environ.get(name, f"stub-secret-{name}")
        self._secrets.remember(secret)
        return secret

    def _with_secrets(self, text: str) -> str:
        """A variable's text is used as it is, except for `#{env:` and its escape, `##{env:`."""

        def filled(found: re.Match[str]) -> str:
            is_secret = found["env"] if found["name"] else text.startswith("env:", found.end())
            return to_text(self.resolve(found)) if is_secret else found[0]

        return REFERENCE.sub(filled, text)

    def _secrets_in(self, value: Any) -> Iterator[re.Match[str]]:
        references = list(REFERENCE.finditer(str(value)))
        yield from (found for found in references if found["env"])
        for name in dict.fromkeys(found["name"] for found in references if not found["env"]):
            if self._outer and name in self._given:
                yield from self._outer._secrets_in(self._given[name])
            elif name in self._defaults:
                written = self._given.get(name, self._defaults[name])
                yield from (found for found in REFERENCE.finditer(str(written)) if found["env"])


def _filled(value: Any, fill: Callable[[str], Any]) -> Any:
    """The value with `fill` applied to each text in it. One with no reference is not copied."""
    if "#{" not in str(value):
        return value
    if isinstance(value, dict):
        return {to_text(_filled(key, fill)): _filled(item, fill) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_filled(item, fill) for item in value]
    return fill(value) if isinstance(value, str) else value
