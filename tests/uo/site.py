"""An app with the module, and the stand-in's own parts behind a real sidecar and bridge."""

import json
import time

from semel_uo.shard.champion import Champion
from semel_uo.shard.prompt import obey
from semel_uo.shard.town import Town
from tests.support.waiting import eventually

KILLED = "uo.champ.boss.killed"


class Site:
    def __init__(self, rig, app, atlas, capsys):
        self.rig, self.app, self.skipped_seconds = rig, app, 0
        self.town = Town(rig.bridge, lambda: time.monotonic() + self.skipped_seconds)
        self.champion = Champion(rig.bridge, atlas)
        self._capsys, self._printed = capsys, []

    def type(self, *lines):
        for line in lines:
            obey(line, self.rig.bridge, self.town, self.champion)

    @property
    def output(self):
        self._printed += self._capsys.readouterr().out.splitlines()
        return self._printed

    def printed(self, tag):
        return [line.partition(" ")[2] for line in self.output if line.startswith(f"[{tag}]")]

    async def publish(self, *steps, until=None, **fields):
        phase = {"name": "only", "steps": [{"action": name, "args": a} for name, a in steps]}
        phase |= {"until": until} if until else {}
        await self.app.plans.publish(json.dumps({"name": "fair", "phases": [phase], **fields}))

    async def run_reaches(self, run, teardown="done"):
        async def there():
            found = await self.app.plans.run(run["id"])
            return found["teardown"] == teardown and found

        return await eventually(there)

    async def kills(self, count):
        async def recorded():
            found = await self.app.list(action=f"semel.event.{KILLED}")
            return len(found) >= count and [c.args for c in sorted(found, key=lambda c: c.key)]

        return await eventually(recorded)
