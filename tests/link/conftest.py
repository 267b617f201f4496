import pytest

from semel.link import protocol
from tests.link.support import Rig


@pytest.fixture(autouse=True)
def _patient_pairing(monkeypatch):
    monkeypatch.setattr(protocol, "PAIRING_SECONDS", 100)


@pytest.fixture
async def rig():
    """The sidecar is up, and no bridge has dialled yet."""
    async with Rig().open() as rig:
        yield rig
