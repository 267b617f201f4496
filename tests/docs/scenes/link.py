import contextlib
import io
import os
import threading

import semel
from tests.link.support import TOKEN, Rig
from tests.support.waiting import eventually


async def play(page):
    async with Rig().open() as sidecar:
        os.environ.update(SEMEL_LINK_TOKEN=TOKEN, SEMEL_LINK_URL=sidecar.url)
        page.swap("Bridge()", f"Bridge({sidecar.port})")
        page.give(module=semel.Module("game", api="1.0"))
        await page.run("Link()", "@module.service")
        page.app.include(page.module)

        target = {}
        loop = (page.block("while True"), target)
        with contextlib.redirect_stdout(io.StringIO()) as heard:
            threading.Thread(target=page.execute, args=loop, daemon=True).start()
            await eventually(lambda: "bridge" in target and target["bridge"].connected)
            async with page.app:
                for _ in range(2):
                    await page.say.once("greeting").run("Hail")
        assert heard.getvalue() == "Hail\n"
