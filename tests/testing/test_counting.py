"""`effects` may be a request to a mock server, so a crash test must seldom call it."""

import semel
from semel.testing import crash_test


async def counted(rounds_before_the_effect, *, in_the_loop):
    app, sent, counts = semel.App("shop"), [], []

    async def send(number):
        if number == rounds_before_the_effect:
            sent.append(number)

    @app.action
    async def pay(ctx) -> None:
        for number in range(rounds_before_the_effect + in_the_loop):
            await send(number)
        if not in_the_loop:
            await send(rounds_before_the_effect)

    report = await crash_test(pay, effects=lambda: counts.append(1) or len(sent))
    return report, len(counts)


async def test_calls_before_the_effect_are_not_each_counted():
    report, counts = await counted(500, in_the_loop=False)
    assert any("lost reply" in point for point in report.points)
    assert counts < 10 * len(report.points)


async def test_an_effect_late_in_a_loop_is_still_found():
    report, _ = await counted(10, in_the_loop=True)
    lost = [point for point in report.points if "lost reply" in point]
    assert lost and all("send(number)" in point for point in lost)
    assert set(lost) <= set(report.in_doubt)
