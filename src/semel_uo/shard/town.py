"""The commands that a shard's plugin serves, and what players would see of them."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from semel.link import Bridge, Refusal, Request
from semel_uo.shard.arguments import text, texts, whole
from semel_uo.shard.herds import Herds
from semel_uo.terminal import show

MOST_POSTS = 1_000


class Town:
    def __init__(
        self,
        bridge: Bridge,
        clock: Callable[[], float] = time.monotonic,
        herds: Herds | None = None,
    ) -> None:
        self.writable = True
        self.drops_next_reply = False
        self.cries: dict[str, tuple[str, float]] = {}  # the words, and when they expire
        self.articles: dict[str, str] = {}
        self.herds = herds = herds or Herds()
        self._unanswered_key: str | None = None
        self._bridge = bridge
        self._clock = clock
        for name, act in {
            "broadcast": self._broadcast,
            "towncrier.announce": self._announce,
            "towncrier.post": self._post_lines,
            "towncrier.remove": self._remove_lines,
            "news.post": self._post_article,
            "news.remove": self._remove_article,
            "spawn.create": herds.create,
            "spawn.remove": herds.remove,
            "reply.drop": self._drop_reply,
        }.items():
            bridge.command(name)(partial(self._serve, act))
        bridge.command("look")(self._report)

    def tick(self) -> None:
        now = self._clock()
        for post_id in [post_id for post_id, (_, until) in self.cries.items() if until <= now]:
            show(f"[crier] expired: {self.cries.pop(post_id)[0]}")

    def look(self) -> None:
        show(f"[look] crier posts: {len(self.cries)}, articles: {len(self.articles)}")
        for post_id, (words, _) in self.cries.items():
            show(f"[look] crier {post_id}: {words}")
        for post_id, article in self.articles.items():
            show(f"[look] news {post_id}: {article}")
        self.herds.look()

    def _report(self, request: Request) -> dict[str, Any]:
        ids = texts(request.args, "ids")
        return {
            "writes": self.writable,
            "cries": [ref for ref in ids if ref in self.cries],
            "articles": [ref for ref in ids if ref in self.articles],
            "spawns": self.herds.alive(ids),
        }

    def _serve(self, act: Callable[[dict[str, Any]], None], request: Request) -> None:
        if not self.writable:
            show(f"[shard] refused {request.name}: admin write plane disabled")
            raise Refusal("admin write plane disabled", 403)
        act(request.args)
        request.audit(**({"id": request.args["id"]} if "id" in request.args else {}))
        show(f"[audit] {request.name} by {request.actor or 'an unnamed caller'}")
        if self.drops_next_reply or (request.key and request.key == self._unanswered_key):
            self.drops_next_reply = False
            self._bridge.disconnect()
            show(f"[shard] dropped the reply to {request.name}")

    def _drop_reply(self, args: dict[str, Any]) -> None:
        self._unanswered_key = text(args, "key")

    def _broadcast(self, args: dict[str, Any]) -> None:
        show(f"[broadcast] {text(args, 'text')}")

    def _announce(self, args: dict[str, Any]) -> None:
        show(f"[crier] cries once: {_lines(args)}")

    def _post_lines(self, args: dict[str, Any]) -> None:
        post_id, words = text(args, "id"), _lines(args)
        seconds = whole(args, "seconds", 1, 2**31 - 1)
        _require_room(self.cries, post_id)
        self.cries[post_id] = (words, self._clock() + seconds)
        show(f"[crier] posted for {seconds} s: {words}")

    def _remove_lines(self, args: dict[str, Any]) -> None:
        if cry := self.cries.pop(text(args, "id"), None):
            show(f"[crier] removed: {cry[0]}")

    def _post_article(self, args: dict[str, Any]) -> None:
        post_id, article = text(args, "id"), f"{text(args, 'title')}: {text(args, 'body')}"
        _require_room(self.articles, post_id)
        self.articles[post_id] = article
        show(f"[news] posted: {article}")

    def _remove_article(self, args: dict[str, Any]) -> None:
        if article := self.articles.pop(text(args, "id"), None):
            show(f"[news] removed: {article}")


def _lines(args: dict[str, Any]) -> str:
    return " / ".join(texts(args, "lines"))


def _require_room(posts: dict[str, Any], post_id: str) -> None:
    if post_id not in posts and len(posts) >= MOST_POSTS:
        raise Refusal(f"the limit of {MOST_POSTS:,} posts is up already")
