"""A real Consul agent and pulsemap probe the same servers. Run by `make peers`."""

import gzip
import json
import os
import subprocess
import time
import urllib.request
from contextlib import suppress

import pytest

from pulsemap.model.kinds.checks import HealthCheck
from pulsemap.model.records.declared import Declared
from pulsemap.rounds.ttl import ttl_verdict
from tests.probes import test_http_heads as heads
from tests.probes.test_grpc import SERVICES
from tests.probes.test_grpc_frames import SCRIPTS, scripted
from tests.probes.test_http import ANSWERS, countdown, drip, endless
from tests.probes.test_http_bodies import COMPRESSED
from tests.probes.test_tls import CERTIFICATES, PEM
from tests.probes.test_tls_servers import OLDER, ROOT, asking
from tests.rounds import test_thresholds as thresholds
from tests.support.documents import document, parsed
from tests.support.ports import free_port
from tests.support.servers import Servers, probe, reply, server_context
from tests.support.waiting import eventually


class Consul:
    def __init__(self, port):
        self._url = f"http://127.0.0.1:{port}/v1/agent"

    def call(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self._url + path, data, method="PUT" if data else "GET")
        with urllib.request.urlopen(request, timeout=10) as answer:
            return json.loads(answer.read() or "null")

    def is_up(self):
        with suppress(OSError):
            return self.call("/checks") == {}

    def register(self, **definition):
        if "it" in self.call("/checks"):
            self.call("/check/deregister/it", {})
        self.call("/check/register", {"Name": "it", **definition})

    def check(self):
        return self.call("/checks")["it"]

    def verdict(self, **definition):
        self.register(Interval="1s", Timeout="1s", **definition)
        eventually(lambda: bool(self.check()["Output"]), True, 20)
        status = self.check()["Status"]
        self.call("/check/deregister/it", {})
        return status


@pytest.fixture(scope="module")
def consul(tmp_path_factory):
    folder = tmp_path_factory.mktemp("consul")
    http, lan, server = free_port(), free_port(), free_port()
    (folder / "ca.pem").write_text(PEM + ROOT.pem)
    ports = {"http": http, "serf_lan": lan, "server": server, "serf_wan": -1, "dns": -1, "grpc": -1}
    config = {"ports": ports, "disable_update_check": True, "connect": {"enabled": False}}
    (folder / "agent.json").write_text(json.dumps(config))
    command = [
        f"{os.environ['PEERS']}/bin/consul",
        "agent",
        "-dev",
        "-bind=127.0.0.1",
        "-client=127.0.0.1",
    ]
    environment = {"CHECKPOINT_DISABLE": "1", "SSL_CERT_FILE": str(folder / "ca.pem")}
    with subprocess.Popen(
        [*command, "-config-file", folder / "agent.json"],
        env=environment,
        stdout=subprocess.DEVNULL,
    ) as agent:
        try:
            client = Consul(http)
            eventually(client.is_up, True, 30)
            yield client
        finally:
            agent.kill()


def agree(consul, port, theirs, **ours):
    assert probe(port, timeout=1, **ours).status.word == consul.verdict(**theirs)


MORE_ANSWERS = {
    "gzip": reply(200, gzip.compress(b"fine"), "Content-Encoding: gzip"),
    "broken gzip": reply(200, b"not gzip", "Content-Encoding: gzip"),
    "binary": reply(200, bytes(range(256))),
    "chunked": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n",
    "broken chunks": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
    "length and chunks": reply(200, b"0\r\n\r\n", "Transfer-Encoding: chunked"),
    "folded header": reply(200, b"", "X-A: b", " c"),
    "header in latin-1": b"HTTP/1.1 200 OK\r\nX-A: caf\xe9\r\n\r\n",
    "large headers": reply(200, b"", "X-A: " + "b" * 50_000),
    "status 600": reply(600),
    "204 with a bad length": heads.BODILESS,
    "utf-16": reply(200, "ok".encode("utf-16"), "Content-Type: text/plain; charset=utf-16"),
    **{name: reply(200, body, f"Content-Encoding: {name}") for name, body in COMPRESSED.items()},
    **heads.HEALTHY,
    **heads.LARGE,
    **heads.MALFORMED,
}
HANGING = {
    "silent": b"",
    "drips": lambda request: drip(b"HTTP/1.1 200 OK\r\nX: " + b"y" * 500),
    "stalls": reply(200, b"stalls")[:-3],
    "endless body": endless(b"HTTP/1.1 200 OK\r\n\r\n", b"y" * 100),
}


@pytest.mark.parametrize(
    ("answer", "hang"),
    [
        *(pytest.param(answer, False, id=repr(answer[:60])) for answer, _ in ANSWERS),
        *(pytest.param(answer, False, id=name) for name, answer in MORE_ANSWERS.items()),
        *(pytest.param(answer, True, id=name) for name, answer in HANGING.items()),
    ],
)
def test_http(consul, servers, answer, hang):
    port = servers.http(answer, then_hang=hang)
    agree(consul, port, {"HTTP": f"http://127.0.0.1:{port}/"}, http={"url": "/"})


@pytest.mark.parametrize("redirects", [1, 9, 10])
def test_redirects(consul, servers, redirects):
    port = servers.http(countdown)
    agree(
        consul,
        port,
        {"HTTP": f"http://127.0.0.1:{port}/{redirects}"},
        http={"url": f"/{redirects}"},
    )


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_what_a_redirect_keeps(consul, servers, status):
    def answer(request):
        if b" /a " in request:
            return reply(status, b"", "Location: /b")
        return reply(200 if request.startswith(b"POST") and request.endswith(b"data") else 500)

    port = servers.http(answer)
    theirs = {"HTTP": f"http://127.0.0.1:{port}/a", "Method": "POST", "Body": "data"}
    agree(consul, port, theirs, http={"url": "/a", "method": "POST", "body": "data"})


@pytest.mark.parametrize("name", heads.LOCATIONS)
def test_untidy_locations(consul, servers, name):
    port = servers.http(heads.redirecting(name))
    agree(consul, port, {"HTTP": f"http://127.0.0.1:{port}/"}, http={"url": "/"})


@pytest.mark.parametrize("skip", [False, True])
@pytest.mark.parametrize("name", OLDER)
def test_older_tls(consul, servers, name, skip):
    port = OLDER[name](servers)
    theirs = {"HTTP": f"https://127.0.0.1:{port}/", "TLSSkipVerify": skip}
    tls = {"useTls": True, "ca": ROOT.pem, "tlsSkipVerify": skip}
    agree(consul, port, theirs, http={"url": "/", "tls": tls})


def test_a_missing_client_certificate(consul, servers):
    """That Consul has no TLS for TCP, so its HTTP check stands in."""
    port = servers.http(reply(), tls=asking())
    theirs = {"HTTP": f"https://127.0.0.1:{port}/"}
    agree(consul, port, theirs, tcp={"tls": {"useTls": True, "ca": PEM}})


@pytest.mark.parametrize("name", SCRIPTS)
def test_grpc_frames(consul, servers, name):
    theirs = {"GRPC": f"127.0.0.1:{servers.tcp(scripted(name))}"}
    agree(consul, servers.tcp(scripted(name)), theirs, grpc={})


@pytest.mark.parametrize("skip", [False, True])
@pytest.mark.parametrize("certificate", ["good", "named", "expired", "stranger"])
@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_tls(consul, servers, protocol, certificate, skip):
    tls = {"useTls": True, "ca": PEM, "tlsSkipVerify": skip}
    if protocol == "http":
        port = servers.http(reply(), tls=server_context(CERTIFICATES[certificate]))
        host = {"Host": "shop.example"}
        theirs = {"HTTP": f"https://127.0.0.1:{port}/", "Header": {k: [v] for k, v in host.items()}}
        ours = {"http": {"url": "/", "header": host, "tls": tls}}
    else:
        port = servers.grpc({}, CERTIFICATES[certificate])
        theirs, ours = {"GRPC": f"127.0.0.1:{port}", "GRPCUseTLS": True}, {"grpc": {"tls": tls}}
    agree(consul, port, {**theirs, "TLSSkipVerify": skip}, **ours)


@pytest.mark.parametrize("protocol", ["tcp", "http", "grpc"])
@pytest.mark.parametrize("listening", [True, False])
def test_a_port_that_is_closed_or_says_nothing(consul, servers, protocol, listening):
    port = servers.tcp(lambda connection: None) if listening else servers.closed_port()
    address = f"{'http://' if protocol == 'http' else ''}127.0.0.1:{port}"
    agree(
        consul,
        port,
        {protocol.upper(): address},
        **{protocol: {"url": "/"} if protocol == "http" else {}},
    )


@pytest.mark.parametrize("service", ["", "/up", "/down", "/unsure", "/a/b", "/other", None])
def test_grpc(consul, servers, service):
    port = servers.grpc(None if service is None else SERVICES)
    address = f"127.0.0.1:{port}{service or ''}"
    agree(consul, port, {"GRPC": address}, grpc={"address": address})


@pytest.mark.parametrize("status", ["passing", "warning", "critical"])
def test_ttl(consul, status):
    (resource,) = parsed(document("HealthStatus", "s", owner="web", type="it", status=status))
    pushes = [Declared(resource=resource, declared_by="", uid="", updated_at=0)]
    consul.register(TTL="2s")
    consul.call("/check/update/it", {"Status": status})
    for later in (0, 3):
        time.sleep(later)
        ours = ttl_verdict(HealthCheck(name="it", ttl=2), pushes, 0, later)
        assert ours.status.word == consul.check()["Status"]


@pytest.mark.parametrize(
    ("needed", "results"),
    [(1, "PFPWF"), (3, "PFFPFFFPPFPPP"), (2, "PFPFPFPF"), (3, "PFFFWWWPFFWFFF")],
)
def test_thresholds(consul, needed, results):
    script, seen = iter(results), []

    def answer(request):
        """When a probe arrives, the one before it has been counted."""
        seen.append(consul.check()["Status"][0].upper())
        return reply({"P": 200, "W": 429, "F": 500}[next(script, "F")])

    with Servers() as servers:
        url = f"http://127.0.0.1:{servers.http(answer)}/"
        consul.register(
            HTTP=url, Interval="1s", SuccessBeforePassing=needed, FailuresBeforeCritical=needed
        )
        eventually(lambda: len(seen) > len(results), True, 60)
    assert "".join(seen[1 : len(results) + 1]) == thresholds.letters(
        thresholds.check(needed, needed), results
    )
