"""Seeded and quick by default. For longer: FUZZ_SCALE=300 FUZZ_SEED=7 scripts/test tests/fuzz"""

import os
from pathlib import Path

import pytest

from tests.fuzz import caps
from tests.fuzz.fuzzer import Fuzzer

SCALE = float(os.environ.get("FUZZ_SCALE", "1"))
SEED = os.environ.get("FUZZ_SEED", "0")


def pytest_collection_modifyitems(items):
    for item in items if SCALE > 1 else ():
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.timeout(120 * SCALE))


@pytest.fixture
def fuzz(request):
    fuzzer = Fuzzer(f"{SEED} {request.node.name}", SCALE)
    with caps.on_time(), caps.on_memory():
        yield fuzzer
    print(f"FUZZ_SEED={SEED}, round {fuzzer.round}, last input: {fuzzer.last!r:.3000}")
