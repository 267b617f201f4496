async def play(page):
    await page.run()
    # The app is not opened, since it would dial a sidecar. tests/uo does that.
    plan = (
        "{name: raid, phases: [{name: cry, steps: [{action: uo.broadcast, args: {text: Orcs}}]}]}"
    )
    assert not (await page.app.plans.check(plan)).problems
