import pytest

from tests.operations.conftest import cli  # noqa: F401
from tests.undo.shop import Shop


@pytest.fixture
def shop(app):
    return Shop(app)
