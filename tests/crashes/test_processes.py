import signal

from tests.crashes.program import shop
from tests.support.scripted import in_doubt


def test_several_processes_create_and_share_one_ledger(stage, url):
    processes = [stage.start("load", url, "plain", "k", "200") for _ in range(3)]
    for process in processes:
        process.stdin.write("go\n")
    first, *others = [stage.heard(process) for process in processes]
    assert others == [first, first]
    assert (first["k1"], first["k7"]) == ("paid-k1", "Failed")
    assert sorted(stage.effects()) == sorted(f"k{n}" for n in range(200) if n % 10 != 7)


async def test_results_replay_after_a_program_exits_straight_after_leaving(stage, url):
    seen = stage.run("exit_at_once", url)
    del seen["open"]
    app, pay = shop(url, stage.statement)
    async with app.open(work=False):
        assert {key: await pay.once(key, wait=0).run() for key in stage.effects()} == seen
    assert len(seen) == len(stage.effects()) == 6


def test_forked_children_submit_and_work_beside_their_parent(stage, url):
    stage.run("fork_while_working", url)
    own = [f"{name}{n}" for name in ("lazy", "own", "parent") for n in range(3)]
    assert sorted(stage.effects()) == sorted(["before", "shared", "after", *own])


async def test_a_forked_child_does_not_keep_its_dead_parent_looking_alive(stage, url):
    assert stage.start("die_and_leave_a_child", url).wait() == -signal.SIGKILL
    app, pay = shop(url, stage.statement)
    async with app:
        assert "died" in (await in_doubt(pay)).reason
    assert stage.effects() == ["k"]
