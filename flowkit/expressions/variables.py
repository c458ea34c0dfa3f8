"""`#{NAME}` and `#{env:NAME}`: values that are fixed when a flow loads."""

import os
import re
from collections.abc import Mapping
from typing import Any

from flowkit.expressions.markers import PACKED_OPEN, conceal, reveal
from flowkit.expressions.secrets import Secrets
from flowkit.values import RunError, did_you_mean, pack, to_text, unpack

# "##{" is a literal "#{". "#{{" is left alone: it is a "#" and then a template.
REFERENCE = re.compile(
    r"(?P<escaped>##\{(?!\{))"
    r"|#\{(?!\{)(?:\s*+(?P<env>env:\s*+)?(?P<name>\w[\w.-]*+)\s*+\})?"
)
_LITERAL_HINT = ' For a literal "#{", write "##{".'


def secret_names(text: str) -> list[str]:
    """The environment variables that the text refers to, each once."""
    return list(dict.fromkeys(found["name"] for found in REFERENCE.finditer(text) if found["env"]))


class Variables:
    """A flow's variables, and the secrets that it has read from the environment."""

    def __init__(
        self,
        values: Mapping[str, Any] = {},
        environ: Mapping[str, str] | None = None,
        *,
        stub_secrets: bool = False,
    ) -> None:
        self.values = dict(values)
        self._environ = None if environ is None else dict(environ)
        self._stub_secrets = stub_secrets
        self._secrets = Secrets()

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
            raise ValueError('"#{" must start "#{NAME}" or "#{env:NAME}".' + _LITERAL_HINT)
        if reference["env"]:
            return self._secret(name)
        if name not in self.values:
            hint = did_you_mean(name, self.values) or ' Add it to "variables".' + _LITERAL_HINT
            raise ValueError(f'unknown variable "{name}".{hint}')
        return self.values[name]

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
        if packed.find(PACKED_OPEN) < 0 and not self._secrets.may_be_in(packed):
            return packed
        return pack(self.conceal(value))

    def unpack(self, packed: bytes) -> Any:
        """Undo `pack`."""
        value = unpack(packed)
        return value if packed.find(PACKED_OPEN) < 0 else self.reveal(value)

    def unpack_message(self, packed: bytes) -> Any:
        """Undo another flow's `pack`. Its message never makes this flow read a secret."""
        value = unpack(packed)
        if packed.find(PACKED_OPEN) < 0:
            return value
        return reveal(value, self._secrets, None)

    def _secret(self, name: str) -> str:
        environ = os.environ if self._environ is None else self._environ
        if name not in environ and not self._stub_secrets:
            hint = did_you_mean(name, environ)
            raise ValueError(f'the environment variable "{name}" is not set.{hint}')
        secret = environ.get(name, f"stub-secret-{name}")
        self._secrets.remember(secret)
        return secret
