"""Older servers, chains that expire, and servers that ask for a client certificate."""

import ssl
from contextlib import suppress

import pytest

from tests.probes.appliance import appliance
from tests.probes.certificates import Certificate
from tests.probes.test_tls import CA, CERTIFICATES, CHAIN, KEY, OK, PEM, REJECTED, definition
from tests.support.servers import outcome, probe, reply, server_context

ROOT = Certificate(name="root")
LEAF = Certificate(ROOT)
EXPIRING = ("warning", "expiring")


def with_ciphers(ciphers, leaf=LEAF):
    return lambda servers: servers.http(reply(), tls=leaf.serving(ciphers=ciphers))


OLDER = {
    "RSA key exchange": with_ciphers("AES256-GCM-SHA384"),
    "RSA key exchange with CBC": with_ciphers("AES128-SHA"),
    "ECDHE with CBC and SHA-1": with_ciphers("ECDHE-RSA-AES256-SHA"),
    "a key of 1,024 bits": with_ciphers("ECDHE+AESGCM", Certificate(ROOT, bits=1024)),
    "no RFC 5746": lambda servers: servers.tcp(appliance(LEAF, reply())),
}


@pytest.mark.parametrize("name", OLDER)
def test_an_older_server_passes_and_is_still_verified(servers, name):
    port = OLDER[name](servers)

    def trusting(**tls):
        return probe(port, **definition("http", **tls))

    assert outcome(trusting(ca=ROOT.pem)) == outcome(trusting(tlsSkipVerify=True)) == OK
    assert "certificate rejected" in trusting(ca=PEM).output
    assert "Hostname mismatch" in trusting(ca=ROOT.pem, tlsServerName="shop.example").output


def test_a_certificate_signed_with_sha_1_does_not_verify(servers):
    port = with_ciphers("ECDHE+AESGCM", Certificate(ROOT, sha1=True))(servers)
    assert "too weak" in probe(port, **definition("http", ca=ROOT.pem)).output
    assert outcome(probe(port, **definition("http", tlsSkipVerify=True))) == OK


@pytest.mark.parametrize("ciphers", ["aNULL", "eNULL"])
def test_a_server_with_no_identity_or_no_encryption_is_critical(servers, ciphers):
    port = with_ciphers(ciphers)(servers)
    assert outcome(probe(port, **definition("http", tlsSkipVerify=True))) == REJECTED


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
def test_tls_1_1_is_critical(servers):
    context = LEAF.serving(ciphers="ALL")
    context.minimum_version = context.maximum_version = ssl.TLSVersion.TLSv1_1
    port = servers.http(reply(), tls=context)
    assert outcome(probe(port, **definition("http", tlsSkipVerify=True))) == REJECTED


@pytest.mark.parametrize("protocol", ["http", "tcp"])
@pytest.mark.parametrize(
    ("short_lived", "skip", "expected"),
    [
        ("middle", False, EXPIRING),
        ("root", False, EXPIRING),
        ("spare", False, OK),
        ("middle", True, OK),
    ],
)
def test_the_chain_that_verified_is_what_expires(servers, protocol, short_lived, skip, expected):
    def authority(name, issuer=None):
        return Certificate(issuer, name, days=3 if name == short_lived else 400)

    root = authority("root")
    middle, spare = authority("middle", root), authority("spare", root)
    port = servers.http(reply(), tls=Certificate(middle).serving(spare, middle))
    tls = {"ca": root.pem, "tlsSkipVerify": skip, "warnExpiryWithin": "168h"}
    verdict = probe(port, **definition(protocol, **tls))
    assert outcome(verdict) == expected
    assert ("a CA in the certificate's chain" in verdict.output) == (expected == EXPIRING)


def asking(trusted=CA, mode=ssl.CERT_REQUIRED, tickets=2):
    context = server_context(CERTIFICATES["good"], trusted)
    context.verify_mode, context.num_tickets = mode, tickets
    return context


@pytest.mark.parametrize("send", [None, "PING"])
def test_tcp_is_critical_when_tls_1_3_wants_a_client_certificate(servers, send):
    check = {"send": send, "tls": {"useTls": True, "ca": PEM}}
    assert outcome(probe(servers.http(b"", tls=asking()), tcp=check)) == REJECTED


@pytest.mark.parametrize(("trusted", "expected"), [(CA, OK), (type(CA)(), REJECTED)])
def test_tcp_learns_what_the_server_makes_of_its_certificate(servers, world, trusted, expected):
    world.aws.secretsmanager.create_secret(Name="pem", SecretString=KEY + CHAIN)
    check = definition("tcp", ca=PEM, clientCertificate={"name": "pem"})
    port = servers.tcp(lambda connection: None, tls=asking(trusted))
    assert outcome(probe(port, account=world.context.account, **check)) == expected


def test_a_refusal_with_no_alert_is_critical(servers):
    """That is how asyncio's servers refuse."""

    def script(connection):
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        session = asking().wrap_bio(incoming, outgoing, server_side=True)
        while data := connection.recv(65536):
            incoming.write(data)
            with suppress(ssl.SSLWantReadError):
                session.do_handshake()
            connection.sendall(outgoing.read())

    assert outcome(probe(servers.tcp(script), **definition("tcp", ca=PEM))) == REJECTED


@pytest.mark.parametrize(
    ("mode", "tickets", "greeting"),
    [(ssl.CERT_NONE, 0, b""), (ssl.CERT_OPTIONAL, 2, b""), (ssl.CERT_OPTIONAL, 0, b"220")],
    ids=["never asks", "sends a ticket", "speaks"],
)
def test_a_server_that_admits_us_is_not_waited_for(servers, monkeypatch, mode, tickets, greeting):
    """With so long a grace, a probe that waited would outlast the server."""
    monkeypatch.setattr("pulsemap.probes.tcp._REFUSAL_GRACE", 60, raising=False)
    outwaited = []

    def script(connection):
        connection.sendall(greeting)
        servers.closing.wait(10)
        outwaited.append(True)

    port = servers.tcp(script, tls=asking(mode=mode, tickets=tickets))
    assert outcome(probe(port, timeout=20, **definition("tcp", ca=PEM))) == OK
    assert not outwaited


@pytest.mark.integration
def test_waiting_for_a_refusal_that_never_comes_is_neither_slow_nor_late(servers, monkeypatch):
    monkeypatch.setattr("pulsemap.probes.tcp._REFUSAL_GRACE", 60, raising=False)
    context = asking(mode=ssl.CERT_OPTIONAL, tickets=0)
    port = servers.tcp(lambda connection: servers.closing.wait(30), tls=context)
    verdict = probe(port, timeout=2, warnSlowerThan="1900ms", **definition("tcp", ca=PEM))
    assert outcome(verdict) == OK
