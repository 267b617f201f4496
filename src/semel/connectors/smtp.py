"""A mail server. Until the final dot is sent, it has taken nothing."""

from __future__ import annotations

import asyncio
import copy
import itertools
import re
import ssl
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from email.headerregistry import AddressHeader
from email.message import Message
from email.policy import default as default_policy
from email.utils import formatdate
from typing import TYPE_CHECKING, Any, Literal, Self, cast

import aiosmtplib
from aiosmtplib.email import extract_recipients, extract_sender, flatten_message, parse_address

from semel.connectors.call import Call, cause_of
from semel.core.errors import InvalidInput, ShuttingDown, Unavailable
from semel.core.limits import checked_count

if TYPE_CHECKING:
    from semel.runtime.context import Context

Encryption = Literal["tls", "starttls", "offered", "none"]
_STARTTLS = {"tls": False, "starttls": True, "offered": None, "none": False}
_IMPLICIT_TLS_PORT = 465
_NOTED_REFUSALS = 100
_ANSWER_CHARS = 200
_DRAIN_POLL_SECONDS = 0.005


@dataclass(frozen=True)
class Delivery:
    """`refused` gives the server's answer for each recipient who will not get the message."""

    message_id: str
    accepted: list[str]
    refused: dict[str, str]


@dataclass(frozen=True)
class _Letter:
    message: Message
    sender: str
    recipients: list[str]


class Smtp:
    """Sends each message on a connection of its own."""

    def __init__(
        self,
        host: str,
        port: int = 587,
        *,
        username: str | None = None,
        password: str | None = None,
        encryption: Encryption | None = None,
        tls: ssl.SSLContext | None = None,
        local_hostname: str | None = None,
    ) -> None:
        if not isinstance(host, str) or not re.fullmatch(r"[^\s/@]+", host):
            raise InvalidInput("Smtp: host must be a name or an address, such as mail.example.com")
        if (username is None) != (password is None):
            raise InvalidInput("Smtp: give both username and password, or neither")
        if encryption is None:  # a password never travels in the clear unless the user says so
            usual: Encryption = "offered" if password is None else "starttls"
            encryption = "tls" if port == _IMPLICIT_TLS_PORT else usual
        if encryption not in _STARTTLS:
            raise InvalidInput(f"Smtp: encryption must be one of {', '.join(_STARTTLS)}")
        self._target = f"SMTP {host}:{checked_count(port, 'Smtp: port', 65_535)}"
        self._password = password
        self._new_client: Callable[[], aiosmtplib.SMTP] = lambda: aiosmtplib.SMTP(
            hostname=host,
            port=port,
            username=username,
            password=password,
            local_hostname=local_hostname,
            timeout=None,
            use_tls=encryption == "tls",
            start_tls=_STARTTLS[encryption],
            tls_context=tls,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        """No connection outlives its message."""

    async def send(
        self,
        ctx: Context,
        message: Message,
        *,
        sender: str | None = None,
        recipients: str | Sequence[str] | None = None,
    ) -> Delivery:
        """Send to the message's To, Cc and Bcc, unless `recipients` names others."""
        call = Call(ctx, self._target, True, [self._password])
        client, dotted = None, False
        try:
            letter, client = _addressed(message, sender, recipients, ctx.token), self._new_client()
            async with asyncio.timeout(call.seconds):
                await client.connect()
                text = await _begin(client, letter)
                delivery = await _name_recipients(client, letter)
                await _note_refusals(ctx, delivery)
                await _send_text(client, text)
                dotted = True
                reply = await client.execute_command(b".")
        except Exception as error:
            if dotted:
                raise call.unknown(f"no answer after the final dot: {cause_of(error)}") from None
            raise _not_sent(call, error) from None
        finally:
            if client is not None:
                _hang_up(client, politely=dotted)
        if 200 <= reply.code < 300:
            return delivery
        if 400 <= reply.code < 600:
            raise _not_sent(call, aiosmtplib.SMTPDataError(reply.code, reply.message))
        raise call.unknown(f"a strange answer to the final dot: {reply}", passing=False)


def _addressed(
    message: Message, sender: str | None, recipients: str | Sequence[str] | None, token: str
) -> _Letter:
    if not isinstance(message, Message):
        raise InvalidInput(f"the message must be an EmailMessage, not {type(message).__name__}")
    sender = extract_sender(message) if sender is None else sender
    if recipients is None:
        for name in ("To", "Cc", "Bcc"):
            for header in message.get_all(name, []):
                _whole(header if isinstance(header, AddressHeader) else str(header), name)
        named = extract_recipients(message)
    else:
        texts = [recipients] if isinstance(recipients, str) else recipients
        named = [one.addr_spec for text in texts for one in _whole(text, "recipients").addresses]
    if sender is None or not named:
        raise InvalidInput("the message needs a From, and a To, Cc or Bcc")
    sender, message = parse_address(sender), copy.deepcopy(message)
    if "Message-ID" not in message:
        domain = sender.partition("@")[2].encode("idna").decode() or "semel.invalid"
        message["Message-ID"] = f"<{token}@{domain}>"
    if "Date" not in message:
        message["Date"] = formatdate(usegmt=True)
    return _Letter(message, sender, list(dict.fromkeys(map(parse_address, named))))


def _whole(text: str | AddressHeader, what: str) -> AddressHeader:
    """The parser skips what it cannot read, and so would lose a recipient without a word."""
    header: Any = text
    if not isinstance(text, AddressHeader):
        header = default_policy.header_factory("To", re.sub(r"\r?\n(?=[ \t])", "", text))
    if any("invalid address" in str(defect) for defect in header.defects):
        raise InvalidInput(f"{what} cannot be read as addresses with commas between them")
    return cast(AddressHeader, header)


async def _begin(client: aiosmtplib.SMTP, letter: _Letter) -> bytes:
    """Name the sender, and give the message in a form that this server takes."""
    if client.is_ehlo_or_helo_needed:
        try:
            await client.ehlo()
        except aiosmtplib.SMTPHeloError:
            await client.helo()
    utf8 = not all(address.isascii() for address in [letter.sender, *letter.recipients])
    if utf8 and not client.supports_extension("smtputf8"):
        raise InvalidInput("an address is not ASCII, and the server lacks SMTPUTF8")
    eight_bit = client.supports_extension("8bitmime")
    text = flatten_message(letter.message, utf8=utf8, cte_type="8bit" if eight_bit else "7bit")
    options = ["SMTPUTF8"] * utf8 + ["BODY=8BITMIME"] * eight_bit
    if client.supports_extension("size"):
        options.append(f"SIZE={len(text)}")
    await client.mail(letter.sender, options=options, encoding="utf-8")
    return text


async def _name_recipients(client: aiosmtplib.SMTP, letter: _Letter) -> Delivery:
    refusals = {}
    for recipient in letter.recipients:
        try:
            await client.rcpt(recipient, encoding="utf-8")
        except aiosmtplib.SMTPRecipientRefused as refusal:
            refusals[recipient] = refusal
    refused = {who: f"{r.code} {r.message}"[:_ANSWER_CHARS] for who, r in refusals.items()}
    accepted = [recipient for recipient in letter.recipients if recipient not in refused]
    if not accepted:
        # The lowest code, so that one "try later" among them is enough to try later.
        code = min(refusal.code for refusal in refusals.values())
        answers = "; ".join(f"{who}: {answer}" for who, answer in refused.items())
        raise aiosmtplib.SMTPResponseException(code, f"every recipient was refused: {answers}")
    return Delivery(str(letter.message["Message-ID"]), accepted, refused)


async def _note_refusals(ctx: Context, delivery: Delivery) -> None:
    """Operators see them even if the handler drops the `Delivery`, or the command is in doubt."""
    if delivery.refused or "refused_recipients" in ctx.notes:
        first = itertools.islice(delivery.refused.items(), _NOTED_REFUSALS)
        await ctx.note(refused_recipients=dict(first))


async def _send_text(client: aiosmtplib.SMTP, text: bytes) -> None:
    """All but the final dot. The library's `data()` would not tell on which side of it it broke."""
    reply = await client.execute_command(b"DATA")
    if reply.code != aiosmtplib.SMTPStatus.start_input:
        raise aiosmtplib.SMTPDataError(reply.code, reply.message)
    if client.is_connected:
        lines = (b"." + line if line.startswith(b".") else line for line in text.splitlines())
        _writing(client).write(b"\r\n".join(lines) + b"\r\n")
    while client.is_connected and _writing(client).get_write_buffer_size():
        await asyncio.sleep(_DRAIN_POLL_SECONDS)
    if not client.is_connected:
        raise ConnectionError("the connection was cut before the final dot")


def _writing(client: aiosmtplib.SMTP) -> asyncio.WriteTransport:
    return cast(asyncio.WriteTransport, client.transport)


def _hang_up(client: aiosmtplib.SMTP, *, politely: bool) -> None:
    """Waits for nothing: a slow goodbye must not put a delivered message in doubt."""
    if client.is_connected:
        transport = _writing(client)
        if politely and not transport.get_write_buffer_size():
            transport.write(b"QUIT\r\n")
        else:
            transport.abort()
    client.close()


def _not_sent(call: Call, error: Exception) -> Exception:
    if isinstance(error, aiosmtplib.SMTPResponseException):
        why = f"not sent: {error.code} {error.message}"
        return call.refused(why, error.code) if error.code >= 500 else call.retry(why)
    why = f"not sent: {cause_of(error)}"
    passing = isinstance(error, OSError | Unavailable | ShuttingDown)
    return call.retry(why) if passing else call.refused(why)
