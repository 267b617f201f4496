import itertools
from types import SimpleNamespace

import pytest
from pydantic import SecretStr

import semel
from semel.kernel import cron
from semel.testing import sandbox
from tests.schedules.support import WEDNESDAY, WEEKDAYS, Payroll, at, on_both_stores


def test_times_are_kept_once_each_across_both_changes_of_the_clocks():
    for zone in ("Europe/London", "America/New_York", "Australia/Lord_Howe"):
        for expression in ("30 1 * * *", "15 2 * * *", "7 30 1 * * *", "*/30 0-3 * * SUN"):
            timing = SimpleNamespace(cron=expression, timezone=zone)
            times = [at("2031-01-01T00:00").timestamp()]
            for _ in range(450):  # each from the last, as a tick finds the next
                times.append(next(cron.fire_times(timing, times[-1])))
            gaps = [later - earlier for earlier, later in itertools.pairwise(times[1:])]
            assert min(gaps) > 0 and times[-1] - times[0] > 365 * 86_400
            if expression.endswith("* * *"):
                assert min(gaps) >= 22 * 3_600 and max(gaps) <= 26 * 3_600
                assert [cron.latest(timing, times[1], t + 4_000) for t in times[1:]] == times[1:]


async def test_the_test_clock_fires_a_workflow_at_its_local_time_with_that_time():
    app, days = semel.App("shop"), []

    @app.action
    async def note(ctx, day: str) -> None:
        days.append((day, ctx.actor, f"{clock.now:%H:%M}"))

    @app.workflow
    async def close(ctx, day: str) -> None:
        await note.once(ctx.child_key("note")).run(day=day)

    async with sandbox(app) as clock:
        clock.jump(at("2131-03-23T12:00"))
        app.schedule(  # on an open app
            close, "0 9 * * *", timezone="Europe/Berlin", args=lambda t: {"day": f"{t:%a %H}"}
        )
        await clock.advance("3d")
    assert days == [
        ("Sat 09", "schedule:close", "08:00"),
        ("Sun 09", "schedule:close", "07:00"),
        ("Mon 09", "schedule:close", "07:00"),
    ]


@on_both_stores
async def test_a_missed_tick_is_on_record_is_heard_of_and_can_be_run_after_all(url, clock):
    payroll = Payroll(url, args={"cents": 5})
    await payroll.work_at(clock, WEDNESDAY)
    (shown,) = await payroll.work_at(clock, "2020-01-01T09:00:02")
    assert (shown["nextFireTime"], shown["missedTicks"]) == ("2020-01-02T09:00:00Z", [])
    (shown,) = await payroll.work_at(clock, "2020-01-06T10:00")
    (missed,), (heard,) = shown["missedTicks"], payroll.heard
    assert (missed["ticks"], missed["cause"], missed["command"]) == (3, "missed", heard.id)
    assert (heard.key, heard.state, heard.code) == (
        "pay@2020-01-06T09:00:00Z",
        "cancelled",
        "missed",
    )
    assert "Missed 3 ticks from 2020-01-02T09:00:00Z" in heard.reason
    assert payroll.paid == ["01-01T09:00"]
    async with payroll.app as app:
        await app.retry(heard.id)
        assert (await app.wait(heard.id)).args["cents"] == 5
    assert payroll.paid == ["01-01T09:00", "01-06T09:00"]


async def test_run_once_makes_up_with_one_command_and_records_the_rest(url, clock):
    payroll = Payroll(url, missed="run_once")
    await payroll.work_at(clock, WEDNESDAY)
    (shown,) = await payroll.work_at(clock, "2020-01-03T18:00")
    assert payroll.paid == ["01-03T09:00"]
    assert [(t["fireTime"][5:10], t["ticks"]) for t in shown["missedTicks"]] == [("01-02", 2)]


@pytest.mark.parametrize(("overlap", "skipped"), [("skip", 2), ("allow", 0)])
async def test_an_unapproved_payout_skips_later_paydays_only_aloud(url, clock, overlap, skipped):
    payroll = Payroll(url, options={"approval": True}, overlap=overlap)
    for moment in (WEDNESDAY, "2020-01-01T09:00:01", "2020-01-02T09:00:01", "2020-01-03T09:00:01"):
        (shown,) = await payroll.work_at(clock, moment)
    assert [command.code for command in payroll.heard] == ["overlap"] * skipped
    assert [tick["cause"] for tick in shown["missedTicks"]] == ["overlap"] * skipped
    assert all("'pay@2020-01-01T09:00:00Z' (held)" in command.reason for command in payroll.heard)
    async with payroll.app as app:
        held = await app.list(state="held")
        assert len(held) == 3 - skipped
        await app.approve(held[0].id)
        await app.drain()
        for command in payroll.heard[:1]:  # a retry does not get past the approval
            assert (await app.retry(command.id)).state == "held"
    (shown,) = await payroll.work_at(clock, "2020-01-06T09:00:01")
    assert len(shown["missedTicks"]) == skipped and payroll.paid == ["01-01T09:00"]


async def test_a_tick_whose_arguments_fail_is_heard_of_and_the_next_one_fires(url, clock):
    payroll = Payroll(url, args=lambda tick: {"cents": 1 // (tick.day - 1)})
    for moment in (WEDNESDAY, "2020-01-01T09:00:01", "2020-01-02T09:00:01"):
        (shown,) = await payroll.work_at(clock, moment)
    (heard,), (missed,) = payroll.heard, shown["missedTicks"]
    assert "ZeroDivisionError" in heard.reason and missed["cause"] == "error"
    assert payroll.paid == ["01-02T09:00"]


async def test_a_clock_that_is_set_back_fires_nothing_again(url, clock):
    payroll = Payroll(url)
    for moment in (WEDNESDAY, "2020-01-01T09:00:01", "2020-01-01T08:59", "2020-01-01T09:00:01"):
        await payroll.work_at(clock, moment)
    assert payroll.paid == ["01-01T09:00"]


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ({"cron": "every day"}, "not a cron expression"),
        ({"cron": "0 0 30 2 *"}, "not a cron expression"),
        ({"cron": 5}, "cron"),
        ({"timezone": "Europe/Berln"}, "Europe/Berlin"),
        ({"overlap": True}, "overlap"),
        ({"missed": "runonce"}, "run_once"),
        ({"grace": 0}, "grace"),
        ({"args": {"cents": "many"}}, "cents"),
        ({"args": {"cent": 1}}, "cent"),
        ({"args": [1]}, "a dict or a function"),
        ({"args": lambda: {"cents": 2}}, "take the tick's time"),
        ({"name": "plan:sale"}, "colon"),
        ({"name": "pay"}, "already declared"),
    ],
)
def test_a_faulty_schedule_is_refused_as_it_is_declared(how, cause):
    payroll = Payroll()
    with pytest.raises(semel.InvalidInput, match=cause):
        payroll.app.schedule(payroll.pay, **{"cron": WEEKDAYS, "name": "other", **how})


async def test_a_secret_argument_reaches_the_handler_and_no_listing():
    app, seen = semel.App("shop"), []

    @app.action
    async def login(ctx, password: SecretStr) -> None:
        seen.append(password.get_secret_value())

    app.schedule(login, "0 * * * *", args={"password": SecretStr("hunter2")})
    async with sandbox(app) as clock:
        await clock.advance("1h")
        assert seen == ["hunter2"] and "hunter2" not in str(await app.schedules())
