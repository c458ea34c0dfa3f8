"""Reads the body of a page's request."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec
from aiohttp import web
from msgspec import Struct

from flowkit_editor.flow_text import FlowText
from flowkit_editor.folder import Folder
from flowkit_editor.redaction import Redactor
from flowkit_editor.refusal import Refusal

Body = TypeVar("Body", bound=Struct)
Action = Callable[[web.Request], Awaitable[object]]


class _Text(Struct):
    text: str = ""


async def body_of(request: web.Request, shape: type[Body]) -> Body:
    try:
        return msgspec.json.decode(await request.read(), type=shape)
    except (ValueError, msgspec.DecodeError) as error:
        raise Refusal(f"The request cannot be read: {error}.") from None


async def flow_of(request: web.Request, folder: Folder, redactor: Redactor) -> FlowText:
    """The flow on the screen. Its secrets are hidden from now on."""
    text = (await body_of(request, _Text)).text
    flow = FlowText(folder.locate(request.match_info["file"]), text)
    redactor.hide(flow.secret_names())
    return flow
