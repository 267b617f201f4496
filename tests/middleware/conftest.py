import contextlib

import pytest

import semel
from tests.middleware.serving import Service


@pytest.fixture(params=["asgi", "wsgi"])
def kind(request):
    return request.param


@pytest.fixture
def serve_on(kind):
    """Starts services on a ledger. Each has its own app, as it would in a process of its own."""
    with contextlib.ExitStack() as stack:

        def start(url, lease=15, **options):
            app = semel.App("shop", url=url, lease=lease)
            stack.enter_context(app.open(work=False))
            service = Service(kind, app, **options)
            stack.callback(service.stop)
            return service

        yield start


@pytest.fixture
def serve(serve_on, sqlite_url):
    return lambda **options: serve_on(sqlite_url, **options)


@pytest.fixture
def service(serve):
    return serve()


@pytest.fixture
def on_each_store(serve_on, url):
    return serve_on(url)
