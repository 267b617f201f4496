"""Whether the model has seen an outcome, and the user has spoken since."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any


def seen_before_user(
    messages: Sequence[Any], is_users: Callable[[Any], bool], text_of: Callable[[Any], str] = repr
) -> Callable[[str], bool]:
    """Tells whether a receipt stands in a message before the user's latest."""

    def has_seen(receipt: str) -> bool:
        latest = next((n for n in reversed(range(len(messages))) if is_users(messages[n])), 0)
        return any(receipt in text_of(message) for message in messages[:latest])

    return has_seen


def _member(message: Any, name: str) -> Any:
    return message.get(name) if isinstance(message, Mapping) else getattr(message, name, None)


def _is_users(message: Any) -> bool:
    """Some providers send a tool's result under the user's role, and the user said none of it."""
    parts = _member(message, "content") or _member(message, "parts")
    has_results = isinstance(parts, list) and any(
        _member(part, "type") == "tool_result"
        or any(
            _member(part, name) for name in ("toolResult", "function_response", "functionResponse")
        )
        for part in parts
    )
    return _member(message, "role") == "user" and not has_results


def seen_in_messages(messages: Sequence[Any]) -> Callable[[str], bool]:
    """For messages that have a `role`, as the providers' own APIs take them."""
    return seen_before_user(messages, _is_users)
