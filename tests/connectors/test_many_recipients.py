"""Against aiosmtpd, with a limit on the recipients of one transaction."""

import pytest

import semel
from tests.connectors.support import outcome
from tests.connectors.test_smtp import letter, mailbox, mailing  # noqa: F401
from tests.support.scripted import ends

EVERYONE = [f"r{n}@b.test" for n in range(8)]


@pytest.fixture
def limited(mailbox):  # noqa: F811
    """It takes three at a time. `then` replaces its answers once it has taken a message."""
    usual_rcpt, usual_data = mailbox.handle_RCPT, mailbox.handle_DATA
    mailbox.too_many, mailbox.then = "452 4.5.3 Too many recipients", {}

    async def handle_rcpt(server, session, envelope, address, options):
        if len(envelope.rcpt_tos) == 3:
            return mailbox.too_many
        return await usual_rcpt(server, session, envelope, address, options)

    async def handle_data(server, session, envelope):
        reply = await usual_data(server, session, envelope)
        mailbox.answers |= mailbox.then
        return reply

    mailbox.handle_RCPT, mailbox.handle_DATA = handle_rcpt, handle_data
    mailbox.handler = mailing(mailbox.port, letter(To=", ".join(EVERYONE)))
    return mailbox


def reached(box):
    return [who for envelope in box.received for who in envelope.rcpt_tos]


@pytest.mark.parametrize("words", ["452 Enough", "552 Enough", "550 5.5.3 Over the limit"])
async def test_the_rest_get_it_in_further_transactions(url, limited, words):
    limited.too_many, limited.answers = words, {EVERYONE[4]: "550 No such user"}
    delivery = (await outcome(url, limited.handler)).result
    assert reached(limited) == delivery.accepted == EVERYONE[:4] + EVERYONE[5:]
    assert delivery.refused == limited.answers
    assert len({envelope.content for envelope in limited.received}) == 1


@pytest.mark.parametrize(
    "trouble",
    [
        {"MAIL": "451 Later"},
        {"DATA": "554 No more"},
        {EVERYONE[4]: "cut"},
        dict.fromkeys(EVERYONE, "452 Too many recipients this hour"),
    ],
    ids=["4xx", "5xx", "cut", "rate"],
)
async def test_half_a_mailing_is_in_doubt_and_a_forced_retry_finishes_it(app, limited, trouble):
    limited.then = trouble
    act = app.action(name="act", timeout=60, backoff=0)(limited.handler)
    async with app:
        for _ in range(2):  # the second attempt sends nothing, and still it has not failed
            command = await ends(semel.InDoubt, act)
            assert "sent to 3 of 8" in command.reason
            if len(command.attempts) == 2:
                limited.answers, limited.then = {}, {}
            await app.retry(command.id, force=True, version=command.version)
        assert (await act.once("k").run()).accepted == reached(limited) == EVERYONE


async def test_too_many_from_the_start_is_tried_again_even_as_a_552(url, limited):
    limited.answers = dict.fromkeys(EVERYONE, "552 Too many recipients")
    command = await outcome(url, limited.handler, max_attempts=2)
    assert (command.state, limited.connections, reached(limited)) == ("failed", 2, [])
