"""Callers, who repeat their keys until they are answered, from whichever process is up."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

import semel
from semel.loops import in_thread
from simulation.node import Node
from simulation.program import action_named
from simulation.scenario import EVENT, PLAN, Job
from simulation.witness import Row

if TYPE_CHECKING:
    from simulation.world import World

Work = Callable[[Node], Coroutine[Any, Any, object]]
_STATE_BY_ERROR = {semel.Failed: "failed", semel.Cancelled: "cancelled", semel.InDoubt: "in_doubt"}


class People:
    def __init__(self, world: World) -> None:
        self.waiting: list[str] = []
        self._world = world
        self._chance = world.chance
        self._jobs = {(job.action, job.key): job for job in world.scenario.jobs}

    def options_of(self, row: Row) -> dict[str, Any]:
        job = self._jobs.get((row.action, row.key))
        return job.options if job else {}

    def arrive(self) -> None:
        for job in self._world.scenario.jobs:
            self._call_in(job.at, job)
        if self._world.scenario.plan:
            self.insist("publishing", self._publish)

    def repeat_every_key(self) -> None:
        for key, job in self._jobs.items():
            args = json.loads(self._world.witness.by_key[key].args)
            self._call_in(0, dataclasses.replace(job, args=args, method="run"))

    def insist(self, name: str, work: Work, seconds: float = 0.0) -> None:
        """Run it on some open process, and again on another until it has been answered."""
        world = self._world

        def again() -> None:
            world.scheduler.after(self._chance.uniform(0.01, 0.2), start)

        def start() -> None:
            if (node := world.open_node()) is None:
                return again()
            node.on_death.append(again)
            node.spawn(lambda: run(node))

        async def run(node: Node) -> None:
            try:
                await work(node)
                self.waiting.remove(name)
            except (semel.Unavailable, semel.ShuttingDown):
                again()
            node.on_death.remove(again)

        self.waiting.append(name)
        world.scheduler.after(seconds, start)

    def _call_in(self, seconds: float, job: Job) -> None:
        self.insist(f"{job.action} {job.key!r}", lambda node: self._call(node, job), seconds)

    async def _call(self, node: Node, job: Job) -> None:
        world, judge = self._world, self._world.judge
        story = world.story(job.action, job.key)
        since = len(story.states)
        world.note(f"{job.method} {story} {job.args}", node.process)
        try:
            answer = await self._send(node, job)
        except semel.KeyConflict as error:
            answer = error
        except (semel.Failed, semel.Cancelled, semel.InDoubt, semel.StillRunning) as error:
            answer = error
            judge.told_accepted(story, error.command)
            if type(error) in _STATE_BY_ERROR:
                judge.told_state(story, _STATE_BY_ERROR[type(error)], since)
        world.note(f"{story} is answered: {answer!r}", node.process)
        world.counts["answers"] += 1
        if isinstance(answer, str):
            judge.told_result(story, answer)
        elif isinstance(answer, semel.Command):
            judge.told_accepted(story, answer)
        judge.told_of_arguments(story, job.args, conflict=isinstance(answer, semel.KeyConflict))

    async def _send(self, node: Node, job: Job) -> Any:
        if job.method == "submit_many":
            options = {name: value for name, value in job.options.items() if name != "wait"}
            return (await node.app.submit_many(job.action, [(job.key, job.args)], **options))[0]
        call = action_named(node.app, job.action).once(job.key, **job.options)
        if job.method == "run_sync":
            return await in_thread(node.process, lambda: call.run_sync(**job.args))
        return await getattr(call, job.method)(**job.args)

    async def _publish(self, node: Node) -> None:
        scenario = self._world.scenario
        await node.app.plans.publish(scenario.plan)
        for number in range(scenario.runs):
            key = f"r{number}"
            for _ in range(self._chance.choice((1, 2))):
                moment = self._chance.uniform(0, scenario.storm_seconds / 2)
                self.insist(f"run {key}", lambda node, key=key: self._start(node, key), moment)
            moment = self._chance.uniform(0, scenario.storm_seconds)
            self.insist(f"event {key}", lambda node, key=key: node.app.emit(EVENT, key=key), moment)

    async def _start(self, node: Node, key: str) -> None:
        amounts = {"small": 1, "large": 4}
        if key == "r1":
            await node.app.emit("opening", amounts, key=key)
            return
        run = await node.app.plans.start(PLAN, key=key, event=amounts)
        self._world.plan_auditor.told_run(key, run["id"])
