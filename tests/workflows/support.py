import pytest

# A sandbox has a SQLite ledger of its own, whatever the app's URL.
sandboxed = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


class Bank:
    """A stand-in for a target, which lists what it was asked to do."""

    def __init__(self, app):
        self.done, self.errors, self.gates = [], {}, {}
        self.act = app.action(name="act", max_attempts=1)(self._act)

    async def _act(self, ctx, what: str) -> str:
        if what in self.gates:
            await self.gates[what].wait()
        if error := self.errors.get(what):
            raise error
        self.done.append(what)
        return what

    def step(self, ctx, what, name=None, **naming):
        return self.act.once(ctx.child_key(name or what, **naming)).run(what=what)
