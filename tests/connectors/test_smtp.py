"""Against aiosmtpd."""

import asyncio
import email
import email.policy
from email.message import EmailMessage

import pytest
from aiosmtpd.smtp import SMTP

import semel
from semel.connectors import Delivery, Smtp
from tests.connectors.support import hurry


class Mailbox:
    """`answers` maps a step or a recipient to a reply, "cut" or "stall"."""

    def __init__(self):
        self.answers = {}
        self.received = []
        self.connections = 0

    async def act(self, server, step):
        answer = self.answers.get(step, "250 OK")
        if answer == "cut":
            server.transport.abort()
        if answer in ("cut", "stall"):
            await asyncio.Future()
        return answer

    async def handle_MAIL(self, server, session, envelope, address, options):
        envelope.mail_from = address
        return await self.act(server, "MAIL")

    async def handle_RCPT(self, server, session, envelope, address, options):
        answer = await self.act(server, address)
        if answer.startswith("250"):
            envelope.rcpt_tos.append(address)
        return answer

    async def handle_DATA(self, server, session, envelope):
        self.received.append(envelope)
        return await self.act(server, "dot")


class Server(SMTP):
    async def smtp_DATA(self, arg):
        mailbox = self.event_handler
        if "text" in mailbox.answers:
            await self.push("354 Go on")
            await self._reader.readline()
            await mailbox.act(self, "text")
        if "DATA" in mailbox.answers:
            return await self.push(await mailbox.act(self, "DATA"))
        return await super().smtp_DATA(arg)


@pytest.fixture
async def mailbox():
    box = Mailbox()

    def connected():
        box.connections += 1
        return Server(box, hostname="mail.test", enable_SMTPUTF8=True)

    server = await asyncio.get_running_loop().create_server(connected, "127.0.0.1", 0)
    box.port = server.sockets[0].getsockname()[1]
    yield box
    server.close()


def letter(text="Hello", **headers):
    message = EmailMessage()
    for name, value in {"From": "Shop <shop@a.test>", "To": "ann@b.test", **headers}.items():
        message[name] = value
    message.set_content(text)
    return message


def mailing(port, message=None, *, seconds=None, **options):
    async def handler(ctx) -> Delivery:
        async with Smtp("127.0.0.1", port, local_hostname="a.test", **options) as smtp:
            ctx = hurry(ctx, seconds) if seconds else ctx
            return await smtp.send(ctx, letter() if message is None else message)

    return handler


async def test_a_message_arrives_whole_with_an_id_from_the_token(run, mailbox):
    text = "Grüße\n.\n.. dots\nQUIT\n"
    message = letter(text, Cc="zoë@b.test, ann@b.test", Bcc="cy@b.test")
    command = await run(mailing(mailbox.port, message))
    [envelope] = mailbox.received
    arrived = email.message_from_bytes(envelope.content, policy=email.policy.default)
    assert arrived["Message-ID"] == command.result.message_id == f"<{command.token}@a.test>"
    assert arrived.get_content().replace("\r\n", "\n") == text
    assert envelope.rcpt_tos == ["ann@b.test", "zoë@b.test", "cy@b.test"]
    assert "Bcc" not in arrived
    assert "Message-ID" not in message


async def test_partly_refused_recipients_are_reported_and_nobody_gets_it_twice(run, mailbox):
    mailbox.answers = {"bo@b.test": "550 No such user", "cy@b.test": "452 Mailbox full"}
    command = await run(mailing(mailbox.port, letter(Cc="bo@b.test, cy@b.test")))
    assert (command.result.accepted, command.result.refused) == (["ann@b.test"], mailbox.answers)
    assert [envelope.rcpt_tos for envelope in mailbox.received] == [["ann@b.test"]]
    assert "550 No such user" in str(command.history)


@pytest.mark.parametrize("step", ["MAIL", "ann@b.test", "DATA", "dot"])
@pytest.mark.parametrize(("answer", "tries"), [("451 Greylisted", 2), ("554 Not wanted", 1)])
async def test_a_refusal_at_any_step_is_nothing(run, mailbox, step, answer, tries):
    mailbox.answers = {step: answer}
    command = await run(mailing(mailbox.port), max_attempts=2)
    assert (command.state, mailbox.connections) == ("failed", tries)
    assert answer in command.reason


@pytest.mark.parametrize("step", ["MAIL", "ann@b.test", "DATA"])
@pytest.mark.parametrize(("trouble", "seconds"), [("cut", None), ("stall", 0.3)])
async def test_a_break_before_the_text_is_nothing(run, mailbox, step, trouble, seconds):
    mailbox.answers = {step: trouble}
    command = await run(mailing(mailbox.port, seconds=seconds), max_attempts=2)
    assert (command.state, len(command.attempts), mailbox.received) == ("failed", 2, [])


async def test_a_break_within_the_text_is_nothing(run, mailbox):
    mailbox.answers = {"text": "cut"}
    message = letter()
    message.set_payload(("x" * 900 + "\n") * 15_000)  # more than the sockets' buffers hold
    command = await run(mailing(mailbox.port, message), max_attempts=1)
    assert (command.state, mailbox.received) == ("failed", [])


@pytest.mark.parametrize(
    ("trouble", "seconds"), [("cut", None), ("stall", 2), ("what?", None), ("354 More", None)]
)
async def test_a_break_after_the_final_dot_is_unknown(run, mailbox, trouble, seconds):
    mailbox.answers = {"dot": trouble}
    command = await run(mailing(mailbox.port, seconds=seconds), retry_on=OSError)
    assert (command.state, len(mailbox.received)) == ("in_doubt", 1)
    assert "final dot" in command.reason


async def test_no_server_is_nothing(run, closed_port):
    command = await run(mailing(closed_port), max_attempts=2)
    assert (command.state, len(command.attempts)) == ("failed", 2)


async def test_a_password_is_not_sent_in_the_clear(run, mailbox):
    command = await run(mailing(mailbox.port, username="shop", password="hush"))
    assert (command.state, mailbox.received) == ("failed", [])
    assert "STARTTLS" in command.reason


@pytest.mark.parametrize("message", [EmailMessage(), "Subject: hi"], ids=["empty", "text"])
async def test_a_message_that_cannot_be_addressed_is_refused(run, mailbox, message):
    command = await run(mailing(mailbox.port, message))
    assert (command.state, len(command.attempts), mailbox.connections) == ("failed", 1, 0)


@pytest.mark.parametrize(
    "options", [{"host": "smtp://a"}, {"port": 0}, {"username": "a"}, {"encryption": "ssl"}]
)
def test_bad_settings_are_refused_at_once(options):
    with pytest.raises(semel.InvalidInput, match=next(iter(options))):
        Smtp(**{"host": "a.test", **options})
