"""What a topic may be called."""

from collections.abc import Iterable


def topic_problems(topic: str) -> Iterable[str]:
    if not topic.strip():
        yield 'a topic needs a name, such as "orders".'
    elif topic.startswith("@"):
        yield f'"{topic}" starts with "@", which marks flowkit\'s own topics. Choose another name.'
