"""Reads the pages of one call, and fails it where a page would be repeated or skipped."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from flowkit import Event, Expression, Headers, to_json
from flowkit_units.network.exchange import Reply
from flowkit_units.network.rendering import not_worth_retrying
from flowkit_units.network.request import Request, encode_body
from flowkit_units.network.urls import with_params


@dataclass(frozen=True)
class Paging:
    """An Http unit's settings for pages."""

    items: Expression | None
    next: Expression
    next_in_body: bool
    into: str | None
    result_field: str
    max_pages: int


class Pager:
    """Send `request` and hand its reply to `read`, until `request` is None."""

    def __init__(
        self, paging: Paging, event: Event, fields: Event, first: Request, first_body: Any
    ) -> None:
        """`fields` are what expressions see of the input: the event, and its cursor if any."""
        self.request: Request | None = first
        self.page = 1
        """The number of the page that `request` asks for."""
        self._paging = paging
        self._event, self._fields = event, fields
        self._first_body = first_body
        self._requested: set[int] = set()
        self._seen: dict[int, tuple[int, int]] = {}
        """By the hash of a page's content: its number, and the hash of what `next` gave."""
        self._scrolls = False if {"page", "links"} & set(paging.next.fields or ()) else None
        """Whether the server keeps the place, so that one request gives page after page.
        None while that is unknown. Page numbers and Link headers are assumed not to."""

    def read(self, request: Request, reply: Reply, *, lost: bool, retried: bool) -> list[Event]:
        """Return a page's events, and move on to the next page.

        `lost` says that the server may have answered this request before, unheard. If it keeps
        the place, this reply is then a later page. Where that is unknown, only a page that was
        `retried` is doubted, since a connection that had just been closed also counts as `lost`.
        """
        scope = self._scope(reply)
        if reply.result["status"] == 204 and self._paging.items:
            items, target = [], self._target_after_no_content(scope)
        else:
            items, target = self._items(scope, reply), self._target(scope, reply)
        with not_worth_retrying(f'"next" fails on page {self.page}: '):
            following = self._following(request, reply, target)
        if self.page > 1 and following and not self._scrolls:
            self._scrolls = _identity(following) == _identity(request)
        if lost and self.page > 1 and (self._scrolls or (self._scrolls is None and retried)):
            what = f"may have moved past page {self.page}, whose reply was lost"
            raise request.failure(f"{what}, so the call has to start over", permanent=False)
        content = items if self._paging.items else reply.result["body"]
        self._refuse_repeat(request, content, scope, target, following)
        if following and self.page >= self._paging.max_pages:
            advice = 'Check that "next" gives null at the end, or raise "max_pages"'
            raise following.failure(f"has more than {self.page:,} pages. {advice}")
        self.request, self.page = following, self.page + 1
        return self._events(items, reply)

    def _scope(self, reply: Reply) -> Event:
        paging, result = self._paging, reply.result
        scope = {**self._fields, paging.result_field: result, **result, "page": self.page}
        if any(each and _may_read(each, "links") for each in (paging.items, paging.next)):
            scope["links"] = Headers(reply.links())
        return scope

    def _items(self, scope: Event, reply: Reply) -> list[Any]:
        if not self._paging.items:
            return []
        with not_worth_retrying(f'"items" fails on {self._where(reply)}: '):
            items = self._paging.items.evaluate(scope)
            if not isinstance(items, list | None):
                raise TypeError(f"it must give a list, not {type(items).__name__}")
        return items or []

    def _target(self, scope: Event, reply: Reply) -> Any:
        with not_worth_retrying(f'"next" fails on {self._where(reply)}: '):
            return self._paging.next.evaluate(scope)

    def _target_after_no_content(self, scope: Event) -> Any:
        """Some APIs answer 204 past the last page. So only its headers can lead further."""
        if _may_read(self._paging.next, "headers", "links", self._paging.result_field):
            try:
                return self._paging.next.evaluate(scope)
            except (LookupError, TypeError, AttributeError):  # it needs what a 204 does not have
                pass
        return None

    def _where(self, reply: Reply) -> str:
        if not isinstance(reply.result["body"], str):
            return f"page {self.page}"
        kind = reply.response.content_type
        return f"page {self.page}, whose body is {kind} (JSON needs from_json(body))"

    def _events(self, items: list[Any], reply: Reply) -> list[Event]:
        event, into, result_field = self._event, self._paging.into, self._paging.result_field
        if not self._paging.items:
            return [{**event, result_field: reply.without_secrets(reply.result)}]
        return [
            item if isinstance(item, dict) and not into else {**event, into or result_field: item}
            for item in reply.without_secrets(items)
        ]

    def _following(self, request: Request, reply: Reply, target: Any) -> Request | None:
        """A link starts from where the reply came from, and parameters from what was asked."""
        if not isinstance(target, dict):
            if target and not (isinstance(target, str) and ("/" in target or "?" in target)):
                example = '{"cursor": body.next}'
                raise ValueError(f"it gave no URL. For a cursor, name its parameter: {example}")
            return reply.request.following(target) if target else None
        if all(value in (None, "") for value in _leaves(target)):
            return None
        if not self._paging.next_in_body:
            return replace(request, url=with_params(request.url, target))
        body = _merged(self._first_body, target)
        body = {k: v for k, v in body.items() if v is not None or k not in target}
        return replace(request, body=encode_body(body, request.headers["Content-Type"]))

    def _refuse_repeat(
        self, request: Request, content: Any, scope: Event, target: Any, following: Request | None
    ) -> None:
        """Fail if this page has an earlier one's content, and nothing shows that it is another.

        A request that repeats proves nothing, because a scroll token stays the same. Nor does equal
        content, because rows can be equal. But if `next`, given the earlier page's number, also
        gives what it gave then, the server has not moved on.
        """
        asked_again = _identity(request) in self._requested
        self._requested.add(_identity(request))
        key = _hash(content)
        earlier, earlier_target = self._seen.get(key, (None, None))
        self._seen[key] = self.page, _hash(target)
        if earlier is None:
            return
        if following and _identity(following) in self._requested:
            what = f"has endless pages: page {self.page - asked_again} leads to an earlier one"
            raise request.failure(f"{what}. {self._advice(request)}")
        if content:
            with not_worth_retrying(f'"next" fails on page {self.page}: '):
                target = self._paging.next.evaluate({**scope, "page": earlier})
            if _hash(target) == earlier_target:
                what = f"gave page {earlier} again as page {self.page}"
                raise request.failure(f"{what}. {self._advice(request)}")

    def _advice(self, request: Request) -> str:
        advice = 'Check that "next" names the API\'s parameters, and gives null at the end'
        if request.body is not None and not self._paging.next_in_body:
            advice += '. If they belong in the body, set "next_in": "body"'
        return advice


def _may_read(expression: Expression, *names: str) -> bool:
    return expression.fields is None or not expression.fields.isdisjoint(names)


def _identity(request: Request) -> int:
    return hash((request.url, request.body))


def _hash(value: Any) -> int:
    try:
        return hash(to_json(value))
    except ValueError:
        return hash(repr(value))


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _leaves(each)
    else:
        yield value


def _merged(body: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Objects are merged at every depth, so that GraphQL's other `variables` stay."""
    merged = {**body, **changes}
    for name, change in changes.items():
        if isinstance(change, dict) and isinstance(body.get(name), dict):
            merged[name] = _merged(body[name], change)
    return merged
