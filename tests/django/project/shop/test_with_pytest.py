import pytest

from shop.effects import app, place_order
from shop.models import Order


@pytest.fixture
def semel_app():
    return app


@pytest.fixture(
    params=[pytest.param(t, marks=pytest.mark.django_db(transaction=t)) for t in (False, True)]
)
def database(db):
    pass


@pytest.mark.parametrize("item", ["lamp", "desk"])
def test_with_the_clock(database, semel_clock, item):
    place_order(item, delay="1d")
    semel_clock.advance_sync("1d")
    assert (app.sync.get("ship", "k").result, Order.objects.get().shipped) == (item, 1)


@pytest.mark.parametrize("item", ["lamp", "desk"])
def test_without_it(database, item):
    assert not place_order(item)[1].replayed
    assert [command.state for command in app.sync.list()] == ["pending"]
