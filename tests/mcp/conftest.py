import collections

import pytest

from tests.mcp import bank as bank_module
from tests.support.waiting import eventually


class Bank:
    def __init__(self, folder, url):
        self.folder, self.url, self.app = folder, url, bank_module.make(folder, url)

    @property
    def effects(self):
        file = self.folder / "effects"
        return collections.Counter(file.read_text().splitlines() if file.exists() else ())

    async def has_begun(self, key):
        await eventually(lambda: self.effects[key])

    def release(self, key):
        (self.folder / f"release {key}").touch()


@pytest.fixture
def bank(request, tmp_path):
    """On SQLite, unless the test takes `url`."""
    store = "url" if "url" in request.fixturenames else "sqlite_url"
    return Bank(tmp_path, request.getfixturevalue(store))
