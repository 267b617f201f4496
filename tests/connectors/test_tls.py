import asyncio
import datetime
import ipaddress
import ssl
from email.message import EmailMessage

import pytest
from aiosmtpd.handlers import Sink
from aiosmtpd.smtp import SMTP, AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from semel.connectors import Http, Smtp
from tests.connectors.support import Target


@pytest.fixture
def tls(tmp_path):
    """A server's context for 127.0.0.1, and a client's that trusts it."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(x509.SubjectAlternativeName([address]), critical=False)
    pem = serialization.Encoding.PEM
    certificate = signed.sign(key, hashes.SHA256()).public_bytes(pem)
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "server.pem").write_bytes(certificate + private)
    server, client = (
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    )
    server.load_cert_chain(tmp_path / "server.pem")
    client.load_verify_locations(cadata=certificate.decode())
    return server, client


@pytest.mark.parametrize(("trusted", "state"), [(True, "succeeded"), (False, "failed")])
async def test_https_sends_only_to_a_trusted_server(run, tls, trusted, state):
    target = await Target().start(tls[0])

    async def handler(ctx):
        async with Http(target.url, tls=tls[1] if trusted else None) as http:
            await http.post(ctx)

    command = await run(handler, max_attempts=1)
    await target.stop()
    assert (command.state, len(target.requests)) == (state, int(trusted))


@pytest.mark.filterwarnings("ignore:Session.login_data")
@pytest.mark.parametrize(("password", "state"), [("hush", "succeeded"), ("wrong", "failed")])
async def test_smtp_logs_in_after_starttls(run, tls, password, state):
    def authenticate(server, session, envelope, mechanism, given):
        return AuthResult(success=given.password == b"hush", handled=False)

    def connected():
        return SMTP(
            Sink(),
            hostname="mail.test",
            tls_context=tls[0],
            authenticator=authenticate,
            auth_required=True,
        )

    server = await asyncio.get_running_loop().create_server(connected, "127.0.0.1", 0)
    port = server.sockets[0].getsockname()[1]
    smtp = Smtp("127.0.0.1", port, username="a", password=password, tls=tls[1], local_hostname="a")

    async def handler(ctx):
        await smtp.send(ctx, EmailMessage(), sender="shop@a.test", recipients="ann@b.test")

    command = await run(handler)
    server.close()
    assert (command.state, len(command.attempts)) == (state, 1)
