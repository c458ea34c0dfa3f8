"""What the units that make HTTP requests share: their connections."""

from functools import cached_property
from typing import TYPE_CHECKING

from flowkit import Call, Loaded
from flowkit_units.network.tls import verifying_context

if TYPE_CHECKING:
    from flowkit_units.network.exchange import Client


class WebCall(Call):
    ca_file: Loaded[str] | None = None
    """A PEM file of the certificate authorities to trust, instead of the system's."""

    @cached_property
    def client(self) -> "Client":
        from flowkit_units.network.exchange import Client

        tls = verifying_context(self.ctx, self.ca_file) if self.ca_file else None
        return Client(self.ctx.limits, tls)

    async def close(self) -> None:
        if "client" in vars(self):
            await self.client.close()
