"""Tells systemd that this process is ready, alive or stopping, as sd_notify(3) describes."""

import asyncio
import logging
import os
import socket

log = logging.getLogger("semel")


def notify(state: str) -> None:
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.setblocking(False)
            sender.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)
    except OSError as error:
        log.warning("systemd could not be told %s at $NOTIFY_SOCKET: %s", state, error)


def say_ready() -> None:
    """With `WatchdogSec`, the event loop then sends keep-alives, which stop if it is blocked."""
    notify("READY=1")
    microseconds, own = os.environ.get("WATCHDOG_USEC", ""), str(os.getpid())
    if microseconds.isdecimal() and int(microseconds):
        if os.environ.get("WATCHDOG_PID", own) == own:
            _keep_alive(int(microseconds) / 1e6 / 3)


def _keep_alive(seconds: float) -> None:
    notify("WATCHDOG=1")
    asyncio.get_running_loop().call_later(seconds, _keep_alive, seconds)
