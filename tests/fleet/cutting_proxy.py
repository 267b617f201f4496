"""A TCP proxy for PostgreSQL that breaks one connection at the commit of a chosen transaction."""

import contextlib
import socket
import socketserver
import threading
from selectors import EVENT_READ, DefaultSelector
from urllib.parse import urlsplit

# ReadyForQuery ends each of the server's answers, and says whether a transaction is still open.
_IDLE, _IN_TRANSACTION = b"Z\0\0\0\5I", b"Z\0\0\0\5T"


class CuttingProxy:
    def __init__(self, url):
        self._port = urlsplit(url).port
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), self._serve)
        self._server.daemon_threads = True
        self.url = url.replace(f":{self._port}/", f":{self._server.server_address[1]}/")
        self._marker = None
        self.sprung = False

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def arm(self, marker, *, lose, then):
        """Lose the "commit", "answer" or "nothing" of the first transaction that sends `marker`.

        `then()` is called at that moment, before the client can notice.
        """
        self._lose, self._then, self._marker = lose, then, marker.encode()

    def _serve(self, client, *_):
        with (
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", self._port)) as server,
            DefaultSelector() as selector,
        ):
            for end, other in ((client, server), (server, client)):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(end, EVENT_READ, other)
            self._relay(selector, client)

    def _relay(self, selector, client):
        chosen = in_transaction = False
        while True:
            for ready, _ in selector.select():
                if not (data := ready.fileobj.recv(1 << 20)):
                    return
                if ready.fileobj is client and self._marker and self._marker in data:
                    chosen, self._marker = True, None
                if ready.fileobj is client:
                    # Outside a transaction, a statement is its own commit.
                    commits = b"COMMIT\0" in data or not in_transaction
                    moment = chosen and self._lose == "commit" and commits
                else:
                    if data.endswith((_IDLE, _IN_TRANSACTION)):
                        in_transaction = data.endswith(_IN_TRANSACTION)
                    moment = chosen and self._lose != "commit" and data.endswith(_IDLE)
                if moment:
                    self._then()
                    chosen, self.sprung = False, True
                    if self._lose != "nothing":
                        return
                ready.data.sendall(data)
