"""A Django site for gunicorn's gevent worker, which uses the middleware and `*_sync` calls."""

import asyncio
import os
import sys
import time

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connection
from django.http import JsonResponse
from django.urls import path

import semel
from semel.web import IdempotencyWSGIMiddleware

PRELOADED = "--preload" in sys.argv
app = semel.App("shop")


def act(what):
    time.sleep(0.01)  # which lets other greenlets in
    with open(os.environ["EFFECTS"], "a") as effects:
        effects.write(f"{what}\n")
    return what


def ask_the_database():
    assert asyncio._get_running_loop() is None
    if PRELOADED:  # Django's own connections do not work if it is imported before gevent's patch
        return 1
    with connection.cursor() as cursor:
        return cursor.execute("SELECT 1").fetchone()[0]


@app.action
def mail(ctx) -> str:
    ask_the_database()
    return act(ctx.key)


VIEWS = {
    "guarded": lambda name: act(name),
    "submit": lambda name: mail.once(name).submit_sync().key,
    "open": lambda name: bool(opened.append(app.open()) or opened[0].__enter__()),
    "run": lambda name: mail.once(name).run_sync(),
    "unrelated": lambda name: ask_the_database(),
}
opened = []
urlpatterns = [
    path("<view>/<name>", lambda request, view, name: JsonResponse(VIEWS[view](name), safe=False))
]
settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["127.0.0.1"],
    DEBUG_PROPAGATE_EXCEPTIONS=True,
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
)
application = IdempotencyWSGIMiddleware(get_wsgi_application(), ledger=app)
