import jsonschema
import pytest
from ruamel.yaml import YAML

import semel
from semel.plans.model import Plan
from semel.plans.report import problem_lines
from tests.plans.support import Shop, phase, plan, step

FAULTY = """\
name: sale
schedule: {cron: "0 20 * * FRI", timezone: Europe/Londn}
budgets: {emails: 1, email: 3}
phases:
  - name: open
    steps:
      - action: baner
      - action: banner
        args: {text: 7, page: baskit}
        on_falure: abort
      - action: mail
        args: {text: "${steps.later}", copys: 1}
      - {action: mail, name: later, args: {text: hello, copies: 2}}
      - {action: coupon, args: {pin: "1234"}}
    until: {event: sold_out, where: {iten: lamp}, timeout: soon}
"""


@pytest.fixture
def closed(sqlite_url):
    return Shop(sqlite_url)


async def test_every_problem_is_reported_at_once_with_its_line(closed, tmp_path):
    report = await closed.plans.check(FAULTY, file="sale.yaml")
    expected = [
        (2, "did you mean 'Europe/London'"),
        (3, "no budget 'email'; did you mean 'emails'"),
        (3, "ask for 2 emails, and the cap is 1"),
        (7, "did you mean 'banner'"),
        (9, "text: Input should be a valid string"),
        (9, "did you mean 'basket'"),
        (10, "did you mean 'on_failure'"),
        (12, "no earlier value 'steps.later'"),
        (12, "did you mean 'copies'"),
        (14, "pin is a secret"),
        (15, "timeout: it must be seconds"),
        (15, "did you mean 'item'"),
    ]
    lines = problem_lines(report)
    for number, words in expected:
        assert any(line.startswith(f"sale.yaml:{number}: ") and words in line for line in lines)
    assert len(lines) == len(expected)
    assert (closed.sent, closed.up, list(tmp_path.iterdir())) == ([], set(), [])


async def test_two_against_a_cap_of_one_is_refused_and_passes_at_two(closed):
    twice = phase(step("mail", text="a"), step("mail", text="b"))
    async with closed.app.open(work=False):
        with pytest.raises(semel.InvalidInput, match="ask for 2 emails, and the cap is 1"):
            await closed.plans.publish(plan(twice, budgets={"emails": 1}))
        with pytest.raises(semel.InvalidInput, match="destructive"):
            await closed.plans.publish(plan(phase(step("wipe"))))
        assert await closed.plans.list() == []
        for _ in range(2):
            assert (await closed.plans.publish(plan(twice, budgets={"emails": 2})))["version"] == 1


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "a plan is a mapping"),
        ("name: [", "not YAML"),
        ("name: a\n---\nname: b", "not YAML"),
        ("name: a\nname: b", "given twice"),
        ("name: !!python/name:os.getcwd ''", "tag"),
        ("name: .nan", "JSON can hold"),
        ('name: "\\0"', "NUL"),
        ("name: &a [*a]", "nested deeper"),
        ("name: " + "[" * 40 + "]" * 40, "nested deeper"),
        (BOMB, "50,000 values"),
        ("#" * 300_000, "262,144 bytes"),
        ("{name: a, phases: [3, {steps: [4]}], schedule: 5, budgets: 6}", "mapping"),
        (plan(phase(until={"after": 1, "event": "sold_out"})), "either after or event"),
        (plan(phase(), phase()), "already called"),
        (plan(phase(), schedule={"cron": "often"}), "not a cron expression"),
        (plan(phase(step("mail", text="${event.item}"))), "no earlier value 'event'"),
        (plan(phase(*[step("wipe")] * 501)), "limit of 500"),
    ],
    ids=lambda value: value[:20].encode("unicode_escape").decode(),
)
async def test_a_bad_file_gets_a_message(closed, text, words):
    report = await closed.plans.check(text)
    assert report._plan is None and words in "\n".join(problem_lines(report))


async def test_aliases_merges_and_dates_read_as_people_mean_them(closed):
    text = """
    name: sale
    phases:
      - name: main
        steps:
          - &first {action: mail, args: {text: 2030-01-01}}
          - {<<: *first, on_failure: abort}
        until: {after: 10m}
    """
    checked = (await closed.plans.check(text))._plan
    assert [step.args for step in checked.phases[0].steps] == [{"text": "2030-01-01"}] * 2
    jsonschema.validate(YAML(typ="safe").load(text), Plan.model_json_schema())


async def test_options_are_limited_and_outlast_their_target(url):
    shop = Shop(url)
    async with shop.app.open(work=False):
        shop.pages = lambda: map(str, range(2_000))
        assert len(await shop.plans.options("pages")) == 2_000
        shop.pages = lambda: map(str, range(2_001))
        with pytest.raises(semel.InvalidInput, match="limit of 2,000"):
            await shop.plans.options("pages")
        shop.pages = lambda: 1 / 0
        assert (await shop.plans.check(plan(phase(step("banner", text="a", page="7")))))._plan
