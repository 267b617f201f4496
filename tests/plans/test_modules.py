import pytest

import semel
from tests.plans.support import phase, plan, step
from tests.support.waiting import eventually


def crier(heard, api="1.0"):
    module = semel.Module("town", api=api)
    module.budget("cries", default=1)
    module.event("dawn")

    @module.action(name="crier.post", risk="notify", cost={"town.cries": 1})
    def post(ctx, line: str) -> None:
        ctx.track_sync(line, stamp="boot")
        heard.append(line)

    @post.revert
    async def take_down(ctx, resource):
        heard.append(f"not {resource.ref}")

    @post.reconcile
    def gone(ctx, resources):
        return None

    @module.service
    async def listen():
        heard.append("listening")
        yield

    return module, post


async def test_a_module_brings_its_declarations_under_its_name(app):
    heard = []
    module, post = crier(heard)
    with pytest.raises(semel.InvalidInput, match="is in no app"):
        await post.once("k").submit(line="x")
    semel.App("another").include(module)
    app.include(module)
    async with app:
        cry = phase(step("town.crier.post", line="${event.news}"))
        await app.plans.publish(plan(cry, trigger={"event": "town.dawn"}))
        await module.emit("dawn", {"news": "up"}, key="1")
        await eventually(lambda: heard == ["listening", "up", "not up"])
        await post.once("k").run(line="by hand")
        await app.drain()
        (asked,) = await module.reconcile()
        assert (await app.wait(asked.id)).result["in_force"] == 1


def test_a_newer_api_or_a_clash_is_refused_whole():
    app = semel.App("shop")
    with pytest.raises(semel.InvalidInput, match=r"needs the module API 1\.1.*upgrade semel"):
        app.include(crier([], "1.1")[0])
    app.event("town.dawn")
    with pytest.raises(semel.InvalidInput, match=r"both declare the event type 'town\.dawn'"):
        app.include(crier([])[0])
    assert app._registry.public() == {}
    other = semel.App("shop")
    other.include(crier([])[0])
    with pytest.raises(semel.InvalidInput, match="already includes"):
        other.include(semel.Module("town"))


def test_a_name_in_place_of_the_handler_says_what_to_write():
    with pytest.raises(TypeError, match=r"write @module\.action\(name="):
        semel.Module("town").action("cry")


def test_a_revert_refuses_the_options_that_it_cannot_honour():
    show = semel.Module("town").action(name="show")(lambda ctx: None)
    with pytest.raises(TypeError, match=r"revert of town\.show: there is no option 'idempotent'"):
        show.revert(idempotent=False)


def test_an_installed_module_is_found_by_its_entry_point(tmp_path, monkeypatch):
    (tmp_path / "bell_tower.py").write_text("import semel\nmodule = semel.Module('bells')\n")
    (info := tmp_path / "bell_tower-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: bell-tower\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[semel.modules]\nbells = bell_tower:module\n")
    monkeypatch.syspath_prepend(tmp_path)
    app = semel.App("shop")
    with pytest.raises(semel.InvalidInput, match="did you mean 'bells'"):
        app.include("bell")
    assert app.include("bells").name == "bells"
