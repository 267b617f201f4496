"""A mail server. Until the final dot is sent, it has taken nothing."""

from __future__ import annotations

import asyncio
import copy
import hashlib
import itertools
import re
import ssl
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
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
from semel.core.options import checks_options
from semel.core.signals import Unknown

if TYPE_CHECKING:
    from semel.kernel import Context

Encryption = Literal["tls", "starttls", "offered", "none"]
_STARTTLS = {"tls": False, "starttls": True, "offered": None, "none": False}
_IMPLICIT_TLS_PORT = 465
_NOTED_REFUSALS = 100
_ANSWER_CHARS = 200
_DRAIN_POLL_SECONDS = 0.005
_PROGRESS_NOTE = "mailed"
_TOO_MANY = re.compile(r"\b[45]\.5\.3\b|too many recipients", re.IGNORECASE)
_ONE_MAILBOX = re.compile(r"\b[45]\.2\.2\b|mailbox|quota", re.IGNORECASE)


@dataclass(frozen=True)
class Delivery:
    """`refused` gives the server's answer for each recipient who will not get the message."""

    message_id: str
    accepted: list[str]
    refused: dict[str, str]


@dataclass(frozen=True)
class _Envelope:
    message: Message
    sender: str
    recipients: list[str]


@dataclass
class _Mailing:
    """How far a message has got, over as many transactions as the server demands."""

    envelope: _Envelope
    sent: set[str]
    waiting: deque[str]
    refused: dict[str, str] = field(default_factory=dict)
    dotted: bool = False  # the present transaction's final dot has been sent

    @classmethod
    def resumed(cls, envelope: _Envelope, notes: dict[str, Any]) -> _Mailing:
        """A mailing that skips the recipients whom an earlier attempt is known to have reached."""
        everyone, sent = envelope.recipients, set()
        if (noted := notes.get(_PROGRESS_NOTE)) is not None:
            if noted["list"] != _digest(everyone):
                raise Unknown(
                    f"Not sent: an earlier attempt reached {noted['count']:,} recipients, "
                    "and the list has changed since."
                )
            marks = f"{int(noted['reached'], 16):0{len(everyone)}b}"
            sent = {who for who, mark in zip(everyone, marks, strict=True) if mark == "1"}
        return cls(envelope, sent, deque(who for who in everyone if who not in sent))

    def progress(self) -> dict[str, Any]:
        """One bit for each recipient, as their addresses might not fit in the notes."""
        everyone = self.envelope.recipients
        marks = int("".join("01"[who in self.sent] for who in everyone), 2)
        return {"count": len(self.sent), "list": _digest(everyone), "reached": f"{marks:x}"}

    def delivery(self) -> Delivery:
        accepted = [who for who in self.envelope.recipients if who in self.sent]
        return Delivery(str(self.envelope.message["Message-ID"]), accepted, self.refused)


def _digest(recipients: list[str]) -> str:
    return hashlib.sha256(ascii(recipients).encode()).hexdigest()[:16]


class Smtp:
    """Each transaction has a connection of its own."""

    @checks_options("Smtp")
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
        if not re.fullmatch(r"[^\s/@]+", host):
            raise InvalidInput("Smtp: host must be a name or an address, such as mail.example.com")
        if (username is None) != (password is None):
            raise InvalidInput("Smtp: give both username and password, or neither")
        if encryption is None:  # a password never travels in the clear unless the user says so
            usual: Encryption = "offered" if password is None else "starttls"
            encryption = "tls" if port == _IMPLICIT_TLS_PORT else usual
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
        try:
            envelope = _addressed(message, sender, recipients, ctx.token)
        except Exception as error:
            raise _not_sent(call, error) from None
        mailing = _Mailing.resumed(envelope, ctx.notes)
        try:
            async with asyncio.timeout(call.seconds):
                while mailing.waiting:
                    await self._transact(ctx, mailing)
                    if mailing.waiting:
                        await ctx.note(**{_PROGRESS_NOTE: mailing.progress()})
        except Exception as error:
            raise _failure(call, mailing, error) from None
        return mailing.delivery()

    async def _transact(self, ctx: Context, mailing: _Mailing) -> None:
        """Send to as many of those waiting as the server takes at once."""
        client = self._new_client()
        try:
            await client.connect()
            text = await _begin(client, mailing.envelope)
            accepted = await _name_recipients(client, mailing)
            await _note_refusals(ctx, mailing.refused)
            if not accepted:
                return
            await _send_text(client, text)
            mailing.dotted = True
            reply = await client.execute_command(b".")
        finally:
            _hang_up(client, politely=mailing.dotted)
        mailing.dotted = not (200 <= reply.code < 300 or 400 <= reply.code < 600)
        if not 200 <= reply.code < 300:
            raise aiosmtplib.SMTPDataError(reply.code, reply.message)
        mailing.sent.update(accepted)


def _failure(call: Call, mailing: _Mailing, error: Exception) -> Exception:
    strange = mailing.dotted and isinstance(error, aiosmtplib.SMTPDataError)
    why = cause_of(error)
    if mailing.dotted:
        why = f"{'a strange answer to' if strange else 'no answer after'} the final dot: {why}"
    if mailing.sent:  # so it is neither done nor undone
        reached = f"{len(mailing.sent):,} of {len(mailing.envelope.recipients):,} recipients"
        return Unknown(
            call.reason(f"sent to {reached}, and a forced retry sends to the rest; then {why}")
        )
    return call.unknown(why, transient=not strange) if mailing.dotted else _not_sent(call, error)


def _addressed(
    message: Message, sender: str | None, recipients: str | Sequence[str] | None, token: str
) -> _Envelope:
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
    return _Envelope(message, sender, list(dict.fromkeys(map(parse_address, named))))


def _whole(text: str | AddressHeader, what: str) -> AddressHeader:
    """The parser skips what it cannot read, and so would lose a recipient without a word."""
    header: Any = text
    if not isinstance(text, AddressHeader):
        header = default_policy.header_factory("To", re.sub(r"\r?\n(?=[ \t])", "", text))
    if any("invalid address" in str(defect) for defect in header.defects):
        raise InvalidInput(f"{what} cannot be read as addresses with commas between them")
    return cast(AddressHeader, header)


async def _begin(client: aiosmtplib.SMTP, envelope: _Envelope) -> bytes:
    """Name the sender, and give the message in a form that this server takes."""
    if client.is_ehlo_or_helo_needed:
        try:
            await client.ehlo()
        except aiosmtplib.SMTPHeloError:
            await client.helo()
    utf8 = not all(address.isascii() for address in [envelope.sender, *envelope.recipients])
    if utf8 and not client.supports_extension("smtputf8"):
        raise InvalidInput("an address is not ASCII, and the server lacks SMTPUTF8")
    eight_bit = client.supports_extension("8bitmime")
    text = flatten_message(envelope.message, utf8=utf8, cte_type="8bit" if eight_bit else "7bit")
    options = ["SMTPUTF8"] * utf8 + ["BODY=8BITMIME"] * eight_bit
    if client.supports_extension("size"):
        options.append(f"SIZE={len(text)}")
    await client.mail(envelope.sender, options=options, encoding="utf-8")
    return text


async def _name_recipients(client: aiosmtplib.SMTP, mailing: _Mailing) -> list[str]:
    """Those accepted. After "too many recipients", the rest wait for the next transaction."""
    accepted: list[str] = []
    refusals = {}
    while mailing.waiting:
        recipient = mailing.waiting.popleft()
        try:
            await client.rcpt(recipient, encoding="utf-8")
            accepted.append(recipient)
        except aiosmtplib.SMTPRecipientRefused as refusal:
            if accepted and _may_mean_too_many(refusal):
                mailing.waiting.appendleft(recipient)
                break
            refusals[recipient] = refusal
    refused = {who: f"{r.code} {r.message}"[:_ANSWER_CHARS] for who, r in refusals.items()}
    if not accepted and (not mailing.sent or any(map(_may_mean_too_many, refusals.values()))):
        # The lowest code, so that one "try later" among them is enough to try later.
        code = min(452 if _TOO_MANY.search(r.message) else r.code for r in refusals.values())
        answers = "; ".join(f"{who}: {answer}" for who, answer in refused.items())
        raise aiosmtplib.SMTPResponseException(code, f"every recipient was refused: {answers}")
    mailing.refused |= refused
    return accepted


def _may_mean_too_many(refusal: aiosmtplib.SMTPRecipientRefused) -> bool:
    """RFC 5321 gives it the code 452, and older servers 552. A full mailbox has the same codes."""
    if _TOO_MANY.search(refusal.message):
        return True
    return refusal.code in (452, 552) and not _ONE_MAILBOX.search(refusal.message)


async def _note_refusals(ctx: Context, refused: dict[str, str]) -> None:
    """Operators see them even if the handler drops the `Delivery`, or the command is in doubt."""
    if refused or "refused_recipients" in ctx.notes:
        first = itertools.islice(refused.items(), _NOTED_REFUSALS)
        await ctx.note(refused_recipients=dict(first))


async def _send_text(client: aiosmtplib.SMTP, text: bytes) -> None:
    """Send all but the final dot, which commits the message.

    The library's `data()` sends both, so its errors do not tell whether the dot had been sent.
    """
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
    transient = isinstance(error, OSError | Unavailable | ShuttingDown)
    return call.retry(why) if transient else call.refused(why)
