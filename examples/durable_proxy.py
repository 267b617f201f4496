"""A legacy backend made durable from three plain functions. A second run prints no more tickets.

    python examples/durable_proxy.py

The backend is a stand-in for an old ticket printer. Its library answers through a callback, it has
no idempotency key, and each line of tickets.txt is a ticket that it has printed.
"""

import asyncio
import threading
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel

import semel
from semel.connectors import Proxy

PAPER = Path("tickets.txt")


def printed() -> list[str]:
    return PAPER.read_text().splitlines() if PAPER.exists() else []


def printer_send(line: bytes, on_reply: Callable[[bytes], None]) -> None:
    """The stand-in. Three seats show what can go wrong."""

    def work() -> None:
        seat = line.split()[1]
        if seat == b"sold":
            return on_reply(b"ERR SOLD OUT")
        with PAPER.open("ab") as paper:
            paper.write(line + b"\n")
        if seat != b"silent":
            on_reply(b"\xff#?" if seat == b"garbled" else b"OK %d" % len(printed()))

    threading.Thread(target=work).start()


class Ticket(BaseModel):
    number: int


def encode(seat: str, ctx: semel.Context) -> bytes:
    return f"PRINT {seat} {ctx.token}".encode()


def decode(raw: bytes) -> dict[str, str]:
    status, _, rest = raw.decode().partition(" ")
    if status == "ERR":
        raise semel.Refused(rest)  # the reply proves that nothing was printed
    return {"number": rest}


printer = Proxy(encode, printer_send, decode, name="printer", input_type=str, reply_type=Ticket)
app = semel.App("box-office")


@app.action(timeout=2)
async def print_ticket(ctx: semel.Context, seat: str) -> Ticket:
    ticket: Ticket = await printer.call(ctx, seat)
    return ticket


async def main() -> None:
    async with app:
        for seat in ("12A", "12A", "sold", "garbled", "silent"):
            try:
                ticket = await print_ticket.once(f"premiere/{seat}").run(seat)
                print(f"{seat}: ticket {ticket.number}")
            except semel.Failed as error:
                print(f"{seat}: not printed, as {error.command.reason}")
            except semel.ResultUnavailable as error:
                print(f"{seat}: printed, with the reply {error.command.notes['raw_reply']}")
            except semel.InDoubt:
                print(f"{seat}: in doubt, so it waits for a person")
    print(f"The printer has printed {len(printed())} tickets.")


if __name__ == "__main__":
    asyncio.run(main())
