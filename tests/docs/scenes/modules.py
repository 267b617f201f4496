from pathlib import Path

import semel


async def play(page):
    await page.run("semel.Module(")
    Path("town-1.dist-info").mkdir()  # as if the page's module were installed
    Path("town-1.dist-info/METADATA").write_text("Name: town\n")
    Path("town-1.dist-info/entry_points.txt").write_text("[semel.modules]\ntown = manual:module\n")

    page.give(app=semel.App("other"))
    await page.run("app.include(module)")
    page.give(app=semel.App("site"))
    await page.run('app.include("town")')
    async with page.app:
        await page.cry.once("dawn").run("market", "Hear ye")
        assert "harbour" in str(await page.app.plans.options("town.squares"))
        assert (await page.app.get("town.crier.cry", "dawn")).state == "succeeded"
