"""Reads a PostgreSQL URL, with the options of libpq that asyncpg does not know."""

from __future__ import annotations

import contextlib
import logging
import os
import socket
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from semel.core.errors import InvalidInput

log = logging.getLogger("semel")

_CONNECT_SECONDS = 5.0
_LARGEST_NUMBER = 2**31 - 1
_TCP_OPTIONS = {
    "keepalives_idle": "TCP_KEEPIDLE" if hasattr(socket, "TCP_KEEPIDLE") else "TCP_KEEPALIVE",
    "keepalives_interval": "TCP_KEEPINTVL",
    "keepalives_count": "TCP_KEEPCNT",
    "tcp_user_timeout": "TCP_USER_TIMEOUT",
}
# The driver has one behaviour for each of these. Only the values that allow it are accepted.
_FIXED = {
    "channel_binding": ("disable", "prefer"),
    "gssencmode": ("disable", "prefer"),
    "load_balance_hosts": ("disable",),
    "replication": ("false", "off", "no", "0"),
    "sslcertmode": ("allow",),
    "sslcompression": ("0",),
    "sslsni": ("1",),
}
_UNSUPPORTED = ("hostaddr", "require_auth", "requirepeer", "requiressl", "sslcrldir")
_INSTEAD = {"channel_binding": "; sslmode=verify-full also proves who the server is"}


class PostgresUrl:
    """`servers` has one URL for each host, with only the options that asyncpg is to see."""

    def __init__(self, url: str) -> None:
        self.label = _label(url)
        parts = urlsplit(url)
        try:
            self._options = dict(parse_qsl(parts.query, strict_parsing=True) if parts.query else ())
        except ValueError:
            raise self._refusal("has a malformed part or option") from None
        self._require_supported()
        user, at, hosts = parts.netloc.rpartition("@")
        name, _, password = user.partition(":")
        database = parts.path[1:]
        self._drop_overridden(
            host=hosts, user=name, password=password, dbname=database, database=database
        )
        if hosts:
            self._drop_overridden(port=",".join(map(_port_of, hosts.split(","))))
        seconds = self._number("connect_timeout")
        self.connect_seconds = _CONNECT_SECONDS if seconds is None else seconds or None
        self._socket_options = self._read_socket_options()
        if fallback := self._options.pop("fallback_application_name", None):
            self._options.setdefault("application_name", fallback)
        self.servers = [
            f"postgresql://{user}{at}{host}{parts.path}?{urlencode(options)}"
            for host, options in self._each_server(hosts)
        ]

    def _refusal(self, why: str) -> InvalidInput:
        return InvalidInput(f"the URL of {self.label} {why}")

    def _require_supported(self) -> None:
        for name in _UNSUPPORTED:
            if name in self._options:
                raise self._refusal(f"has {name}, which semel's driver does not support")
        for name, allowed in _FIXED.items():
            if (value := self._options.pop(name, allowed[0])) not in allowed:
                raise self._refusal(
                    f"has {name}={value:.20}, but semel's driver supports only "
                    f"{' or '.join(allowed)}{_INSTEAD.get(name, '')}"
                )

    def _drop_overridden(self, **given: str) -> None:
        """What stands before the `?` wins over an option, as in asyncpg.

        libpq decides the other way. Following it would send a URL that is in use to another
        database, whose ledger remembers none of its keys.
        """
        for name, value in given.items():
            if value and self._options.pop(name, unquote(value)) != unquote(value):
                log.warning(
                    "the URL of %s has an option %s, which is overridden by the part before "
                    "the ?; leave one out",
                    *(self.label, name),
                )

    def _number(self, name: str) -> int | None:
        if (text := self._options.pop(name, None)) is None:
            return None
        if not (text.isdecimal() and len(text) <= 10 and int(text) <= _LARGEST_NUMBER):
            raise self._refusal(f"has {name}={text:.20}, which must be a whole number from 0")
        return int(text)

    def _read_socket_options(self) -> dict[str, tuple[int, int, int]]:
        keeps_alive = int(self._number("keepalives") != 0)
        found = {"keepalives": (socket.SOL_SOCKET, socket.SO_KEEPALIVE, keeps_alive)}
        for name, constant in _TCP_OPTIONS.items():
            if value := self._number(name):  # 0 leaves the system's default
                if not hasattr(socket, constant):
                    raise self._refusal(f"has {name}, which this operating system lacks")
                found[name] = (socket.IPPROTO_TCP, getattr(socket, constant), value)
        return found

    def _each_server(self, in_authority: str) -> list[tuple[str, dict[str, str]]]:
        options = self._options
        hosts = (in_authority or options.get("host") or os.environ.get("PGHOST", "")).split(",")
        ports = options["port"].split(",") if "port" in options else [""]
        if len(ports) not in (1, len(hosts)):
            raise self._refusal(f"has {len(ports)} ports for {len(hosts)} hosts")
        if len(hosts) > 1:
            wanted = options.get("target_session_attrs", "any")
            if wanted == "prefer-standby":
                log.warning(
                    "%s: target_session_attrs is overridden, to find the primary", self.label
                )
            elif wanted not in ("any", "primary", "read-write"):
                raise self._refusal("must find the primary; leave out target_session_attrs")
            options["target_session_attrs"] = "read-write"
        elif not in_authority:
            return [("", options)]
        if in_authority:
            return [(host, options) for host in hosts]
        pairs = zip(hosts, ports * len(hosts), strict=False)
        return [("", options | {"host": host, "port": port}) for host, port in pairs]

    def configure(self, connected: Any) -> None:
        """Set the options of a new connection's socket."""
        if connected.family in (socket.AF_INET, socket.AF_INET6):
            for name, option in self._socket_options.items():
                try:
                    connected.setsockopt(*option)
                except OSError as error:
                    raise self._refusal(f"has a {name} that the system refuses: {error}") from None


def _port_of(host: str) -> str:
    return str(urlsplit(f"//{host}").port or os.environ.get("PGPORT") or 5432)


def _label(url: str) -> str:
    # With an unescaped character in the password, its head would pass for the host and port.
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        hosts = parts.netloc.rpartition("@")[2]
        stray = "@" in parts.path + parts.query.partition("=")[0] + parts.fragment
        if not stray and all(urlsplit(f"//{host}").port != 0 for host in hosts.split(",")):
            return f"postgresql://{hosts}{parts.path}"
    raise InvalidInput(
        "the PostgreSQL URL is malformed; percent-encode / ? # [ ] and @ in its password"
    )
