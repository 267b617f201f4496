import html
import json
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from semel.plans.source import Source
from semel.web.console import comments, drafts, fields
from tests.console.scene import SALE, Shop
from tests.console.visiting import buttons, operating, text_of

TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=12)
TRICKY = st.sampled_from(
    ["no", "1e3", "0o7", "null", "1:30", "2026-01-01", "<<", "\x85", " a", "a\n"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT | TRICKY,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=4,
)


@settings(max_examples=60)
@given(VALUES, st.sampled_from(["text", "value", "lines"]))
def test_a_value_comes_back_unchanged_from_its_field_and_from_yaml(value, reading):
    field = fields.plain(("a",), "a", value, reading)
    if field.text:
        assert json.dumps(fields.read(field.reading, field.text)) == json.dumps(value)
    else:  # it is not sent until it is typed into, and must then be read as its kind
        assert value in (None, []) and field.reading == reading and field.placeholder
    draft = {"phases": [{"steps": [{"args": {"a": value}}]}]}
    assert json.dumps(Source(drafts.as_yaml(draft)).data) == json.dumps(draft)


def test_a_step_moves_on_into_the_next_phase():
    draft = {"phases": [{"steps": [{"name": "a"}, {"name": "b"}]}, {}]}
    assert drafts.rearrange(draft, "down", (0, 0)) == (0, 1)
    assert drafts.rearrange(draft, "down", (0, 1)) == (1, 0)
    assert drafts.rearrange(draft, "down", (1, 0)) == (1, 0)
    assert drafts.rearrange(draft, "copy", (1, 0)) == (1, 1)
    assert draft == {"phases": [{"steps": [{"name": "b"}]}, {"steps": [{"name": "a"}, {}]}]}


COMMENTED = """\
# Agreed with legal.
name: sale
phases:
  - name: open
    steps:
      - {action: announce, args: {subject: "We are #1", recipients: 1}}  # first
      - action: announce  # second
        args:
          subject: Deal #2
          recipients: 2
"""


def test_edits_keep_comments_and_tell_of_those_that_they_cannot():
    found = [(c.line, c.text, c.may_be_text) for c in comments.comments_in(COMMENTED)]
    assert found[1:] == [(6, "# first", False), (7, "# second", False), (9, "#2", True)]

    def edit(text, change):
        change(draft := drafts.with_lists(former := Source(text).data))
        edited, lost = comments.rewritten(text, former, draft)
        assert Source(edited).data == draft
        return edited, lost

    def retype(draft):
        drafts.put(draft, ("phases", 0, "steps", 1, "args", "recipients"), 3)

    assert edit(COMMENTED, retype) == (COMMENTED.replace("recipients: 2", "recipients: 3"), [])
    edited, lost = edit(COMMENTED, lambda draft: drafts.rearrange(draft, "up", (0, 1)))
    assert not lost and re.search(r"legal.*announce +# second.*1}} +# first", edited, re.S)
    assert edit(COMMENTED, lambda d: drafts.rearrange(d, "remove", (0, 0)))[1] == ["# first"]
    aliased = "phases: [{steps: [{args: &same {recipients: 1}}, {args: *same}]}]  # alike"
    assert edit(aliased, retype)[1] == ["# alike"]


def test_a_null_value_takes_input_of_its_own_kind():
    schema = {
        "tags": {"type": "array", "items": {"type": "string"}},
        "days": {"type": "array", "items": {"enum": ["a", "b"]}},
        "to": {"properties": {"floor": {"type": "integer"}}},
    }
    form = fields.Arguments({"properties": schema}, {}, ()).fields((), dict.fromkeys(schema))
    assert [(f.label, f.widget, f.reading, f.text) for f in form] == [
        ("tags", "text", "lines", ""),
        ("days", "choices", "value", ""),
        ("to.floor", "line", "value", ""),
    ]


async def test_the_form_follows_the_schema_and_changes_only_what_was_edited(sqlite_url):
    shop = Shop(sqlite_url)
    async with operating(shop.app, work=False) as operator:

        async def edit(status=200, **body):
            response = await operator.post("/console/editor", body)
            assert response.status_code == status, response.text
            return response.text

        await shop.app.plans.publish(SALE)
        page = await operator.page("editor?plan=friday-sale")
        source = html.unescape(re.search(r'data-source="([^"]+)"', page)[1])
        (untouched,) = buttons(await edit(source=source, plan="friday-sale", version=1), "publish")
        assert (await operator.press(untouched, "a")).json()["stateVersion"] == 1

        step = ["phases", 1, "steps", 0]
        changes = [
            [[*step, "action"], "value", '"book_courier"'],
            [[*step, "args", "to", "street"], "text", "12"],
            [[*step, "args", "to", "floor"], "value", str(2**60 + 1)],
            [[*step, "args", "tags"], "lines", "fragile\n\nheavy"],
            [["schedule", "cron"], "text", ""],
            [["schedule", "timezone"], "text", ""],
        ]
        page = await edit(source=source, changes=changes, plan="friday-sale", version=1)
        assert "to.street required" in text_of(page) and "express false Yes No" in text_of(page)
        plan = Source(buttons(page, "publish")[0][1]["source"]).data
        assert "schedule" not in plan and plan["phases"][0] == Source(SALE).data["phases"][0]
        assert plan["phases"][1]["steps"][0]["args"] == {
            "to": {"street": "12", "floor": 2**60 + 1},
            "tags": ["fragile", "heavy"],
        }

        page = await edit(source=source, changes=[[[*step, "action"], "value", '"send_receipt"']])
        assert "A secret cannot stand in a plan" in page and not buttons(page, "publish")
        assert "Phase 2, step 1 send_receipt: to: Field required" in text_of(page)

        for text in ("phases: 3", "{", "phases: [{steps: [{args: 1}]}]", "trigger: [1]"):
            assert "The form cannot show this plan" in await edit(source=text)
        for text in (
            "",
            " \n# soon",
            "phases: [{steps: }]",
            "a: 1",
            "{name: [], phases: [{name: {}, steps: [{action: {}, name: 1}]}]}",
        ):
            assert "data-source" in await edit(source=text)
        for wrong in (
            {"source": "[]", "move": "add-phase"},
            {"source": "phases: 1", "move": "add-phase"},
            {"source": source, "move": "remove", "at": [0, 9]},
            {"source": source, "changes": [[["phases"], "value", "1"]]},
            {"source": source, "changes": [[["phases", 7, "name"], "text", "a"]]},
            {"changes": [[["trigger", "where"], "value", "[" * 400 + "]" * 400]]},
        ):
            await edit(400, **wrong)
