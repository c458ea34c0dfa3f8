"""What SqlQuery and TableSink share: their database."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

from flowkit import Call, Loaded
from flowkit_units.sql.database import Database, locate
from flowkit_units.sql.dialects.sqlite_file import DEFAULT_FILE


class SqlCall(Call):
    url: Loaded[str] = DEFAULT_FILE
    """A `postgresql://` or `mysql://` URL, or the path of a SQLite file, for which there is no
    `timeout` by default."""

    path_setting = "url"
    strict: ClassVar[bool] = False
    """Whether the server must refuse a value, rather than adjust it, whatever its own mode is."""

    def problems(self) -> Iterable[tuple[str, str]]:
        yield from super().problems()
        try:
            locate(self.url)
        except ValueError as error:
            yield "url", str(error)

    def requires(self) -> Mapping[str, str]:
        try:
            return locate(self.url).requires()
        except ValueError:
            return {}

    def seconds_per_attempt(self) -> float | None:
        if "timeout" not in self.given_settings() and locate(self.url).dialect == "sqlite":
            return None
        return super().seconds_per_attempt()

    def open(self) -> None:
        super().open()
        self.database = Database(self.url, self.ctx.path("."), strict=self.strict)

    async def close(self) -> None:
        await self.database.close()
