"""The database and DNS checks against servers that are not what they should be."""

import asyncio
import struct
import time
from types import SimpleNamespace

import pytest

from pulsemap.model.kinds.checks import HealthCheck
from pulsemap.model.target import Target
from pulsemap.probes import engine
from pulsemap.probes.account import Account
from pulsemap.probes.addresses import AddressPolicy
from tests.support.servers import LOOPBACK, outcome, probe, reply, target

CHECKS = {
    "redis": {},
    "postgres": {"user": "a"},
    "mysql": {"user": "a"},
    "dns": {"name": "a.test", "transport": "tcp"},
}
PASSWORD = {"password": {"secretRef": {"name": "db"}}}
each_type = pytest.mark.parametrize("type_", CHECKS)


def account(secret):
    secrets = SimpleNamespace(get_secret_value=lambda **_: {"SecretString": secret})
    return Account(lambda: SimpleNamespace(secretsmanager=secrets), "", time.time)


def saying(servers, *chunks):
    def script(connection):
        for chunk in chunks:
            connection.sendall(chunk)
        servers.closing.wait(2)

    return servers.tcp(script)


@each_type
@pytest.mark.parametrize("noise", [reply(400) * 2000, b"\xff" * 10**6, bytes(10**6)], ids=len)
def test_another_protocol_is_critical(servers, type_, noise):
    assert outcome(probe(saying(servers, noise), **{type_: CHECKS[type_]})) == (
        "critical",
        "protocol",
    )


@each_type
def test_the_address_policy_and_closed_ports(servers, type_):
    check = {type_: CHECKS[type_]}
    assert "not dialled" in probe(servers.closed_port(), allowed="", **check).output
    assert outcome(probe(servers.closed_port(), **check)) == ("critical", "refused")
    assert outcome(probe(servers.tcp(lambda _: None), **check)) == ("critical", "connection")


def test_dns_over_udp_needs_an_answer_to_its_question(servers):
    def of(port):
        return probe(port, dns={"name": "a.test"}, timeout=0.5).reason

    assert of(servers.udp(lambda query: query)) == "protocol"
    assert of(servers.udp(lambda query: b"x")) == "protocol"
    assert of(servers.udp(lambda query: None)) == "timeout"
    assert of(servers.closed_udp_port()) == "refused"


def postgres_says(kind, body):
    return kind + struct.pack("!i", len(body) + 4) + body


def test_a_server_cannot_make_the_prober_hash_for_long(servers):
    offer = postgres_says(b"R", struct.pack("!i", 10) + b"SCRAM-SHA-256\0\0")
    costly = postgres_says(b"R", struct.pack("!i", 11) + b"r=a,s=YQ==,i=9999999")
    check = CHECKS["postgres"] | PASSWORD
    verdict = probe(saying(servers, offer, costly), account=account("pw"), postgres=check)
    assert (verdict.reason, "scram_iterations" in verdict.output) == ("prober_error", True)


def mysql_says(number, body):
    return len(body).to_bytes(3, "little") + bytes([number]) + body


GREETING = mysql_says(
    0,
    b"\x0a11.8.0-MariaDB\0"
    + bytes(4)
    + b"12345678\0\x00\x82\x21\0\0\x08\0\x15"
    + bytes(23)
    + b"mysql_native_password\0",
)
LOGGED_IN = GREETING + mysql_says(2, bytes(7)) + mysql_says(1, bytes(7))


@pytest.mark.parametrize(
    ("type_", "said", "reason", "words"),
    [
        (
            "mysql",
            GREETING + mysql_says(2, b"\xfeparsec\0"),
            "prober_error",
            "the plugin parsec, which",
        ),
        (
            "mysql",
            LOGGED_IN + mysql_says(0, b"\xff\x1d\x04#08S01Server shutdown"),
            "not_serving",
            "Server shutdown",
        ),
        (
            "mysql",
            mysql_says(0, b"\xff\xd3\x07No route to a server"),
            "not_serving",
            "No route to a server",
        ),
        ("postgres", postgres_says(b"R", struct.pack("!i", 7)), "prober_error", "asks for GSSAPI"),
        (
            "postgres",
            postgres_says(b"R", b"\0\0\0\x0aOAUTHBEARER\0\0"),
            "prober_error",
            "asks for OAUTHBEARER",
        ),
        ("redis", b"+OK\r\n+PONG\r\n-ERR unsupported command 'INFO'\r\n", "ok", "it answers"),
        ("redis", b"+OK\r\n-ERR no upstream host\r\n", "not_serving", "no upstream host"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_servers_and_proxies_say_is_named(servers, type_, said, reason, words):
    check = {type_: CHECKS[type_] | PASSWORD}
    verdict = probe(saying(servers, said), account=account("hunter2"), **check)
    assert (verdict.reason, words in verdict.output) == (reason, True), verdict.output


def test_a_server_must_prove_that_it_knows_the_password(servers):
    steps = b"\0\0\0\x0aSCRAM-SHA-256\0\0", b"\0\0\0\x0cv=YQ=="
    port = saying(servers, *(postgres_says(b"R", each) for each in steps))
    verdict = probe(port, account=account("pw"), postgres=CHECKS["postgres"] | PASSWORD)
    assert (verdict.reason, "did not prove" in verdict.output) == ("prober_error", True)


def test_a_password_is_not_sent_without_the_tls_that_was_asked_for(servers):
    check = CHECKS["postgres"] | PASSWORD | {"tls": {"useTls": True}}
    verdict = probe(saying(servers, b"N"), account=account("pw"), postgres=check)
    assert (verdict.reason, "does not offer TLS" in verdict.output) == ("tls", True)

    greeting = b"\x0a8.0.0\0" + bytes(4) + b"12345678\0" + b"\x00\x82\x21\0\0\0\0\x15" + bytes(23)
    port = saying(servers, struct.pack("<i", len(greeting)) + greeting)
    verdict = probe(port, account=account("pw"), mysql=check)
    assert (verdict.reason, "does not offer TLS" in verdict.output) == ("tls", True)


@pytest.mark.parametrize(
    ("type_", "echo"),
    [
        ("redis", b"-ERR unknown command 'AUTH', with args beginning with: 'hunter'\r\n"),
        ("postgres", postgres_says(b"E", b"C28P01\0Mnot hunter2\0\0")),
    ],
)
def test_a_password_that_the_server_echoes_is_not_shown(servers, type_, echo):
    check = {type_: CHECKS[type_] | PASSWORD}
    verdict = probe(saying(servers, echo), account=account("hunter2"), **check)
    assert (verdict.reason, "hunter" in verdict.output) == ("prober_error", False)


@pytest.mark.parametrize(
    ("ports", "dialled"), [({}, 6379), ({"a": 7000}, 7000), ({"a": 6379, "metrics": 9121}, 6379)]
)
def test_the_usual_port_is_taken_unless_the_target_has_another(ports, dialled):
    server = Target(name="a", address="127.0.0.1", ports=ports)
    assert HealthCheck(name="up", redis={}).definition.destination(server)[1] == dialled


@pytest.mark.integration
def test_hanging_databases_hold_up_no_http_check(servers):
    hanging, web = servers.tcp(lambda _: servers.closing.wait()), servers.http(reply())

    async def run():
        prober = engine.Engine(engine.Network(AddressPolicy.parse(LOOPBACK)), account(""))
        batch = prober.batch()
        for type_ in ("redis", "postgres", "mysql"):
            check = HealthCheck(name="db", timeout=120, **{type_: CHECKS[type_]})
            batch.start(type_, check, [target(hanging)] * 34, after=0)
        await asyncio.sleep(1)
        batch.start("web", HealthCheck(name="web", http={"url": "/"}), [target(web)], after=0)
        return await batch.finished()

    ((first, (verdict,)),) = engine.run(run())
    assert (first, verdict.reason) == ("web", "ok")
