"""A listening socket, and its address. It needs no web framework."""

from __future__ import annotations

import socket

from semel.core.errors import InvalidInput

BACKLOG = 2_048


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    except (OSError, TypeError) as error:
        raise InvalidInput(f"cannot listen on {host!r:.80}, port {port}: {error}") from None
    # Connections inherit this. asyncio sets it only on sockets that it made itself.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def host_and_port(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def address_of(listener: socket.socket) -> str:
    return f"http://{host_and_port(listener)}"
