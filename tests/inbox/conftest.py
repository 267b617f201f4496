import pytest

from tests.inbox.machines import machines


@pytest.fixture
def sent():
    return []


@pytest.fixture
async def pair(tmp_path, sent):
    urls = {name: f"sqlite:///{tmp_path}/{name}.db" for name in "ab"}
    async with machines(sent, **urls) as group:
        yield group
