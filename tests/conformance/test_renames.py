"""A former name, mistyped or used again."""

import pytest

import semel
from tests.support.scripted import scripted


async def run(url, name, key="k", **options):
    """The effects of one start of the program."""
    app = semel.App("shop", url=url)
    pay, target = scripted(app, name=name, **options)
    async with app:
        if key:
            await pay.once(key).run()
            assert (await app.get(pay, key)).action == name
    return target.effects


async def test_a_mistyped_former_name_can_be_corrected(url):
    assert await run(url, "payout") == [1]
    await run(url, "transfer", key=None, renamed_from="payuot")
    assert await run(url, "transfer", renamed_from="payout") == []
    assert await run(url, "transfer", renamed_from="payuot") == []
    assert await run(url, "payout", renamed_from="transfer") == []


async def test_a_correction_that_comes_too_late_is_refused_aloud(url):
    await run(url, "payout")
    await run(url, "transfer", key="new", renamed_from="payuot")
    with pytest.raises(semel.InvalidInput, match="cannot be merged"):
        await run(url, "transfer", renamed_from="payout")


async def test_a_new_action_cannot_take_a_former_name(url):
    await run(url, "payout")
    await run(url, "transfer", renamed_from="payout")
    app = semel.App("shop", url=url)
    (_, renamed), (new, other) = scripted(app, name="transfer"), scripted(app, name="payout")
    with pytest.raises(semel.InvalidInput, match="two names of one renamed action"):
        async with app:
            await new.once("another").run()
    assert renamed.effects == other.effects == []
