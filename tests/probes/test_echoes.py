"""Servers that repeat the secret that they were sent."""

import json
import struct
import time
from base64 import b64encode
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from pulsemap.probes.account import Account
from pulsemap.probes.echoes import without
from tests.support.kubernetes import CA, ApiServer, Garden, kubeconfig
from tests.support.servers import probe, reply, server_context

SECRET, TOKEN = "Zq7/xK'2é9+vW4mT8", "9f2c41d07be3a655"
REF = {"secretRef": {"name": "api"}}


def account(secret):
    secrets = SimpleNamespace(get_secret_value=lambda **_: {"SecretString": secret})
    return Account(lambda: SimpleNamespace(secretsmanager=secrets), "", time.time)


@pytest.mark.parametrize(
    ("host", "reason"),
    [
        ("missing", "dns"),
        ("forbidden", "prober_error"),
        ("broken", "prober_error"),
        ("slow", "prober_error"),
        ("misnamed", "tls"),
    ],
)
def test_the_host_of_a_redirect_is_not_named(servers, host, reason):
    def broken():
        raise OSError(0, "broken")

    names = {
        f"{TOKEN}.forbidden.test": ["127.0.0.2"],
        f"{TOKEN}.broken.test": broken,
        f"{TOKEN}.slow.test": lambda: servers.closing.wait(5) and [],
        f"{TOKEN}.misnamed.test": ["127.0.0.1"],
    }
    other = servers.http(reply(), tls=server_context(CA.issue_cert("other.test")))
    port = servers.http(reply(302, b"", f"Location: https://{TOKEN}.{host}.test:{other}/"))
    http = {"url": "/", "header": {"X-Key": REF}, "tls": {"ca": CA.cert_pem.bytes().decode()}}
    options = {"names": names, "allowed": "127.0.0.1/32", "timeout": 1 if host == "slow" else 10}
    verdict = probe(port, http=http, account=account(TOKEN), **options)
    assert (verdict.reason, "redirected to a host that" in verdict.output) == (reason, True)
    assert TOKEN not in verdict.output
    assert "127.0.0.2" not in verdict.output


def test_without_a_secret_the_host_of_a_redirect_is_named(servers):
    port = servers.http(reply(302, b"", "Location: http://login.test/"))
    assert "there is no host login.test" in probe(port, http={"url": "/"}).output


@pytest.mark.parametrize(
    "echo",
    [
        SECRET,
        SECRET.upper(),
        SECRET[:9],
        SECRET[-8:],
        " ".join(SECRET),
        SECRET.replace("'", "''"),
        quote(SECRET, safe=""),
        json.dumps(SECRET)[1:-1],
        SECRET.encode().hex(),
        *(b64encode(f"{user}:{SECRET}".encode()).decode().rstrip("=") for user in ("a", "ab", "")),
    ],
)
def test_an_echo_is_cut_in_its_usual_forms(echo):
    assert without(SECRET, f"bad login <{echo}> for app", "X") == "bad login <X> for app"


@pytest.mark.parametrize("secret", ["pw", "!#$%&"])
def test_a_secret_with_few_letters_is_cut_as_it_is(secret):
    assert without(secret, f"not {secret}, stop waiting", "X") == "not X, stop waiting"


@pytest.mark.parametrize("type_", ["redis", "postgres", "mysql"])
def test_a_database_is_quoted_without_the_password(servers, type_):
    said = f"no {TOKEN[:10].upper()} here".encode()
    fields, packet = b"C57P03\0M%b\0\0" % said, b"\xff" + struct.pack("<H", 1053) + said
    answer = {
        "redis": b"+OK\r\n-%b\r\n" % said,
        "postgres": b"E" + struct.pack("!i", len(fields) + 4) + fields,
        "mysql": struct.pack("<i", len(packet)) + packet,
    }[type_]
    port = servers.tcp(lambda connection: (connection.sendall(answer), servers.closing.wait(2)))
    check = {"password": REF} | ({} if type_ == "redis" else {"user": "a"})
    verdict = probe(port, account=account(TOKEN), **{type_: check})
    assert verdict.output.endswith(": no (the password) here")


@pytest.mark.integration
@pytest.mark.parametrize("user", [{"token": TOKEN}, {"username": "me", "password": TOKEN}])
def test_a_cluster_is_quoted_without_the_credential(world, servers, user):
    api = ApiServer(servers, 1)
    api.accepts, api.version = lambda request: True, TOKEN
    api.nodes[0] = {
        "metadata": {"name": f"node-{TOKEN}", "labels": {"topology.kubernetes.io/zone": TOKEN}},
        "spec": {"providerID": TOKEN},
    }
    garden = Garden(world, kubeconfig(api.port, user))
    garden.later()
    assert "node-(the credential) (not Ready)" in str(garden.status)
    assert TOKEN not in str(garden.status)

    failing = reply(500, f"[-]{TOKEN} failed".encode())
    port = servers.http(failing, tls=server_context(CA.issue_cert("127.0.0.1")))
    garden.use(kubeconfig(port, user))
    garden.later()
    assert "((the credential) failed)" in str(garden.status)
