import os

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright

from tests.console.browsing import DEPLOYMENTS, Deployment
from tests.console.scene import Shop
from tests.support.servers import require_program

# Emulating one takes about a third of the browser's time.
_WITHOUT_A_GPU = ["--disable-gpu", "--disable-software-rasterizer"]


@pytest_asyncio.fixture(scope="package", loop_scope="package")
async def browser():
    program = require_program("chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=_WITHOUT_A_GPU)
        browser.spare_tab = None
        yield browser
        await browser.close()


@pytest.fixture
def deployment(request):
    """SQLite, unless the variable CONSOLE_DEPLOYMENT or the test's `deployed` names another."""
    name = os.environ.get("CONSOLE_DEPLOYMENT") or getattr(request, "param", "sqlite")
    assert name in DEPLOYMENTS, f"CONSOLE_DEPLOYMENT must be one of {', '.join(DEPLOYMENTS)}"
    store, workers, prefix = DEPLOYMENTS[name]
    return Deployment(Shop(request.getfixturevalue(f"{store}_url")), workers, prefix)
